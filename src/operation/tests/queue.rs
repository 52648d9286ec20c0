use std::time::Duration;

use bytes::Bytes;
use proptest::prelude::*;

use super::*;
use crate::testing::{HOUR, SILENCE, kept, queue_fixture, queue_terms, seeded, stored_request};

pub const TICKET: Token = Token(100);
pub const LATER: Outcome = Outcome::Failed { status: 429, counts_as_retry: true };
pub const NO: Outcome = Outcome::Failed { status: 422, counts_as_retry: false };
const PAUSE: Sequel = Sequel::Again(Duration::from_secs(5));
const VERSION: Token = Token(0x0102_0304_0506_0708);

pub fn terms(purpose: Purpose, reruns_unknown: bool) -> ClaimTerms {
    ClaimTerms { purpose, intent: intent(1, 1), policy: POLICY, first_sent: None, reruns_unknown, is_exempt: false }
}

pub fn loss(noticed_at: Timestamp) -> Loss {
    Loss { noticed_at, recorder: Token(9), hold: Hold::None, acceptance: None }
}

pub fn refusal() -> Sequel {
    Sequel::Refused(RefusalResponse { status: 422, answer: Some(Answer::new(Vec::new(), "no such card".into())) })
}

pub fn accepting() -> Record {
    terms(Purpose::Accept, false).claim(None, TICKET, LEASE, at(0))
}

pub fn queued_on(terms: QueueTerms) -> Record {
    accepting().accepted(&intent(1, 1), &Ticket::new(TICKET, terms, POLICY, None, at(0)), None, at(0)).unwrap()
}

pub fn queued() -> Record {
    queued_on(queue_terms(None))
}

pub fn undelivered() -> Record {
    queued().delivered(NO, refusal())
}

impl Record {
    pub fn in_delivery(&self) -> Record {
        let reruns = self.ticket.as_ref().unwrap().terms.reruns_unknown;
        terms(Purpose::Deliver(TICKET), reruns).claim(Some(self), FIRST, LEASE, self.updated_at)
    }

    pub fn delivered(&self, outcome: Outcome, sequel: Sequel) -> Record {
        let sent = self.attempts + u32::from(outcome != Outcome::NotSent);
        self.in_delivery().after(Claimant { sequel, ..attempt(FIRST, sent) }, outcome)
    }

    fn cancelled_by_client(&self) -> Result<Record, ChangeRefused> {
        self.cancelled(&Canceller::Client(&intent(1, 1)), self.updated_at)
    }

    /// Its state, whether its request is stored, and in how many seconds it is due.
    fn standing(&self) -> (Phase, bool, Option<u64>) {
        (self.phase(), self.ticket.is_some(), self.due_at().map(|due_at| due_at.since(self.updated_at).as_secs()))
    }
}

#[test]
fn a_delivery_ends_as_its_outcome_proves_and_doubt_is_never_erased() {
    let rerun = queued_on(QueueTerms { reruns_unknown: true, ..queue_terms(None) }).delivered(SILENCE, PAUSE);
    for (record, expected) in [
        (queued().delivered(kept("paid"), PAUSE), (Phase::Completed, false, None)),
        (queued().delivered(Outcome::NotSent, PAUSE), (Phase::Queued, true, Some(5))),
        (queued().delivered(LATER, PAUSE), (Phase::Queued, true, Some(5))),
        (undelivered(), (Phase::Failed, true, None)),
        (queued().delivered(Outcome::NotSent, Sequel::Unreadable("why".into())), (Phase::Failed, true, None)),
        (queued().delivered(SILENCE, PAUSE), (Phase::Unknown, true, None)),
        (queued().in_delivery().aged(None, at(99)).unwrap(), (Phase::Unknown, true, None)),
        (queued().delivered(SILENCE, PAUSE).freed(), (Phase::Queued, true, Some(0))),
        (rerun.delivered(LATER, PAUSE), (Phase::Unknown, true, Some(5))),
        (rerun.delivered(NO, refusal()), (Phase::Unknown, true, None)),
        (rerun, (Phase::Unknown, true, Some(5))),
    ] {
        assert_eq!(record.standing(), expected, "{:?}", record.events());
    }
}

#[test]
fn each_purpose_may_claim_only_its_own_states() {
    let purposes = [Purpose::Send, Purpose::Accept, Purpose::Redeliver { attempts: 1 }, Purpose::Deliver(TICKET)];
    for (record, expected) in [
        (None, [true, true, false, false]),
        (Some(accepting()), [false; 4]),
        (Some(queued()), [false, false, false, true]),
        (Some(queued().delivered(LATER, PAUSE)), [false; 4]),
        (Some(queued().in_delivery()), [false; 4]),
        (Some(queued().delivered(SILENCE, PAUSE)), [false; 4]),
        (Some(undelivered()), [true, true, true, false]),
        (Some(queued().delivered(LATER, PAUSE).delivered(NO, refusal())), [true, true, false, false]),
        (queued().cancelled_by_client().ok(), [false; 4]),
    ] {
        let is_free = |purpose| terms(purpose, true).judge(record.as_ref(), None, at(2)) == Availability::Free;
        assert_eq!(purposes.map(is_free), expected, "{record:?}");
    }
    assert_eq!(terms(Purpose::Deliver(SECOND), true).judge(Some(&queued()), None, at(2)), Availability::Taken);
}

#[test]
fn only_what_is_known_not_to_have_run_is_cancelled_and_a_late_success_still_wins() {
    let unknown = queued().delivered(SILENCE, PAUSE);
    for record in [queued().in_delivery(), unknown.clone(), queued().delivered(kept("paid"), PAUSE), accepting()] {
        assert_eq!(record.cancelled_by_client(), Err(ChangeRefused::TooLate(record.phase())));
    }
    assert_eq!(
        undelivered().cancelled(&Canceller::Operator(0, &Annotation::NONE), at(9)),
        Err(ChangeRefused::Stale(1))
    );
    assert!(queued().cancelled(&Canceller::Client(&intent(1, 2)), at(9)).is_err());
    let cancelled = unknown.freed().cancelled_by_client().unwrap();
    assert_eq!(cancelled.standing(), (Phase::Cancelled, false, None));
    for record in [unknown.freed(), cancelled] {
        assert_eq!(record.after(attempt(FIRST, 1), kept("late")).standing(), (Phase::Completed, false, None));
    }
}

#[test]
fn time_ends_only_a_lock_a_limited_wait_and_the_keeping_of_an_undelivered_request() {
    let limited =
        |reruns_unknown| queued_on(QueueTerms { give_up_after: Some(HOUR), reruns_unknown, ..queue_terms(None) });
    let after = |record: Record, hours| record.aged(None, at(0) + HOUR * hours).map(|aged| aged.standing());
    assert_eq!([after(queued(), 99_999), after(queued().delivered(SILENCE, PAUSE), 99_999)], [None; 2]);
    assert_eq!(after(limited(false), 1), Some((Phase::Failed, true, None)));
    assert_eq!(after(limited(true).delivered(SILENCE, PAUSE), 1), Some((Phase::Unknown, true, None)));
    assert_eq!([719, 721].map(|hours| after(undelivered(), hours)), [None, Some((Phase::Failed, false, None))]);

    assert!(accepting().aged(None, at(10)).unwrap().is_withdrawn());
    let locked = terms(Purpose::Accept, false).claim(Some(&undelivered()), SECOND, LEASE, at(5));
    assert_eq!(locked.aged(None, at(15)), Some(undelivered()));
}

#[test]
fn a_loss_puts_in_doubt_what_was_accepted_before_it_and_does_so_once() {
    let (loss, ticket) = (loss(at(5)), |known| Ticket::new(SECOND, queue_terms(None), POLICY, known, at(6)));
    let accept = |before: Option<&Record>, known| {
        let locked = terms(Purpose::Accept, false).claim(before, SECOND, LEASE, at(4));
        locked.accepted(&intent(1, 1), &ticket(known), None, at(6)).unwrap()
    };
    for record in [queued(), undelivered(), accept(None, None), accept(Some(&undelivered()), Some(&loss))] {
        assert_eq!(terms(Purpose::Deliver(TICKET), false).judge(Some(&record), Some(&loss), at(0)), Availability::Held);
        let doubted = record.aged(Some(&loss), at(7)).unwrap();
        assert_eq!((doubted.standing(), doubted.attempts), ((Phase::Unknown, true, None), record.attempts + 1));
        assert_eq!(doubted.freed().aged(Some(&loss), at(8)), None);
    }
    assert_eq!(accept(None, Some(&loss)).aged(Some(&loss), at(7)), None);
    let rerun = queued_on(QueueTerms { reruns_unknown: true, ..queue_terms(None) });
    assert_eq!(rerun.aged(Some(&loss), at(7)).unwrap().standing(), (Phase::Unknown, true, Some(0)));
}

#[test]
fn the_queues_records_are_read_and_written_as_ever() {
    let guards = vec![GuardName { id: Id([3; 16]), is_person: true }];
    let full = QueueTerms { guards, give_up_after: Some(HOUR), reruns_unknown: true, ..queue_terms(Some(Id([4; 16]))) };
    let codec = codec(&[], false);
    for (name, record) in [
        ("accepting", accepting()),
        ("queued", queued()),
        ("doubted", queued_on(full).aged(Some(&loss(at(5))), at(6)).unwrap()),
        ("undelivered", undelivered()),
        ("cancelled", queued().cancelled_by_client().unwrap()),
    ] {
        assert_eq!(hex::encode(codec.encode(ID, VERSION, &record)), hex::encode(queue_fixture(name)), "{name}");
        assert_eq!(codec.decode(ID, &queue_fixture(name)), Ok((VERSION, record)));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_request_reads_back_and_no_damage_panics(body: Vec<u8>, note in "[ -~\u{80}-\u{ff}]*", spot: usize, byte: u8) {
        let mut request = StoredRequest { body: body.into(), ..stored_request("") };
        request.headers.append("x-note", http::HeaderValue::from_bytes(note.as_bytes()).unwrap());
        let mut bytes = [&request.encode_head()[..], &request.body].concat();
        prop_assert_eq!(StoredRequest::decode(&Bytes::from(bytes.clone())), Some(request));
        let spot = spot % bytes.len();
        bytes[spot] = byte;
        _ = StoredRequest::decode(&bytes.into());
    }
}

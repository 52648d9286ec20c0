//! The queue's transitions in any order, with outcomes as late as can be.

use std::time::Duration;

use proptest::{collection::vec, prelude::*, sample::select};

use super::{queue::*, *};
use crate::testing::{SILENCE, kept, queue_terms, seeded};

#[derive(Clone, Debug)]
enum Step {
    Deliver,
    Settle(usize, Outcome),
    Wait(u64),
    NotRun,
    Cancel,
    Lock,
    Accept,
    Lose,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let outcomes = vec![LATER, LATER, NO, NO, SILENCE, SILENCE, Outcome::NotSent, kept("paid")];
    let step = prop_oneof![
        8 => Just(Step::Deliver),
        8 => (0..2usize, select(outcomes)).prop_map(|(which, outcome)| Step::Settle(which, outcome)),
        2 => (0..15u64).prop_map(Step::Wait),
        10 => select(vec![Step::NotRun, Step::NotRun, Step::NotRun, Step::Lock, Step::Lock, Step::Accept, Step::Accept, Step::Lose]),
        1 => Just(Step::Cancel),
    ];
    vec(step, 1..80)
}

struct Walk {
    record: Record,
    terms: QueueTerms,
    now: Timestamp,
    loss: Option<Loss>,
    /// The deliveries that have not yet told their outcome.
    open: Vec<Claimant>,
    /// Those that may have had an effect, and on which nobody has passed a verdict.
    suspects: Vec<Token>,
}

impl Walk {
    fn next(&mut self, step: &Step) -> Option<Record> {
        let (record, now, holder) = (&self.record, self.now, Token(self.now.0));
        let claim = |purpose| {
            let terms = terms(purpose, self.terms.reruns_unknown);
            let is_free = terms.judge(Some(record), self.loss.as_ref(), now) == Availability::Free;
            is_free.then(|| terms.claim(Some(record), holder, LEASE, now))
        };
        match step {
            Step::Deliver => claim(Purpose::Deliver(record.ticket.as_ref()?.number)).inspect(|_| {
                assert!(self.suspects.is_empty() || self.terms.reruns_unknown, "it may run twice");
                self.open.push(Claimant::new(holder, intent(1, 1), POLICY, Some(record.clone().into()), now));
                self.suspects.push(holder);
            }),
            Step::Settle(which, outcome) => {
                let mut attempt = (*which < self.open.len()).then(|| self.open.remove(*which))?;
                attempt.sent += u32::from(*outcome != Outcome::NotSent);
                attempt.sequel = if *outcome == NO { refusal() } else { Sequel::default() };
                match outcome {
                    Outcome::Completed { .. } => self.suspects.push(attempt.holder),
                    Outcome::Uncertain { .. } => {}
                    _ => self.suspects.retain(|holder| *holder != attempt.holder),
                }
                record.settle(&attempt, outcome, now).into_record()
            }
            Step::Wait(seconds) => (self.now = now + Duration::from_secs(*seconds), None).1,
            Step::NotRun => record
                .resolved(record.attempts, &Verdict::NotRun, &OPERATOR, now)
                .ok()
                .inspect(|_| self.suspects.clear()),
            Step::Cancel => record.cancelled(&Canceller::Client(&intent(1, 1)), now).ok(),
            Step::Lock => claim(Purpose::Accept),
            Step::Accept => {
                let State::Accepting { holder, .. } = record.state else { return None };
                record.accepted(
                    &intent(1, 1),
                    &Ticket::new(holder, self.terms.clone(), POLICY, self.loss.as_ref(), now),
                    None,
                    now,
                )
            }
            Step::Lose => (self.loss = Some(loss(now)), None).1,
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_order_of_events_loses_a_request_or_delivers_it_again_without_evidence(
        steps in steps(), reruns_unknown: bool, give_up_after in proptest::option::of(10..90u64),
    ) {
        let terms = QueueTerms { reruns_unknown, give_up_after: give_up_after.map(Duration::from_secs), ..queue_terms(None) };
        let mut walk = Walk { record: queued_on(terms.clone()), terms, now: at(0), loss: None, open: vec![], suspects: vec![] };
        let codec = codec(&[0], true);
        for step in &steps {
            walk.now = walk.now + Duration::from_secs(1);
            let before = walk.record.aged(walk.loss.as_ref(), walk.now).unwrap_or(walk.record);
            walk.record = before.clone();
            walk.record = walk.next(step).unwrap_or(before.clone());

            let (record, has_left) = (&walk.record, |it: &Record| matches!(it.phase(), Phase::Completed | Phase::Cancelled));
            prop_assert_eq!(record.ticket.is_none(), has_left(record), "{:?}", record);
            prop_assert!(!has_left(&before) || before == *record || record.phase() == Phase::Completed, "{record:?}");
            let says_not_run = matches!(record.phase(), Phase::Queued | Phase::Failed | Phase::Cancelled);
            prop_assert!(!says_not_run || walk.suspects.is_empty(), "{record:?}");
            prop_assert!(record.phase() != Phase::Queued || record.due_at().is_some(), "{record:?}");
            prop_assert_eq!(codec.decode(ID, &codec.encode(ID, FIRST, record)), Ok((FIRST, record.clone())));
        }
    }
}

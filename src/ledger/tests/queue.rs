//! The queue's entries, where a gateway dies or pauses between two writes. `delivery/tests` has whole stories.

use super::*;
use crate::{
    config::OnLoss,
    operation::{
        Canceller, ChangeRefused, Keyring, Purpose, QueueId, QueueTerms, RefusalResponse, Sequel, StoredRequest,
    },
    store::{QueueCounts, QueueList, Store},
    testing::{queue_fixture, queue_terms, stored_request},
};

const OTHER: Id = Id([8; 16]);
const LINE: Id = Id([4; 16]);
const GUARD: GuardName = GuardName { id: Id([3; 16]), is_person: false };

fn pay() -> QueueId {
    QueueId::of("pay")
}

impl Ledger {
    async fn claim_to(self: &Arc<Self>, purpose: Purpose, id: Id, guards: &[GuardName]) -> Option<Claim> {
        let terms = ClaimTerms { purpose, ..request(id, Ok(())).terms };
        let result = self.claim(ClaimRequest::for_queue(id, terms, guards.into(), 1000)).await.unwrap();
        if let ClaimResult::Won(claim) = result { Some(*claim) } else { None }
    }

    async fn accepted(self: &Arc<Self>, id: Id, terms: QueueTerms) -> Arc<Record> {
        let claim = self.claim_to(Purpose::Accept, id, &terms.guards).await.unwrap();
        claim.accept(terms, Submission::Client(&stored_request("pay 5"))).await.unwrap().unwrap()
    }

    /// The delivery that an entry of the `Ready` list leads to.
    async fn delivery(self: &Arc<Self>, listed: Id) -> Option<Claim> {
        loop {
            match self.queue.next(pay(), listed).await.unwrap() {
                Next::Deliver(id, record) => {
                    let ticket = record.ticket.as_ref().unwrap();
                    let mut claim = self.claim_to(Purpose::Deliver(ticket.number), id, &ticket.terms.guards).await?;
                    claim.count_sent();
                    return Some(claim);
                }
                Next::Progress => {}
                Next::Nothing => return None,
            }
        }
    }

    async fn refuse(self: &Arc<Self>, listed: Id) {
        let mut claim = self.delivery(listed).await.unwrap();
        claim.follow_with(Sequel::Refused(RefusalResponse { status: 422, answer: None }));
        claim.settle(Outcome::Failed { status: 422, counts_as_retry: false }).await;
    }

    async fn listed(&self, list: QueueList) -> (Vec<Id>, Vec<Id>) {
        let (mut all, mut after) = ((Vec::new(), Vec::new()), None);
        loop {
            let page = self.queue.list(None, list, after, 2, |_, _| true).await.unwrap();
            all.0.extend(page.operations.iter().map(|(id, _)| id));
            all.1.extend(page.unreadable);
            after = page.next;
            if after.is_none() {
                return all;
            }
        }
    }
}

async fn counts(store: &Memory) -> QueueCounts {
    store.count_queues(vec![pay()]).await.unwrap()[0]
}

#[tokio::test(start_paused = true)]
async fn a_request_is_stored_and_counted_for_exactly_as_long_as_its_record_has_a_ticket() {
    let (store, ledger) = fresh();
    ledger.accepted(ID, QueueTerms { size: 200 << 10, guards: vec![GUARD], ..queue_terms(None) }).await;
    sleep(HOUR * 24 * 1000).await;
    assert_eq!(ledger.queue.request(ID).await.unwrap(), stored_request("pay 5"));
    assert!(matches!(counts(&store).await, QueueCounts { open: 1, extra_units: 3, undelivered: 0, .. }));
    assert!(ledger.claim_to(Purpose::Send, OTHER, &[GUARD]).await.is_none());

    ledger.delivery(ID).await.unwrap().settle(kept("paid")).await;
    assert_eq!((store.bytes(ID.of_request()), counts(&store).await), (None, QueueCounts::default()));
    sleep(POLICY.retention + HOUR).await;
    assert_eq!([store.bytes(ID), store.bytes(GUARD.id)], [None, None]);
}

#[tokio::test(start_paused = true)]
async fn an_acceptance_that_was_paused_past_its_lock_never_lands_and_holds_up_no_line() {
    for has_failed_before in [false, true] {
        let (store, ledger) = fresh();
        if has_failed_before {
            ledger.sent(ID).await.settle(ERROR).await;
            sleep(POLICY.retention - LEASE).await;
        }
        let paused = ledger.claim_to(Purpose::Accept, ID, &[]).await.unwrap();
        sleep(LEASE * 2).await;
        assert_ne!(ledger.phase().await, Some(Phase::Running));
        sleep(HOUR).await;
        let accepted = paused.accept(queue_terms(Some(LINE)), Submission::Client(&stored_request("late"))).await;
        assert_eq!((accepted.unwrap(), store.bytes(ID.of_request())), (None, None));
        ledger.accepted(OTHER, queue_terms(Some(LINE))).await;
        assert_eq!(ledger.delivery(LINE).await.unwrap().id, OTHER);
    }
}

#[tokio::test(start_paused = true)]
async fn an_acceptance_whose_reply_is_lost_stands() {
    let (store, ledger) = fresh();
    let claim = ledger.claim_to(Purpose::Accept, ID, &[]).await.unwrap();
    *store.health.lock() = Health::Mute;
    assert!(claim.accept(queue_terms(None), Submission::Client(&stored_request("pay 5"))).await.is_err());
    *store.health.lock() = Health::Well;
    sleep(LEASE * 2).await;
    assert_eq!(ledger.delivery(ID).await.unwrap().record().attempts, 1);
}

#[tokio::test(start_paused = true)]
async fn a_line_waits_for_a_dead_gateways_delivery_and_leaves_nothing_behind() {
    let (store, dying) = fresh();
    let (ledger, head) = (ledger_on(&store, None), dying.accepted(ID, queue_terms(Some(LINE))).await);
    let second = ledger.accepted(OTHER, queue_terms(Some(LINE))).await;
    assert_eq!(
        [ledger.queue.count_behind(ID, &head).await, ledger.queue.count_behind(OTHER, &second).await],
        [Some(1), None]
    );

    drop(dying.delivery(LINE).await.unwrap());
    for _ in 0..3 {
        assert!(ledger.delivery(LINE).await.is_none());
        sleep(LEASE).await;
    }
    ledger.free(1).await;
    for expected in [ID, OTHER] {
        let claim = ledger.delivery(LINE).await.unwrap();
        assert_eq!(claim.id, expected);
        claim.settle(kept("paid")).await;
    }
    assert!(ledger.delivery(LINE).await.is_none());
    sleep(POLICY.retention + HOUR).await;
    assert_eq!(store.listed_in(pay(), QueueList::Ready), []);
    let left = store.scan(None, crate::store::ScanPurpose::Copy).await.unwrap().entries;
    assert!(left.iter().all(|entry| EntryKind::of(&entry.bytes) == Some(EntryKind::Scratch)), "{left:?}");
}

#[tokio::test(start_paused = true)]
async fn a_restored_store_neither_delivers_nor_cancels_before_any_heartbeat_has_noticed() {
    for cancels in [false, true] {
        let store = Memory::new();
        let settings = config::StoreSettings { on_loss: Some(OnLoss::Continue), ..Default::default() };
        let ledger = Ledger::new(store.clone(), None, &settings);
        ledger.accepted(ID, queue_terms(None)).await;
        let backup = store.contents.lock().clone();
        ledger.delivery(ID).await.unwrap().settle(kept("paid")).await;
        for _ in 0..5 {
            sleep(BEAT_INTERVAL).await;
            ledger.losses.beat(0).await.unwrap();
        }
        *store.contents.lock() = backup;
        if cancels {
            let (_, cancelled) = ledger.queue.cancel(ID, &Canceller::Client(&intent(1, 1))).await.unwrap().unwrap();
            assert_eq!(cancelled, Err(ChangeRefused::TooLate(Phase::Unknown)));
        }
        assert!(ledger.delivery(ID).await.is_none());
        assert_eq!(ledger.phase().await, Some(Phase::Unknown));
    }
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_replaces_credentials_and_does_not_mind_a_request_that_has_just_gone() {
    let (_, ledger) = fresh();
    let ticket = ledger.accepted(ID, queue_terms(None)).await.ticket.as_ref().unwrap().number;
    let refresh = Some(|stored: &mut StoredRequest| stored.headers.remove("authorization").is_some());
    let claim = ledger.delivery(ID).await.unwrap();
    ledger.queue.accept_again(ID, ticket, refresh).await.unwrap();
    assert!(!ledger.queue.request(ID).await.unwrap().headers.contains_key("authorization"));
    assert_eq!(claim.settle(kept("paid")).await.phase(), Phase::Completed);
    ledger.queue.accept_again(ID, ticket, refresh).await.unwrap();
    assert!(ledger.queue.request(ID).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn the_oldest_undelivered_requests_make_room() {
    let (store, ledger) = fresh();
    ledger.queue.survey(&["pay".into()].into()).await.unwrap();
    for id in [OTHER, ID] {
        ledger.accepted(id, queue_terms(None)).await;
        ledger.refuse(id).await;
        sleep(LEASE).await;
    }
    ledger.queue.trim_undelivered(pay(), 1).await.unwrap();
    assert_eq!((ledger.listed(QueueList::Undelivered).await.0, store.bytes(OTHER.of_request())), (vec![ID], None));
}

#[tokio::test(start_paused = true)]
async fn all_queues_are_listed_oldest_first_and_a_missing_key_hides_nothing() {
    let (store, ledger) = fresh();
    ledger.queue.survey(&["pay".into(), "refund".into()].into()).await.unwrap();
    let (keyed, ids) =
        (super::encoding::keyed(&store, None, &[0]), Vec::from_iter((1..10).rev().map(|n| Id([n * 16; 16]))));
    for (position, id) in ids.iter().enumerate() {
        let queue = QueueId::of(if position % 4 == 1 { "refund" } else { "pay" });
        if position == 3 { &keyed } else { &ledger }.accepted(*id, QueueTerms { queue, ..queue_terms(None) }).await;
        sleep(LEASE).await;
    }
    assert_eq!(keyed.listed(QueueList::Open).await, (ids.clone(), vec![]));
    assert_eq!(ledger.listed(QueueList::Open).await, ([&ids[..3], &ids[4..]].concat(), vec![ids[3]]));

    let (old, unused) = (codec(&[0], false).keys.keys[0].id, codec(&[1], false).keys.keys[0].id);
    let each = |count| KeyCounts { records: count, requests: count, events: 0 };
    let counted = super::encoding::keyed(&store, None, &[1]).entries.count_by_key().await.unwrap();
    assert_eq!(counted, [(None, each(8)), (Some(old), each(1)), (Some(unused), each(0))].into());
}

#[tokio::test(start_paused = true)]
async fn the_queues_entries_are_read_as_ever() {
    let (store, ledger) = fresh();
    ledger.entries.codec.reload(&super::encoding::with_keys(&[0]));
    let directory = Id(*b"\0oncegate:queues");
    let ids = [
        ("queued", ID),
        ("request", ID.of_request()),
        ("line", LINE),
        ("place", LINE.of_place(5)),
        ("directory", directory),
    ];
    ids.into_iter()
        .for_each(|(name, id)| store.put(Entry::unlisted(id, queue_fixture(name), HOUR), IndexTimes::default()));
    assert!(Keyring::key_of(&queue_fixture("request"), 9).is_some());
    assert_eq!(ledger.queue.request(ID).await.unwrap(), stored_request("pay 5"));
    let read = ledger.queue.read_directory().await.unwrap();
    assert!(read.has_moved() && read.names().eq(["pay"]));

    // The line's head has gone, and the queued record has the place behind it.
    assert!(matches!(ledger.queue.next(pay(), LINE).await, Ok(Next::Progress)));
    let record = ledger.records.read(ID).await.unwrap().unwrap();
    let mut ordered = Record::clone(&record);
    ordered.ticket.as_mut().unwrap().terms.line = Some(LINE);
    assert_eq!((ledger.queue.count_behind(ID, &ordered).await, store.bytes(LINE.of_place(5))), (Some(0), None));

    let cancelled = ledger.queue.cancel(ID, &Canceller::Client(&intent(1, 1))).await.unwrap();
    assert_eq!(cancelled, Some((record, Err(ChangeRefused::Moved))));
}

#[tokio::test(start_paused = true)]
async fn an_acceptance_that_a_count_overtakes_is_counted_once() {
    let (_, ledger) = fresh();
    let (names, open) = (["pay".into()].into(), || ledger.queue.local(pay()).counts.borrow().unwrap().open);
    let claim = ledger.claim_to(Purpose::Accept, ID, &[]).await.unwrap();
    let (lock, sent_at) = (claim.record().clone(), Instant::now());
    let queued = claim.accept(queue_terms(None), Submission::Client(&stored_request("pay 5"))).await.unwrap().unwrap();
    sleep(Duration::from_millis(1)).await;
    ledger.queue.survey(&names).await.unwrap();

    ledger.records.queues.notice(ID, &lock, &queued, Some(sent_at));
    assert_eq!(open(), 1);
    ledger.accepted(OTHER, queue_terms(None)).await;
    assert_eq!(open(), 2);
}

#[tokio::test(start_paused = true)]
async fn after_a_copy_that_broke_off_neither_store_delivers_until_the_next_has_ended() {
    let ((source, old), (target, new)) = (fresh(), fresh());
    old.queue.survey(&["pay".into()].into()).await.unwrap();
    old.accepted(ID, queue_terms(Some(LINE))).await;
    old.accepted(OTHER, queue_terms(None)).await;
    let settings = config::StoreSettings::default();
    let copier = Copier::new([(source.clone(), &settings), (target.clone(), &settings)]);
    let have_moved = async || {
        [old.queue.read_directory().await.unwrap().has_moved(), new.queue.read_directory().await.unwrap().has_moved()]
    };

    assert!(copier.run(|_| *source.health.lock() = Health::Down).await.is_err());
    *source.health.lock() = Health::Well;
    assert_eq!(have_moved().await, [true, true]);
    let onward = Copier::new([(target.clone(), &settings), (Memory::new(), &settings)]);
    assert!(matches!(onward.run(|_| ()).await, Err(CopyError::QueueIncomplete)));

    assert!(copier.run(|_| ()).await.unwrap());
    assert_eq!(have_moved().await, [true, false]);
    for list in QueueList::ALL {
        assert_eq!(target.listed_in(pay(), list), source.listed_in(pay(), list));
    }
    assert!(new.delivery(LINE).await.is_some() && new.delivery(OTHER).await.is_some());
    assert_eq!(new.queue.request(ID).await.unwrap(), stored_request("pay 5"));
}

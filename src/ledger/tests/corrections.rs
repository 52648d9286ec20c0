//! After a correction, no copy of the old answer is served: not a cache's, and not a gateway's own.

use bytes::Bytes;

use super::*;
use crate::{
    ledger::replays::FlightRole,
    operation::{Answer, Correction},
};

impl Ledger {
    async fn amend(&self) -> Result<(), LedgerError> {
        let amend = Correction::Amend { status: 201, answer: Answer::new(Vec::new(), "new".into()), replaces: None };
        self.records
            .correct(ID, Some(1), &amend, &Annotation::NONE)
            .await
            .map(|amended| drop(amended.unwrap().unwrap()))
    }

    async fn answer(&self) -> Bytes {
        self.replays.read(ID).await.unwrap().unwrap().answer().unwrap().verified_body().unwrap()
    }
}

async fn cached() -> (Arc<Memory>, [Arc<Ledger>; 2]) {
    let (store, cache) = (Memory::new(), Memory::new());
    let ledgers = [(); 2].map(|()| ledger_on(&store, Some(&cache)));
    ledgers[0].sent(ID).await.settle(kept("old")).await;
    sleep(A_WHILE).await;
    assert!(cache.bytes(ID).is_some());
    (cache, ledgers)
}

#[tokio::test(start_paused = true)]
async fn nothing_changes_unless_the_cache_confirms_its_fence() {
    let (cache, [ledger, other]) = cached().await;
    *cache.health.lock() = Health::Down;
    assert!(matches!(ledger.amend().await, Err(LedgerError::Store(error)) if !error.may_have_landed));
    assert_eq!(other.answer().await, "old");
    *cache.health.lock() = Health::Well;
    ledger.amend().await.unwrap();
    assert_eq!(other.answer().await, "new");
}

#[tokio::test(start_paused = true)]
async fn a_slow_fill_is_undone_even_if_the_cache_has_lost_the_fence() {
    let (cache, [ledger, other]) = cached().await;
    let mut seen = other.entries.get(ID).await.unwrap();
    ledger.amend().await.unwrap();
    for loses_fence in [false, true] {
        if loses_fence {
            *cache.contents.lock() = Default::default();
        }
        other.records.change(&mut seen, |_, _| (None, ())).await.unwrap();
        sleep(Duration::from_millis(1)).await;
        assert_eq!(other.answer().await, "new");
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_began_before_the_correction_is_not_shared_after_it() {
    let (_, [ledger, other]) = cached().await;
    let old = other.replays.read(ID).await.unwrap().unwrap();
    let FlightRole::Leader(leader) = other.replays.flights.join(ID) else { panic!("a flight was left behind") };
    ledger.amend().await.unwrap();
    let (answer, ()) = tokio::join!(other.answer(), async {
        sleep(A_WHILE).await;
        leader.finish(&old);
    });
    assert_eq!(answer, "new");
}

#[tokio::test(start_paused = true)]
async fn a_large_answer_that_a_slow_client_still_reads_serves_nobody_else() {
    let ((store, ledger), old) = (fresh(), Answer::new(Vec::new(), vec![0; 100_000].into()));
    let record = ledger.sent(ID).await.settle(Outcome::Completed { status: 201, answer: Some(old.clone()) }).await;
    let _held = ledger.replays.body(ID, &record, &old, space(&Shares::new(usize::MAX)), Instant::now()).await.unwrap();
    assert_eq!(ledger.answer().await.len(), 100_000);
    ledger_on(&store, None).amend().await.unwrap();
    assert_eq!(ledger.answer().await, "new");
}

#[tokio::test(start_paused = true)]
async fn an_outcome_whose_acknowledgement_was_lost_does_not_undo_a_reopening() {
    let (store, ledger) = fresh();
    let claim = ledger.sent(ID).await;
    *store.health.lock() = Health::Mute;
    claim.settle(kept("old")).await;
    *store.health.lock() = Health::Well;
    ledger_on(&store, None).records.correct(ID, Some(1), &Correction::Reopen, &Annotation::NONE).await.unwrap();
    sleep(A_WHILE).await;
    assert_eq!((ledger.phase().await, ledger.unwritten.len()), (Some(Phase::Failed), 0));
}

#[tokio::test(start_paused = true)]
async fn replays_are_summed_over_gateways_and_outages_and_anew_for_each_run() {
    let (store, ledger) = fresh();
    let (other, first) = (ledger_on(&store, None), ledger.sent(ID).await.settle(kept("old")).await);
    [&ledger, &ledger, &other].iter().for_each(|it| it.replay_counts.add(ID, &first));
    for health in [Health::Down, Health::Well] {
        *store.health.lock() = health;
        tokio::join!(ledger.replay_counts.write(), other.replay_counts.write());
    }
    assert_eq!(ledger.replay_counts.read(ID, &first).await.unwrap().count, 3);

    ledger.records.correct(ID, Some(1), &Correction::Reopen, &Annotation::NONE).await.unwrap();
    let second = ledger.sent(ID).await.settle(kept("new")).await;
    for (gateway, record) in [(&ledger, &second), (&other, &first)] {
        gateway.replay_counts.add(ID, record);
        gateway.replay_counts.write().await;
    }
    assert_eq!(ledger.replay_counts.read(ID, &second).await.unwrap().count, 1);
}

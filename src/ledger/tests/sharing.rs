//! Duplicates of one key share a read and a copy.

use bytes::Bytes;
use futures_util::{FutureExt, future::join_all};

use super::*;
use crate::{ledger::replays::FlightRole, operation::Answer};

const SIZE: usize = 100_000;

async fn complete(ledger: &Arc<Ledger>, id: Id, byte: u8) -> Arc<Record> {
    let answer = Some(Answer::new(Vec::new(), vec![byte; SIZE].into()));
    ledger.sent(id).await.settle(Outcome::Completed { status: 201, answer }).await
}

async fn replay(ledger: &Ledger, id: Id, buffers: &Arc<Shares>) -> Result<Bytes, ReplayError> {
    let record = ledger.replays.read(id).await.unwrap().unwrap();
    ledger.replays.body(id, &record, record.answer().unwrap(), space(buffers), Instant::now()).await
}

#[tokio::test(start_paused = true)]
async fn followers_get_the_completed_record_without_the_store() {
    let (store, ledger) = fresh();
    let record = complete(&ledger, ID, 1).await;
    *store.health.lock() = Health::Down;
    let FlightRole::Leader(leader) = ledger.replays.flights.join(ID) else { panic!("a flight was left behind") };
    let (claimed, read, ()) = tokio::join!(ledger.try_claim(ID, Ok(())), ledger.replays.read(ID), async {
        sleep(A_WHILE).await;
        leader.finish(&record);
    });
    assert!(matches!(claimed, Ok(ClaimResult::Taken(taken)) if Arc::ptr_eq(&taken, &record)));
    assert!(Arc::ptr_eq(&read.unwrap().unwrap(), &record));
}

#[tokio::test(start_paused = true)]
async fn followers_go_on_if_the_leader_is_cancelled_or_finds_it_running() {
    let running = fresh().1.won(ID).await.record().clone();
    for found in [None, Some(running)] {
        let (_, ledger) = fresh();
        let FlightRole::Leader(leader) = ledger.replays.flights.join(ID) else { panic!("a flight was left behind") };
        let mut claims = Box::pin(join_all((0..5).map(|_| ledger.try_claim(ID, Ok(())))));
        assert!((&mut claims).now_or_never().is_none());
        match &found {
            Some(found) => leader.finish(found),
            None => drop(leader),
        }
        assert_eq!(claims.await.iter().filter(|claim| matches!(claim, Ok(ClaimResult::Won(_)))).count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_counted_once_for_as_long_as_any_replay_holds_it() {
    let ((store, ledger), other) = (fresh(), Id([8; 16]));
    let buffers = Shares::new(SIZE);
    complete(&ledger, ID, 1).await;
    complete(&ledger, other, 2).await;
    let first = replay(&ledger, ID, &buffers).await.unwrap();
    assert_eq!(replay(&ledger, other, &buffers).await, Err(ReplayError::NoRoom));
    replay(&ledger, ID, &buffers).await.unwrap();

    *store.health.lock() = Health::Down;
    let second = replay(&ledger, ID, &buffers).await.unwrap();
    drop(first);
    assert_eq!((buffers.held(), second.len()), (SIZE, SIZE));
    drop(second);
    assert_eq!((buffers.held(), ledger.replays.read(ID).await.is_err()), (0, true));
}

#[tokio::test(start_paused = true)]
async fn an_outcome_that_misses_its_turn_is_written_later_and_delays_no_small_one() {
    let (_, ledger) = fresh();
    let turns = ledger.records.large_outcomes.holding(CallerId::default(), HoldingKind::Place);
    turns.resize(2);
    complete(&ledger, ID, 1).await;
    ledger.sent(Id([8; 16])).await.settle(kept("small")).await;
    assert_eq!((ledger.phase().await, ledger.unwritten.len()), (Some(Phase::Running), 1));
    drop(turns);
    sleep(A_WHILE).await;
    assert_eq!(ledger.phase().await, Some(Phase::Completed));
}

#[tokio::test(start_paused = true)]
async fn a_held_answer_is_not_shared_once_it_has_expired() {
    let (_, ledger) = fresh();
    complete(&ledger, ID, 1).await;
    let buffers = Shares::new(usize::MAX);
    let old = replay(&ledger, ID, &buffers).await.unwrap();
    sleep(POLICY.retention + HOUR).await;
    complete(&ledger, ID, 2).await;
    assert_eq!((old[0], replay(&ledger, ID, &buffers).await.unwrap()[0]), (1, 2));
}

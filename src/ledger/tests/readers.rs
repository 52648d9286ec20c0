use tokio::time::Instant;

use super::*;

#[tokio::test(start_paused = true)]
async fn the_cache_serves_replays_and_nothing_else() {
    let (store, cache) = (Memory::new(), Memory::new());
    let ledger = ledger_on(&store, Some(&cache));
    ledger.sent(ID).await.settle(ERROR).await;
    let claim = ledger.sent(ID).await;
    sleep(A_WHILE).await;
    assert_eq!(cache.bytes(ID), None);

    claim.settle(kept("paid")).await;
    sleep(A_WHILE).await;
    *store.health.lock() = Health::Down;
    assert!(matches!(ledger.try_claim(ID, Ok(())).await, Ok(ClaimResult::Taken(_))));
    assert!(ledger.try_claim(Id([8; 16]), Ok(())).await.is_err());
    sleep(POLICY.retention).await;
    assert!(ledger.replays.read(ID).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_the_database_did_not_keep_never_reaches_the_cache() {
    let (store, cache) = (Memory::new(), Memory::new());
    let ledger = ledger_on(&store, Some(&cache));
    let written_off = ledger.sent(ID).await;
    sleep(LEASE * 2).await;
    ledger.free(1).await;
    let _later = ledger.sent(ID).await;
    *store.health.lock() = Health::Mute;
    written_off.settle(kept("too late")).await;
    *store.health.lock() = Health::Well;
    sleep(A_WHILE).await;
    assert_eq!((ledger.phase().await, cache.bytes(ID)), (Some(Phase::Running), None));
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_is_lost_or_damaged_is_made_again() {
    let (store, cache) = (Memory::new(), Memory::new());
    let ledger = ledger_on(&store, Some(&cache));
    ledger.sent(ID).await.settle(kept("paid")).await;
    sleep(A_WHILE).await;
    let whole = store.bytes(ID).unwrap();
    for (length, ttl) in [(whole.len(), Duration::ZERO), (whole.len() - 1, HOUR), (40, HOUR)] {
        cache.put(
            Entry { id: ID, bytes: whole.slice(..length), ttl, listing: IndexTimes::default() },
            IndexTimes::default(),
        );
        assert_eq!(*ledger.replays.read(ID).await.unwrap().unwrap(), codec(&[], false).decode(ID, &whole).unwrap().1);
        sleep(A_WHILE).await;
        assert_eq!(cache.bytes(ID), Some(whole.clone()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_hears_of_the_end_on_any_gateway_or_gives_up_at_its_deadline() {
    let (store, ledger) = fresh();
    let (claim, other) = (ledger.sent(ID).await, ledger_on(&store, None));
    let (running, began) = (claim.record().clone(), Instant::now());
    let wait = async |on: &Arc<Ledger>, limit| {
        (
            on.records.wait_while_running(ID, 1, began + limit).await.unwrap_or(running.clone()).phase(),
            began.elapsed().as_secs(),
        )
    };
    let settle = async {
        sleep(A_WHILE).await;
        claim.settle(kept("paid")).await
    };
    let (here, there, hasty, _) =
        tokio::join!(wait(&ledger, HOUR), wait(&other, HOUR), wait(&other, A_WHILE / 3), settle);
    assert_eq!([here, there, hasty], [(Phase::Completed, 3), (Phase::Completed, 3), (Phase::Running, 1)]);
}

#[tokio::test(start_paused = true)]
async fn the_poll_ends_when_its_last_waiter_has_gone() {
    let (_, ledger) = fresh();
    let (_claim, runtime) = (ledger.sent(ID).await, tokio::runtime::Handle::current().metrics());
    let tasks_before = runtime.num_alive_tasks();
    ledger.records.wait_while_running(ID, 1, Instant::now() + A_WHILE).await;
    sleep(A_WHILE).await;
    assert_eq!(runtime.num_alive_tasks(), tasks_before);
}

#[tokio::test(start_paused = true)]
async fn pages_give_each_unknown_operation_once_oldest_first() {
    let (_, ledger) = fresh();
    for number in (0..10).rev() {
        ledger.sent(Id([number; 16])).await.settle(if number < 7 { SILENCE } else { ERROR }).await;
        sleep(A_WHILE).await;
    }
    let (mut pages, mut after) = (Vec::new(), None);
    while pages.is_empty() || after.is_some() {
        let page = ledger.records.list(Index::Unknown, after, 3, |_, _| true).await.unwrap();
        pages.push(Vec::from_iter(page.operations.iter().map(|(id, _)| id.0[0])));
        after = page.next;
    }
    assert_eq!(pages, [&[6, 5, 4][..], &[3, 2, 1], &[0]]);
    let counts = ledger.entries.counts().await.unwrap();
    assert_eq!((counts.unknown, counts.oldest_unknown.as_secs()), (7, 21));
}

#[tokio::test(start_paused = true)]
async fn an_expired_operation_leaves_the_indexes_even_if_its_key_has_run_again() {
    for runs_again in [false, true] {
        let (store, ledger) = fresh();
        ledger.sent(ID).await.settle(SILENCE).await;
        // No gateway looks in the day for which the store keeps it after its expiry.
        sleep(POLICY.unknown_retention + 24 * HOUR + A_WHILE).await;
        if runs_again {
            ledger.sent(ID).await.settle(kept("paid")).await;
        }
        assert_eq!(ledger.entries.take(Index::Due, HOUR).await.unwrap(), [ID]);
        assert_eq!(ledger.records.revisit(ID, Index::Due).await.unwrap(), None);
        assert_eq!(Index::ALL.map(|index| store.listed(index).len()), [0; 4]);
        assert_eq!(ledger.phase().await, runs_again.then_some(Phase::Completed));
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_outlives_the_state_that_it_tells_of() {
    let (store, ledger) = fresh();
    ledger.outbox.configure(true, false);
    ledger.sent(ID).await.settle(ERROR).await;
    let _running_again = ledger.sent(ID).await;
    let mut bodies = Vec::new();
    for is_delivered in [false, true] {
        sleep(A_WHILE).await;
        let [id] = ledger.entries.take(Index::Events, HOUR).await.unwrap()[..] else { panic!("expected one event") };
        let event = ledger.outbox.read(id).await.unwrap().unwrap();
        bodies.push(serde_json::from_slice::<serde_json::Value>(&event.body).unwrap()["type"].clone());
        if is_delivered { ledger.outbox.remove(event).await } else { ledger.outbox.postpone(event, A_WHILE / 2).await }
            .unwrap();
    }
    assert_eq!(bodies, ["operation.failed"; 2]);
    assert_eq!(store.listed(Index::Events), []);
}

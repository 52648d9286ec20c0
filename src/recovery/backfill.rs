//! Schedules probes for unknown operations that have none, such as those from before their route had `reconcile`.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::{probe::Probe, reconcile::reconciled_route};
use crate::{
    gateway::{ActiveConfig, Gateway},
    ledger::{Ledger, LedgerError},
    operation::{Id, Record},
    store::Index,
};

const MIN_PAUSE: Duration = Duration::from_secs(5);
const MAX_PAUSE: Duration = Duration::from_secs(600);
/// A pause is at least this many times as long as the scan before it, up to `MAX_PAUSE`.
const REST_RATIO: u32 = 20;
const PAGE_SIZE: usize = 64;

/// Scans at the start and after each reload, and then at doubling intervals: requests that were under way, and gateways
/// with the old settings, go on leaving such operations for a while.
pub async fn backfill_probes(gateway: &Gateway) {
    loop {
        tokio::select! {
            biased;
            () = gateway.reloaded.notified() => {}
            () = keep_scanning(gateway) => {}
        }
    }
}

async fn keep_scanning(gateway: &Gateway) {
    let (active, changed_at) = (gateway.config(), Instant::now());
    while active.settings.routes.iter().any(|route| route.reconcile.is_some()) {
        let began = Instant::now();
        let pause = match scan(&gateway.ledger, &active).await {
            Ok(()) => changed_at.elapsed().max(began.elapsed() * REST_RATIO),
            Err(_) => began.elapsed(),
        };
        sleep(pause.clamp(MIN_PAUSE, MAX_PAUSE)).await;
    }
    std::future::pending().await
}

async fn scan(ledger: &Ledger, active: &ActiveConfig) -> Result<(), LedgerError> {
    let scheduled = |id: Id, record: &Record| {
        let (route, reconcile) = reconciled_route(active, record)?;
        Probe::new(route, id, &record.intent.summary)?;
        record.with_first_probe(*reconcile.after, ledger.now())
    };
    let mut after = None;
    loop {
        let page = ledger.records.list(Index::Unknown, after, PAGE_SIZE, |_, record| record.lacks_probe()).await?;
        let wanted = page.operations.iter().filter(|(id, record)| scheduled(*id, record).is_some());
        let writes: Vec<_> =
            wanted.map(|&(id, _)| ledger.records.apply(id, move |found, _| scheduled(id, found))).collect();
        try_join_all(writes).await?;
        after = page.next;
        if after.is_none() {
            return Ok(());
        }
    }
}

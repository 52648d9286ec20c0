//! Schedules probes for unknown operations that have none, such as those from before their route had `reconcile`.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::{probe::Probe, reconcile::reconciled_route};
use crate::{
    gateway::{ActiveConfig, Gateway},
    ledger::{Ledger, LedgerError},
    operation::{Id, Record},
    store::Index,
};

const WATCH_EVERY: Duration = Duration::from_secs(1);
const MIN_PAUSE: Duration = Duration::from_secs(5);
const MAX_PAUSE: Duration = Duration::from_secs(600);
/// A pause is at least this many times as long as the scan before it, up to `MAX_PAUSE`.
const REST_RATIO: u32 = 20;
const PAGE_SIZE: usize = 64;

/// Scans at the start and after each reload, and then at doubling intervals: requests that were under way, and gateways
/// with the old settings, go on leaving such operations for a while.
pub async fn backfill_probes(gateway: &Gateway) {
    let (mut known, mut changed_at, mut next_scan) = (Weak::new(), Instant::now(), None);
    loop {
        let (active, began) = (gateway.config(), Instant::now());
        if known.as_ptr() != Arc::as_ptr(&active) {
            (known, changed_at) = (Arc::downgrade(&active), began);
            next_scan = active.settings.routes.iter().any(|route| route.reconcile.is_some()).then_some(began);
        }
        if next_scan.is_some_and(|due| due <= began) {
            let pause = match scan(&gateway.ledger, &active).await {
                Ok(()) => changed_at.elapsed().max(began.elapsed() * REST_RATIO),
                Err(_) => began.elapsed(),
            };
            next_scan = Some(Instant::now() + pause.clamp(MIN_PAUSE, MAX_PAUSE));
        }
        drop(active);
        sleep(WATCH_EVERY).await;
    }
}

async fn scan(ledger: &Ledger, active: &ActiveConfig) -> Result<(), LedgerError> {
    let scheduled = |id: Id, record: &Record| {
        let (route, reconcile) = reconciled_route(active, record)?;
        Probe::new(route, id, &record.intent.summary)?;
        record.with_first_probe(*reconcile.after, ledger.now())
    };
    let mut after = None;
    loop {
        let page = ledger.list(Index::Unknown, after, PAGE_SIZE, |_, record| record.lacks_probe()).await?;
        let wanted = page.operations.iter().filter(|(id, record)| scheduled(*id, record).is_some());
        let writes: Vec<_> = wanted.map(|&(id, _)| ledger.reschedule(id, move |found| scheduled(id, found))).collect();
        try_join_all(writes).await?;
        after = page.next;
        if after.is_none() {
            return Ok(());
        }
    }
}

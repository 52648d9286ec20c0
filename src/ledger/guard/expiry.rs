//! Shortens the guards of completed operations, many in one call.
//!
//! A guard is first written to outlast an `unknown` record, which is days longer than most operations need. Nobody
//! waits for the correction, and one that is lost costs only space.

use std::{mem::take, sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::sleep;

use super::{completed::CompletedGuard, entry::Guard};
use crate::ledger::Ledger;

const GATHER_FOR: Duration = Duration::from_millis(20);
const MAX_BATCH: usize = 128;

impl Ledger {
    /// The guard keeps its version, so this is only for an operation that no rival can have seen free.
    pub(in crate::ledger) fn shorten_guard_soon(self: &Arc<Self>, completed: CompletedGuard) {
        let mut gathered = self.completed_guards.lock();
        gathered.push(completed);
        if gathered.len() == 1 {
            let ledger = self.clone();
            self.unwritten.spawn(async move {
                sleep(GATHER_FOR).await;
                let all = take(&mut *ledger.completed_guards.lock());
                join_all(all.chunks(MAX_BATCH).map(|batch| ledger.shorten_guards(batch))).await;
            });
        }
    }

    async fn shorten_guards(&self, batch: &[CompletedGuard]) {
        let entries = batch.iter().map(|it| self.guard_entry(it.id, it.version, it.operation, it.lifetime)).collect();
        let shortened = self.store.upkeep(|store| store.set_ttls(entries, self.now())).await.unwrap_or_default();
        join_all(batch.iter().filter(|it| !shortened.contains(&it.id)).map(|it| self.rewrite_guard(it))).await;
    }

    async fn rewrite_guard(&self, it: &CompletedGuard) {
        let guard = Guard { id: it.id, version: Some(it.version) };
        if matches!(self.take_guard(guard, it.operation, &it.intent, it.lifetime).await, Ok(None)) {
            self.report_conflict(it.operation);
        }
    }
}

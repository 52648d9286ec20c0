//! Keeps a queue in order, apart from delivering it.

use futures_util::{StreamExt, future::join_all, stream};

use super::{Queue, local::Change};
use crate::{
    ledger::LedgerError,
    operation::{CLOCK_ALLOWANCE, Loss, QueueId, QueueTerms, Record},
    store::{QueueList, StoreError},
};

const AT_ONCE: usize = 64;

impl Queue {
    /// Never ends. Wakes the line of an operation that has been settled from outside, and lets its guards expire.
    pub async fn follow_up(&self) {
        let mut changes = self.records.queues.to_follow_up.lock().await;
        let follow_up = |Change { id, ticket, has_left }| async move {
            let QueueTerms { queue, line, guards, .. } = ticket.terms;
            if let Some(line) = line {
                _ = self.lines.wake(line, queue).await;
                self.local(queue).ready.notify_one();
            }
            for guard in guards.into_iter().filter(|_| has_left) {
                _ = self.guards.release(guard, id, ticket.policy).await;
            }
        };
        stream::poll_fn(|task| changes.poll_recv(task)).for_each_concurrent(AT_ONCE, follow_up).await;
    }

    /// Reads each request that was accepted before `loss`, which is enough to make it unknown.
    pub async fn doubt_all_before(&self, queue: QueueId, loss: &Loss) -> Result<(), StoreError> {
        for list in [QueueList::Open, QueueList::Undelivered] {
            let mut after = None;
            loop {
                let mut page = self.page(queue, list, after, AT_ONCE).await?;
                page.retain(|listed| listed.at <= loss.noticed_at + CLOCK_ALLOWANCE);
                after = page.last().copied();
                for read in join_all(page.iter().map(|listed| self.records.read_stored(listed.id))).await {
                    if let Err(LedgerError::Store(error)) = read {
                        return Err(error);
                    }
                }
                if after.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Drops the oldest undelivered requests, while there are more than `max`.
    pub async fn trim_undelivered(&self, queue: QueueId, max: u64) -> Result<(), StoreError> {
        let store = &self.records.entries.store;
        // The page comes first, so that gateways which trim together drop the same ones.
        let oldest = self.page(queue, QueueList::Undelivered, None, 16 * AT_ONCE).await?;
        let counts = store.upkeep(|store| store.count_queues(vec![queue])).await?;
        let excess = counts.iter().map(|counts| counts.undelivered.saturating_sub(max) as usize).sum();
        for batch in oldest[..oldest.len().min(excess)].chunks(AT_ONCE) {
            join_all(batch.iter().map(|listed| self.records.apply(listed.id, Record::dropped))).await;
        }
        Ok(())
    }
}

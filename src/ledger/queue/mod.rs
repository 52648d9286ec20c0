//! The queue's entries: stored requests, lines, and the directory of queues. `operation/queue.rs` has the rules.

mod accept;
mod directory;
mod lines;
mod listing;
mod local;
mod next;
mod upkeep;

use std::sync::Arc;

use parking_lot::Mutex;

use self::lines::Lines;
pub use self::{
    accept::{REQUEST_HEADER_LENGTH, Submission},
    directory::{Custody, DIRECTORY_ID, QueueDirectory},
    local::{LocalQueue, LocalQueues},
    next::Next,
};
use super::{LedgerError, guards::Guards, records::Records};
use crate::{
    operation::{Canceller, ChangeRefused, Id, Phase, QueueId, Record},
    store::{IndexPosition, QueueList, QueueListing, StoreError},
};

pub struct Queue {
    records: Arc<Records>,
    guards: Arc<Guards>,
    lines: Lines,
    /// The directory as it was last read.
    directory: Mutex<QueueDirectory>,
}

impl Queue {
    pub(super) fn new(records: &Arc<Records>, guards: &Arc<Guards>) -> Queue {
        Queue {
            records: records.clone(),
            guards: guards.clone(),
            lines: Lines::new(&records.entries),
            directory: Mutex::default(),
        }
    }

    pub fn local(&self, queue: QueueId) -> Arc<LocalQueue> {
        self.records.queues.get(queue)
    }

    /// Whether a request that is stored now would outlive a restart of the store, and be delivered from it.
    pub fn keeps_acceptances(&self) -> bool {
        let Records { entries, losses, .. } = &*self.records;
        !self.has_moved() && (entries.store.survives_restart() || losses.are_tolerated())
    }

    pub async fn page(
        &self,
        queue: QueueId,
        list: QueueList,
        after: Option<IndexPosition>,
        limit: usize,
    ) -> Result<Vec<IndexPosition>, StoreError> {
        self.records.entries.store.upkeep(|store| store.page_queue(queue, list, after, limit)).await
    }

    /// A restored store may show as queued what it has delivered, so the store is checked on both sides of the write.
    /// It gives the record as it then stands, and `None` if there is no such operation.
    pub async fn cancel(
        &self,
        id: Id,
        by: &Canceller<'_>,
    ) -> Result<Option<(Arc<Record>, Result<(), ChangeRefused>)>, LedgerError> {
        let (losses, before) = (&self.records.losses, Mutex::new(None));
        let (directory, ()) = tokio::try_join!(self.read_directory(), losses.check_beside(id))?;
        let cancel = |record: &Record, now| {
            *before.lock() = Some(record.clone());
            record
                .cancelled(by, now)
                .and_then(|it| if directory.has_moved() { Err(ChangeRefused::Moved) } else { Ok(it) })
        };
        let cancelled = self.records.update(id, cancel).await?;
        losses.check_beside(id).await?;
        let now = self.records.entries.now();
        let doubted = before.into_inner().zip(losses.last()).and_then(|(before, loss)| before.doubted_by(&loss, now));
        let (Some(doubted), Some((_, Ok(())))) = (doubted, &cancelled) else { return Ok(cancelled) };
        self.records.apply(id, |record, _| record.uncancelled(&doubted)).await?;
        Ok(Some((Arc::new(doubted), Err(ChangeRefused::TooLate(Phase::Unknown)))))
    }
}

/// A request that has its place in a line is found through that line.
pub(super) fn queue_listing(record: &Record) -> Option<QueueListing> {
    let ticket = record.ticket.as_ref()?;
    let listing = QueueListing::nowhere_in(ticket.terms.queue);
    if record.open_ticket().is_none() {
        return Some(listing.with(QueueList::Undelivered, Some(ticket.accepted_at)));
    }
    let is_found_alone = ticket.terms.line.is_none() || !ticket.has_place;
    let mut listing = listing
        .with(QueueList::Open, Some(ticket.accepted_at))
        .with(QueueList::Ready, record.due_at().filter(|_| is_found_alone));
    listing.extra_units = ticket.terms.units() - 1;
    Some(listing)
}

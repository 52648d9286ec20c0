//! Applies the transitions of `operation` to a store.
//!
//! Each part owns one kind of entry, and changes it through [`Entries::update`]. `claim.rs` is where they meet.

mod cache;
mod claim;
mod clock;
mod codec;
mod copy;
mod corrections;
mod entries;
mod event;
mod guards;
mod health;
mod indexes;
mod key_counts;
mod kind;
mod lease;
mod losses;
mod outbox;
mod queue;
mod records;
mod replay_counts;
mod replays;
mod search;
mod settle;
#[cfg(test)]
mod tests;
mod timed_store;
mod waiters;

use std::{sync::Arc, time::Duration};

use tokio_util::task::TaskTracker;

#[cfg(test)]
pub use self::losses::{LOSS_ID, MAX_REFRESH_AGE, decode as decode_loss};
pub use self::{
    claim::{ClaimRequest, ClaimResult, Denial},
    copy::{CopiedEntry, Copier, CopyError},
    entries::LedgerError,
    event::OutboxEvent,
    health::StoreCounts,
    indexes::RecordPage,
    key_counts::KeyCounts,
    kind::EntryKind,
    lease::Claim,
    losses::{BEAT_INTERVAL, Beat},
    queue::{LocalQueue, Next, Queue, Submission},
    replay_counts::ReplayCount,
    replays::ReplayError,
    search::{SearchCursor, SearchPage},
};
use self::{
    entries::Entries, guards::Guards, losses::Losses, outbox::Outbox, records::Records, replay_counts::ReplayCounts,
    replays::Replays, search::Search,
};
use crate::{
    config::StoreSettings,
    operation::Timestamp,
    store::{Cache, Store},
};

pub struct Ledger {
    pub entries: Arc<Entries>,
    pub records: Arc<Records>,
    pub guards: Arc<Guards>,
    pub losses: Arc<Losses>,
    pub queue: Queue,
    pub replays: Replays,
    pub replay_counts: ReplayCounts,
    pub outbox: Arc<Outbox>,
    pub search: Search,
    /// Writes that no client waits for any more. A drain does.
    pub unwritten: TaskTracker,
    lease: Duration,
}

impl Ledger {
    pub fn new(store: Arc<dyn Store>, cache: Option<Arc<dyn Cache>>, settings: &StoreSettings) -> Arc<Ledger> {
        let (entries, unwritten) = (Arc::new(Entries::new(store, settings)), TaskTracker::new());
        let outbox = Arc::new(Outbox::new(&entries));
        let losses = Arc::new(Losses::new(&entries, &outbox, settings.on_loss));
        let records = Arc::new(Records::new(&entries, &outbox, &losses, cache));
        let guards = Arc::new(Guards::new(&records, &unwritten, *settings.lease));
        Arc::new(Ledger {
            queue: Queue::new(&records, &guards),
            guards,
            losses,
            replays: Replays::new(&records),
            replay_counts: ReplayCounts::new(&entries),
            search: Search::new(&records),
            lease: *settings.lease,
            entries,
            records,
            outbox,
            unwritten,
        })
    }

    /// The store's time, as near as it is known.
    pub fn now(&self) -> Timestamp {
        self.entries.now()
    }
}

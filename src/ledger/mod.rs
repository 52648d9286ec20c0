//! Applies transitions to stored records. Every change, by anyone, goes through one loop: read, decide, swap.

mod beat;
mod cache;
mod claim;
mod clock;
mod codec;
mod completed_guard;
mod copy;
mod corrections;
mod damage_log;
mod entries;
mod event;
mod guard;
mod guard_expiry;
mod heartbeat;
mod lease;
mod loss_check;
mod loss_entry;
mod loss_watch;
mod losses;
mod outbox;
mod queries;
mod records;
mod replay_counts;
mod replay_tally;
mod replays;
mod search;
mod sharing;
mod single_flight;
#[cfg(test)]
mod tests;
mod timed_store;
mod trial;
mod turns;
mod waiters;
mod waiting;

#[cfg(test)]
pub use self::loss_entry::{LOSS_ID, decode as decode_loss};
pub use self::{
    beat::BEAT_INTERVAL,
    claim::{ClaimRequest, ClaimResult},
    copy::{CopiedEntry, Copier, CopyError, EntryKind},
    event::OutboxEvent,
    lease::Claim,
    queries::StoreCounts,
    records::{Ledger, LedgerError},
    replay_counts::ReplayCount,
    replays::ReplayError,
    search::{SearchCursor, SearchPage},
};

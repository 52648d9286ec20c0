//! Applies transitions to stored records. Every change, by anyone, goes through one loop: read, decide, swap.

mod cache;
mod claim;
mod clock;
mod codec;
mod copy;
mod corrections;
mod damage_log;
mod entries;
mod event;
mod guard;
mod lease;
mod loss;
mod outbox;
mod queries;
mod records;
mod replay;
mod search;
mod settle;
#[cfg(test)]
mod tests;
mod timed_store;
mod trial;
mod turns;
mod waiters;
mod waiting;

#[cfg(test)]
pub use self::loss::{LOSS_ID, decode as decode_loss};
pub use self::{
    claim::{ClaimRequest, ClaimResult},
    copy::{CopiedEntry, Copier, CopyError, EntryKind},
    event::OutboxEvent,
    lease::Claim,
    loss::BEAT_INTERVAL,
    queries::StoreCounts,
    records::{Ledger, LedgerError},
    replay::{ReplayCount, ReplayError},
    search::{SearchCursor, SearchPage},
};

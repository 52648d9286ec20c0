//! Where records are kept. A store holds bytes and sorted indexes, and knows nothing of states.

mod batch;
mod cache;
mod cure;
mod error;
mod index;
mod interface;
mod memcached;
mod mysql;
mod open;
mod postgres;
mod queue;
mod redis;
mod scan;
mod sql;
mod sqlite;
#[cfg(test)]
mod tests;
mod write;

use self::interface::MAX_PURGED;
pub use self::{
    batch::{BatchItem, BatchResult, Batcher},
    cache::{Cache, StoreCache},
    error::{StoreError, StoreErrorKind},
    index::{Index, IndexPosition, IndexTimes},
    interface::{MAX_TAKEN, Store, StoreFuture, Timed},
    mysql::{connect_to_mysql, describe_mysql_error},
    open::{open, open_cache},
    postgres::{PostgresConnector, PostgresSessions, SessionPurpose},
    queue::{QueueCounts, QueueList, QueueListing, Relisting},
    scan::{MAX_SCANNED, MAX_SCANNED_SIZE, ScanCursor, ScanPage, ScanPurpose},
    write::{Entry, MAX_BATCHED_SIZE, Swap, Witness, Write, version_of},
};

//! The calls that every cache implements. A cache may lose any copy at any time.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryFutureExt;

use super::{Entry, Store, StoreError, StoreFuture, Swap, Write, version_of};
use crate::operation::Id;

/// Each round means that a fill or another fence got in.
const MAX_ROUNDS: usize = 8;

pub trait Cache: Send + Sync {
    /// It may fail with `LargeRecord` rather than bring back more than `MAX_BATCHED_SIZE`.
    fn get(&self, id: Id) -> StoreFuture<'_, Option<Bytes>>;

    /// `get` for a copy of any size.
    fn get_large(&self, id: Id) -> StoreFuture<'_, Option<Bytes>> {
        self.get(id)
    }

    /// Offers a copy, which the cache need not keep. It replaces only one of the same version, since that one must be
    /// unreadable or the database would not have been asked.
    fn put(&self, copy: Entry) -> StoreFuture<'_, ()>;

    /// Stores `entry` in place of whatever is there.
    fn replace(&self, entry: Entry) -> StoreFuture<'_, ()>;

    /// How many large copies a caller should have on their way.
    fn max_large_calls(&self) -> usize;

    /// Which server holds an id's copy, in a cache whose servers fail on their own.
    fn server_of(&self, _id: Id) -> usize {
        0
    }
}

/// A store that is used as a cache, as Redis is.
pub struct StoreCache(pub Arc<dyn Store>);

impl Cache for StoreCache {
    fn get(&self, id: Id) -> StoreFuture<'_, Option<Bytes>> {
        Box::pin(self.0.get(id).map_ok(|reply| reply.value))
    }

    fn get_large(&self, id: Id) -> StoreFuture<'_, Option<Bytes>> {
        Box::pin(self.0.get_large(id).map_ok(|reply| reply.value))
    }

    fn put(&self, copy: Entry) -> StoreFuture<'_, ()> {
        let write = Write { expected: version_of(&copy.bytes), ..Write::insert(copy) };
        let written = if write.entry.is_large() { self.0.write_large(write) } else { self.0.write(write) };
        Box::pin(written.map_ok(drop))
    }

    fn replace(&self, entry: Entry) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            let mut expected = None;
            for _ in 0..MAX_ROUNDS {
                let swap = self.0.write_large(Write { expected, ..Write::insert(entry.clone()) }).await?.value;
                let Swap::Found(found) = swap else { return Ok(()) };
                // What is too short to have a version is no copy, and keeps copies out just as well.
                let Some(version) = version_of(&found) else { return Ok(()) };
                expected = Some(version);
            }
            Err(StoreError::not_written("the copy keeps changing"))
        })
    }

    fn max_large_calls(&self) -> usize {
        self.0.max_large_calls()
    }
}

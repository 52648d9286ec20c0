//! A store with calls that block, and short ways to say what to write to it.

use std::{ops::Deref, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::join_all;
use sha2::{Digest, Sha256};
use tokio::runtime::{Builder, Runtime};

use crate::{
    config,
    operation::{Id, Timestamp, Token},
    store::{Entry, Index, IndexPosition, IndexTimes, Store, StoreError, Swap, Write, open, version_of},
};

pub const HOUR: Duration = Duration::from_secs(3600);
pub const BRIEF: Duration = Duration::from_millis(1);
/// A lease's end that no test lives to see.
pub const LATER: u64 = 9_000_000_000_000;

/// With a timeout that a busy machine does not reach.
pub fn settings(url: &str) -> config::StoreSettings {
    config::StoreSettings { url: url.parse().unwrap(), timeout: "20s".parse().unwrap(), ..Default::default() }
}

pub fn impatient(url: &str) -> config::StoreSettings {
    config::StoreSettings { timeout: "500ms".parse().unwrap(), ..settings(url) }
}

/// Spread over the shards, as real ids are.
pub fn id(number: u64) -> Id {
    Id(Sha256::digest(number.to_be_bytes())[..16].try_into().unwrap())
}

pub fn bytes(version: u64) -> Bytes {
    [&[1][..], &version.to_be_bytes(), b"record"].concat().into()
}

pub fn insert(number: u64, version: u64) -> Write {
    Write::insert(Entry { id: id(number), bytes: bytes(version), ttl: HOUR, listing: IndexTimes::default() })
}

/// An insert as the gateway makes it for a new key, for which Redis has a script of its own.
pub fn claim(number: u64, version: u64) -> Write {
    insert(number, version).listed(Index::Leases, LATER)
}

impl Write {
    pub(super) fn listed(mut self, index: Index, at: u64) -> Write {
        self.entry.listing = self.entry.listing.with(index, Timestamp(at));
        self
    }

    pub(super) fn lasting(mut self, ttl: Duration) -> Write {
        self.entry.ttl = ttl;
        self
    }

    pub(super) fn holding(mut self, bytes: Bytes) -> Write {
        self.entry.bytes = bytes;
        self
    }

    pub(super) fn announced(mut self, version: u64) -> Write {
        let listing = IndexTimes::default().with(Index::Events, Timestamp(version));
        let id = self.entry.id.of_event(Token(version));
        self.attachments.push(Entry { id, bytes: bytes(version), ttl: HOUR, listing });
        self
    }

    pub(super) fn beside(self, companion: Write) -> Write {
        Write { companion: Some(companion.entry.into()), ..self }
    }

    /// The write that replaces this one.
    pub(super) fn then(&self, version: u64) -> Write {
        let entry = Entry { id: self.entry.id, bytes: bytes(version), ttl: HOUR, listing: IndexTimes::default() };
        Write { expected: version_of(&self.entry.bytes), old_indexes: self.entry.listing, ..Write::insert(entry) }
    }
}

pub struct Probe {
    store: Arc<dyn Store>,
    settings: config::StoreSettings,
    runtime: Arc<Runtime>,
}

impl Probe {
    pub fn open(settings: config::StoreSettings) -> Probe {
        Probe::on(Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap().into(), settings)
    }

    /// The same store as another gateway sees it, with connections of its own.
    pub fn another(&self) -> Probe {
        Probe::on(self.runtime.clone(), self.settings.clone())
    }

    fn on(runtime: Arc<Runtime>, settings: config::StoreSettings) -> Probe {
        Probe { store: runtime.block_on(async { open(&settings) }), settings, runtime }
    }

    pub fn run<T>(&self, call: impl Future<Output = T>) -> T {
        self.runtime.block_on(call)
    }

    #[track_caller]
    pub fn together<T>(&self, calls: impl IntoIterator<Item: Future<Output = Result<T, StoreError>>>) -> Vec<T> {
        self.run(join_all(calls)).into_iter().collect::<Result<_, _>>().unwrap()
    }

    pub fn try_swap(&self, write: &Write) -> Result<Swap, StoreError> {
        self.run(self.write(write.clone())).map(|reply| reply.value)
    }

    #[track_caller]
    pub fn swap(&self, write: &Write) -> Swap {
        self.try_swap(write).unwrap()
    }

    /// A write that must go in.
    #[track_caller]
    pub fn put(&self, write: Write) -> Write {
        assert_eq!(self.swap(&write), Swap::Written);
        write
    }

    #[track_caller]
    pub fn put_all(&self, writes: impl IntoIterator<Item = Write>) {
        let replies = self.together(writes.into_iter().map(|write| self.write(write)));
        assert!(replies.iter().all(|reply| reply.value == Swap::Written));
    }

    #[track_caller]
    pub fn read(&self, id: Id) -> Option<Bytes> {
        self.run(self.get(id)).unwrap().value
    }

    /// All of an index, read in pages of `limit`.
    pub fn places(&self, index: Index, limit: usize) -> Vec<IndexPosition> {
        let mut places = Vec::new();
        loop {
            let page = self.run(self.page(index, places.last().copied(), limit)).unwrap();
            assert!(page.len() <= limit);
            if page.is_empty() {
                return places;
            }
            places.extend(page);
        }
    }

    /// How many entries each index has.
    pub fn counts(&self) -> [u64; 4] {
        Index::ALL.map(|index| self.run(self.count(index)).unwrap())
    }
}

impl Deref for Probe {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        &*self.store
    }
}

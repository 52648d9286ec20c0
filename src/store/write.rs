//! A compare-and-swap of one entry, and its result.

use std::{borrow::Borrow, sync::Arc, time::Duration};

use bytes::Bytes;

use super::{IndexTimes, Relisting};
use crate::operation::{Id, Token};

/// Larger records stay out of the batches and connections that small ones use.
pub const MAX_BATCHED_SIZE: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Write {
    pub entry: Entry,
    pub expected: Option<Token>,
    /// The indexes that the expected version is in.
    pub old_indexes: IndexTimes,
    /// The entry's change of place in a queue's lists.
    pub relisting: Option<Box<Relisting>>,
    /// Entries of the same shard, stored in the same atomic step and only if the entry is. Each replaces whatever has its
    /// id, or deletes that if its TTL is zero. They are in no index but `Events`.
    pub attachments: Vec<Entry>,
    /// Read in the same atomic step. The write lands whether or not it is there, and the reply tells which.
    pub witness: Option<Witness>,
    /// Set on a write that begins an attempt: the most bytes that its outcome can take. A store that knows that it could
    /// not keep the outcome refuses the write, but still tells what stands in its way.
    pub room: Option<usize>,
    /// Only for a new claim, in a store that `takes_companions`. Both are inserted in one atomic step, or neither is. If
    /// only the companion's id is taken, the write fails with `CompanionTaken`.
    pub companion: Option<Arc<Entry>>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub id: Id,
    /// Starts with a format byte and then the version.
    pub bytes: Bytes,
    pub ttl: Duration,
    pub listing: IndexTimes,
}

/// One version of an entry in the same part of the store as a write. A store that has lost records lacks it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Witness {
    pub id: Id,
    pub version: Token,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Swap {
    Written,
    /// Written, and the write's witness was there.
    Vouched,
    Found(Bytes),
}

pub fn version_of(bytes: &[u8]) -> Option<Token> {
    Some(Token(u64::from_be_bytes(*bytes.get(1..)?.first_chunk()?)))
}

impl Write {
    pub fn insert(entry: Entry) -> Write {
        Write {
            entry,
            expected: None,
            old_indexes: IndexTimes::default(),
            relisting: None,
            attachments: Vec::new(),
            witness: None,
            room: None,
            companion: None,
        }
    }

    pub fn is_large(&self) -> bool {
        self.entry.is_large() || self.attachments.iter().any(Entry::is_large)
    }

    /// Whether it does what only a queue has need of.
    pub(super) fn is_for_queue(&self) -> bool {
        self.relisting.is_some() || self.attachments.iter().any(|it| it.ttl.is_zero())
    }

    /// The reply once it has landed. `found` is the batch's witness, if that was there.
    pub fn landed(&self, found: Option<Witness>) -> Swap {
        if found.is_some() && found == self.witness { Swap::Vouched } else { Swap::Written }
    }

    /// What it means for this write that `found` is stored. `None` if it may go ahead.
    pub(super) fn compare(&self, found: Bytes) -> Option<Swap> {
        match version_of(&found) {
            version if version == version_of(&self.entry.bytes) => Some(Swap::Written),
            Some(version) if Some(version) == self.expected => None,
            _ => Some(Swap::Found(found)),
        }
    }
}

impl Witness {
    /// A batch reads only its newest witness, which nearly all of its writes share. The rest are not vouched for.
    pub(super) fn of_batch(writes: &[impl Borrow<Write>]) -> Option<Witness> {
        writes.iter().rev().find_map(|write| write.borrow().witness)
    }

    pub fn is(&self, stored: Option<&[u8]>) -> bool {
        stored.and_then(version_of) == Some(self.version)
    }
}

impl Swap {
    pub fn is_written(&self) -> bool {
        !matches!(self, Swap::Found(_))
    }
}

impl Entry {
    pub fn unlisted(id: Id, bytes: impl Into<Bytes>, ttl: Duration) -> Entry {
        Entry { id, bytes: bytes.into(), ttl, listing: IndexTimes::default() }
    }

    pub fn is_large(&self) -> bool {
        self.bytes.len() > MAX_BATCHED_SIZE
    }

    pub(super) fn ttl_ms(&self) -> u64 {
        (self.ttl.as_millis() as u64).max(1)
    }
}

//! The names of the queues that a store holds, so that one whose route has gone is still counted and reported.
//!
//! ```text
//! 0x88 | version (8) | the directory, as JSON
//! ```

use std::{
    collections::{BTreeMap, BTreeSet},
    future::ready,
    time::Duration,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Queue;
use crate::{
    ledger::{
        EntryKind, LedgerError,
        entries::{Decode, Seen, fresh_token},
    },
    operation::{Codec, Damaged, FOREVER, Id, QueueId, Timestamp},
    store::{Entry, QueueCounts, Write},
};

pub const DIRECTORY_ID: Id = Id(*b"\0oncegate:queues");
const RENEW_AFTER: Duration = Duration::from_hours(24);
const FORGET_AFTER: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct QueueDirectory {
    /// Each route's name, and when its queue was last seen to be in use.
    queues: BTreeMap<String, u64>,
    /// `store copy` has carried the queues to another store, which now delivers them.
    pub has_moved: bool,
}

impl QueueDirectory {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.queues.keys().map(String::as_str)
    }

    /// A name is forgotten only once it has been counted as empty.
    fn updated(&self, in_use: &BTreeSet<String>, is_empty: impl Fn(&str) -> bool, now: Timestamp) -> QueueDirectory {
        let mut queues = self.queues.clone();
        queues.retain(|name, used_at| now.since(Timestamp(*used_at)) < FORGET_AFTER || !is_empty(name));
        for name in in_use {
            let used_at = queues.entry(name.clone()).or_insert(now.0);
            if now.since(Timestamp(*used_at)) > RENEW_AFTER {
                *used_at = now.0;
            }
        }
        QueueDirectory { queues, has_moved: self.has_moved }
    }

    fn write(&self) -> Write {
        let mut bytes = EntryKind::QueueDirectory.header(fresh_token());
        bytes.extend(serde_json::to_vec(self).unwrap_or_default());
        Write::insert(Entry::unlisted(DIRECTORY_ID, bytes, FOREVER))
    }
}

/// One that is damaged is written anew, rather than left to stop every queue.
impl Decode for QueueDirectory {
    fn decode(_: &Codec, _: Id, bytes: &Bytes) -> Result<QueueDirectory, Damaged> {
        Ok(EntryKind::QueueDirectory
            .fields(bytes)
            .and_then(|json| serde_json::from_slice(json).ok())
            .unwrap_or_default())
    }
}

impl Queue {
    /// As of the last survey.
    pub fn directory(&self) -> QueueDirectory {
        self.directory.lock().clone()
    }

    pub fn has_moved(&self) -> bool {
        self.directory.lock().has_moved
    }

    pub async fn read_directory(&self) -> Result<QueueDirectory, LedgerError> {
        Ok(self.records.entries.get(DIRECTORY_ID).await?.stored.map(|it| it.value).unwrap_or_default())
    }

    /// Enters the `configured` queues in the directory, and counts all that it names.
    pub async fn survey(&self, configured: &BTreeSet<String>) -> Result<Vec<(String, QueueCounts)>, LedgerError> {
        let entries = &self.records.entries;
        let is_empty = |name: &str| *self.local(QueueId::of(name)).counts.borrow() == Some(QueueCounts::default());
        let update = |seen: &Seen<QueueDirectory>| {
            let found = seen.value().cloned().unwrap_or_default();
            let next = Some(found.updated(configured, is_empty, entries.now())).filter(|next| *next != found);
            ready(Ok((next.map(|next| (next.clone(), next.write())), ())))
        };
        let mut seen = entries.get(DIRECTORY_ID).await?;
        entries.update(&mut seen, update).await?;
        let directory = seen.stored.map(|it| it.value).unwrap_or_default();
        *self.directory.lock() = directory.clone();

        let ids = Vec::from_iter(directory.names().map(QueueId::of));
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let counts = entries.store.upkeep(|store| store.count_queues(ids.clone())).await?;
        ids.iter().zip(&counts).for_each(|(id, counts)| self.local(*id).set(*counts));
        Ok(directory.queues.into_keys().zip(counts).collect())
    }
}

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
        entries::{Decode, Entries, Seen, fresh_token},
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
    pub custody: Custody,
}

/// Where `store copy` has got to with a store's queues. The number names one copy, and is the same in both its stores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Custody {
    #[default]
    Own,
    Arriving(u64),
    Arrived(u64),
    Leaving(u64),
    Left(u64),
}

impl QueueDirectory {
    pub(in crate::ledger) async fn read(entries: &Entries) -> Result<QueueDirectory, LedgerError> {
        Ok(entries.get(DIRECTORY_ID).await?.stored.map(|it| it.value).unwrap_or_default())
    }

    /// Gives it as it then stands.
    pub(in crate::ledger) async fn update(
        entries: &Entries,
        change: impl Fn(&QueueDirectory) -> QueueDirectory,
    ) -> Result<QueueDirectory, LedgerError> {
        let decide = |seen: &Seen<QueueDirectory>| {
            let found = seen.value().cloned().unwrap_or_default();
            let next = change(&found);
            ready(Ok(((next != found).then(|| (next.clone(), next.write())), next)))
        };
        entries.update(&mut entries.get(DIRECTORY_ID).await?, decide).await
    }

    /// It also gains the names in `other`.
    pub(in crate::ledger) fn handed(&self, custody: Custody, other: &QueueDirectory) -> QueueDirectory {
        QueueDirectory { queues: other.queues.clone().into_iter().chain(self.queues.clone()).collect(), custody }
    }

    /// Whether the queues are, or may be, another store's to deliver.
    pub fn has_moved(&self) -> bool {
        !matches!(self.custody, Custody::Own | Custody::Arrived(_))
    }

    pub fn ids(&self) -> Vec<QueueId> {
        self.names().map(QueueId::of).collect()
    }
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
        QueueDirectory { queues, custody: self.custody }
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
        self.directory.lock().has_moved()
    }

    pub async fn read_directory(&self) -> Result<QueueDirectory, LedgerError> {
        QueueDirectory::read(&self.records.entries).await
    }

    /// Enters the `configured` queues in the directory, and counts all that it names.
    pub async fn survey(&self, configured: &BTreeSet<String>) -> Result<Vec<(String, QueueCounts)>, LedgerError> {
        let entries = &self.records.entries;
        let is_empty = |name: &str| *self.local(QueueId::of(name)).counts.borrow() == Some(QueueCounts::default());
        let directory = QueueDirectory::update(entries, |it| it.updated(configured, is_empty, entries.now())).await?;
        *self.directory.lock() = directory.clone();

        let ids = directory.ids();
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let counts = entries.store.upkeep(|store| store.count_queues(ids.clone())).await?;
        ids.iter().zip(&counts).for_each(|(id, counts)| self.local(*id).set(*counts));
        Ok(directory.queues.into_keys().zip(counts).collect())
    }
}

//! Counts a store's entries by the key that encrypts them. It decrypts nothing, so it needs no key.

use std::collections::BTreeMap;

use super::{EntryKind, entries::Entries, event::EVENT_HEADER_LENGTH, queue::REQUEST_HEADER_LENGTH};
use crate::{
    operation::{Codec, KeyId, Keyring},
    store::{Entry, ScanPurpose, StoreError},
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KeyCounts {
    pub records: u64,
    pub requests: u64,
    pub events: u64,
}

impl Entries {
    /// What is not encrypted is under `None`, and each key of the settings is there even if nothing has it. An entry
    /// may be counted twice, but one that is there throughout is never missed.
    pub async fn count_by_key(&self) -> Result<BTreeMap<Option<KeyId>, KeyCounts>, StoreError> {
        let mut counts =
            BTreeMap::from_iter(self.codec.get().keys.keys.iter().map(|key| (Some(key.id), KeyCounts::default())));
        let mut from = None;
        loop {
            let page = self.store.upkeep(|store| store.scan(from, ScanPurpose::Search)).await?;
            for Entry { bytes, .. } in page.entries {
                let key_behind = |header_length| Keyring::key_of(&bytes, header_length);
                match EntryKind::of(&bytes) {
                    Some(EntryKind::Record) => counts.entry(Codec::key_of(&bytes)).or_default().records += 1,
                    Some(EntryKind::Request) => {
                        counts.entry(key_behind(REQUEST_HEADER_LENGTH)).or_default().requests += 1
                    }
                    Some(EntryKind::SealedEvent) => {
                        counts.entry(key_behind(EVENT_HEADER_LENGTH)).or_default().events += 1
                    }
                    Some(EntryKind::Event) => counts.entry(None).or_default().events += 1,
                    _ => {}
                }
            }
            from = page.next;
            if from.is_none() {
                return Ok(counts);
            }
        }
    }
}

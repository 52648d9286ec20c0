//! Whether an entry replaces the target's, judged by what can be read of the two without any key.

use std::cmp::Ordering;

use bytes::Bytes;

use crate::{
    ledger::{guard::holder_in, loss, replay::ReplayTally},
    operation::{Precedence, Record, Timestamp},
    store::{Entry, Index, version_of},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EntryKind {
    Record,
    Guard,
    Event,
    /// Such as a recorded loss, a count of replays, or what a later release writes.
    Other,
}

impl EntryKind {
    /// `None` for a gateway's own scratch.
    pub(super) fn of(entry: &Entry) -> Option<EntryKind> {
        Some(match entry.bytes.first() {
            Some(0) => return None,
            Some(1 | 2) => EntryKind::Record,
            _ if holder_in(&entry.bytes).is_some() => EntryKind::Guard,
            _ if entry.listing.get(Index::Events).is_some() => EntryKind::Event,
            _ => EntryKind::Other,
        })
    }
}

/// Whether the entry is a record that is running or unknown.
pub fn is_open(entry: &Entry) -> bool {
    entry.listing.get(Index::Leases).or(entry.listing.get(Index::Unknown)).is_some()
}

/// Whether the bytes can be read as a record that lets its key run.
pub fn is_free(bytes: &Bytes) -> bool {
    Record::decode(bytes).is_ok_and(|(_, record)| record.is_free())
}

/// `is_open` tells whether the source's indexes show its entry as running or unknown.
pub fn precedence(source: &Bytes, is_open: bool, target: &Bytes) -> Precedence {
    // The bytes may differ all the same, since a record that is written again as it is gets sealed anew.
    if version_of(source) == version_of(target) {
        return Precedence::Same;
    }
    if let [Some(source), Some(target)] = [source, target].map(|bytes| ReplayTally::decode(bytes)) {
        return if source > target { Precedence::Replaces } else { Precedence::Same };
    }
    let [source_record, target_record] = [source, target].map(|bytes| Record::decode(bytes).ok().map(|read| read.1));
    if let (Some(source), Some(target)) = (&source_record, &target_record) {
        return source.precedence_over(target);
    }
    let time = |record: &Option<Record>, bytes| record.as_ref().map(|record| record.updated_at).or(time_in(bytes));
    let times = time(&source_record, source).zip(time(&target_record, target));
    let blocks_key = source_record.map_or(is_open, |record| !record.is_free());
    match times.map(|(source, target)| source.cmp(&target)) {
        Some(Ordering::Greater) => Precedence::Replaces,
        Some(Ordering::Less) => Precedence::Older,
        // In doubt, an entry is replaced only where that is known not to free the key.
        Some(Ordering::Equal) if blocks_key => Precedence::Replaces,
        _ if target_record.is_some_and(|record| record.is_free()) => Precedence::Replaces,
        _ => Precedence::Unordered,
    }
}

pub fn precedence_of_loss(source: &[u8], target: &[u8]) -> Precedence {
    match [source, target].map(loss::decode) {
        [Ok(source), Ok(target)] if source.supersedes(Some(&target)) => Precedence::Replaces,
        [Ok(source), Ok(target)] if target.supersedes(Some(&source)) => Precedence::Older,
        [Ok(_), Ok(_)] => Precedence::Same,
        _ => Precedence::Unordered,
    }
}

/// Format 2 starts with `2 | version (8) | time of writing (8)`.
fn time_in(bytes: &[u8]) -> Option<Timestamp> {
    Some(Timestamp(u64::from_be_bytes(*bytes.strip_prefix(&[2])?.get(8..)?.first_chunk()?)))
}

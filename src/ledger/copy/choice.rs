//! Whether an entry replaces the target's. What blocks a key never yields to what may free it, unless its history is
//! known to continue it.

use bytes::Bytes;

use crate::{
    ledger::{EntryKind, losses, replay_counts::Tally},
    operation::{Codec, Id, Precedence, Record},
    store::{Entry, Index, version_of},
};

/// Whether the entry is a record that is running or unknown.
pub fn is_open(entry: &Entry) -> bool {
    entry.listing.get(Index::Leases).or(entry.listing.get(Index::Unknown)).is_some()
}

/// `is_open` tells whether the source's indexes show its entry as running or unknown.
pub fn precedence(codec: &Codec, id: Id, source: &Bytes, is_open: bool, target: &Bytes) -> Precedence {
    // The bytes may differ all the same, since a record that is written again as it is gets sealed anew.
    if version_of(source) == version_of(target) {
        return Precedence::Same;
    }
    match EntryKind::of(source) {
        Some(EntryKind::Record) => of_record(codec, id, source, is_open, target),
        Some(EntryKind::Loss) => of_loss(source, target),
        Some(EntryKind::ReplayCount) if Tally::read(source) > Tally::read(target) => Precedence::Replaces,
        // A beat's version is its number.
        Some(EntryKind::Scratch) if version_of(source).map(|it| it.0) > version_of(target).map(|it| it.0) => {
            Precedence::Replaces
        }
        // An id names one event. The target has it, or the blank that its delivery left.
        Some(EntryKind::ReplayCount | EntryKind::Event | EntryKind::SealedEvent) => Precedence::Same,
        _ => Precedence::Unordered,
    }
}

fn of_record(codec: &Codec, id: Id, source: &Bytes, is_open: bool, target: &Bytes) -> Precedence {
    let [source_record, target_record] = [source, target].map(|bytes| codec.decode(id, bytes).ok().map(|read| read.1));
    let time = |record: &Option<Record>, bytes| record.as_ref().map(|it| it.updated_at).or(Codec::updated_at(bytes));
    let times = time(&source_record, source).zip(time(&target_record, target));
    match (source_record, target_record) {
        (Some(source), Some(target)) => source.precedence_over(&target),
        (_, Some(target)) if target.is_free() => Precedence::Replaces,
        (source, _) => match times.filter(|_| source.map_or(is_open, |source| !source.is_free())) {
            Some((source, target)) if source >= target => Precedence::Replaces,
            _ => Precedence::Unordered,
        },
    }
}

fn of_loss(source: &[u8], target: &[u8]) -> Precedence {
    match [source, target].map(losses::decode) {
        [Ok(source), Ok(target)] if source.supersedes(Some(&target)) => Precedence::Replaces,
        [Ok(source), Ok(target)] if target.supersedes(Some(&source)) => Precedence::Older,
        [Ok(_), Ok(_)] => Precedence::Same,
        _ => Precedence::Unordered,
    }
}

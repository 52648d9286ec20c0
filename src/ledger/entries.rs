//! What a store is given for a record: its bytes, its TTL and its places in the indexes.

use std::time::Duration;

use crate::{
    operation::{Answer, Codec, Id, Record, State, Timestamp, Token},
    store::{Entry, Index, IndexTimes},
};

/// A completed record may serve a request that arrives this long after the read that found it began.
pub const SHARED_FOR: Duration = Duration::from_millis(500);
/// A store counts a TTL from when the write lands, which is a little after the record's own reckoning.
const EXPIRY_SLACK: Duration = Duration::from_secs(1);
/// A withdrawn record stays this long, unseen, so that a delayed copy of its claim cannot land.
const WITHDRAWN_TTL: Duration = Duration::from_secs(10);

pub fn answer_in(record: &Record) -> Option<&Answer> {
    match &record.state {
        State::Completed { answer, .. } => answer.as_ref(),
        _ => None,
    }
}

pub fn fresh_token() -> Token {
    Token(fastrand::u64(..))
}

pub fn entry(codec: &Codec, id: Id, version: Token, record: &Record, now: Timestamp) -> Entry {
    let ttl = if record.is_withdrawn() { WITHDRAWN_TTL } else { record.expires_at.since(now) };
    Entry { id, bytes: codec.encode(id, version, record), ttl, listing: index_times(record) }
}

/// It holds no record and is in no index.
pub fn blank(id: Id, ttl: Duration) -> Entry {
    let bytes = [&[0][..], &fresh_token().0.to_be_bytes()].concat().into();
    Entry { id, bytes, ttl, listing: IndexTimes::default() }
}

/// An unknown operation falls due for its probe, or else once it has expired and must leave the indexes.
pub fn index_times(record: &Record) -> IndexTimes {
    match record.state {
        State::Running { lease_until, .. } => IndexTimes::default().with(Index::Leases, lease_until),
        State::Unknown { ask_at, .. } => {
            let gone_at = record.expires_at + EXPIRY_SLACK;
            let due_at = ask_at.filter(|ask_at| *ask_at < record.expires_at).unwrap_or(gone_at);
            IndexTimes::default().with(Index::Unknown, record.updated_at).with(Index::Due, due_at)
        }
        _ => IndexTimes::default(),
    }
}

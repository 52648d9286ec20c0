//! The compare-and-swap loop through which every entry is changed, whatever its kind.

use std::{
    collections::HashMap,
    mem::{Discriminant, discriminant},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{EntryKind, codec::ActiveCodec, timed_store::TimedStore};
use crate::{
    config::StoreSettings,
    operation::{Codec, Damaged, Id, Timestamp, Token},
    store::{Entry, Store, StoreError, Swap, Timed, Write, version_of},
    telemetry::{Throttle, metric},
};

/// Each round means that another writer got in, so only a storm on one id comes near this.
const MAX_ROUNDS: usize = 32;

pub struct Entries {
    pub(super) store: TimedStore,
    pub codec: ActiveCodec,
    /// Each cause is throttled by itself, so that a flood of one does not hide another.
    damage_log: Mutex<HashMap<Discriminant<Damaged>, Throttle>>,
}

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("the store is unavailable: {0}")]
    Store(#[from] StoreError),
    #[error("the record cannot be read: {0}")]
    Damaged(#[from] Damaged),
}

pub trait Decode: Clone {
    fn decode(codec: &Codec, id: Id, bytes: &Bytes) -> Result<Self, Damaged>;
}

/// A value, and the version that a write must expect in order to replace it.
#[derive(Clone, Copy)]
pub struct Versioned<V> {
    pub version: Token,
    pub value: V,
}

/// What is known or guessed to be stored under an id. A wrong guess costs one more round.
#[derive(Clone)]
pub struct Seen<V> {
    pub id: Id,
    pub stored: Option<Versioned<V>>,
    /// The store's time, if this was read from it.
    pub read_at: Option<Timestamp>,
    /// When the call that read or wrote it began.
    pub asked_at: Option<Instant>,
    /// It was just written, and that write's witness was there.
    pub is_vouched: bool,
}

/// The value to store and the write that stores it, if any, and what to tell the caller.
pub type Decision<V, T> = Result<(Option<(V, Write)>, T), LedgerError>;

impl<V> Seen<V> {
    pub fn guess(id: Id, stored: Option<Versioned<V>>) -> Seen<V> {
        Seen { id, stored, read_at: None, asked_at: None, is_vouched: false }
    }

    pub fn value(&self) -> Option<&V> {
        self.stored.as_ref().map(|stored| &stored.value)
    }
}

impl Entries {
    pub fn new(store: Arc<dyn Store>, settings: &StoreSettings) -> Entries {
        Entries {
            store: TimedStore::new(store, settings),
            codec: ActiveCodec::new(settings),
            damage_log: Mutex::default(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.store.clock.now()
    }

    pub(super) async fn get<V: Decode>(&self, id: Id) -> Result<Seen<V>, LedgerError> {
        let asked_at = Some(Instant::now());
        let Timed { now, value } = self.store.get(id).await?;
        let stored = value.map(|bytes| self.decode(id, &bytes)).transpose()?;
        Ok(Seen { read_at: Some(now), asked_at, ..Seen::guess(id, stored) })
    }

    /// Shows `decide` what is `seen`, and writes what it decides if that is still so. Otherwise it is shown what was
    /// found instead, and decides again. At the end, `seen` is what is stored.
    pub(super) async fn update<V: Decode, T, F: Future<Output = Decision<V, T>>>(
        &self,
        seen: &mut Seen<V>,
        mut decide: impl FnMut(&Seen<V>) -> F,
    ) -> Result<T, LedgerError> {
        for _ in 0..MAX_ROUNDS {
            let (next, told) = decide(seen).await?;
            let Some((value, write)) = next else { return Ok(told) };
            let (id, version, asked_at) = (seen.id, version_in(&write.entry.bytes), Some(Instant::now()));
            let expected = seen.stored.as_ref().map(|stored| stored.version);
            match self.store.write(Write { expected, ..write }).await? {
                Timed { value: Swap::Found(bytes), now } => {
                    *seen = Seen { read_at: Some(now), asked_at, ..Seen::guess(id, Some(self.decode(id, &bytes)?)) };
                }
                Timed { value: written, .. } => {
                    let (stored, is_vouched) = (Some(Versioned { version, value }), written == Swap::Vouched);
                    *seen = Seen { id, stored, read_at: None, asked_at, is_vouched };
                    return Ok(told);
                }
            }
        }
        Err(StoreError::not_written("an entry keeps changing").into())
    }

    fn decode<V: Decode>(&self, id: Id, bytes: &Bytes) -> Result<Versioned<V>, Damaged> {
        // A line's id is a hash of its caller's credentials, against which a reader of the log could test guesses.
        let report =
            |damage: &_| self.report_damage((EntryKind::of(bytes) != Some(EntryKind::Line)).then_some(id), damage);
        let value = V::decode(&self.codec.get(), id, bytes).inspect_err(report)?;
        Ok(Versioned { version: version_in(bytes), value })
    }

    pub fn report_damage(&self, id: impl Into<Option<Id>>, damage: &Damaged) {
        metrics::counter!(metric::DAMAGED).increment(1);
        let message = if damage.may_be_readable_elsewhere() {
            "this gateway cannot read a record, so it is neither served nor run again"
        } else {
            "a record is damaged, so it is neither served nor run again"
        };
        if self.damage_log.lock().entry(discriminant(damage)).or_default().is_due() {
            tracing::error!(id = id.into().map(tracing::field::display), cause = damage.to_string(), "{message}");
        }
    }
}

impl Decode for Bytes {
    fn decode(_: &Codec, _: Id, bytes: &Bytes) -> Result<Bytes, Damaged> {
        Ok(bytes.clone())
    }
}

pub fn fresh_token() -> Token {
    Token(fastrand::u64(..))
}

/// An id that no entry has, in the given part of the store.
pub fn fresh_id(part: u8) -> Id {
    let mut id = Id(fastrand::u128(..).to_be_bytes());
    id.0[0] = part;
    id
}

/// It holds nothing.
pub fn blank(id: Id, ttl: Duration) -> Entry {
    Entry::unlisted(id, EntryKind::Scratch.header(fresh_token()), ttl)
}

fn version_in(bytes: &[u8]) -> Token {
    version_of(bytes).unwrap_or(Token(0))
}

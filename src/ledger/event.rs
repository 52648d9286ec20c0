//! An event that awaits delivery. It is an entry of its own, since its record may change before it is delivered.
//!
//! ```text
//! 0x81 | version (8) | when it happened (8) | the JSON to deliver
//! 0x91 | version (8) | when it happened (8) | the same, sealed
//! ```

use std::time::Duration;

use bytes::{BufMut, Bytes};
use serde_json::{Value, json};

use super::EntryKind;
use crate::{
    operation::{Codec, Damaged, Id, Record, StatusView, Timestamp, Token},
    store::{Entry, Index, IndexTimes, version_of},
};

pub const EVENT_HEADER_LENGTH: usize = 17;

pub struct OutboxEvent {
    pub id: Id,
    pub happened_at: Timestamp,
    pub body: Bytes,
    pub(super) version: Token,
}

impl OutboxEvent {
    /// How long delivery is tried.
    pub const LIFETIME: Duration = Duration::from_secs(7 * 86_400);

    pub(super) fn of(id: Id, version: Token, record: &Record) -> OutboxEvent {
        let data = json!(StatusView::with_route(id, record));
        OutboxEvent::new(id, version, &format!("operation.{}", record.phase()), record.updated_at, data)
    }

    /// `None` unless an operator made the record's last change. The same write may have an event for its state.
    pub(super) fn of_action(id: Id, version: Token, record: &Record) -> Option<OutboxEvent> {
        let (action, entry) = record.last_action()?;
        let mut data = json!(StatusView::with_route(id, record));
        (data["by"], data["note"]) = (json!(entry.operator()), json!(entry.note));
        Some(OutboxEvent::new(id, Token(!version.0), &format!("operator.{action}"), record.updated_at, data))
    }

    pub fn of_reading(id: Id, version: Token, record: &Record, by: &str, now: Timestamp) -> OutboxEvent {
        let mut data = json!(StatusView::with_route(id, record));
        data["by"] = json!(by);
        OutboxEvent::new(id, version, "operator.read", now, data)
    }

    /// `subject` is the entry that it is about.
    pub(super) fn new(subject: Id, version: Token, kind: &str, happened_at: Timestamp, data: Value) -> OutboxEvent {
        let body = json!({"type": kind, "timestamp": happened_at, "data": data}).to_string().into();
        OutboxEvent { id: subject.of_event(version), happened_at, body, version }
    }

    /// It outlasts its lifetime by a day, so that a gateway finds it and counts it as dropped.
    pub(super) fn entry(&self, codec: &Codec, deliver_at: Timestamp, now: Timestamp) -> Entry {
        let is_sealed = codec.keys.encrypting_key().is_some();
        let mut header = if is_sealed { EntryKind::SealedEvent } else { EntryKind::Event }.header(self.version);
        header.put_u64(self.happened_at.0);
        let bytes = if is_sealed {
            codec.keys.seal(self.id, &header, &[&self.body])
        } else {
            [&header[..], &self.body].concat().into()
        };
        let ttl = (self.happened_at + OutboxEvent::LIFETIME).since(now) + Duration::from_secs(86_400);
        Entry { id: self.id, bytes, ttl, listing: IndexTimes::default().with(Index::Events, deliver_at) }
    }

    pub(super) fn decode(codec: &Codec, id: Id, bytes: &Bytes) -> Result<OutboxEvent, Damaged> {
        let (version, happened_at) = version_of(bytes).zip(OutboxEvent::time_in(bytes)).ok_or(Damaged::Corrupt)?;
        let body = match EntryKind::of(bytes) {
            Some(EntryKind::Event) => bytes.slice(EVENT_HEADER_LENGTH..),
            Some(EntryKind::SealedEvent) => codec.keys.open(id, bytes, EVENT_HEADER_LENGTH)?,
            _ => return Err(Damaged::UnknownFormat(bytes[0])),
        };
        serde_json::from_slice::<serde::de::IgnoredAny>(&body).map_err(|_| Damaged::Corrupt)?;
        Ok(OutboxEvent { id, happened_at, body, version })
    }

    /// When it happened, which can be read without its key.
    pub(super) fn time_in(bytes: &[u8]) -> Option<Timestamp> {
        Some(Timestamp(u64::from_be_bytes(*bytes.get(..EVENT_HEADER_LENGTH)?.last_chunk()?)))
    }
}

//! Record format 2. The payload is sealed behind a header that anyone can read.
//!
//! ```text
//! header:  2 | version (8) | `updated_at` (8)
//! payload: features | head length | head | each feature's fields, in the order of their bits | the answer's body
//! ```
//!
//! The format grows by a bit in `features`. A release that does not know the bit refuses the record, since writing
//! it again would lose those fields.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    Damaged, Keyring, ticket,
    wire::{Reader, Writer},
};
use crate::operation::{Cutoff, Event, Id, Record, Timestamp, Token, body::StoredBody, history::HistoryEntry};

pub const FORMAT: u8 = 2;
pub const HEADER_LENGTH: usize = 17;

/// The body is a zstd frame, made with the dictionary. Its field is the size that the frame expands to.
const COMPRESSED: u64 = 1;
/// The history names an operator. Its fields are a name, or an empty one, for each entry.
const NAMED: u64 = 2;
/// An operator has corrected it. Its fields are the cutoff's attempts and time.
const CORRECTED: u64 = 4;
/// The hash of the credentials is the wide one. It has no fields.
const WIDE_CREDENTIALS: u64 = 8;
/// It has one of the queue's states or events. Its field is its ticket, if it still has one.
const QUEUE: u64 = 16;
const KNOWN_FEATURES: u64 = COMPRESSED | NAMED | CORRECTED | WIDE_CREDENTIALS | QUEUE;

/// What a record needs beyond its head, if it is stored with `body`.
fn features(record: &Record, body: Option<&StoredBody>) -> u64 {
    let is_of_queue = |entry: &HistoryEntry| entry.event as u8 >= Event::Queued as u8;
    let needs = [
        (COMPRESSED, matches!(body, Some(StoredBody::Compressed { .. }))),
        (NAMED, record.history.iter().any(|entry| entry.by.is_some())),
        (CORRECTED, record.cutoff.is_some()),
        (QUEUE, record.ticket.is_some() || record.is_being_accepted() || record.history.iter().any(is_of_queue)),
        (WIDE_CREDENTIALS, record.intent.credentials.wide.is_some()),
    ];
    needs.into_iter().filter(|(_, is_needed)| *is_needed).map(|(feature, _)| feature).sum()
}

pub fn encode(keys: &Keyring, id: Id, version: Token, record: &Record, body: Option<&StoredBody>) -> Bytes {
    let mut header = [FORMAT; HEADER_LENGTH];
    header[1..].copy_from_slice([version.0, record.updated_at.0].map(u64::to_be_bytes).as_flattened());
    let (mut head, mut fields) = (Writer(Vec::with_capacity(320)), Writer(Vec::with_capacity(336)));
    record.write_head(&mut head);
    let features = features(record, body);
    fields.number(features);
    fields.bytes(&head.0);
    if let Some(StoredBody::Compressed { size, .. }) = body {
        fields.number(*size as u64);
    }
    if features & NAMED != 0 {
        fields.list(&record.history, |fields, entry| fields.text(entry.by.as_deref().unwrap_or_default()));
    }
    if let Some(Cutoff { attempts, at }) = record.cutoff {
        fields.number(attempts.into());
        fields.number(at.0);
    }
    if features & QUEUE != 0 {
        fields.list(record.ticket.as_slice(), |fields, it| ticket::write(fields, it));
    }
    keys.seal(id, &header, &[&fields.0, body.map(StoredBody::as_stored).unwrap_or_default()])
}

pub fn decode(keys: &Keyring, id: Id, bytes: &Bytes) -> Result<(Token, Record), Damaged> {
    let version = bytes.get(1..).and_then(<[u8]>::first_chunk).ok_or(Damaged::Corrupt)?;
    let payload = keys.open(id, bytes, HEADER_LENGTH)?;
    let mut fields = Reader(&payload);
    let features = fields.number().ok_or(Damaged::Corrupt)?;
    if features & !KNOWN_FEATURES != 0 {
        return Err(Damaged::UnknownFeature);
    }
    Ok((Token(u64::from_be_bytes(*version)), read(features, fields, &payload).ok_or(Damaged::Corrupt)?))
}

fn read(features: u64, mut fields: Reader, payload: &Bytes) -> Option<Record> {
    let head = fields.bytes()?;
    let size = if features & COMPRESSED == 0 { None } else { Some(fields.number()?.try_into().ok()?) };
    let names = if features & NAMED == 0 { Vec::new() } else { fields.list(Reader::text)? };
    let cutoff = match features & CORRECTED {
        0 => None,
        _ => Some(Cutoff { attempts: fields.number()?.try_into().ok()?, at: Timestamp(fields.number()?) }),
    };
    let mut ticket =
        if features & QUEUE == 0 { None } else { fields.list(|it| ticket::read(it, payload).map(Box::new))?.pop() };
    let body = payload.slice_ref(fields.0);
    let body = if let Some(size) = size { StoredBody::from_frame(body, size)? } else { StoredBody::Plain(body) };
    if let Some(refusal) = ticket.as_mut().and_then(|ticket| ticket.refusal.as_mut()?.answer.as_mut()) {
        refusal.body = body.clone();
    }
    let mut record = Record { cutoff, ticket, ..Record::read_head(&mut Reader(head), payload, body)? };
    if features & WIDE_CREDENTIALS != 0 {
        let credentials = &mut Arc::make_mut(&mut record.intent).credentials;
        credentials.wide = credentials.narrow.take();
    }
    for (entry, name) in record.history.iter_mut().zip(names) {
        entry.by = Some(name).filter(|name| !name.is_empty());
    }
    Some(record)
}

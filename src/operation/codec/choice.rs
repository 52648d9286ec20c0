//! Writes records in the newest format, and reads them in any.

use bytes::Bytes;

use super::{Damaged, KeyId, Keyring, format1, format2};
use crate::operation::{Id, Record, Timestamp, Token};

pub struct Codec {
    /// It also seals the entries that are not records.
    pub keys: Keyring,
    pub compresses: bool,
}

impl Codec {
    pub fn encode(&self, id: Id, version: Token, record: &Record) -> Bytes {
        let compressed = record.body().filter(|_| self.compresses).and_then(|body| body.compressed());
        format2::encode(&self.keys, id, version, record, compressed.as_ref().or(record.body()))
    }

    /// A compressed body stays so until it is replayed.
    pub fn decode(&self, id: Id, bytes: &Bytes) -> Result<(Token, Record), Damaged> {
        match bytes.first() {
            Some(&format2::FORMAT) => format2::decode(&self.keys, id, bytes),
            _ => format1::decode(bytes),
        }
    }

    /// The key that encrypts a record, if any does.
    pub fn key_of(bytes: &[u8]) -> Option<KeyId> {
        Keyring::key_of(bytes, format2::HEADER_LENGTH).filter(|_| bytes.starts_with(&[format2::FORMAT]))
    }

    /// When a record last changed its state, which format 2 shows without a key.
    pub fn updated_at(bytes: &[u8]) -> Option<Timestamp> {
        Some(Timestamp(u64::from_be_bytes(*bytes.strip_prefix(&[format2::FORMAT])?.get(8..)?.first_chunk()?)))
    }
}

//! Writes each record in the oldest format that can hold it, so that as many releases as possible can read it.

use bytes::Bytes;

use super::{Damaged, Keyring, format2};
use crate::operation::{Id, Record, Token};

pub struct Codec {
    /// It also seals the entries that are not records.
    pub keys: Keyring,
    pub compresses: bool,
}

impl Codec {
    pub fn encode(&self, id: Id, version: Token, record: &Record) -> Bytes {
        let compressed = record.body().filter(|_| self.compresses).and_then(|body| body.compressed());
        let body = compressed.as_ref().or(record.body());
        if self.keys.encrypting_key().is_none() && format2::features(record, body) == 0 {
            record.encode(version)
        } else {
            format2::encode(&self.keys, id, version, record, body)
        }
    }

    /// A compressed body stays so until it is replayed.
    pub fn decode(&self, id: Id, bytes: &Bytes) -> Result<(Token, Record), Damaged> {
        match bytes.first() {
            Some(&format2::FORMAT) => format2::decode(&self.keys, id, bytes),
            _ => Record::decode(bytes),
        }
    }
}

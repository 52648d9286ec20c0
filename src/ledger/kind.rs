//! The kinds of entry that a store holds. Every entry starts with a byte that tells its kind, and then its version.

use crate::operation::Token;

/// The numbers are stored, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, strum::FromRepr)]
#[repr(u8)]
pub enum EntryKind {
    /// A heartbeat, or a blank. It means something only to the gateway that wrote it, and to the next on its machine.
    Scratch = 0,
    /// `operation/codec` writes this byte itself.
    Record = 2,
    Event = 0x81,
    Guard = 0x82,
    ReplayCount = 0x83,
    SharedGuard = 0x84,
    Request = 0x85,
    Line = 0x86,
    Place = 0x87,
    QueueDirectory = 0x88,
    SealedEvent = 0x91,
    Loss = 0xA0,
}

impl EntryKind {
    /// `None` for what a later release writes. Records have all the bytes below 0x80, so a damaged one stays a record.
    pub fn of(bytes: &[u8]) -> Option<EntryKind> {
        match bytes.first() {
            None | Some(1..0x80) => Some(EntryKind::Record),
            Some(byte) => EntryKind::from_repr(*byte),
        }
    }

    /// The start of an entry of this kind.
    pub fn header(self, version: Token) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(48);
        bytes.push(self as u8);
        bytes.extend(version.0.to_be_bytes());
        bytes
    }

    /// What follows the header, if the entry is of this kind.
    pub fn fields(self, bytes: &[u8]) -> Option<&[u8]> {
        bytes.strip_prefix(&[self as u8])?.get(size_of::<Token>()..)
    }
}

//! How often an operation has been replayed. It is a small entry beside the record, which a replay never rewrites.
//!
//! ```text
//! 0x83 | version (8) | the record's `created_at` (8) | its `attempts` (4) | count (8) | the last replay's time (8)
//! ```

use bytes::{Buf, BufMut, Bytes};

use crate::operation::{Record, Timestamp, Token};

const FORMAT: u8 = 0x83;
const LENGTH: usize = 37;

/// A later one compares as greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReplayTally {
    /// A key that runs again starts a new count.
    pub run: (Timestamp, u32),
    pub count: u64,
    pub last_at: Timestamp,
}

pub fn run_of(record: &Record) -> (Timestamp, u32) {
    (record.created_at, record.attempts)
}

impl ReplayTally {
    pub fn plus(self, other: ReplayTally) -> ReplayTally {
        if self.run != other.run {
            return self.max(other);
        }
        ReplayTally { count: self.count.saturating_add(other.count), last_at: self.last_at.max(other.last_at), ..self }
    }

    pub fn encode(self, version: Token) -> Bytes {
        let mut bytes = Vec::with_capacity(LENGTH);
        bytes.put_u8(FORMAT);
        bytes.put_u64(version.0);
        bytes.put_u64(self.run.0.0);
        bytes.put_u32(self.run.1);
        bytes.put_u64(self.count);
        bytes.put_u64(self.last_at.0);
        bytes.into()
    }

    pub fn decode(bytes: &[u8]) -> Option<ReplayTally> {
        let mut fields = bytes.strip_prefix(&[FORMAT]).filter(|_| bytes.len() == LENGTH)?.get(8..)?;
        let run = (Timestamp(fields.get_u64()), fields.get_u32());
        Some(ReplayTally { run, count: fields.get_u64(), last_at: Timestamp(fields.get_u64()) })
    }
}

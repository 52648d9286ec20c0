//! A beat: a numbered entry that one gateway writes again and again in one part of the store, and compares with nothing
//! but its own memory. A marker that gateways shared could be rewritten by a newcomer before the others saw it missing.
//!
//! ```text
//! 0x00 | the beat's number, as its version (8)
//! ```
//!
//! Beats take turns between two ids. The next is written first and the last is read afterwards, so a loss can never fall
//! between a read and a write that would cover it up.

use std::{fmt, str::FromStr, time::Duration};

use crate::{
    ledger::{EntryKind, entries::fresh_id},
    operation::{Id, Timestamp, Token},
    store::{Entry, Witness, Write, version_of},
};

/// Three of these are less than the 3 s beyond which a rollback must be noticed.
pub const BEAT_INTERVAL: Duration = Duration::from_millis(750);
/// An outage of up to a week can still be judged. A stopped gateway's beats take up space for as long.
const TTL: Duration = Duration::from_hours(8 * 24);
/// For clocks that differ.
const EXPIRY_ALLOWANCE: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Beat {
    series: Id,
    number: u64,
    /// It was not sent before this, so it cannot expire before `TTL` later.
    sent_after: Timestamp,
    /// When the store was last seen to hold the series.
    pub seen_at: Timestamp,
}

impl Beat {
    /// The start of a new series.
    pub fn first(part: u8) -> Beat {
        Beat { series: fresh_id(part), number: 0, sent_after: Timestamp(0), seen_at: Timestamp(0) }
    }

    pub fn next(self) -> Beat {
        Beat { number: self.number + 1, sent_after: self.seen_at, ..self }
    }

    /// The one under the series' other id.
    pub fn previous(self) -> Beat {
        Beat { number: self.number.saturating_sub(1), ..self }
    }

    pub fn seen(self, seen_at: Timestamp) -> Beat {
        Beat { seen_at, ..self }
    }

    pub fn id(self) -> Id {
        let mut id = self.series;
        id.0[15] = (self.number % 2) as u8;
        id
    }

    pub fn write(self) -> Write {
        let entry = Entry::unlisted(self.id(), EntryKind::Scratch.header(Token(self.number)), TTL);
        Write { expected: self.number.checked_sub(2).map(Token), ..Write::insert(entry) }
    }

    pub fn witness(self) -> Witness {
        Witness { id: self.id(), version: Token(self.number) }
    }

    /// A failover can drop a beat that was in flight, and lose no record. So there, the beat that it replaced will do.
    pub fn is_in(self, stored: Option<&[u8]>, can_fail_over: bool) -> bool {
        let oldest = if can_fail_over { self.number.saturating_sub(2) } else { self.number };
        stored.and_then(version_of).is_some_and(|found| found.0 >= oldest)
    }

    pub fn is_newer_than(self, stored: Option<&[u8]>) -> bool {
        stored.and_then(version_of).is_none_or(|found| found.0 < self.number)
    }

    /// Then its absence proves nothing.
    pub fn may_have_expired(self, now: Timestamp) -> bool {
        now.since(self.sent_after) + EXPIRY_ALLOWANCE >= TTL
    }
}

/// Whether it is a beat that a gateway may still look for. A blank is of the same kind, but lasts only seconds.
pub fn is_beat(entry: &Entry) -> bool {
    EntryKind::of(&entry.bytes) == Some(EntryKind::Scratch) && entry.ttl > EXPIRY_ALLOWANCE / 2
}

/// As the state directory keeps it.
impl fmt::Display for Beat {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {} {} {}", self.series, self.number, self.sent_after.0, self.seen_at.0)
    }
}

impl FromStr for Beat {
    type Err = ();

    fn from_str(line: &str) -> Result<Beat, ()> {
        let [series, number, sent_after, seen_at] = Vec::from_iter(line.split(' '))[..] else { return Err(()) };
        let time = |text: &str| text.parse().map(Timestamp).map_err(drop);
        let (series, number) = (series.parse().map_err(drop)?, number.parse().map_err(drop)?);
        Ok(Beat { series, number, sent_after: time(sent_after)?, seen_at: time(seen_at)? })
    }
}

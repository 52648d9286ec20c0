//! The fixed-size values that name and guard an operation.

use std::{fmt, str::FromStr};

use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;

/// A SHA-256 hash.
pub type Digest = [u8; 32];

pub fn sha256(bytes: &[u8]) -> Digest {
    Sha256::digest(bytes).into()
}

/// Hashes of whatever must be unchanged for a caller to see an answer. A request has one for each rule that it can be
/// held to, and a record is stored with its widest.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Credentials {
    /// Of the listed credentials, or of the few headers that version 0.2 compared.
    pub narrow: Option<[u8; 16]>,
    /// Of all that `credentials: auto` compares.
    pub wide: Option<[u8; 16]>,
}

impl Credentials {
    pub fn admit(&self, shown: &Credentials) -> bool {
        let hashes = if self.wide.is_some() { self.wide.zip(shown.wide) } else { self.narrow.zip(shown.narrow) };
        hashes.is_some_and(|(own, shown)| u128::from_ne_bytes(own).ct_eq(&u128::from_ne_bytes(shown)).into())
    }
}

/// A random number that is never drawn twice: it names a claim's holder, or one version of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(pub u64);

/// Names an operation. It is a hash, so no client's text reaches a store's key names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub [u8; 16]);

/// Names a route's queue, by a hash of the route's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub [u8; 8]);

impl QueueId {
    pub fn of(route: &str) -> QueueId {
        let hash = sha256(route.as_bytes());
        QueueId(std::array::from_fn(|byte| hash[byte]))
    }
}

impl Id {
    /// Names the entry that holds a queued operation's request.
    pub fn of_request(self) -> Id {
        Id((u128::from_be_bytes(self.0) ^ 1).to_be_bytes())
    }

    /// Names the place with this number in a line, in the line's own shard.
    pub fn of_place(self, number: u64) -> Id {
        self.of_event(Token(number))
    }

    /// Names the event written with `version`. The shared first half keeps it in the operation's shard.
    pub fn of_event(self, version: Token) -> Id {
        let mut bytes = self.0;
        bytes[8..].copy_from_slice(&version.0.to_be_bytes());
        Id(bytes)
    }

    /// Names the entry that counts the operation's replays.
    pub fn of_replays(self) -> Id {
        Id((u128::from_be_bytes(self.0) ^ u128::from(u64::MAX)).to_be_bytes())
    }

    pub fn hex(self) -> [u8; 32] {
        let mut digits = [0; 32];
        hex::encode_to_slice(self.0, &mut digits).expect("two digits for each byte");
        digits
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(str::from_utf8(&self.hex()).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl FromStr for Id {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Id).map_err(|_| "an operation's id is 32 hexadecimal digits")
    }
}

impl serde::Serialize for Id {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

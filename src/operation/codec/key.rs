//! One of `store.encryption_keys`, and the keys that are derived from it.
//!
//! AES-GCM with random nonces is safe for only 2^32 messages under one key, and a busy fleet writes that many in days.
//! So every write gets a key of its own, derived from the entry's id and a random salt. Two writes share a key only
//! if they are of the same entry and draw the same 128 bits.

use std::fmt;

use aws_lc_rs::{
    aead::{AES_256_GCM, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hmac::{self, HMAC_SHA256},
};

use crate::operation::Id;

pub type Salt = [u8; 16];

/// Names a key in what it encrypts, and in the log. It does not help to find the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyId(pub(super) [u8; 4]);

pub struct MasterKey {
    pub id: KeyId,
    secret: hmac::Key,
}

impl MasterKey {
    pub fn new(bytes: &[u8; 32]) -> MasterKey {
        let secret = hmac::Key::new(HMAC_SHA256, bytes);
        let name = hmac::sign(&secret, b"oncegate key id");
        MasterKey { id: KeyId(std::array::from_fn(|position| name.as_ref()[position])), secret }
    }

    /// The key encrypts one message, so its nonce can be fixed.
    pub(super) fn derive(&self, id: Id, salt: &Salt) -> (LessSafeKey, Nonce) {
        let derived = hmac::sign(&self.secret, &[&b"oncegate entry key"[..], &id.0, salt].concat());
        let key = UnboundKey::new(&AES_256_GCM, derived.as_ref()).expect("a SHA-256 tag is as long as an AES-256 key");
        (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; NONCE_LEN]))
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&hex::encode(self.0))
    }
}

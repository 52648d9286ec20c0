//! `store.encryption_keys`. No message here repeats a key.

use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use crate::config::{section::Section, values::deserialize_from_str};

deserialize_from_str!(EncryptionKey);

/// It has no `Debug` and no `Display`. `None` is written `none`, and lets a fleet learn a key before anyone uses it.
#[derive(Clone, PartialEq)]
pub struct EncryptionKey(pub Option<[u8; 32]>);

impl FromStr for EncryptionKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<EncryptionKey, Self::Err> {
        if text.eq_ignore_ascii_case("none") {
            return Ok(EncryptionKey(None));
        }
        let bytes = BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok();
        let key = bytes.and_then(|bytes| bytes.try_into().ok());
        key.map(Some).map(EncryptionKey).ok_or("expected 32 bytes in base64; make a key with: openssl rand -base64 32")
    }
}

pub fn check_encryption_keys(keys: &[EncryptionKey], store: &Section) {
    let (store, is_none) = (store.depending_on(&["encryption_keys"]), |key: &EncryptionKey| key.0.is_none());
    store.require(!keys.iter().skip(1).any(is_none), "encryption_keys", "`none` has a meaning only in the first place");
    if keys.first().is_some_and(is_none) {
        store.warn("encryption_keys", "starts with `none`, so what this gateway writes is not encrypted");
    }
}

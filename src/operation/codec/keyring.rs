//! Seals a payload behind a clear header, and binds both to the id of their entry.
//!
//! ```text
//! header | 0 | payload | CRC-32 of the id and all before (4)
//! header | 1 | key id (4) | salt (16) | payload in AES-256-GCM | tag, which covers all before (16)
//! ```

use aws_lc_rs::aead::{Aad, MAX_TAG_LEN};
use bytes::Bytes;

use super::{
    Damaged,
    key::{KeyId, MasterKey, Salt},
    wire::Reader,
};
use crate::operation::Id;

const CHECKSUMMED: u8 = 0;
const ENCRYPTED: u8 = 1;
const MAX_OVERHEAD: usize = 1 + size_of::<KeyId>() + size_of::<Salt>() + MAX_TAG_LEN;

pub struct Keyring {
    /// Any of them decrypts.
    pub keys: Vec<MasterKey>,
    /// Whether the first of them also encrypts.
    pub first_encrypts: bool,
    /// It must draw from a secure source.
    pub fresh_salt: fn() -> Salt,
}

impl Keyring {
    pub fn encrypting_key(&self) -> Option<&MasterKey> {
        self.keys.first().filter(|_| self.first_encrypts)
    }

    /// The payload is given in parts, so that a large one is copied only once. With no key to encrypt it, it stays in
    /// the clear.
    pub fn seal(&self, id: Id, header: &[u8], payload: &[&[u8]]) -> Bytes {
        let payload_length: usize = payload.iter().map(|part| part.len()).sum();
        let mut sealed = Vec::with_capacity(header.len() + payload_length + MAX_OVERHEAD);
        sealed.extend_from_slice(header);
        let Some(key) = self.encrypting_key() else {
            sealed.push(CHECKSUMMED);
            payload.iter().for_each(|part| sealed.extend_from_slice(part));
            sealed.extend(checksum(id, &sealed));
            return sealed.into();
        };
        let salt = (self.fresh_salt)();
        sealed.push(ENCRYPTED);
        sealed.extend(key.id.0);
        sealed.extend(salt);
        let clear_length = sealed.len();
        payload.iter().for_each(|part| sealed.extend_from_slice(part));

        let (cipher, nonce) = key.derive(id, &salt);
        let (clear, secret) = sealed.split_at_mut(clear_length);
        let tag = cipher.seal_in_place_separate_tag(nonce, Aad::from(clear), secret);
        sealed.extend_from_slice(tag.expect("AES-GCM takes up to 64 GiB").as_ref());
        sealed.into()
    }

    /// The payload that was sealed for `id` behind a header of this length.
    pub fn open(&self, id: Id, sealed: &Bytes, header_length: usize) -> Result<Bytes, Damaged> {
        match sealed.get(header_length) {
            Some(&CHECKSUMMED) => verify(id, sealed, header_length + 1).ok_or(Damaged::Corrupt),
            Some(&ENCRYPTED) => self.decrypt(id, sealed, header_length + 1),
            Some(_) => Err(Damaged::UnknownFeature),
            None => Err(Damaged::Corrupt),
        }
    }

    /// The key that encrypts what is sealed behind a header of this length, if any does.
    pub fn key_of(sealed: &[u8], header_length: usize) -> Option<KeyId> {
        sealed.get(header_length..)?.strip_prefix(&[ENCRYPTED])?.first_chunk().copied().map(KeyId)
    }

    fn decrypt(&self, id: Id, sealed: &[u8], start: usize) -> Result<Bytes, Damaged> {
        let mut rest = Reader(&sealed[start..]);
        let (key_id, salt) = rest.array().map(KeyId).zip(rest.array()).ok_or(Damaged::Corrupt)?;
        let (clear, secret) = sealed.split_at(sealed.len() - rest.0.len());
        let mut failure = Damaged::MissingKey(key_id);
        // Ids are short, so two keys could share one.
        for key in self.keys.iter().filter(|key| key.id == key_id) {
            let ((cipher, nonce), mut buffer) = (key.derive(id, &salt), secret.to_vec());
            match cipher.open_in_place(nonce, Aad::from(clear), &mut buffer).map(|payload| payload.len()) {
                Ok(length) => return Ok(Bytes::from(buffer).slice(..length)),
                Err(_) => failure = Damaged::Unauthentic,
            }
        }
        Err(failure)
    }
}

fn verify(id: Id, sealed: &Bytes, start: usize) -> Option<Bytes> {
    let (covered, stored) = sealed.split_last_chunk()?;
    (checksum(id, covered) == *stored).then_some(sealed.slice_ref(covered.get(start..)?))
}

fn checksum(id: Id, bytes: &[u8]) -> [u8; 4] {
    let mut crc = crc32fast::Hasher::new();
    crc.update(&id.0);
    crc.update(bytes);
    crc.finalize().to_be_bytes()
}

//! A record's stored form. `docs/stores.md` and `docs/encryption.md` describe the two formats, and `tests/fixtures`
//! holds samples of each.

mod choice;
mod damaged;
mod format1;
mod format2;
mod head;
mod headers;
mod key;
mod keyring;
mod request;
mod ticket;
mod wire;

pub use self::{
    choice::Codec,
    damaged::Damaged,
    key::{KeyId, MasterKey, Salt},
    keyring::Keyring,
    request::StoredRequest,
};

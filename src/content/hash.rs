//! SHA-256 over a sequence of fields, such that no two sequences run together into the same bytes.

use sha2::{Digest as _, Sha256};

use crate::operation::{Digest, sha256};

/// A longer field is replaced by its hash. Its length, which comes first, shows that.
const MAX_INLINE_FIELD: usize = 512;

pub struct FieldHasher(Sha256);

impl FieldHasher {
    /// `purpose` keeps hashes made for different ends apart.
    pub fn new(purpose: &str) -> FieldHasher {
        let mut fields = FieldHasher(Sha256::new());
        fields.add(purpose);
        fields
    }

    pub fn add(&mut self, field: impl AsRef<[u8]>) -> &mut FieldHasher {
        let field = field.as_ref();
        self.count(field.len());
        match field.len() {
            ..=MAX_INLINE_FIELD => self.0.update(field),
            _ => self.0.update(sha256(field)),
        }
        self
    }

    pub fn add_all(&mut self, fields: impl Iterator<Item: AsRef<[u8]>>) -> &mut FieldHasher {
        for field in fields {
            self.0.update([1]);
            self.add(field);
        }
        self.0.update([0]);
        self
    }

    pub fn count(&mut self, count: usize) {
        match u8::try_from(count) {
            Ok(short) if short < u8::MAX => self.0.update([short]),
            _ => {
                self.0.update([u8::MAX]);
                self.0.update((count as u64).to_be_bytes());
            }
        }
    }

    pub fn finish(self) -> Digest {
        self.0.finalize().into()
    }

    pub fn finish_short(self) -> [u8; 16] {
        let digest = self.finish();
        std::array::from_fn(|place| digest[place])
    }
}

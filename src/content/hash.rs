//! SHA-256 over a sequence of fields, such that no two sequences run together into the same bytes.

use smallvec::SmallVec;

use crate::operation::{Digest, sha256};

/// A longer field is replaced by its hash, so that no body is copied. Its length, which comes first, shows that.
const MAX_INLINE_FIELD: usize = 512;

/// Gathered and then hashed in one call, which costs less than a call for each small piece. A request makes about ten
/// of these, so they are kept off the heap.
pub struct FieldHasher(SmallVec<[u8; MAX_INLINE_FIELD]>);

impl FieldHasher {
    /// `purpose` keeps hashes made for different ends apart.
    pub fn new(purpose: &str) -> FieldHasher {
        let mut fields = FieldHasher(SmallVec::new());
        fields.add(purpose);
        fields
    }

    pub fn add(&mut self, field: impl AsRef<[u8]>) -> &mut FieldHasher {
        let field = field.as_ref();
        self.count(field.len());
        match field.len() {
            ..=MAX_INLINE_FIELD => self.0.extend_from_slice(field),
            _ => self.0.extend_from_slice(&sha256(field)),
        }
        self
    }

    pub fn add_all(&mut self, fields: impl Iterator<Item: AsRef<[u8]>>) -> &mut FieldHasher {
        for field in fields {
            self.0.push(1);
            self.add(field);
        }
        self.0.push(0);
        self
    }

    pub fn count(&mut self, count: usize) {
        match u8::try_from(count) {
            Ok(short) if short < u8::MAX => self.0.push(short),
            _ => {
                self.0.push(u8::MAX);
                self.0.extend((count as u64).to_be_bytes());
            }
        }
    }

    pub fn finish(&self) -> Digest {
        sha256(&self.0)
    }

    pub fn finish_short(&self) -> [u8; 16] {
        let digest = self.finish();
        std::array::from_fn(|place| digest[place])
    }
}

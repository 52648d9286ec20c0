//! The crate keeps its modules private, so those that hold a parser are compiled into the fuzz targets as they are.

#[allow(dead_code, unused_imports, reason = "only the parsers are used")]
#[path = "../src"]
mod product {
    pub mod content;
    pub mod operation;
    #[path = "request/signature.rs"]
    pub mod signature;
}

pub use product::{content, operation, signature};

/// An input's first line, which is a target's pointer, path or header, and the body after it.
pub fn split_first_line(input: &[u8]) -> Option<(&str, &[u8])> {
    let end = memchr::memchr(b'\n', input)?;
    Some((str::from_utf8(&input[..end]).ok()?, &input[end + 1..]))
}

//! Walking over everything that a store holds, a page at a time.

use bytes::Bytes;

use super::Entry;

/// Where a scan goes on. Only the kind of store that gave it can read it.
#[derive(Clone, Debug, PartialEq)]
pub struct ScanCursor(pub Bytes);

#[derive(Debug)]
pub struct ScanPage {
    /// Each with the time that it has left. A page may be empty before the end.
    pub entries: Vec<Entry>,
    pub next: Option<ScanCursor>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ScanPurpose {
    Copy,
    /// It reads only ids and bytes, so a store may leave the rest of each entry blank.
    Search,
}

impl ScanPurpose {
    /// A search may have to put the ids of a whole page in a URL.
    pub fn max_entries(self) -> usize {
        if self == ScanPurpose::Copy { MAX_SCANNED } else { MAX_SCANNED / 4 }
    }
}

/// A page has about this many entries at most.
pub const MAX_SCANNED: usize = 1000;
/// A page ends with the entry that takes it past this size.
pub const MAX_SCANNED_SIZE: usize = 4 << 20;

//! Where a list goes on, as text. It ends in a checksum, so that a damaged cursor is an error and not a page that skips
//! some operations.
//!
//! ```text
//! index (1) | time (8) | id (16) | CRC-32 (4)
//! 0x80 + a queue's list (1) | time (8) | id (16) | CRC-32 (4)
//! 0xff | count (2) | that many ids (16 each) | the store's own cursor | CRC-32 (4)
//! ```

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::{
    ledger::SearchCursor,
    operation::{Id, Timestamp},
    store::{Index, IndexPosition, QueueList, ScanCursor},
};

const FIRST_LIST: u8 = 0x80;
const SCAN: u8 = 0xff;

#[derive(Debug, PartialEq)]
pub enum Cursor {
    Index(Index, IndexPosition),
    Queue(QueueList, IndexPosition),
    Scan(SearchCursor),
}

impl Cursor {
    pub fn encode(&self) -> String {
        let listed =
            |kind: u8, position: &IndexPosition| [&[kind][..], &position.at.0.to_be_bytes(), &position.id.0].concat();
        let mut bytes = match self {
            Cursor::Index(index, position) => listed(*index as u8, position),
            Cursor::Queue(list, position) => listed(FIRST_LIST + *list as u8, position),
            Cursor::Scan(SearchCursor { matched, rest }) => {
                let ids = Vec::from_iter(matched.iter().flat_map(|id| id.0));
                let rest = rest.as_ref().map_or(&[][..], |rest| &rest.0);
                [&[SCAN][..], &(matched.len() as u16).to_be_bytes(), &ids, rest].concat()
            }
        };
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        URL_SAFE_NO_PAD.encode(bytes)
    }

    pub fn decode(text: &str) -> Option<Cursor> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (content, _) = bytes.split_last_chunk().filter(|(it, sum)| crc32fast::hash(it).to_be_bytes() == **sum)?;
        let (kind, fields) = content.split_first()?;
        if *kind == SCAN {
            let (count, fields) = fields.split_first_chunk()?;
            let (ids, rest) = fields.split_at_checked(usize::from(u16::from_be_bytes(*count)) * size_of::<Id>())?;
            let matched = ids.as_chunks().0.iter().copied().map(Id).collect();
            let rest = (!rest.is_empty()).then(|| ScanCursor(rest.to_vec().into()));
            return Some(Cursor::Scan(SearchCursor { matched, rest }));
        }
        let (at, id) = fields.split_first_chunk()?;
        let position = IndexPosition { at: Timestamp(u64::from_be_bytes(*at)), id: Id(id.try_into().ok()?) };
        Some(match kind.checked_sub(FIRST_LIST) {
            Some(list) => Cursor::Queue(*QueueList::ALL.get(usize::from(list))?, position),
            None => Cursor::Index(*Index::ALL.get(usize::from(*kind))?, position),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_cursor_reads_back_unless_a_character_is_changed(
            at: u64, id: [u8; 16], ids: Vec<[u8; 16]>, rest in "[a-z]{32}", spot in 0..39usize, other in "[!-~]",
        ) {
            let scan = SearchCursor { matched: ids.into_iter().map(Id).collect(), rest: Some(ScanCursor(rest.into())) };
            let position = IndexPosition { at: Timestamp(at), id: Id(id) };
            for cursor in [Cursor::Index(Index::Unknown, position), Cursor::Queue(QueueList::Open, position), Cursor::Scan(scan)] {
                let mut text = cursor.encode();
                prop_assume!(text[spot..=spot] != other);
                prop_assert_eq!(Cursor::decode(&text), Some(cursor));
                text.replace_range(spot..=spot, &other);
                prop_assert_eq!(Cursor::decode(&text), None);
            }
        }
    }
}

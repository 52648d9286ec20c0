//! What a scan gives, on every store.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;

use super::{
    probe::{BRIEF, HOUR, LATER, Probe, bytes, claim, id, insert},
    servers::eventually,
};
use crate::{
    operation::Id,
    store::{Entry, Index, MAX_SCANNED, MAX_SCANNED_SIZE, ScanCursor, ScanPage, ScanPurpose, StoreError, Write},
};

impl Probe {
    /// Every page from `from` on. `between` runs after each.
    pub fn try_scan(
        &self,
        mut from: Option<ScanCursor>,
        mut between: impl FnMut(&[Entry]),
    ) -> Result<BTreeMap<Id, Entry>, StoreError> {
        let mut all = BTreeMap::new();
        loop {
            let ScanPage { entries, next } = self.run(self.scan(from, ScanPurpose::Copy))?;
            between(&entries);
            all.extend(entries.into_iter().map(|entry| (entry.id, entry)));
            from = next;
            if from.is_none() {
                return Ok(all);
            }
        }
    }

    #[track_caller]
    pub fn scan_all(&self) -> BTreeMap<Id, Entry> {
        self.try_scan(None, |_| ()).unwrap()
    }

    /// Fills the store with more than a page, and gives where the second one starts.
    pub fn begin_scan(&self) -> Option<ScanCursor> {
        self.put_all((0..MANY).map(|number| insert(number, 1)));
        Some(self.run(self.scan(None, ScanPurpose::Copy)).unwrap().next.unwrap())
    }
}

pub const MANY: u64 = MAX_SCANNED as u64 * 3 / 2;

pub fn a_scan_gives_what_is_live_with_its_time_left_and_its_places(store: &Probe) {
    assert!(store.scan_all().is_empty());
    let unknown = insert(2, 20).listed(Index::Unknown, 7).listed(Index::Due, LATER).lasting(HOUR * 24).announced(21);
    let foreign = insert(3, 30).holding((0..=255).rev().collect());
    let writes = [claim(1, 10), unknown, foreign, store.put(claim(4, 40)).then(41)];
    store.put_all(writes.iter().cloned().chain([claim(5, 50).lasting(BRIEF)]));
    eventually(|| store.read(id(5)).is_none());

    let mut scanned = store.scan_all();
    for written in writes.iter().flat_map(|write| write.attachments.iter().chain([&write.entry])) {
        let entry = scanned.remove(&written.id).unwrap();
        assert_eq!((&entry.bytes, entry.listing), (&written.bytes, written.listing));
        assert!(entry.ttl <= written.ttl && entry.ttl > written.ttl - Duration::from_secs(600), "{entry:?}");
    }
    assert!(scanned.is_empty(), "{scanned:?}");
}

pub fn a_scan_misses_nothing_while_the_store_changes(store: &Probe) {
    let (writer, mut pages) = (store.another(), 0);
    store.put_all((0..MANY).map(|number| insert(number, 1)));
    let scanned = store.try_scan(None, |page| {
        assert!(page.len() <= MAX_SCANNED * 11 / 10);
        let batch = pages * 60..(pages + 1) * 60;
        writer.put_all(batch.flat_map(|number| [insert(number, 1).then(2), insert(2 * MANY + number, 1)]));
        pages += 1;
    });
    let scanned = scanned.unwrap();
    assert!(pages > 1 && (0..MANY).all(|number| scanned.contains_key(&id(number))));
}

pub fn another_gateway_can_go_on_with_a_scan(store: &Probe) {
    store.put_all((0..MANY).map(|number| insert(number, 1)));
    let ScanPage { entries, next } = store.run(store.scan(None, ScanPurpose::Copy)).unwrap();
    let mut scanned = store.another().try_scan(Some(next.unwrap()), |_| ()).unwrap();
    assert!(scanned.len() < MANY as usize);
    scanned.extend(entries.into_iter().map(|entry| (entry.id, entry)));
    assert_eq!(scanned.len(), MANY as usize);
}

pub fn large_records_make_short_pages(store: &Probe) {
    let size = |number| if number == 0 { MAX_SCANNED_SIZE + 1 } else { MAX_SCANNED_SIZE / 3 };
    let large = |number| Bytes::from([&bytes(number)[..], &vec![7; size(number)]].concat());
    let writes: Vec<Write> = (0..6).map(|number| insert(number, 1).holding(large(number))).collect();
    store.together(writes.iter().map(|write| store.write_large(write.clone())));
    store.put_all((6..100).map(|number| insert(number, 1)));

    let scanned = store.try_scan(None, |page| {
        assert!(page.iter().rev().skip(1).map(|entry| entry.bytes.len()).sum::<usize>() <= MAX_SCANNED_SIZE);
    });
    let scanned = scanned.unwrap();
    assert!(scanned.len() == 100 && writes.iter().all(|write| scanned[&write.entry.id].bytes == write.entry.bytes));
}

pub fn a_search_reads_every_record_whole_whatever_its_size(store: &Probe) {
    let sized = |number: u64, size| insert(number, 1).holding([&bytes(number)[..], &vec![7; size]].concat().into());
    let large = (0..12).map(|number| sized(number, MAX_SCANNED_SIZE >> number));
    let writes: Vec<Write> = large.chain((12..MANY).map(|number| sized(number, 0))).collect();
    store.together(writes[..12].iter().map(|write| store.write_large(write.clone())));
    store.put_all(writes[12..].iter().cloned());

    let (mut found, mut from) = (BTreeMap::new(), None);
    loop {
        let ScanPage { entries, next } = store.run(store.scan(from, ScanPurpose::Search)).unwrap();
        assert!(entries.iter().rev().skip(1).map(|entry| entry.bytes.len()).sum::<usize>() <= MAX_SCANNED_SIZE);
        found.extend(entries.into_iter().map(|entry| (entry.id, entry.bytes)));
        from = next;
        if from.is_none() {
            break;
        }
    }
    assert!(found == writes.into_iter().map(|write| (write.entry.id, write.entry.bytes)).collect());
}

pub fn a_bad_cursor_is_an_error(store: &Probe) {
    let ScanCursor(good) = store.begin_scan().unwrap();
    let go_on = |cursor: Vec<u8>| store.run(store.scan(Some(ScanCursor(cursor.into())), ScanPurpose::Copy));
    for cursor in [vec![], vec![0], good[1..].to_vec(), [&good[..], &[0]].concat(), vec![0xff; 1001]] {
        assert!(go_on(cursor).is_err());
    }
    // One of the right length may well name a place. Whatever comes of it, the store goes on working.
    for (place, fill) in (0..good.len()).step_by(8).flat_map(|place| [0, 0x80, 0xff].map(|fill| (place, fill))) {
        let mut altered = good.to_vec();
        altered[place..].iter_mut().take(8).for_each(|byte| *byte = fill);
        _ = go_on(altered);
    }
    assert!(go_on(good.to_vec()).is_ok());
}

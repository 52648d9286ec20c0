//! Finds operations in any state by reading the whole store, so that requests pay for no index.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::{EntryKind, LedgerError, records::Records};
use crate::{
    operation::{Id, Record},
    store::{Entry, MAX_SCANNED_SIZE, ScanCursor, ScanPage, ScanPurpose, StoreError},
};

/// A call then gives what it has, so that its caller can show progress.
const TIME_FOR_A_CALL: Duration = Duration::from_millis(500);
/// A search reads for this long and then rests. Both last far longer than a request, so most requests never meet it.
const BURST: Duration = Duration::from_millis(100);
/// Rests slow a search down to this pace, which reads a million records in 25 s.
const TIME_FOR_A_RECORD: Duration = Duration::from_micros(25);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SearchCursor {
    /// Matches that did not fit in their page. Reading that part of a scan again could give other entries.
    pub matched: Vec<Id>,
    /// `None` once the scan has ended.
    pub rest: Option<ScanCursor>,
}

#[derive(Default)]
pub struct SearchPage {
    pub operations: Vec<(Id, Arc<Record>)>,
    /// How many records were looked at.
    pub scanned: usize,
    /// How many of those this gateway cannot read. Any of them could be a match.
    pub unreadable: usize,
    pub next: Option<SearchCursor>,
}

pub struct Search {
    records: Arc<Records>,
    /// Held through the rest after each burst, so that several searches cost the store no more than one.
    scanning: tokio::sync::Mutex<()>,
}

impl Search {
    pub(super) fn new(records: &Arc<Records>) -> Search {
        Search { records: records.clone(), scanning: Default::default() }
    }

    /// In no set order. An operation that is there throughout is given at least once.
    pub async fn page(
        &self,
        from: Option<SearchCursor>,
        limit: usize,
        is_wanted: impl Fn(Id, &Record) -> bool,
    ) -> Result<SearchPage, StoreError> {
        let (mut page, mut next) = (SearchPage::default(), from.unwrap_or_default());
        if next.matched.is_empty() {
            next.rest = self.scan_for(&mut page, next.rest, limit, &is_wanted).await?;
            next.matched = page.operations.drain(limit.min(page.operations.len())..).map(|(id, _)| id).collect();
        } else {
            let ids: Vec<_> = next.matched.drain(..limit.min(next.matched.len())).collect();
            self.read_again(&mut page, ids, &is_wanted).await?;
        }
        page.next = Some(next).filter(|next| *next != SearchCursor::default());
        Ok(page)
    }

    async fn scan_for(
        &self,
        page: &mut SearchPage,
        mut from: Option<ScanCursor>,
        limit: usize,
        is_wanted: &impl Fn(Id, &Record) -> bool,
    ) -> Result<Option<ScanCursor>, StoreError> {
        let (until, mut size) = (Instant::now() + TIME_FOR_A_CALL, 0);
        loop {
            let _scanning = self.scanning.lock().await;
            let (began, scanned_before) = (Instant::now(), page.scanned);
            let mut is_over = false;
            while !is_over && began.elapsed() < BURST {
                let scan = self.records.entries.store.upkeep(|store| store.scan(from.take(), ScanPurpose::Search));
                let ScanPage { entries, next } = scan.await?;
                let lapsed = self.sift(page, entries, &mut size, is_wanted);
                self.read_again(page, lapsed, is_wanted).await?;
                from = next;
                is_over = from.is_none() || page.operations.len() >= limit || size >= MAX_SCANNED_SIZE;
            }
            let (worked, allowed) = (began.elapsed(), TIME_FOR_A_RECORD * (page.scanned - scanned_before) as u32);
            // A store that cannot keep that pace still gets a rest.
            sleep(allowed.saturating_sub(worked).max(worked.min(BURST) / 10)).await;
            if is_over || Instant::now() >= until {
                return Ok(from);
            }
        }
    }

    /// Adds the matches to `page` and their bytes to `size`. It gives those whose lapse must be written before it is shown.
    fn sift(
        &self,
        page: &mut SearchPage,
        entries: Vec<Entry>,
        size: &mut usize,
        is_wanted: &impl Fn(Id, &Record) -> bool,
    ) -> Vec<Id> {
        let (codec, now, mut lapsed) = (self.records.entries.codec.get(), self.records.entries.now(), Vec::new());
        for Entry { id, bytes, .. } in
            entries.into_iter().filter(|entry| EntryKind::of(&entry.bytes) == Some(EntryKind::Record))
        {
            page.scanned += 1;
            match codec.decode(id, &bytes) {
                Err(_) => page.unreadable += 1,
                Ok((_, record)) if record.is_withdrawn() || !is_wanted(id, &record) => {}
                Ok((_, record)) if self.records.aged(&record, now).is_some() => lapsed.push(id),
                Ok((_, record)) => {
                    *size += bytes.len();
                    page.operations.push((id, Arc::new(record)));
                }
            }
        }
        lapsed
    }

    async fn read_again(
        &self,
        page: &mut SearchPage,
        ids: Vec<Id>,
        is_wanted: &impl Fn(Id, &Record) -> bool,
    ) -> Result<(), StoreError> {
        let records = join_all(ids.iter().map(|id| self.records.read_stored(*id))).await;
        for (id, record) in ids.into_iter().zip(records) {
            match record {
                Ok(record) => page.operations.extend(record.filter(|it| is_wanted(id, it)).map(|record| (id, record))),
                Err(LedgerError::Damaged(_)) => page.unreadable += 1,
                Err(LedgerError::Store(error)) => return Err(error),
            }
        }
        Ok(())
    }
}

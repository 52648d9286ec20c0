//! Finding open operations by the store's indexes, for operators and background work.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;

use super::{
    LedgerError,
    entries::Entries,
    records::{Records, index_times, report_expired},
};
use crate::{
    operation::{Id, Record},
    store::{Index, IndexPosition, StoreError},
};

/// A filter that matches little gets a short page and a cursor, rather than a long wait.
const MAX_SCANNED: usize = 5000;

#[derive(Default)]
pub struct RecordPage {
    pub operations: Vec<(Id, Arc<Record>)>,
    /// Those that are listed, and that this gateway cannot read. Any of them could be wanted.
    pub unreadable: Vec<Id>,
    pub next: Option<IndexPosition>,
}

impl Entries {
    /// Work that is due, which no other gateway gets for `hold`.
    pub async fn take(&self, index: Index, hold: Duration) -> Result<Vec<Id>, StoreError> {
        self.store.upkeep(|store| store.take(index, hold)).await
    }
}

impl Records {
    pub async fn list(
        &self,
        index: Index,
        after: Option<IndexPosition>,
        limit: usize,
        is_wanted: impl Fn(Id, &Record) -> bool,
    ) -> Result<RecordPage, StoreError> {
        let page = |after, wanted| self.entries.store.upkeep(move |store| store.page(index, after, wanted));
        self.list_from(page, after, limit, |id, it| index_times(it).get(index).is_some() && is_wanted(id, it)).await
    }

    /// `page` reads a sorted list as `Store::page` does.
    pub(super) async fn list_from<F: Future<Output = Result<Vec<IndexPosition>, StoreError>>>(
        &self,
        page: impl Fn(Option<IndexPosition>, usize) -> F,
        after: Option<IndexPosition>,
        limit: usize,
        is_wanted: impl Fn(Id, &Record) -> bool,
    ) -> Result<RecordPage, StoreError> {
        let (mut found, mut scanned) = (RecordPage { next: after, ..RecordPage::default() }, 0);
        while scanned < MAX_SCANNED {
            // One more than fits, to know whether there is a next page; and more once a filter has matched little.
            let wanted = (limit + 1 - found.operations.len()).max((scanned - found.operations.len()).min(500));
            let places = page(found.next, wanted).await?;
            if places.is_empty() {
                return Ok(RecordPage { next: None, ..found });
            }
            scanned += places.len();
            let records = join_all(places.iter().map(|place| self.read_stored(place.id))).await;
            for (place, record) in places.into_iter().zip(records) {
                match record {
                    Ok(Some(record)) if is_wanted(place.id, &record) => {
                        if found.operations.len() == limit {
                            return Ok(found);
                        }
                        found.operations.push((place.id, record));
                    }
                    Ok(_) => {}
                    Err(LedgerError::Damaged(_)) => found.unreadable.push(place.id),
                    Err(LedgerError::Store(error)) => return Err(error),
                }
                found.next = Some(place);
            }
        }
        Ok(found)
    }

    /// Looks at an operation that was taken from `index`, which is enough to write a lapse or an expiry. `None` if it
    /// does not belong there any more.
    pub async fn revisit(&self, id: Id, index: Index) -> Result<Option<Arc<Record>>, LedgerError> {
        let belongs = |record: &&Arc<Record>| index_times(record).get(index).is_some();
        let mut seen = self.entries.get(id).await?;
        match &seen.stored {
            Some(found) if belongs(&&found.value) => self.change(&mut seen, |_, _| (None, ())).await?,
            // The entry outlived its record, and the key has been used again. In SQL, indexes are columns and cannot.
            Some(found) => _ = self.write_unchanged(id, found, None).await?,
            None => {
                self.entries.store.upkeep(|store| store.forget(id)).await?;
                if index == Index::Due {
                    report_expired(id, None);
                }
            }
        }
        Ok(seen.value().filter(belongs).cloned())
    }
}

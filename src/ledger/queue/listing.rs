//! What operators are shown of the queues.

use futures_util::future::try_join_all;

use super::{Queue, queue_listing};
use crate::{
    ledger::{LedgerError, RecordPage},
    operation::{Id, Line, Place, QueueId, Record},
    store::{IndexPosition, QueueList},
};

impl Queue {
    /// The operations in one list of every queue, or of the one that has this name, oldest first.
    pub async fn list(
        &self,
        name: Option<&str>,
        list: QueueList,
        after: Option<IndexPosition>,
        limit: usize,
        is_wanted: impl Fn(Id, &Record) -> bool,
    ) -> Result<RecordPage, LedgerError> {
        let directory = self.read_directory().await?;
        let names = directory.names().filter(|own| name.is_none_or(|name| name == *own));
        let queues = &Vec::from_iter(names.map(QueueId::of));
        let merged_page = move |after, wanted| async move {
            let pages = try_join_all(queues.iter().map(|queue| self.page(*queue, list, after, wanted))).await?;
            // Beyond the end of any one page, its queue may have more.
            let end = pages.iter().filter_map(|page| page.last().copied()).min();
            let mut merged = Vec::from_iter(pages.into_iter().flatten().filter(|place| Some(*place) <= end));
            merged.sort_unstable();
            merged.truncate(wanted);
            Ok(merged)
        };
        let is_listed = |record: &Record| queue_listing(record).is_some_and(|it| it.get(list).is_some());
        Ok(self.records.list_from(merged_page, after, limit, |id, it| is_listed(it) && is_wanted(id, it)).await?)
    }

    /// How many places there are behind an operation, if it is the head of a line. One that has been cancelled counts
    /// until the line reaches it.
    pub async fn count_behind(&self, id: Id, record: &Record) -> Option<u64> {
        let ticket = record.open_ticket()?;
        let Line { head, behind, .. } = self.records.entries.get(ticket.terms.line?).await.ok()?.stored?.value;
        (head == Some(Place { operation: id, ticket: ticket.number })).then_some(behind.end - behind.start)
    }
}

//! A scan: the table in the order of its ids, by reads that lock nothing. The cursor is the last id of a page.
//!
//! Nothing is kept in a session, which a pooler may change between two pages, and no snapshot is held for long.

use std::time::Duration;

use bytes::Bytes;

use super::database::{Database, SqlRow, SqlValue};
use crate::{
    operation::{Id, Timestamp},
    store::{Entry, IndexTimes, MAX_SCANNED_SIZE, ScanCursor, ScanPage, StoreError},
};

pub async fn page<D: Database>(pool: &D, from: Option<ScanCursor>, limit: usize) -> Result<ScanPage, StoreError> {
    let after = match from {
        Some(ScanCursor(id)) if id.len() != size_of::<Id>() => return Err(StoreError::bad_cursor()),
        Some(ScanCursor(id)) => id,
        None => Bytes::new(),
    };
    let end = end_of_page(pool, &after, limit).await?;
    let now = D::NOW;
    let query = format!(
        "SELECT id, bytes, expires_at - {now}, lease_until, unknown_since, due_at, deliver_at FROM oncegate_records
         WHERE id > $1 AND id <= $2 AND expires_at > {now} ORDER BY id LIMIT {limit}"
    );
    let Id(last) = end.unwrap_or(Id([u8::MAX; _]));
    let rows = pool.rows(&query, &[SqlValue::Bytes(&after), SqlValue::Bytes(&last)]).await?;
    let entries = rows.iter().map(entry).collect::<Result<Vec<_>, _>>()?;
    // Rows that were added since the page was measured may have pushed others off it.
    let end = entries.get(limit - 1).map(|entry| entry.id).or(end);
    Ok(ScanPage { entries, next: end.map(|id| ScanCursor(id.0.to_vec().into())) })
}

/// `None` if the rest of the table fits. Expired rows count, so that a backlog of them does not make one read long.
async fn end_of_page<D: Database>(pool: &D, after: &[u8], limit: usize) -> Result<Option<Id>, StoreError> {
    // With any other condition here, the planner may expect few rows and sort the whole table for each page.
    let query = format!("SELECT id, {} FROM oncegate_records WHERE id > $1 ORDER BY id LIMIT {limit}", D::SIZE);
    let mut size = 0;
    for (count, row) in (1..).zip(pool.rows(&query, &[SqlValue::Bytes(after)]).await?) {
        size += row.number(1)?;
        if count == limit || size > MAX_SCANNED_SIZE as i64 {
            return row.id().map(Some);
        }
    }
    Ok(None)
}

fn entry(row: &impl SqlRow) -> Result<Entry, StoreError> {
    let time = |column| row.optional_number(column).map(|at| at.map(|at| Timestamp(at as u64)));
    Ok(Entry {
        id: row.id()?,
        bytes: Bytes::copy_from_slice(row.optional_bytes(1)?.unwrap_or_default()),
        ttl: Duration::from_millis(row.number(2)?.unsigned_abs()),
        listing: IndexTimes::from([time(3)?, time(4)?, time(5)?, time(6)?]),
    })
}

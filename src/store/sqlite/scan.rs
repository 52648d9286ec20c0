//! A scan: the table in the order of its rows, each page in a short read of its own, which holds up no writer.
//!
//! ```text
//! the cursor: schema cookie (8) | the last row that was read (8) | the last row to read (8)
//! ```

use rusqlite::{Connection, Row};

use super::connection::SqliteConnection;
use crate::{
    operation::{Id, Timestamp},
    store::{Entry, IndexTimes, MAX_SCANNED_SIZE, ScanCursor, ScanPage, StoreError},
};

#[derive(Clone, Copy)]
struct RowRange {
    /// A row keeps its number when it is updated, but may not through a `VACUUM`, which changes this.
    cookie: i64,
    after: i64,
    /// Fixed at the start, so that a scan ends however fast rows are added.
    last: i64,
}

impl RowRange {
    fn decode(ScanCursor(bytes): ScanCursor) -> Result<RowRange, StoreError> {
        let (&[cookie, after, last], []) = bytes.as_chunks() else { return Err(StoreError::bad_cursor()) };
        let [cookie, after, last] = [cookie, after, last].map(i64::from_be_bytes);
        Ok(RowRange { cookie, after, last })
    }

    fn encode(self) -> ScanCursor {
        ScanCursor([self.cookie, self.after, self.last].map(i64::to_be_bytes).concat().into())
    }
}

pub async fn page(
    connection: SqliteConnection,
    from: Option<ScanCursor>,
    limit: usize,
) -> Result<ScanPage, StoreError> {
    let from = from.map(RowRange::decode).transpose()?;
    let page = connection.run(move |connection, now| {
        let snapshot = connection.transaction()?;
        let last = snapshot.query_row("SELECT coalesce(max(rowid), 0) FROM records", [], |row| row.get(0))?;
        let cookie = snapshot.pragma_query_value(None, "schema_version", |row| row.get(0))?;
        let range = from.unwrap_or(RowRange { cookie, after: 0, last });
        (range.cookie == cookie).then(|| read(&snapshot, range, limit, now)).transpose()
    });
    page.await?.ok_or_else(|| StoreError::not_written("the file has been rebuilt, so the scan could miss entries"))
}

/// Expired rows count towards the page, so that a backlog of them does not make one read long.
fn read(snapshot: &Connection, range: RowRange, limit: usize, now: Timestamp) -> rusqlite::Result<ScanPage> {
    let mut query = snapshot.prepare_cached(
        "SELECT lease_until, unknown_since, due_at, deliver_at, rowid, id, expires_at,
                CASE WHEN expires_at > ?3 THEN CAST(bytes AS BLOB) END
         FROM records WHERE rowid > ?1 AND rowid <= ?2 ORDER BY rowid",
    )?;
    let mut rows = query.query([range.after, range.last, now.0 as i64])?;
    let (mut entries, mut count, mut size) = (Vec::new(), 0, 0);
    while let Some(row) = rows.next()? {
        count += 1;
        entries.extend(live_entry(row, now)?.inspect(|entry| size += entry.bytes.len()));
        if count == limit || size > MAX_SCANNED_SIZE {
            return Ok(ScanPage { entries, next: Some(RowRange { after: row.get(4)?, ..range }.encode()) });
        }
    }
    Ok(ScanPage { entries, next: None })
}

/// No gateway can find a row whose id is not one, so it is no entry.
fn live_entry(row: &Row, now: Timestamp) -> rusqlite::Result<Option<Entry>> {
    let (Ok(id), Some(bytes)) = (row.get(5), row.get::<_, Option<Vec<u8>>>(7)?) else { return Ok(None) };
    let time = |column| row.get::<_, Option<i64>>(column).map(|at| at.map(|at| Timestamp(at as u64)));
    let listing = IndexTimes::from([time(0)?, time(1)?, time(2)?, time(3)?]);
    Ok(Some(Entry { id: Id(id), bytes: bytes.into(), ttl: time(6)?.unwrap_or(now).since(now), listing }))
}

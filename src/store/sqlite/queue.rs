//! The queues' lists: a row for each listed entry, in a table that is made when it is first needed.

use rusqlite::{Connection, Row, ffi};

use crate::{
    operation::{Id, QueueId, Timestamp},
    store::{
        IndexPosition, QueueCounts, QueueList, QueueListing,
        queue::{check_queue_version, count_query, queue_number},
    },
};

/// It remembers nothing, since the file may be replaced between two calls.
pub fn ensure_tables(connection: &Connection) -> rusqlite::Result<()> {
    if !connection.prepare_cached("SELECT 1 FROM sqlite_schema WHERE name = 'queue_schema'")?.exists([])? {
        connection.execute_batch(include_str!("queue.sql"))?;
    }
    let version = connection.prepare_cached("SELECT version FROM queue_schema")?.query_row([], |row| row.get(0))?;
    check_queue_version(version)
        .map_err(|cause| rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_ERROR), Some(cause)))
}

pub fn relist(group: &Connection, id: Id, listing: Option<QueueListing>) -> rusqlite::Result<()> {
    let Some([queue, ready, open, undelivered, units]) = listing.map(QueueListing::columns) else {
        return group.prepare_cached("DELETE FROM queue_lists WHERE id = ?1")?.execute([id.0]).map(drop);
    };
    let mut replace = group.prepare_cached("REPLACE INTO queue_lists VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?;
    replace.execute((id.0, queue, ready, open, undelivered, units)).map(drop)
}

pub fn page(
    connection: &Connection,
    queue: QueueId,
    list: QueueList,
    after: IndexPosition,
    limit: usize,
) -> rusqlite::Result<Vec<IndexPosition>> {
    ensure_tables(connection)?;
    let at = list.column();
    let mut query = connection.prepare_cached(&format!(
        "SELECT {at}, id FROM queue_lists WHERE queue = ?1 AND {at} IS NOT NULL AND ({at}, id) > (?2, ?3)
         ORDER BY {at}, id LIMIT ?4"
    ))?;
    query.query_map((queue_number(queue), after.at.0 as i64, after.id.0, limit as i64), position)?.collect()
}

pub fn count(connection: &Connection, queue: QueueId) -> rusqlite::Result<QueueCounts> {
    ensure_tables(connection)?;
    connection.prepare_cached(&count_query("queue_lists", "?1"))?.query_row([queue_number(queue)], |row| {
        let number = |column| row.get(column).map(i64::unsigned_abs);
        let oldest = row.get::<_, Option<i64>>(2)?.map(|at| Timestamp(at as u64));
        Ok(QueueCounts { open: number(0)?, extra_units: number(1)?, oldest, undelivered: number(3)? })
    })
}

/// From a row with a time and an id.
pub fn position(row: &Row) -> rusqlite::Result<IndexPosition> {
    Ok(IndexPosition { at: Timestamp(row.get::<_, i64>(0)? as u64), id: Id(row.get(1)?) })
}

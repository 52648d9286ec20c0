//! The `Store` calls as SQL statements, on one connection that writes, one that reads, and one that reads large records.

use std::{path::Path, time::Duration};

use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, params};

use super::{
    clock::Reading,
    connection::{SqliteConnection, lacks_room, reusing_the_log},
    file::OpenDatabase,
    queue,
    room::Room,
    scan,
};
use crate::{
    operation::{Id, QueueId, Timestamp},
    store::{
        Entry, Index, IndexPosition, MAX_BATCHED_SIZE, MAX_PURGED, MAX_TAKEN, QueueCounts, QueueList, ScanCursor,
        ScanPage, ScanPurpose, Store, StoreError, StoreFuture, Swap, Timed, Witness, Write,
        batch::{BatchLimit, Batcher},
    },
};

/// A commit writes each page of an index that it touches, and ids are random. So a backlog, such as a copy's, costs far
/// less in a few large commits.
const COMMIT_LIMIT: BatchLimit = BatchLimit { calls: 8192, bytes: 8 << 20 };

pub struct SqliteStore {
    reader: SqliteConnection,
    writer: SqliteConnection,
    scanner: SqliteConnection,
    small: SqliteBatchers,
    large: SqliteBatchers,
}

struct SqliteBatchers {
    reads: Batcher<Id, Timed<Option<Bytes>>>,
    writes: Batcher<Write, Timed<Swap>>,
}

impl SqliteBatchers {
    /// A call that finds more than `max_size` bytes fails, and the rest of its batch goes on.
    fn new(reader: SqliteConnection, writer: SqliteConnection, max_size: usize) -> SqliteBatchers {
        SqliteBatchers {
            reads: Batcher::new(1, move |ids: Vec<Id>| {
                reader.clone().run(move |connection, now| {
                    let snapshot = connection.transaction()?;
                    ids.iter()
                        .map(|id| Ok(find(&snapshot, *id, now, max_size)?.map(|value| Timed { now, value })))
                        .collect()
                })
            }),
            writes: Batcher::with_limit(COMMIT_LIMIT, 1, move |writes: Vec<Write>| {
                writer.clone().commit(move |database, group, time| write_all(database, group, &writes, time, max_size))
            }),
        }
    }

    async fn write(&self, write: Write) -> Result<Timed<Swap>, StoreError> {
        if write.expected.is_none() {
            let read = self.reads.call(write.entry.id).await;
            let Timed { now, value } = read.map_err(|error| StoreError { may_have_landed: false, ..error })?;
            if let Some(value) = value.and_then(|found| write.compare(found)) {
                return Ok(Timed { now, value });
            }
        }
        self.writes.call(write).await
    }
}

impl SqliteStore {
    pub fn new(path: &Path, timeout: Duration) -> SqliteStore {
        let [reader, large_reader, scanner, writer] = SqliteConnection::all(path, timeout);
        SqliteStore {
            small: SqliteBatchers::new(reader.clone(), writer.clone(), MAX_BATCHED_SIZE),
            // A file has one writer at a time, so large and small commits take turns.
            large: SqliteBatchers::new(large_reader, writer.clone(), i32::MAX as usize),
            reader,
            writer,
            scanner,
        }
    }

    async fn has_due(&self, column: &'static str) -> Result<bool, StoreError> {
        let query = format!("SELECT 1 FROM records WHERE {column} <= ?1 LIMIT 1");
        self.reader.clone().run(move |connection, now| connection.prepare_cached(&query)?.exists([now.0 as i64])).await
    }
}

impl Store for SqliteStore {
    fn write(&self, write: Write) -> StoreFuture<'_, Timed<Swap>> {
        Box::pin(self.small.write(write))
    }

    fn get(&self, id: Id) -> StoreFuture<'_, Timed<Option<Bytes>>> {
        Box::pin(self.small.reads.call(id))
    }

    fn write_large(&self, write: Write) -> StoreFuture<'_, Timed<Swap>> {
        Box::pin(self.large.write(write))
    }

    fn get_large(&self, id: Id) -> StoreFuture<'_, Timed<Option<Bytes>>> {
        Box::pin(self.large.reads.call(id))
    }

    fn page(&self, index: Index, after: Option<IndexPosition>, limit: usize) -> StoreFuture<'_, Vec<IndexPosition>> {
        let (at, after) = (index.column(), after.unwrap_or(IndexPosition::START));
        let query = format!(
            "SELECT {at}, id FROM records WHERE {at} IS NOT NULL AND ({at}, id) > (?1, ?2) ORDER BY {at}, id LIMIT ?3"
        );
        Box::pin(self.reader.clone().run(move |connection, _| {
            connection
                .prepare_cached(&query)?
                .query_map((after.at.0 as i64, after.id.0, limit as i64), queue::position)?
                .collect()
        }))
    }

    fn take(&self, index: Index, hold: Duration) -> StoreFuture<'_, Vec<Id>> {
        let at = index.column();
        Box::pin(async move {
            if !self.has_due(at).await? {
                return Ok(Vec::new());
            }
            let update = format!(
                "UPDATE records SET {at} = ?2
                 WHERE rowid IN (SELECT rowid FROM records WHERE {at} <= ?1 ORDER BY {at} LIMIT {MAX_TAKEN})
                 RETURNING id"
            );
            let taken = self.writer.clone().run(move |connection, now| {
                let times = [now.0 as i64, (now + hold).0 as i64];
                connection.prepare_cached(&update)?.query_map(times, |row| row.get(0).map(Id))?.collect()
            });
            taken.await
        })
    }

    fn count(&self, index: Index) -> StoreFuture<'_, u64> {
        let query = format!("SELECT count(*) FROM records WHERE {} IS NOT NULL", index.column());
        Box::pin(self.reader.clone().run(move |connection, _| {
            connection.prepare_cached(&query)?.query_row([], |row| row.get(0)).map(i64::unsigned_abs)
        }))
    }

    fn page_queue(
        &self,
        queue: QueueId,
        list: QueueList,
        after: Option<IndexPosition>,
        limit: usize,
    ) -> StoreFuture<'_, Vec<IndexPosition>> {
        let after = after.unwrap_or(IndexPosition::START);
        Box::pin(self.reader.clone().run(move |connection, _| queue::page(connection, queue, list, after, limit)))
    }

    /// Counting reads a whole list, so it stays off the connection that requests use.
    fn count_queues(&self, queues: Vec<QueueId>) -> StoreFuture<'_, Vec<QueueCounts>> {
        let scanner = self.scanner.clone();
        Box::pin(scanner.run(move |connection, _| queues.iter().map(|it| queue::count(connection, *it)).collect()))
    }

    fn scan(&self, from: Option<ScanCursor>, purpose: ScanPurpose) -> StoreFuture<'_, ScanPage> {
        Box::pin(scan::page(self.scanner.clone(), from, purpose.max_entries()))
    }

    fn forget(&self, id: Id) -> StoreFuture<'_, ()> {
        Box::pin(self.writer.clone().run(move |connection, now| {
            connection.execute("DELETE FROM records WHERE id = ?1 AND expires_at <= ?2", (id.0, now.0 as i64)).map(drop)
        }))
    }

    fn can_fail_over(&self) -> bool {
        false
    }

    fn purge(&self) -> StoreFuture<'_, bool> {
        Box::pin(async move { Ok(self.has_due("expires_at").await? && self.writer.clone().run(purge).await?) })
    }
}

/// Deleting needs room in the log too, so on a full disk it goes in smaller batches. True if there may be more.
fn purge(connection: &mut Connection, now: Timestamp) -> rusqlite::Result<bool> {
    const DELETE: &str =
        "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires_at <= ?1 LIMIT ?2)";
    let mut limit = MAX_PURGED;
    loop {
        match reusing_the_log(connection, |connection| connection.execute(DELETE, [now.0 as i64, limit as i64])) {
            Err(error) if lacks_room(&error) && limit > 1 => limit = limit.div_ceil(10),
            deleted => return Ok(deleted? == limit),
        }
    }
}

/// The outer error fails the whole batch, and the inner one only this call.
type CallResult<T> = rusqlite::Result<Result<T, StoreError>>;

fn find(connection: &Connection, id: Id, now: Timestamp, max_size: usize) -> CallResult<Option<Bytes>> {
    // The cast makes a value of the wrong type a damaged record, and not an error for the whole group.
    let mut query = connection.prepare_cached(
        "SELECT CASE WHEN length(bytes) <= ?3 THEN CAST(bytes AS BLOB) END FROM records WHERE id = ?1 AND expires_at > ?2",
    )?;
    let found =
        query.query_row((id.0, now.0 as i64, max_size as i64), |row| row.get::<_, Option<Vec<u8>>>(0)).optional()?;
    Ok(found.map(|bytes| bytes.map(Bytes::from).ok_or_else(StoreError::large_record)).transpose())
}

fn write_all(
    database: &OpenDatabase,
    group: &Connection,
    writes: &[Write],
    time: Reading,
    max_size: usize,
) -> rusqlite::Result<Vec<Result<Timed<Swap>, StoreError>>> {
    let Reading { now, latest } = time;
    let is_there = |it: &Witness| matches!(find(group, it.id, now, max_size), Ok(Ok(found)) if it.is(found.as_deref()));
    let witness = Witness::of_batch(writes).filter(is_there);
    let has_claim = writes.iter().any(|write| write.room.is_some());
    let mut room = has_claim.then(|| Room::measure(database, group)).transpose()?;

    if writes.iter().any(|write| write.relisting.is_some()) {
        queue::ensure_tables(group)?;
    }

    let mut swap = |write: &Write| -> CallResult<Swap> {
        let found = find(group, write.entry.id, now, max_size)?;
        if let Some(reply) = found.map(|found| write.compare(found?)).transpose() {
            return Ok(reply);
        }
        if let Some(Err(full)) = room.as_mut().zip(write.room).map(|(room, outcome)| room.take(outcome)) {
            return Ok(Err(full));
        }
        put(group, &write.entry, latest)?;
        for attachment in &write.attachments {
            if attachment.ttl.is_zero() {
                group.prepare_cached("DELETE FROM records WHERE id = ?1")?.execute([attachment.id.0])?;
            } else {
                put(group, attachment, latest)?;
            }
        }
        write.relisting.iter().try_for_each(|relisting| queue::relist(group, write.entry.id, relisting.new))?;
        Ok(Ok(write.landed(witness)))
    };
    writes.iter().map(|write| Ok(swap(write)?.map(|value| Timed { now, value }))).collect()
}

fn put(group: &Connection, entry: &Entry, now: Timestamp) -> rusqlite::Result<()> {
    let [lease_until, unknown_since, due_at, deliver_at] = entry.listing.columns();
    let expires_at = (now.0 + entry.ttl_ms()) as i64;
    let mut upsert = group.prepare_cached(
        "INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE
         SET expires_at = ?2, lease_until = ?3, unknown_since = ?4, due_at = ?5, deliver_at = ?6, bytes = ?7",
    )?;
    upsert
        .execute(params![entry.id.0, expires_at, lease_until, unknown_since, due_at, deliver_at, &entry.bytes[..]])
        .map(drop)
}

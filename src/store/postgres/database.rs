//! The calls that PostgreSQL makes in its own way. Each is one statement.

use std::{sync::LazyLock, time::Duration};

use bytes::Bytes;
use tokio_postgres::{Row, types::FromSql};

use super::{parameter::TypedParameter, pool::PostgresPool};
use crate::{
    operation::Id,
    store::{
        Entry, Index, MAX_PURGED, MAX_TAKEN, QueueListing, StoreError, Swap, Timed, Witness, Write,
        batch::BatchResult,
        sql::{Database, SqlRow, SqlValue},
        version_of,
    },
};

const NOW: &str = "(extract(epoch FROM statement_timestamp()) * 1000)::bigint";

const WRITE: &str = include_str!("write.sql");
static WRITE_WITH_QUEUE: LazyLock<String> =
    LazyLock::new(|| WRITE.replace("-- write_queue.sql", include_str!("write_queue.sql")));

impl Database for PostgresPool {
    const NOW: &str = NOW;
    const SIZE: &str = "length(bytes)::bigint";

    type Row = Row;

    async fn rows(&self, sql: &str, values: &[SqlValue<'_>]) -> Result<Vec<Row>, StoreError> {
        let values = Vec::from_iter(values.iter().map(|value| match value {
            SqlValue::Number(number) => number as &dyn TypedParameter,
            SqlValue::Bytes(bytes) => bytes,
        }));
        self.query(sql, &values).await
    }

    async fn read_all(self, ids: Vec<Id>, max_size: i32) -> BatchResult<Timed<Option<Bytes>>> {
        let query = format!(
            "WITH found AS MATERIALIZED (
                 SELECT position, (SELECT bytes FROM oncegate_records WHERE id = wanted AND expires_at > {NOW}) AS bytes
                 FROM unnest($1::bytea[]) WITH ORDINALITY AS input (wanted, position)
             )
             SELECT {NOW}, CASE WHEN length(bytes) <= $2 THEN bytes END, length(bytes) > $2 FROM found ORDER BY position"
        );
        let ids: Vec<&[u8]> = ids.iter().map(|id| &id.0[..]).collect();
        let rows = self.query(&query, &[&ids, &max_size]).await?;
        Ok(rows.iter().map(|row| Ok(Timed { now: row.time(0)?, value: bytes_in(row, 1)? })).collect())
    }

    /// A write that lost a race is not shown the winner by the statement's snapshot, so its reply is `None`.
    async fn write_all(self, writes: Vec<Write>, max_size: i32) -> BatchResult<Option<Timed<Swap>>> {
        let mut input = WriteColumns::default();
        for write in &writes {
            input.push(&write.entry, write.expected.map(|version| version.0 as i64), None);
        }
        for (position, write) in (1..).zip(&writes) {
            write.attachments.iter().for_each(|attachment| input.push(attachment, None, Some(position)));
            write.relisting.iter().for_each(|relisting| input.relist(position, relisting.new));
        }
        let WriteColumns { ids, bytes, numbers, relistings } = &input;
        let [version, replaces, ttl, lease, unknown, due, deliver, parent] = numbers;
        let witness = Witness::of_batch(&writes);
        let (witness_id, witness_version) = witness.as_ref().map_or((&[][..], 0), |it| (&it.id.0, it.version.0 as i64));
        let mut values: Vec<&dyn TypedParameter> =
            vec![ids, version, replaces, ttl, lease, unknown, due, deliver, bytes, parent];
        values.extend([&max_size as &dyn TypedParameter, &witness_id, &witness_version]);
        let is_for_queue = writes.iter().any(Write::is_for_queue);
        values.extend(relistings.iter().filter(|_| is_for_queue).map(|column| column as &dyn TypedParameter));
        let rows = self.query(if is_for_queue { &WRITE_WITH_QUEUE } else { WRITE }, &values).await?;

        let reply = |(row, write): (&Row, &Write)| {
            let swap = if column(row, 1)? {
                let has_witness: bool = column(row, 4)?;
                Some(write.landed(witness.filter(|_| has_witness)))
            } else {
                bytes_in(row, 2)?.and_then(|found| write.compare(found))
            };
            let now = row.time(0)?;
            Ok(swap.map(|value| Timed { now, value }))
        };
        Ok(rows.iter().zip(&writes).map(reply).collect())
    }

    async fn ensure_queue_tables(&self) -> Result<i64, StoreError> {
        self.ensure_tables("oncegate_queue_schema", include_str!("queue.sql")).await
    }

    async fn take(&self, index: Index, hold: Duration) -> Result<Vec<Id>, StoreError> {
        let at = index.column();
        let update = format!(
            "UPDATE oncegate_records SET {at} = {NOW} + $1 WHERE id = ANY(ARRAY(
                 SELECT id FROM oncegate_records WHERE {at} <= {NOW} ORDER BY {at} LIMIT {MAX_TAKEN} FOR UPDATE SKIP LOCKED
             )) RETURNING id"
        );
        self.query(&update, &[&(hold.as_millis() as i64)]).await?.iter().map(Row::id).collect()
    }

    async fn purge(&self) -> Result<bool, StoreError> {
        let delete = format!(
            "DELETE FROM oncegate_records WHERE id = ANY(ARRAY(
                 SELECT id FROM oncegate_records WHERE expires_at <= {NOW} LIMIT {MAX_PURGED} FOR UPDATE SKIP LOCKED
             )) RETURNING 1"
        );
        Ok(self.query(&delete, &[]).await?.len() == MAX_PURGED)
    }

    async fn warnings(&self) -> Result<Vec<String>, StoreError> {
        const UNSYNCED: &str = "SELECT 1 WHERE current_setting('fsync') = 'off'";
        let warning = |_: &_| "PostgreSQL runs with fsync off, so a power cut can lose claims".to_owned();
        Ok(self.query(UNSYNCED, &[]).await?.iter().map(warning).collect())
    }
}

/// The arrays that `write.sql` and `write_queue.sql` take.
#[derive(Default)]
struct WriteColumns<'a> {
    ids: Vec<&'a [u8]>,
    bytes: Vec<&'a [u8]>,
    numbers: [Vec<Option<i64>>; 8],
    relistings: [Vec<Option<i64>>; 6],
}

impl<'a> WriteColumns<'a> {
    fn push(&mut self, entry: &'a Entry, replaces: Option<i64>, parent: Option<i64>) {
        let [lease, unknown, due, deliver] = entry.listing.columns();
        let version = version_of(&entry.bytes).map(|version| version.0 as i64);
        let ttl = if parent.is_some() && entry.ttl.is_zero() { 0 } else { entry.ttl_ms() as i64 };
        let numbers = [version, replaces, Some(ttl), lease, unknown, due, deliver, parent];
        self.ids.push(&entry.id.0);
        self.bytes.push(&entry.bytes);
        self.numbers.iter_mut().zip(numbers).for_each(|(column, number)| column.push(number));
    }

    fn relist(&mut self, position: i64, listing: Option<QueueListing>) {
        let numbers = [Some(position)].into_iter().chain(listing.map(QueueListing::columns).unwrap_or_default());
        self.relistings.iter_mut().zip(numbers).for_each(|(column, number)| column.push(number));
    }
}

impl SqlRow for Row {
    fn optional_number(&self, position: usize) -> Result<Option<i64>, StoreError> {
        column(self, position)
    }

    fn optional_bytes(&self, position: usize) -> Result<Option<&[u8]>, StoreError> {
        column(self, position)
    }
}

fn column<'a, T: FromSql<'a>>(row: &'a Row, position: usize) -> Result<T, StoreError> {
    row.try_get(position).map_err(|error| StoreError::in_doubt(error.to_string()))
}

/// The column after the bytes tells whether they were left out for their size.
fn bytes_in(row: &Row, position: usize) -> Result<Option<Bytes>, StoreError> {
    if column::<Option<bool>>(row, position + 1)? == Some(true) {
        return Err(StoreError::large_record());
    }
    Ok(row.optional_bytes(position)?.map(Bytes::copy_from_slice))
}

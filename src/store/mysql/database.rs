//! The calls that MySQL makes in its own way. It has no `RETURNING`, so each reads back what it has locked.
//!
//! Every transaction locks rows in the order of their ids, so that two gateways' calls do not deadlock.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use mysql_async::{Row, Value};

use super::{
    pool::{MySqlPool, unreadable},
    statements::{self, NOW, RECORDS_BY_ID, differs_from_any, is_among, literal, read_clock, select_live},
};
use crate::{
    operation::{Id, Timestamp},
    store::{
        Index, MAX_PURGED, MAX_TAKEN, StoreError, Swap, Timed, Witness, Write,
        batch::BatchResult,
        sql::{Database, SqlRow, SqlValue},
    },
};

/// A condition on the server's settings, and what to say where it holds.
const RISKS: [(&str, &str); 3] = [
    (
        "@@innodb_flush_log_at_trx_commit IN (0, 2)",
        "MySQL does not sync each commit, so a crash can lose claims; set innodb_flush_log_at_trx_commit = 1",
    ),
    (
        "@@log_bin AND @@sync_binlog <> 1",
        "MySQL does not sync its binary log at each commit, so a power cut can lose claims; set sync_binlog = 1",
    ),
    (
        "@@max_allowed_packet < 4 << 20",
        "MySQL's max_allowed_packet is below 4 MiB, so a batch or a large response may not fit; raise it",
    ),
];

impl Database for MySqlPool {
    const NOW: &str = NOW;
    const SIZE: &str = "size";

    type Row = Row;

    async fn rows(&self, sql: &str, values: &[SqlValue<'_>]) -> Result<Vec<Row>, StoreError> {
        let fill = |sql: String, (number, value): (u8, &SqlValue)| sql.replace(&format!("${number}"), &literal(*value));
        let statement = (1..).zip(values).fold(sql.to_owned(), fill);
        self.run(vec![statement]).await?.pop().ok_or_else(unreadable)
    }

    async fn read_all(self, ids: Vec<Id>, max_size: i32) -> BatchResult<Timed<Option<Bytes>>> {
        let results =
            self.run(vec![read_clock(), select_live(&is_among(&ids), max_size), "SELECT @now".into()]).await?;
        let [.., records, clock] = &results[..] else { return Err(unreadable()) };
        let found = FoundRecords::read(records, clock)?;
        Ok(ids.iter().map(|id| Ok(Timed { now: found.now, value: found.get(*id)? })).collect())
    }

    async fn write_all(self, writes: Vec<Write>, max_size: i32) -> BatchResult<Option<Timed<Swap>>> {
        let results = self.run(write_statements(&writes, max_size)).await?;
        let [.., versions, _commit, obstacles, clock] = &results[..] else { return Err(unreadable()) };
        let versions = versions.iter().map(|row| Ok((row.id()?, row.number(1)?)));
        let versions = versions.collect::<Result<BTreeMap<_, _>, StoreError>>()?;
        let obstacles = FoundRecords::read(obstacles, clock)?;

        let witness = Witness::of_batch(&writes).filter(|it| versions.get(&it.id) == Some(&(it.version.0 as i64)));
        let reply = |write: &Write| {
            let swap = if versions.get(&write.entry.id) == Some(&statements::version(&write.entry)) {
                Some(write.landed(witness))
            } else {
                obstacles.get(write.entry.id)?.and_then(|found| write.compare(found))
            };
            Ok(swap.map(|value| Timed { now: obstacles.now, value }))
        };
        Ok(writes.iter().map(reply).collect())
    }

    async fn ensure_queue_tables(&self) -> Result<i64, StoreError> {
        let version = async || {
            let rows = self.rows("SELECT max(version) FROM oncegate_queue_schema", &[]).await?;
            rows.first().ok_or_else(unreadable)?.number(0)
        };
        if let Ok(version) = version().await {
            return Ok(version);
        }
        self.run(include_str!("queue.sql").split(";\n").map(String::from).collect()).await?;
        version().await
    }

    async fn take(&self, index: Index, hold: Duration) -> Result<Vec<Id>, StoreError> {
        let (at, hold) = (index.column(), hold.as_millis());
        let candidates = self.earliest(at, MAX_TAKEN).await?;
        if candidates.is_empty() {
            return Ok(candidates);
        }
        let is_candidate = is_among(&candidates);
        let transaction = vec![
            read_clock(),
            "START TRANSACTION".into(),
            format!("SELECT id, {at} <= @now FROM {RECORDS_BY_ID} WHERE {is_candidate} FOR UPDATE"),
            format!("UPDATE {RECORDS_BY_ID} SET {at} = @now + {hold} WHERE {is_candidate} AND {at} <= @now"),
            "COMMIT".into(),
        ];
        let results = self.run(transaction).await?;
        let [.., locked, _update, _commit] = &results[..] else { return Err(unreadable()) };
        locked.iter().filter(|row| matches!(row.optional_number(1), Ok(Some(1)))).map(Row::id).collect()
    }

    async fn purge(&self) -> Result<bool, StoreError> {
        let expired = self.earliest("expires_at", MAX_PURGED).await?;
        if !expired.is_empty() {
            let condition = format!("{} AND expires_at <= {NOW}", is_among(&expired));
            self.rows(&format!("DELETE oncegate_records FROM {RECORDS_BY_ID} WHERE {condition}"), &[]).await?;
        }
        Ok(expired.len() == MAX_PURGED)
    }

    async fn warnings(&self) -> Result<Vec<String>, StoreError> {
        let results = self.run(RISKS.map(|(holds, _)| format!("SELECT 1 FROM DUAL WHERE {holds}")).into()).await?;
        Ok(results.iter().zip(RISKS).filter(|(rows, _)| !rows.is_empty()).map(|(_, (_, text))| text.into()).collect())
    }
}

impl MySqlPool {
    /// The rows whose time in that column has come. It locks nothing, since it does not go in the order of ids.
    async fn earliest(&self, at: &str, limit: usize) -> Result<Vec<Id>, StoreError> {
        let query = format!("SELECT id FROM oncegate_records WHERE {at} <= {NOW} ORDER BY {at} LIMIT {limit}");
        self.rows(&query, &[]).await?.iter().map(Row::id).collect()
    }
}

/// Versions are read while the rows are locked, and the witness's with them. What stood in a write's way may be large, so
/// it is read afterwards.
fn write_statements(writes: &[Write], max_size: i32) -> Vec<String> {
    // Of several writes to one id, only the first is tried. The others are compared with the outcome.
    let mut chosen = Vec::from_iter(writes);
    chosen.sort_by_key(|write| write.entry.id);
    chosen.dedup_by_key(|write| write.entry.id);
    let witness = Witness::of_batch(writes).map(|witness| witness.id);
    let ids = Vec::from_iter(chosen.iter().map(|write| write.entry.id).chain(witness));

    let mut all = vec![read_clock(), "START TRANSACTION".into(), statements::upsert(&chosen)];
    all.extend(chosen.iter().flat_map(|write| statements::side_effects(write)));
    all.extend([
        format!("SELECT id, version FROM {RECORDS_BY_ID} WHERE {}", is_among(&ids)),
        "COMMIT".into(),
        select_live(&differs_from_any(writes), max_size),
        "SELECT @now".into(),
    ]);
    all
}

/// The rows of `select_live`.
struct FoundRecords {
    now: Timestamp,
    /// `None` for a record that was too large to send.
    records: BTreeMap<Id, Option<Bytes>>,
}

impl FoundRecords {
    /// The clock is read last, so that a reply that was cut short is never taken for an absent record.
    fn read(records: &[Row], clock: &[Row]) -> Result<FoundRecords, StoreError> {
        let records = records.iter().map(|row| Ok((row.id()?, row.optional_bytes(1)?.map(Bytes::copy_from_slice))));
        let records = records.collect::<Result<_, StoreError>>()?;
        Ok(FoundRecords { now: clock.first().ok_or_else(unreadable)?.time(0)?, records })
    }

    fn get(&self, id: Id) -> Result<Option<Bytes>, StoreError> {
        self.records.get(&id).map(|bytes| bytes.clone().ok_or_else(StoreError::large_record)).transpose()
    }
}

impl SqlRow for Row {
    fn optional_number(&self, column: usize) -> Result<Option<i64>, StoreError> {
        self.get_opt(column).and_then(Result::ok).ok_or_else(unreadable)
    }

    fn optional_bytes(&self, column: usize) -> Result<Option<&[u8]>, StoreError> {
        match self.as_ref(column) {
            Some(Value::Bytes(bytes)) => Ok(Some(bytes)),
            Some(Value::NULL) => Ok(None),
            _ => Err(unreadable()),
        }
    }
}

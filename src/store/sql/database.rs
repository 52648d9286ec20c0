//! What each SQL server does in its own way.

use std::time::Duration;

use bytes::Bytes;

use crate::{
    operation::{Id, Timestamp},
    store::{Index, StoreError, Swap, Timed, Write, batch::BatchResult},
};

const SCHEMA_VERSION: i64 = 1;

/// A pool of connections to a server that has the table `oncegate_records`.
pub trait Database: Clone + Send + Sync + 'static {
    /// An expression for the server's time, in milliseconds.
    const NOW: &str;
    /// An expression for the length of a row's `bytes` that does not read them.
    const SIZE: &str;

    type Row: SqlRow + Send;

    /// Runs one statement, in which `$1`, `$2` and so on stand for the values.
    fn rows(&self, sql: &str, values: &[SqlValue]) -> impl Future<Output = Result<Vec<Self::Row>, StoreError>> + Send;

    /// A record of more than `max_size` bytes is not sent. Its call fails with `LargeRecord`.
    fn read_all(self, ids: Vec<Id>, max_size: i32) -> impl Future<Output = BatchResult<Timed<Option<Bytes>>>> + Send;

    /// In one commit. A reply is `None` where the write did not go in, but nothing was seen that stands in its way.
    fn write_all(
        self,
        writes: Vec<Write>,
        max_size: i32,
    ) -> impl Future<Output = BatchResult<Option<Timed<Swap>>>> + Send;

    /// Makes the queue's tables unless they are there, and gives their version.
    fn ensure_queue_tables(&self) -> impl Future<Output = Result<i64, StoreError>> + Send;

    fn take(&self, index: Index, hold: Duration) -> impl Future<Output = Result<Vec<Id>, StoreError>> + Send;

    fn purge(&self) -> impl Future<Output = Result<bool, StoreError>> + Send;

    fn warnings(&self) -> impl Future<Output = Result<Vec<String>, StoreError>> + Send;
}

#[derive(Clone, Copy, Debug)]
pub enum SqlValue<'a> {
    Number(i64),
    Bytes(&'a [u8]),
}

/// The columns of a row, by position.
pub trait SqlRow {
    fn optional_number(&self, column: usize) -> Result<Option<i64>, StoreError>;

    fn optional_bytes(&self, column: usize) -> Result<Option<&[u8]>, StoreError>;

    fn number(&self, column: usize) -> Result<i64, StoreError> {
        self.optional_number(column)?.ok_or_else(|| StoreError::in_doubt("a row lacks a number"))
    }

    fn time(&self, column: usize) -> Result<Timestamp, StoreError> {
        self.number(column).map(i64::unsigned_abs).map(Timestamp)
    }

    /// It is always the first column.
    fn id(&self) -> Result<Id, StoreError> {
        let id = self.optional_bytes(0)?.unwrap_or_default();
        id.try_into().map(Id).map_err(|_| StoreError::in_doubt("a row's id has the wrong length"))
    }
}

pub fn check_schema_version(version: i64) -> Result<(), String> {
    match version {
        SCHEMA_VERSION => Ok(()),
        other => Err(format!("the database has schema version {other}, which this release does not know")),
    }
}

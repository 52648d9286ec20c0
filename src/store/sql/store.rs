//! The `Store` calls on a SQL server. Writes made at about the same time share one commit.

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;

use super::{
    database::{Database, SqlRow, SqlValue},
    queue::QueueTables,
    scan,
};
use crate::{
    operation::{Id, QueueId},
    resilience::boxed,
    store::{
        Index, IndexPosition, MAX_BATCHED_SIZE, QueueCounts, QueueList, ScanCursor, ScanPage, ScanPurpose, Store,
        StoreError, StoreFuture, Swap, Timed, Write,
        batch::{Batcher, only_reply},
    },
};

/// A write that lost a race may not be shown the winner, so it goes round again.
const MAX_ROUNDS: usize = 8;
/// One slow statement does not hold up the rest. More would make batches smaller, and each has a fixed cost.
const CONCURRENT_BATCHES: usize = 2;
const MAX_CONNECTIONS: usize = 8;
const MAX_LARGE_CONNECTIONS: usize = 4;

pub struct SqlStore<D> {
    pool: D,
    large_pool: D,
    queues: QueueTables<D>,
    reads: Batcher<Id, Timed<Option<Bytes>>>,
    writes: Batcher<Write, Option<Timed<Swap>>>,
}

impl<D: Database> SqlStore<D> {
    /// `pool_of` makes a pool of at most that many connections.
    pub fn new(pool_of: impl Fn(usize) -> D) -> SqlStore<D> {
        let (pool, max_size) = (pool_of(MAX_CONNECTIONS), MAX_BATCHED_SIZE as i32);
        let (readers, writers) = (pool.clone(), pool.clone());
        SqlStore {
            queues: QueueTables::new(pool.clone()),
            pool,
            large_pool: pool_of(MAX_LARGE_CONNECTIONS),
            reads: Batcher::new(CONCURRENT_BATCHES, move |ids| readers.clone().read_all(ids, max_size)),
            writes: Batcher::new(CONCURRENT_BATCHES, move |writes| writers.clone().write_all(writes, max_size)),
        }
    }

    async fn until_decided<F>(&self, write: Write, send: impl Fn(Write) -> F) -> Result<Timed<Swap>, StoreError>
    where
        F: Future<Output = Result<Option<Timed<Swap>>, StoreError>>,
    {
        // Before it joins a batch, so that no other write fails for want of the tables.
        if write.is_for_queue() {
            boxed(|| self.queues.ensure()).await?;
        }
        for _ in 0..MAX_ROUNDS {
            if let Some(swap) = send(write.clone()).await? {
                return Ok(swap);
            }
        }
        Err(StoreError::not_written("the record keeps changing"))
    }
}

impl<D: Database> Store for SqlStore<D> {
    fn write(&self, write: Write) -> StoreFuture<'_, Timed<Swap>> {
        Box::pin(self.until_decided(write, |write| self.writes.call(write)))
    }

    fn get(&self, id: Id) -> StoreFuture<'_, Timed<Option<Bytes>>> {
        Box::pin(self.reads.call(id))
    }

    fn write_large(&self, write: Write) -> StoreFuture<'_, Timed<Swap>> {
        Box::pin(
            self.until_decided(write, |write| self.large_pool.clone().write_all(vec![write], i32::MAX).map(only_reply)),
        )
    }

    fn get_large(&self, id: Id) -> StoreFuture<'_, Timed<Option<Bytes>>> {
        Box::pin(self.large_pool.clone().read_all(vec![id], i32::MAX).map(only_reply))
    }

    fn max_large_calls(&self) -> usize {
        MAX_LARGE_CONNECTIONS
    }

    fn page(&self, index: Index, after: Option<IndexPosition>, limit: usize) -> StoreFuture<'_, Vec<IndexPosition>> {
        let (at, after) = (index.column(), after.unwrap_or(IndexPosition::START));
        // MySQL does not find its place in an index by the comparison of rows alone.
        let query = format!(
            "SELECT id, {at} FROM oncegate_records WHERE {at} >= $1 AND ({at}, id) > ($1, $2) ORDER BY {at}, id LIMIT $3"
        );
        Box::pin(async move {
            let values =
                [SqlValue::Number(after.at.0 as i64), SqlValue::Bytes(&after.id.0), SqlValue::Number(limit as i64)];
            let rows = self.pool.rows(&query, &values).await?;
            rows.iter().map(|row| Ok(IndexPosition { id: row.id()?, at: row.time(1)? })).collect()
        })
    }

    fn take(&self, index: Index, hold: Duration) -> StoreFuture<'_, Vec<Id>> {
        Box::pin(self.pool.take(index, hold))
    }

    fn count(&self, index: Index) -> StoreFuture<'_, u64> {
        let query = format!("SELECT count(*) FROM oncegate_records WHERE {} IS NOT NULL", index.column());
        Box::pin(async move {
            self.pool.rows(&query, &[]).await?.iter().map(|row| row.number(0).map(i64::unsigned_abs)).sum()
        })
    }

    fn page_queue(
        &self,
        queue: QueueId,
        list: QueueList,
        after: Option<IndexPosition>,
        limit: usize,
    ) -> StoreFuture<'_, Vec<IndexPosition>> {
        Box::pin(self.queues.page(queue, list, after.unwrap_or(IndexPosition::START), limit))
    }

    fn count_queues(&self, queues: Vec<QueueId>) -> StoreFuture<'_, Vec<QueueCounts>> {
        Box::pin(self.queues.count(queues))
    }

    fn scan(&self, from: Option<ScanCursor>, purpose: ScanPurpose) -> StoreFuture<'_, ScanPage> {
        Box::pin(scan::page(&self.large_pool, from, purpose.max_entries()))
    }

    fn forget(&self, id: Id) -> StoreFuture<'_, ()> {
        let delete = format!("DELETE FROM oncegate_records WHERE id = $1 AND expires_at <= {}", D::NOW);
        Box::pin(async move { self.pool.rows(&delete, &[SqlValue::Bytes(&id.0)]).await.map(drop) })
    }

    fn purge(&self) -> StoreFuture<'_, bool> {
        Box::pin(self.pool.purge())
    }

    fn warnings(&self) -> StoreFuture<'_, Vec<String>> {
        Box::pin(self.pool.warnings())
    }
}

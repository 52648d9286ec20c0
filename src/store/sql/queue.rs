//! The queues' lists: a row for each listed entry, in a table that is made when it is first needed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::Mutex;

use super::database::{Database, SqlRow, SqlValue};
use crate::{
    operation::{QueueId, Timestamp},
    store::{
        IndexPosition, QueueCounts, QueueList, StoreError,
        queue::{check_queue_version, count_query, queue_number},
    },
};

pub struct QueueTables<D> {
    pool: D,
    are_there: AtomicBool,
    looking: Mutex<()>,
}

impl<D: Database> QueueTables<D> {
    pub fn new(pool: D) -> QueueTables<D> {
        QueueTables { pool, are_there: false.into(), looking: Mutex::default() }
    }

    pub async fn ensure(&self) -> Result<(), StoreError> {
        if self.are_there.load(Relaxed) {
            return Ok(());
        }
        let _alone = self.looking.lock().await;
        if !self.are_there.load(Relaxed) {
            let version = self.pool.ensure_queue_tables().await;
            let version = version.map_err(|error| StoreError { may_have_landed: false, ..error })?;
            check_queue_version(version).map_err(StoreError::not_written)?;
            self.are_there.store(true, Relaxed);
        }
        Ok(())
    }

    pub async fn page(
        &self,
        queue: QueueId,
        list: QueueList,
        after: IndexPosition,
        limit: usize,
    ) -> Result<Vec<IndexPosition>, StoreError> {
        let at = list.column();
        let query = format!(
            "SELECT id, {at} FROM oncegate_queue_lists WHERE queue = $1 AND {at} >= $2 AND ({at}, id) > ($2, $3)
             ORDER BY {at}, id LIMIT $4"
        );
        let [queue, at, limit] = [queue_number(queue), after.at.0 as i64, limit as i64].map(SqlValue::Number);
        let rows = self.rows(&query, &[queue, at, SqlValue::Bytes(&after.id.0), limit]).await?;
        rows.iter().map(|row| Ok(IndexPosition { id: row.id()?, at: row.time(1)? })).collect()
    }

    /// One at a time, since each reads a whole list, on a connection that requests could use.
    pub async fn count(&self, queues: Vec<QueueId>) -> Result<Vec<QueueCounts>, StoreError> {
        let (query, mut counts) = (count_query("oncegate_queue_lists", "$1"), Vec::new());
        for queue in queues {
            let rows = self.rows(&query, &[SqlValue::Number(queue_number(queue))]).await?;
            let row = rows.first().ok_or_else(|| StoreError::in_doubt("a count lacks its row"))?;
            let number = |column| row.number(column).map(i64::unsigned_abs);
            let oldest = row.optional_number(2)?.map(|at| Timestamp(at as u64));
            counts.push(QueueCounts { open: number(0)?, extra_units: number(1)?, oldest, undelivered: number(3)? });
        }
        Ok(counts)
    }

    /// After a failure the tables are looked for again, since the database may have been emptied or restored.
    async fn rows(&self, query: &str, values: &[SqlValue<'_>]) -> Result<Vec<D::Row>, StoreError> {
        self.ensure().await?;
        self.pool.rows(query, values).await.inspect_err(|_| self.are_there.store(false, Relaxed))
    }
}

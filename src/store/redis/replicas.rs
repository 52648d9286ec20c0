//! `store.replicas`: a write counts only once that many replicas hold it.
//!
//! `WAIT` blocks its connection, so it runs on pooled ones. Claims and replays stay on the multiplexed connection,
//! and a replay never waits behind a replica.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    keys::{KeyNames, shard_of},
    pool::PrimaryPools,
    primaries::{Primaries, REPLICA_PATIENCE},
    scripts::CONFIRM,
};
use crate::{
    config::Replicas,
    operation::{Id, Token},
    store::{
        StoreError,
        batch::{BatchItem, BatchResult},
    },
};

pub struct ReplicaWaiter {
    primaries: Arc<Primaries>,
    /// Less than `store.timeout`, so that Redis answers with its count before the call times out.
    wait_for: Duration,
    keys: Arc<KeyNames>,
    pools: Arc<PrimaryPools>,
}

/// A version that the primary has been seen to hold.
pub struct RecordVersion(pub Id, pub Token);

impl BatchItem for RecordVersion {}

impl ReplicaWaiter {
    pub fn new(primaries: Arc<Primaries>, pools: Arc<PrimaryPools>, keys: Arc<KeyNames>, timeout: Duration) -> Self {
        ReplicaWaiter { primaries, wait_for: timeout * 3 / 4, keys, pools }
    }

    /// Tells for each write whether it was still there to be replicated. All are in one shard, or on the one node.
    pub async fn confirm(self: Arc<Self>, writes: Vec<RecordVersion>) -> BatchResult<bool> {
        let Some(shard) = writes.first().map(|write| shard_of(write.0)) else { return Ok(Vec::new()) };
        let (is_auto, sent) = (self.primaries.replicas == Replicas::Auto, Instant::now());
        let (wanted, wait_for) = match self.primaries.replicas {
            Replicas::Count(count) => (count, self.wait_for),
            Replicas::Auto => (1, self.wait_for.min(REPLICA_PATIENCE)),
        };
        let pipeline = self.pipeline(&writes, wanted, wait_for);
        let (held, replicas): (Vec<bool>, u32) = self.pools.query(shard, &pipeline).await?;
        if replicas < wanted || !held.contains(&true) {
            // A node that has too few replicas, or lacks what was just written, may no longer be the primary.
            self.pools.recheck_primary();
        }
        if replicas >= wanted {
            self.primaries.replica_answered(shard);
        } else if !is_auto {
            return Err(StoreError::in_doubt(format!("{replicas} of the {wanted} replicas wanted hold the write")));
        } else if !self.primaries.gives_up_on_replica(shard, sent) {
            return Err(StoreError::in_doubt("no replica holds the write"));
        }
        Ok(held.into_iter().map(Ok).collect())
    }

    fn pipeline(&self, writes: &[RecordVersion], wanted: u32, wait_for: Duration) -> redis::Pipeline {
        let mut confirm = CONFIRM.call(writes.len());
        writes.iter().for_each(|write| _ = confirm.arg(self.keys.record(write.0)));
        writes.iter().for_each(|write| _ = confirm.arg(&write.1.0.to_be_bytes()[..]));

        // A pipeline cannot reload a script, so this one carries its source. To `WAIT`, zero means for ever.
        let mut pipeline = redis::pipe();
        let milliseconds = (wait_for.as_millis() as u64).max(1);
        pipeline.add_command(confirm.with_source()).cmd("WAIT").arg(wanted).arg(milliseconds);
        pipeline
    }
}

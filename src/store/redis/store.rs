//! The `Store` calls as batches of script runs.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::{join_all, try_join_all};
use redis::Value;
use tokio::time::Instant;

use super::{
    keys::{KeyNames, SHARDS, id_in, shard_of},
    lists::PartDown,
    options::ConnectOptions,
    partitions::Partitions,
    pool::PrimaryPools,
    primaries::Primaries,
    replicas::{RecordVersion, ReplicaWaiter},
    scan::RedisScan,
    scripts,
    scripts::{RecordReply, ScriptCall},
    setup::warnings,
    shared::SharedConnection,
    swap::swap,
};
use crate::{
    config::{self, RedisUrl},
    operation::{Id, QueueId, Timestamp},
    store::{
        Entry, Index, IndexPosition, MAX_BATCHED_SIZE, MAX_TAKEN, QueueCounts, QueueList, ScanCursor, ScanPage,
        ScanPurpose, Store, StoreError, StoreFuture, Swap, Timed, Write,
        batch::{BatchItem, Batcher, only_reply},
        version_of,
    },
};

const MAX_ROUNDS: usize = 4;
/// Well under the size of a pool, which also serves `WAIT`.
const MAX_LARGE_CALLS: usize = 16;

/// The bytes that were stored under an id, if any.
pub(super) type ReadResult = Timed<Option<Bytes>>;

pub struct RedisStore {
    pub(super) shared: Arc<SharedConnection>,
    pub(super) keys: Arc<KeyNames>,
    pools: Arc<PrimaryPools>,
    primaries: Arc<Primaries>,
    /// One script can reach all shards on a single node, but only one in a cluster.
    pub(super) parts: Partitions<Partition>,
}

pub(super) struct Partition {
    /// Boxed, since a write is moved many times on its way through a queue.
    claims: Batcher<Box<Write>, Timed<Swap>>,
    swaps: Batcher<Box<Write>, Timed<Swap>>,
    pub(super) reads: Batcher<Id, ReadResult>,
    confirmations: Batcher<RecordVersion, bool>,
}

impl RedisStore {
    pub fn new(url: &RedisUrl, settings: &config::StoreSettings) -> RedisStore {
        let options = ConnectOptions::new(url, settings);
        let (shared, keys) = (SharedConnection::new(options), Arc::new(KeyNames::new(&settings.prefix)));
        let pools = Arc::new(PrimaryPools::new(shared.clone(), keys.clone()));
        let redis = BatcherFactory { shared: shared.clone(), keys: keys.clone() };
        let primaries = Primaries::new(shared.clone(), keys.clone(), settings);
        let replicas = Arc::new(ReplicaWaiter::new(primaries.clone(), pools.clone(), keys.clone(), *settings.timeout));
        let part = move |concurrency| Partition {
            claims: redis.batcher(concurrency, scripts::claim, StoreError::not_written),
            swaps: redis.batcher(concurrency, swap, StoreError::in_doubt),
            reads: redis.batcher(concurrency, read, StoreError::not_written),
            confirmations: {
                let replicas = replicas.clone();
                Batcher::new(concurrency, move |all| replicas.clone().confirm(all))
            },
        };
        RedisStore { parts: Partitions::new(shared.options.clone(), part), shared, keys, pools, primaries }
    }
}

struct BatcherFactory {
    shared: Arc<SharedConnection>,
    keys: Arc<KeyNames>,
}

impl BatcherFactory {
    fn batcher<Q: BatchItem + Send + 'static, R: RecordReply>(
        &self,
        concurrency: usize,
        invocation: fn(&KeyNames, &[Q]) -> ScriptCall,
        refusal: fn(String) -> StoreError,
    ) -> Batcher<Q, Timed<R>> {
        let (shared, keys) = (self.shared.clone(), self.keys.clone());
        Batcher::new(concurrency, move |calls| {
            let (shared, mut script) = (shared.clone(), invocation(&keys, &calls));
            script.arg(MAX_BATCHED_SIZE);
            async move { scripts::parse_records(shared.run(&script).await?, refusal) }
        })
    }
}

impl RedisStore {
    /// A half-moved slot serves one key at a time, and a moved key only straight after `ASKING`. On the shared
    /// connection, another command can come between the two.
    pub(super) async fn read_unbatched(&self, id: Id) -> Result<ReadResult, StoreError> {
        let mut script = read(&self.keys, &[id]);
        script.arg(MAX_BATCHED_SIZE);
        only_reply(scripts::parse_records(self.pools.run(shard_of(id), script).await?, StoreError::not_written))
    }

    /// For one record of any size, on a pooled connection.
    async fn run_alone<R: RecordReply>(
        &self,
        id: Id,
        mut script: ScriptCall,
        refusal: fn(String) -> StoreError,
    ) -> Result<Timed<R>, StoreError> {
        script.arg(u32::MAX);
        only_reply(scripts::parse_records(self.pools.run(shard_of(id), script).await?, refusal))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Transfer {
    Batched,
    Alone,
}

impl RedisStore {
    fn write_if_admitted(&self, transfer: Transfer, write: Write) -> StoreFuture<'_, Timed<Swap>> {
        match self.primaries.admit(&write) {
            Some(Ok(())) => self.write_patiently(transfer, write),
            // Replays go on.
            Some(Err(refusal)) => {
                Box::pin(async move { self.answer_by_reading(transfer, &write).await.unwrap_or(Err(refusal)) })
            }
            None => Box::pin(async move {
                self.primaries.inspect(shard_of(write.entry.id)).await?;
                self.write_if_admitted(transfer, write).await
            }),
        }
    }

    pub(super) fn write_by(&self, transfer: Transfer, write: Write) -> StoreFuture<'_, Timed<Swap>> {
        if self.primaries.awaits_replicas(shard_of(write.entry.id)) {
            Box::pin(self.write_and_confirm(transfer, write.into()))
        } else {
            Box::pin(self.write_once(transfer, write.into()))
        }
    }

    async fn write_once(&self, transfer: Transfer, write: Box<Write>) -> Result<Timed<Swap>, StoreError> {
        let (id, version) = (write.entry.id, version_of(&write.entry.bytes));
        let reply = match (transfer, scripts::lease_of(&write)) {
            (Transfer::Batched, Some(_)) => self.parts.of(id).claims.call(write).await?,
            (Transfer::Batched, None) => self.parts.of(id).swaps.call(write).await?,
            (Transfer::Alone, Some(_)) => {
                let script = scripts::claim(&self.keys, &[write]);
                Box::pin(self.run_alone(id, script, StoreError::not_written)).await?
            }
            (Transfer::Alone, None) => {
                let script = swap(&self.keys, &[write]);
                Box::pin(self.run_alone(id, script, StoreError::in_doubt)).await?
            }
        };
        let is_own = matches!(&reply.value, Swap::Found(found) if version_of(found) == version);
        Ok(if is_own { Timed { value: Swap::Written, ..reply } } else { reply })
    }

    /// What stands in a swap's way must be on the replicas too: a primary that has been replaced may show a record
    /// that its successor never saw, and the writer would give up for nothing. Replays are inserts, and never wait.
    async fn write_and_confirm(&self, transfer: Transfer, write: Box<Write>) -> Result<Timed<Swap>, StoreError> {
        let confirmations = &self.parts.of(write.entry.id).confirmations;
        let may_expire_at = Instant::now() + write.entry.ttl;
        let mut reply = self.write_once(transfer, write.clone()).await?;
        for _ in 0..MAX_ROUNDS {
            let stored = match &reply.value {
                Swap::Found(other) => write.expected.and(version_of(other)),
                _ if write.entry.ttl.is_zero() => None,
                _ => version_of(&write.entry.bytes),
            };
            let Some(version) = stored else { return Ok(reply) };
            let is_held =
                confirmations.call(RecordVersion(write.entry.id, version)).await.map_err(StoreError::into_in_doubt)?;
            // A write that has already expired leaves nothing for a replica to hold.
            if is_held || Instant::now() >= may_expire_at {
                return Ok(reply);
            }
            reply = self.write_once(transfer, write.clone()).await.map_err(StoreError::into_in_doubt)?;
        }
        Err(StoreError::in_doubt("the record kept changing before its replicas were counted"))
    }
}

fn read(keys: &KeyNames, ids: &[Id]) -> ScriptCall {
    let mut call = scripts::GET.call(ids.len());
    ids.iter().for_each(|id| _ = call.arg(keys.record(*id)));
    call
}

impl Store for RedisStore {
    fn write(&self, write: Write) -> StoreFuture<'_, Timed<Swap>> {
        self.write_if_admitted(Transfer::Batched, write)
    }

    fn get(&self, id: Id) -> StoreFuture<'_, ReadResult> {
        Box::pin(self.read_patiently(id))
    }

    fn write_large(&self, write: Write) -> StoreFuture<'_, Timed<Swap>> {
        self.write_if_admitted(Transfer::Alone, write)
    }

    fn get_large(&self, id: Id) -> StoreFuture<'_, ReadResult> {
        Box::pin(self.run_alone(id, read(&self.keys, &[id]), StoreError::not_written))
    }

    fn takes_companions(&self) -> bool {
        self.shared.options.is_known_whole()
    }

    fn max_large_calls(&self) -> usize {
        MAX_LARGE_CALLS
    }

    fn set_ttls(&self, mut entries: Vec<Entry>, from: Timestamp) -> StoreFuture<'_, Vec<Id>> {
        Box::pin(async move {
            self.shared.discover().await?;
            let part_of = |entry: &Entry| shard_of(entry.id) % self.parts();
            entries.sort_by_key(part_of);
            let calls = entries.chunk_by(|a, b| part_of(a) == part_of(b)).map(|part| async move {
                let replies = self.shared.run(&scripts::expire(&self.keys, part, from)).await.unwrap_or_default();
                part.iter().zip(replies).filter(|(_, reply)| *reply == Value::Int(1)).map(|(entry, _)| entry.id)
            });
            Ok(join_all(calls).await.into_iter().flatten().collect())
        })
    }

    fn page(&self, index: Index, after: Option<IndexPosition>, limit: usize) -> StoreFuture<'_, Vec<IndexPosition>> {
        Box::pin(self.merged_page(move |shard| self.keys.index(shard, index).into(), after, limit, PartDown::Fails))
    }

    fn take(&self, index: Index, hold: Duration) -> StoreFuture<'_, Vec<Id>> {
        let arguments = [MAX_TAKEN as u64 / u64::from(SHARDS), hold.as_millis() as u64];
        Box::pin(async move {
            // A shard that is down must not stop the work of the others.
            let parts = self
                .each_part::<Vec<u8>, _>(&scripts::TAKE, |shard| [self.keys.index(shard, index).into()], arguments)
                .await;
            let taken: Vec<_> = parts.iter().flatten().flatten().filter_map(|name| id_in(name)).collect();
            match parts.into_iter().find_map(Result::err) {
                Some(error) if taken.is_empty() => Err(error),
                _ => Ok(taken),
            }
        })
    }

    fn count(&self, index: Index) -> StoreFuture<'_, u64> {
        Box::pin(async move {
            let parts =
                self.each_part::<u64, _>(&scripts::COUNT, |shard| [self.keys.index(shard, index).into()], [0; 2]).await;
            parts.into_iter().map(|counts| Ok(counts?.iter().sum::<u64>())).sum()
        })
    }

    fn page_queue(
        &self,
        queue: QueueId,
        list: QueueList,
        after: Option<IndexPosition>,
        limit: usize,
    ) -> StoreFuture<'_, Vec<IndexPosition>> {
        let part_down = if list == QueueList::Ready { PartDown::IsLeftOut } else { PartDown::Fails };
        Box::pin(self.merged_page(move |shard| self.keys.queue_list(shard, queue, list), after, limit, part_down))
    }

    fn count_queues(&self, queues: Vec<QueueId>) -> StoreFuture<'_, Vec<QueueCounts>> {
        Box::pin(try_join_all(queues.into_iter().map(|queue| self.count_queue(queue))))
    }

    fn scan(&self, from: Option<ScanCursor>, purpose: ScanPurpose) -> StoreFuture<'_, ScanPage> {
        Box::pin(async move {
            self.shared.discover().await?;
            let is_sharded = self.shared.options.is_sharded();
            RedisScan { pools: &self.pools, keys: &self.keys, is_sharded, purpose }.page(from).await
        })
    }

    fn forget(&self, id: Id) -> StoreFuture<'_, ()> {
        let indexes = Index::ALL.map(|index| self.keys.index(shard_of(id), index));
        let mut call = scripts::FORGET.call(1 + indexes.len());
        call.arg(self.keys.record(id)).arg(&indexes[..]);
        Box::pin(async move { self.shared.run(&call).await.map(drop) })
    }

    fn warnings(&self) -> StoreFuture<'_, Vec<String>> {
        Box::pin(async { Ok(warnings(&self.primaries.inspect_all().await?, self.survives_restart())) })
    }

    fn survives_restart(&self) -> bool {
        self.primaries.survive_restart()
    }

    fn parts(&self) -> u8 {
        self.parts.count() as u8
    }
}

//! A scan: `SCAN` lists the keys of one primary after another, and then they are read. Both use pooled connections.
//!
//! `SCAN` misses nothing only while it goes on in one process, and while that process keeps its shards. So each call
//! of it is followed by questions that prove both. Reading needs no such care, since it follows redirections.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use redis::{FromRedisValue, InfoDict, RedisError, Value};

use super::{
    cursor::{RedisCursor, has_shard},
    errors::in_doubt,
    keys::{KeyNames, SHARDS, id_in, shard_of},
    pool::PrimaryPools,
    scripts,
};
use crate::{
    operation::{Id, Timestamp, sha256},
    store::{Entry, Index, IndexTimes, MAX_SCANNED, MAX_SCANNED_SIZE, ScanCursor, ScanPage, ScanPurpose, StoreError},
};

/// Redis serves no one else while it lists these.
const KEYS_AT_ONCE: usize = MAX_SCANNED / 4;
/// A search runs beside requests, and each of their calls may wait for this many keys.
const KEYS_AT_ONCE_IN_A_SEARCH: usize = 64;
/// A cluster needs a script run for each shard. Most of the pool is left to requests.
const MAX_READS: usize = 16;
/// For a key that someone has made persistent.
const CENTURY: Duration = Duration::from_hours(36_500 * 24);

/// A record's bytes, its `PEXPIRETIME`, and its score in each index.
type ScannedRow = (Bytes, i64, Option<f64>, Option<f64>, Option<f64>, Option<f64>);

pub struct RedisScan<'a> {
    pub pools: &'a PrimaryPools,
    pub keys: &'a KeyNames,
    pub is_sharded: bool,
    pub purpose: ScanPurpose,
}

impl RedisScan<'_> {
    pub async fn page(self, from: Option<ScanCursor>) -> Result<ScanPage, StoreError> {
        let from = from.map_or(Ok(RedisCursor::START), RedisCursor::decode)?;
        let has_large_records = !from.unread.is_empty();
        let mut cursor = if has_large_records { from } else { self.list(&from).await? };

        let mut ids = std::mem::take(&mut cursor.unread);
        if self.purpose == ScanPurpose::Search && !has_large_records {
            let entries = self.read_small(ids, &mut cursor.unread).await?;
            return Ok(ScanPage { entries, next: cursor.encode() });
        }
        ids.sort_unstable_by_key(|id| shard_of(*id));
        let slots = ids.chunk_by(|one, next| !self.is_sharded || shard_of(*one) == shard_of(*next));
        let mut groups: Vec<_> = slots.flat_map(|ids| ids.chunks(MAX_SCANNED)).collect();
        if has_large_records {
            cursor.unread = groups.split_off(1).concat();
        }
        let mut entries = Vec::new();
        for wave in groups.chunks(MAX_READS) {
            for (read, unread) in try_join_all(wave.iter().map(|ids| self.read(ids, groups.len()))).await? {
                entries.extend(read);
                cursor.unread.extend(unread);
            }
        }
        Ok(ScanPage { entries, next: cursor.encode() })
    }

    async fn list(&self, from: &RedisCursor) -> Result<RedisCursor, StoreError> {
        if from.position != 0
            && let Ok(next) = self.list_on_node(from).await
        {
            return Ok(next);
        }
        // Running any script leads the pool to the shard's primary, and replaces connections that have closed.
        let (shard, mut script) = (from.first_unfinished(), scripts::COUNT.call(1));
        script.arg(self.keys.index(shard, Index::Leases));
        self.pools.run(shard, script).await?;
        self.list_on_node(from).await
    }

    async fn list_on_node(&self, from: &RedisCursor) -> Result<RedisCursor, StoreError> {
        let asked = if from.position == 0 { from.unfinished } else { from.held };
        // Outside a cluster, a node that has one shard has them all.
        let (each, count) = if self.is_sharded { (1, SHARDS) } else { (asked, 1) };
        let shards = (0..count).filter(|shard| has_shard(asked, *shard));
        let keys = if self.purpose == ScanPurpose::Search { KEYS_AT_ONCE_IN_A_SEARCH } else { KEYS_AT_ONCE };
        let mut pipeline = redis::pipe();
        pipeline.cmd("SCAN").arg(from.position).arg("MATCH").arg(self.pattern()).arg("COUNT").arg(keys);
        pipeline.cmd("INFO").arg("server").cmd("INFO").arg("replication");
        // A node answers for an absent key only if it has the whole slot. Asking with the command that the script
        // needs also makes Redis name that command if it is not allowed.
        shards.clone().for_each(|shard| _ = pipeline.cmd("ZMSCORE").arg(self.keys.prefix(shard)).arg(""));

        let mut replies = self.pools.query_each(from.first_unfinished(), &pipeline).await?.into_iter();
        let (position, names): (u64, Vec<Bytes>) = parse(replies.next())?;
        let (server, replication): (InfoDict, InfoDict) = (parse(replies.next())?, parse(replies.next())?);
        let mut held = 0;
        for (shard, reply) in shards.zip(replies) {
            if !matches!(&reply, Value::ServerError(error) if matches!(error.code(), "MOVED" | "ASK")) {
                parse::<Value>(Some(reply))?;
                held |= each << shard;
            }
        }

        let run_id = sha256(server.get::<String>("run_id").unwrap_or_default().as_bytes());
        let process = u64::from_be_bytes(std::array::from_fn(|byte| run_id[byte]));
        let refuse = |cause| Err(StoreError::not_written(format!("{cause}, so the scan could miss entries")));
        if from.position != 0 && process != from.process {
            return refuse("Redis has restarted or failed over");
        }
        if replication.get::<String>("role").is_some_and(|role| role != "master") {
            return refuse("this Redis is a replica");
        }
        if !has_shard(held, from.first_unfinished()) || from.position != 0 && held != from.held {
            return refuse("the cluster is being resharded");
        }

        let own_id = |name: &Bytes| id_in(name).filter(|id| self.keys.record(*id) == name[..]);
        let unread = names.iter().filter_map(own_id).filter(|id| has_shard(held, shard_of(*id))).collect();
        let unfinished = if position == 0 { from.unfinished & !held } else { from.unfinished };
        Ok(RedisCursor { unfinished, held, process, position, unread })
    }

    /// A prefix holds no brace, so this matches none that is longer, such as the cache's.
    fn pattern(&self) -> String {
        let prefix = self.keys.prefix(0).chars().take_while(|character| *character != '{');
        prefix.flat_map(|character| ['\\', character]).chain("{??}:*".chars()).collect()
    }

    /// A pipeline costs Redis far less than a script, and lets it serve others meanwhile. A record that is too large,
    /// or whose reply is an error or a redirection, is left `unread` for the script.
    async fn read_small(&self, ids: Vec<Id>, unread: &mut Vec<Id>) -> Result<Vec<Entry>, StoreError> {
        let Some(first) = ids.first() else { return Ok(Vec::new()) };
        let (limit, mut pipeline, mut entries) = (MAX_SCANNED_SIZE / ids.len(), redis::pipe(), Vec::new());
        ids.iter().for_each(|id| _ = pipeline.cmd("GETRANGE").arg(self.keys.record(*id)).arg(0).arg(limit));
        let replies = self.pools.query_each(shard_of(*first), &pipeline).await?;
        for (id, reply) in ids.into_iter().zip(replies) {
            match reply {
                Value::BulkString(bytes) if bytes.is_empty() => {}
                Value::BulkString(bytes) if bytes.len() <= limit => {
                    entries.push(Entry {
                        id,
                        bytes: bytes.into(),
                        ttl: Duration::ZERO,
                        listing: IndexTimes::default(),
                    });
                }
                _ => unread.push(id),
            }
        }
        Ok(entries)
    }

    /// Reads one of a page's `groups`, within its share of the page's size. It also gives the ids that did not fit.
    async fn read<'a>(&self, ids: &'a [Id], groups: usize) -> Result<(Vec<Entry>, &'a [Id]), StoreError> {
        let shards: Vec<_> = ids.chunk_by(|one, next| shard_of(*one) == shard_of(*next)).collect();
        let mut script = scripts::SCAN.call(ids.len() + shards.len() * Index::ALL.len());
        for ids in &shards {
            Index::ALL.iter().for_each(|index| _ = script.arg(self.keys.index(shard_of(ids[0]), *index)));
            ids.iter().for_each(|id| _ = script.arg(self.keys.record(*id)));
        }
        // A group that has the page to itself reads its first record however large, so that the scan moves on.
        let share = MAX_SCANNED_SIZE / groups;
        script.arg(share).arg(if groups == 1 { i32::MAX as usize } else { share });
        shards.iter().for_each(|ids| _ = script.arg(ids.len()));

        let mut replies = self.pools.run(shard_of(ids[0]), script).await?.into_iter();
        let (seconds, micros): (u64, u64) = (parse(replies.next())?, parse(replies.next())?);
        let now = Timestamp(seconds.saturating_mul(1000).saturating_add(micros / 1000));
        let (read, unread) = ids.split_at(replies.len().min(ids.len()));
        let entries = read.iter().zip(replies).map(|(id, row)| Ok(live_entry(*id, parse(Some(row))?, now)));
        Ok((entries.filter_map(Result::transpose).collect::<Result<_, StoreError>>()?, unread))
    }
}

fn live_entry(id: Id, (bytes, expiry, lease, unknown, due, event): ScannedRow, now: Timestamp) -> Option<Entry> {
    let ttl = if expiry == -1 { CENTURY } else { Timestamp(expiry.try_into().ok()?).since(now) };
    let listing = IndexTimes::from([lease, unknown, due, event].map(|at| at.map(|at| Timestamp(at as u64))));
    (!ttl.is_zero()).then_some(Entry { id, bytes, ttl, listing })
}

fn parse<T: FromRedisValue>(reply: Option<Value>) -> Result<T, StoreError> {
    match reply.ok_or_else(|| StoreError::in_doubt("its reply was incomplete"))? {
        Value::ServerError(error) if error.code() == "NOPERM" => Err(StoreError::not_written(format!(
            "a scan needs SCAN, ZMSCORE and INFO, so add +scan +zmscore +info to the user's ACL: {}",
            RedisError::from(error)
        ))),
        Value::ServerError(error) => Err(in_doubt(error.into())),
        reply => T::from_redis_value(reply).map_err(|error| in_doubt(error.into())),
    }
}

//! Reading an index or a queue's list, each of which is a sorted set in every shard.

use futures_util::future::join_all;
use redis::FromRedisValue;

use super::{
    RedisStore,
    errors::in_doubt,
    keys::{SHARDS, id_in},
    scripts::{self, LuaScript},
};
use crate::{
    operation::{QueueId, Timestamp},
    store::{IndexPosition, QueueCounts, QueueList, StoreError},
};

/// Each part's reply to a script.
type Replies<T> = Vec<Result<Vec<T>, StoreError>>;

/// What a part of the store that is down does to a page.
#[derive(Clone, Copy, PartialEq)]
pub enum PartDown {
    Fails,
    IsLeftOut,
}

impl RedisStore {
    /// Runs a script over the `names` of every shard.
    pub(super) async fn each_part<T: FromRedisValue, const N: usize>(
        &self,
        script: &'static LuaScript,
        names: impl Fn(u8) -> [String; N],
        arguments: [u64; 2],
    ) -> Replies<T> {
        if let Err(error) = self.shared.discover().await {
            return vec![Err(error)];
        }
        let names = Vec::from_iter((0..SHARDS).flat_map(names));
        let calls = names.chunks(names.len() / self.parts.count()).map(|names| async move {
            let replies = self.shared.run(script.call(names.len()).arg(names).arg(&arguments[..])).await?;
            let read = |reply| T::from_redis_value(reply).map_err(|error| in_doubt(error.into()));
            replies.into_iter().map(read).collect()
        });
        join_all(calls).await
    }

    pub(super) async fn merged_page(
        &self,
        name: impl Fn(u8) -> String,
        after: Option<IndexPosition>,
        limit: usize,
        part_down: PartDown,
    ) -> Result<Vec<IndexPosition>, StoreError> {
        // Ids spread evenly, so a few from each shard nearly always fill the page.
        let (after, share) = (after.unwrap_or(IndexPosition::START), limit.min(limit / 32 + 4));
        let mut parts: Replies<Vec<(Vec<u8>, f64)>> =
            self.each_part(&scripts::PAGE, |shard| [name(shard)], [after.at.0, share as u64]).await;
        if part_down == PartDown::IsLeftOut && parts.iter().any(Result::is_ok) {
            parts.retain(Result::is_ok);
        }
        let (mut places, mut complete_up_to) = (Vec::new(), None::<IndexPosition>);
        for part in parts {
            for entries in part? {
                let shard = entries
                    .iter()
                    .filter_map(|(name, at)| Some(IndexPosition { at: Timestamp(*at as u64), id: id_in(name)? }));
                let shard: Vec<_> = shard.filter(|place| *place > after).collect();
                if shard.len() >= share {
                    complete_up_to = complete_up_to.into_iter().chain(shard.last().copied()).min();
                }
                places.extend(shard);
            }
        }
        places.retain(|place| complete_up_to.is_none_or(|last| *place <= last));
        places.sort_unstable();
        places.truncate(limit);
        Ok(places)
    }

    pub(super) async fn count_queue(&self, queue: QueueId) -> Result<QueueCounts, StoreError> {
        let names = |shard| {
            let list = |list| self.keys.queue_list(shard, queue, list);
            [list(QueueList::Open), self.keys.queue_units(shard, queue), list(QueueList::Undelivered)]
        };
        let parts: Replies<Vec<Option<u64>>> = self.each_part(&scripts::COUNT_QUEUE, names, [0; 2]).await;
        let mut counts = QueueCounts::default();
        for shard in parts.into_iter().collect::<Result<Vec<_>, _>>()?.concat() {
            let [Some(open), Some(extra_units), oldest, Some(undelivered)] = shard[..] else {
                return Err(StoreError::in_doubt("a reply is not what the script returns"));
            };
            counts.open += open;
            counts.extra_units += extra_units;
            counts.oldest = counts.oldest.into_iter().chain(oldest.map(Timestamp)).min();
            counts.undelivered += undelivered;
        }
        Ok(counts)
    }
}

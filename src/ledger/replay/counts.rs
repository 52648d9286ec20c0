//! Counts replays in memory, and adds them to the store's tallies in batches that no request waits for.

use std::{
    collections::BTreeMap,
    mem::take,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::tally::{ReplayTally, run_of};
use crate::{
    ledger::{Ledger, entries::fresh_token},
    operation::{Id, Phase, Record, Timestamp, Token},
    store::{Entry, IndexTimes, StoreError, Swap, Write, version_of},
};

/// Replays of further operations go uncounted until the next batch.
const MAX_UNWRITTEN_TALLIES: usize = 100_000;
const WRITES_AT_ONCE: usize = 64;
const MAX_ROUNDS: usize = 8;

#[derive(Clone, Copy, Default, Serialize)]
pub struct ReplayCount {
    pub count: u64,
    pub last_at: Option<Timestamp>,
}

impl Ledger {
    pub fn count_replay(&self, id: Id, record: &Record) {
        self.keep_tally(id, ReplayTally { run: run_of(record), count: 1, last_at: self.now() }, record.expires_at);
    }

    /// On this gateway, in this batch or the last.
    pub(in crate::ledger) fn was_just_replayed(&self, id: Id) -> bool {
        self.written_tallies.lock().contains_key(&id) || self.unwritten_tallies.lock().contains_key(&id)
    }

    fn keep_tally(&self, id: Id, tally: ReplayTally, expires_at: Timestamp) {
        let mut unwritten = self.unwritten_tallies.lock();
        let has_room = unwritten.len() < MAX_UNWRITTEN_TALLIES;
        match unwritten.get_mut(&id) {
            Some(kept) => *kept = (kept.0.plus(tally), kept.1.max(expires_at)),
            None if has_room => _ = unwritten.insert(id, (tally, expires_at)),
            None => {}
        }
    }

    /// After a failure the rest wait for the next batch. One that may have landed is let go, so none counts twice.
    pub async fn write_replay_counts(&self) {
        let (batch, has_failed) = (take(&mut *self.unwritten_tallies.lock()), &AtomicBool::new(false));
        // In order, which keeps the simulation repeatable.
        let batch = BTreeMap::from_iter(batch);
        let last_batch = &take(&mut *self.written_tallies.lock());
        let write = |(id, (tally, expires_at))| async move {
            if !has_failed.load(Relaxed) {
                let Err(error) = self.add_tally(id, tally, last_batch.get(&id).copied(), expires_at).await else {
                    return;
                };
                has_failed.store(true, Relaxed);
                if error.may_have_landed {
                    return;
                }
            }
            self.keep_tally(id, tally, expires_at);
        };
        stream::iter(batch).for_each_concurrent(WRITES_AT_ONCE, write).await;
    }

    /// `stored` is a guess at what the store holds. A wrong one costs a second call.
    async fn add_tally(
        &self,
        id: Id,
        tally: ReplayTally,
        stored: Option<(Token, ReplayTally)>,
        expires_at: Timestamp,
    ) -> Result<(), StoreError> {
        let (version, (mut expected, mut before)) = (fresh_token(), stored.unzip());
        for _ in 0..MAX_ROUNDS {
            let sum = before.map_or(tally, |before| before.plus(tally));
            if sum.run != tally.run {
                break;
            }
            let (bytes, ttl) = (sum.encode(version), expires_at.since(self.now()));
            let entry = Entry { id: id.of_replays(), bytes, ttl, listing: IndexTimes::default() };
            let Swap::Found(found) = self.store.write(Write { expected, ..Write::insert(entry) }).await?.value else {
                self.written_tallies.lock().insert(id, (version, sum));
                break;
            };
            (expected, before) = (version_of(&found), ReplayTally::decode(&found));
        }
        Ok(())
    }

    pub async fn replay_count(&self, id: Id, record: &Record) -> Result<ReplayCount, StoreError> {
        if record.phase() != Phase::Completed && record.cutoff.is_none() {
            return Ok(ReplayCount::default());
        }
        let tally = self.store.get(id.of_replays()).await?.value.and_then(|bytes| ReplayTally::decode(&bytes));
        let tally = tally.filter(|tally| tally.run == run_of(record));
        Ok(tally.map(|tally| ReplayCount { count: tally.count, last_at: Some(tally.last_at) }).unwrap_or_default())
    }
}

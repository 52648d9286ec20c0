//! The store as a whole: whether it takes writes, what it holds, and what it could lose.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;

use super::entries::{Entries, fresh_id, fresh_token};
use crate::{
    operation::{Credentials, Intent, Reason, Record, RecordPolicy, RequestSummary},
    store::{Entry, Index, IndexTimes, StoreError, Write},
};

const NO_RETENTION: RecordPolicy = RecordPolicy {
    retention: Duration::ZERO,
    unknown_retention: Duration::ZERO,
    max_duration: Duration::ZERO,
    reconcile_after: None,
};

#[derive(Clone, Copy, Default)]
pub struct StoreCounts {
    pub unknown: u64,
    pub oldest_unknown: Duration,
    pub events: u64,
}

impl Entries {
    pub async fn counts(&self) -> Result<StoreCounts, StoreError> {
        let (unknown, oldest, events) = tokio::try_join!(
            self.store.upkeep(|store| store.count(Index::Unknown)),
            self.store.upkeep(|store| store.page(Index::Unknown, None, 1)),
            self.store.upkeep(|store| store.count(Index::Events)),
        )?;
        let oldest_unknown = oldest.first().map(|oldest| self.now().since(oldest.at)).unwrap_or_default();
        Ok(StoreCounts { unknown, oldest_unknown, events })
    }

    /// True if there may be more to purge.
    pub async fn purge(&self) -> Result<bool, StoreError> {
        self.store.upkeep(|store| store.purge()).await
    }

    pub async fn warnings(&self) -> Result<Vec<String>, StoreError> {
        self.store.upkeep(|store| store.warnings()).await
    }

    /// Whether a claim whose outcome takes `room` would succeed, in every part of the store.
    pub async fn check_writable(&self, room: usize) -> Result<(), StoreError> {
        let try_all = async || join_all((0..self.store.parts()).map(|part| self.try_writing(part, room))).await;
        let mut trials = try_all().await;
        // Redis may turn out to be a cluster when it is first reached.
        if trials.len() != usize::from(self.store.parts()) {
            trials = try_all().await;
        }
        let (parts, failed) = (trials.len(), trials.iter().filter(|trial| trial.is_err()).count());
        match trials.into_iter().find_map(Result::err) {
            Some(error) if failed < parts => {
                Err(StoreError::not_written(format!("{failed} of its {parts} shards fail: {error}")))
            }
            error => error.map_or(Ok(()), Err),
        }
    }

    /// It makes both of an operation's writes, since a server may forbid a command that only one of them uses. The record
    /// is a withdrawn one, so that a listing that meets it among the leases passes over it.
    async fn try_writing(&self, part: u8, room: usize) -> Result<(), StoreError> {
        let (id, now, version, timeout) = (fresh_id(part), self.now(), fresh_token(), self.store.timeout);
        let intent =
            Intent { fingerprint: [0; 32], credentials: Credentials::default(), summary: RequestSummary::default() };
        let record = Record::refused(Arc::new(intent), Reason::Overloaded, NO_RETENTION, now).withdrawn();

        let entry = |version, ttl| Entry::unlisted(id, self.codec.get().encode(id, version, &record), ttl);
        // If the second write fails, the record expires before its lease does, and is then forgotten.
        let listing = IndexTimes::default().with(Index::Leases, now + timeout * 3);
        let claim = Write::insert(Entry { listing, ..entry(version, timeout) });
        self.store.write(Write { room: Some(room), ..claim }).await?;
        let outcome = entry(fresh_token(), Duration::ZERO);
        self.store.write(Write { expected: Some(version), old_indexes: listing, ..Write::insert(outcome) }).await?;
        Ok(())
    }
}

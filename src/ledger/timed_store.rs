//! Every call to the store: bounded by `store.timeout`, timed, and logged when it fails, though not each time.
//! A large record first waits for its turn, and that wait is no failure of the store.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use metrics::{Histogram, counter, histogram};
use tokio::time::{Instant, timeout_at};

use super::clock::Clock;
use crate::{
    config,
    operation::Id,
    resilience::{CallerId, Holding, Shares},
    store::{Store, StoreError, StoreErrorKind, StoreFuture, Swap, Timed, Write},
    telemetry::{Throttle, metric},
};

pub struct TimedStore {
    store: Arc<dyn Store>,
    pub clock: Clock,
    pub timeout: Duration,
    /// Apart, so that replays cannot keep outcomes from being written.
    large_writes: Arc<Shares>,
    large_reads: Arc<Shares>,
    pub name: String,
    writes: Histogram,
    reads: Histogram,
    upkeep: Histogram,
    failure_log: Throttle,
    reported_failing: AtomicBool,
}

impl TimedStore {
    pub fn new(store: Arc<dyn Store>, settings: &config::StoreSettings) -> TimedStore {
        let [writes, reads, upkeep] =
            ["write", "read", "upkeep"].map(|call| histogram!(metric::STORE_TIME, "call" => call));
        TimedStore {
            large_writes: Shares::new(store.max_large_calls()),
            large_reads: Shares::new(store.max_large_calls()),
            store,
            clock: Clock::new(),
            timeout: *settings.timeout,
            name: settings.url.to_string(),
            writes,
            reads,
            upkeep,
            failure_log: Throttle::default(),
            reported_failing: false.into(),
        }
    }

    pub fn parts(&self) -> u8 {
        self.store.parts()
    }

    pub fn max_large_calls(&self) -> usize {
        self.store.max_large_calls()
    }

    pub fn can_fail_over(&self) -> bool {
        self.store.can_fail_over()
    }

    pub fn survives_restart(&self) -> bool {
        self.store.survives_restart()
    }

    pub fn takes_companions(&self) -> bool {
        self.store.takes_companions()
    }

    pub async fn write(&self, write: Write) -> Result<Timed<Swap>, StoreError> {
        // A store that refuses claims still takes other writes.
        let is_claim = write.room.is_some();
        let swap = if write.is_large() {
            self.write_large(write, &self.large_writes).await?
        } else {
            match self.timed(&self.writes, self.store.write(write.clone())).await {
                Err(met) if met.kind == StoreErrorKind::LargeRecord => {
                    self.write_large(write, &self.large_reads).await.map_err(|error| StoreError {
                        may_have_landed: met.may_have_landed || error.may_have_landed,
                        ..error
                    })?
                }
                reply => reply?,
            }
        };
        if swap.value.is_written()
            && is_claim
            && self.reported_failing.load(Relaxed)
            && self.reported_failing.swap(false, Relaxed)
        {
            tracing::warn!(store = self.name, "the store takes writes again");
        }
        Ok(swap)
    }

    async fn write_large(&self, write: Write, turns: &Arc<Shares>) -> Result<Timed<Swap>, StoreError> {
        let _turn = self.turn(turns).await?;
        self.timed(&self.writes, self.store.write_large(write)).await
    }

    pub async fn get(&self, id: Id) -> Result<Timed<Option<Bytes>>, StoreError> {
        match self.timed(&self.reads, self.store.get(id)).await {
            Err(met) if met.kind == StoreErrorKind::LargeRecord => {
                let _turn = self.turn(&self.large_reads).await?;
                self.timed(&self.reads, self.store.get_large(id)).await
            }
            reply => reply,
        }
    }

    pub async fn turn(&self, turns: &Arc<Shares>) -> Result<Holding, StoreError> {
        turns.turn(CallerId::current(), Instant::now() + self.timeout).await.ok_or_else(StoreError::busy)
    }

    /// For the calls that no client waits for. They get longer, so that a part of the store that has timed out does
    /// not cost the replies of the rest.
    pub async fn upkeep<'a, T>(
        &'a self,
        call: impl FnOnce(&'a dyn Store) -> StoreFuture<'a, T>,
    ) -> Result<T, StoreError> {
        let sent = Instant::now();
        let reply = self.bounded(sent + self.timeout * 2, call(&*self.store)).await;
        self.upkeep.record(sent.elapsed());
        reply
    }

    async fn timed<T>(&self, times: &Histogram, call: StoreFuture<'_, Timed<T>>) -> Result<Timed<T>, StoreError> {
        let sent = Instant::now();
        let reply = self.bounded(sent + self.timeout, call).await;
        let received = Instant::now();
        times.record(received - sent);
        reply.inspect(|reply| self.clock.observe(reply.now, sent, received))
    }

    async fn bounded<T>(&self, deadline: Instant, call: StoreFuture<'_, T>) -> Result<T, StoreError> {
        timeout_at(deadline, call).await.unwrap_or_else(|_| Err(StoreError::timed_out())).inspect_err(|error| {
            if error.kind != StoreErrorKind::Unavailable {
                return;
            }
            counter!(metric::STORE_ERRORS).increment(1);
            if self.failure_log.is_due() {
                self.reported_failing.store(true, Relaxed);
                tracing::error!(
                    store = self.name,
                    cause = &*error.cause,
                    cure = error.cure(),
                    "the store is unavailable"
                );
            }
        })
    }
}

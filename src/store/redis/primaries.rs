//! What is known of each shard's primary, and what follows for a write: whether it may begin an attempt there, and
//! whether it waits for a replica.
//!
//! The first write to a primary waits for its setup to be read. Later ones have it read again in the background.

use std::{sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use parking_lot::{Mutex, MutexGuard};
use redis::{FromRedisValue, InfoDict};
use tokio::{runtime::Handle, time::Instant};

use super::{
    keys::{KeyNames, SHARDS, shard_of},
    setup::Setup,
    shared::SharedConnection,
};
use crate::{
    config::{OnLoss, Replicas, StoreSettings},
    store::{StoreError, Write},
    telemetry::Throttle,
};

const INSPECT_EVERY: Duration = Duration::from_secs(2);
/// With `replicas: auto`, how long writes fail for want of a replica before they go on without.
pub const REPLICA_PATIENCE: Duration = Duration::from_secs(5);

pub struct Primaries {
    shared: Arc<SharedConnection>,
    keys: Arc<KeyNames>,
    runtime: Handle,
    pub replicas: Replicas,
    accepts_eviction: bool,
    /// Outside a cluster, the first stands for all.
    by_shard: Vec<Mutex<Primary>>,
    /// The shards of one primary lose and regain its replica together.
    loss_log: Throttle,
    return_log: Throttle,
}

#[derive(Default)]
struct Primary {
    setup: Option<Setup>,
    inspect_at: Option<Instant>,
    replica: Replica,
}

/// As `replicas: auto` sees it.
#[derive(Clone, Copy, Default, PartialEq)]
enum Replica {
    #[default]
    None,
    Answers,
    SilentSince(Instant),
    GivenUp,
}

impl Primaries {
    pub fn new(shared: Arc<SharedConnection>, keys: Arc<KeyNames>, settings: &StoreSettings) -> Arc<Primaries> {
        Arc::new(Primaries {
            shared,
            keys,
            runtime: Handle::current(),
            replicas: settings.replicas,
            accepts_eviction: settings.on_loss == Some(OnLoss::Continue),
            by_shard: (0..SHARDS).map(|_| Mutex::default()).collect(),
            loss_log: Throttle::default(),
            return_log: Throttle::default(),
        })
    }

    /// Whether the write may be sent. `None` until its primary has been inspected.
    pub fn admit(self: &Arc<Self>, write: &Write) -> Option<Result<(), StoreError>> {
        let (shard, now) = (shard_of(write.entry.id), Instant::now());
        let mut primary = self.of(shard);
        if primary.inspect_at.is_some_and(|at| at <= now) {
            primary.inspect_at = Some(now + INSPECT_EVERY);
            let primaries = self.clone();
            self.runtime.spawn(async move { primaries.inspect(shard).await });
        }
        let eviction = primary.setup.as_ref()?.eviction().filter(|_| write.room.is_some() && !self.accepts_eviction);
        Some(eviction.map_or(Ok(()), |policy| {
            Err(StoreError::not_written(format!("Redis can evict records, since its maxmemory-policy is {policy}")))
        }))
    }

    pub async fn inspect(&self, shard: u8) -> Result<Setup, StoreError> {
        let ask = async |command| self.shared.ask(self.keys.prefix(shard), &command).await;
        let info = ask(redis::cmd("INFO")).await?.and_then(|info| InfoDict::from_redis_value(info).ok());
        let mut setup = info.as_ref().map(Setup::read).unwrap_or_default();
        // Waiting for no replica returns at once.
        let may_wait = setup.replica_offset.is_some() && self.replicas == Replicas::Auto;
        let refuses_wait = may_wait && ask(redis::cmd("WAIT").arg(0).arg(1).clone()).await?.is_none();

        let mut primary = self.of(shard);
        // One that reports but stays behind would only make writes fail again.
        let keeps_up = setup.replica_offset >= Some(primary.setup.as_ref().map_or(0, |earlier| earlier.offset));
        if refuses_wait {
            (primary.replica, setup.replica_offset) = (Replica::None, None);
        } else if keeps_up && matches!(primary.replica, Replica::None | Replica::GivenUp) {
            self.hear_from_replica(&mut primary);
        }
        (primary.setup, primary.inspect_at) = (Some(setup.clone()), Some(Instant::now() + INSPECT_EVERY));
        Ok(setup)
    }

    pub async fn inspect_all(&self) -> Result<Vec<Setup>, StoreError> {
        self.shared.discover().await?;
        try_join_all((0..self.count()).map(|shard| self.inspect(shard))).await
    }

    pub fn survive_restart(&self) -> bool {
        (0..self.count()).all(|shard| self.of(shard).setup.as_ref().is_some_and(Setup::survives_restart))
    }

    pub fn awaits_replicas(&self, shard: u8) -> bool {
        match self.replicas {
            Replicas::Count(count) => count > 0,
            Replicas::Auto => {
                matches!(self.of(shard).replica, Replica::Answers | Replica::SilentSince(_)) || self.may_be_replaced()
            }
        }
    }

    pub fn replica_answered(&self, shard: u8) {
        self.hear_from_replica(&mut self.of(shard));
    }

    /// No replica has answered a `WAIT` that was `sent` then. True if its writes count all the same.
    pub fn gives_up_on_replica(&self, shard: u8, sent: Instant) -> bool {
        let mut primary = self.of(shard);
        if primary.replica == Replica::Answers {
            primary.replica = Replica::SilentSince(sent);
        }
        match primary.replica {
            _ if self.may_be_replaced() => return false,
            Replica::SilentSince(since) if since.elapsed() < REPLICA_PATIENCE => return false,
            Replica::SilentSince(_) => primary.replica = Replica::GivenUp,
            _ => return true,
        }
        if self.loss_log.is_due() {
            tracing::warn!(
                "no Redis replica has answered for 5 s, so claims go on without one and a failover could lose them; \
                 bring a replica back, or set store.replicas to 1 to refuse them"
            );
        }
        true
    }

    fn hear_from_replica(&self, primary: &mut Primary) {
        if std::mem::replace(&mut primary.replica, Replica::Answers) == Replica::GivenUp && self.return_log.is_due() {
            tracing::warn!("a Redis replica answers again, so claims wait for it");
        }
    }

    /// A primary with no replica may be one that is cut off with this gateway, while the rest elect another.
    fn may_be_replaced(&self) -> bool {
        self.shared.sentinels.as_ref().is_some_and(|sentinels| !sentinels.mostly_agree())
    }

    fn count(&self) -> u8 {
        if self.shared.options.is_cluster() { SHARDS } else { 1 }
    }

    fn of(&self, shard: u8) -> MutexGuard<'_, Primary> {
        self.by_shard[usize::from(shard % self.count())].lock()
    }
}

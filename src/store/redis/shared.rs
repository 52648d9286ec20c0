//! The one multiplexed connection, replaced whenever it can no longer be trusted: after it closes or times out, and
//! when it leads to a primary that has been demoted or replaced.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use arc_swap::ArcSwapOption;
use redis::{Cmd, RedisError, Value};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};

use super::{
    connection::{RedisConnection, connect, connect_to_primary},
    errors::{explain, in_doubt, is_closed, is_cross_slot},
    options::ConnectOptions,
    scripts::ScriptCall,
    sentinel::SentinelGroup,
};
use crate::{config::Topology, resilience::boxed, store::StoreError};

/// After a failure to connect, calls get its error for this long, rather than each trying again.
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);
/// The codes by which a node shows that it is not what it was when the connection was made.
const SIGNS_OF_CHANGE: [&str; 3] = ["READONLY", "NOAUTH", "MASTERDOWN"];

pub struct SharedConnection {
    pub options: Arc<ConnectOptions>,
    pub sentinels: Option<SentinelGroup>,
    current: ArcSwapOption<RedisConnection>,
    /// The sentinels' term in which `current` was made.
    term: AtomicU64,
    /// Held while connecting.
    last_failure: Mutex<Option<(Instant, StoreError)>>,
}

impl SharedConnection {
    pub fn new(options: ConnectOptions) -> Arc<SharedConnection> {
        let options = Arc::new(options);
        let sentinels = match &options.url.topology {
            Topology::Sentinel { master } => Some(SentinelGroup::follow(&options, master)),
            Topology::Single | Topology::Cluster => None,
        };
        let (current, last_failure) = (ArcSwapOption::empty(), Mutex::default());
        Arc::new(SharedConnection { options, sentinels, current, term: 0.into(), last_failure })
    }

    /// Connects if it is not yet known whether one script can reach every shard.
    pub async fn discover(&self) -> Result<(), StoreError> {
        if self.options.is_layout_known() { Ok(()) } else { boxed(|| self.connection()).await.map(drop) }
    }

    /// Every script is safe to run twice, so one that meets a closed connection is sent again on a new one.
    pub async fn run(self: &Arc<Self>, script: &ScriptCall) -> Result<Vec<Value>, StoreError> {
        let reply = match self.run_once(script).await? {
            Err(error) if is_closed(&error) => self.run_once(script).await.map_err(StoreError::into_in_doubt)?,
            first => first,
        };
        reply.map_err(in_doubt)
    }

    /// The outer error is no connection or no reply, and the inner one is the client's or Redis's own.
    async fn run_once(self: &Arc<Self>, script: &ScriptCall) -> Result<Result<Vec<Value>, RedisError>, StoreError> {
        let connection = self.connection().await?;
        let reply = timeout(self.options.timeout, script.run(&mut (*connection).clone())).await;
        let is_healthy = match &reply {
            Ok(Ok(replies)) => !replies.iter().any(is_from_a_replica),
            Ok(Err(error)) if error.code() == Some("MOVED") => self.options.is_cluster(),
            Ok(Err(error)) => {
                error.code().is_some_and(|code| !SIGNS_OF_CHANGE.contains(&code)) && !is_cross_slot(error)
            }
            Err(_) => false,
        };
        if !is_healthy {
            self.invalidate(&connection);
        }
        reply.map_err(|_| StoreError::timed_out())
    }

    /// Asks the primary that holds `key` about itself. `None` if it lacks the command, or does not allow it.
    pub async fn ask(self: &Arc<Self>, key: &str, command: &Cmd) -> Result<Option<Value>, StoreError> {
        let connection = self.connection().await?;
        let error = match timeout(self.options.timeout, (*connection).clone().send_beside(key, command)).await {
            Ok(Ok(reply)) => return Ok(Some(reply)),
            Ok(Err(error)) if matches!(error.code(), Some("ERR" | "NOPERM")) => return Ok(None),
            Ok(Err(error)) => in_doubt(error),
            Err(_) => StoreError::timed_out(),
        };
        self.invalidate(&connection);
        Err(StoreError::not_written(&*error.cause))
    }

    pub async fn connection(&self) -> Result<Arc<RedisConnection>, StoreError> {
        if let Some(connection) = self.usable() {
            return Ok(connection);
        }
        let mut last_failure = self.last_failure.lock().await;
        match (self.usable(), &*last_failure) {
            (Some(connection), _) => Ok(connection),
            (None, Some((at, error))) if at.elapsed() < RECONNECT_PAUSE => Err(error.clone()),
            (None, _) => {
                self.reconnect().await.inspect_err(|error| *last_failure = Some((Instant::now(), error.clone())))
            }
        }
    }

    /// A primary that has been replaced may not have been told, and then goes on taking writes.
    fn usable(&self) -> Option<Arc<RedisConnection>> {
        let is_replaced = self.sentinels.as_ref().is_some_and(|sentinels| sentinels.term() != self.term.load(SeqCst));
        if is_replaced { None } else { self.current.load_full() }
    }

    async fn reconnect(&self) -> Result<Arc<RedisConnection>, StoreError> {
        let (connection, term) = match &self.sentinels {
            Some(sentinels) => {
                let (primary, term) = sentinels.primary().await?;
                (connect_to_primary(&self.options, &primary).await, term)
            }
            None => (connect(&self.options).await, 0),
        };
        let connection = Arc::new(connection.map_err(|error| StoreError::not_written(explain(&error)))?);
        self.current.store(Some(connection.clone()));
        self.term.store(term, SeqCst);
        Ok(connection)
    }

    fn invalidate(self: &Arc<Self>, connection: &Arc<RedisConnection>) {
        if !self.options.is_cluster() {
            self.current.compare_and_swap(connection, None);
            return;
        }
        // The other shards still work, so the old connection serves until a new one has the cluster's new shape.
        let (shared, old) = (self.clone(), connection.clone());
        tokio::spawn(async move {
            if let Ok(_connecting) = shared.last_failure.try_lock()
                && shared.current.load().as_ref().is_some_and(|current| Arc::ptr_eq(current, &old))
            {
                _ = shared.reconnect().await;
                sleep(shared.options.timeout).await;
            }
        });
    }
}

/// A script reports a refusal of one of its writes as `{error}`.
pub fn is_from_a_replica(reply: &Value) -> bool {
    matches!(reply, Value::Array(inner) if matches!(&inner[..], [Value::BulkString(text)] if text.starts_with(b"READONLY")))
}

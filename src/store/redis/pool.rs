//! One pool of connections for each primary, for commands that would hold up the shared connection.
//!
//! bb8-redis never takes a connection for broken, and its address is fixed. So after a failure the whole pool is
//! dropped, and the next call looks the primary up again.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use bb8_redis::{
    RedisConnectionManager,
    bb8::{ManageConnection, Pool, PooledConnection},
};
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, ErrorKind, FromRedisValue, Pipeline, RedisError, RedisResult, ServerErrorKind, Value,
};
use tokio::time::{Instant, sleep};

use super::{
    connection::RedisConnection,
    errors::{in_doubt, is_closed},
    keys::{KeyNames, SHARDS},
    node::{NodeConnection, NodeEndpoint, bounded},
    options::NodeAddress,
    scripts::ScriptCall,
    shared::{SharedConnection, is_from_a_replica},
    topology::{primary_of, redirect_target},
};
use crate::store::StoreError;

const MAX_RETRIES: u32 = 6;
/// Between tries while a slot is half moved, or the cluster is electing a primary.
const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// As long as bb8-redis gives each try.
const CONNECT_WITHIN: Duration = Duration::from_secs(1);

pub struct PrimaryPools {
    shared: Arc<SharedConnection>,
    keys: Arc<KeyNames>,
    /// Shards on one primary share its pool, which closes once no shard and no call has it.
    by_shard: Mutex<Vec<Option<Arc<NodePool>>>>,
    /// The shared connection as `run` last saw it.
    last_shared: Mutex<Weak<RedisConnection>>,
}

struct NodePool {
    address: NodeAddress,
    connections: Pool<NodeManager>,
}

impl PrimaryPools {
    pub fn new(shared: Arc<SharedConnection>, keys: Arc<KeyNames>) -> PrimaryPools {
        PrimaryPools { shared, keys, by_shard: Mutex::new(vec![None; SHARDS.into()]), last_shared: Mutex::default() }
    }

    /// Runs a script on a pooled connection.
    pub async fn run(&self, shard: u8, script: ScriptCall) -> Result<Vec<Value>, StoreError> {
        // A primary that has been replaced may go on taking writes. The shared connection is renewed when that happens,
        // and the pools must not stay behind.
        let shared = Arc::downgrade(&self.shared.connection().await?);
        if !std::mem::replace(&mut *self.last_shared.lock(), shared.clone()).ptr_eq(&shared) {
            self.recheck_primary();
        }
        let mut pipeline = redis::pipe();
        pipeline.add_command(script.with_source());
        drop(script);
        let replies =
            self.query::<Vec<Value>>(shard, &pipeline).await?.pop().and_then(|reply| reply.into_sequence().ok());
        let replies = replies.ok_or_else(|| StoreError::in_doubt("a script's reply is not a list"))?;
        if replies.iter().any(is_from_a_replica) {
            self.recheck_primary();
        }
        Ok(replies)
    }

    /// Runs `pipeline` on a pooled connection to the shard's primary, and follows a cluster's redirections.
    ///
    /// The pipeline must be safe to run twice, and only its first command may have keys.
    pub async fn query<T: FromRedisValue>(&self, shard: u8, pipeline: &Pipeline) -> Result<T, StoreError> {
        use ServerErrorKind::{Ask, ClusterDown, Moved, TryAgain};

        let options = &self.shared.options;
        let (deadline, mut retries, mut importing) = (Instant::now() + options.timeout, 0, None);
        loop {
            let is_asking = importing.is_some();
            let pool = match importing.take() {
                Some(pool) => pool,
                None => self.pool_of(shard).await?,
            };
            let connection = pool.connections.get().await.map_err(|_| {
                self.discard(&pool);
                StoreError::in_doubt("no pooled connection to the primary was made within store.timeout")
            })?;
            let error = match send(connection, pipeline, is_asking).await {
                Ok(replies) => return T::from_redis_value(replies).map_err(|error| in_doubt(error.into())),
                Err(error) => error,
            };

            match (error.kind(), redirect_target(options, &error)) {
                (ErrorKind::Server(Moved), Some(target)) => drop(self.pool_at(target, Some(shard))?),
                (ErrorKind::Server(Ask), Some(target)) => importing = Some(self.pool_at(target, None)?),
                (ErrorKind::Server(TryAgain), _) => sleep(RETRY_PAUSE).await,
                (kind, _) => {
                    self.discard(&pool);
                    match kind {
                        _ if error.is_timeout() => return Err(StoreError::timed_out()),
                        ErrorKind::Server(ClusterDown) => sleep(RETRY_PAUSE).await,
                        // Redis may have closed every idle connection, and only using one shows it.
                        _ if is_closed(&error) => {}
                        _ => return Err(in_doubt(error)),
                    }
                }
            }
            retries += 1;
            if retries > MAX_RETRIES || Instant::now() >= deadline {
                return Err(in_doubt(error));
            }
        }
    }

    /// Runs `pipeline` once, on the node that last served the shard. Each command's error or redirection is its reply.
    pub async fn query_each(&self, shard: u8, pipeline: &Pipeline) -> Result<Vec<Value>, StoreError> {
        let pool = self.pool_of(shard).await?;
        let mut connection = pool.connections.get().await.map_err(|_| StoreError::timed_out())?;
        let replies = connection.multiplexed.send_packed_commands(pipeline, 0, pipeline.len()).await;
        replies.map_err(in_doubt).inspect_err(|_| self.discard(&pool))
    }

    /// For a reply that suggests a failover. A cluster needs no such hint, since it redirects.
    pub fn recheck_primary(&self) {
        if !self.shared.options.is_cluster() {
            self.by_shard.lock().fill(None);
        }
    }

    /// The primary is looked up before each new connection, since a pool that was idle may have missed a failover.
    async fn pool_of(&self, shard: u8) -> Result<Arc<NodePool>, StoreError> {
        let known = self.by_shard.lock()[self.position(shard)].clone();
        match known {
            // What the sentinels last said is at hand, and a write must not go to a primary of an earlier term.
            Some(pool) if self.shared.sentinels.is_none() && pool.connections.state().idle_connections > 0 => Ok(pool),
            known => match primary_of(&self.shared, self.keys.prefix(shard)).await {
                Ok(address) => self.pool_at(address, Some(shard)),
                Err(error) => known.ok_or(error),
            },
        }
    }

    /// The pool for a node, which from now on serves `shard`, if one is given.
    fn pool_at(&self, address: NodeAddress, shard: Option<u8>) -> Result<Arc<NodePool>, StoreError> {
        let mut by_shard = self.by_shard.lock();
        let pool = match by_shard.iter().flatten().find(|pool| pool.address == address) {
            Some(pool) => pool.clone(),
            None => Arc::new(self.create(address).map_err(in_doubt)?),
        };
        if let Some(shard) = shard {
            by_shard[self.position(shard)] = Some(pool.clone());
        }
        Ok(pool)
    }

    fn position(&self, shard: u8) -> usize {
        if self.shared.options.is_cluster() { shard.into() } else { 0 }
    }

    fn create(&self, address: NodeAddress) -> RedisResult<NodePool> {
        let options = &self.shared.options;
        let endpoint = options.node(&address)?;
        let library = RedisConnectionManager::new(endpoint.info.clone())?;
        let manager = NodeManager { library, endpoint, response_timeout: options.timeout };
        let connections = Pool::builder()
            // As many as there are shards, so that slow ones cannot hold up the rest.
            .max_size(SHARDS.into())
            .test_on_check_out(false)
            // The manager gives each try to connect one second, so the pool goes on trying for this long.
            .connection_timeout(options.timeout)
            .build_unchecked(manager);
        Ok(NodePool { address, connections })
    }

    fn discard(&self, failed: &Arc<NodePool>) {
        self.by_shard.lock().iter_mut().for_each(|pool| _ = pool.take_if(|pool| Arc::ptr_eq(pool, failed)));
    }
}

/// A node that is importing a slot serves it only to the command that follows `ASKING`.
async fn send(
    mut connection: PooledConnection<'_, NodeManager>,
    pipeline: &Pipeline,
    is_asking: bool,
) -> RedisResult<Value> {
    if is_asking {
        redis::cmd("ASKING").exec_async(&mut *connection).await?;
    }
    Value::Array(connection.multiplexed.send_packed_commands(pipeline, 0, pipeline.len()).await?).extract_error()
}

/// bb8-redis's manager, except where the gateway makes the TLS connection itself.
struct NodeManager {
    library: RedisConnectionManager,
    endpoint: NodeEndpoint,
    response_timeout: Duration,
}

impl ManageConnection for NodeManager {
    type Connection = NodeConnection;
    type Error = RedisError;

    async fn connect(&self) -> RedisResult<NodeConnection> {
        let mut connection = match self.endpoint.tls {
            Some(_) => bounded(CONNECT_WITHIN, self.endpoint.connect(AsyncConnectionConfig::new())).await?,
            None => self.library.connect().await?.into(),
        };
        // By default it gives up on a response after 500 ms, which `WAIT` may outlast.
        connection.multiplexed.set_response_timeout(self.response_timeout);
        Ok(connection)
    }

    async fn is_valid(&self, connection: &mut NodeConnection) -> RedisResult<()> {
        self.library.is_valid(&mut connection.multiplexed).await
    }

    fn has_broken(&self, connection: &mut NodeConnection) -> bool {
        self.library.has_broken(&mut connection.multiplexed)
    }
}

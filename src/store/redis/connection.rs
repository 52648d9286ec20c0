//! Opens a multiplexed connection to a single Redis, to the primary that sentinels name, or to a cluster.

use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, RedisResult, Role, Value,
    aio::ConnectionLike,
    cluster_async::ClusterConnection,
    cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, Slot, SlotAddr},
};

use super::{
    cluster::connect_to_cluster,
    errors::is_cross_slot,
    keys::KeyNames,
    node::{NodeConnection, bounded},
    options::{ConnectOptions, NodeAddress, NodeLayout},
};
use crate::{config::Topology, store::Index};

#[derive(Clone)]
pub enum RedisConnection {
    Node(NodeConnection),
    Cluster(ClusterConnection<NodeConnection>),
}

impl RedisConnection {
    pub async fn send(&mut self, command: &Cmd) -> RedisResult<Value> {
        let reply = match self {
            RedisConnection::Node(node) => node.req_packed_command(command).await?,
            RedisConnection::Cluster(cluster) => cluster.req_packed_command(command).await?,
        };
        match reply {
            Value::ServerError(error) => Err(error.into()),
            reply => Ok(reply),
        }
    }

    /// Sends a command that has no keys to the primary that holds `key`.
    pub async fn send_beside(&mut self, key: &str, command: &Cmd) -> RedisResult<Value> {
        let RedisConnection::Cluster(cluster) = self else { return self.send(command).await };
        let route = SingleNodeRoutingInfo::SpecificNode(Route::with_slot(Slot::for_key(key), SlotAddr::Master));
        cluster.route_command(command.clone(), RoutingInfo::SingleNode(route)).await?.extract_error()
    }
}

/// To the node or the cluster in the URL.
pub async fn connect(options: &ConnectOptions) -> RedisResult<RedisConnection> {
    if options.url.topology == Topology::Single {
        let node = bounded(options.timeout, async {
            let mut node = open_node(options, &options.url.nodes[0]).await?;
            options.set_layout(layout_of(&mut node, options).await?);
            Ok(node)
        });
        let node = node.await?;
        if !options.is_cluster() {
            return Ok(node);
        }
    }
    // A cluster is tried node by node, and a hung node takes a while to give up on.
    bounded(options.timeout * 4, connect_to_cluster(options)).await.map(RedisConnection::Cluster)
}

/// To the node that the sentinels name, unless it knows that it has been replaced.
pub async fn connect_to_primary(options: &ConnectOptions, address: &NodeAddress) -> RedisResult<RedisConnection> {
    bounded(options.timeout, async {
        let mut node = open_node(options, address).await?;
        match node.send(&redis::cmd("ROLE")).await.and_then(|role| Ok(redis::from_redis_value(role)?)) {
            Ok(Role::Replica { .. }) => {
                Err((ErrorKind::Client, "the node that the sentinels name is a replica").into())
            }
            _ => Ok(node),
        }
    })
    .await
}

async fn open_node(options: &ConnectOptions, address: &NodeAddress) -> RedisResult<RedisConnection> {
    let timeouts = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    let node = options.node(address)?.connect(timeouts).await?;
    let mut node = RedisConnection::Node(node);
    // Redis takes a long command from a client that has not logged in for a protocol error, which hides the cause.
    match node.send(&redis::cmd("PING")).await {
        Err(error) if error.code() == Some("NOAUTH") => Err(error),
        _ => Ok(node),
    }
}

/// Tries a script with keys of two shards. Unlike `INFO`, that also reveals a proxy in front of a cluster.
async fn layout_of(node: &mut RedisConnection, options: &ConnectOptions) -> RedisResult<NodeLayout> {
    let names = KeyNames::new(&options.prefix);
    let keys = [0, 1].map(|shard| names.index(shard, Index::Leases));
    match node.send(redis::cmd("EVAL").arg("return 0").arg(keys.len()).arg(&keys)).await {
        Err(error) if is_cross_slot(&error) || matches!(error.code(), Some("CLUSTERDOWN" | "MOVED")) => {}
        Err(error) if error.code().is_none() => return Err(error),
        _ => return Ok(NodeLayout::Whole),
    }
    match node.send(redis::cmd("CLUSTER").arg("SLOTS")).await {
        Ok(_) => Ok(NodeLayout::Cluster),
        Err(error) if error.code() == Some("ERR") => Ok(NodeLayout::Proxied),
        Err(error) => Err(error),
    }
}

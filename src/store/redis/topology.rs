//! Finds the address of a shard's primary.

use redis::{RedisError, RedisResult, Value, cluster_routing::Slot};
use tokio::time::timeout;

use super::{
    connection::RedisConnection,
    errors::in_doubt,
    options::{ConnectOptions, NodeAddress},
    shared::SharedConnection,
};
use crate::store::StoreError;

/// The primary that holds `key`.
pub async fn primary_of(shared: &SharedConnection, key: &str) -> Result<NodeAddress, StoreError> {
    let options = &shared.options;
    match &shared.sentinels {
        Some(sentinels) => Ok(sentinels.primary().await?.0),
        None if !options.is_cluster() => Ok(options.url.nodes[0].clone()),
        None => {
            let (connection, slot) = ((*shared.connection().await?).clone(), Slot::for_key(key));
            let ranges = timeout(options.timeout, cluster_slots(connection, key)).await;
            let ranges = ranges.map_err(|_| StoreError::timed_out())?.map_err(in_doubt)?;
            let (host, port) =
                owner_of(slot, &ranges).ok_or_else(|| StoreError::in_doubt("no node serves the shard"))?;
            Ok(cluster_node(options, &host, port))
        }
    }
}

/// The node that a cluster's `MOVED` or `ASK` names.
pub fn redirect_target(options: &ConnectOptions, error: &RedisError) -> Option<NodeAddress> {
    let (address, _slot) = error.redirect_node().filter(|_| options.is_cluster())?;
    let (host, port) = address.rsplit_once(':')?;
    Some(cluster_node(options, host, port.parse().ok()?))
}

/// A node that announces no host is reached at the first host in the URL.
fn cluster_node(options: &ConnectOptions, host: &str, port: u16) -> NodeAddress {
    let host = if matches!(host, "" | "0.0.0.0" | "::") { &options.url.nodes[0].0 } else { host };
    (host.to_owned(), port)
}

/// Asks the slot's own primary, so that another shard's being down does not matter.
async fn cluster_slots(mut connection: RedisConnection, key: &str) -> RedisResult<Vec<Vec<Value>>> {
    Ok(redis::from_redis_value(connection.send_beside(key, redis::cmd("CLUSTER").arg("SLOTS")).await?)?)
}

/// Each range is `[FIRST, LAST, [HOST, PORT, ..], REPLICAS..]`.
fn owner_of(slot: Slot, ranges: &[Vec<Value>]) -> Option<NodeAddress> {
    ranges.iter().find_map(|range| {
        let [first, last, Value::Array(primary), ..] = &range[..] else { return None };
        let [host, port, ..] = &primary[..] else { return None };
        let number = |value| redis::from_redis_value_ref::<u16>(value).ok();
        let host = redis::from_redis_value_ref::<Option<String>>(host).ok()?.unwrap_or_default();
        let is_owner = (number(first)?..=number(last)?).any(|number| Slot::new(number) == Some(slot));
        is_owner.then_some((host, number(port)?))
    })
}

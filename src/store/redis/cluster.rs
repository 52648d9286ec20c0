//! The cluster client, made to open its connections as [`NodeEndpoint`] does.

use std::time::Duration;

use futures_util::FutureExt;
use redis::{
    AsyncConnectionConfig, IntoConnectionInfo, RedisFuture, RedisResult,
    cluster::ClusterClient,
    cluster_async::{ClusterConnection, Connect},
};
use serde::{Deserialize, Serialize};

use super::{
    node::{NodeConnection, NodeEndpoint, bounded},
    options::{ConnectOptions, login, no_delay},
};
use crate::config::{File, client_tls};

/// [`Connect`] has no `self`, and one process may use two clusters. So these travel as JSON in place of the user's
/// name, which the client passes on untouched. No server is sent that text.
#[derive(Serialize, Deserialize)]
struct NodeSettings {
    user: Option<String>,
    ca_file: Option<Vec<u8>>,
    connect_timeout: Duration,
}

pub async fn connect_to_cluster(options: &ConnectOptions) -> RedisResult<ClusterConnection<NodeConnection>> {
    let nodes = options.url.nodes.iter().map(|node| Ok(options.node(node)?.info));
    let settings = NodeSettings {
        user: options.url.user.as_deref().map(Into::into),
        ca_file: options.ca_file.as_ref().map(|file| file.bytes.clone()),
        connect_timeout: options.timeout / 2,
    };
    let client = ClusterClient::builder(nodes.collect::<RedisResult<Vec<_>>>()?)
        .username(serde_json::to_string(&settings).map_err(std::io::Error::from)?)
        .tcp_settings(no_delay())
        .connection_timeout(settings.connect_timeout)
        .response_timeout(options.timeout)
        .retries(6)
        // Brief, since a batch that meets a half-moved slot holds up the replays behind it.
        .min_retry_wait(1)
        .max_retry_wait(10)
        .build()?;
    client.get_async_generic_connection().await
}

impl Connect for NodeConnection {
    fn connect_with_config<'a, T>(info: T, config: AsyncConnectionConfig) -> RedisFuture<'a, Self>
    where
        T: IntoConnectionInfo + Send + 'a,
    {
        async move {
            let info = info.into_connection_info()?;
            let given = info.redis_settings();
            let NodeSettings { user, ca_file, connect_timeout } =
                serde_json::from_str(given.username().unwrap_or_default()).map_err(std::io::Error::from)?;
            let login = login(user.as_deref(), given.password()).set_db(given.db());
            let tls = ca_file.map(|bytes| client_tls(Some(&File { path: Default::default(), bytes }), None));
            bounded(connect_timeout, NodeEndpoint { info: info.set_redis_settings(login), tls }.connect(config)).await
        }
        .boxed()
    }
}

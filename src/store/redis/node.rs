//! One connection to a Redis node or a sentinel.
//!
//! The library's TLS takes authorities but no verifier, so it refuses a self-signed certificate that is marked as a CA.
//! With a `ca_file`, the gateway therefore makes the TLS connection itself, and hands it to the library.

use std::{io, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::select_ok};
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, Pipeline, RedisError, RedisFuture, RedisResult,
    Value,
    aio::{ConnectionLike, MultiplexedConnection},
};
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::{
    net::{TcpStream, lookup_host},
    time::timeout,
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone)]
pub struct NodeConnection {
    pub multiplexed: MultiplexedConnection,
    /// Does the I/O where the library has no task of its own. Left alone, it would wait for a hung server for ever.
    _task: Option<Arc<AbortOnDropHandle<()>>>,
}

/// Where to connect, as whom, and whom to trust.
pub struct NodeEndpoint {
    pub info: ConnectionInfo,
    /// From `store.ca_file`.
    pub tls: Option<Arc<ClientConfig>>,
}

impl NodeEndpoint {
    /// The caller bounds the wait, since the timeout in `config` holds only where the library connects.
    pub async fn connect(&self, config: AsyncConnectionConfig) -> RedisResult<NodeConnection> {
        let (Some(tls), ConnectionAddr::TcpTls { host, port, .. }) = (&self.tls, self.info.addr()) else {
            let client = Client::open(self.info.clone())?;
            return Ok(client.get_multiplexed_async_connection_with_config(&config).await?.into());
        };
        let stream = connect_tls(host, *port, tls).await?;
        let (multiplexed, io) =
            MultiplexedConnection::new_with_config(self.info.redis_settings(), stream, config).await?;
        Ok(NodeConnection { multiplexed, _task: Some(Arc::new(AbortOnDropHandle::new(tokio::spawn(io)))) })
    }
}

/// Tries all of a name's addresses at once, as the library does.
async fn connect_tls(host: &str, port: u16, tls: &Arc<ClientConfig>) -> io::Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let connect = |address| {
        let name = name.clone();
        async move {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            TlsConnector::from(tls.clone()).connect(name, socket).await
        }
        .boxed()
    };
    let tries: Vec<_> = lookup_host((host, port)).await?.map(connect).collect();
    if tries.is_empty() {
        return Err(io::Error::other("its name has no address"));
    }
    Ok(select_ok(tries).await?.0)
}

pub async fn bounded<T>(limit: Duration, connecting: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    timeout(limit, connecting).await.unwrap_or_else(|_| Err(timed_out()))
}

pub fn timed_out() -> RedisError {
    io::Error::new(io::ErrorKind::TimedOut, "no connection was made within store.timeout").into()
}

impl From<MultiplexedConnection> for NodeConnection {
    fn from(multiplexed: MultiplexedConnection) -> NodeConnection {
        NodeConnection { multiplexed, _task: None }
    }
}

impl ConnectionLike for NodeConnection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        self.multiplexed.req_packed_command(command)
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.multiplexed.req_packed_commands(pipeline, offset, count)
    }

    fn get_db(&self) -> i64 {
        self.multiplexed.get_db()
    }
}

//! What every connection to Redis is made with: the login, the database number, TLS and the timeout. And, since
//! `redis://` does not say, what was found at the URL.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use redis::{
    ConnectionAddr, IntoConnectionInfo, ProtocolVersion, RedisConnectionInfo, RedisResult, io::tcp::TcpSettings,
};
use rustls::ClientConfig;

use super::node::NodeEndpoint;
use crate::config::{self, File, RedisUrl, Topology, client_tls};

/// A host and a port.
pub type NodeAddress = (String, u16);

pub struct ConnectOptions {
    pub url: RedisUrl,
    pub prefix: String,
    pub sentinel_login: RedisConnectionInfo,
    pub ca_file: Option<File>,
    tls: Option<Arc<ClientConfig>>,
    pub timeout: Duration,
    is_layout_known: AtomicBool,
    is_sharded: AtomicBool,
    is_cluster: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum NodeLayout {
    /// One script can reach every shard.
    Whole,
    /// One address serves every shard, but a script must keep to one of them.
    Proxied,
    Cluster,
}

impl ConnectOptions {
    pub fn new(url: &RedisUrl, settings: &config::StoreSettings) -> ConnectOptions {
        let sentinel = settings.sentinel.as_ref();
        let user = sentinel.and_then(|login| login.username.as_deref());
        let ca_file = settings.ca_file.clone().filter(|_| url.tls);
        ConnectOptions {
            url: url.clone(),
            prefix: settings.prefix.clone(),
            sentinel_login: login(user, sentinel.map(|login| &*login.password)),
            tls: ca_file.as_ref().map(|file| client_tls(Some(file), None)),
            ca_file,
            timeout: *settings.timeout,
            is_layout_known: (url.topology != Topology::Single).into(),
            is_sharded: (url.topology == Topology::Cluster).into(),
            is_cluster: (url.topology == Topology::Cluster).into(),
        }
    }

    pub fn set_layout(&self, layout: NodeLayout) {
        self.is_cluster.store(layout == NodeLayout::Cluster, SeqCst);
        self.is_sharded.fetch_or(layout != NodeLayout::Whole, SeqCst);
        self.is_layout_known.store(true, SeqCst);
    }

    pub fn is_layout_known(&self) -> bool {
        self.is_layout_known.load(SeqCst)
    }

    /// Whether one script is known to reach every shard.
    pub fn is_known_whole(&self) -> bool {
        self.is_layout_known() && !self.is_sharded()
    }

    /// Whether a script must keep to one shard. Once true it stays so, since that works on any server.
    pub fn is_sharded(&self) -> bool {
        self.is_sharded.load(SeqCst)
    }

    pub fn is_cluster(&self) -> bool {
        self.is_cluster.load(SeqCst)
    }

    pub fn node(&self, node: &NodeAddress) -> RedisResult<NodeEndpoint> {
        self.endpoint(node, self.node_login().set_db(self.url.database.into()))
    }

    pub fn sentinel(&self, sentinel: &NodeAddress, login: RedisConnectionInfo) -> RedisResult<NodeEndpoint> {
        self.endpoint(sentinel, login.set_protocol(ProtocolVersion::RESP3))
    }

    pub fn node_login(&self) -> RedisConnectionInfo {
        login(self.url.user.as_deref(), self.url.password.as_deref())
    }

    fn endpoint(&self, address: &NodeAddress, login: RedisConnectionInfo) -> RedisResult<NodeEndpoint> {
        let info = self.address(address).into_connection_info()?.set_redis_settings(login).set_tcp_settings(no_delay());
        Ok(NodeEndpoint { info, tls: self.tls.clone() })
    }

    fn address(&self, (host, port): &NodeAddress) -> ConnectionAddr {
        match self.url.tls {
            true => ConnectionAddr::TcpTls { host: host.clone(), port: *port, insecure: false, tls_params: None },
            false => ConnectionAddr::Tcp(host.clone(), *port),
        }
    }
}

pub fn login(user: Option<&str>, password: Option<&str>) -> RedisConnectionInfo {
    // The documented ACL does not allow `CLIENT SETINFO`.
    let mut login = RedisConnectionInfo::default().set_skip_set_lib_name();
    if let Some(user) = user {
        login = login.set_username(user);
    }
    if let Some(password) = password {
        login = login.set_password(password);
    }
    login
}

pub fn no_delay() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

//! Making a connection. Whatever fails here has sent nothing.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use rustix::io::Errno;
use rustls::pki_types::ServerName;
use tokio::{
    net::{TcpStream, lookup_host},
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsConnector;

use crate::{
    config::{Origin, UpstreamSettings, client_tls},
    transport::{Socket, Stream},
};

/// For a server that belongs to no upstream, and so has no `connect_timeout`.
const DEFAULT_LIMIT: Duration = Duration::from_secs(5);

/// The network. The simulation brings its own.
pub trait Connector: Send + Sync {
    fn resolve<'a>(&'a self, origin: &'a Origin) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>>;

    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Stream>>>;

    /// Is handed each connection once it carries plain HTTP, which is where `oncegate verify` injects its faults.
    fn established(&self, stream: Box<dyn Stream>) -> Box<dyn Stream> {
        stream
    }
}

pub struct Tcp {
    sockets: Arc<Semaphore>,
}

impl Tcp {
    pub fn new(max_sockets: usize) -> Tcp {
        Tcp { sockets: Arc::new(Semaphore::new(max_sockets.min(Semaphore::MAX_PERMITS))) }
    }
}

pub fn is_own_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM))
}

impl Connector for Tcp {
    fn resolve<'a>(&'a self, origin: &'a Origin) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>> {
        Box::pin(async move {
            let _slot = self.sockets.try_acquire().map_err(|_| Errno::MFILE)?;
            Ok(lookup_host((origin.host.as_str(), origin.port)).await?.collect())
        })
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let slot = self.sockets.clone().try_acquire_owned().map_err(|_| Errno::MFILE)?;
            Ok(Box::new(Socket::new(TcpStream::connect(address).await?)?.holding(slot)) as _)
        })
    }
}

/// How connections are made: over which network, with what trust, and within what time.
#[derive(Clone)]
pub struct Dialer {
    pub connector: Arc<dyn Connector>,
    /// `None` stands for what the system trusts, which is not loaded until it is needed.
    tls: Option<TlsConnector>,
    limit: Duration,
}

impl Dialer {
    pub fn new(connector: Arc<dyn Connector>) -> Dialer {
        Dialer { connector, tls: None, limit: DEFAULT_LIMIT }
    }

    pub fn for_upstream(settings: &UpstreamSettings, connector: Arc<dyn Connector>) -> Dialer {
        let tls = settings.uses_tls().then(|| client_tls(settings.ca_file.as_ref(), settings.tls.as_ref()).into());
        Dialer { connector, tls, limit: *settings.connect_timeout }
    }

    /// With no `address`, the name is looked up and its addresses are tried in turn.
    pub async fn dial(&self, origin: &Origin, address: Option<SocketAddr>) -> io::Result<Box<dyn Stream>> {
        let connect = async {
            let stream = match address {
                Some(address) => self.connector.connect(address).await?,
                None => self.connect_by_name(origin).await?,
            };
            if !origin.tls {
                return Ok(stream);
            }
            let tls = self.tls.clone().unwrap_or_else(|| client_tls(None, None).into());
            let name = ServerName::try_from(origin.host.clone()).map_err(io::Error::other)?;
            Ok(Box::new(tls.connect(name, stream).await?) as _)
        };
        let stream = timeout(self.limit, connect).await.unwrap_or_else(|_| Err(too_slow()))?;
        Ok(self.connector.established(stream))
    }

    async fn connect_by_name(&self, origin: &Origin) -> io::Result<Box<dyn Stream>> {
        let addresses = self.connector.resolve(origin).await?;
        let share = self.limit / addresses.len().max(1) as u32;
        let mut failure = no_address();
        for address in addresses {
            match timeout(share, self.connector.connect(address)).await.unwrap_or_else(|_| Err(too_slow())) {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}

pub fn too_slow() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "connecting timed out")
}

pub fn no_address() -> io::Error {
    io::Error::other("its name has no address")
}

//! Making a connection. Whatever fails here has sent nothing.

use std::{io, sync::Arc, time::Duration};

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
    config::{File, Origin, client_tls},
    transport::{Socket, Stream},
};

/// The network. The simulation brings its own.
pub trait Connector: Send + Sync {
    fn connect<'a>(&'a self, origin: &'a Origin, limit: Duration) -> BoxFuture<'a, io::Result<Box<dyn Stream>>>;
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
    fn connect<'a>(&'a self, origin: &'a Origin, limit: Duration) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let slot = self.sockets.clone().try_acquire_owned().map_err(|_| Errno::MFILE)?;
            let addresses: Vec<_> = lookup_host((origin.host.as_str(), origin.port)).await?.collect();
            let share = limit / addresses.len().max(1) as u32;
            let mut failure = io::Error::other("its name has no address");
            for address in addresses {
                match timeout(share, TcpStream::connect(address)).await.unwrap_or_else(|_| Err(too_slow())) {
                    Ok(stream) => return Ok(Box::new(Socket::new(stream)?.holding(slot)) as _),
                    Err(error) => failure = error,
                }
            }
            Err(failure)
        })
    }
}

pub struct Dialer {
    pub origin: Origin,
    tls: Option<TlsConnector>,
    limit: Duration,
    connector: Arc<dyn Connector>,
}

impl Dialer {
    pub fn new(origin: &Origin, authority: Option<&File>, limit: Duration, connector: Arc<dyn Connector>) -> Dialer {
        Dialer { origin: origin.clone(), tls: origin.tls.then(|| client_tls(authority, None).into()), limit, connector }
    }

    pub async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let connect = async {
            let stream = self.connector.connect(&self.origin, self.limit).await?;
            let Some(tls) = &self.tls else { return Ok(stream) };
            let name = ServerName::try_from(self.origin.host.clone()).map_err(io::Error::other)?;
            Ok(Box::new(tls.connect(name, stream).await?) as _)
        };
        timeout(self.limit, connect).await.unwrap_or_else(|_| Err(too_slow()))
    }
}

fn too_slow() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "connecting timed out")
}

//! The PROXY protocol's header, in which a load balancer names the client whose bytes it relays.

use std::time::Duration;
use std::{io, net::IpAddr};
use tokio::time::sleep;

use ppp::{v1, v2};
use tokio::io::AsyncReadExt;

use crate::transport::Socket;

const TEXT_PREFIX: &[u8] = b"PROXY ";
/// Enough to tell the versions apart, and no more than the shortest header of either.
pub const PREFIX_LENGTH: usize = v2::PROTOCOL_PREFIX.len();
const MAX_TEXT: usize = 107;
/// Version 2 allows 64 KiB of extensions. Those in use take a few hundred bytes.
const MAX_BINARY: usize = 8 << 10;
/// A peek does not wait for more bytes than have already arrived.
const LOOK_AGAIN: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
pub enum ProxyHeaderError {
    #[error("the connection does not start with a PROXY header")]
    Absent,
    #[error("the PROXY header is malformed")]
    Malformed,
    #[error("the PROXY header is too long")]
    TooLong,
    #[error("the PROXY header did not arrive within limits.header_timeout")]
    Slow,
    #[error("the connection ended within its PROXY header")]
    Cut(#[from] io::Error),
    #[error("only trusted_proxies may send a PROXY header")]
    Untrusted,
}

pub fn starts_header(bytes: &[u8]) -> bool {
    bytes.starts_with(TEXT_PREFIX) || bytes.starts_with(v2::PROTOCOL_PREFIX)
}

/// Whether the connection starts with a header. It takes nothing from the socket.
pub async fn is_next(socket: &Socket) -> io::Result<bool> {
    let mut first = [0; PREFIX_LENGTH];
    loop {
        let length = socket.peek(&mut first).await?;
        let may_become = |prefix: &&[u8]| (1..prefix.len()).contains(&length) && prefix.starts_with(&first[..length]);
        if ![TEXT_PREFIX, v2::PROTOCOL_PREFIX].iter().any(may_become) {
            return Ok(starts_header(&first[..length]));
        }
        sleep(LOOK_AGAIN).await;
    }
}

/// Takes the header from the socket, and not a byte more. `None` if it names no client, as with `LOCAL` and `UNKNOWN`.
pub async fn read(socket: &mut Socket) -> Result<Option<IpAddr>, ProxyHeaderError> {
    let mut header = vec![0; PREFIX_LENGTH];
    socket.read_exact(&mut header).await?;
    if header.starts_with(TEXT_PREFIX) {
        read_text(socket, header).await
    } else if header == v2::PROTOCOL_PREFIX {
        read_binary(socket, header).await
    } else {
        Err(ProxyHeaderError::Absent)
    }
}

async fn read_text(socket: &mut Socket, mut header: Vec<u8>) -> Result<Option<IpAddr>, ProxyHeaderError> {
    while !header.contains(&b'\n') {
        if header.len() >= MAX_TEXT {
            return Err(ProxyHeaderError::TooLong);
        }
        let mut ahead = [0; MAX_TEXT];
        let arrived = socket.peek(&mut ahead[..MAX_TEXT - header.len()]).await?;
        // At the connection's end nothing has arrived, and reading one byte reports that.
        let wanted = memchr::memchr(b'\n', &ahead[..arrived]).map_or(arrived.max(1), |end| end + 1);
        read_more(socket, &mut header, wanted).await?;
    }
    Ok(match v1::Header::try_from(header.as_slice()).map_err(|_| ProxyHeaderError::Malformed)?.addresses {
        v1::Addresses::Tcp4(addresses) => Some(addresses.source_address.into()),
        v1::Addresses::Tcp6(addresses) => Some(addresses.source_address.into()),
        v1::Addresses::Unknown => None,
    })
}

async fn read_binary(socket: &mut Socket, mut header: Vec<u8>) -> Result<Option<IpAddr>, ProxyHeaderError> {
    let mut fields = [0; 4];
    socket.read_exact(&mut fields).await?;
    header.extend(fields);
    let length = usize::from(u16::from_be_bytes([fields[2], fields[3]]));
    if length > MAX_BINARY {
        return Err(ProxyHeaderError::TooLong);
    }
    read_more(socket, &mut header, length).await?;
    let header = v2::Header::try_from(header.as_slice()).map_err(|_| ProxyHeaderError::Malformed)?;
    Ok(match (header.command, header.addresses) {
        (v2::Command::Proxy, v2::Addresses::IPv4(addresses)) => Some(addresses.source_address.into()),
        (v2::Command::Proxy, v2::Addresses::IPv6(addresses)) => Some(addresses.source_address.into()),
        _ => None,
    })
}

async fn read_more(socket: &mut Socket, header: &mut Vec<u8>, count: usize) -> io::Result<()> {
    let start = header.len();
    header.resize(start + count, 0);
    socket.read_exact(&mut header[start..]).await.map(drop)
}

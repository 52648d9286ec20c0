//! Whose word is taken for a client's address, and what becomes of everyone else's forwarding headers.

use crate::transport::remove_forwarding_headers;
use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::config::{Network, is_within};

pub const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The other end of a client's connection.
pub struct Peer {
    pub address: IpAddr,
    /// The address as `X-Forwarded-For` takes it, made once for all of a connection's requests.
    pub(in crate::gateway) header: HeaderValue,
    pub(in crate::gateway) uses_tls: bool,
    is_sender: bool,
}

impl Peer {
    pub fn new(address: IpAddr, uses_tls: bool) -> Arc<Peer> {
        Arc::new(Peer::at(address, uses_tls))
    }

    /// A proxy that relays bytes from someone whom it does not name. The headers are not its own, so none is trusted.
    pub fn relay(address: IpAddr, uses_tls: bool) -> Arc<Peer> {
        Arc::new(Peer { is_sender: false, ..Peer::at(address, uses_tls) })
    }

    fn at(address: IpAddr, uses_tls: bool) -> Peer {
        let address = address.to_canonical();
        let header = address.to_string().try_into().unwrap_or(HeaderValue::from_static("unknown"));
        Peer { address, header, uses_tls, is_sender: true }
    }

    /// The client's address. Where proxies are listed and this is not one, its forwarding headers are removed.
    pub(in crate::gateway) fn resolve_client(&self, headers: &mut HeaderMap, trusted: Option<&[Network]>) -> IpAddr {
        match trusted {
            Some(trusted) if self.is_sender && is_within(trusted, self.address) => {
                return first_untrusted_hop(self.address, headers, trusted);
            }
            Some(_) => remove_forwarding_headers(headers),
            None => {}
        }
        self.address
    }
}

/// Each proxy appends whom it heard from, so the list is true from the right for as long as trusted proxies wrote it.
/// It is split as bytes, so that what a client put on the left cannot spoil the rest of its line.
fn first_untrusted_hop(peer: IpAddr, headers: &HeaderMap, trusted: &[Network]) -> IpAddr {
    let lines = headers.get_all(FORWARDED_FOR).into_iter().rev();
    let hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',')).map(<[u8]>::trim_ascii);
    let mut client = peer;
    for hop in hops.filter(|hop| !hop.is_empty()).map_while(parse_hop) {
        client = hop.to_canonical();
        if !is_within(trusted, client) {
            break;
        }
    }
    client
}

fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?;
    let bare = hop.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(hop);
    bare.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip())).ok()
}

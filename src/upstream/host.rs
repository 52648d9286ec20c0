//! What a server is told of its client: the `Host` and the forwarding headers. And the way back: a `Location` that
//! names the backend must not lead round us.

use crate::transport::remove_forwarding_headers;
use std::{net::SocketAddr, sync::Arc};

use http::{
    HeaderMap, HeaderValue,
    header::{Entry, HOST, LOCATION},
    uri::Authority,
};

use crate::config::{HttpUrl, Origin, UpstreamSettings};

pub struct HostPolicy {
    preserves_host: bool,
    sends_forwarding_headers: bool,
    servers: Vec<Origin>,
}

/// What the client had asked for, where a server is sent its own name instead.
pub struct ChangedHost {
    policy: Arc<HostPolicy>,
    public_host: Option<HeaderValue>,
    is_public_https: bool,
}

impl HostPolicy {
    pub fn new(settings: &UpstreamSettings) -> Arc<HostPolicy> {
        Arc::new(HostPolicy {
            preserves_host: settings.preserve_host.unwrap_or(!settings.uses_tls() && settings.forwarded_headers),
            sends_forwarding_headers: settings.forwarded_headers,
            servers: settings.origins().cloned().collect(),
        })
    }

    /// `None` if the client's `Host` stays. It is boxed to keep the usual request's future small.
    pub fn apply(self: Arc<Self>, request: &mut HeaderMap, server: &Origin) -> Option<Box<ChangedHost>> {
        let changes_host = !(self.preserves_host && request.contains_key(HOST));
        let is_public_https = changes_host && came_over_https(request);
        if !self.sends_forwarding_headers {
            remove_forwarding_headers(request);
        }
        if !changes_host {
            return None;
        }
        let public_host = request.insert(HOST, server.authority.clone());
        Some(Box::new(ChangedHost { policy: self, public_host, is_public_https }))
    }
}

/// Each proxy on the way may have added a scheme. The first is the client's.
fn came_over_https(request: &HeaderMap) -> bool {
    let scheme = request.get("x-forwarded-proto").and_then(|it| it.as_bytes().split(|byte| *byte == b',').next());
    scheme.is_some_and(|scheme| scheme.trim_ascii().eq_ignore_ascii_case(b"https"))
}

impl ChangedHost {
    /// For a request that comes back unsent, and may go to another server.
    pub fn undo(self, request: &mut HeaderMap) {
        if self.is_public_https {
            request.entry("x-forwarded-proto").or_insert(HeaderValue::from_static("https"));
        }
        match self.public_host {
            Some(host) => request.insert(HOST, host),
            None => request.remove(HOST),
        };
    }

    /// `address` is where the answer came from, which a backend may also call itself.
    pub fn rewrite_location(&self, answer: &mut HeaderMap, address: Option<SocketAddr>) {
        let Entry::Occupied(mut locations) = answer.entry(LOCATION) else { return };
        for location in locations.iter_mut() {
            if let Some(public) = self.public_location(location.as_bytes(), address) {
                *location = public;
            }
        }
    }

    /// It works on bytes, since backends put spaces and raw UTF-8 in paths.
    fn public_location(&self, location: &[u8], address: Option<SocketAddr>) -> Option<HeaderValue> {
        let (scheme, rest) = location.split_at(memchr::memmem::find(location, b"//")?);
        let rest = &rest[2..];
        let (authority, path) = rest.split_at(rest.iter().position(|it| b"/?#".contains(it)).unwrap_or(rest.len()));
        let backend_tls = self.policy.servers.first()?.tls;
        let scheme = match scheme.to_ascii_lowercase().as_slice() {
            b"http:" => "http",
            b"https:" => "https",
            b"" if backend_tls => "https",
            b"" => "http",
            _ => return None,
        };
        let named = format!("{scheme}://{}", str::from_utf8(authority).ok()?).parse::<HttpUrl>().ok()?.origin;
        // A backend joins the `Host` that it was sent to whichever scheme it believes in.
        let is_named = |server: &Origin| {
            server.authority.as_bytes().eq_ignore_ascii_case(authority)
                || server.port == named.port && server.host.eq_ignore_ascii_case(&named.host)
        };
        if !(self.policy.servers.iter().any(is_named) || address.is_some() && address == named.address()) {
            return None;
        }
        let host = self.public_host.as_ref().and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let start = match host.filter(|host| !host.as_str().contains('@')) {
            // A plain backend that asks for HTTPS would otherwise redirect in a circle.
            Some(host) if self.is_public_https || named.tls && !backend_tls => format!("https://{host}"),
            Some(host) => format!("http://{host}"),
            // With no host before it, a browser would read this path as another site.
            None if matches!(path, [b'/', b'/' | b'\\' | b'\t', ..]) => "/.".into(),
            None if path.starts_with(b"/") => String::new(),
            None => "/".into(),
        };
        HeaderValue::from_bytes(&[start.as_bytes(), path].concat()).ok()
    }
}

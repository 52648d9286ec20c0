//! A backend's answer, freed of what belongs to its connection.

use http::{Response, StatusCode, Version, response::Parts};
use hyper::body::Incoming;

use super::{Body, strip_hop_by_hop};

/// `release` is called at the end of the body, when its connection can be reused.
pub fn from_backend(mut head: Parts, body: Incoming, release: impl FnOnce() + Send + Sync + 'static) -> Response<Body> {
    if head.status != StatusCode::SWITCHING_PROTOCOLS {
        strip_hop_by_hop(&mut head.headers);
    }
    head.version = Version::HTTP_11;
    Response::from_parts(head, Body::download(body, release))
}

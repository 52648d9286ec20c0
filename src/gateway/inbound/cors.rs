//! CORS for what the gateway protects or answers itself. A stored answer's own headers were for another request.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, header::*, request::Parts};

use super::client_request::{ClientRequest, takes_keys};
use crate::{
    gateway::{ActiveConfig, active_config::RouteState, lookup_url::is_lookup},
    request::IDEMPOTENCY_KEY,
    transport::{Body, has_token},
};

const OWN_HEADERS: &str = "Idempotent-Replayed, Idempotency-Protection, Location, Retry-After, X-Should-Retry";

/// A page's origin, which the `cors` setting lists.
pub struct AllowedOrigin {
    origin: HeaderValue,
    credentials: bool,
}

pub fn allowed_origin(config: &ActiveConfig, head: &Parts) -> Option<AllowedOrigin> {
    let (cors, origin) = (config.settings.cors.as_ref()?, head.headers.get(ORIGIN)?);
    let is_listed = |listed: &String| listed == "*" || listed.as_bytes().eq_ignore_ascii_case(origin.as_bytes());
    cors.origins.iter().any(is_listed).then(|| AllowedOrigin { origin: origin.clone(), credentials: cors.credentials })
}

impl AllowedOrigin {
    /// `None` unless this is the preflight of a protected request or of a lookup.
    pub fn preflight(&self, config: &ActiveConfig, request: &ClientRequest) -> Option<Response<Body>> {
        let asked = &request.head.headers;
        let wanted = asked.get(ACCESS_CONTROL_REQUEST_METHOD).filter(|_| request.head.method == Method::OPTIONS)?;
        let method = Method::from_bytes(wanted.as_bytes()).ok()?;
        let routes = config.routes_for(&method, request.host(), &request.path);
        let is_keyed =
            takes_keys(&method) && has_token(asked, &ACCESS_CONTROL_REQUEST_HEADERS, IDEMPOTENCY_KEY.as_str());
        let protects =
            |route: &&Arc<RouteState>| route.settings.protects(&method) || is_keyed && route.fallback.is_some();
        if !is_lookup(&request.path) && !routes.iter().any(protects) {
            return None;
        }
        let mut answer = Response::new(Body::default());
        *answer.status_mut() = StatusCode::NO_CONTENT;
        let headers = answer.headers_mut();
        self.allow(headers);
        headers.insert(ACCESS_CONTROL_ALLOW_METHODS, wanted.clone());
        headers.extend(
            asked.get(ACCESS_CONTROL_REQUEST_HEADERS).map(|names| (ACCESS_CONTROL_ALLOW_HEADERS, names.clone())),
        );
        headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
        Some(answer)
    }

    pub fn allow(&self, headers: &mut HeaderMap) {
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, self.origin.clone());
        headers.remove(ACCESS_CONTROL_ALLOW_CREDENTIALS);
        headers
            .extend(self.credentials.then_some((ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"))));
        headers.append(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(OWN_HEADERS));
        headers.append(VARY, HeaderValue::from_static("Origin"));
    }
}

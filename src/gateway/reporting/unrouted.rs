//! Makes a gap in the routes visible: a request that asks for protection, and that no route gives any.

use http::Method;
use metrics::counter;

use crate::{
    gateway::{context::RequestContext, inbound::ClientRequest},
    telemetry::metric,
};

const MAX_LOGGED_TEXT: usize = 200;

pub fn report_if_unrouted(context: &mut RequestContext, request: &ClientRequest) {
    let (method, has_route) = (&request.head.method, context.route.settings.path.is_some());
    if has_route
        || !matches!(*method, Method::POST | Method::PATCH)
        || !request.head.headers.contains_key("idempotency-key")
    {
        return;
    }
    context.is_unprotected = true;
    counter!(metric::UNROUTED).increment(1);
    if context.gateway.unrouted_log.is_due() {
        let [host, path] = [request.host(), &request.path].map(|it| &it[..it.floor_char_boundary(MAX_LOGGED_TEXT)]);
        tracing::warn!(%method, host, path, "a request with an Idempotency-Key matches no route, so it is unprotected");
    }
}

//! What a protected request's spans say, by OpenTelemetry's semantic conventions for HTTP and for databases.
//!
//! A query string, a header or a key could be a credential, so no span has one.

use http::{Method, Request, Version};
use opentelemetry::{
    KeyValue,
    trace::{SpanBuilder, SpanKind},
};

use crate::{
    config::{Origin, Route, StoreUrl},
    gateway::{Gateway, errors::RequestResult, inbound::ClientRequest},
    operation::Id,
    request::normalize,
    telemetry::Span,
};

const MAX_PATH: usize = 1024;

pub fn request_span(request: &ClientRequest, route: &Route) -> Span {
    Span::continuing(&request.head.headers, || {
        let (method, pattern) = (&request.head.method, route.path.as_ref().map_or("", |path| &path.text));
        let version = match request.head.version {
            Version::HTTP_10 => "1.0",
            Version::HTTP_2 => "2",
            _ => "1.1",
        };
        SpanBuilder::from_name(format!("{method} {pattern}")).with_kind(SpanKind::Server).with_attributes([
            method_of(method),
            KeyValue::new("http.route", pattern.to_owned()),
            KeyValue::new("url.scheme", scheme(request.peer.uses_tls)),
            KeyValue::new("url.path", shortened(&request.path).to_owned()),
            KeyValue::new("network.protocol.version", version),
            KeyValue::new("client.address", request.client.to_string()),
            KeyValue::new("oncegate.route", route.name.clone()),
        ])
    })
}

pub fn end_request_span(span: &Span, result: RequestResult, status: Option<u16>, operation: Option<Id>) {
    span.record(|| {
        let id = operation.map(|id| KeyValue::new("oncegate.operation.id", id.to_string()));
        id.into_iter().chain([KeyValue::new("oncegate.result", result.name())])
    });
    status.into_iter().for_each(|status| record_status(span, SpanKind::Server, status));
    span.end();
}

/// `step` is `claim`, `wait` or `settle`, each of which may be several calls.
pub fn store_span(parent: &Span, step: &'static str, gateway: &Gateway) -> Span {
    parent.child(|| {
        let system = match gateway.config().settings.store.url {
            StoreUrl::Sqlite(_) => "sqlite",
            StoreUrl::Redis(_) => "redis",
            StoreUrl::Postgres(_) => "postgresql",
            StoreUrl::MySql(_) => "mysql",
        };
        let attributes = [KeyValue::new("db.system.name", system), KeyValue::new("db.operation.name", step)];
        SpanBuilder::from_name(step).with_kind(SpanKind::Client).with_attributes(attributes)
    })
}

/// `earlier` counts the tries before this one.
pub fn attempt_span<B>(parent: &Span, request: &Request<B>, earlier: u32) -> Span {
    parent.child(|| {
        let resends = (earlier > 0).then(|| KeyValue::new("http.request.resend_count", i64::from(earlier)));
        let attributes = [method_of(request.method())].into_iter().chain(resends);
        SpanBuilder::from_name(request.method().to_string()).with_kind(SpanKind::Client).with_attributes(attributes)
    })
}

pub fn record_server<B>(attempt: &Span, server: &Origin, request: &Request<B>) {
    attempt.record(|| {
        let (authority, path) = (server.authority.to_str().unwrap_or_default(), normalize(request.uri().path()));
        [
            KeyValue::new("server.address", server.host.clone()),
            KeyValue::new("server.port", i64::from(server.port)),
            KeyValue::new("url.full", format!("{}://{authority}{}", scheme(server.tls), shortened(&path))),
        ]
    });
}

/// A 4xx is an error of the client's span, and not of the server's.
pub fn record_status(span: &Span, kind: SpanKind, status: u16) {
    span.record(|| [KeyValue::new("http.response.status_code", i64::from(status))]);
    if status >= 500 || (status >= 400 && kind == SpanKind::Client) {
        span.fail(status);
    }
}

fn method_of(method: &Method) -> KeyValue {
    KeyValue::new("http.request.method", method.to_string())
}

fn scheme(uses_tls: bool) -> &'static str {
    if uses_tls { "https" } else { "http" }
}

fn shortened(path: &str) -> &str {
    &path[..path.floor_char_boundary(MAX_PATH)]
}

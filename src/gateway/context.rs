//! What is known about one request as it is served, and the count and log line that it leaves when it ends.

use std::{net::IpAddr, sync::Arc, time::Duration};

use http::{HeaderValue, Method};
use metrics::counter;
use tokio::time::Instant;
use tracing::{Level, field};

use super::{
    ActiveConfig, Gateway,
    active_config::RouteState,
    admit::caller_of,
    errors::{ErrorFormat, RequestResult, Served},
    identify::Identity,
    inbound::ClientRequest,
    reporting::end_request_span,
};
use crate::{
    operation::{Id, Intent, Tag},
    request::is_from_headers,
    resilience::{CallerId, Holding},
    telemetry::{Span, metric},
};

const MAX_LOGGED_TEXT: usize = 200;

pub struct RequestContext {
    pub gateway: Arc<Gateway>,
    /// A request keeps the settings that it began with.
    pub config: Arc<ActiveConfig>,
    pub route: Arc<RouteState>,
    /// The client's address, read through trusted proxies.
    pub client: IpAddr,
    pub caller: CallerId,
    /// The room that the request's head takes, if it needs any.
    pub head: Option<Holding>,
    pub error_format: ErrorFormat,
    pub began: Instant,
    /// How long its body took to arrive, which `timeout` does not count.
    pub upload_time: Duration,
    pub span: Span,
    pub result: RequestResult,
    pub status: Option<u16>,
    operation: Option<(Id, Arc<Intent>)>,
    pub has_guessable_key: bool,
    pub attempt: Option<u32>,
    /// The request went on although the store had failed.
    pub is_unprotected: bool,
    logged: Option<Box<LoggedRequest>>,
}

struct LoggedRequest {
    method: Method,
    path: String,
    /// `X-Request-Id` and `traceparent`.
    headers: [Option<HeaderValue>; 2],
}

impl RequestContext {
    pub fn new(
        gateway: Arc<Gateway>,
        config: Arc<ActiveConfig>,
        route: Arc<RouteState>,
        request: &ClientRequest,
    ) -> RequestContext {
        RequestContext {
            gateway,
            config,
            route,
            client: request.client,
            caller: caller_of(request),
            head: None,
            error_format: ErrorFormat::Problem,
            began: Instant::now(),
            upload_time: Duration::ZERO,
            span: Span::default(),
            result: RequestResult::Served(Served::Passed),
            status: None,
            operation: None,
            attempt: None,
            is_unprotected: false,
            has_guessable_key: false,
            logged: None,
        }
    }

    pub fn serve_as(&mut self, served: Served) {
        self.result = RequestResult::Served(served);
    }

    pub fn log_at_end(&mut self, ClientRequest { head, path, .. }: &ClientRequest) {
        self.logged = tracing::enabled!(Level::INFO).then(|| {
            Box::new(LoggedRequest {
                method: head.method.clone(),
                path: shortened(path).into(),
                headers: ["x-request-id", "traceparent"].map(|name| head.headers.get(name).cloned()),
            })
        });
    }

    pub fn identified(&mut self, identity: &Identity) {
        self.operation = Some((identity.id, identity.intent.clone()));
        self.has_guessable_key = identity.is_guessable;
    }

    /// On an observed route, counts what enforcing would have answered.
    pub fn count_observed(&self, result: RequestResult) {
        counter!(metric::OBSERVED, "route" => self.route.settings.name.clone(), "result" => result.name()).increment(1);
    }
}

/// On drop, so that a request whose client has left is counted too.
impl Drop for RequestContext {
    fn drop(&mut self) {
        let elapsed = self.began.elapsed();
        self.route.metrics.count(self.result, elapsed);
        self.gateway.totals.count(self.result, self.status);
        // An id is a hash of the key and the password, so with both, a guess at the password could be tested. Other
        // lines have the id, so it is the key that is left out, and the id too where the key can be guessed.
        let has_password = self.operation.as_ref().is_some_and(|(_, intent)| intent.summary.has(Tag::BasicAuth));
        let id = self.operation.as_ref().map(|(id, _)| *id).filter(|_| !(has_password && self.has_guessable_key));
        end_request_span(&self.span, self.result, self.status, id);

        let Some(LoggedRequest { method, path, headers: [request_id, traceparent] }) = self.logged.as_deref() else {
            return;
        };
        // A key from anywhere else may be a secret, as a form's CSRF token is.
        let shows_key = is_from_headers(&self.route.settings.key) && !has_password;
        tracing::info!(
            route = self.route.settings.name,
            method = method.as_str(),
            path,
            key = self.operation.as_ref().filter(|_| shows_key).map(|(_, intent)| intent.summary.key.join(",")),
            id = id.map(field::display),
            attempt = self.attempt,
            result = self.result.name(),
            status = self.status,
            ms = elapsed.as_millis() as u64,
            client = %self.client,
            request_id = loggable(request_id),
            traceparent = loggable(traceparent),
            "request"
        );
    }
}

fn loggable(header: &Option<HeaderValue>) -> Option<&str> {
    header.as_ref()?.to_str().ok().map(shortened)
}

pub fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_LOGGED_TEXT)]
}

//! An attempt whose answer is an event stream. Its client reads along, while the attempt records the stream at the
//! backend's own pace.

use std::sync::Arc;

use http::{HeaderMap, Response, header::CONTENT_LENGTH, response::Parts};
use tokio::time::{Instant, sleep_until};

use crate::{
    gateway::{Gateway, active_config::RouteState, replay::stored_answer, reporting::store_span},
    ledger::Claim,
    operation::Outcome,
    telemetry::Span,
    transport::{Body, Recorder},
    upstream::UpstreamPermit,
};

pub struct StreamingAttempt {
    pub(super) gateway: Arc<Gateway>,
    pub(super) route: Arc<RouteState>,
    pub(super) permit: UpstreamPermit,
    /// The end of the route's `timeout`.
    pub(super) deadline: Instant,
    pub(super) request_span: Span,
    pub(super) span: Span,
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) recorder: Recorder,
}

/// With a declared length, the client would see the end before the outcome is stored.
pub(super) fn client_answer(mut head: Parts, playback: Body) -> Response<Body> {
    head.headers.remove(CONTENT_LENGTH);
    Response::from_parts(head, playback)
}

impl StreamingAttempt {
    /// The head has shown that the operation is completed. Only a whole stream is kept with it.
    pub async fn settle(self: Box<Self>, mut claim: Claim) {
        let StreamingAttempt {
            gateway,
            route,
            mut permit,
            deadline,
            request_span,
            span,
            status,
            headers,
            mut recorder,
        } = *self;
        let end_of_grace = deadline + *route.settings.grace;
        let time_is_up = async move {
            sleep_until(deadline).await;
            permit.go_late();
            tokio::select! {
                () = permit.evicted() => {}
                () = sleep_until(end_of_grace) => {}
            }
        };
        let whole = claim.renewing(recorder.record_until(gateway.stop.run_until_cancelled(time_is_up))).await;
        span.end();
        let _span = store_span(&request_span, "settle", &gateway);
        let answer = whole.map(|body| stored_answer(&headers, body, &route.settings));
        claim.settle(Outcome::Completed { status, answer }).await;
        recorder.finish(end_of_grace);
    }
}

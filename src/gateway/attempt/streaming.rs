//! An attempt whose answer is a success that its client reads as it comes: an event stream, or a body that is too large
//! to hold. The operation is completed only if the answer comes whole.

use std::{pin::pin, sync::Arc};

use http::HeaderMap;
use tokio::time::{Instant, timeout_at};

use super::result::cut_off;
use crate::{
    gateway::{
        Gateway,
        active_config::RouteState,
        replay::stored_answer,
        reporting::{report_outcome, store_span},
    },
    ledger::Claim,
    operation::{Outcome, Reason, Record},
    telemetry::Span,
    transport::Recorder,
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

impl StreamingAttempt {
    pub async fn settle(self: Box<Self>, mut claim: Claim) -> Arc<Record> {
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
            permit.allow_eviction();
            _ = timeout_at(deadline, permit.evicted()).await;
            permit.go_late(true);
            _ = timeout_at(end_of_grace, permit.evicted()).await;
        };
        let settle = async |claim: Claim, outcome| {
            report_outcome(&route, claim.id, &outcome, None);
            let _span = store_span(&request_span, "settle", &gateway);
            claim.settle(outcome).await
        };
        let outcome = {
            let mut ended = pin!(gateway.stop.run_until_cancelled(async {
                let body = recorder.record_until(time_is_up).await;
                let is_whole = body.is_some() || recorder.pass_on_the_rest(end_of_grace).await;
                is_whole.then(|| body.map(|body| stored_answer(&headers, body, &route.settings)))
            }));
            let ended = match claim.renewing(timeout_at(end_of_grace, &mut ended)).await {
                Ok(ended) => ended,
                // Its client reads on. If it ends whole after all, that is a late success.
                Err(_) => tokio::join!(settle(claim.clone(), cut_off(status, Reason::UpstreamTimeout)), ended).1,
            };
            match ended {
                Some(Some(answer)) => Outcome::Completed { status, answer },
                Some(None) => cut_off(status, Reason::UpstreamNoAnswer),
                None => cut_off(status, Reason::GatewayStopped),
            }
        };
        span.end();
        let is_whole = matches!(outcome, Outcome::Completed { .. });
        let record = settle(claim, outcome).await;
        if is_whole {
            gateway.stop.run_until_cancelled(recorder.finish()).await;
        }
        record
    }
}

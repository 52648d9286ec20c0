//! An attempt from the queue. It has no client, so it makes one try and listens through `timeout` and `grace`.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use http::header::RETRY_AFTER;

use super::{Attempt, AttemptResult, exchange::Received};
use crate::{
    config::{Reading, Route},
    gateway::stored_answer,
    ledger::Claim,
    operation::{Record, RefusalResponse, Sequel},
    resilience::retry_after,
};

/// A longer `Retry-After` is more likely a mistake than a plan.
const LONGEST_PAUSE: Duration = Duration::from_hours(24);

impl Attempt {
    /// Settles the claim, and gives the record as it then stands, with the backend's status if there was one.
    pub async fn deliver(mut self, mut claim: Claim) -> (Arc<Record>, Option<u16>) {
        let route = self.route.clone();
        let deliveries = claim.record().ticket.as_ref().map_or(0, |ticket| ticket.deliveries);
        let pause = route.settings.retry.backoff().pause(deliveries.saturating_sub(1), fastrand::f64());
        claim.follow_with(Sequel::Again(pause));
        self.add_headers(claim.id);
        self.is_late = true;
        let result = loop {
            let mut exchange = match self.send(&mut claim).await {
                Ok(exchange) => exchange,
                Err(unsent) => break unsent,
            };
            match claim.renewing(self.receive(&mut exchange, self.deadline + *route.settings.grace)).await {
                Received::NotSent { stale: true } => {}
                Received::Stream(answer) => {
                    claim.count_sent();
                    let status = answer.status().as_u16();
                    let (_, streaming) = self.begin_stream(*answer);
                    return (streaming.settle(claim).await, Some(status));
                }
                received => break self.result_of(exchange, received, &mut claim).await,
            }
        };
        drop(self);
        claim.follow_with(sequel(&result, &route.settings, pause));
        let outcome = result.reported_outcome(&route, claim.id);
        let status =
            if let AttemptResult::Answered { answer, .. } = result { Some(answer.status().as_u16()) } else { None };
        (claim.settle(outcome).await, status)
    }
}

fn sequel(result: &AttemptResult, route: &Route, pause: Duration) -> Sequel {
    let AttemptResult::Answered { answer, body, classification } = result else { return Sequel::Again(pause) };
    if classification.reading == Reading::Failed && !classification.counts_as_retry {
        let body = body.clone().ok().filter(|body| body.len() <= *route.max_response);
        let stored = body.map(|body| stored_answer(answer.headers(), body, route));
        return Sequel::Refused(RefusalResponse { status: answer.status().as_u16(), answer: stored });
    }
    let asked_for = answer.headers().get(RETRY_AFTER).and_then(|it| retry_after(it.to_str().ok()?, SystemTime::now()));
    Sequel::Again(pause.max(asked_for.unwrap_or_default().min(LONGEST_PAUSE)))
}

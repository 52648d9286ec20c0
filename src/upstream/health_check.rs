//! Asks one server for `health.path`, again and again.

use std::{sync::Arc, time::Duration};

use http::Request;
use tokio::time::{MissedTickBehavior, interval};

use super::{Pool, endpoint::Endpoint};
use crate::config::HttpUrl;

/// A check may take as long as `every`, within these limits.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(5);
/// The body is read only so that the server sees an orderly close.
const MAX_BODY: usize = 64 << 10;

pub async fn keep_checking(endpoint: Arc<Endpoint>, pool: Arc<Pool>, url: HttpUrl, every: Duration) {
    let (mut ticks, limit) = (interval(every), every.clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let answer = pool.fetch(&url, Request::default(), limit, MAX_BODY).await;
        endpoint.report_check(answer.and_then(|answer| match answer.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("its health check answered {status}")),
        }));
    }
}

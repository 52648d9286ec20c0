//! Requests counted by how they ended.

use std::{
    collections::BTreeMap,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use metrics::{Counter, Histogram, counter, histogram};

use super::code::RequestResult;
use crate::telemetry::metric;

/// A route's metrics. Each handle is made once, since finding one by name costs more than the rest of counting, and on
/// first use, so that an idle route has no series.
pub struct RouteMetrics {
    route: String,
    requests: [OnceLock<Counter>; RequestResult::COUNT],
    latency: OnceLock<Histogram>,
}

impl RouteMetrics {
    pub fn new(route: &str) -> RouteMetrics {
        RouteMetrics { route: route.into(), requests: [const { OnceLock::new() }; _], latency: OnceLock::new() }
    }

    pub fn count(&self, result: RequestResult, elapsed: Duration) {
        let counter = || counter!(metric::REQUESTS, "route" => self.route.clone(), "result" => result.name());
        self.requests[result.index()].get_or_init(counter).increment(1);
        self.latency.get_or_init(|| histogram!(metric::REQUEST_TIME, "route" => self.route.clone())).record(elapsed);
    }
}

/// The same counts over all routes, in a form that the console can read back.
pub struct RequestTotals([AtomicU64; RequestResult::COUNT]);

impl Default for RequestTotals {
    fn default() -> RequestTotals {
        RequestTotals([const { AtomicU64::new(0) }; _])
    }
}

impl RequestTotals {
    pub fn count(&self, result: RequestResult) {
        self.0[result.index()].fetch_add(1, Relaxed);
    }

    pub fn read(&self) -> BTreeMap<&'static str, u64> {
        let counts = RequestResult::all().map(|result| (result.name(), self.0[result.index()].load(Relaxed)));
        counts.filter(|(_, count)| *count > 0).collect()
    }
}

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

use crate::{
    gateway::errors::{RequestResult, Served},
    telemetry::metric,
};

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
pub struct RequestTotals {
    /// A request is in only one of the two, so it costs one addition and no reading sees half of it.
    backend_errors: [AtomicU64; RequestResult::COUNT],
    others: [AtomicU64; RequestResult::COUNT],
}

impl Default for RequestTotals {
    fn default() -> RequestTotals {
        RequestTotals { backend_errors: [const { AtomicU64::new(0) }; _], others: [const { AtomicU64::new(0) }; _] }
    }
}

impl RequestTotals {
    pub fn count(&self, result: RequestResult, status: Option<u16>) {
        let is_backend_error = status >= Some(500)
            && matches!(
                result,
                RequestResult::Served(Served::Forwarded | Served::NoKey | Served::Passed | Served::DuplicateObserved)
            );
        let counts = if is_backend_error { &self.backend_errors } else { &self.others };
        counts[result.index()].fetch_add(1, Relaxed);
    }

    /// For each result that has any: its requests, and how many of them the backend answered with a 5xx.
    pub fn read(&self) -> BTreeMap<&'static str, (u64, u64)> {
        let counts = RequestResult::all().map(|result| {
            let errors = self.backend_errors[result.index()].load(Relaxed);
            (result.name(), (errors + self.others[result.index()].load(Relaxed), errors))
        });
        counts.filter(|(_, (requests, _))| *requests > 0).collect()
    }
}

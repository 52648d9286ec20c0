//! `/metrics`. Levels that change with every request are read here, so that no request pays to publish them.

use metrics::{Gauge, counter, gauge};
use metrics_exporter_prometheus::PrometheusHandle;
use parking_lot::Mutex;

use super::response::{self, AdminResponse};
use crate::{
    gateway::Gateway,
    resilience::BreakerState,
    telemetry::metric,
    upstream::{ServerState, UpstreamStatus},
};

pub struct MetricsExporter {
    handle: PrometheusHandle,
    /// The upstreams' gauges, as of the last scrape.
    published: Mutex<Vec<Gauge>>,
}

impl MetricsExporter {
    pub fn new(handle: PrometheusHandle) -> MetricsExporter {
        MetricsExporter { handle, published: Mutex::default() }
    }

    pub fn upkeep(&self) {
        self.handle.run_upkeep();
    }

    pub fn scrape(&self, gateway: &Gateway) -> AdminResponse {
        let mut published = self.published.lock();
        // The exporter cannot drop a series. A breaker that a reload removed while open must not alert for ever.
        published.drain(..).for_each(|gauge| gauge.set(f64::NAN));
        let upstreams = gateway.upstreams();
        for upstream in &upstreams {
            let levels = [
                (metric::BREAKER, upstream.breaker.map(level)),
                (metric::BUDGET, upstream.retry_budget_remaining),
                (metric::IN_FLIGHT, Some(upstream.in_flight as u64)),
                (metric::LATE, Some(upstream.late as u64)),
            ];
            for (name, level) in levels {
                let Some(level) = level else { continue };
                let gauge = gauge!(name, "upstream" => upstream.name.clone());
                gauge.set(level as f64);
                published.push(gauge);
            }
        }
        gauge!(metric::BUFFERED).set(gateway.buffers.held() as f64);
        gauge!(metric::WAITERS).set(gateway.waiters.held() as f64);
        gauge!(metric::UNWRITTEN).set(gateway.ledger.unwritten.len() as f64);
        let servers = metric::render_once(|| upstreams.iter().for_each(publish_servers));
        response::of_type("text/plain; version=0.0.4; charset=utf-8", self.handle.render() + &servers)
    }
}

/// Servers come and go with reloads and lookups, so their series last for one scrape.
fn publish_servers(upstream: &UpstreamStatus) {
    for server in &upstream.servers {
        let address = server.address.map(|address| address.to_string()).unwrap_or_default();
        let labels = [("upstream", upstream.name.clone()), ("server", server.url.clone()), ("address", address)];
        gauge!(metric::SERVER_UP, &labels).set(u8::from(server.state == ServerState::Healthy));
        gauge!(metric::SERVER_IN_FLIGHT, &labels).set(server.in_flight as f64);
        counter!(metric::SERVER_REQUESTS, &labels).absolute(server.requests);
    }
}

fn level(breaker: BreakerState) -> u64 {
    match breaker {
        BreakerState::Closed => 0,
        BreakerState::HalfOpen => 1,
        BreakerState::Open => 2,
    }
}

//! One server of an upstream, at one address: how busy it is, and how it has fared. It lasts through reloads.

use std::{io, net::SocketAddr, sync::Arc};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::health::{CheckStatus, EjectionCause, EndpointHealth, ServerState};
use crate::{
    config::Origin,
    telemetry::{Throttle, causes},
};

pub struct Endpoint {
    upstream: String,
    pub origin: Origin,
    /// `None` until its name has been resolved. Meanwhile each new connection looks the name up.
    pub address: Option<SocketAddr>,
    state: Mutex<EndpointState>,
    log: Throttle,
}

#[derive(Default)]
struct EndpointState {
    health: EndpointHealth,
    has_checks: bool,
    in_flight: usize,
    requests: u64,
}

#[derive(Clone, serde::Serialize)]
pub struct ServerStatus {
    pub url: String,
    pub address: Option<SocketAddr>,
    pub state: ServerState,
    pub in_flight: usize,
    pub requests: u64,
}

/// One request's place at a server, given up when it is dropped.
pub struct EndpointPermit {
    pub endpoint: Arc<Endpoint>,
    is_trial: bool,
    /// The only server is used whatever its state, so its ejection is not worth a log line.
    is_alone: bool,
    is_reported: bool,
}

impl Endpoint {
    pub fn new(upstream: &str, origin: &Origin, address: Option<SocketAddr>) -> Arc<Endpoint> {
        let (upstream, origin) = (upstream.into(), origin.clone());
        Arc::new(Endpoint { upstream, origin, address, state: Mutex::default(), log: Throttle::default() })
    }

    /// Lower is better.
    pub fn rank(&self, now: Instant) -> ((CheckStatus, Option<EjectionCause>), usize) {
        let state = self.state.lock();
        (state.health.rank(now), state.in_flight)
    }

    pub fn admit(self: &Arc<Self>, is_alone: bool) -> EndpointPermit {
        let mut state = self.state.lock();
        state.in_flight += 1;
        let is_trial = state.health.begin_request(Instant::now);
        EndpointPermit { endpoint: self.clone(), is_trial, is_alone, is_reported: false }
    }

    pub fn set_has_checks(&self, has_checks: bool) {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.has_checks, has_checks) != has_checks {
            state.health.reset_checks(has_checks);
        }
    }

    pub fn report_check(&self, result: Result<(), String>) {
        // A check can end just after a reload has turned checks off, and nothing would undo its verdict.
        let changed = self.update(|state| state.has_checks.then(|| state.health.checked(result.is_ok())));
        self.log_change(changed, result.err().as_deref().unwrap_or_default());
    }

    pub fn status(&self) -> ServerStatus {
        let EndpointState { health, in_flight, requests, .. } = &*self.state.lock();
        let (url, address) = (self.origin.to_string(), self.address);
        ServerStatus { url, address, state: health.state(), in_flight: *in_flight, requests: *requests }
    }

    /// Gives the states before and after.
    fn update<T>(&self, change: impl FnOnce(&mut EndpointState) -> T) -> [ServerState; 2] {
        let mut state = self.state.lock();
        let before = state.health.state();
        change(&mut state);
        [before, state.health.state()]
    }

    fn log_change(&self, [before, after]: [ServerState; 2], cause: &str) {
        let is_out = |state| !matches!(state, ServerState::Healthy | ServerState::Unchecked);
        if !is_out(before) && is_out(after) && self.log.is_due() {
            let (server, address) = (self.origin.to_string(), self.address.map(|address| address.to_string()));
            tracing::warn!(upstream = self.upstream, server, address, cause, "a server is unhealthy");
        }
    }
}

impl EndpointPermit {
    /// A connection from the pool proves nothing, since a server that is stopping may keep those open.
    pub fn report_connected(&self, is_new: bool) {
        let mut state = self.endpoint.state.lock();
        state.requests += 1;
        if is_new {
            state.health.connected();
        }
    }

    pub fn report_not_connected(self, error: &io::Error) {
        let changed = self.endpoint.update(|state| state.health.not_connected(Instant::now()));
        if !self.is_alone {
            self.endpoint.log_change(changed, &causes(error));
        }
    }

    /// Only the first report counts, as for the breaker.
    pub fn report(&mut self, is_healthy: bool) {
        if std::mem::replace(&mut self.is_reported, true) {
            return;
        }
        if is_healthy {
            return self.endpoint.state.lock().health.succeeded(self.is_trial);
        }
        let changed = self.endpoint.update(|state| state.health.failed(Instant::now()));
        if !self.is_alone {
            self.endpoint.log_change(changed, "several requests in a row have failed");
        }
    }
}

impl Drop for EndpointPermit {
    fn drop(&mut self) {
        self.endpoint.state.lock().in_flight -= 1;
    }
}

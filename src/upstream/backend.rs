//! One backend, as this gateway process sees it.

use std::{io, sync::Arc};

use metrics::{Histogram, histogram};
use tokio::time::{Instant, timeout_at};

use super::{
    Connector, PooledConnection,
    admission::{Admission, UpstreamPermit, UpstreamStatus},
    balancer::{Balancer, ChosenServer},
    dial::{Dialer, is_own_shortage, no_address, too_slow},
    host::HostPolicy,
};
use crate::{
    config,
    resilience::{TryResult, boxed},
    telemetry::{Throttle, causes, metric},
};

pub struct Upstream {
    pub settings: config::UpstreamSettings,
    pub admission: Arc<Admission>,
    pub latency: Histogram,
    pub(super) dialer: Dialer,
    balancer: Arc<Balancer>,
    host_policy: Arc<HostPolicy>,
    failure_log: Throttle,
}

pub enum NotConnected {
    Unreachable,
    /// The gateway ran out of something, which says nothing of the backend.
    OwnShortage,
}

impl Upstream {
    /// `old` is the upstream of that name before a reload. If they have a server in common, its state carries over.
    pub fn new(
        name: &str,
        settings: &config::UpstreamSettings,
        connector: Arc<dyn Connector>,
        old: Option<&Arc<Upstream>>,
    ) -> Upstream {
        let old = old.filter(|old| settings.origins().any(|origin| old.settings.has_server(origin)));
        let admission = old.map_or_else(|| Arc::new(Admission::new(name)), |old| old.admission.clone());
        admission.configure(settings);
        let dialer = Dialer::for_upstream(settings, connector);
        Upstream {
            settings: settings.clone(),
            admission,
            latency: histogram!(metric::UPSTREAM_TIME, "upstream" => name.to_owned()),
            balancer: Balancer::configure(name, settings, &dialer, old.map(|old| old.balancer.clone())),
            dialer,
            host_policy: HostPolicy::new(settings),
            failure_log: Throttle::default(),
        }
    }

    pub fn status(&self) -> UpstreamStatus {
        self.admission.status(self.balancer.status())
    }

    /// Connects to the best server that will have it. The breaker hears of a failure only if none would.
    pub async fn connect(
        &self,
        deadline: Instant,
        permit: &mut UpstreamPermit,
    ) -> Result<PooledConnection, NotConnected> {
        match self.connect_to_any(deadline, permit).await {
            Ok(connection) => {
                permit.report_connected();
                Ok(connection.with_host_policy(self.host_policy.clone()))
            }
            Err(error) if is_own_shortage(&error) => {
                if self.failure_log.is_due() {
                    tracing::warn!(
                        upstream = self.admission.name,
                        cause = causes(&error),
                        "the gateway has no socket to spare"
                    );
                }
                Err(NotConnected::OwnShortage)
            }
            Err(error) => {
                self.log_failure(&error);
                permit.report_result(TryResult::Unreachable);
                Err(NotConnected::Unreachable)
            }
        }
    }

    /// It has no request to send, so moving on to another server can never repeat one.
    async fn connect_to_any(&self, deadline: Instant, permit: &mut UpstreamPermit) -> io::Result<PooledConnection> {
        let (mut tried, mut failure) = (Vec::new(), None);
        // The last try's server still counts as busy for the first choice, so that a retry prefers another.
        let mut previous = permit.server.take();
        while let Some(ChosenServer { permit: server, pool, is_last }) = self.balancer.choose(&tried) {
            drop(previous.take());
            let (connected, is_new) = match pool.reuse() {
                Some(connection) => (Ok(connection), false),
                None => {
                    // A server that never answers must leave time for the others.
                    let spared = if is_last { Default::default() } else { (deadline - Instant::now()) / 2 };
                    let connected = boxed(|| timeout_at(deadline - spared, pool.connect_anew())).await;
                    (connected.unwrap_or_else(|_| Err(too_slow())), true)
                }
            };
            match connected {
                Ok(connection) => {
                    server.report_connected(is_new);
                    permit.server = Some(server);
                    return Ok(connection);
                }
                Err(error) if is_own_shortage(&error) => return Err(error),
                Err(error) => {
                    tried.push(server.endpoint.clone());
                    server.report_not_connected(&error);
                    self.balancer.resolve_soon();
                    failure = Some(error);
                }
            }
            if Instant::now() >= deadline {
                break;
            }
        }
        Err(failure.unwrap_or_else(no_address))
    }

    pub fn log_failure(&self, error: &dyn std::error::Error) {
        if self.failure_log.is_due() {
            tracing::warn!(upstream = self.admission.name, cause = causes(error), "the upstream gave no answer");
        }
    }
}

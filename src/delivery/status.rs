//! How each queue stands on this gateway, and what keeps it from being delivered.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use serde::Serialize;

use super::job::requester_for;
use crate::{
    config::{Mode, QueueSettings},
    gateway::Gateway,
    operation::QueueId,
    resilience::Refusal,
    upstream::Upstream,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    #[error("`store copy` has moved them to another store, or has yet to finish")]
    Moved,
    #[error("no route has this name; give it to the route that is to deliver them")]
    RouteGone,
    #[error("their route does not enforce")]
    NotEnforcing,
    #[error("the store has lost records, and they are held until `oncegate ops accept-loss`")]
    Held,
    #[error("their upstream's breaker is open")]
    BreakerOpen,
    #[error("they go one at a time until one completes")]
    Slowed,
}

pub struct Destination {
    pub upstream: Arc<Upstream>,
    pub concurrency: usize,
}

/// The counts are `None` until the queue has first been counted.
#[derive(Serialize)]
pub struct QueueStatus {
    route: String,
    depth: Option<u64>,
    oldest_seconds: Option<u64>,
    undelivered: Option<u64>,
    obstacle: Option<Obstacle>,
}

/// A route that has lost only its `queue` setting still delivers what it accepted.
pub fn destination(gateway: &Gateway, name: &str) -> Result<Destination, Obstacle> {
    let (config, ledger) = (gateway.config(), &gateway.ledger);
    match config.route_of_queue(name) {
        _ if ledger.queue.has_moved() => Err(Obstacle::Moved),
        None => Err(Obstacle::RouteGone),
        Some(route) if route.settings.mode != Mode::Enforce => Err(Obstacle::NotEnforcing),
        Some(route) if ledger.losses.hold_in_force().covers(route.settings.is_exempt_from_hold()) => {
            Err(Obstacle::Held)
        }
        Some(route) => {
            let concurrency =
                route.settings.queue.as_ref().map_or(QueueSettings::default().concurrency, |it| it.concurrency);
            Ok(Destination {
                upstream: route.upstream.clone().ok_or(Obstacle::RouteGone)?,
                concurrency: concurrency as usize,
            })
        }
    }
}

/// As of the last survey, so it asks nothing of the store and works while that is down.
pub fn statuses(gateway: &Gateway) -> Vec<QueueStatus> {
    let status = |name: &str| {
        let queue = QueueId::of(name);
        let local = gateway.ledger.queue.local(queue);
        let counts = *local.counts.borrow();
        let obstacle =
            match destination(gateway, name).map(|it| it.upstream.admission.takes_delivery(requester_for(queue))) {
                Err(obstacle) => Some(obstacle),
                Ok(Err(Refusal::CircuitOpen(_))) => Some(Obstacle::BreakerOpen),
                Ok(_) => local.is_slowed.load(Relaxed).then_some(Obstacle::Slowed),
            };
        QueueStatus {
            route: name.into(),
            depth: counts.map(|it| it.open),
            oldest_seconds: counts.map(|it| it.oldest.map_or(0, |at| gateway.ledger.now().since(at).as_secs())),
            undelivered: counts.map(|it| it.undelivered),
            obstacle,
        }
    };
    gateway.ledger.queue.directory().names().map(status).collect()
}

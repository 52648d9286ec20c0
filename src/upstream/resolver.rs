//! Follows the addresses of one server's name, so that no request waits for a lookup.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{Connector, dial::no_address};
use crate::{
    config::Origin,
    telemetry::{Throttle, causes},
};

const RESOLVE_EVERY: Duration = Duration::from_secs(5);
/// However often `wanted` is notified.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const MAX_ADDRESSES: usize = 256;

/// Calls `found` after each lookup that gives an address, so a failed lookup leaves the last ones in use.
pub async fn keep_resolving(
    origin: Origin,
    connector: Arc<dyn Connector>,
    wanted: Arc<Notify>,
    found: impl Fn(Vec<SocketAddr>),
) {
    let failure_log = Throttle::default();
    loop {
        let is_wanted = wanted.notified();
        match connector.resolve(&origin).await.and_then(|all| (!all.is_empty()).then_some(all).ok_or_else(no_address)) {
            Ok(mut addresses) => {
                // Name servers rotate their answers.
                addresses.sort();
                addresses.dedup();
                addresses.truncate(MAX_ADDRESSES);
                found(addresses);
            }
            Err(error) if failure_log.is_due() => {
                tracing::warn!(server = %origin, cause = causes(&error), "a server's name cannot be resolved");
            }
            Err(_) => {}
        }
        sleep(SHORTEST_PAUSE).await;
        _ = timeout(RESOLVE_EVERY - SHORTEST_PAUSE, is_wanted).await;
    }
}

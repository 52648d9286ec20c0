//! A connection's place among those allowed, and the signals that ask it to close.

use metrics::Gauge;
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

use crate::resilience::Holding;

/// It goes with the socket, which an upgrade takes from its first task.
pub struct ConnectionPermit {
    pub place: Holding,
    _tracked: TaskTrackerToken,
    open: Gauge,
}

#[derive(Clone, Default)]
pub struct Shutdown {
    /// Ends accepting, and asks each connection to close once its requests are answered.
    pub graceful: CancellationToken,
    /// Ends the connections that are closing.
    pub forced: CancellationToken,
}

impl ConnectionPermit {
    pub fn new(place: Holding, tracked: TaskTrackerToken, open: Gauge) -> ConnectionPermit {
        open.increment(1);
        ConnectionPermit { place, _tracked: tracked, open }
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.open.decrement(1);
    }
}

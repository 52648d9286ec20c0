//! Readiness, for load balancers and orchestrators, and `oncegate_store_up`, which means the same as `/readyz/store`.

use std::time::Duration;

use metrics::gauge;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use super::{
    error::AdminError,
    response::{self, AdminResponse},
};
use crate::{
    config::{Mode, Route},
    gateway::Gateway,
    telemetry::{Throttle, metric},
};

const CHECK_STORE_EVERY: Duration = Duration::from_secs(3);

pub fn readiness(gateway: &Gateway) -> Result<AdminResponse, AdminError> {
    if gateway.is_draining() { Err(AdminError::Draining) } else { Ok(response::text("ready\n")) }
}

pub async fn store_readiness(gateway: &Gateway, check: &StoreCheck) -> Result<AdminResponse, AdminError> {
    readiness(gateway)?;
    match check.passes(gateway).await {
        _ if is_held(gateway) => Err(AdminError::StoreLost),
        true => readiness(gateway),
        false => Err(AdminError::NotWritable),
    }
}

fn is_held(gateway: &Gateway) -> bool {
    let is_exempt = |route: &Route| route.is_exempt_from_hold() || route.mode != Mode::Enforce;
    gateway.ledger.losses.hold_in_force().covers(gateway.config().settings.routes.iter().all(is_exempt))
}

/// Keeps the gauge up to date while nobody asks. Never ends.
pub async fn watch_store(gateway: &Gateway, check: &StoreCheck) {
    loop {
        check.passes(gateway).await;
        sleep(CHECK_STORE_EVERY).await;
    }
}

/// One check at a time, however many ask: the call needs no token, and each check writes to the store.
#[derive(Default)]
pub struct StoreCheck {
    last: Mutex<Option<StoreCheckResult>>,
    /// Apart from `last`, which is locked for as long as a hung store keeps a check waiting.
    writable: parking_lot::Mutex<Option<bool>>,
    failure_log: Throttle,
}

struct StoreCheckResult {
    began: Instant,
    ended: Instant,
    passed: bool,
}

impl StoreCheck {
    /// Whether the store took the last trial write, if one has ended.
    pub fn was_writable(&self) -> Option<bool> {
        *self.writable.lock()
    }

    async fn passes(&self, gateway: &Gateway) -> bool {
        let ledger = &gateway.ledger;
        let room = gateway.config().settings.routes.iter().map(|route| *route.max_response).max().unwrap_or(0);
        self.share(async {
            let failure = ledger.entries.check_writable(room).await.err();
            *self.writable.lock() = Some(failure.is_none());
            if let Some(failure) = failure.as_ref().filter(|_| self.failure_log.is_due()) {
                tracing::error!(cause = &*failure.cause, cure = failure.cure(), "a claim would not succeed");
            }
            let passed = failure.is_none() && ledger.losses.check().await.is_ok() && !is_held(gateway);
            gauge!(metric::STORE_UP).set(u8::from(passed));
            passed
        })
        .await
    }

    /// A pass counts only for those who asked before the check began, so it is never stale. A failure also counts for
    /// those who asked while it ran, so a hung store keeps nobody waiting twice.
    async fn share(&self, check: impl Future<Output = bool>) -> bool {
        let asked = Instant::now();
        let mut last = self.last.lock().await;
        if let Some(last) = last.as_ref().filter(|last| asked < if last.passed { last.began } else { last.ended }) {
            return last.passed;
        }
        let began = Instant::now();
        let passed = check.await;
        *last = Some(StoreCheckResult { began, ended: Instant::now(), passed });
        passed
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, time::Duration};

    use futures_util::future::join_all;
    use tokio::time::sleep;

    use super::StoreCheck;

    /// Callers arrive at `arrivals`, in ms. A check takes 100 ms, and the nth has the nth of `results`.
    async fn answers_and_checks(arrivals: &[u64], results: &[bool]) -> (Vec<bool>, usize) {
        let (shared, checks) = (StoreCheck::default(), Cell::new(0));
        let check = async || {
            sleep(Duration::from_millis(100)).await;
            results[checks.replace(checks.get() + 1)]
        };
        let ask = async |arrival: &u64| {
            sleep(Duration::from_millis(*arrival)).await;
            shared.share(check()).await
        };
        (join_all(arrivals.iter().map(ask)).await, checks.get())
    }

    #[tokio::test(start_paused = true)]
    async fn those_who_ask_during_a_passing_check_share_the_next_one() {
        assert_eq!(answers_and_checks(&[0, 10, 20, 30], &[true, true]).await, (vec![true; 4], 2));
        assert_eq!(answers_and_checks(&[0, 10, 20], &[true, false]).await, (vec![true, false, false], 2));
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_is_shared_only_with_those_who_waited_for_it() {
        assert_eq!(answers_and_checks(&[0, 10, 101], &[false, true]).await, (vec![false, false, true], 2));
    }
}

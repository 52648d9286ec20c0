//! What is known of one server's health, from the requests that it was sent and from its checks. It does no I/O.

use std::time::Duration;

use tokio::time::Instant;

/// Fewer than the breaker's default, so that one bad server is ejected before it opens the breaker for all.
const FAILURES_TO_EJECT: u32 = 3;
const FAILED_CHECKS_TO_LEAVE: u32 = 2;
const FIRST_EJECTION: Duration = Duration::from_secs(1);
const LONGEST_EJECTION: Duration = Duration::from_secs(8);

#[derive(Default)]
pub struct EndpointHealth {
    checks: CheckStatus,
    failed_checks: u32,
    failures: u32,
    ejection: Option<Ejection>,
}

/// From best to worst.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum CheckStatus {
    /// Also where there are no checks.
    #[default]
    Passing,
    Awaited,
    Failing,
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum EjectionCause {
    Failures,
    Unreachable,
}

struct Ejection {
    cause: EjectionCause,
    period: Duration,
    until: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerState {
    Healthy,
    Unchecked,
    Unhealthy,
    Unreachable,
    Failing,
    /// No longer in the settings or among its name's addresses, but still at work on requests.
    Draining,
}

impl EndpointHealth {
    /// Lower is better. A server whose ejection has run out competes again, for one trial request.
    pub fn rank(&self, now: Instant) -> (CheckStatus, Option<EjectionCause>) {
        (self.checks, self.ejection.as_ref().filter(|it| now < it.until).map(|it| it.cause))
    }

    pub fn state(&self) -> ServerState {
        match (self.checks, self.ejection.as_ref().map(|it| it.cause)) {
            (CheckStatus::Failing, _) => ServerState::Unhealthy,
            (_, Some(EjectionCause::Unreachable)) => ServerState::Unreachable,
            (_, Some(EjectionCause::Failures)) => ServerState::Failing,
            (CheckStatus::Awaited, None) => ServerState::Unchecked,
            (CheckStatus::Passing, None) => ServerState::Healthy,
        }
    }

    /// True if the request is a trial. The ejection is renewed first, so that only one request takes the risk.
    pub fn begin_request(&mut self, now: impl FnOnce() -> Instant) -> bool {
        let Some(ejection) = &mut self.ejection else { return false };
        let now = now();
        if now >= ejection.until {
            ejection.period = LONGEST_EJECTION.min(ejection.period * 2);
            ejection.until = now + ejection.period;
        }
        true
    }

    pub fn connected(&mut self) {
        self.ejection.take_if(|it| it.cause == EjectionCause::Unreachable);
    }

    pub fn not_connected(&mut self, now: Instant) {
        self.eject(EjectionCause::Unreachable, now);
    }

    /// Only a trial ends an ejection, since a server that is stopping still answers what it took earlier.
    pub fn succeeded(&mut self, is_trial: bool) {
        self.failures = 0;
        self.ejection.take_if(|_| is_trial);
    }

    pub fn failed(&mut self, now: Instant) {
        self.failures = self.failures.saturating_add(1);
        if self.failures >= FAILURES_TO_EJECT && self.ejection.is_none() {
            self.eject(EjectionCause::Failures, now);
        }
    }

    fn eject(&mut self, cause: EjectionCause, now: Instant) {
        let first = Ejection { cause, period: FIRST_EJECTION, until: now };
        let ejection = self.ejection.get_or_insert(first);
        // Counted from now, because a connection may have taken the whole period to fail.
        (ejection.cause, ejection.until) = (cause, now + ejection.period);
    }

    /// When checks are turned on or off.
    pub fn reset_checks(&mut self, has_checks: bool) {
        self.checks = if has_checks { CheckStatus::Awaited } else { CheckStatus::Passing };
        self.failed_checks = 0;
    }

    pub fn checked(&mut self, has_passed: bool) {
        if has_passed {
            (self.checks, self.failed_checks, self.ejection) = (CheckStatus::Passing, 0, None);
            return;
        }
        self.failed_checks = self.failed_checks.saturating_add(1);
        if self.checks == CheckStatus::Awaited || self.failed_checks >= FAILED_CHECKS_TO_LEAVE {
            self.checks = CheckStatus::Failing;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ejected_server_gets_one_trial_after_each_growing_pause() {
        let (mut health, mut now) = (EndpointHealth::default(), Instant::now());
        health.not_connected(now);
        for seconds in [1, 2, 4, 8, 8] {
            now += Duration::from_secs(seconds);
            assert!(health.rank(now - Duration::from_millis(1)).1.is_some() && health.rank(now).1.is_none());
            assert!(health.begin_request(|| now) && health.rank(now).1.is_some());
            health.not_connected(now);
        }
        health.succeeded(false);
        assert_eq!(health.state(), ServerState::Unreachable);
        health.connected();
        assert_eq!(health.state(), ServerState::Healthy);
    }

    #[test]
    fn only_failures_in_a_row_eject_and_a_connection_does_not_disprove_them() {
        let (mut health, now) = (EndpointHealth::default(), Instant::now());
        (0..2).for_each(|_| health.failed(now));
        health.succeeded(false);
        (0..2).for_each(|_| health.failed(now));
        assert_eq!(health.state(), ServerState::Healthy);
        health.failed(now);
        health.connected();
        assert_eq!(health.state(), ServerState::Failing);
        health.succeeded(true);
        assert_eq!(health.state(), ServerState::Healthy);
    }

    #[test]
    fn one_failed_check_is_forgiven_unless_none_has_passed() {
        let mut health = EndpointHealth::default();
        health.reset_checks(true);
        let is_healthy = [false, true, false, true, false, false].map(|has_passed| {
            health.checked(has_passed);
            health.state() == ServerState::Healthy
        });
        assert_eq!(is_healthy, [false, true, true, true, true, false]);
    }
}

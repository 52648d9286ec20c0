//! Admission to one upstream: the breaker, the retry budget, `max_in_flight`, and the pool of late attempts.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use metrics::{Counter, counter};
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::endpoint::{EndpointPermit, ServerStatus};
use crate::{
    config,
    resilience::{
        Breaker, BreakerPermit, BreakerState, Budget, CallerPermit, Capacity, Holders, Need, Refusal, Requester,
        STALLED_AFTER, TryResult,
    },
    telemetry::metric,
};

const POLL_FOR_PLACE: Duration = Duration::from_millis(50);

pub struct Admission {
    pub name: String,
    /// Requests that hold a place while their bodies stream. Those that stall give way.
    pub uploads: Arc<Holders>,
    state: Mutex<AdmissionState>,
    clients_retries: Counter,
    own_retries: Counter,
}

#[derive(Default)]
struct AdmissionState {
    max_in_flight: usize,
    breaker: Option<Breaker>,
    budget: Option<Budget>,
    in_flight: usize,
    /// In order of arrival. Cancelling a token evicts its attempt.
    late: BTreeMap<u64, CancellationToken>,
    ever_late: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum AttemptKind {
    First,
    Retry,
    /// `mode: observe`, which stops nothing.
    Observed,
}

#[derive(Clone, serde::Serialize)]
pub struct UpstreamStatus {
    pub name: String,
    pub breaker: Option<BreakerState>,
    pub retry_budget_remaining: Option<u64>,
    pub in_flight: usize,
    pub late: usize,
    pub max_in_flight: usize,
    pub servers: Vec<ServerStatus>,
}

/// One request's place at the upstream, given up when it is dropped.
pub struct UpstreamPermit {
    admission: Arc<Admission>,
    kind: AttemptKind,
    requester: Requester,
    _caller: Option<CallerPermit>,
    /// Until the breaker has heard how the current try went.
    breaker_permit: Option<BreakerPermit>,
    late_as: Option<(u64, CancellationToken)>,
    /// The server of the current try, once it has a connection.
    pub(super) server: Option<EndpointPermit>,
}

/// By tokio's clock, which the simulation controls.
fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

impl Admission {
    pub fn new(name: &str) -> Admission {
        let retries = |by: &'static str| counter!(metric::RETRIES, "upstream" => name.to_owned(), "by" => by);
        Admission {
            name: name.into(),
            uploads: Arc::default(),
            state: Mutex::default(),
            clients_retries: retries("client"),
            own_retries: retries("gateway"),
        }
    }

    /// Keeps what is in flight, and what the breaker and the budget have seen.
    pub fn configure(&self, settings: &config::UpstreamSettings) {
        let state = &mut *self.state.lock();
        let (breaker, budget) = (state.breaker.take(), state.budget.take());
        state.max_in_flight = settings.max_in_flight as usize;
        state.breaker = settings.breaker.as_ref().map(|it| match breaker {
            Some(breaker) => breaker.reconfigured(it.failures, *it.open_for),
            None => Breaker::new(it.failures, *it.open_for),
        });
        let new_budget =
            settings.retry_budget.as_ref().map(|it| Budget::new(it.ratio, it.min_per_second, *it.window, now()));
        state.budget = new_budget.map(|new| budget.into_iter().fold(new, Budget::after));
    }

    pub fn capacity(&self, requester: Requester) -> Capacity {
        let (mut state, now) = (self.state.lock(), now());
        let has_place = state.in_flight < state.max_in_flight
            || self.is_mostly_uploads(&state)
            || self.uploads.can_evict(Need::Place, now);
        let place = if has_place { Ok(()) } else { Err(Refusal::Overloaded) };
        let [first_attempt, retry] =
            [AttemptKind::First, AttemptKind::Retry].map(|kind| state.check(kind, requester, now).and(place));
        Capacity { first_attempt, retry }
    }

    /// Where uploads have filled the upstream, waits until any that trickle count as stalled. An upstream that is full
    /// of attempts keeps no one waiting, since a queue would only add to an overload.
    pub async fn wait_for_place(&self, at_most: Duration) {
        let must_wait = || {
            let state = self.state.lock();
            state.in_flight >= state.max_in_flight
                && self.is_mostly_uploads(&state)
                && !self.uploads.can_evict(Need::Place, now())
        };
        let mut patience = at_most.min(STALLED_AFTER + 2 * POLL_FOR_PLACE);
        while patience >= POLL_FOR_PLACE && must_wait() {
            patience -= POLL_FOR_PLACE;
            sleep(POLL_FOR_PLACE).await;
        }
    }

    fn is_mostly_uploads(&self, state: &AdmissionState) -> bool {
        2 * self.uploads.count() >= state.max_in_flight
    }

    pub fn admit(
        self: &Arc<Self>,
        kind: AttemptKind,
        requester: Requester,
        mut caller: Option<CallerPermit>,
    ) -> Result<UpstreamPermit, Refusal> {
        let (mut state, now) = (self.state.lock(), now());
        state.check(kind, requester, now)?;
        let is_full = kind != AttemptKind::Observed && state.in_flight >= state.max_in_flight;
        if is_full && !self.uploads.evict(Need::Place, now) {
            return Err(Refusal::Overloaded);
        }
        let breaker_permit = state.breaker_permit(kind, requester, now)?;
        state.in_flight += 1;
        if kind == AttemptKind::Retry {
            state.budget.iter_mut().for_each(|budget| budget.count_retry(now));
            self.clients_retries.increment(1);
        } else {
            state.budget.iter_mut().for_each(|budget| budget.count_first_attempt(now));
        }
        caller.iter_mut().for_each(CallerPermit::spend);
        Ok(UpstreamPermit {
            admission: self.clone(),
            kind,
            requester,
            _caller: caller,
            breaker_permit,
            late_as: None,
            server: None,
        })
    }

    pub(super) fn status(&self, servers: Vec<ServerStatus>) -> UpstreamStatus {
        let mut state = self.state.lock();
        UpstreamStatus {
            name: self.name.clone(),
            breaker: state.breaker.as_ref().map(|breaker| breaker.state(now())),
            retry_budget_remaining: state.budget.as_mut().map(|budget| budget.remaining(now())),
            in_flight: state.in_flight,
            late: state.late.len(),
            max_in_flight: state.max_in_flight,
            servers,
        }
    }
}

impl AdmissionState {
    fn check(&mut self, kind: AttemptKind, requester: Requester, now: Instant) -> Result<(), Refusal> {
        if kind == AttemptKind::Observed {
            return Ok(());
        }
        if let Some(wait) = self.breaker.as_ref().and_then(|breaker| breaker.refuses_for(requester, now)) {
            return Err(Refusal::CircuitOpen(wait));
        }
        if let (AttemptKind::Retry, Some(budget)) = (kind, &mut self.budget)
            && budget.remaining(now) == 0
        {
            return Err(Refusal::BudgetExhausted(budget.refills_in()));
        }
        Ok(())
    }

    fn breaker_permit(
        &mut self,
        kind: AttemptKind,
        requester: Requester,
        now: Instant,
    ) -> Result<Option<BreakerPermit>, Refusal> {
        let breaker = self.breaker.as_mut().filter(|_| kind != AttemptKind::Observed);
        breaker.map(|breaker| breaker.admit(requester, now)).transpose().map_err(Refusal::CircuitOpen)
    }
}

impl UpstreamPermit {
    pub fn report(&mut self, healthy: bool) {
        self.server.iter_mut().for_each(|server| server.report(healthy));
        self.report_result(if healthy { TryResult::Healthy } else { TryResult::Failed });
    }

    /// Only the first report of a try counts, so a late answer never moves the breaker.
    pub(super) fn report_result(&mut self, result: TryResult) {
        if let Some(breaker_permit) = self.breaker_permit.take()
            && let Some(breaker) = &mut self.admission.state.lock().breaker
        {
            breaker.report(breaker_permit, result, now());
        }
    }

    pub(super) fn report_connected(&self) {
        self.if_probe(Breaker::report_connected);
    }

    pub fn is_probe(&self) -> bool {
        self.breaker_permit.as_ref().is_some_and(|permit| permit.is_probe)
    }

    /// If this try is the breaker's probe, others no longer wait for it.
    pub fn release_probe(&self) {
        self.if_probe(Breaker::release_probe);
    }

    fn if_probe(&self, tell: fn(&mut Breaker, &BreakerPermit)) {
        if let Some(breaker_permit) = self.breaker_permit.as_ref().filter(|permit| permit.is_probe)
            && let Some(breaker) = &mut self.admission.state.lock().breaker
        {
            tell(breaker, breaker_permit);
        }
    }

    /// Spends budget on a retry of the gateway's own. Ask before the pause, so that a refusal costs no time.
    pub fn book_retry(&mut self) -> bool {
        let (mut state, now) = (self.admission.state.lock(), now());
        let is_allowed = state.check(AttemptKind::Retry, self.requester, now).is_ok();
        if is_allowed {
            state.budget.iter_mut().for_each(|budget| budget.count_retry(now));
            self.admission.own_retries.increment(1);
        }
        is_allowed
    }

    /// Ask after the pause, during which the breaker may have opened.
    pub fn begin_retry(&mut self) -> bool {
        self.admission
            .state
            .lock()
            .breaker_permit(self.kind, self.requester, now())
            .map(|breaker_permit| self.breaker_permit = breaker_permit)
            .is_ok()
    }

    /// Moves to the pool of late attempts, and evicts the oldest if that is full.
    pub fn go_late(&mut self) {
        let mut state = self.admission.state.lock();
        if state.late.len() >= state.max_in_flight {
            state.late.pop_first().into_iter().for_each(|(_, eviction)| eviction.cancel());
        }
        state.in_flight -= 1;
        state.ever_late += 1;
        let (number, eviction) = self.late_as.insert((state.ever_late, CancellationToken::new())).clone();
        state.late.insert(number, eviction);
    }

    /// Ends when later arrivals have pushed this attempt out of the late pool.
    pub fn evicted(&self) -> impl Future<Output = ()> + use<> {
        let eviction = self.late_as.as_ref().map(|(_, eviction)| eviction.clone());
        async move {
            match eviction {
                Some(eviction) => eviction.cancelled().await,
                None => std::future::pending().await,
            }
        }
    }
}

impl Drop for UpstreamPermit {
    fn drop(&mut self) {
        self.release_probe();
        let mut state = self.admission.state.lock();
        match &self.late_as {
            Some((number, _)) => drop(state.late.remove(number)),
            None => state.in_flight -= 1,
        }
    }
}

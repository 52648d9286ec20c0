//! What one run is like. Each draws its own settings and its own mix of faults, since a fault that is always present
//! hides the bugs that need a calm stretch.

use std::time::Duration;

use super::{
    callers::{Callers, KeyKind},
    journal::TOKENS,
    queue::QueuedRoute,
};
use crate::config::{Config, Source};

#[derive(Clone, Debug)]
pub struct Scenario {
    pub gateways: usize,
    /// How many addresses the backend's name has. A lookup may miss some, or all.
    pub servers: u8,
    pub keys: usize,
    /// How many tokens the clients have. With more than one, a retry may come with another.
    pub tokens: usize,
    pub callers: Callers,
    pub clients: usize,
    pub operators: usize,
    /// Operators free keys without looking at the backend.
    pub is_careless: bool,
    /// An operator amends, reopens and erases completed operations.
    pub corrects: bool,
    /// The backend gives some errors, and a maintenance page, with a 200.
    pub hides_errors: bool,
    pub reconciles: bool,
    pub announces: bool,
    pub caches: bool,
    /// The store's entries are compressed and encrypted.
    pub seals: bool,
    pub queue: Option<QueuedRoute>,
    /// A setting that gives up a part of the promise.
    pub waiver: Option<Waiver>,
    /// What befalls the store, once.
    pub loss: Option<LossKind>,
    /// The settings hold the route after a loss: with `on_loss: hold`, or by default.
    pub holds: bool,
    pub reads_first_sent: bool,
    /// How many state directories the gateways have between them.
    pub state_dirs: usize,
    /// As all stores but SQLite can.
    pub can_fail_over: bool,
    /// The store can write a claim and its guard in one step, as Redis does outside a cluster.
    pub takes_companions: bool,
    /// The chance of a fault at each opportunity.
    pub store_faults: f64,
    pub process_faults: f64,
    pub backend_faults: f64,
    pub grace: Duration,
    settings: String,
}

#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum LossKind {
    Emptied,
    RolledBack,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
pub enum Waiver {
    #[strum(serialize = "mode: observe")]
    Observe,
    #[strum(serialize = "on_store_error: forward")]
    Forward,
    #[strum(serialize = "on_unknown: retry")]
    RetryUnknown,
}

pub fn one_of<T, const N: usize>(choices: [T; N]) -> T {
    fastrand::choice(choices).unwrap()
}

pub fn up_to(longest: Duration) -> Duration {
    Duration::from_millis(fastrand::u64(..=longest.as_millis() as u64))
}

impl Scenario {
    pub fn draw() -> Scenario {
        let (grace, reconciles, announces) = (one_of([0, 2, 4]), one_of([true, false]), one_of([true, false, false]));
        let hides_errors = fastrand::bool();
        let loss = (fastrand::u8(..4) == 0).then(|| one_of([LossKind::Emptied, LossKind::RolledBack]));
        let reads_first_sent = fastrand::u8(..4) < if loss.is_some() { 2 } else { 1 };
        let waivers = [Waiver::Observe, Waiver::Forward, Waiver::Forward, Waiver::RetryUnknown, Waiver::RetryUnknown];
        let (seals, waiver) = (fastrand::u8(..4) == 0, (fastrand::u8(..4) == 0).then(|| one_of(waivers)));
        let may_queue = waiver.is_none_or(|waiver| waiver == Waiver::RetryUnknown);
        let queue = (may_queue && fastrand::u8(..4) == 0).then(QueuedRoute::draw);
        let upstream = one_of(["", "", "max_in_flight: 1", "breaker: {failures: 1, open_for: 1s}", NO_BUDGET]);
        let (tokens, callers) = (one_of([1, 1, 2, TOKENS - 1]), Callers::draw());
        let key = if callers.key_kind == KeyKind::Natural { "query:order" } else { "header:Idempotency-Key" };
        let route = [
            format!("key: '{key}', scope: auto, caller_guard: {}", tokens > 1 || fastrand::bool()),
            format!("timeout: {}, wait: {}", one_of(["500ms", "2s", "6s"]), one_of(["0s", "2s"])),
            format!("grace: {grace}s, retry: {{when: {}, base: 400ms}}", one_of(["not_sent", "[not_sent, 503]"])),
            format!("labels: [header:X-Key], on_wait_failed: {}", one_of(["refuse", "run"])),
            format!("outcomes: [{}]", if hides_errors { OUTCOMES } else { "" }),
            format!("first_sent: {}", if reads_first_sent { "header:X-First-Sent" } else { "false" }),
            format!("reconcile: {}", if reconciles { RECONCILE } else { "false" }),
            waiver.map_or("", <&str>::from).into(),
        ];
        let is_exempt = reads_first_sent || waiver == Some(Waiver::Forward);
        let (on_loss, holds) =
            one_of([("hold", true), ("continue", false), ("null", !is_exempt), ("null", !is_exempt)]);
        let sealing = if seals { SEALING } else { "" };
        let settings = [
            format!("store: {{url: 'sqlite:unused', timeout: 200ms, lease: 1s, on_loss: {on_loss}, {sealing}}}")
                .as_str(),
            &format!("upstreams: {{default: {{url: 'http://backend', {upstream}}}}}"),
            &format!("defaults: {{{}}}", route.join(", ")),
            if announces { "events: {url: 'http://backend/events', secret: whsec_c2VjcmV0, audit: true}" } else { "" },
        ]
        .join("\n");
        Scenario {
            gateways: fastrand::usize(2..=3),
            servers: one_of([1, 3]),
            keys: fastrand::usize(if queue.is_some() { 1..=6 } else { 1..=2 }),
            tokens,
            callers,
            clients: fastrand::usize(2..=4),
            operators: fastrand::usize(0..=2),
            is_careless: one_of([true, false, false]),
            corrects: loss.is_none() && one_of([true, false]),
            hides_errors,
            reconciles,
            announces,
            caches: one_of([true, false, false]),
            seals,
            queue,
            waiver,
            loss,
            holds,
            reads_first_sent,
            state_dirs: one_of([0, 1, 3]),
            can_fail_over: one_of([true, true, false]),
            takes_companions: fastrand::bool(),
            store_faults: one_of([0.0, 0.05, 0.3]),
            process_faults: one_of([0.0, 0.1, 0.4]),
            backend_faults: one_of([0.2, 0.6, 0.9]),
            grace: Duration::from_secs(grace),
            settings,
        }
    }

    pub fn config(&self, gateway: usize) -> Config {
        let routes = self.queue.as_ref().map(|queue| queue.settings(gateway)).unwrap_or_default();
        Source::default().parse(&format!("{}\n{routes}", self.settings), &|_| None).unwrap()
    }
}

/// The key is `testing::codec`'s key 0.
const SEALING: &str = "compress: true, encryption_keys: AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
const NO_BUDGET: &str = "retry_budget: {ratio: 0, min_per_second: 0.1}";
const RECONCILE: &str =
    "{url: 'http://backend/probe/{header:X-Key}', after: 200ms, applied: 200, not_applied: 404, replay: true}";
const OUTCOMES: &str = "{when: {status: 200, 'json:/error': locked}, as: server_error}, \
    {when: {status: 200, 'json:/error': {exists: true}}, as: unknown}";

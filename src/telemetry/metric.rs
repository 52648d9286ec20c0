//! Every metric's name and meaning. No label holds a key or a raw path.

use metrics::{counter, describe_counter, describe_gauge, describe_histogram};
use metrics_exporter_prometheus::{BuildError, PrometheusBuilder, PrometheusHandle};

macro_rules! declare {
    ($($describe:ident $constant:ident = $name:literal, $help:literal;)+) => {
        $(pub const $constant: &str = $name;)+

        fn describe_all() {
            $($describe!($name, $help);)+
        }
    };
}

declare! {
    describe_counter REQUESTS = "oncegate_requests_total", "Requests, by route and result.";
    describe_counter OBSERVED = "oncegate_observed_total", "What enforcing would have answered, on observed routes.";
    describe_counter UNROUTED = "oncegate_unrouted_keys_total", "Requests with an Idempotency-Key and no route.";
    describe_counter RETRIES = "oncegate_retries_total", "Retries admitted, by the client or by the gateway.";
    describe_counter STORE_ERRORS = "oncegate_store_errors_total", "Calls to the store that failed or timed out.";
    describe_counter DAMAGED = "oncegate_damaged_records_total", "Reads that met a damaged or unreadable entry.";
    describe_counter STORE_LOSSES = "oncegate_store_losses_total", "Losses of records that this gateway recorded.";
    describe_counter CONFLICTS = "oncegate_late_answer_conflicts_total", "Successes that came after a later attempt.";
    describe_counter EXPIRED_UNKNOWN = "oncegate_expired_unknown_total", "Unknown operations that expired unresolved.";
    describe_counter DELIVERIES = "oncegate_queue_deliveries_total", "Deliveries, by route and the state they led to.";
    describe_counter QUEUE_DROPPED = "oncegate_queue_dropped_total", "Undelivered requests that are kept no longer.";
    describe_gauge QUEUE_DEPTH = "oncegate_queue_depth", "A route's requests that are accepted and not yet settled.";
    describe_gauge QUEUE_OLDEST = "oncegate_queue_oldest_seconds", "How long ago the oldest of those was accepted.";
    describe_gauge QUEUE_UNDELIVERED = "oncegate_queue_undelivered", "A route's requests that failed, and are kept.";
    describe_counter RECONCILIATIONS = "oncegate_reconciliations_total", "Reconciliation probes, by result.";
    describe_counter EVENTS = "oncegate_events_total", "Event deliveries, by result.";
    describe_counter RELOADS = "oncegate_reloads_total", "Reloads of the settings, by result.";
    describe_counter LOG_LINES_DROPPED = "oncegate_log_lines_dropped_total", "Lines lost to a blocked log.";
    describe_histogram REQUEST_TIME = "oncegate_request_duration_seconds", "From a request's head to its answer's.";
    describe_histogram UPSTREAM_TIME = "oncegate_upstream_duration_seconds", "From sending to the answer's head.";
    describe_histogram STORE_TIME = "oncegate_store_duration_seconds", "Calls to the store, by kind.";
    describe_gauge UNKNOWN = "oncegate_unknown_operations", "Unknown operations in the store.";
    describe_gauge OLDEST_UNKNOWN = "oncegate_oldest_unknown_age_seconds", "How long the oldest has been unknown.";
    describe_gauge EVENT_BACKLOG = "oncegate_event_backlog", "Events in the store that await delivery.";
    describe_gauge STORE_UP = "oncegate_store_up", "1 if a claim would succeed, by a trial write every 3 s.";
    describe_gauge UNWRITTEN = "oncegate_unwritten_outcomes", "Outcomes that this gateway is still trying to store.";
    describe_gauge BREAKER = "oncegate_breaker_state", "0 closed, 1 half open, 2 open.";
    describe_gauge BUDGET = "oncegate_retry_budget_remaining", "Retries that the budget would admit now.";
    describe_gauge IN_FLIGHT = "oncegate_in_flight", "Requests that await an answer.";
    describe_gauge LATE = "oncegate_late_attempts", "Attempts past their timeout that await a late answer.";
    describe_gauge SERVER_UP = "oncegate_server_up", "1 if an upstream's server is healthy.";
    describe_gauge SERVER_IN_FLIGHT = "oncegate_server_in_flight", "Requests that await a server's answer, late or not.";
    describe_counter SERVER_REQUESTS = "oncegate_server_requests_total", "Requests given a connection to a server.";
    describe_gauge WAITERS = "oncegate_waiters", "Duplicates and lookups that are waiting for a running operation.";
    describe_gauge BUFFERED = "oncegate_buffered_bytes", "Bodies held in memory.";
    describe_gauge CONNECTIONS = "oncegate_connections", "Open client connections.";
}

const SECONDS: &[f64] =
    &[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];

/// The text of what `record` records, which is then forgotten. The installed exporter can never drop a series.
pub fn render_once(record: impl FnOnce()) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        describe_all();
        record();
    });
    recorder.handle().render()
}

/// The caller must run the handle's upkeep, which folds samples into buckets.
pub fn install() -> Result<PrometheusHandle, BuildError> {
    let handle = PrometheusBuilder::new().set_buckets(SECONDS)?.install_recorder()?;
    describe_all();
    // An alert on a rare counter's increase needs to have seen it at zero.
    for name in [UNROUTED, STORE_ERRORS, STORE_LOSSES, DAMAGED, CONFLICTS, EXPIRED_UNKNOWN, LOG_LINES_DROPPED] {
        counter!(name).absolute(0);
    }
    let results: [(_, &[_]); 3] = [
        (RECONCILIATIONS, &["completed", "not_run", "inconclusive"]),
        (EVENTS, &["delivered", "refused", "dropped"]),
        (RELOADS, &["applied", "refused"]),
    ];
    for (name, results) in results {
        results.iter().for_each(|result| counter!(name, "result" => *result).absolute(0));
    }
    Ok(handle)
}

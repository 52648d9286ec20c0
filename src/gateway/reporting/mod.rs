//! What requests leave for operators to see: counts, spans, and a warning about gaps in the routes.

mod metrics;
mod spans;
mod unrouted;

pub use self::{
    metrics::{RequestTotals, RouteMetrics},
    spans::{attempt_span, end_request_span, record_server, record_status, request_span, store_span},
    unrouted::report_if_unrouted,
};

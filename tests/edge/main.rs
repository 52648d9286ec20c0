//! The gateway between real load balancers and real backends, through the real binary.

#[path = "../support/mod.rs"]
mod support;

mod balancing;
mod client_addresses;
mod codings;
mod early_answers;
mod event_streams;
mod handover;
mod health;
mod proxy_protocol;
mod redirects;
mod replays;
mod tracing;
mod trust;

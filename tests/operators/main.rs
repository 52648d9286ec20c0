//! From unknown to settled, through the real binary: the admin API, `oncegate ops`, reconciliation and events.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod commands;
mod correcting;
mod events;
mod incident;
mod listing;
mod metrics;
mod openapi;
mod probe_mysql;
mod probe_oauth;
mod probe_scheduling;
mod probe_sql;
mod reconciliation;
mod resolving;
mod schema;

//! An idempotency gateway: a reverse proxy that makes unmodified POST endpoints safe to retry.
//!
//! The product is the `oncegate` command; [`run`] is its entry point and the crate's only public item.
//! `docs/architecture.md` explains how the modules fit together.

// In layers: a module uses only those above it. The blank lines keep rustfmt from sorting them.
mod operation;

mod content;

mod request;

mod resilience;

mod config;

mod rules;

mod telemetry;

mod store;

mod ledger;

mod transport;

mod upstream;

mod gateway;

mod delivery;

mod recovery;

mod admin;

mod server;

mod cli;

#[cfg(test)]
mod testing;

#[cfg(test)]
mod simulation;

pub use cli::run;

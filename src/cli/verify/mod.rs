//! `oncegate verify`: proves a settings file against the user's own backend, by what that backend counts.
//!
//! `scenarios.rs` and `probes.rs` say what is tried. Each scenario is a `Trial`, with a gateway and a store of its own.

mod command;
mod conditions;
mod count;
mod fields;
mod gateway;
mod keys;
mod placeholders;
mod probes;
mod reply;
mod report;
mod request_file;
mod scenarios;
mod trial;
mod variations;

pub use self::command::Verify;

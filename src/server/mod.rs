//! The process around a gateway: its two listeners, its background work, reload and drain.

mod activity;
mod admin_token;
mod backlog;
mod connection;
mod descriptors;
mod drain;
mod listener;
mod opening;
mod permit;
mod process;
mod proxy_header;
mod reload;
mod reload_result;
mod runtime;
mod signals;
mod traces;
mod watched;

pub use self::{process::Server, runtime::block_on, signals::serve};

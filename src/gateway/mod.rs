//! A request's life: route, identify, claim, forward, classify, settle, answer.
//!
//! `dispatch.rs` chooses how a request is served, and `protect.rs` has the steps of a protected one, in order.

mod active_config;
mod admit;
mod attempt;
mod client_request;
mod code;
mod context;
mod cors;
mod dispatch;
mod error_format;
mod error_page;
mod forwarded;
mod identify;
mod lookup;
mod lookup_url;
mod metrics;
mod pass_through;
mod problem;
mod protect;
mod read_body;
mod replay;
mod retry;
mod routing;
mod signature;
mod spans;
mod state;
mod unrouted;

pub use self::{active_config::ActiveConfig, dispatch::handle, forwarded::Peer, replay::stored_answer, state::Gateway};

//! `oncegate ops`: the admin API from a terminal.

mod accept_loss;
mod answer;
mod batch;
mod client;
mod command;
mod correct;
mod find;
mod input;
mod list;
mod operation;
mod pages;
mod queue;
mod resolve;
mod response;
mod show;
mod terms;

pub use self::command::Ops;

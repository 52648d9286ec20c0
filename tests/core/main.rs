//! The promise itself, through the real binary: claim, replay, honest uncertainty and lookup.

#[path = "../support/mod.rs"]
mod support;

mod callers;
mod commands;
mod drain;
mod keys;
mod logging;
mod lookup;
mod outages;
mod problems;
mod replay;
mod stories;
mod uncertainty;
mod verify;
mod waiting;

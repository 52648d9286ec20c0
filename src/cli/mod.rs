//! The commands.

mod command;
mod demo;
mod failure;
mod faults;
mod ops;
mod serve;
mod store;
mod terminal;
mod verify;

pub use command::run;

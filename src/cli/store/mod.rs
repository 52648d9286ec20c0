//! `oncegate store`: work on the stores themselves, with no gateway.

mod command;
mod copy;
mod keys;
mod progress;

pub use self::command::StoreArgs;

/// No client waits for these commands, and their calls queue behind one another.
const TIMEOUT: &str = "30s";

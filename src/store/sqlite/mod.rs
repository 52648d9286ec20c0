//! The embedded store: one file, synced on every commit, with one writer that commits in groups.
//!
//! Whatever can be answered by reading is, so replays never wait for a sync or for the write lock.

mod clock;
mod connection;
mod file;
mod queue;
mod room;
mod scan;
mod store;

pub use self::store::SqliteStore;

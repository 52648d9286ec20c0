//! Redis and Valkey: one node, Sentinel or Cluster. Calls made at about the same time share one run of a script.

mod cluster;
mod connection;
mod cursor;
mod errors;
mod interruptions;
mod keys;
mod lists;
mod node;
mod options;
mod partitions;
mod pool;
mod primaries;
mod replicas;
mod scan;
mod scripts;
mod sentinel;
mod setup;
mod shared;
mod store;
mod swap;
mod topology;

pub use self::store::RedisStore;

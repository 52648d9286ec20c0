//! Redis and Valkey: one node, Sentinel or Cluster. Calls made at about the same time share one run of a script.

mod cluster;
mod connection;
mod cursor;
mod errors;
mod interruptions;
mod keys;
mod node;
mod options;
mod partitions;
mod pool;
mod replicas;
mod scan;
mod scripts;
mod sentinel;
mod shared;
mod store;
mod topology;
mod warnings;

pub use self::store::RedisStore;

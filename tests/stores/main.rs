//! Each store through the real binary: what its failures cost, and what they must not.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod churn;
mod cluster;
mod compression;
mod day_two;
mod encryption;
mod failover;
mod guard;
mod hybrid;
mod large;
mod losses;
mod memcached;
mod moving;
mod mysql;
mod postgres;
mod queue;
mod readiness;
mod redis;
mod released;
mod sentinel;
mod sqlite;
mod state_dir;

//! Retries, the retry budget, the breaker and every bound, through the real binary.

#[path = "../support/mod.rs"]
mod support;

mod breaker;
mod budget;
mod clients;
mod fairness;
mod retries;
mod shares;
mod shedding;

use support::{Gateway, Rig, Value, json};

/// A gateway with these settings for its one upstream and its one route.
#[track_caller]
fn gateway(rig: &Rig, upstream: Value, defaults: Value) -> Gateway {
    rig.gateway(json!({"upstreams": {"default": upstream}, "defaults": defaults}))
}

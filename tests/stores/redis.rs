//! One Redis node.

use crate::{
    churn::churn,
    support::{Gateway, Rig, eventually, json, post, servers::Redis, unavailable},
};

const DURABLE: &[&str] = &["appendonly yes", "appendfsync always"];

/// With the key `done` completed.
fn serving(redis: &Redis) -> (Rig, Gateway) {
    let rig = Rig::on(&redis.url());
    let gate = rig.plain();
    assert_eq!(gate.post("done").outcome(), "201");
    (rig, gate)
}

#[test]
#[ignore = "needs redis-server"]
fn a_restart_with_the_append_only_file_runs_nothing_twice() {
    let redis = Redis::with(DURABLE);
    let rig = Rig::on(&redis.url());
    churn(&rig, &[rig.plain(), rig.plain()], || redis.restart());
}

#[test]
#[ignore = "needs redis-server"]
fn an_attempt_under_way_is_stored_even_if_a_restart_lost_its_claim() {
    let redis = Redis::start();
    let rig = Rig::on(&redis.url());
    let (gate, hold) = (rig.plain(), rig.backend.hold());
    let _client = gate.begin(&post("k"));
    rig.backend.wait_for(1);
    redis.restart();
    hold.release();
    gate.wait_for_state("k", "completed");
    assert_eq!((gate.post("k").outcome(), rig.backend.count()), ("201 replayed".into(), 1));
}

#[test]
#[ignore = "needs redis-server"]
fn a_connection_that_redis_closed_costs_no_request() {
    let redis = Redis::start();
    let (_rig, gate) = serving(&redis);
    for key in ["a", "b", "c"] {
        eventually(|| redis.cli(&["client", "kill", "type", "normal"]) != "0");
        assert_eq!([gate.post(key).outcome(), gate.post(key).outcome()], ["201", "201 replayed"]);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_claim_that_timed_out_and_landed_later_does_not_cost_its_key() {
    let redis = Redis::start();
    let rig = Rig::on(&redis.url());
    let gate = rig.gateway(json!({"store": {"timeout": "500ms"}}));
    eventually(|| gate.post("done").replayed());
    redis.signal("STOP");
    assert_eq!((gate.post("k").outcome(), rig.backend.count()), ("503 store_unavailable".into(), 1));
    redis.signal("CONT");
    eventually(|| gate.post("k").replayed());
    assert_eq!(rig.backend.count(), 2);
}

#[test]
#[ignore = "needs redis-server"]
fn a_redis_that_became_a_replica_replays_and_admits_nothing() {
    let (redis, absent) = (Redis::start(), Redis::start());
    let (rig, gate) = serving(&redis);
    absent.stop();
    redis.cli(&["replicaof", "127.0.0.1", &absent.port.to_string()]);
    assert_eq!([gate.post("k").outcome(), gate.post("done").outcome()], ["503 store_unavailable", "201 replayed"]);
    gate.wait_for_log("READONLY");
    redis.cli(&["replicaof", "no", "one"]);
    assert_eq!((gate.post("k").outcome(), rig.backend.count()), ("201".into(), 2));
}

#[test]
#[ignore = "needs redis-server"]
fn flushed_scripts_cost_no_request() {
    let redis = Redis::start();
    let (_rig, gate) = serving(&redis);
    assert_eq!(redis.cli(&["script", "flush"]), "OK");
    assert_eq!([gate.post("k").outcome(), gate.state("k")], ["201", "completed"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_full_redis_replays_and_finishes_what_is_under_way_but_admits_nothing() {
    let redis = Redis::start();
    let (rig, gate) = serving(&redis);
    let hold = rig.backend.hold();
    let _client = gate.begin(&post("begun"));
    rig.backend.wait_for(2);
    redis.cli(&["config", "set", "maxmemory", "1"]);
    hold.release();
    gate.wait_for_state("begun", "completed");

    let outcomes = ["done", "begun", "new"].map(|key| gate.post(key).outcome());
    assert_eq!(outcomes, ["201 replayed", "201 replayed", "503 store_unavailable"]);
    assert_eq!((gate.admin("/readyz/store").status(), rig.backend.count()), (503, 2));
    gate.wait_for_log("maxmemory");
    redis.cli(&["config", "set", "maxmemory", "0"]);
    assert_eq!(gate.post("new").outcome(), "201");
}

#[test]
#[ignore = "needs redis-server"]
fn a_redis_that_can_evict_replays_and_finishes_what_is_under_way_but_gets_no_claims() {
    let redis = Redis::start();
    let (rig, gate) = serving(&redis);
    rig.backend.script([unavailable()]);
    gate.post("failed");
    let hold = rig.backend.hold();
    let _client = gate.begin(&post("begun"));
    rig.backend.wait_for(3);
    redis.cli(&["config", "set", "maxmemory", "100mb", "maxmemory-policy", "volatile-lru"]);
    gate.wait_for_log("set Redis's maxmemory-policy to noeviction");
    hold.release();
    gate.wait_for_state("begun", "completed");

    for gate in [&gate, &rig.prepare(json!({"store": {"on_loss": "hold"}})).start_until("/readyz")] {
        let outcomes = ["new", "failed", "done"].map(|key| gate.post(key).outcome());
        assert_eq!(outcomes, ["503 store_unavailable", "503 store_unavailable", "201 replayed"]);
        assert_eq!((gate.admin("/readyz/store").status(), rig.backend.count()), (503, 3));
    }
    assert_eq!(rig.gateway(json!({"store": {"on_loss": "continue"}})).post("lenient").outcome(), "201");
    redis.cli(&["config", "set", "maxmemory-policy", "noeviction"]);
    eventually(|| gate.post("new").outcome() == "201");
}

#[test]
#[ignore = "needs redis-server"]
fn eviction_is_warned_of_once_redis_is_up_even_without_the_config_command() {
    let redis = Redis::with(&["maxmemory 100mb", "maxmemory-policy volatile-lru", r#"rename-command CONFIG """#]);
    redis.stop();
    let rig = Rig::on(&redis.url());
    let gate = rig.prepare(json!({})).start_until("/readyz");
    redis.restart();
    gate.wait_for_log("volatile-lru");
}

#[test]
#[ignore = "needs redis-server"]
fn a_damaged_record_is_neither_served_nor_run_again_and_harms_no_other() {
    let redis = Redis::start();
    let (rig, gate) = serving(&redis);
    let damages = [
        "redis.call('SET', KEYS[1], '')",
        "redis.call('SET', KEYS[1], redis.call('GETRANGE', KEYS[1], 0, 40))",
        "redis.call('SETRANGE', KEYS[1], 0, 'z')",
        "redis.call('DEL', KEYS[1]) redis.call('RPUSH', KEYS[1], 'other')",
    ];
    for (number, damage) in damages.iter().enumerate() {
        let key = format!("k{number}");
        gate.post(&key);
        let name = redis.cli(&["keys", &format!("*{}", gate.status(&key).field("id"))]);
        assert_eq!(redis.cli(&["eval", damage, "1", &name]), "");
        assert_eq!([gate.post(&key).outcome(), gate.post("done").outcome()], ["503 store_unavailable", "201 replayed"]);
    }
    assert_eq!(rig.backend.count(), 1 + damages.len());
    gate.wait_for_log("damaged");
}

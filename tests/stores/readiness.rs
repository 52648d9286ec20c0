//! `/readyz/store` and `oncegate_store_up` say whether a claim would succeed, and the log says what to do if not.

use crate::support::{
    Gateway, Rig, Value, eventually, json,
    servers::{Cluster, PASSWORD, PERMISSIONS, Postgres, Redis, USER},
    together,
};

fn gauge_is(gate: &Gateway, level: u8) -> bool {
    gate.admin("/metrics").text().contains(&format!("\noncegate_store_up {level}\n"))
}

#[track_caller]
fn down_for_want_of(cure: &str, rig: &Rig, store: Value) -> Gateway {
    let gate = rig.prepare(json!({"store": store})).start_until("/readyz");
    eventually(|| gauge_is(&gate, 0));
    assert_eq!(gate.admin("/readyz/store").outcome(), "503 store_unavailable");
    gate.wait_for_log(cure);
    gate
}

#[test]
#[ignore = "needs redis-server"]
fn a_redis_that_refuses_claims_is_down_until_it_is_cured() {
    let (redis, absent) = (Redis::with(&[&format!("user {USER} on >{PASSWORD} {PERMISSIONS}")]), Redis::start());
    absent.stop();
    let rig = Rig::on(&format!("redis://{USER}:{PASSWORD}@{}", redis.address()));
    let run = |command: &str| assert_eq!(redis.cli(&Vec::from_iter(command.split(' '))), "OK");
    for (fault, advice, cure) in [
        ("config set maxmemory 1", "raise maxmemory", "config set maxmemory 0"),
        (&format!("replicaof 127.0.0.1 {}", absent.port), "at the primary", "replicaof no one"),
        ("config set min-replicas-to-write 1", "bring a replica back", "config set min-replicas-to-write 0"),
        ("acl setuser gate -evalsha", "'evalsha' command", "acl setuser gate +evalsha"),
        ("acl setuser gate -zadd", "zadd", "acl setuser gate +zadd"),
        ("acl setuser gate -zrem", "zrem", "acl setuser gate +zrem"),
        ("acl setuser gate resetkeys", "~PREFIX*", "acl setuser gate ~idempotency:*"),
    ] {
        run(fault);
        let gate = down_for_want_of(advice, &rig, json!({}));
        run(cure);
        eventually(|| gate.admin("/readyz/store").status() == 200 && gauge_is(&gate, 1));
    }
    down_for_want_of("lower store.replicas", &rig, json!({"replicas": 1, "timeout": "2s"}));
}

#[test]
#[ignore = "needs redis-server"]
fn one_dead_shard_is_enough_and_the_gauge_shows_it_unasked() {
    let cluster = Cluster::start();
    cluster.nodes.iter().for_each(|node| _ = node.cli(&["config", "set", "cluster-require-full-coverage", "no"]));
    let rig = Rig::on(&cluster.nodes[0].url());
    let gate = rig.plain();
    assert!(gauge_is(&gate, 1));
    cluster.nodes[2].stop();
    eventually(|| gauge_is(&gate, 0));
    gate.wait_for_log("of its 64 shards fail");
    assert_eq!(gate.admin("/readyz/store").status(), 503);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_postgres_that_refuses_claims_is_down_until_it_is_cured() {
    let database = Postgres::start();
    drop(Rig::on(&database.url()).plain());
    database.sql("CREATE ROLE clerk LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO clerk");
    let url = database.url();
    let rig = Rig::on(&format!("postgres://clerk@{}", url.split_once('@').unwrap().1));
    for (fault, advice, cure) in [
        ("REVOKE UPDATE ON oncegate_records FROM clerk", "let the user", "GRANT ALL ON oncegate_records TO clerk"),
        ("ALTER ROLE clerk SET default_transaction_read_only = on", "at the primary", "ALTER ROLE clerk RESET ALL"),
    ] {
        database.sql(fault);
        let gate = down_for_want_of(advice, &rig, json!({}));
        database.sql(cure);
        eventually(|| gate.admin("/readyz/store").status() == 200 && gauge_is(&gate, 1));
    }
}

#[test]
fn a_sqlite_file_that_cannot_be_opened_is_down() {
    let rig = Rig::new();
    std::fs::create_dir(rig.folder().join("taken.db")).unwrap();
    down_for_want_of("write to the file and its folder", &rig, json!({"url": "sqlite:taken.db"}));
}

#[test]
fn a_trial_claim_is_never_listed_or_taken_for_a_damaged_record() {
    let rig = Rig::new();
    let gate = rig.plain();
    together(2, |role| {
        for _ in 0..100 {
            match role {
                0 => assert_eq!(gate.admin("/readyz/store").status(), 200),
                _ => assert_eq!(gate.admin("/v1/operations?state=running").json()["operations"], json!([])),
            }
        }
    });
    assert!(!gate.log().contains("damaged"));
}

#[test]
#[ignore = "needs redis-server"]
fn start_up_warns_of_a_redis_without_persistence() {
    let redis = Redis::with(&[&format!("user {USER} on >{PASSWORD} {PERMISSIONS}")]);
    let rig = Rig::on(&format!("redis://{USER}:{PASSWORD}@{}", redis.address()));
    rig.plain().wait_for_log("set appendonly yes");

    assert_eq!(redis.cli(&["acl", "setuser", USER, "-info"]), "OK");
    let gate = rig.plain();
    gate.wait_for_log("INFO is refused");
    assert_eq!(gate.metric("oncegate_store_errors_total", &[]), 0.0);
}

#[test]
fn start_up_warns_of_a_prefix_that_a_sql_store_ignores() {
    Rig::new().gateway(json!({"store": {"prefix": "shop:"}})).wait_for_log("store.prefix: is ignored by a SQL store");
}

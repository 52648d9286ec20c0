//! TLS, logins and least privilege, and what the log says when they are wrong.

use std::path::Path;
use std::time::Instant;

use crate::support::servers::{
    Certificates, Cluster, MySql, PASSWORD, PERMISSIONS, Postgres, Redis, SENTINEL_PERMISSIONS, Sentinel,
};
use crate::support::{Backend, Rig, Value, eventually, json, post};

/// Makes every kind of call that a gateway has for its store.
fn serves_operations_from_start_to_end(url: &str, store: Value) {
    let (rig, receiver) = (Rig::on(url), Backend::start());
    let gate = rig.gateway(json!({
        "store": store,
        "events": {"url": receiver.url(), "secret": "whsec_c2l4dGVlbi1ieXRlcy1vci1tb3JlLWhlcmU="},
        "routes": [{"path": "/charges"}, {"path": "/brief", "retention": "1ms", "unknown_retention": "1s"}],
    }));
    assert_eq!([gate.post("k").outcome(), gate.post("k").outcome()], ["201", "201 replayed"]);
    rig.backend.script([None, None]);
    assert_eq!(gate.post("lost").outcome(), "502 upstream_no_answer");
    assert_eq!(gate.send(&post("expires").to("/brief")).outcome(), "502 upstream_no_answer");
    receiver.wait_for(3);

    let unknown = || gate.admin("/v1/operations?state=unknown").json()["operations"].as_array().unwrap().len();
    eventually(|| unknown() == 1 && gate.metric("oncegate_unknown_operations", &[]) == 1.0);
    assert!(!gate.log().contains(PASSWORD), "{}", gate.log());
}

/// The gateway stays up, forwards nothing, and gives the cause once in ten seconds at most.
fn is_refused(url: &str, ca_file: Option<&Path>, cause: &str) {
    let (rig, began) = (Rig::on(url), Instant::now());
    let gate = rig.prepare(json!({"store": {"ca_file": ca_file}})).start_until("/readyz");
    for number in 0..30 {
        assert_eq!(gate.post(&format!("k{number}")).outcome(), "503 store_unavailable");
    }
    eventually(|| gate.log().to_lowercase().contains(cause));
    let log = gate.log();
    assert!(log.matches("the store is unavailable").count() as u64 <= 1 + began.elapsed().as_secs() / 10, "{log}");
    assert!(!log.contains(PASSWORD) && !log.contains("wrong-pass"), "{log}");
    assert_eq!(rig.backend.count(), 0);
}

fn takes_only_the_right_login_and_authority(url: &str, ca_file: Option<&Path>, replicas: u32) {
    serves_operations_from_start_to_end(url, json!({"ca_file": ca_file, "replicas": replicas}));
    is_refused(&url.replace(PASSWORD, "wrong-pass"), ca_file, "password");
    is_refused(url, Some(&Certificates::create().ca_file), "certificate");
}

#[track_caller]
fn assert_no_command_was_denied(nodes: &[Redis]) {
    for node in nodes {
        assert_eq!(node.cli(&["ping"]).trim(), "PONG");
        let log = node.cli(&["acl", "log", "128"]);
        assert!(!log.contains("reason\ncommand") && !log.contains("reason\nkey"), "{log}");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn redis_works_over_tls_as_a_user_with_few_rights() {
    let redis = Redis::secured();
    takes_only_the_right_login_and_authority(&(redis.url() + "/3"), redis.ca_file(), 0);
    assert!(redis.info("db3").starts_with("keys="));
    assert_no_command_was_denied(&[redis]);
}

#[test]
#[ignore = "needs redis-server"]
fn sentinel_works_over_tls_as_a_user_with_few_rights() {
    let group = Sentinel::secured();
    takes_only_the_right_login_and_authority(&group.url(), group.ca_file(), 1);
    assert_no_command_was_denied(&group.nodes);
}

#[test]
#[ignore = "needs redis-server"]
fn a_cluster_works_over_tls_as_a_user_with_few_rights() {
    let cluster = Cluster::secured();
    takes_only_the_right_login_and_authority(&cluster.url(), cluster.ca_file(), 1);
    let plain = json!({"ca_file": cluster.ca_file(), "replicas": 1, "prefix": "idempotency:plain:"});
    serves_operations_from_start_to_end(&cluster.nodes[4].url(), plain);
    assert_no_command_was_denied(&cluster.nodes);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_works_over_tls_with_a_password() {
    let database = Postgres::secured();
    takes_only_the_right_login_and_authority(&database.url(), database.ca_file(), 0);
}

#[test]
#[ignore = "needs MariaDB"]
fn mysql_works_over_tls_with_a_password() {
    let database = MySql::secured();
    takes_only_the_right_login_and_authority(&database.url(), database.ca_file(), 0);
    let required = database.url().replace("VERIFY_IDENTITY", "REQUIRED");
    is_refused(&required, Some(&Certificates::create().ca_file), "certificate");
}

fn trusts_only_its_self_signed_certificate(url: &str, ca_file: Option<&Path>, replicas: u32) {
    serves_operations_from_start_to_end(url, json!({"ca_file": ca_file, "replicas": replicas}));
    is_refused(url, Some(&Certificates::self_signed().ca_file), "certificate");
    is_refused(url, None, "self-signed certificate, in store.ca_file");
}

#[test]
#[ignore = "needs redis-server"]
fn redis_may_have_a_self_signed_certificate() {
    let redis = Redis::self_signed();
    trusts_only_its_self_signed_certificate(&redis.url(), redis.ca_file(), 0);
}

#[test]
#[ignore = "needs redis-server"]
fn sentinel_may_have_a_self_signed_certificate() {
    let group = Sentinel::self_signed();
    trusts_only_its_self_signed_certificate(&group.url(), group.ca_file(), 1);
}

#[test]
#[ignore = "needs redis-server"]
fn a_cluster_may_have_a_self_signed_certificate() {
    let cluster = Cluster::self_signed();
    trusts_only_its_self_signed_certificate(&cluster.url(), cluster.ca_file(), 0);
}

#[test]
#[ignore = "needs PostgreSQL and redis-server"]
fn postgres_and_its_cache_may_have_self_signed_certificates() {
    let (database, cache) = (Postgres::offering_tls(Certificates::self_signed()), Redis::self_signed());
    trusts_only_its_self_signed_certificate(&database.url(), database.ca_file(), 0);

    let rig = Rig::on(&database.url());
    rig.write("both.pem", [database.ca_file(), cache.ca_file()].map(|it| std::fs::read(it.unwrap()).unwrap()).concat());
    let gate = rig.gateway(json!({"store": {"ca_file": "both.pem", "cache": cache.url()}}));
    eventually(|| gate.post("cached").replayed() && cache.cli(&["dbsize"]) != "0");
}

#[test]
#[ignore = "needs MariaDB"]
fn mysql_may_have_a_self_signed_certificate_that_is_not_marked_as_a_ca() {
    let database = MySql::with_tls(Certificates::self_signed_leaf());
    serves_operations_from_start_to_end(&database.url(), json!({"ca_file": database.ca_file()}));
    let marked = MySql::with_tls(Certificates::self_signed());
    is_refused(&marked.url(), marked.ca_file(), "basicconstraints=critical,ca:false");
}

#[test]
#[ignore = "needs valkey-server"]
fn valkey_serves_operations_from_start_to_end() {
    serves_operations_from_start_to_end(&Redis::valkey().url(), json!({}));
}

#[test]
#[ignore = "needs redis-server"]
fn sentinels_need_not_share_the_password_of_their_nodes() {
    let redis = Redis::with(&[&format!("user gate on >{PASSWORD} {PERMISSIONS}")]);
    let sentinel = Sentinel::watching(&redis);
    let url = format!("redis+sentinel://gate:{PASSWORD}@{}/main", sentinel.address());
    serves_operations_from_start_to_end(&url, json!({}));
    is_refused(&url.replace(PASSWORD, "wrong-pass"), None, "password");
    is_refused(&url.replace("/main", "/other"), None, "not found");
}

#[test]
#[ignore = "needs redis-server"]
fn sentinels_may_have_a_password_of_their_own() {
    let redis = Redis::with(&[&format!("user gate on >{PASSWORD} {PERMISSIONS}")]);
    let sentinel = Sentinel::watching(&redis);
    assert_eq!(sentinel.cli(&["acl", "setuser", "default", ">watchers-pass"]), "OK");
    let url = format!("redis+sentinel://gate:{PASSWORD}@{}/main", sentinel.address());
    is_refused(&url, None, "store.sentinel");
    let rig = Rig::on(&url);
    let gate = rig.gateway(json!({"store": {"sentinel": {"password": "watchers-pass"}}}));
    assert_eq!(gate.post("k").outcome(), "201");
    assert!(!gate.log().contains("watchers-pass"));
}

#[test]
#[ignore = "needs redis-server"]
fn a_password_that_was_left_out_is_named_as_the_cause() {
    is_refused(&Redis::with(&[&format!("requirepass {PASSWORD}")]).url(), None, "authentication required");
}

#[test]
fn the_manual_gives_the_rights_that_these_tests_run_with() {
    let manual = include_str!("../../docs/stores.md");
    assert!(manual.contains(PERMISSIONS) && manual.contains(SENTINEL_PERMISSIONS));
}

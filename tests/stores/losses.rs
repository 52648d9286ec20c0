//! A store that forgets: each kind of loss is noticed, and nothing else is taken for one.

use std::{fs, time::UNIX_EPOCH};

use rusqlite::Connection;

use crate::support::{
    servers::{Cluster, Postgres, Redis, Sentinel},
    *,
};

const LOST: &str = "503 store_lost";

fn losses(gates: &[&Gateway]) -> f64 {
    gates.iter().map(|gate| gate.metric("oncegate_store_losses_total", &[])).sum()
}

fn accept_loss(gate: &Gateway, note: &str) -> Finished {
    let mut command = oncegate();
    command.env("ONCEGATE_ADMIN_URL", gate.admin_url()).env("ONCEGATE_ADMIN_TOKEN", TOKEN);
    run(command.args(["ops", "accept-loss", "--note", note]), "")
}

/// A version 7 UUID for this moment.
fn timed_key() -> String {
    let now = UNIX_EPOCH.elapsed().unwrap();
    format!("{:08x}-{:04x}-7000-8000-{:012}", now.as_millis() >> 16, now.as_millis() & 0xffff, now.subsec_nanos())
}

/// Lets the gateways live for longer than the rollback that they must notice.
fn wait_for_beats(gates: &[&Gateway]) {
    let writes = |gate: &Gateway| gate.metric("oncegate_store_duration_seconds_count", &["call=\"write\""]);
    let before = Vec::from_iter(gates.iter().map(|gate| writes(gate)));
    pass_ms(3500);
    gates.iter().zip(before).for_each(|(gate, before)| eventually(|| writes(gate) >= before + 6.0));
}

/// The retry is held from the first moment, by every gateway and across a restart, until the loss is accepted.
fn is_held_after(rig: &Rig, lose: impl FnOnce(&[&Gateway])) {
    let (first, second) = (rig.plain(), rig.plain());
    assert_eq!(first.post("kept").outcome(), "201");
    lose(&[&first, &second]);
    for gate in [&first, &second] {
        eventually(|| gate.post("new").outcome() == LOST);
        assert_eq!(gate.admin("/readyz/store").outcome(), LOST);
        gate.wait_for_log("the store has lost records");
    }
    assert_eq!(losses(&[&first, &second]), 1.0);

    let second = second.start_until("/readyz");
    assert_eq!(second.post("new").outcome(), LOST);
    assert!(!rig.backend.calls().iter().any(|call| call.header("Idempotency-Key") == Some("new")));
    assert_eq!(accept_loss(&second, "Clients were told").code, 0);
    eventually(|| first.post("new").outcome() == "201");
    assert_eq!((first.admin("/readyz/store").status(), second.post("new").replayed()), (200, true));
}

/// `/readyz/store` passes only if the store has just been seen to be whole.
fn raises_no_alarm(rig: &Rig, disturb: impl FnOnce(&Gateway)) {
    let (first, second) = (rig.plain(), rig.plain());
    assert_eq!(first.post("kept").outcome(), "201");
    disturb(&first);
    for gate in [&first, &second] {
        eventually(|| gate.admin("/readyz/store").status() == 200);
        assert_eq!((gate.post("kept").replayed(), &gate.admin("/v1/overview").json()["loss"]), (true, &Value::Null));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn an_emptied_redis_is_held_with_only_the_documented_permissions() {
    let redis = Redis::with(&[&format!("user gate on >pass {}", servers::PERMISSIONS)]);
    is_held_after(&Rig::on(&format!("redis://gate:pass@{}", redis.address())), |_| _ = redis.cli(&["flushall"]));
    assert_eq!(redis.cli(&["acl", "log"]), "");
}

#[test]
#[ignore = "needs redis-server"]
fn a_redis_that_restarts_from_an_old_snapshot_is_held() {
    let redis = Redis::start();
    is_held_after(&Rig::on(&redis.url()), |gates| {
        redis.cli(&["save"]);
        wait_for_beats(gates);
        redis.restart();
    });
}

#[test]
#[ignore = "needs redis-server"]
fn one_emptied_shard_is_one_loss_and_holds_the_whole_cluster() {
    let cluster = Cluster::start();
    is_held_after(&Rig::on(&cluster.url()), |gates| {
        cluster.nodes[1].cli(&["flushall"]);
        gates.iter().for_each(|gate| gate.wait_for_log("the store has lost records"));
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_truncated_table_is_held() {
    let database = Postgres::start();
    is_held_after(&Rig::on(&database.url()), |_| _ = database.sql("TRUNCATE oncegate_records"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_that_is_restored_from_a_backup_is_held() {
    let database = Postgres::start();
    is_held_after(&Rig::on(&database.url()), |gates| {
        database.sql("CREATE TABLE backup AS TABLE oncegate_records");
        wait_for_beats(gates);
        database.sql("TRUNCATE oncegate_records; INSERT INTO oncegate_records TABLE backup");
    });
}

#[test]
fn a_deleted_sqlite_file_is_held() {
    for files in [&["test.db"][..], &["test.db-shm", "test.db-wal", "test.db"]] {
        let rig = Rig::new();
        is_held_after(&rig, |gates| {
            gates.iter().for_each(|gate| gate.pause());
            files.iter().for_each(|file| fs::remove_file(rig.folder().join(file)).unwrap());
            gates.iter().for_each(|gate| gate.resume());
        });
    }
}

#[test]
fn a_backup_that_is_moved_over_the_sqlite_file_is_held() {
    let rig = Rig::new();
    let [file, backup] = ["test.db", "backup"].map(|name| rig.folder().join(name));
    is_held_after(&rig, |gates| {
        Connection::open(&file).unwrap().execute("VACUUM INTO ?1", [backup.to_str()]).unwrap();
        wait_for_beats(gates);
        fs::rename(&backup, &file).unwrap();
    });
}

#[test]
#[ignore = "needs redis-server"]
fn with_continue_the_claim_that_meets_an_emptied_redis_reports_it_once_and_goes_on() {
    let (redis, receiver) = (Redis::start(), Backend::start());
    let rig = Rig::on(&redis.url());
    let events = json!({"url": receiver.url(), "secret": "whsec_c2VjcmV0", "audit": true});
    let settings = json!({"events": events, "store": {"on_loss": "continue"}});
    let (prompt, late) = (rig.gateway(settings.clone()), rig.gateway(settings));
    late.pause();
    redis.cli(&["flushall"]);
    assert_eq!((prompt.post("k").outcome(), losses(&[&prompt])), ("201".into(), 1.0));

    late.resume();
    assert_eq!((late.admin("/readyz/store").status(), losses(&[&prompt, &late])), (200, 1.0));
    receiver.wait_for(2);
    eventually(|| redis.cli(&["keys", "*:events"]).is_empty());
    let told =
        receiver.calls().iter().map(Message::json).filter(|event| event["type"] == "store.lost").collect::<Vec<_>>();
    let loss = late.admin("/v1/overview").json()["loss"].take();
    assert_eq!(told, [json!({"type": "store.lost", "timestamp": loss["noticed_at"], "data": loss})]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_retry_that_follows_a_replay_also_reports_an_emptied_redis() {
    let redis = Redis::start();
    let rig = Rig::on(&redis.url());
    let gate = rig.plain();
    (0..2).for_each(|_| _ = gate.post("k"));
    redis.cli(&["flushall"]);
    assert_eq!((gate.post("k").outcome(), losses(&[&gate]), rig.backend.count()), (LOST.into(), 1.0, 1));
}

#[test]
fn without_audit_a_loss_sends_no_event() {
    let (rig, receiver) = (Rig::new(), Backend::start());
    receiver.always(answer(500));
    let gate = rig.gateway(json!({"events": {"url": receiver.url(), "secret": "whsec_c2VjcmV0"}}));
    fs::remove_file(rig.folder().join("test.db")).unwrap();
    eventually(|| losses(&[&gate]) == 1.0);
    let file = Connection::open(rig.folder().join("test.db")).unwrap();
    assert_eq!(file.query_row("SELECT count(deliver_at) FROM records", [], |row| row.get(0)), Ok(0));
}

#[test]
#[ignore = "needs redis-server"]
fn forwarding_on_store_errors_does_not_override_a_hold() {
    let redis = Redis::start();
    let rig = Rig::on(&redis.url());
    let gate =
        rig.gateway(json!({"store": {"on_loss": "hold", "timeout": "2s"}, "defaults": {"on_store_error": "forward"}}));
    redis.cli(&["flushall"]);
    assert_eq!(gate.post("k").outcome(), LOST);
    redis.stop();
    assert_eq!((gate.post("k").outcome(), rig.backend.count()), (LOST.into(), 0));
}

#[test]
fn by_default_a_route_that_forwards_or_reads_first_sent_is_not_held() {
    let rig = Rig::new();
    let mut routes =
        vec![json!({"path": "/open", "on_store_error": "forward"}), json!({"path": "/dated", "first_sent": "key"})];
    let exempt = rig.gateway(json!({"routes": routes}));
    routes.push(json!({"path": "/charges"}));
    let gate = rig.gateway(json!({"routes": routes}));
    fs::remove_file(rig.folder().join("test.db")).unwrap();
    assert_eq!([gate.post("k").outcome(), gate.send(&post("k").to("/open")).outcome()], [LOST, "201"]);
    eventually(|| gate.send(&post(&timed_key()).to("/dated")).status() == 201);
    assert_eq!([&gate, &exempt].map(|gate| gate.admin("/readyz/store").status()), [503, 200]);
}

#[test]
#[ignore = "needs MariaDB"]
fn a_truncated_mysql_table_is_held() {
    let database = servers::MySql::start();
    is_held_after(&Rig::on(&database.url()), |_| _ = database.sql("TRUNCATE oncegate_records"));
}

#[test]
#[ignore = "needs redis-server"]
fn keys_from_before_a_rollback_are_replayed_or_refused_and_newer_ones_run() {
    let redis = Redis::start();
    let rig = Rig::on(&redis.url());
    let gate = rig.route(json!({"first_sent": "key"}));
    let [kept, retried, lost] = [(); 3].map(|()| timed_key());
    rig.backend.script([unavailable()]);
    assert_eq!([&retried, &kept].map(|key| gate.post(key).status()), [503, 201]);
    redis.cli(&["save"]);
    assert_eq!([&retried, &lost].map(|key| gate.post(key).status()), [201, 201]);
    wait_for_beats(&[&gate]);
    redis.restart();

    eventually(|| gate.post(&kept).replayed());
    for key in [&retried, &lost] {
        assert_eq!((gate.post(key).outcome(), gate.state(key)), ("412 key_too_old".into(), "no_record".into()));
    }
    let gate = gate.start();
    assert_eq!((gate.post(&lost).outcome(), rig.backend.count()), ("412 key_too_old".into(), 4));
    eventually(|| gate.post(&timed_key()).status() == 201);
}

#[test]
fn accepting_needs_a_loss_and_a_note_and_is_safe_twice() {
    let rig = Rig::new();
    let gate = rig.plain();
    let refused = accept_loss(&gate, "Too early");
    assert!(refused.code != 0 && refused.stderr.contains("No loss"), "{}", refused.stderr);

    fs::remove_file(rig.folder().join("test.db")).unwrap();
    assert_eq!(gate.post("k").outcome(), LOST);
    for body in [json!({}), json!({"note": " "}), json!({"note": "n".repeat(1001)}), json!({"note": "n", "force": 1})] {
        assert_eq!(gate.admin_post("/v1/store/accept-loss", &body).outcome(), "400 invalid_request");
    }
    assert_eq!(gate.post("k").outcome(), LOST);
    let notes =
        ["First", "Second"].map(|note| gate.admin_post("/v1/store/accept-loss", &json!({"note": note})).field("note"));
    assert_eq!((notes, gate.post("k").status()), (["First", "First"].map(String::from), 201));
}

#[test]
#[ignore = "needs redis-server"]
fn a_clean_restart_of_redis_is_no_loss() {
    let redis = Redis::start();
    raises_no_alarm(&Rig::on(&redis.url()), |_| {
        redis.cli(&["shutdown", "save"]);
        redis.restart();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_crash_of_postgres_is_no_loss() {
    let database = Postgres::start();
    raises_no_alarm(&Rig::on(&database.url()), |_| database.restart());
}

#[test]
#[ignore = "needs redis-server"]
fn a_failover_that_keeps_every_record_is_no_loss() {
    let group = Sentinel::start();
    raises_no_alarm(&Rig::on(&group.url()), |gate| {
        wait_for_beats(&[gate]);
        group.nodes[0].stop();
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_partition_and_a_pause_are_no_loss() {
    let redis = Redis::start();
    let relay = Relay::to(redis.port);
    raises_no_alarm(&Rig::on(&format!("redis://127.0.0.1:{}", relay.listener.port)), |gate| {
        gate.pause();
        relay.listener.stop();
        pass_ms(4000);
        relay.listener.start();
        gate.resume();
    });
}

#[test]
fn removing_only_the_side_files_of_sqlite_is_no_loss() {
    let rig = Rig::new();
    let gate = rig.plain();
    gate.post("kept");
    gate.pause();
    ["test.db-wal", "test.db-shm"].iter().for_each(|file| fs::remove_file(rig.folder().join(file)).unwrap());
    gate.resume();
    assert_eq!(gate.admin("/readyz/store").status(), 200);
    assert!(gate.start().post("kept").replayed());
}

#[test]
fn a_copy_carries_a_hold_and_then_its_acceptance_and_is_no_loss_itself() {
    let rig = Rig::new();
    let old = rig.plain();
    let new = rig.gateway(json!({"store": {"url": "sqlite:new.db", "on_loss": "hold"}}));
    let copy = |from: &str, to: &str| {
        let copied = run(oncegate().args(["store", "copy", "--from", from, "--to", to]).current_dir(rig.folder()), "");
        assert_eq!(copied.code, 0, "{}", copied.stderr);
    };
    fs::remove_file(rig.folder().join("test.db")).unwrap();
    assert_eq!(old.post("k").outcome(), LOST);
    copy("sqlite:test.db", "sqlite:new.db");
    assert_eq!([new.admin("/readyz/store").outcome(), new.post("k").outcome()], [LOST; 2]);

    accept_loss(&old, "Clients were told");
    copy("sqlite:new.db", "sqlite:test.db");
    copy("sqlite:test.db", "sqlite:new.db");
    eventually(|| new.post("k").status() == 201);
    assert_eq!(losses(&[&new]), 0.0);
}

#[test]
fn the_note_and_the_event_are_encrypted_and_a_gateway_without_the_key_still_follows_the_hold() {
    let (rig, receiver) = (Rig::new(), Backend::start());
    receiver.always(answer(500));
    let store = json!({"on_loss": "hold", "encryption_keys": ["a2V5LWtleS1rZXkta2V5LWtleS1rZXkta2V5LWtleS0="]});
    let events = json!({"url": receiver.url(), "secret": "whsec_c2VjcmV0", "audit": true});
    let gate = rig.gateway(json!({"store": store, "events": events}));
    fs::remove_file(rig.folder().join("test.db")).unwrap();
    receiver.wait_for(1);
    assert_eq!(receiver.calls()[0].field("type"), "store.lost");
    let keyless = rig.prepare(json!({})).start_until("/readyz");
    assert_eq!(keyless.post("k").outcome(), LOST);

    accept_loss(&gate, "Told Alice");
    eventually(|| keyless.post("k").status() == 201);
    let notes = [&gate, &keyless].map(|gate| gate.admin("/v1/overview").json()["loss"]["note"].take());
    assert_eq!(notes, [json!("Told Alice"), Value::Null]);
    let file = Connection::open(rig.folder().join("test.db")).unwrap();
    const LEAKS: &str = "SELECT count(*) FROM records WHERE instr(bytes, CAST(?1 AS BLOB))";
    assert_eq!(["Alice", "store.lost"].map(|text| file.query_row(LEAKS, [text], |row| row.get(0))), [Ok(0), Ok(0)]);
}

//! The state directory: what a gateway that starts knows of its store, and where the default store is.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use crate::support::{servers::Redis, *};

const LOST: &str = "503 store_lost";

fn shut_down(gate: &Gateway) {
    gate.signal(Signal::TERM);
    assert!(gate.wait_for_exit().success());
}

fn saved_markers(gate: &Gateway) -> String {
    let files = fs::read_dir(gate.state_dir()).unwrap().map(|file| file.unwrap().path());
    let is_markers = |file: &Path| file.extension().is_none() && file.to_string_lossy().contains("/markers-");
    files.filter(|file| is_markers(file)).map(|file| fs::read_to_string(file).unwrap()).collect()
}

/// `serve --upstream` in a folder of the rig's, not yet started. All share one state directory.
fn plain(rig: &Rig, folder: &str, backend: &Backend) -> Gateway {
    let folder = rig.folder().join(folder);
    fs::create_dir_all(&folder).unwrap();
    let mut gate = Gateway::new(&folder);
    gate.command.args(["--upstream", &backend.url()]).env("STATE_DIRECTORY", rig.folder().join("state"));
    gate
}

/// What it said as it ended with status 2.
#[track_caller]
fn refusal(mut gate: Gateway) -> String {
    let mut child = gate.command.spawn().unwrap();
    let status = eventually(|| child.try_wait().unwrap());
    assert_eq!(status.code(), Some(2), "{}", gate.log());
    gate.log()
}

#[test]
#[ignore = "needs redis-server"]
fn a_power_cut_that_takes_the_gateway_and_redis_is_held_until_the_logged_command_is_run() {
    let redis = Redis::start();
    let rig = Rig::on(&redis.url());
    let gate = rig.gateway(json!({"admin": {"token": null}}));
    gate.post("k");
    eventually(|| !saved_markers(&gate).is_empty());
    gate.kill();
    redis.restart();

    let gate = gate.start_until("/readyz");
    assert_eq!((gate.post("k").outcome(), rig.backend.count()), (LOST.into(), 1));
    gate.wait_for_log("run: oncegate ops accept-loss --note '");
    let mut accept = oncegate();
    accept.env("STATE_DIRECTORY", gate.state_dir()).env("ONCEGATE_ADMIN_URL", gate.admin_url());
    assert_eq!(run(accept.args(["ops", "accept-loss", "--note", "why that is safe"]), "").code, 0);
    assert_eq!(gate.post("new").status(), 201);
    assert!(gate.start().post("new").replayed());
}

#[test]
fn a_sqlite_file_or_log_that_is_deleted_or_cut_short_between_runs_is_held() {
    let harms: [fn(&Path); 3] = [
        |folder| ["test.db", "test.db-wal"].iter().for_each(|file| _ = fs::remove_file(folder.join(file))),
        |folder| fs::remove_file(folder.join("test.db-wal")).unwrap(),
        |folder| {
            let log = fs::File::options().write(true).open(folder.join("test.db-wal")).unwrap();
            log.set_len(log.metadata().unwrap().len() - 1).unwrap();
        },
    ];
    for harm in harms {
        let rig = Rig::new();
        let gate = rig.plain();
        gate.post("k");
        // The last to close the file would empty the log into it.
        let mut reader = rusqlite::Connection::open(rig.folder().join("test.db")).unwrap();
        let snapshot = reader.transaction().unwrap();
        snapshot.query_row("SELECT count(*) FROM records", [], |_| Ok(())).unwrap();
        shut_down(&gate);
        let files = ["test.db", "test.db-wal"].map(|name| (name, fs::read(rig.folder().join(name)).unwrap()));
        drop(snapshot);
        drop(reader);
        files.iter().for_each(|(name, bytes)| rig.write(name, bytes));

        harm(rig.folder());
        assert_eq!((gate.start_until("/readyz").post("new").outcome(), rig.backend.count()), (LOST.into(), 1));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn restarts_other_stores_and_a_copy_that_takes_the_stores_place_are_no_loss() {
    let (redis, other) = (Redis::start(), Redis::start());
    let rig = Rig::on(&redis.url());
    let gates = [rig.plain(), rig.plain()];
    gates[0].post("k");
    for store in [json!({"prefix": "other:"}), json!({"url": other.url()}), json!({"url": redis.url() + "/1"})] {
        assert_eq!(rig.gateway(json!({"store": store})).post("k").outcome(), "201");
    }
    let gates = gates.map(Gateway::start);
    gates.iter().for_each(shut_down);

    let copy = |from: &str, to: &str| {
        let copied = run(oncegate().args(["store", "copy", "--from", from, "--to", to]).current_dir(rig.folder()), "");
        assert_eq!(copied.code, 0, "{}", copied.stderr);
    };
    copy(&redis.url(), "sqlite:between.db");
    redis.restart();
    copy("sqlite:between.db", &redis.url());
    assert!(gates.map(Gateway::start).iter().all(|gate| gate.post("k").replayed()));
}

#[test]
fn only_a_gateway_with_a_store_and_a_token_runs_without_a_state_directory() {
    let rig = Rig::new();
    rig.write("state", "a file is in the way");
    let gate = rig.plain();
    assert_eq!(gate.post("k").status(), 201);
    gate.wait_for_log("will go unnoticed");
    assert_eq!(gate.log().matches("state directory").count(), 1);

    assert!(refusal(rig.prepare(json!({"admin": {"token": null}}))).contains("or else set `admin.token`"));
    assert!(refusal(rig.prepare(json!({"store": {"url": null}}))).contains("or else set `store.url`"));
}

#[test]
fn the_default_store_is_private_and_does_not_move_with_the_working_directory() {
    let rig = Rig::new();
    let first = plain(&rig, "here", &rig.backend).start();
    first.post("k");
    shut_down(&first);
    let state = rig.folder().join("state");
    for file in fs::read_dir(&state).unwrap().map(|file| file.unwrap().path()).chain([state]) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
    assert!(plain(&rig, "there", &rig.backend).start().post("k").replayed());
}

#[test]
fn each_file_that_a_release_left_is_used_where_it_is_and_then_found_from_anywhere() {
    let (rig, other) = (Rig::new(), Backend::start());
    for (folder, backend) in [("one", &rig.backend), ("two", &other)] {
        let mut old = plain(&rig, folder, backend);
        old.command.args(["--store", "sqlite:oncegate.db"]);
        old.start().post(folder);
        assert!(plain(&rig, folder, backend).start().post(folder).replayed());
    }
    for (key, backend) in [("one", &rig.backend), ("two", &other)] {
        assert!(plain(&rig, "elsewhere", backend).start().post(key).replayed());
    }

    let second = plain(&rig, "three", &rig.backend);
    fs::copy(rig.folder().join("one/oncegate.db"), second.folder.join("oncegate.db")).unwrap();
    let said = refusal(second);
    assert!(said.contains("one/oncegate.db") && said.contains("three/oncegate.db"), "{said}");
}

#[test]
fn the_default_store_is_for_one_backend_on_one_machine() {
    let rig = Rig::new();
    let url = format!("`sqlite:{}/state/oncegate.db`", rig.folder().display());
    drop(plain(&rig, "one", &rig.backend).start());
    let said = refusal(plain(&rig, "two", &Backend::start()));
    assert!(said.contains("store.url: is required") && said.contains(&url), "{said}");

    rig.write("open.yaml", rig.settings(json!({"listen": "0.0.0.0:80", "state_dir": "state", "store": {"url": null}})));
    let checked = run(oncegate().args(["check", "--config"]).arg(rig.folder().join("open.yaml")), "");
    assert!(checked.code == 2 && checked.stderr.contains(&url), "{}", checked.stderr);
}

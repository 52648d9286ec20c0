//! The command line.

use std::fs;

use crate::support::*;

const ROUTE: &str = "upstreams:\n  default:\n    url: http://127.0.0.1:3000\nroutes:\n  - path: /a\n";

fn with_file(command: &str, text: &str) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("gate.yaml"), text).unwrap();
    let finished = run(oncegate().args([command, "--config", "gate.yaml"]).current_dir(&folder), "");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "it left a file behind");
    finished
}

#[test]
fn serve_needs_no_file_and_no_other_server() {
    let rig = Rig::new();
    let mut gate = Gateway::new(rig.folder());
    gate.command.args(["--upstream", &rig.backend.url()]);
    let gate = gate.start();
    assert_eq!(gate.post("k").outcome(), "201");
    assert_eq!((gate.start().post("k").replayed(), rig.backend.count()), (true, 1));
    assert!(rig.folder().join("state/oncegate.db").exists());
}

#[test]
fn flags_override_the_file() {
    let (rig, other) = (Rig::new(), Backend::start());
    let mut gate = rig.prepare(json!({"listen": format!("127.0.0.1:{}", free_port())}));
    gate.command.args(["--upstream", &other.url(), "--store", "sqlite:flag.db"]);
    gate.start().post("k");
    assert_eq!((rig.backend.count(), other.count()), (0, 1));
    assert_eq!(["flag.db", "test.db"].map(|name| rig.folder().join(name).exists()), [true, false]);
}

#[test]
fn a_port_that_is_taken_is_named() {
    let rig = Rig::new();
    let (taken, free) = (format!("127.0.0.1:{}", rig.backend.listener.port), format!("127.0.0.1:{}", free_port()));
    let flags = ["serve", "--upstream", &rig.backend.url(), "--listen", &taken, "--admin", &free];
    let ended = run(oncegate().args(flags).current_dir(rig.folder()), "");
    assert!(ended.code != 0 && ended.stderr.contains(&taken), "{}", ended.stderr);
}

#[test]
fn serve_without_a_backend_says_how_to_name_one() {
    let folder = tempfile::tempdir().unwrap();
    let ended = run(oncegate().arg("serve").current_dir(&folder), "");
    assert!(ended.code == 2 && ended.stderr.contains("--upstream"), "{}", ended.stderr);
}

#[test]
fn an_error_is_named_with_its_file_line_setting_and_cause() {
    assert_eq!(with_file("check", &format!("{ROUTE}    retention: 1h30m\n")).code, 0);
    let errors = [
        ("retension: 1h", "retention"),
        ("retention: soon", "soon"),
        ("upstream: nowhere", "nowhere"),
        ("key: headr:X", "headr"),
        ("timeout: ${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE"),
        ("labels: header:Authorization", "credential"),
        ("retry: {when: [404]}", "404"),
        ("retry: {when: [504]}", "uncertain"),
        ("retry: {when: [no_answer]}", "on_unknown"),
    ];
    for (line, cause) in errors {
        for command in ["check", "serve"] {
            let ended = with_file(command, &format!("{ROUTE}    {line}\n"));
            assert_eq!(ended.code, 2, "{line}");
            for part in ["gate.yaml:6", line.split(':').next().unwrap(), cause] {
                assert!(ended.stderr.contains(part), "no {part:?} in {:?}", ended.stderr);
            }
        }
    }
}

#[test]
fn every_error_has_a_line_of_its_own() {
    for command in ["check", "serve"] {
        let ended =
            with_file(command, &format!("{ROUTE}    wiat: 1s\n    timeout: 0s\nlisten: ${{NOT_SET_ANYWHERE}}\n"));
        let expected = [
            "oncegate: gate.yaml:6: routes[0].wiat: unknown setting; did you mean `wait`?",
            "oncegate: gate.yaml:7: routes[0].timeout: must be longer than 0s",
            "oncegate: gate.yaml:8: listen: the environment variable NOT_SET_ANYWHERE is not set",
        ];
        assert_eq!((ended.code, Vec::from_iter(ended.stderr.lines())), (2, expected.into()));
    }
}

#[test]
fn a_warning_does_not_fail_the_check() {
    let ended = with_file("check", &format!("{ROUTE}store: {{prefix: shop}}\n"));
    assert_eq!(ended.stderr, "oncegate: warning: gate.yaml:6: store.prefix: is ignored by a SQL store\n");
    assert!(ended.code == 0 && ended.stdout.contains("is valid"), "{}", ended.stdout);
}

#[test]
fn a_missing_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let ended = run(oncegate().args(["check", "--config", "absent.yaml"]).current_dir(&folder), "");
    assert!(ended.code == 2 && ended.stderr.contains("absent.yaml"), "{}", ended.stderr);
}

#[test]
fn a_file_as_people_save_it_works_like_a_clean_one() {
    let rig = Rig::new();
    let text = "\u{feff}log:\nupstreams: {default: {url: '${BACKEND}'}}\nroutes:\n  - &strict\n    path: /a\n    \
                require_key: true\n    max_request: ${LIMIT}\n    methods: post\n  - {<<: *strict, path: /charges}\n";
    let mut gate = Gateway::new(rig.folder()).with_settings(&text.replace('\n', "\r\n"));
    gate.command.env("BACKEND", rig.backend.url()).env("LIMIT", "40");
    let gate = gate.start();
    let outcomes =
        [post("k").keyless(), post("k").body([0; 41]), post("k")].map(|request| gate.send(&request).outcome());
    assert_eq!(outcomes, ["400 key_missing", "413 request_too_large", "201"]);
}

#[test]
fn schema_prints_a_json_schema_that_refuses_unknown_settings() {
    let printed = run(oncegate().arg("schema"), "");
    let schema: Value = serde_json::from_str(&printed.stdout).unwrap();
    assert_eq!((printed.code, &schema["additionalProperties"]), (0, &json!(false)));
    assert!(schema["$schema"].as_str().unwrap().contains("json-schema.org"));
    assert!(["listen", "store", "upstreams", "routes"].iter().all(|name| schema["properties"][name].is_object()));
}

#[test]
fn completions_cover_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let printed = run(oncegate().args(["completions", shell]), "");
        assert!(printed.code == 0 && ["serve", "resolve", "upstream"].iter().all(|word| printed.stdout.contains(word)));
    }
    let unknown = run(oncegate().args(["completions", "teletype"]), "");
    assert!(unknown.code == 2 && unknown.stderr.contains("bash"), "{}", unknown.stderr);
}

#[test]
fn output_to_a_closed_pipe_is_no_panic() {
    for words in [&["schema"][..], &["completions", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = oncegate().args(words).stdout(writer).output().unwrap();
        assert!(ended.status.success(), "{words:?}: {}", String::from_utf8_lossy(&ended.stderr));
    }
}

#[test]
fn help_has_examples_and_version_is_the_crates() {
    assert!(run(oncegate().arg("--help"), "").stdout.contains("oncegate serve --upstream"));
    assert!(run(oncegate().arg("--version"), "").stdout.contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_demo_charges_twice_without_the_gateway_and_once_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let demo = run(oncegate().arg("demo").current_dir(&folder), "");
    assert_eq!(demo.code, 0, "{}", demo.stderr);
    let (twice, once) = (demo.stdout.find("2 charges"), demo.stdout.find("1 charge"));
    assert!(twice.is_some() && twice < once, "{}", demo.stdout);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

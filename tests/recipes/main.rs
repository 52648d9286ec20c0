//! Each file in `config/`, served as it stands and used as its comments say.

#[path = "../support/mod.rs"]
mod support;

mod example;
mod exports;
mod forms;
mod graphql;
mod jsonrpc;
mod outbound;
mod payments;
mod reconciled_payments;
mod repeatable_requests;
mod reviews;
mod senders;
mod signatures;
mod soap;
mod webhooks;

use std::{fs, path::Path};

use support::*;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn text_of(recipe: &str) -> String {
    fs::read_to_string(root().join("config").join(recipe)).unwrap()
}

/// A recipe has no fallback for a secret, since everyone would know it.
fn secrets() -> [(String, &'static str); 5] {
    senders::SCHEMES.map(|scheme| (format!("{}_WEBHOOK_SECRET", scheme.to_uppercase()), senders::SECRET))
}

/// Not yet started. The admin token is the tests' own.
fn prepare(rig: &Rig, text: &str) -> Gateway {
    let mut gate = Gateway::new(rig.folder()).with_settings(text);
    gate.command
        .env("BACKEND_URL", rig.backend.url())
        .env("ADMIN_TOKEN", TOKEN)
        .envs(secrets())
        .env_remove("STORE_URL");
    gate
}

/// The recipe, with the two sections that it leaves to its user. A busy machine must not look like a store that is down.
fn completed(recipe: &str) -> String {
    text_of(recipe) + "store: {timeout: 10s}\nadmin: {token: '${ADMIN_TOKEN}'}\n"
}

#[track_caller]
fn serve(rig: &Rig, recipe: &str) -> Gateway {
    prepare(rig, &completed(recipe)).start()
}

/// A page that a backend shows in place of its protocol's answer.
fn page(status: u16, html: &str) -> Message {
    answer(status).with("Content-Type", "text/html").body(html)
}

/// Sends a request twice, to a backend that gives `answer` each time, and tells what the first answer made of it.
#[track_caller]
fn state_after(rig: &Rig, gate: &Gateway, request: &Message, answer: Message) -> &'static str {
    let before = rig.backend.count();
    rig.backend.always(answer.clone());
    assert_eq!(gate.send(request).text(), answer.text());
    let again = gate.send(request);
    match (rig.backend.count() - before, again.replayed()) {
        (2, false) => "failed",
        (1, true) => "completed",
        (1, false) if again.text().contains("outcome_unknown") => "unknown",
        _ => panic!("{again:?}"),
    }
}

/// What an operator sees of the one unknown operation.
#[track_caller]
fn the_unknown_operation(gate: &Gateway) -> Value {
    let listed = gate.admin("/v1/operations?state=unknown").json()["operations"].take();
    let [operation] = &listed.as_array().unwrap()[..] else { panic!("{listed}") };
    operation.clone()
}

#[test]
fn every_file_is_valid_with_only_its_secrets_set_and_is_in_the_manual() {
    let manual = fs::read_to_string(root().join("docs/recipes.md")).unwrap();
    let files = fs::read_dir(root().join("config")).unwrap().map(|entry| entry.unwrap().path());
    let recipes: Vec<_> = files.filter(|file| file.extension().is_some_and(|kind| kind == "yaml")).collect();
    assert_eq!(recipes.len(), 12, "a new recipe needs a test of its own");
    for file in recipes {
        let mut command = oncegate();
        command.env_clear().env("STATE_DIRECTORY", env!("CARGO_TARGET_TMPDIR")).envs(secrets());
        let checked = run(command.args(["check", "--config"]).arg(&file), "");
        assert_eq!(checked.code, 0, "{}", checked.stderr);
        assert!(manual.contains(&format!("(../config/{})", file.file_name().unwrap().display())), "{file:?}");
    }
}

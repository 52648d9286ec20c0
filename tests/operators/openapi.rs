//! `docs/openapi.yaml` against the running server: each answer is as documented, and each documented one is seen.

use std::collections::BTreeSet;

use crate::{
    correcting::staff,
    incident::*,
    schema::{DOCUMENT, check, items, members},
    support::*,
};

const LOOKUPS: [&str; 2] = ["/_oncegate/status/{path}", "/_oncegate/result/{path}"];
const LIST: &str = "/v1/operations";
const SHOW: &str = "/v1/operations/{id}";
const RESOLVE: &str = "/v1/operations/{id}/resolve";
const ACCEPT_LOSS: &str = "/v1/store/accept-loss";
const AMEND: &str = "/v1/operations/{id}/amend";
const REOPEN: &str = "/v1/operations/{id}/reopen";
const ERASE: &str = "/v1/operations/{id}/erase";
const REDELIVER: &str = "/v1/operations/{id}/redeliver";
const CANCEL: &str = "/v1/operations/{id}/cancel";
const POSTS: [&str; 7] = [RESOLVE, ACCEPT_LOSS, AMEND, REOPEN, ERASE, REDELIVER, CANCEL];

fn correction(path: &str, attempts: u32) -> Value {
    let mut body = json!({"attempts": attempts, "note": "Asked for"});
    if path == AMEND {
        body["response"] = json!({"status": 200, "body_base64": "/w=="});
    }
    assert_eq!(check(&body, body_schema(call_at(path))), Ok(()));
    body
}

/// The documented answers that have not been seen yet, by call and status.
struct Audit(BTreeSet<(String, String)>);

impl Audit {
    fn new() -> Audit {
        let calls = members(&DOCUMENT["paths"]).flat_map(|(_, path)| members(path)).map(|(_, call)| call);
        let answers = calls.flat_map(|call| {
            members(&call["responses"]).map(|(status, _)| (call["operationId"].to_string(), status.clone()))
        });
        Audit(answers.collect())
    }

    #[track_caller]
    fn hold(&mut self, path: &str, answer: &Message) {
        self.hold_to(call_at(path), answer);
    }

    #[track_caller]
    fn hold_to(&mut self, call: &Value, answer: &Message) {
        let (name, responses) = (call["operationId"].to_string(), &call["responses"]);
        let status = if answer.replayed() { "default".into() } else { answer.status().to_string() };
        let documented = responses.get(&status).unwrap_or_else(|| panic!("{name} cannot answer {answer:?}"));
        assert!(members(&documented["headers"]).all(|(name, _)| answer.header(name).is_some()), "{answer:?}");

        let media_type = answer.header("Content-Type").unwrap().split(';').next().unwrap();
        let content = documented["content"].get(media_type).or(documented["content"].get("*/*")).expect(media_type);
        if let Some(schema) = content.get("schema") {
            assert_eq!(check(&answer.json(), schema), Ok(()), "{name}");
        }
        if media_type == "application/problem+json" {
            let code = format!("`{}`", answer.field("code"));
            assert!(documented["description"].as_str().unwrap().contains(&code), "{name} {status} lacks {code}");
        }
        self.0.remove(&(name, status));
    }

    /// Makes each call of the admin listener about this id, with the token, a viewer's, and none.
    fn admin_calls(&mut self, gate: &Gateway, id: &str) {
        for (path, _) in members(&DOCUMENT["paths"]).filter(|(path, _)| !LOOKUPS.contains(&path.as_str())) {
            let request = get(&path.replace("{id}", id));
            let request = match path.as_str() {
                RESOLVE => request.method("POST").body(not_run(9).to_string()),
                ACCEPT_LOSS => request.method("POST").body(r#"{"note": "Clients were told"}"#),
                _ if POSTS.contains(&path.as_str()) => request.method("POST").body(correction(path, 9).to_string()),
                _ => request,
            };
            let refused = exchange(gate.admin_port, &request).unwrap();
            assert_eq!(refused.status() == 401, call_at(path).get("security").is_none(), "{path}");
            self.hold(path, &refused);
            self.hold(path, &exchange(gate.admin_port, &request.clone().bearer("support-token")).unwrap());
            self.hold(path, &exchange(gate.admin_port, &request.bearer(TOKEN)).unwrap());
        }
    }

    fn lookups(&mut self, gate: &Gateway, target: &str) {
        for path in LOOKUPS {
            self.hold(path, &gate.send(&get(&path.replace("{path}", target))));
        }
        self.hold_to(cancellation(), &gate.send(&get(&LOOKUPS[0].replace("{path}", target)).method("DELETE")));
    }
}

fn cancellation() -> &'static Value {
    &DOCUMENT["paths"][LOOKUPS[0]]["delete"]
}

fn call_at(path: &str) -> &'static Value {
    &DOCUMENT["paths"][path][if POSTS.contains(&path) { "post" } else { "get" }]
}

fn body_schema(call: &Value) -> &Value {
    call.pointer("/requestBody/content/application~1json/schema").unwrap()
}

#[test]
fn every_answer_is_documented_and_every_documented_answer_is_given() {
    let mut audit = Audit::new();
    operations_in_every_state(&mut audit);
    requests_in_a_queue(&mut audit);
    faulty_calls(&mut audit);
    a_gateway_in_trouble(&mut audit);
    a_store_that_forgot(&mut audit);
    assert_eq!(audit.0, BTreeSet::new());
}

fn operations_in_every_state(audit: &mut Audit) {
    let (rig, receiver) = (Rig::new(), Backend::start());
    let events = json!({"url": receiver.url(), "secret": format!("whsec_{}", "abcd".repeat(8)), "audit": true});
    let defaults = json!({"lookup": true, "labels": "json:/amount", "max_response": 100});
    let gate = steadfast(&rig, json!({"defaults": defaults, "events": events, "admin": {"operators": staff()}}));
    rig.backend.listener.stop();
    gate.post("rejected");
    rig.backend.listener.start();
    rig.backend.script([answer(201), answer(400), answer(201).body([b' '; 200]), answer(504)]);
    for key in ["completed", "failed", "large", "unknown"] {
        gate.post(key);
    }

    let response = json!({"status": 201, "headers": {"Content-Type": "text/plain"}, "body": "Paid"});
    let resolution = json!({"as": "completed", "attempts": 1, "note": "Charge 912", "response": response});
    assert_eq!(check(&resolution, body_schema(call_at(RESOLVE))), Ok(()));
    audit.hold(RESOLVE, &resolve(&gate, &lose(&rig, &gate, &post("resolved")), resolution));
    let (_hold, _client) = (rig.backend.hold(), gate.begin(&post("running")));
    gate.wait_for_state("running", "running");

    for key in ["rejected", "completed", "failed", "large", "unknown", "resolved", "running"] {
        audit.lookups(&gate, &format!("charges?key={key}&wait=1ms"));
        audit.admin_calls(&gate, &gate.status(key).field("id"));
    }
    for (path, key) in [(AMEND, "large"), (REOPEN, "completed"), (ERASE, "resolved")] {
        let target = path.replace("{id}", &gate.status(key).field("id"));
        audit.hold(path, &gate.admin_post(&target, &correction(path, 1)));
    }
    audit.hold(LIST, &gate.admin("/v1/operations?state=any"));
    receiver.wait_for(13);
    check_events(&receiver);
}

fn check_events(receiver: &Backend) {
    for event in receiver.calls() {
        let kind = match event.field("type").as_str() {
            "store.lost" => "storeLost",
            name if name.starts_with("operator.") => "operatorAction",
            _ => "event",
        };
        assert_eq!(check(&event.json(), body_schema(&DOCUMENT["webhooks"][kind]["post"])), Ok(()));
    }
}

fn requests_in_a_queue(audit: &mut Audit) {
    let (rig, receiver) = (Rig::new(), Backend::start());
    let events = json!({"url": receiver.url(), "secret": "whsec_c2VjcmV0", "audit": true});
    let defaults = json!({"lookup": true, "queue": {"order": [], "give_up_after": "1h"}});
    let gate = steadfast(&rig, json!({"defaults": defaults, "events": events, "admin": {"operators": staff()}}));
    rig.backend.script([answer(400), answer(500)]);
    let ids = ["undelivered", "unknown", "queued", "unwanted"].map(|key| gate.post(key).field("id"));
    gate.wait_for_state("unknown", "unknown");

    ids.iter().for_each(|id| audit.admin_calls(&gate, id));
    audit.hold(LOOKUPS[1], &gate.send(&get("/_oncegate/result/charges?key=undelivered")));
    audit.hold(REDELIVER, &gate.admin_post(&REDELIVER.replace("{id}", &ids[0]), &correction(REDELIVER, 1)));
    audit.hold(CANCEL, &gate.admin_post(&CANCEL.replace("{id}", &ids[3]), &correction(CANCEL, 0)));
    for key in ["unknown", "queued", "unwanted", "absent"] {
        audit.lookups(&gate, &format!("charges?key={key}"));
    }
    audit.hold(LIST, &gate.admin("/v1/operations?state=any"));
    receiver.wait_for(6);
    check_events(&receiver);
}

fn faulty_calls(audit: &mut Audit) {
    let rig = Rig::new();
    let routes = json!([{"path": "/closed", "lookup": false}, {"path": "/scoped", "scope": "header:Tenant"}, {"path": "/charges"}]);
    let gate = rig.gateway(json!({"routes": routes}));
    for target in [
        "closed?key=k",
        "scoped?key=k",
        "charges?key=k",
        "charges",
        "charges?key=",
        "charges?key=k&wait=soon",
        "other?key=k",
    ] {
        audit.lookups(&gate, target);
    }
    audit.admin_calls(&gate, NO_SUCH_ID);
    audit.admin_calls(&gate, "no-id");
    audit.hold(LIST, &gate.admin("/v1/operations?limit=0"));

    audit.hold(ACCEPT_LOSS, &gate.admin_post(ACCEPT_LOSS, &json!({})));
    let stalled = POSTS.map(|path| {
        let call = post("").to(&path.replace("{id}", NO_SUCH_ID)).bearer(TOKEN);
        audit.hold(path, &exchange(gate.admin_port, &call.clone().body(vec![b' '; (2 << 20) + 1])).unwrap());
        let mut link = Link::connect(gate.admin_port).unwrap();
        link.write(call.cut_short(1)).unwrap();
        (path, link)
    });
    stalled.into_iter().for_each(|(path, mut link)| audit.hold(path, &link.answer()));

    let id = lose(&rig, &gate, &post("k"));
    let database = rusqlite::Connection::open(rig.folder().join("test.db")).unwrap();
    database.execute("UPDATE records SET bytes = substr(bytes, 1, 20)", []).unwrap();
    audit.admin_calls(&gate, &id);
    assert_eq!(gate.admin(&SHOW.replace("{id}", &id)).outcome(), "500 record_damaged");
}

fn a_gateway_in_trouble(audit: &mut Audit) {
    let rig = Rig::on(&format!("redis://127.0.0.1:{}", free_port()));
    let settings = json!({"limits": {"lookups_per_second": 1}, "drain": {"delay": "1m"}, "defaults": {"lookup": true}});
    let gate = rig.prepare(settings).start_until("/readyz");
    audit.admin_calls(&gate, NO_SUCH_ID);
    for path in LOOKUPS {
        let lookup = get(&path.replace("{path}", "charges?key=k")).bearer(path);
        together(10, |_| gate.send(&lookup)).iter().for_each(|answer| audit.hold(path, answer));
    }
    let lookup = get("/_oncegate/status/charges?key=k").bearer("another").method("DELETE");
    for answer in together(10, |_| gate.send(&lookup)) {
        audit.hold_to(cancellation(), &answer);
    }
    gate.signal(Signal::TERM);
    eventually(|| gate.admin("/readyz").status() == 503);
    audit.admin_calls(&gate, NO_SUCH_ID);
}

fn a_store_that_forgot(audit: &mut Audit) {
    let (rig, receiver) = (Rig::new(), Backend::start());
    let events = json!({"url": receiver.url(), "secret": "whsec_c2VjcmV0", "audit": true});
    let gate = rig.gateway(json!({"store": {"on_loss": "hold"}, "events": events}));
    std::fs::remove_file(rig.folder().join("test.db")).unwrap();
    audit.hold("/readyz/store", &gate.admin("/readyz/store"));
    audit.admin_calls(&gate, NO_SUCH_ID);
    receiver.wait_for(2);
    check_events(&receiver);
}

#[test]
fn the_lists_parameters_are_those_that_the_server_takes() {
    let rig = Rig::new();
    let gate = rig.plain();
    let names = items(&call_at(LIST)["parameters"]).map(|parameter| parameter["name"].as_str().unwrap());
    let takes = format!("which takes {}.", Vec::from_iter(names).join(", "));
    assert!(gate.admin("/v1/operations?other=1").field("detail").ends_with(&takes));
    for reason in items(&DOCUMENT["components"]["schemas"]["Reason"]["enum"]) {
        assert_eq!(gate.admin(&format!("/v1/operations?reason={}", reason.as_str().unwrap())).status(), 200);
    }
    assert_eq!(gate.admin("/v1/overview").json()["version"], DOCUMENT["info"]["version"]);
}

#[test]
fn the_console_has_words_for_just_the_documented_reasons_and_events() {
    let rig = Rig::new();
    let (words, schemas) = (rig.plain().admin("/console/words.json").json(), &DOCUMENT["components"]["schemas"]);
    let codes = items(&schemas["Reason"]["enum"]).chain(items(&schemas["HistoryEntry"]["properties"]["event"]["enum"]));
    let codes: BTreeSet<_> = codes.map(|code| code.as_str().unwrap()).collect();
    assert_eq!(BTreeSet::from_iter(members(&words).map(|(code, _)| code.as_str())), codes);
}

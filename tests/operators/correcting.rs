//! Reading, amending, reopening and erasing a completed operation, and the trail that each leaves.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use crate::{incident::*, support::*};

const ON_CALL: &str = "on-call-token";
const SUPPORT: &str = "support-token";

pub fn staff() -> Value {
    json!([{"name": "on-call", "token": ON_CALL, "role": "operator"}, {"name": "support", "token": SUPPORT, "role": "viewer"}])
}

fn completed(gate: &Gateway, key: &str) -> String {
    gate.post(key);
    gate.status(key).field("id")
}

fn call(gate: &Gateway, token: &str, target: &str, body: Option<Value>) -> Message {
    let request = get(&format!("/v1/operations/{target}")).bearer(token);
    let request = if let Some(body) = body { request.method("POST").body(body.to_string()) } else { request };
    exchange(gate.admin_port, &request).unwrap()
}

#[test]
fn an_answer_is_shown_decoded_or_in_base64_and_can_be_given_back() {
    let (rig, mut gzip) = (Rig::new(), GzEncoder::new(Vec::new(), Compression::fast()));
    gzip.write_all("bezahlt ✓".as_bytes()).unwrap();
    let compressed = answer(201).with("Content-Encoding", "gzip").and("Link", "<a>").and("Link", "<b>");
    rig.backend.script([compressed.body(gzip.finish().unwrap()), answer(200).body([0xff, 0])]);
    let gate = rig.plain();
    let [text, binary] = ["text", "binary"].map(|key| completed(&gate, key));
    let shown = call(&gate, TOKEN, &format!("{text}/answer"), None).json();
    assert_eq!((&shown["body"], &shown["headers"]["link"]), (&json!("bezahlt ✓"), &json!("<a>, <b>")));
    assert_eq!(shown["headers"].get("content-encoding"), None);

    let shown = call(&gate, TOKEN, &format!("{binary}/answer"), None).json();
    assert_eq!((&shown["body_base64"], shown.get("body")), (&json!("/wA="), None));
    let amend = json!({"attempts": 1, "note": "swapped", "response": shown});
    assert_eq!(call(&gate, TOKEN, &format!("{text}/amend"), Some(amend)).status(), 200);
    assert_eq!(gate.post("text").body, [0xff, 0]);
}

#[test]
fn headers_that_repeat_or_are_not_ascii_are_listed_and_can_be_given_back() {
    let rig = Rig::new();
    let gate = rig.route(json!({"replay_cookies": true}));
    let id = completed(&gate, "k");
    let amend = |response: &Value| {
        call(&gate, TOKEN, &format!("{id}/amend"), Some(json!({"attempts": 1, "note": "n", "response": response})))
    };
    let headers = json!([
        {"name": "set-cookie", "value": "a=1; Expires=Fri, 01 Jan 2100 00:00:00 GMT"},
        {"name": "set-cookie", "value": "b=2"},
        {"name": "x-name", "value": "Zoë"},
        {"name": "x-latin", "value_base64": "Y2Fm6Q=="},
    ]);
    let response = json!({"status": 201, "headers": headers, "body": "a\r\nb"});
    assert_eq!(amend(&response).status(), 200);
    assert_eq!(call(&gate, TOKEN, &format!("{id}/answer?headers=list"), None).json(), response);
    assert_eq!(gate.post("k").all("Set-Cookie").len(), 2);

    assert_eq!(amend(&json!({"status": 201, "headers": {"X-Name": "Zoë"}})).status(), 200);
    for header in
        [json!({"value": "a\r\nb: c"}), json!({"value_base64": "?"}), json!({"value": "", "value_base64": ""})]
    {
        let mut response = json!({"status": 201, "headers": [header]});
        response["headers"][0]["name"] = json!("x");
        assert_eq!(amend(&response).outcome(), "400 invalid_request");
    }
}

#[test]
fn of_amendments_to_the_same_answer_one_is_stored() {
    let rig = Rig::new();
    let gate = rig.plain();
    let id = completed(&gate, "k");
    let amend = |seen: &str, body: usize| {
        let response = json!({"status": 200, "body": body.to_string()});
        let amendment = json!({"attempts": 1, "updated_at": seen, "note": "n", "response": response});
        call(&gate, TOKEN, &format!("{id}/amend"), Some(amendment)).outcome()
    };
    assert_eq!(amend("yesterday", 0), "400 invalid_request");
    let seen = gate.status("k").field("updated_at");
    let mut outcomes = together(4, |number| amend(&seen, number));
    assert_eq!(outcomes.remove(gate.post("k").text().parse().unwrap()), "200");
    assert_eq!(outcomes, ["409 answer_changed"; 3]);
}

#[test]
fn a_call_that_does_not_fit_changes_nothing() {
    let rig = Rig::new();
    let gate = steadfast(&rig, json!({}));
    let (done, unknown) = (completed(&gate, "done"), lose(&rig, &gate, &post("lost")));
    for (id, action, body, outcome) in [
        (&done, "reopen", json!({"attempts": 2, "note": "n"}), "409 attempts_changed"),
        (&done, "reopen", json!({"attempts": 1, "note": " \t "}), "400 invalid_request"),
        (&done, "reopen", json!({"attempts": 1, "note": "ع".repeat(1001)}), "400 invalid_request"),
        (&done, "reopen", json!({"note": "n"}), "400 invalid_request"),
        (&done, "amend", json!({"attempts": 1, "note": "n", "response": {"status": 99}}), "400 invalid_request"),
        (&done, "erase", json!({}), "400 invalid_request"),
        (&done, "delete", json!({}), "404 not_found"),
        (&unknown, "erase", json!({"note": "n"}), "409 not_completed"),
    ] {
        assert_eq!(call(&gate, TOKEN, &format!("{id}/{action}"), Some(body.clone())).outcome(), outcome, "{body}");
    }
    assert_eq!((history(&gate, &done).len(), gate.post("done").replayed()), (2, true));
    let reopen = json!({"attempts": 1, "note": "ع".repeat(1000)});
    let outcomes = [(); 2].map(|()| call(&gate, TOKEN, &format!("{done}/reopen"), Some(reopen.clone())).outcome());
    assert_eq!(outcomes, ["200", "409 not_completed"]);
}

#[test]
fn an_erased_operation_leaves_nothing_in_its_row_and_stays_protected() {
    let rig = Rig::new();
    let routes = json!([{"path": "/people/{name}", "labels": "json:/mail", "lookup": true}]);
    let gate = steadfast(&rig, json!({"routes": routes}));
    let request = post("someone-1").to("/people/someone").body(r#"{"mail":"someone@shop.test"}"#);
    let id = lose(&rig, &gate, &request);
    let response = json!({"status": 201, "headers": {"Location": "/someone"}, "body": "someone"});
    resolve(&gate, &id, json!({"as": "completed", "attempts": 1, "note": "someone paid", "response": response}));
    for _ in 0..2 {
        assert_eq!(call(&gate, TOKEN, &format!("{id}/erase"), Some(json!({"note": "on request"}))).status(), 200);
    }

    let database = rusqlite::Connection::open(rig.folder().join("test.db")).unwrap();
    let holding = "SELECT count(*) FROM records WHERE instr(CAST(bytes AS BLOB), CAST('someone' AS BLOB))";
    assert_eq!(database.query_row(holding, [], |row| row.get(0)), Ok(0));
    let retry = gate.send(&request);
    assert_eq!((retry.outcome().as_str(), retry.json().get("status_url")), ("410 answer_unavailable", None));
    assert_eq!(gate.send(&request.body("other")).outcome(), "422 key_reused");
    assert_eq!(gate.send(&get("/_oncegate/status/people/someone?key=someone-1")).field("state"), "completed");
    assert_eq!(call(&gate, TOKEN, &format!("{id}/answer"), None).outcome(), "410 answer_unavailable");
    let reopened = call(&gate, TOKEN, &format!("{id}/reopen"), Some(json!({"attempts": 1, "note": "n"})));
    assert_eq!((reopened.outcome().as_str(), rig.backend.count()), ("409 erased", 1));
}

#[test]
fn what_an_operator_does_is_recorded_under_their_name_and_a_viewer_only_looks() {
    let (rig, receiver) = (Rig::new(), Backend::start());
    let events = json!({"url": receiver.url(), "secret": "whsec_c2VjcmV0", "audit": true});
    let gate = steadfast(&rig, json!({"admin": {"operators": staff()}, "events": events, "log": {"level": "error"}}));
    let (id, response) = (lose(&rig, &gate, &post("k")), json!({"status": 201, "body": "paid"}));
    let steps = [
        ("resolve", Some(json!({"as": "completed", "attempts": 1, "response": response}))),
        ("answer", None),
        ("amend", Some(json!({"attempts": 1, "note": "typo", "response": response}))),
        ("erase", Some(json!({"note": "on request"}))),
    ];
    for (action, body) in steps {
        assert_eq!(call(&gate, SUPPORT, &format!("{id}/{action}"), body.clone()).outcome(), "403 forbidden");
        assert_eq!(call(&gate, ON_CALL, &format!("{id}/{action}"), body).status(), 200);
    }
    call(&gate, TOKEN, &format!("{id}/erase"), Some(json!({"note": "again"})));
    let by = column(&call(&gate, SUPPORT, &id, None).json()["history"], "by");
    assert_eq!(json!(by), json!([null, null, "on-call", "on-call", "on-call", "admin"]));

    receiver.wait_for(7);
    let mut sent =
        Vec::from_iter(receiver.calls().iter().map(|it| format!("{} {}", it.field("type"), it.json()["data"]["by"])));
    sent.sort();
    let expected = r#"operation.completed null,operation.unknown null,operator.amended "on-call",operator.erased "admin",operator.erased "on-call",operator.read "on-call",operator.resolved "on-call""#;
    assert_eq!(sent.join(","), expected);
    let log = gate.log();
    assert_eq!(log.lines().filter(|line| line.contains("on-call") && line.contains("127.0.0.1")).count(), 4, "{log}");
    assert!(!log.contains(ON_CALL));
}

#[test]
fn a_verdict_sends_no_audit_event_unless_asked() {
    let (rig, receiver) = (Rig::new(), Backend::start());
    let gate = steadfast(&rig, json!({"events": {"url": receiver.url(), "secret": "whsec_c2VjcmV0"}}));
    let id = lose(&rig, &gate, &post("k"));
    assert_eq!(resolve(&gate, &id, not_run(1)).json()["history"][2]["by"], "admin");
    eventually(|| receiver.count() == 2 && gate.metric("oncegate_event_backlog", &[]) == 0.0);
    assert!(receiver.calls().iter().all(|event| event.field("type").starts_with("operation.")));
}

#[test]
fn a_reload_revokes_a_token_and_named_operators_need_no_admin_token() {
    let rig = Rig::new();
    let gate = rig.gateway(json!({"admin": {"token": null, "operators": staff()}}));
    let status = |token| call(&gate, token, NO_SUCH_ID, None).status();
    assert_eq!([ON_CALL, SUPPORT, TOKEN, ""].map(status), [404, 404, 401, 401]);
    assert!(!gate.log().contains("admin.token is not set"));
    gate.reload(&rig.settings(json!({"admin": {"operators": [staff()[1]]}})));
    eventually(|| [ON_CALL, SUPPORT, TOKEN].map(status) == [401, 404, 404]);
}

#[test]
fn operators_who_could_be_mistaken_for_each_other_are_refused() {
    let rig = Rig::new();
    for (name, token, cause) in [
        ("admin", "own", "belongs to whoever has"),
        ("support", "own", "two operators"),
        ("ada", TOKEN, "is shared"),
        ("ada", SUPPORT, "is shared"),
        ("a\nb", "own", "printable"),
    ] {
        let operators = json!([staff()[1], {"name": name, "token": token, "role": "operator"}]);
        rig.write("bad.yaml", rig.settings(json!({"admin": {"operators": operators}})));
        let checked = run(oncegate().args(["check", "--config", "bad.yaml"]).current_dir(rig.folder()), "");
        assert!(checked.code != 0 && checked.stderr.contains(cause), "{}", checked.stderr);
    }
}

#[test]
fn a_search_takes_whole_values_or_parts_and_owns_up_to_what_it_cannot_read() {
    let rig = Rig::new();
    let gate = rig.route(json!({"labels": ["json:/z", "json:/a"]}));
    ["ord-1", "ord-10", "a.b"].iter().for_each(|key| drop(gate.send(&post(key).body(r#"{"a":1,"z":2}"#))));
    let id = gate.status("a.b").field("id");
    let found = |query: &str| listed(&gate, &format!("state=any&{query}")).len();
    let queries = [
        "search=ORD-1",
        "search=ord-1&exact=true",
        "search=.",
        &format!("search={id}"),
        &format!("search={}", &id[..8]),
    ];
    assert_eq!(queries.map(found), [2, 1, 1, 1, 0]);
    assert!(call(&gate, TOKEN, &id, None).text().contains(r#""labels":{"json:/z":"2","json:/a":"1"}"#));

    let database = rusqlite::Connection::open(rig.folder().join("test.db")).unwrap();
    database.execute("UPDATE records SET bytes = substr(bytes, 1, 20) WHERE hex(id) = upper(?1)", [&id]).unwrap();
    let page = gate.admin("/v1/operations?state=any&search=a.b").json();
    assert_eq!(page, json!({"operations": [], "next": null, "scanned": 3, "unreadable": 1}));
}

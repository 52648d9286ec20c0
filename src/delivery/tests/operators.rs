use super::*;
use crate::store::Index;

#[tokio::test(start_paused = true)]
async fn doubt_holds_up_its_own_line_and_shows_how_many_wait() {
    let node = Node::start("defaults: {queue: {order: 'json:/customer'}}");
    node.backend.script([HANG_UP]);
    let head = node.post("a1").await;
    assert_eq!(node.state("a1").await, "unknown");
    for key in ["a2", "a3", "b1"] {
        node.post(key).await;
        sleep(SECOND * 100).await;
    }
    let shown = node.show(&format!("operations/{}", head.id())).await;
    assert_eq!(
        [&shown["waiting_behind"], &shown["queue"]["ordered"], &shown["expires_at"]],
        [&json!(2), &json!(true), &Value::Null]
    );
    let record = node.gateway.ledger.records.read(head.id().parse().unwrap()).await.unwrap().unwrap();
    let line = record.ticket.as_ref().unwrap().terms.line.unwrap().to_string();
    assert!(["alice-secret", "customer", &line].iter().all(|secret| !shown.to_string().contains(secret)));
    let queue = json!({"route": "default", "depth": 3, "oldest_seconds": 300, "undelivered": 0, "obstacle": null});
    assert_eq!(node.show("queues").await, json!({"queues": [queue]}));

    let first = node.show("operations?state=queued&limit=1").await;
    let cursor = first["next"].as_str().unwrap();
    let second = node.show(&format!("operations?state=queued&cursor={cursor}")).await;
    assert_eq!([&first, &second].map(|page| &page["operations"][0]["key"]), ["a2", "a3"]);
    assert_eq!(node.show(&format!("operations?state=undelivered&cursor={cursor}")).await["code"], "invalid_request");
    for (filter, count) in [("route=default", 2), ("route=other", 0), ("key=a3", 1)] {
        assert_eq!(
            node.show(&format!("operations?state=queued&{filter}")).await["operations"].as_array().unwrap().len(),
            count
        );
    }

    node.change(&head, "resolve", json!({"as": "not_run", "attempts": 1})).await;
    assert_eq!(node.state("a3").await, "completed");
    assert_eq!(node.backend.keys(), ["a1", "b1", "a1", "a2", "a3"]);
}

#[tokio::test(start_paused = true)]
async fn an_operator_redelivers_or_cancels_what_was_undelivered_and_is_audited() {
    let node = Node::start("defaults: {queue: true}");
    node.gateway.ledger.outbox.configure(true, true);
    node.backend.script([422, 422]);
    let (again, dropped) = (node.post("a").await, node.post("b").await);
    assert_eq!(node.state("b").await, "failed");
    let noted = |attempts: u32, note: &str| json!({"attempts": attempts, "note": note});
    for (operation, action, done, too_late) in [
        (&again, "redeliver", "200 queued", "409 not_undelivered"),
        (&dropped, "cancel", "200 cancelled", "409 too_late"),
    ] {
        let path = format!("/v1/operations/{}/{action}", operation.id());
        assert_eq!(node.admin_as("a-viewers-long-token", &path, noted(1, "why")).await.outcome(), "403 forbidden");
        for (body, expected) in [
            (noted(1, " "), "400 invalid_request"),
            (noted(0, "why"), "409 attempts_changed"),
            (noted(1, "why"), done),
            (noted(1, "why"), too_late),
        ] {
            assert_eq!(node.change(operation, action, body).await.outcome(), expected);
        }
    }
    assert_eq!(node.state("a").await, "completed");
    assert_eq!(node.show("operations?state=cancelled").await["operations"][0]["key"], "b");
    assert_eq!(node.backend.keys()[2..], ["a"]);

    let mut kinds = Vec::new();
    for event in node.store.listed(Index::Events) {
        let body = node.gateway.ledger.outbox.read(event.id).await.unwrap().unwrap().body;
        kinds.push(serde_json::from_slice::<Value>(&body).unwrap()["type"].as_str().unwrap().to_owned());
    }
    kinds.sort();
    let expected = "operation.cancelled operation.completed operation.failed operation.failed operator.cancelled operator.redelivered";
    assert_eq!(kinds.join(" "), expected);
}

#[tokio::test(start_paused = true)]
async fn requests_wait_and_are_reported_for_as_long_as_no_route_delivers_them() {
    let first = Node::start("routes: {path: /pay, queue: true}");
    first.backend.script([429]);
    first.post("k").await;
    assert_eq!(first.state("k").await, "queued");
    first.background.abort();

    let node = first.beside("routes: {path: /other}");
    for (next_settings, obstacle, depth) in [
        ("routes: {path: /pay, queue: true, mode: observe}", json!("route_gone"), 1),
        ("routes: {path: /pay}", json!("not_enforcing"), 1),
        ("routes: {path: /pay}", Value::Null, 0),
    ] {
        sleep(SECOND * 10).await;
        let queue = node.show("queues").await["queues"][0].take();
        assert_eq!([&queue["obstacle"], &queue["depth"]], [&obstacle, &json!(depth)]);
        node.gateway.reload(config(next_settings));
    }
    assert_eq!(node.backend.keys(), ["k", "k"]);
}

#[tokio::test(start_paused = true)]
async fn denials_slow_a_queue_and_a_loss_holds_it_and_leaves_its_requests_unknown() {
    let node = Node::start("defaults: {queue: {concurrency: 1}}\nstore: {on_loss: hold}");
    node.backend.answers(|_| 401);
    for n in 0..20 {
        node.post(&format!("k{n}")).await;
    }
    sleep(SECOND * 10).await;
    assert_eq!((&node.show("queues").await["queues"][0]["obstacle"], node.backend.keys().len()), (&json!("slowed"), 8));

    let backup = node.store.contents.lock().clone();
    sleep(SECOND * 10).await;
    *node.store.contents.lock() = backup;
    sleep(SECOND * 60).await;
    assert_eq!((&node.show("queues").await["queues"][0]["obstacle"], node.backend.keys().len()), (&json!("held"), 9));
    assert_eq!(node.store.listed(Index::Unknown).len(), 20);
}

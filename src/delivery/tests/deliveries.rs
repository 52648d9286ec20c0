use futures_util::future::join_all;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_request_is_accepted_at_once_and_delivered_once() {
    let node = Node::start("defaults: {queue: true}\ncors: {origins: 'https://shop'}");
    let headers = [
        ("authorization", ALICE),
        ("idempotency-key", "k"),
        ("origin", "https://shop"),
        ("connection", "upgrade"),
        ("upgrade", "websocket"),
    ];
    let first = node.send("POST", "/pay", &headers, r#"{"customer":"k"}"#).await;
    assert_eq!(
        (&*first.outcome(), &first.headers["location"]),
        ("202 queued", &"/_oncegate/status/pay?key=k".parse().unwrap())
    );
    assert!(first.headers["access-control-expose-headers"].to_str().unwrap().contains("Location"));
    assert_eq!(node.post("k").await.status, 202);
    assert_eq!(node.send("POST", "/pay", &headers, "{}").await.outcome(), "422 key_reused");
    assert_eq!(node.post_as("Bearer other", "k").await.outcome(), "422 credentials_changed");
    assert_eq!(node.send("POST", "/pay", &[], "{}").await.outcome(), "400 key_missing");

    assert_eq!(node.look_up("GET", "result", "k").await.outcome(), "409 in_progress");
    assert_eq!(node.look_up("GET", "status", "k&wait=5s").await.outcome(), "200 completed");
    assert_eq!(node.post("k").await.outcome(), "201 backend");
    let [call] = &node.backend.deliveries()[..] else { panic!("expected one delivery") };
    assert!(
        call.headers["authorization"] == ALICE
            && call.body == r#"{"customer":"k"}"#
            && !call.headers.contains_key("upgrade")
    );

    let asked = [("origin", "https://shop"), ("access-control-request-method", "DELETE")];
    assert_eq!(
        node.send("OPTIONS", "/_oncegate/status/pay", &asked, "").await.headers["access-control-allow-methods"],
        "DELETE"
    );
}

#[tokio::test(start_paused = true)]
async fn with_wait_the_client_gets_the_backends_own_word_if_it_comes_in_time() {
    let node = Node::start("defaults: {queue: {status: 200}, wait: 1s}");
    node.backend.script([201, 422, 429]);
    for (key, expected) in [("a", "201 backend"), ("b", "422 backend"), ("c", "200 queued")] {
        let reply = node.post(key).await;
        assert_eq!((&*reply.outcome(), reply.headers.get("idempotent-replayed")), (expected, None));
    }
    sleep(SECOND * 3).await;
    let calls = node.backend.deliveries();
    assert!(calls[3].at - calls[2].at >= SECOND * 3, "Retry-After is obeyed");
    assert_eq!(node.look_up("GET", "result", "b").await.outcome(), "422 backend");
}

#[tokio::test(start_paused = true)]
async fn lines_keep_their_order_across_gateways_and_run_side_by_side() {
    let settings = "defaults: {queue: {order: 'json:/customer'}}\nupstreams: {default: {breaker: false}}";
    let first = Node::start(settings);
    let (nodes, mut number) = ([&first, &first.beside(settings)], 0);
    first.backend.answers(move |_| (number += 1, if number % 7 == 0 { 429 } else { 201 }).1);
    let keys = |customer| (0..10).map(move |n| format!("{customer}{n}"));
    let send = async |customer| {
        for (n, key) in keys(customer).enumerate() {
            assert_eq!(nodes[n % 2].post(&key).await.status, 202);
        }
    };
    join_all(["a", "b", "c"].map(send)).await;
    sleep(SECOND * 30).await;

    let calls = first.backend.deliveries();
    for customer in ["a", "b", "c"] {
        let mut line = Vec::from_iter(calls.iter().filter(|call| call.key.starts_with(customer)));
        assert!(line.windows(2).all(|pair| pair[1].at - pair[0].at >= SECOND / 10));
        line.dedup_by_key(|call| &call.key);
        assert!(line.iter().map(|call| call.key.clone()).eq(keys(customer)));
    }
    assert_eq!((calls.len(), calls[2].at < calls[0].at + SECOND / 10), (34, true));
}

#[tokio::test(start_paused = true)]
async fn size_and_concurrency_are_bounded_and_only_what_waits_can_be_cancelled() {
    let node = Node::start("defaults: {queue: {concurrency: 1, max: 3}}");
    for (key, status) in [("a", 202), ("b", 202), ("c", 202), ("d", 503), ("c", 202)] {
        assert_eq!(node.post(key).await.status, status, "{key}");
        sleep(SECOND / 1000).await;
    }
    assert_eq!(node.look_up("DELETE", "status", "a").await.outcome(), "409 too_late");
    assert_eq!(node.look_up("DELETE", "status", "b").await.outcome(), "200 cancelled");
    assert_eq!([node.post("b").await.outcome(), node.post("d").await.outcome()], ["409 cancelled", "202 queued"]);
    assert_eq!(node.state("d").await, "completed");
    assert_eq!(node.backend.keys(), ["a", "c", "d"]);
}

#[tokio::test(start_paused = true)]
async fn a_queued_request_is_never_the_trial_even_of_an_outage_that_the_breaker_has_forgotten() {
    let node = Node::start("defaults: {queue: true}\nupstreams: {default: {breaker: {failures: 2}}}");
    node.backend.answers(|_| 502);
    for (key, state) in [("a", "unknown"), ("b", "unknown"), ("c", "queued"), ("d", "queued")] {
        node.post(key).await;
        assert_eq!(node.state(key).await, state);
        if key == "b" {
            assert_eq!(node.show("queues").await["queues"][0]["obstacle"], "breaker_open");
            sleep(SECOND * 600).await;
        }
    }
    node.backend.answers(|_| 201);
    sleep(SECOND * 60).await;
    let calls = node.backend.deliveries();
    assert_eq!(node.backend.keys(), ["a", "b", "c", "d"]);
    assert!(calls[3].at - calls[2].at >= SECOND / 10, "one goes at a time until one completes");
}

#[tokio::test(start_paused = true)]
async fn a_request_is_given_up_on_in_time_and_sent_again_only_once() {
    let node = Node::start("defaults: {queue: {give_up_after: 2s}}");
    node.backend.script([429]);
    let first = node.post("k").await;
    sleep(SECOND * 3).await;
    assert_eq!(node.show("operations?state=undelivered").await["operations"][0]["id"], first.id());
    assert_eq!(node.post_as("Bearer refreshed", "k").await.status, 202);
    assert_eq!(node.state("k").await, "cancelled");
    assert!(node.post("k").await.json["detail"].as_str().unwrap().contains("Do not repeat it"));
    assert_eq!(node.look_up("DELETE", "status", "k").await.outcome(), "409 too_late");
    let refused = node.change(&first, "redeliver", json!({"attempts": 1, "note": "n"})).await;
    assert_eq!((&*refused.outcome(), node.backend.keys().len()), ("409 not_undelivered", 2));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_cannot_be_read_is_never_sent() {
    let node = Node::start("defaults: {queue: true}");
    node.backend.script([429]);
    let id: crate::operation::Id = node.post("k").await.id().parse().unwrap();
    assert_eq!(node.state("k").await, "queued");
    let mut bytes = node.store.bytes(id.of_request()).unwrap().to_vec();
    bytes[20] ^= 1;
    node.store.put(crate::store::Entry::unlisted(id.of_request(), bytes, SECOND * 60), Default::default());
    sleep(SECOND * 5).await;
    let listed = &node.show("operations?state=undelivered").await["operations"][0];
    assert_eq!(listed["history"].as_array().unwrap().last().unwrap()["event"], "unreadable");
    assert_eq!(node.backend.keys(), ["k"]);
}

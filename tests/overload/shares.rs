//! When something is short, the caller who holds most of it gives way.

use crate::{gateway, support::*};

fn noisy(key: impl ToString) -> Message {
    post(&key.to_string()).with("X-API-Key", "noisy")
}

fn other(key: &str) -> Message {
    post(key).with("X-API-Key", "other")
}

fn upload(size: usize) -> Message {
    other("upload").with("Content-Type", "image/png").body(vec![7; size])
}

/// The backend sends one event of this size, and then stays open until the gateway closes it.
fn streaming(rig: &Rig, size: usize) {
    rig.backend.behave(move |call| {
        call.link.write(answer(200).with("Content-Type", "text/event-stream").chunked().head()).ok()?;
        call.link.write_chunk(vec![b'x'; size]).ok()?;
        call.link.request().ok()
    });
}

/// A gateway whose buffers have no room for an upload of 8 MiB beside the backend's next answer.
fn with_large_answer(rig: &Rig) -> Gateway {
    rig.backend.script([answer(201).body(vec![7; 15 << 20])]);
    rig.gateway(json!({"limits": {"max_buffered": "20MiB"}, "defaults": {"max_response": "16MiB"}}))
}

#[test]
fn a_slow_reader_that_has_not_stalled_gives_up_its_response_and_can_have_it_replayed() {
    let rig = Rig::new();
    let gate = with_large_answer(&rig);
    let mut reader = gate.begin(&noisy("large"));
    assert_eq!(reader.head().unwrap().status(), 201);
    let mut uploader = gate.begin(&upload(8 << 20));
    eventually(|| uploader.has_news() || reader.exactly(16 << 10).is_err());
    assert_eq!(uploader.answer().status(), 201);
    assert!(reader.until_closed().len() < 15 << 20);
    assert_eq!((gate.send(&noisy("large")).body.len(), rig.backend.count()), (15 << 20, 2));
}

#[test]
fn a_slow_http2_reader_loses_its_stream_and_not_the_connection_that_others_share() {
    let rig = Rig::new();
    let gate = with_large_answer(&rig);
    let proxy = Http2::connect(gate.port);
    let comes_whole = proxy.begin_unread(&noisy("large"));
    assert_eq!(proxy.send(&upload(8 << 20)).status(), 201);
    assert!(!comes_whole() && !proxy.is_closed());
    assert_eq!(proxy.send(&noisy("large")).body.len(), 15 << 20);
}

#[test]
fn streams_stop_being_recorded_whether_their_clients_have_left_or_do_not_read() {
    for has_left in [true, false] {
        let rig = Rig::new();
        let gate = rig.gateway(json!({"limits": {"max_buffered": "20MiB"}, "defaults": {"max_response": "16MiB"}}));
        streaming(&rig, 15 << 20);
        let mut client = gate.begin(&noisy("stream"));
        assert_eq!(client.head().unwrap().status(), 200);
        let _client = Some(client).filter(|_| !has_left);
        eventually(|| gate.metric("oncegate_buffered_bytes", &[]) >= f64::from(15 << 20));
        rig.backend.succeed();
        assert_eq!(gate.send(&upload(8 << 20)).status(), 201);
        assert_eq!(gate.send(&noisy("stream")).outcome(), "409 in_progress");
    }
}

#[test]
fn large_heads_are_bounded_and_invented_credentials_win_no_more_room() {
    let rig = Rig::new();
    let gate = rig.gateway(json!({"limits": {"max_buffered": "16MiB"}, "trusted_proxies": ["127.0.0.1"]}));
    let large = |name: usize, address| {
        post("k").with("X-API-Key", name).with("X-Forwarded-For", address).with("X-Pad", "p".repeat(48_000))
    };
    let join = |name| {
        let mut link = gate.connect();
        link.write(large(name, "10.0.0.1").head()).unwrap();
        link
    };
    let crowd = Vec::from_iter((100..200).map(join));
    eventually(|| crowd.iter().filter(|link| link.has_news()).count() >= 25);
    assert_eq!(Http2::connect(gate.port).send(&large(200, "10.0.0.2")).status(), 201);
}

#[test]
fn a_freed_place_goes_to_the_caller_who_holds_least() {
    let rig = Rig::new();
    let gate = gateway(&rig, json!({"max_in_flight": 2}), json!({"timeout": "1h"}));
    let begin = |number| {
        let held = (rig.backend.hold(), gate.begin(&noisy(number)));
        rig.backend.wait_for(number);
        held
    };
    let [(first, _), _second] = [1, 2].map(begin);
    rig.backend.succeed();
    let mut waiting = gate.begin(&other("k"));
    eventually(|| gate.send(&get("/_oncegate/status/charges?key=k").with("X-API-Key", "other")).status() == 200);
    assert_eq!((gate.send(&noisy(3)).outcome(), rig.backend.count()), ("503 overloaded".into(), 2));
    first.release();
    assert_eq!(waiting.answer().status(), 201);
}

#[test]
fn streams_give_up_their_places_in_flight() {
    let rig = Rig::new();
    let gate = gateway(&rig, json!({"max_in_flight": 2}), json!({"timeout": "1h"}));
    streaming(&rig, 10);
    let mut streams = [1, 2].map(|number| gate.begin(&noisy(number)));
    streams.iter_mut().for_each(|stream| assert_eq!(stream.head().unwrap().status(), 200));
    rig.backend.succeed();
    assert_eq!((gate.send(&other("k")).status(), gate.metric("oncegate_late_attempts", &[])), (201, 1.0));
}

#[test]
fn neither_streams_nor_another_callers_late_attempts_take_a_late_payments_place() {
    let rig = Rig::new();
    let gate = gateway(&rig, json!({"max_in_flight": 2, "breaker": false}), json!({"timeout": "1s"}));
    let hold = rig.backend.hold();
    for request in [other("k"), noisy(1), noisy(2)] {
        assert_eq!(gate.send(&request).outcome(), "504 upstream_timeout");
    }
    eventually(|| gate.send(&noisy(1)).outcome() == "409 outcome_unknown");
    streaming(&rig, 10);
    let _streams = ["a", "b"].map(|key| gate.begin(&other(key)));
    eventually(|| gate.metric("oncegate_late_attempts", &[]) == 4.0);
    hold.release();
    eventually(|| gate.send(&other("k")).replayed());
}

#[test]
fn a_waiter_gives_way_to_a_caller_who_has_none() {
    let rig = Rig::new();
    let (gate, hold) = (rig.route(json!({"wait": "1h", "timeout": "1h"})), rig.backend.hold());
    let _first = [noisy("n"), other("k")].map(|request| gate.begin(&request));
    rig.backend.wait_for(2);
    let clients = Vec::from_iter((0..41).map(|_| Http2::connect(gate.port)));
    let crowd = Vec::from_iter(clients.iter().cycle().take(4096).map(|client| client.begin(&noisy("n"))));
    eventually(|| gate.metric("oncegate_waiters", &[]) == 4096.0);
    let mut waiter = gate.begin(&other("k"));
    eventually(|| crowd.iter().any(|waiter| waiter.is_answered()));
    hold.release();
    assert_eq!(waiter.answer().outcome(), "201 replayed");
}

#[test]
fn calls_to_auth_that_hang_give_way_and_count_towards_the_timeout() {
    let (rig, auth) = (Rig::new(), Backend::start());
    let routes = json!([{"path": "/hasty", "timeout": "500ms"}, {"path": "/{page}"}]);
    let gate =
        rig.gateway(json!({"auth": {"url": auth.url()}, "defaults": {"scope": "auth:X-User"}, "routes": routes}));
    let known = || answer(200).with("X-User", "ann");
    let hold = auth.hold_then(move |_| Some(known()));
    assert_eq!(gate.send(&noisy("k").to("/hasty")).outcome(), "503 auth_unavailable");
    let clients = [(); 2].map(|()| Http2::connect(gate.port));
    let begin = |number: usize| clients[number % 2].begin(&noisy(number).to(&format!("/{number}")));
    let crowd = Vec::from_iter((0..140).map(begin));
    auth.wait_for(128);
    auth.always(known());
    assert_eq!(gate.send(&other("k")).status(), 201);
    hold.release();
    assert!(crowd.into_iter().all(|stream| stream.answer().status() == 201), "a call that gave way is made again");
}

#[test]
fn a_caller_who_has_spent_the_retry_budget_leaves_others_their_retries() {
    let rig = Rig::new();
    let budget = json!({"ratio": 0, "min_per_second": 0.005, "window": "10m"});
    let gate = gateway(&rig, json!({"breaker": false, "retry_budget": budget}), json!({}));
    rig.backend.always(unavailable());
    assert_eq!([(); 5].map(|()| gate.send(&noisy("k")).status()), [503, 503, 503, 503, 429]);
    let backlog = Vec::from_iter((0..20).map(|number| other(&format!("k{number}"))));
    assert!(backlog.iter().all(|request| gate.send(request).status() == 503));
    rig.backend.succeed();
    assert!(backlog.iter().all(|request| gate.send(request).status() == 201), "each success is refunded");
    assert_eq!((gate.send(&noisy("k")).status(), rig.backend.count()), (429, 44));
}

#[test]
fn a_storm_from_many_callers_reaches_the_backend_as_about_a_tenth_more() {
    let rig = Rig::new();
    let budget = json!({"ratio": 0.1, "min_per_second": 0, "window": "10m"});
    let gate = gateway(&rig, json!({"breaker": false, "retry_budget": budget}), json!({}));
    rig.backend.always(unavailable());
    together(10, |client| {
        let mut link = gate.connect();
        for name in (0..20 * 9).map(|n| format!("{client}-{}", n / 9)) {
            link.send(&post(&name).with("X-API-Key", &name));
        }
    });
    assert!((215..=222).contains(&rig.backend.count()), "200 operations made {} calls", rig.backend.count());
}

//! `trusted_proxies`: whose word is taken for a client's address, and what that address is used for.

use crate::support::*;

const FORWARDED_FOR: &str = "X-Forwarded-For";

fn trusting(rig: &Rig, proxies: Value) -> Gateway {
    rig.gateway(json!({"trusted_proxies": proxies, "log": {"format": "json"}}))
}

fn claiming_everything(key: &str) -> Message {
    let names =
        "X-Forwarded-For X-Forwarded-Proto X-Forwarded-Host X-Forwarded-User X_Forwarded_For Forwarded X-Real-IP";
    names.split(' ').fold(post(key), |request, name| request.and(name, "203.0.113.1"))
}

fn claims_in(request: &Message) -> usize {
    request.headers.iter().filter(|(_, value)| value.contains("203.0.113.1")).count()
}

#[test]
fn the_list_is_read_from_the_right_through_trusted_hops() {
    let rig = Rig::new();
    let gate = trusting(&rig, json!(["127.0.0.1", "::ffff:10.0.0.0/104", "fd00::/8"]));
    let cases: [(&[&str], &str); 13] = [
        (&[], "127.0.0.1"),
        (&["203.0.113.1, 198.51.100.7"], "198.51.100.7"),
        (&["203.0.113.1,198.51.100.7 , 10.1.2.3,, fd00::1"], "198.51.100.7"),
        (&["203.0.113.1", "198.51.100.7", "10.1.2.3"], "198.51.100.7"),
        (&["198.51.100.7:5000, ::ffff:10.1.2.3"], "198.51.100.7"),
        (&["::ffff:198.51.100.7"], "198.51.100.7"),
        (&["[2001:db8::7]:5000"], "2001:db8::7"),
        (&["[2001:db8::7]"], "2001:db8::7"),
        (&["10.0.0.1, 10.0.0.2"], "10.0.0.1"),
        (&["203.0.113.1, unknown, 10.1.2.3"], "10.1.2.3"),
        (&["203.0.113.1", "é\"["], "127.0.0.1"),
        (&["203.0.113.1", "é\"[, 198.51.100.7"], "198.51.100.7"),
        (&[""], "127.0.0.1"),
    ];
    for (number, (lines, client)) in cases.iter().enumerate() {
        let key = format!("k{number}");
        gate.send(&lines.iter().fold(post(&key), |request, line| request.and(FORWARDED_FOR, line)));
        assert_eq!(gate.logged_client(&key), *client, "{lines:?}");
    }
    assert_eq!(rig.backend.count(), cases.len());
}

#[test]
fn anyone_elses_headers_are_replaced() {
    for proxies in [json!("192.0.2.0/24"), json!([])] {
        let rig = Rig::new();
        let gate = trusting(&rig, proxies);
        gate.send(&claiming_everything("k"));
        gate.send(&claiming_everything("").keyless());
        assert_eq!((gate.logged_client("k").as_str(), rig.backend.count()), ("127.0.0.1", 2));
        for seen in rig.backend.calls() {
            let own = [FORWARDED_FOR, "X-Forwarded-Proto", "X-Forwarded-Host"].map(|name| seen.all(name).concat());
            assert_eq!((claims_in(&seen), own), (0, ["127.0.0.1", "http", "shop.test"].map(String::from)));
        }
    }
}

#[test]
fn headers_pass_from_a_trusted_proxy_and_where_none_is_listed() {
    for (proxies, client) in [(json!("127.0.0.0/8"), "203.0.113.1"), (Value::Null, "127.0.0.1")] {
        let rig = Rig::new();
        let gate = trusting(&rig, proxies);
        gate.send(&claiming_everything("k"));
        let seen = &rig.backend.calls()[0];
        assert_eq!((claims_in(seen), seen.header(FORWARDED_FOR)), (7, Some("203.0.113.1, 127.0.0.1")));
        assert_eq!(gate.logged_client("k"), client);
    }
}

#[test]
fn a_scope_cannot_read_a_strangers_header_and_a_reload_changes_who_is_trusted() {
    let rig = Rig::new();
    let settings = |proxy| json!({"trusted_proxies": proxy, "defaults": {"scope": "header:X-Forwarded-User"}});
    let gate = rig.gateway(settings("127.0.0.1"));
    let (mut link, request) = (gate.connect(), post("k").with("X-Forwarded-User", "alice"));
    assert_eq!(link.send(&request).outcome(), "201");
    gate.reload(&rig.settings(settings("192.0.2.1")));
    gate.wait_for_log("the settings are reloaded");
    assert_eq!((link.send(&request).field("code").as_str(), rig.backend.count()), ("caller_unknown", 1));
}

#[test]
fn anonymous_clients_of_one_proxy_have_limits_of_their_own() {
    let rig = Rig::new();
    let limits = json!({"per_caller": {"in_flight": 1}, "lookups_per_second": 1});
    let gate = rig.gateway(json!({"trusted_proxies": "127.0.0.1", "limits": limits}));
    let from = |host: u8, request: Message| request.with(FORWARDED_FOR, format!("198.51.100.{host}"));
    let hold = rig.backend.hold();
    let clients = [gate.begin(&from(1, post("a"))), gate.begin(&from(2, post("b")))];
    rig.backend.wait_for(2);
    assert_eq!(gate.send(&from(1, post("c"))).outcome(), "429 caller_limited");
    hold.release();
    assert_eq!((clients.map(|mut client| client.answer().status()), rig.backend.count()), ([201, 201], 2));

    let look_up = |host| gate.send(&from(host, get("/_oncegate/status/charges?key=a"))).status();
    eventually(|| look_up(1) == 429);
    assert_eq!([2, 3, 4].map(look_up), [200; 3]);
}

#[test]
fn an_upstream_without_forwarded_headers_is_told_nothing_of_the_client() {
    let rig = Rig::new();
    let upstream = |preserve_host: Value| json!({"url": rig.backend.url(), "forwarded_headers": false, "preserve_host": preserve_host});
    let gate = rig.gateway(json!({
        "upstreams": {"default": upstream(Value::Null), "named": upstream(json!(true))},
        "routes": [{"path": "/charges"}, {"path": "/queued", "queue": true}, {"path": "/named", "upstream": "named"}],
    }));
    rig.backend.always(answer(201).with("Location", format!("{}/charges/1", rig.backend.url())));
    let told = ["X-Forwarded-For", "X_Forwarded_User", "Forwarded", "X-Real-IP"];
    let requests = [post("a"), get("/charges"), post("b").to("/named"), post("c").to("/queued")];
    let answers = requests.map(|request| {
        let request = told.iter().fold(request, |request, name| request.with(name, "10.0.0.7"));
        gate.send(&request.with("X-Forwarded-Proto", "https"))
    });
    assert_eq!(answers[0].header("Location"), Some("https://shop.test/charges/1"));

    rig.backend.wait_for(4);
    for call in rig.backend.calls() {
        let sent = format!("{:?}", call.headers).to_lowercase();
        assert!(!sent.contains("forwarded") && !sent.contains("10.0.0.7"), "{sent}");
        assert_eq!(sent.contains("shop.test"), call.target() == "/named");
    }
}

//! The `Host` that a server is sent, and a `Location` that would lead a client round the gateway.

use crate::{
    balancing::{servers, upstream},
    support::*,
};

fn authority(server: &Backend) -> String {
    format!("127.0.0.1:{}", server.listener.port)
}

fn hostless() -> Message {
    get("/").version("HTTP/1.0").without("Host")
}

fn location(gate: &Gateway, request: Message) -> String {
    gate.send(&request).header("Location").unwrap().to_owned()
}

#[test]
fn each_server_is_sent_its_own_name_unless_the_clients_is_preserved() {
    for (preserve_host, request, is_changed) in
        [(true, get("/"), false), (true, hostless(), true), (false, get("/"), true)]
    {
        let (rig, servers) = (Rig::new(), servers::<3>());
        servers[0].listener.stop();
        let gate = rig.gateway(upstream(&servers, json!({"preserve_host": preserve_host})));
        for server in &servers[1..] {
            assert_eq!(gate.send(&request).status(), 201);
            let expected = if is_changed { authority(server) } else { request.header("Host").unwrap().into() };
            assert_eq!(server.calls()[0].all("Host"), [expected]);
        }
    }
}

#[test]
fn a_location_that_names_any_server_is_made_public_and_replayed_so() {
    let (rig, servers) = (Rig::new(), servers::<2>());
    let gate = rig.gateway(upstream(&servers, json!({"preserve_host": false})));
    let redirect = answer(303).with("Location", format!("{}/thanks?a=1#top", servers[1].url()));
    servers.iter().for_each(|server| server.always(redirect.clone()));
    for request in [post("k"), post("k"), get("/")] {
        assert_eq!(location(&gate, request.with("Host", "shop.test:8443")), "http://shop.test:8443/thanks?a=1#top");
    }
    assert_eq!(servers.each_ref().map(Backend::count), [1, 1]);
}

#[test]
fn only_the_backends_own_name_is_replaced() {
    let rig = Rig::new();
    let (gate, own) = (rig.gateway(upstream([&rig.backend], json!({"preserve_host": false}))), authority(&rig.backend));
    let public = |sent: &str, request: Message| {
        rig.backend.always(answer(302).with("Location", sent.replace("OWN", &own)));
        location(&gate, request).replace(&own, "OWN")
    };
    let shop = || get("/").with("Host", "shop.test");
    for (sent, expected) in [
        ("HTTP://OWN", "http://shop.test"),
        ("//OWN/a b", "http://shop.test/a b"),
        ("http://OWN?next=http://OWN/", "http://shop.test?next=http://OWN/"),
        ("https://OWN/secure", "https://shop.test/secure"),
    ] {
        assert_eq!(public(sent, shop()), expected);
    }
    for kept in ["/a", "/a//OWN/", "http://127.0.0.1:1/", "http://OWN@else.test/", "ftp://OWN/", "http://", "//", "x"] {
        assert_eq!(public(kept, shop()), kept);
    }
    assert_eq!(public("http://OWN/a", shop().with("X-Forwarded-Proto", "https, http")), "https://shop.test/a");
    for (sent, expected) in
        [("http://OWN/a", "/a"), ("http://OWN?a", "/?a"), ("http://OWN//else.test", "/.//else.test")]
    {
        assert_eq!(public(sent, hostless()), expected);
    }
}

#[test]
fn a_backend_that_saw_the_public_host_is_taken_at_its_word() {
    let rig = Rig::new();
    let own = format!("{}/download", rig.backend.url());
    rig.backend.always(answer(303).with("Location", &own));
    assert_eq!(location(&rig.plain(), post("k")), own);
}

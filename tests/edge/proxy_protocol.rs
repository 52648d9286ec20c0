//! `proxy_protocol`: a load balancer names the client before HTTP or TLS begins.

use std::sync::Arc;

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::support::{servers::Certificates, *};

const TEXT: &[u8] = b"PROXY TCP4 198.51.100.7 192.0.2.1 5000 443\r\n";
const IPV4: &[u8] = &[198, 51, 100, 7, 192, 0, 2, 1, 19, 136, 1, 187];

fn binary(command: u8, family: u8, rest: &[u8]) -> Vec<u8> {
    [b"\r\n\r\n\0\r\nQUIT\n".as_slice(), &[command, family], &(rest.len() as u16).to_be_bytes(), rest].concat()
}

fn expecting_headers(rig: &Rig, mut settings: Value) -> Gateway {
    (settings["proxy_protocol"], settings["log"]) = (json!(true), json!({"format": "json"}));
    rig.gateway(settings)
}

/// In one write, so that the gateway finds the request right behind the header.
fn send_after(gate: &Gateway, header: &[u8], request: &Message) -> Link {
    let mut link = gate.connect();
    _ = link.write([header, &request.bytes()].concat());
    link
}

#[test]
fn both_versions_name_the_client() {
    let rig = Rig::new();
    let gate = expecting_headers(&rig, json!({}));
    let ipv6 = [&"2001:db8::7".parse::<std::net::Ipv6Addr>().unwrap().octets(), [0; 20].as_slice()].concat();
    let cases = [
        (TEXT.to_vec(), "198.51.100.7"),
        (b"PROXY TCP6 2001:db8::7 ::1 5000 443\r\n".to_vec(), "2001:db8::7"),
        (b"PROXY TCP6 ::ffff:198.51.100.7 ::1 5000 443\r\n".to_vec(), "198.51.100.7"),
        (b"PROXY UNKNOWN\r\n".to_vec(), "127.0.0.1"),
        (b"PROXY UNKNOWN ::2 ::1 5000 443\r\n".to_vec(), "127.0.0.1"),
        (binary(0x21, 0x11, IPV4), "198.51.100.7"),
        (binary(0x21, 0x11, &[IPV4, &[4, 1, 0], &[0; 256]].concat()), "198.51.100.7"),
        (binary(0x21, 0x21, &ipv6), "2001:db8::7"),
        (binary(0x20, 0x00, &[]), "127.0.0.1"),
        (binary(0x20, 0x11, IPV4), "127.0.0.1"),
    ];
    for (number, (header, client)) in cases.iter().enumerate() {
        let key = format!("k{number}");
        let mut link = send_after(&gate, header, &post(&key));
        assert_eq!([link.answer().outcome(), link.send(&post(&key)).outcome()], ["201", "201 replayed"]);
        assert_eq!(rig.backend.calls()[number].header("X-Forwarded-For"), Some(*client));
        assert_eq!(gate.logged_client(&key), *client);
    }
    assert_eq!(rig.backend.count(), cases.len());
}

#[test]
fn a_header_may_come_a_byte_at_a_time_and_comes_before_tls() {
    let (rig, certificates) = (Rig::new(), Certificates::create());
    let gate = expecting_headers(&rig, json!({"tls": {"cert": certificates.cert, "key": certificates.key}}));
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&certificates.ca_file).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
    let config = Arc::new(builder.unwrap().with_root_certificates(roots).with_no_client_auth());
    for (key, header) in [("a", TEXT), ("b", &binary(0x21, 0x11, IPV4))] {
        let mut link = gate.connect();
        for byte in header {
            link.write([*byte]).unwrap();
            pass_ms(2);
        }
        let session = ClientConnection::new(config.clone(), "localhost".try_into().unwrap()).unwrap();
        assert_eq!(Link::over(StreamOwned::new(session, link.into_stream())).send(&post(key)).status(), 201);
        assert_eq!(gate.logged_client(key), "198.51.100.7");
    }
}

#[test]
fn a_bad_header_closes_the_connection_and_does_not_fill_the_log() {
    let rig = Rig::new();
    let gate = expecting_headers(&rig, json!({"limits": {"header_timeout": "1h", "idle_timeout": "1h"}}));
    let headers = [
        Vec::new(),
        b"PROXY TCP4 198.51.100.777 192.0.2.1 5000 443\r\n".to_vec(),
        b"PROXY TCP4 198.51.100.7 192.0.2.1 5000 443\n".to_vec(),
        b"PROXY TCP4 \r\xc3\xa9\xff\r\n".to_vec(),
        [b"PROXY UNKNOWN ".as_slice(), &[b'x'; 200]].concat(),
        binary(0x31, 0x11, IPV4),
        binary(0x21, 0x21, IPV4),
        binary(0x21, 0x11, &[0; 9000]),
    ];
    for header in &headers {
        assert_eq!(send_after(&gate, header, &post("k")).until_closed(), "");
    }
    let mut cut = gate.connect();
    cut.write(&TEXT[..20]).unwrap();
    cut.half_close();
    assert_eq!((cut.until_closed().as_str(), rig.backend.count()), ("", 0));
    gate.wait_for_log("does not start with a PROXY header");
    assert!(gate.log().matches("proxy_protocol closed").count() < headers.len());
}

fn stall(gate: &Gateway) -> Link {
    let mut link = gate.connect();
    link.write(&TEXT[..20]).unwrap();
    link
}

#[test]
fn a_slow_header_ends_at_the_header_timeout_and_a_bare_health_check_is_not_logged() {
    let rig = Rig::new();
    let gate = expecting_headers(&rig, json!({"limits": {"header_timeout": "500ms", "idle_timeout": "1h"}}));
    let mut check = gate.connect();
    check.half_close();
    assert_eq!([check.until_closed(), stall(&gate).until_closed(), gate.connect().until_closed()], ["", "", ""]);
    gate.wait_for_log("did not arrive within limits.header_timeout");
}

#[test]
fn a_slow_header_gives_way_to_a_client_and_to_a_drain() {
    let rig = Rig::new();
    let limits = json!({"header_timeout": "1h", "idle_timeout": "1h", "max_connections": 1});
    let gate = expecting_headers(&rig, json!({"limits": limits, "drain": {"timeout": "1h"}}));
    let mut evicted = stall(&gate);
    assert_eq!(send_after(&gate, TEXT, &post("k")).answer().status(), 201);
    assert_eq!(evicted.until_closed(), "");
    let _stalled = stall(&gate);
    gate.signal(Signal::TERM);
    assert_eq!(gate.wait_for_exit().code(), Some(0));
}

#[test]
fn only_a_trusted_proxy_may_send_one() {
    let rig = Rig::new();
    let gate = expecting_headers(&rig, json!({"trusted_proxies": "198.51.100.0/24"}));
    assert_eq!((send_after(&gate, TEXT, &post("k")).until_closed().as_str(), rig.backend.count()), ("", 0));
    gate.wait_for_log("only trusted_proxies may send");
}

#[test]
fn forwarded_headers_are_believed_only_if_the_named_client_is_trusted_too() {
    let rig = Rig::new();
    let gate = expecting_headers(&rig, json!({"trusted_proxies": ["127.0.0.1", "10.0.0.0/8"]}));
    let cases = [
        ("a", TEXT, "198.51.100.7"),
        ("b", b"PROXY UNKNOWN\r\n", "127.0.0.1"),
        ("c", b"PROXY TCP4 10.0.0.1 192.0.2.1 5000 443\r\n", "203.0.113.1"),
    ];
    for (key, header, client) in cases {
        send_after(&gate, header, &post(key).with("X-Forwarded-For", "203.0.113.1")).answer();
        assert_eq!(gate.logged_client(key), client);
    }
    let seen: Vec<_> = rig.backend.calls().iter().map(|call| call.all("X-Forwarded-For").concat()).collect();
    assert_eq!(seen, ["198.51.100.7", "127.0.0.1", "203.0.113.1, 10.0.0.1"]);
}

#[test]
fn a_header_that_is_not_expected_is_named_in_the_log() {
    let (rig, certificates) = (Rig::new(), Certificates::create());
    for tls in [Value::Null, json!({"cert": certificates.cert, "key": certificates.key})] {
        for header in [TEXT, &binary(0x21, 0x11, IPV4)] {
            let gate = rig.gateway(json!({"tls": tls}));
            (0..10).for_each(|_| drop(send_after(&gate, header, &post("k")).until_closed()));
            gate.wait_for_log("starts with a PROXY header, but proxy_protocol is off");
            assert!(gate.log().matches("PROXY").count() < 10);
        }
    }
    assert_eq!(rig.backend.count(), 0);
}

#[test]
fn the_admin_listener_takes_health_checks_with_a_header_or_without() {
    let rig = Rig::new();
    let gate = expecting_headers(&rig, json!({}));
    let check = get("/readyz").bytes();
    for header in [TEXT, &binary(0x20, 0x00, &[]), &binary(0x21, 0x11, IPV4), b""] {
        for split in [0, 3] {
            let (mut link, bytes) = (Link::connect(gate.admin_port).unwrap(), [header, &check].concat());
            link.write(&bytes[..split]).unwrap();
            pass_ms(30);
            link.write(&bytes[split..]).unwrap();
            assert_eq!(link.answer().status(), 200);
        }
    }
    // It begins with the same letter as a header does.
    assert_eq!(gate.admin_post("/nowhere", &json!({})).status(), 404);

    let mut malformed = Link::connect(gate.admin_port).unwrap();
    malformed.write([b"PROXY TCP4 nowhere\r\n".as_slice(), &check].concat()).unwrap();
    assert_eq!(malformed.until_closed(), "");
}

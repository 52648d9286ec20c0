//! TLS towards clients and towards backends.

use std::{fs, net::TcpStream, sync::Arc};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, pem::PemObject},
    version::{TLS12, TLS13},
};
use tokio_rustls::TlsConnector;

use crate::support::{
    servers::{Certificates, TlsServer},
    *,
};

type Secure = Link<StreamOwned<ClientConnection, TcpStream>>;

fn install(rig: &Rig, certificates: &Certificates) {
    rig.write("cert.pem", fs::read(&certificates.cert).unwrap());
    rig.write("key.pem", fs::read(&certificates.key).unwrap());
}

fn serving(rig: &Rig, certificates: &Certificates) -> Gateway {
    install(rig, certificates);
    rig.gateway(json!({"tls": {"cert": "cert.pem", "key": "key.pem"}, "limits": {"header_timeout": "3s"}}))
}

fn trusting(certificates: &Certificates, version: &'static SupportedProtocolVersion) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&certificates.ca_file).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(default_provider().into()).with_protocol_versions(&[version]);
    builder.unwrap().with_root_certificates(roots).with_no_client_auth()
}

fn connect(gate: &Gateway, config: ClientConfig) -> std::io::Result<Secure> {
    let mut socket = gate.connect().into_stream();
    let mut session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    session.complete_io(&mut socket)?;
    Ok(Link::over(StreamOwned::new(session, socket)))
}

/// An HTTPS backend that writes what `reply` makes of each request, and hangs up with no `close_notify`.
fn secure_backend(certificates: &Certificates, reply: fn(&Message, Option<&str>) -> Message) -> Listener {
    let server = TlsServer::new(certificates);
    Listener::new(move |socket| {
        let mut link = Link::over(server.accept(socket));
        if let Ok(request) = link.request() {
            let _ = link.write(reply(&request, link.stream().conn.server_name()).with("Connection", "close").bytes());
        }
    })
}

fn names_seen(request: &Message, server_name: Option<&str>) -> Message {
    answer(201).body(json!({"host": request.header("Host"), "sni": server_name}).to_string())
}

fn upstream(backend: &Listener, trusted: &Certificates) -> Value {
    json!({"upstreams": {"default": {"url": format!("https://localhost:{}", backend.port), "ca_file": trusted.ca_file}}})
}

#[test]
#[ignore = "needs openssl"]
fn clients_may_speak_tls_1_2_or_1_3_and_http_1_or_2() {
    let (rig, certificates) = (Rig::new(), Certificates::create());
    let gate = serving(&rig, &certificates);
    let outcomes = [&TLS12, &TLS13]
        .map(|version| connect(&gate, trusting(&certificates, version)).unwrap().send(&post("k")).outcome());
    assert_eq!(outcomes, ["201", "201 replayed"]);
    assert_eq!(rig.backend.calls()[0].all("X-Forwarded-Proto"), ["https"]);

    let mut config = trusting(&certificates, &TLS13);
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let client = Http2::over(async {
        let socket = tokio::net::TcpStream::connect(("127.0.0.1", gate.port)).await.unwrap();
        let stream =
            TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), socket).await.unwrap();
        assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
        stream
    });
    assert!(client.send(&post("k")).replayed());
}

#[test]
#[ignore = "needs openssl"]
fn a_handshake_that_stalls_or_is_plain_http_holds_nothing_up() {
    let (rig, certificates) = (Rig::new(), Certificates::create());
    let gate = serving(&rig, &certificates);
    let mut silent = gate.connect();
    assert!(!gate.begin(&post("k")).until_closed().contains("charge"));
    assert_eq!(connect(&gate, trusting(&certificates, &TLS13)).unwrap().send(&post("k")).outcome(), "201");
    assert_eq!(silent.until_closed(), "");
}

#[test]
#[ignore = "needs openssl"]
fn a_reload_brings_in_a_renewed_certificate_but_not_half_of_one() {
    let (rig, old, new) = (Rig::new(), Certificates::create(), Certificates::create());
    let gate = serving(&rig, &old);
    let mut earlier = connect(&gate, trusting(&old, &TLS13)).unwrap();
    earlier.send(&post("k"));

    rig.write("cert.pem", fs::read(&new.cert).unwrap());
    gate.signal(Signal::HUP);
    gate.wait_for_log("key.pem");
    assert!(connect(&gate, trusting(&old, &TLS13)).is_ok());

    install(&rig, &new);
    gate.signal(Signal::HUP);
    assert!(eventually(|| connect(&gate, trusting(&new, &TLS13))).send(&post("k")).replayed());
    assert!(connect(&gate, trusting(&old, &TLS13)).is_err());
    assert!(earlier.send(&post("k")).replayed());
}

#[test]
#[ignore = "needs openssl"]
fn an_https_backend_is_called_by_its_own_name() {
    let (rig, certificates) = (Rig::new(), Certificates::create());
    let backend = secure_backend(&certificates, names_seen);
    let gate = rig.gateway(upstream(&backend, &certificates));
    for request in [post("k"), post("k"), get("/")] {
        assert_eq!(
            gate.send(&request).json(),
            json!({"host": format!("localhost:{}", backend.port), "sni": "localhost"})
        );
    }
    assert_eq!(backend.accepted(), 2);
}

#[test]
#[ignore = "needs openssl"]
fn a_backend_that_is_not_trusted_is_sent_nothing_until_a_reload_trusts_it() {
    let (rig, certificates, other) = (Rig::new(), Certificates::create(), Certificates::create());
    let backend = secure_backend(&certificates, names_seen);
    let gate = rig.gateway(upstream(&backend, &other));
    assert_eq!([gate.post("k").outcome(), gate.state("k")], ["502 upstream_unreachable", "rejected"]);
    gate.wait_for_log("certificate");

    fs::copy(&certificates.ca_file, &other.ca_file).unwrap();
    gate.signal(Signal::HUP);
    gate.wait_for_log("are reloaded");
    assert_eq!(gate.post("k").outcome(), "201");
}

#[test]
#[ignore = "needs openssl"]
fn an_https_answer_may_end_with_its_connection() {
    let (rig, certificates) = (Rig::new(), Certificates::create());
    let backend = secure_backend(&certificates, |_, _| answer(201).without("Content-Length"));
    let gate = rig.gateway(upstream(&backend, &certificates));
    assert_eq!([gate.post("k").outcome(), gate.post("k").outcome()], ["201", "201 replayed"]);
}

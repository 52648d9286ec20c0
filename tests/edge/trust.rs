//! Self-signed backends, and backends that want a client certificate.

use std::{
    fs,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use rustls::version::{TLS12, TLS13};

use crate::support::{
    servers::{Certificates, TlsServer, output, program},
    *,
};

struct SecureBackend {
    listener: Listener,
    effects: Arc<AtomicUsize>,
}

impl SecureBackend {
    fn start(server: TlsServer) -> SecureBackend {
        let effects = Arc::new(AtomicUsize::new(0));
        let counter = effects.clone();
        let listener = Listener::new(move |socket| {
            let mut link = Link::over(server.accept(socket));
            while link.request().is_ok() {
                counter.fetch_add(1, SeqCst);
                let _ = link.write(answer(201).bytes());
            }
        });
        SecureBackend { listener, effects }
    }

    fn settings(&self, trusted: &Certificates, own: Option<&Certificates>) -> Value {
        let url = format!("https://127.0.0.1:{}", self.listener.port);
        let tls = own.map(|own| json!({"cert": own.cert, "key": own.key}));
        json!({"upstreams": {"default": {"url": url, "ca_file": trusted.ca_file, "tls": tls, "breaker": false}}})
    }

    fn count(&self) -> usize {
        self.effects.load(SeqCst)
    }
}

#[track_caller]
fn is_sent_nothing(own: &Certificates, trusted: &Certificates, cause: &str) {
    for version in [&TLS12, &TLS13] {
        let (rig, backend) = (Rig::new(), SecureBackend::start(TlsServer::with(own, None, &[version])));
        let gate = rig.gateway(backend.settings(trusted, None));
        assert_eq!([gate.post("k").outcome(), gate.state("k")], ["502 upstream_unreachable", "rejected"]);
        gate.wait_for_log(cause);
        assert_eq!(backend.count(), 0);
    }
}

/// A self-signed certificate that is marked as a CA, signed again with these options.
fn altered(options: &str) -> Certificates {
    let own = Certificates::self_signed();
    let folder = own.cert.parent().unwrap();
    fs::write(folder.join("other.ext"), "basicConstraints=critical,CA:TRUE\nsubjectAltName=DNS:other.test\n").unwrap();
    let ca = "[ca]\ndefault_ca=own\n[own]\ndatabase=index\nserial=serial\nnew_certs_dir=.\ndefault_md=sha256\n\
              policy=any\ncopy_extensions=copy\n[any]\ncommonName=supplied\n";
    for (name, text) in [("ca.cnf", ca), ("index", ""), ("serial", "01\n")] {
        fs::write(folder.join(name), text).unwrap();
    }
    for command in [
        "x509 -x509toreq -copy_extensions copy -in cert.pem -key key.pem -out request.pem",
        &format!("ca -config ca.cnf -batch -notext -selfsign -keyfile key.pem -in request.pem -out cert.pem {options}"),
    ] {
        output(Command::new(program("openssl")).args(command.split(' ')).current_dir(folder));
    }
    own
}

#[test]
#[ignore = "needs openssl"]
fn a_self_signed_certificate_can_be_its_own_ca_file() {
    for own in [Certificates::self_signed(), Certificates::self_signed_leaf(), altered("-days 1")] {
        let (rig, backend) = (Rig::new(), SecureBackend::start(TlsServer::new(&own)));
        let gate = rig.gateway(backend.settings(&own, None));
        assert_eq!([gate.post("k").outcome(), gate.post("k").outcome()], ["201", "201 replayed"]);
        assert_eq!(backend.count(), 1);
    }
}

#[test]
#[ignore = "needs openssl"]
fn another_self_signed_certificate_of_the_same_name_is_refused() {
    is_sent_nothing(&Certificates::self_signed(), &Certificates::self_signed(), "not itself among the trusted");
}

#[test]
#[ignore = "needs openssl"]
fn a_self_signed_certificate_still_needs_the_right_name_and_dates() {
    for (options, cause) in [
        ("-days 1 -extfile other.ext", "not valid for name"),
        ("-startdate 20200101000000Z -enddate 20200102000000Z", "expired"),
        ("-startdate 20900101000000Z -enddate 20900102000000Z", "not valid yet"),
    ] {
        let own = altered(options);
        is_sent_nothing(&own, &own, cause);
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_backend_must_hold_the_key_of_the_trusted_certificate() {
    let own = Certificates::self_signed();
    fs::copy(&Certificates::self_signed().key, &own.key).unwrap();
    is_sent_nothing(&own, &own, "BadSignature");
}

#[test]
#[ignore = "needs openssl"]
fn a_client_certificate_is_shown_to_a_backend_that_wants_one() {
    let (own, client) = (Certificates::create(), Certificates::create());
    for version in [&TLS12, &TLS13] {
        let (rig, backend) = (Rig::new(), SecureBackend::start(TlsServer::with(&own, Some(&client), &[version])));
        let gate = rig.gateway(backend.settings(&own, Some(&client)));
        assert_eq!([gate.post("k").outcome(), gate.send(&get("/")).outcome()], ["201", "201"]);
        assert_eq!(backend.count(), 2);
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_refused_client_certificate_is_named_in_the_log_and_a_reload_replaces_it() {
    let [own, client, stranger] = [(); 3].map(|()| Certificates::create());
    for (shown, cause) in [(None, "wants a client certificate"), (Some(&stranger), "does not accept the client")] {
        let (rig, backend) = (Rig::new(), SecureBackend::start(TlsServer::with(&own, Some(&client), &[&TLS13])));
        let gate = rig.gateway(backend.settings(&own, shown));
        // The refusal races with the request.
        match [gate.post("k").outcome(), gate.state("k")].each_ref().map(String::as_str) {
            ["502 upstream_no_answer", "unknown"] | ["502 upstream_unreachable", "rejected"] => {}
            other => panic!("{other:?}"),
        }
        gate.wait_for_log(cause);

        gate.reload(&rig.settings(backend.settings(&own, Some(&client))));
        gate.wait_for_log("are reloaded");
        assert_eq!((gate.post("next").status(), backend.count()), (201, 1));
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_client_certificate_that_cannot_be_used_is_a_settings_error() {
    let (rig, own, other) = (Rig::new(), Certificates::create(), Certificates::create());
    for (url, key, error) in [
        ("https://localhost", &other.key, "cannot be used with the certificate"),
        ("https://localhost", &own.cert, "holds no PEM private key"),
        ("http://localhost", &own.key, "does not use TLS"),
    ] {
        let upstream = json!({"url": url, "tls": {"cert": own.cert, "key": key}});
        rig.write("gate.yaml", rig.settings(json!({"upstreams": {"default": upstream}})));
        let checked = run(oncegate().args(["check", "--config", "gate.yaml"]).current_dir(rig.folder()), "");
        assert!(checked.code != 0 && checked.stderr.contains(error), "{}", checked.stderr);
    }
}

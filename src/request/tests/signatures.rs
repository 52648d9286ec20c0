use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;

use crate::request::{HmacAlgorithm, SignatureFormat, SignatureVerifier, TagEncoding, signature::MAX_SIGNATURES};

/// A signed request, with a header a line.
#[derive(Clone)]
struct Signed {
    format: SignatureFormat,
    algorithm: HmacAlgorithm,
    key: Vec<u8>,
    headers: String,
    body: &'static str,
    at: u64,
}

impl Signed {
    fn new(format: SignatureFormat, key: impl Into<Vec<u8>>, headers: &str, body: &'static str, at: u64) -> Signed {
        Signed { format, algorithm: HmacAlgorithm::Sha256, key: key.into(), headers: headers.into(), body, at }
    }

    fn with(&self, old: &str, new: &str) -> Signed {
        assert!(self.headers.contains(old));
        Signed { headers: self.headers.replace(old, new), ..self.clone() }
    }

    fn header_map(&self) -> HeaderMap {
        let fields = self.headers.lines().map(|line| line.trim().split_once(':').unwrap());
        fields.map(|(name, value)| (name.parse().unwrap(), value.trim().parse().unwrap())).collect()
    }

    fn verifier(&self, keys: &[&[u8]]) -> SignatureVerifier {
        let keys = Vec::from_iter(keys.iter().map(|key| key.to_vec()));
        SignatureVerifier::new(self.format.clone(), self.algorithm, &keys, Duration::from_secs(300))
    }

    fn passes(&self, keys: &[&[u8]], headers: &HeaderMap, now: u64) -> bool {
        let verifier = self.verifier(keys);
        verifier.signatures(headers, now).is_some_and(|signatures| verifier.verify(&signatures, self.body.as_bytes()))
    }

    fn is_accepted(&self) -> bool {
        self.passes(&[b"retired", &self.key], &self.header_map(), self.at)
    }
}

/// The example that the Standard Webhooks libraries are tested with.
fn standard() -> Signed {
    let headers = "webhook-id: msg_p5jXN8AQM9LWM0D4loKWxJek
        webhook-timestamp: 1614265330
        webhook-signature: v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";
    let key = BASE64_STANDARD.decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
    Signed::new(SignatureFormat::Standard, key, headers, r#"{"test": 2432232314}"#, 1_614_265_330)
}

/// From Svix's documentation.
fn svix() -> Signed {
    let headers = "svix-id: msg_loFOjxBNrRLzqYUf
        svix-timestamp: 1731705121
        svix-signature: v1,rAvfW3dJ/X/qxhsaXPOyyCGmRKsaKWcsNccKXlIktD0=";
    let (key, body) =
        (BASE64_STANDARD.decode("plJ3nmyCDGBKInavdOK15jsl"), r#"{"event_type":"ping","data":{"success":true}}"#);
    Signed::new(SignatureFormat::Standard, key.unwrap(), headers, body, 1_731_705_121)
}

/// From Slack's documentation.
fn slack() -> Signed {
    let headers = "x-slack-request-timestamp: 1531420618
        x-slack-signature: v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503";
    let body = "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V\
        &channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=\
        &response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN\
        &trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c";
    Signed::new(SignatureFormat::Slack, "8f742231b10e8888abcd99yyyzzz85a5", headers, body, 1_531_420_618)
}

/// Stripe publishes no example. This one is signed with `whsec_new` and with `whsec_old`, as while a secret is rolled.
fn stripe() -> Signed {
    let headers = "stripe-signature: t=1700000000,\
        v1=f3ac0c93c23f69e2e6046d7f0e2c82c93d0403de0f8651457189ab70fbbfcaae,\
        v1=ef1b1b7e4b312671a75ef2a03e10529f7834a6528a49db77ad6568c8c8017843";
    Signed::new(SignatureFormat::Stripe, "whsec_new", headers, r#"{"id":"evt_1"}"#, 1_700_000_000)
}

/// From GitHub's documentation.
fn github() -> Signed {
    let headers = "x-hub-signature-256: sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    Signed::new(SignatureFormat::github(), "It's a Secret to Everybody", headers, "Hello, World!", 0)
}

/// The second test case of RFC 4231 and of RFC 2202.
fn of_body() -> [Signed; 5] {
    let jefe = |format, headers: &str| Signed::new(format, "Jefe", headers, "what do ya want for nothing?", 0);
    let custom = |algorithm, prefix: &str, encoding, tag| {
        let format =
            SignatureFormat::OfBody { headers: vec!["x-mac".parse().unwrap()], prefix: prefix.into(), encoding };
        Signed { algorithm, ..jefe(format, &format!("x-mac: {prefix}{tag}")) }
    };
    let sha256 = "W9zBRr9gdU5qBCQmCJV1x1oAPwidJzmDnexYuWTsOEM=";
    let sha512 = "164b7a7bfcf819e2e395fbe73b56e0a387bd64222e831fd610270cd7ea250554\
        9758bf75c05a994a6d034f65f8f0e6fdcaeab1a34d4a6b4b636e070a38bce737";
    [
        jefe(SignatureFormat::shopify(), &format!("x-shopify-hmac-sha256: {sha256}")),
        jefe(SignatureFormat::shopify(), &format!("shopify-hmac-sha256: {sha256}")),
        custom(HmacAlgorithm::Sha256, "", TagEncoding::Base64, sha256),
        custom(HmacAlgorithm::Sha512, "sha512=", TagEncoding::Hex, sha512),
        custom(HmacAlgorithm::Sha1, "", TagEncoding::Hex, "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79"),
    ]
}

#[test]
fn each_senders_example_is_accepted_whole_and_unchanged() {
    for signed in [standard(), svix(), slack(), stripe(), github()].into_iter().chain(of_body()) {
        assert!(signed.is_accepted(), "{}", signed.headers);
        assert!(!Signed { body: "{}", ..signed.clone() }.is_accepted());
        assert!(!Signed { key: "other".into(), ..signed.clone() }.is_accepted());
        assert!(!Signed { headers: String::new(), ..signed }.is_accepted());
    }
    let tag = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    for (old, new) in [("3e17", "3e"), ("sha256=", ""), (tag, "")] {
        assert!(!github().with(old, new).is_accepted(), "{old}");
    }
}

#[test]
fn a_signed_time_must_be_unchanged_and_near() {
    for signed in [standard(), svix(), slack(), stripe()] {
        for time in [&(signed.at + 1).to_string(), "-1", "", "18446744073709551615", "99999999999999999999"] {
            assert!(!signed.with(&signed.at.to_string(), time).is_accepted(), "{time}");
        }
        let clocks = [signed.at - 301, signed.at - 300, signed.at + 300, signed.at + 301];
        assert_eq!(clocks.map(|at| Signed { at, ..signed.clone() }.is_accepted()), [false, true, true, false]);
    }
}

#[test]
fn a_standard_signature_covers_the_id_under_both_of_its_names() {
    assert!(!standard().with("msg_", "other_").is_accepted());
    assert!(svix().with("svix-id", "webhook-id: msg_loFOjxBNrRLzqYUf\nsvix-id").is_accepted());
    assert!(!svix().with("svix-id", "webhook-id: fresh\nsvix-id").is_accepted());
    assert!(!standard().with("webhook-id", "svix-id: fresh\nwebhook-id").is_accepted());
}

#[test]
fn a_bounded_number_of_signatures_is_read_and_only_of_the_known_version() {
    let after = |count| standard().with("v1,", &("v1,AAAA v1a,! ".repeat(count) + "v1,")).is_accepted();
    assert_eq!([after(MAX_SIGNATURES - 1), after(MAX_SIGNATURES)], [true, false]);
    assert!(!standard().with("v1,", "v2,").is_accepted());
}

#[test]
fn a_renewal_uses_only_the_secrets_that_signed_and_changes_only_what_it_must() {
    for (signed, changed) in [(standard(), 2), (svix(), 2), (slack(), 2), (stripe(), 1), (github(), 0)] {
        let (later, mut stored) = (signed.at + 3600, signed.header_map());
        stored.insert("x-note", "kept".parse().unwrap());
        let renewed = |keys: &[&[u8]], body: &str| {
            let mut headers = stored.clone();
            signed.verifier(keys).renew(&mut headers, body.as_bytes(), later);
            headers
        };
        let headers = renewed(&[b"another tenant's", &signed.key], signed.body);
        assert!(
            signed.passes(&[&signed.key], &headers, later) && !signed.passes(&[b"another tenant's"], &headers, later)
        );
        assert!(headers.keys().eq(stored.keys()));
        assert_eq!(headers.iter().filter(|(name, value)| stored[*name] != value).count(), changed);
        assert_eq!([&renewed(&[b"unlisted since"], signed.body), &renewed(&[&signed.key], "{}")], [&stored; 2]);
    }

    let (signed, secrets) = (stripe(), [&b"whsec_old"[..], b"whsec_new"]);
    let mut headers = signed.header_map();
    signed.verifier(&secrets).renew(&mut headers, signed.body.as_bytes(), 1_800_000_000);
    assert!(secrets.iter().all(|secret| signed.passes(&[secret], &headers, 1_800_000_000)));
}

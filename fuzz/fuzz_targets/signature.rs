//! A webhook's headers, an empty line and its body. The seeds are signed, so no other body may be accepted.

#![no_main]

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use libfuzzer_sys::fuzz_target;
use oncegate_fuzz::signature::{HmacAlgorithm, SignatureFormat, SignatureVerifier};

const SECRET: &[u8] = b"secret";
const SIGNED_BODY: &[u8] = b"{\"id\":1}";
const NOW: u64 = 1_700_000_000;

fuzz_target!(|input: &[u8]| {
    let mut slots = [httparse::EMPTY_HEADER; 16];
    let Ok(httparse::Status::Complete((length, fields))) = httparse::parse_headers(input, &mut slots) else { return };
    let header = |field: &httparse::Header| {
        Some((field.name.parse::<HeaderName>().ok()?, HeaderValue::from_bytes(field.value).ok()?))
    };
    let (headers, body) = (HeaderMap::from_iter(fields.iter().filter_map(header)), &input[length..]);

    let timed = [SignatureFormat::Stripe, SignatureFormat::Slack, SignatureFormat::Standard];
    for format in timed.into_iter().chain([SignatureFormat::github(), SignatureFormat::shopify()]) {
        let accepts = |secret: &[u8]| {
            let (keys, tolerance) = ([secret.into()], Duration::from_secs(300));
            let verifier = SignatureVerifier::new(format.clone(), HmacAlgorithm::Sha256, &keys, tolerance);
            verifier.signatures(&headers, NOW).is_some_and(|signatures| verifier.verify(&signatures, body))
        };
        assert!(!accepts(b"another secret"), "a signature was accepted without its secret");
        assert!(!accepts(SECRET) || body == SIGNED_BODY, "a changed body was accepted");
    }
});

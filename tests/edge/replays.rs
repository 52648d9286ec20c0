//! Replays of compressed answers, to clients that accept their codings and to clients that do not.

use std::io::Read;

use flate2::{
    Compression,
    read::{DeflateEncoder, GzEncoder, ZlibEncoder},
};

use crate::support::*;

fn encoded(codings: &str, plain: &[u8]) -> Vec<u8> {
    codings.split(", ").fold(plain.to_vec(), |body, coding| {
        let (body, mut bytes) = (&body[..], Vec::new());
        let mut encoder: Box<dyn Read> = match coding {
            "gzip" | "x-gzip" => Box::new(GzEncoder::new(body, Compression::fast())),
            "deflate" => Box::new(ZlibEncoder::new(body, Compression::fast())),
            "bare deflate" => Box::new(DeflateEncoder::new(body, Compression::fast())),
            "br" => Box::new(brotli::CompressorReader::new(body, 4096, 2, 22)),
            "zstd" => Box::new(zstd::stream::read::Encoder::new(body, 1).unwrap()),
            _ => Box::new(body),
        };
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    })
}

/// Completes an operation with this answer, and gives its request.
fn stored(rig: &Rig, gate: &Gateway, codings: &str, body: &[u8]) -> Message {
    let request = post(&format!("k{}", rig.backend.count()));
    rig.backend.always(answer(201).with("Content-Encoding", codings).with("ETag", "\"1\"").body(body));
    assert!(gate.send(&request).body == body);
    request
}

#[test]
fn every_coding_is_decoded_for_a_client_that_does_not_accept_it() {
    let rig = Rig::new();
    let gate = rig.plain();
    for plain in [Vec::new(), b"paid".to_vec(), vec![b'x'; 16 << 10], b"long ".repeat(100_000)] {
        let named = ["gzip", "x-gzip", "deflate", "br", "zstd", "gzip, br", "zstd, identity, deflate"];
        let unusual = [
            ("deflate", encoded("bare deflate", &plain)),
            ("gzip", [encoded("gzip", b""), encoded("gzip", &plain)].concat()),
        ];
        for (codings, body) in named.map(|it| (it, encoded(it, &plain))).into_iter().chain(unusual) {
            let request = stored(&rig, &gate, codings, &body);
            let reply = gate.send(&request);
            assert!(reply.replayed() && reply.body == plain, "{codings}: {reply:?}");
            assert_eq!((reply.header("Content-Encoding"), reply.header("ETag")), (None, None));

            let reply = gate.send(&request.with("Accept-Encoding", codings));
            assert!(reply.replayed() && reply.body == body, "{codings}: {reply:?}");
            assert_eq!((reply.header("Content-Encoding"), reply.header("ETag")), (Some(codings), Some("\"1\"")));
        }
    }
    assert_eq!(rig.backend.count(), 36);
}

#[test]
fn weights_wildcards_and_stacked_codings_decide_what_is_accepted() {
    let rig = Rig::new();
    let gate = rig.plain();
    let cases: [(&str, &[&str], &[&str]); 3] = [
        (
            "br",
            &["BR", "gzip, br ; q=0.001", "*", "*;q=0, br", "identity;q=0, *;q=0.1"],
            &["", "identity", "gzip", "br;q=0", "*, br; Q=0.000", "*;q=0", "br;q=much", "gzip, identity;q=0"],
        ),
        ("gzip", &["x-gzip"], &["x-gzip;q=0, *"]),
        ("gzip, zstd", &["zstd, gzip", "gzip, *"], &["zstd", "gzip", "*, gzip;q=0"]),
    ];
    for (codings, accepting, refusing) in cases {
        let body = encoded(codings, b"paid");
        let request = stored(&rig, &gate, codings, &body);
        for (values, expected) in [(accepting, &body[..]), (refusing, b"paid")] {
            for value in values {
                assert_eq!(gate.send(&request.clone().with("Accept-Encoding", value)).body, expected, "{value}");
            }
        }
    }
}

#[test]
fn a_weak_etag_outlives_decoding() {
    let rig = Rig::new();
    let gate = rig.plain();
    rig.backend.always(answer(201).with("Content-Encoding", "br").with("ETag", "W/\"1\"").body(encoded("br", b"paid")));
    gate.post("k");
    let reply = gate.post("k");
    assert_eq!((&*reply.text(), reply.header("ETag")), ("paid", Some("W/\"1\"")));
}

#[test]
fn what_cannot_be_decoded_within_max_buffered_is_replayed_as_it_was_stored() {
    let rig = Rig::new();
    let gate = rig.gateway(json!({"limits": {"max_buffered": "16MiB"}}));
    let bomb = vec![0; (16 << 20) + 1];
    let mut cases = vec![("compress", b"paid".to_vec()), ("br, br, br", encoded("br, br, br", b"paid"))];
    for codings in ["gzip", "deflate", "br", "zstd", "zstd, gzip"] {
        let whole = encoded(codings, &b"long ".repeat(10_000));
        cases.extend([encoded(codings, &bomb), whole[..whole.len() - 1].to_vec(), Vec::new()].map(|it| (codings, it)));
    }
    for (codings, body) in cases {
        let reply = gate.send(&stored(&rig, &gate, codings, &body));
        assert!(reply.replayed() && reply.body == body, "{codings}: {} bytes", reply.body.len());
        assert_eq!(reply.header("Content-Encoding"), Some(codings));
    }
}

#[test]
fn a_decoded_body_holds_buffer_space_until_it_is_sent() {
    let rig = Rig::new();
    let gate = rig.gateway(json!({"limits": {"max_buffered": "48MiB"}}));
    let request = stored(&rig, &gate, "zstd", &encoded("zstd", &vec![0; 32 << 20]));
    let mut slow = gate.begin(&request);
    assert!(slow.head().unwrap().replayed());
    assert!(gate.metric("oncegate_buffered_bytes", &[]) >= f64::from(32 << 20));
    drop(slow);
    eventually(|| gate.send(&request).body.len() == 32 << 20);
}

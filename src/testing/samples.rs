//! Sample values, and the seed of the property tests.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use proptest::test_runner::{Config, RngSeed};

use crate::operation::{
    Answer, Codec, Credentials, Id, Intent, Keyring, MasterKey, Outcome, QueueId, QueueTerms, Reason, RecordPolicy,
    RequestSummary, StoredRequest,
};

pub const HOUR: Duration = Duration::from_secs(3600);
pub const LEASE: Duration = Duration::from_secs(10);
pub const POLICY: RecordPolicy = RecordPolicy {
    retention: Duration::from_hours(24),
    unknown_retention: Duration::from_hours(7 * 24),
    max_duration: Duration::from_secs(330),
    reconcile_after: Some(Duration::from_secs(60)),
};
pub const SILENCE: Outcome = Outcome::Uncertain { reason: Reason::UpstreamNoAnswer, status: None, cause: None };

/// The same cases on every run. `PROPTEST_CASES` asks for more, and `PROPTEST_RNG_SEED` for others.
pub fn seeded() -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random { Config { rng_seed: RngSeed::Fixed(1), ..config } } else { config }
}

pub fn intent(fingerprint: u8, credentials: u8) -> Arc<Intent> {
    let summary = RequestSummary {
        key: vec!["order-7".into()],
        route: "pay".into(),
        method: http::Method::POST,
        path: "/orders/7/pay".into(),
        ..RequestSummary::default()
    };
    Arc::new(Intent {
        fingerprint: [fingerprint; 32],
        credentials: Credentials { narrow: Some([credentials; 16]), wide: None },
        summary,
    })
}

pub fn queue_terms(line: Option<Id>) -> QueueTerms {
    QueueTerms {
        queue: QueueId::of("pay"),
        line,
        guards: Vec::new(),
        size: 100,
        give_up_after: None,
        reruns_unknown: false,
    }
}

pub fn stored_request(body: &'static str) -> StoredRequest {
    let headers = [("authorization", "Bearer secret"), ("x-note", "a"), ("x-note", "b")];
    StoredRequest {
        method: http::Method::POST,
        target: http::Uri::from_static("/orders/7/pay?a=%2F"),
        headers: headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect(),
        body: body.into(),
        was_signed: true,
    }
}

/// Stores hold these bytes. If one changes, the entry needs a new feature or kind, not a new fixture.
pub fn queue_fixture(name: &str) -> Bytes {
    let lines = include_str!("../../tests/fixtures/queue.txt").lines();
    let found = lines.filter_map(|line| line.split_once(' ')).find(|(own, _)| *own == name);
    hex::decode(found.map_or("", |(_, digits)| digits)).unwrap().into()
}

pub fn kept(body: &'static str) -> Outcome {
    Outcome::Completed { status: 201, answer: Some(Answer::new(Vec::new(), body.into())) }
}

/// Key `n` is the 32 bytes from `n` upwards.
pub fn codec(keys: &[u8], compresses: bool) -> Codec {
    let keys = keys.iter().map(|first| MasterKey::new(&std::array::from_fn(|n| first + n as u8))).collect();
    Codec { keys: Keyring { keys, first_encrypts: true, fresh_salt: || [9; 16] }, compresses }
}

//! Verifies a webhook's signature, and makes it again for a late delivery. Each is an HMAC over the body as it was sent.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;
use subtle::ConstantTimeEq;

/// A sender lists one for each secret that is in use. Any beyond these are not read.
pub(super) const MAX_SIGNATURES: usize = 16;

const STRIPE_SIGNATURE: &[&str] = &["stripe-signature"];
const SLACK_TIME: &[&str] = &["x-slack-request-timestamp"];
const SLACK_SIGNATURE: &[&str] = &["x-slack-signature"];
const STANDARD_ID: &[&str] = &["webhook-id", "svix-id"];
const STANDARD_TIME: &[&str] = &["webhook-timestamp", "svix-timestamp"];
const STANDARD_SIGNATURE: &[&str] = &["webhook-signature", "svix-signature"];

/// Where a sender puts its signature, and what that covers.
#[derive(Clone)]
pub enum SignatureFormat {
    Stripe,
    Slack,
    Standard,
    /// It covers the body alone, and is in any of these headers.
    OfBody {
        headers: Vec<HeaderName>,
        prefix: String,
        encoding: TagEncoding,
    },
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TagEncoding {
    #[default]
    Hex,
    Base64,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HmacAlgorithm {
    #[default]
    Sha256,
    Sha512,
    Sha1,
}

#[derive(Clone)]
pub struct SignatureVerifier {
    format: SignatureFormat,
    keys: Vec<hmac::Key>,
    tolerance: Duration,
}

/// What a request's headers offer as proof.
pub struct Signatures {
    /// In Unix seconds.
    time: Option<u64>,
    /// What is signed before the body.
    preamble: String,
    tags: Vec<Vec<u8>>,
}

impl SignatureFormat {
    pub fn github() -> SignatureFormat {
        let headers = vec![HeaderName::from_static("x-hub-signature-256")];
        SignatureFormat::OfBody { headers, prefix: "sha256=".into(), encoding: TagEncoding::Hex }
    }

    pub fn shopify() -> SignatureFormat {
        let headers = ["x-shopify-hmac-sha256", "shopify-hmac-sha256"].map(HeaderName::from_static).into();
        SignatureFormat::OfBody { headers, prefix: String::new(), encoding: TagEncoding::Base64 }
    }

    pub fn signs_time(&self) -> bool {
        !matches!(self, SignatureFormat::OfBody { .. })
    }

    fn read(&self, headers: &HeaderMap) -> Option<Signatures> {
        let header = |names| texts(headers, names).next();
        let (time, tags, encoding): (_, Vec<_>, _) = match self {
            SignatureFormat::Stripe => {
                let list = header(STRIPE_SIGNATURE)?;
                (Some(items(list, ',', "t=").next()?), items(list, ',', "v1=").collect(), TagEncoding::Hex)
            }
            SignatureFormat::Slack => {
                (Some(header(SLACK_TIME)?), vec![header(SLACK_SIGNATURE)?.strip_prefix("v0=")?], TagEncoding::Hex)
            }
            SignatureFormat::Standard => {
                let tags = items(header(STANDARD_SIGNATURE)?, ' ', "v1,");
                (Some(header(STANDARD_TIME)?), tags.collect(), TagEncoding::Base64)
            }
            SignatureFormat::OfBody { headers: names, prefix, encoding } => {
                (None, texts(headers, names).filter_map(|it| it.strip_prefix(prefix)).collect(), *encoding)
            }
        };
        let tags = Vec::from_iter(tags.into_iter().filter_map(|tag| encoding.decode(tag)));
        let preamble = self.preamble(headers, time.unwrap_or_default()).filter(|_| !tags.is_empty())?;
        Some(Signatures { time: time.map(str::parse).transpose().ok()?, preamble, tags })
    }

    fn preamble(&self, headers: &HeaderMap, time: &str) -> Option<String> {
        match self {
            SignatureFormat::Stripe => Some(format!("{time}.")),
            SignatureFormat::Slack => Some(format!("v0:{time}:")),
            SignatureFormat::Standard => {
                // Either may be the route's key, so one that is not signed would let a replay pass for a new event.
                let id = texts(headers, STANDARD_ID).next()?;
                let mut ids = STANDARD_ID.iter().filter_map(|name| headers.get(*name));
                ids.all(|other| other == id).then(|| format!("{id}.{time}."))
            }
            SignatureFormat::OfBody { .. } => Some(String::new()),
        }
    }

    /// Each value that a signature needs, with the names that its header may have.
    fn written(&self, time: u64, tags: &[hmac::Tag]) -> Vec<(&'static [&'static str], String)> {
        let listed =
            |write: fn(&hmac::Tag) -> String, separator| Vec::from_iter(tags.iter().map(write)).join(separator);
        match (self, tags) {
            (SignatureFormat::OfBody { .. }, _) | (_, []) => Vec::new(),
            (SignatureFormat::Stripe, _) => {
                vec![(STRIPE_SIGNATURE, format!("t={time},{}", listed(|tag| format!("v1={}", hex::encode(tag)), ",")))]
            }
            (SignatureFormat::Slack, [tag, ..]) => {
                vec![(SLACK_TIME, time.to_string()), (SLACK_SIGNATURE, format!("v0={}", hex::encode(tag)))]
            }
            (SignatureFormat::Standard, _) => {
                let list = listed(|tag| format!("v1,{}", BASE64_STANDARD.encode(tag)), " ");
                vec![(STANDARD_TIME, time.to_string()), (STANDARD_SIGNATURE, list)]
            }
        }
    }
}

impl TagEncoding {
    fn encode(self, tag: &[u8]) -> String {
        match self {
            TagEncoding::Hex => hex::encode(tag),
            TagEncoding::Base64 => BASE64_STANDARD.encode(tag),
        }
    }

    fn decode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            TagEncoding::Hex => hex::decode(text).ok(),
            TagEncoding::Base64 => BASE64_STANDARD.decode(text).ok(),
        }
    }
}

impl SignatureVerifier {
    pub fn new(
        format: SignatureFormat,
        algorithm: HmacAlgorithm,
        keys: &[Vec<u8>],
        tolerance: Duration,
    ) -> SignatureVerifier {
        let algorithm = match algorithm {
            HmacAlgorithm::Sha256 => hmac::HMAC_SHA256,
            HmacAlgorithm::Sha512 => hmac::HMAC_SHA512,
            HmacAlgorithm::Sha1 => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        };
        SignatureVerifier { format, keys: keys.iter().map(|key| hmac::Key::new(algorithm, key)).collect(), tolerance }
    }

    /// `None` if they are absent, malformed or stale, which needs no body to tell. `now` is in Unix seconds.
    pub fn signatures(&self, headers: &HeaderMap, now: u64) -> Option<Signatures> {
        let is_fresh = |time| Duration::from_secs(now.abs_diff(time)) <= self.tolerance;
        self.format.read(headers).filter(|signatures| signatures.time.is_none_or(is_fresh))
    }

    /// The body is hashed once for each secret, however many signatures there are.
    pub fn verify(&self, signatures: &Signatures, body: &[u8]) -> bool {
        self.keys.iter().any(|key| signatures.include(key, body))
    }

    /// Signs a request as its sender would, with the first secret.
    pub fn sign(&self, headers: &mut HeaderMap, body: &[u8], now: u64) {
        let Some((key, preamble)) = self.keys.first().zip(self.format.preamble(headers, &now.to_string())) else {
            return;
        };
        let tag = sign(key, &preamble, body);
        if let SignatureFormat::OfBody { headers: names, prefix, encoding } = &self.format {
            return set_any_of(headers, names, &format!("{prefix}{}", encoding.encode(tag.as_ref())));
        }
        self.format.written(now, &[tag]).iter().for_each(|(names, text)| set_any_of(headers, names, text));
    }

    /// Signs a request again as of `now`, with each listed secret that signed it before. Any other is left as it is.
    pub fn renew(&self, headers: &mut HeaderMap, body: &[u8], now: u64) {
        let Some(old) = self.format.read(headers).filter(|_| self.format.signs_time()) else { return };
        let Some(preamble) = self.format.preamble(headers, &now.to_string()) else { return };
        let signers = self.keys.iter().filter(|key| old.include(key, body));
        for (names, text) in self.format.written(now, &Vec::from_iter(signers.map(|key| sign(key, &preamble, body)))) {
            set_any_of(headers, names, &text);
        }
    }
}

impl Signatures {
    fn include(&self, key: &hmac::Key, body: &[u8]) -> bool {
        let expected = sign(key, &self.preamble, body);
        self.tags.iter().any(|tag| tag.as_slice().ct_eq(expected.as_ref()).into())
    }
}

fn sign(key: &hmac::Key, preamble: &str, body: &[u8]) -> hmac::Tag {
    let mut mac = hmac::Context::with_key(key);
    mac.update(preamble.as_bytes());
    mac.update(body);
    mac.sign()
}

/// Sets each of these headers that the request has, or else the first.
fn set_any_of(headers: &mut HeaderMap, names: &[impl AsRef<str>], text: &str) {
    let Ok(value) = HeaderValue::try_from(text) else { return };
    let names = Vec::from_iter(names.iter().filter_map(|name| name.as_ref().parse::<HeaderName>().ok()));
    let present = Vec::from_iter(names.iter().filter(|name| headers.contains_key(*name)));
    for name in present.iter().copied().chain(names.first().filter(|_| present.is_empty())) {
        _ = headers.try_insert(name, value.clone());
    }
}

/// The first value of each of these headers that the request has.
fn texts<'a>(headers: &'a HeaderMap, names: &'a [impl AsRef<str>]) -> impl Iterator<Item = &'a str> {
    names.iter().filter_map(|name| headers.get(name.as_ref())?.to_str().ok())
}

fn items<'a>(list: &'a str, separator: char, label: &'a str) -> impl Iterator<Item = &'a str> {
    list.split(separator).filter_map(move |item| item.trim().strip_prefix(label)).take(MAX_SIGNATURES)
}

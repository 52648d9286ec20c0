//! Signs a delivery as each sender's documentation says, with another HMAC library than the gateway's.

use std::time::UNIX_EPOCH;

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::support::*;

pub const SCHEMES: [&str; 5] = ["stripe", "github", "shopify", "slack", "standard"];
pub const SECRET: &str = "whsec_dGhlIHNlY3JldCBpbiB1c2Uu";

pub fn signed(scheme: &str, delivery: Message) -> Message {
    signed_with(scheme, SECRET, 0, delivery)
}

/// `age` is in seconds.
pub fn signed_with(scheme: &str, secret: &str, age: i64, delivery: Message) -> Message {
    let time = UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 - age;
    let key = if scheme == "standard" { STANDARD.decode(&secret[6..]).unwrap() } else { secret.into() };
    let tag = |prefix: &str| {
        let mac = Hmac::<Sha256>::new_from_slice(&key).unwrap();
        mac.chain_update(prefix).chain_update(&delivery.body).finalize().into_bytes()
    };
    let (name, value) = match scheme {
        "stripe" => {
            let (other, own) = ("0".repeat(64), hex::encode(tag(&format!("{time}."))));
            ("Stripe-Signature", format!("t={time},v1={other},v1={own},v0={other}"))
        }
        "github" => ("X-Hub-Signature-256", format!("sha256={}", hex::encode(tag("")))),
        "shopify" => ("X-Shopify-Hmac-SHA256", STANDARD.encode(tag(""))),
        "slack" => {
            let own = format!("v0={}", hex::encode(tag(&format!("v0:{time}:"))));
            return delivery.with("X-Slack-Request-Timestamp", time).with("X-Slack-Signature", own);
        }
        _ => {
            let own = STANDARD.encode(tag(&format!("{}.{time}.", delivery.header("webhook-id").unwrap())));
            return delivery.with("webhook-timestamp", time).with("webhook-signature", format!("v1,{own}"));
        }
    };
    delivery.with(name, value)
}

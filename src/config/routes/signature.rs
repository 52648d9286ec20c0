//! A route's `signature`. The doc comments on fields are the descriptions in `oncegate schema`.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error as _};

use crate::{
    config::values::{ConfigDuration, Secret},
    request::{SignatureScheme, SignatureVerifier},
};

const DEFAULT_TOLERANCE: ConfigDuration = ConfigDuration::secs(300);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignatureSettings {
    /// How the sender signs. `standard` is Standard Webhooks.
    scheme: SignatureScheme,
    /// The signing secrets, as the sender shows them. A signature by any of them is accepted.
    secrets: Vec<Secret>,
    /// How far the signed time may be from now, in either direction. Only `stripe` and `standard` sign one.
    #[schemars(extend("default" = DEFAULT_TOLERANCE))]
    tolerance: Option<ConfigDuration>,
}

pub fn signature<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SignatureVerifier>, D::Error> {
    let settings = Option::<SignatureSettings>::deserialize(deserializer)?;
    settings.map(SignatureSettings::verifier).transpose().map_err(D::Error::custom)
}

impl SignatureSettings {
    fn verifier(self) -> Result<SignatureVerifier, &'static str> {
        if self.secrets.is_empty() {
            return Err("`secrets` needs at least one secret");
        }
        if self.tolerance.is_some() && !self.scheme.signs_time() {
            return Err("`tolerance` does not apply, because this scheme signs no time");
        }
        let tolerance = self.tolerance.unwrap_or(DEFAULT_TOLERANCE);
        if tolerance.is_zero() {
            return Err("`tolerance` must be longer than 0s");
        }
        let keys: Result<Vec<_>, _> = self.secrets.iter().map(|secret| self.key(secret)).collect();
        Ok(SignatureVerifier::new(self.scheme, &keys?, *tolerance))
    }

    /// Stripe's secrets start with `whsec_` too, but are used as they are written.
    fn key(&self, secret: &str) -> Result<Vec<u8>, &'static str> {
        if self.scheme != SignatureScheme::Standard {
            return Ok(secret.into());
        }
        let key = BASE64_STANDARD_NO_PAD.decode(secret.trim_start_matches("whsec_").trim_end_matches('=')).ok();
        key.filter(|key| !key.is_empty()).ok_or("each of `secrets` must be whsec_ and then base64, in this scheme")
    }
}

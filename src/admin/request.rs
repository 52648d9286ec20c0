//! Reads what operators send: an id in a path, a JSON body, a time, and a note.

use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::error::AdminError;
use crate::operation::{Id, MAX_NOTE, Timestamp};

const MAX_BODY: usize = 2 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub fn parse_id(text: &str) -> Result<Id, AdminError> {
    text.parse().map_err(|fault| AdminError::Invalid(format!("The path names no operation: {fault}.")))
}

pub fn parse_updated_at(text: &str) -> Result<Timestamp, AdminError> {
    let millis = text.parse::<jiff::Timestamp>().ok().and_then(|time| time.as_millisecond().try_into().ok());
    millis.map(Timestamp).ok_or_else(|| AdminError::Invalid("`updated_at` is not a time in RFC 3339.".into()))
}

/// `what` names the body in an error, as in "a resolution".
pub async fn read_json<T: DeserializeOwned>(body: Incoming, what: &str) -> Result<T, AdminError> {
    let body = match timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(AdminError::TooLarge(MAX_BODY)),
        Ok(Err(_)) => return Err(AdminError::Invalid("The request's body was cut off. Nothing was changed.".into())),
        Err(_) => return Err(AdminError::Timeout),
    };
    serde_json::from_slice(&body)
        .map_err(|fault| AdminError::Invalid(format!("The body is not {what} in JSON: {fault}.")))
}

/// A blank note counts as none.
pub fn optional_note(note: Option<String>) -> Result<Option<String>, AdminError> {
    if note.as_ref().is_some_and(|note| note.chars().count() > MAX_NOTE) {
        return Err(AdminError::Invalid(format!("`note` is longer than {MAX_NOTE} characters.")));
    }
    Ok(note.filter(|note| !note.trim().is_empty()))
}

pub fn required_note(note: String) -> Result<String, AdminError> {
    optional_note(Some(note))?.ok_or_else(|| AdminError::Invalid("`note` must say why.".into()))
}

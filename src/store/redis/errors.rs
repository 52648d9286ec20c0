//! The Redis client's errors as a store's errors.

use redis::RedisError;

use crate::{
    store::{StoreError, StoreErrorKind},
    telemetry::causes,
};

pub fn is_closed(error: &RedisError) -> bool {
    error.is_unrecoverable_error() || error.is_connection_dropped()
}

/// Some proxies answer `ERR CROSSSLOT ...`, with the code inside the text.
pub fn is_cross_slot(error: &RedisError) -> bool {
    error.code() == Some("CROSSSLOT") || error.detail().is_some_and(|detail| detail.contains("CROSSSLOT"))
}

pub fn in_doubt(error: RedisError) -> StoreError {
    let is_resharding = matches!(error.code(), Some("TRYAGAIN" | "ASK" | "MOVED"));
    let kind = if is_resharding { StoreErrorKind::Resharding } else { StoreErrorKind::Unavailable };
    StoreError { kind, ..StoreError::in_doubt(explain(&error)) }
}

/// Redis repeats the arguments of a command that it does not know. They are left out, since they may hold a password.
pub fn explain(error: &RedisError) -> String {
    let mut cause = causes(error);
    cause.truncate(cause.find(", with args beginning").unwrap_or(cause.len()));
    cause
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cross_slot_error_is_known_with_or_without_its_own_code() {
        let is = |text: &str| {
            let reply = redis::parse_redis_value(format!("-{text}\r\n").as_bytes()).unwrap();
            is_cross_slot(&reply.extract_error().unwrap_err())
        };
        assert!(is("CROSSSLOT Keys in request don't hash to the same slot"));
        assert!(is("ERR CROSSSLOT Keys in request don't hash to the same slot (command='EVAL', key='a')"));
        assert!(!is("ERR syntax error"));
    }

    #[test]
    fn the_arguments_of_an_unknown_command_are_left_out() {
        let reply = b"-ERR unknown command 'HELLO', with args beginning with: '3' 'AUTH' 'default' 'secret'\r\n";
        let cause = explain(&redis::parse_redis_value(reply).unwrap().extract_error().unwrap_err());
        assert!(cause.ends_with("unknown command 'HELLO'"), "{cause}");
    }
}

//! Every way in which a request can end. These names are in answers, logs and metrics, so they never change.

use http::StatusCode;
use strum::{EnumCount, VariantArray};

macro_rules! codes {
    ($($code:ident = $status:literal, $advice:ident, $detail:literal;)+) => {
        /// The gateway's own errors.
        #[derive(Clone, Copy, Debug, PartialEq, EnumCount, VariantArray, strum::IntoStaticStr)]
        #[strum(serialize_all = "snake_case")]
        pub enum Code {
            $($code,)+
        }

        const TABLE: &[(u16, bool, &str)] = &[$(($status, $advice, $detail),)+];
    };
}

const RETRY: bool = true;
const FINAL: bool = false;

// No text says "failed" of an operation that may have run.
codes! {
    KeyMissing = 400, FINAL, "This request needs an idempotency key.";
    KeyInvalid = 400, FINAL, "The idempotency key is not valid.";
    RequestInvalid = 400, FINAL, "The request's body was cut off or malformed.";
    CallerUnknown = 401, FINAL, "The bearer token could not be verified.";
    SignatureInvalid = 401, FINAL, "The webhook's signature is absent, wrong or too old.";
    LookupForbidden = 403, FINAL, "This route does not allow lookups.";
    NoRoute = 404, FINAL, "No route matches this request.";
    NoRecord = 404, FINAL, "No record was found for this key and caller. That is no proof that nothing happened.";
    NoResult = 404, FINAL, "The operation did not take effect, so it has no result. The request may be sent again.";
    RequestTimeout = 408, RETRY, "The request's body stopped arriving.";
    InProgress = 409, RETRY, "A request with this key is still running. Ask again with the same key for its answer.";
    AttemptFailed = 409, RETRY, "The attempt that this request waited for did not take effect. Send it again.";
    OutcomeUnknown = 409, FINAL, "An earlier request with this key may have taken effect, and its outcome is not \
        known. It will not be sent again until that is settled. Do not repeat it with a new key.";
    TooLate = 409, FINAL, "The operation has taken effect, may have, or is not in a queue, so it was not cancelled.";
    Cancelled = 409, FINAL, "The operation was cancelled, and did not take effect. Use a new key to ask for it again.";
    AnswerUnavailable = 410, FINAL, "The operation took effect, but its answer is not available. Do not repeat it.";
    KeyTooOld = 412, FINAL, "This request may have taken effect when it was first sent, and any record of that is gone, \
        so it was not sent again. Find out whether it did before you repeat it with a new key.";
    RequestTooLarge = 413, FINAL, "The request's body is larger than this route allows.";
    KeyReused = 422, FINAL, "This key belongs to a different request. Use a new key for each new operation.";
    CredentialsChanged = 422, FINAL, "This key was first sent with other credentials. That request may well have \
        run, so it is not run again, and its answer is shown only with those credentials. Send it with \
        them, or find out whether it ran. Use a new key only for an operation that is meant to be new.";
    RetryBudgetExhausted = 429, RETRY, "The backend is getting too many retries, so this one was not sent.";
    CallerLimited = 429, RETRY, "This caller has started too many requests, so this one was not sent.";
    LookupLimited = 429, RETRY, "There have been too many lookups from this caller.";
    UpstreamUnreachable = 502, RETRY, "The backend could not be reached, so this request was not sent.";
    UpstreamNoAnswer = 502, FINAL, "The request was sent, and the connection ended with no answer. \
        It may have taken effect.";
    AnswerCutOff = 502, FINAL, "The backend began to answer, but its answer was cut off.";
    CircuitOpen = 503, RETRY, "The backend is in trouble and is being left to recover, so this request was not sent.";
    Overloaded = 503, RETRY, "The gateway has no room just now, so this request was not sent.";
    QueueFull = 503, RETRY, "This route's queue is full, so this request was not accepted.";
    JwksUnavailable = 503, RETRY, "The keys that verify bearer tokens are unavailable, so this request was not sent.";
    AuthUnavailable = 503, RETRY, "The service that identifies callers is unavailable, so this request was not sent.";
    StoreUnavailable = 503, RETRY, "The gateway's records are unavailable, so this request was not sent. \
        An earlier one with this key may have been.";
    StoreLost = 503, RETRY, "The gateway has lost records and is waiting for an operator, so this request was not sent. \
        An earlier one with this key may have been.";
    UpstreamTimeout = 504, RETRY, "The request was sent, and the backend has not answered in time. \
        It may have taken effect, or may yet.";
}

impl Code {
    pub fn status(self) -> StatusCode {
        StatusCode::from_u16(TABLE[self as usize].0).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub fn invites_retry(self) -> bool {
        TABLE[self as usize].1
    }

    pub fn detail(self) -> &'static str {
        TABLE[self as usize].2
    }
}

/// The ways of answering that are not errors.
#[derive(Clone, Copy, Debug, PartialEq, EnumCount, VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Served {
    Forwarded,
    Replayed,
    Queued,
    NoKey,
    Passed,
    Lookup,
    DuplicateObserved,
}

/// The `result` in metrics and logs.
#[derive(Clone, Copy)]
pub enum RequestResult {
    Served(Served),
    Problem(Code),
}

impl RequestResult {
    pub const COUNT: usize = Served::COUNT + Code::COUNT;

    pub fn all() -> impl Iterator<Item = RequestResult> {
        let served = Served::VARIANTS.iter().copied().map(RequestResult::Served);
        served.chain(Code::VARIANTS.iter().copied().map(RequestResult::Problem))
    }

    pub fn index(self) -> usize {
        match self {
            RequestResult::Served(served) => served as usize,
            RequestResult::Problem(code) => Served::COUNT + code as usize,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            RequestResult::Served(served) => served.into(),
            RequestResult::Problem(code) => code.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_every_code_with_its_status_and_advice() {
        let is_row = |line: &&str| line.starts_with("| 4") || line.starts_with("| 5");
        let rows: Vec<_> = include_str!("../../../docs/answers.md").lines().filter(is_row).collect();
        assert_eq!(rows.len(), Code::COUNT);
        for (row, code) in rows.iter().zip(Code::VARIANTS) {
            let name = RequestResult::Problem(*code).name();
            let start = format!("| {} | `{name}` | {} |", code.status().as_u16(), code.invites_retry());
            assert!(row.starts_with(&start), "{row} is not {start}");
        }
    }
}

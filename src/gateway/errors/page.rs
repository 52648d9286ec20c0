//! The page that a site's visitor gets in place of an error: what happened, and what to do about it.
//!
//! All of its text is fixed, so it names no setting and repeats nothing from the request.

use super::{code::Code, problem::Problem};
use crate::operation::Phase;

const STYLE: &str = "font: 1.1rem/1.5 system-ui, sans-serif; max-width: 34rem; margin: 3rem auto; padding: 0 1rem";

pub fn page(problem: &Problem) -> String {
    let ((title, advice), code): (_, &str) = (words(problem), problem.code.into());
    let id = problem.id().map(|id| format!(" {id}")).unwrap_or_default();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>{title}</title>\n<body style=\"{STYLE}\">\n<h1>{title}</h1>\n<p>{advice}</p>\n\
         <p><small>If you contact us, please quote this reference: {code}{id}</small></p>\n</body>\n</html>\n"
    )
}

/// None says "not received" of a request that an earlier click may have carried out.
fn words(problem: &Problem) -> (&'static str, &'static str) {
    match (problem.code, problem.state()) {
        (Code::InProgress, _) | (Code::UpstreamTimeout, Some(Phase::Running)) => (
            "We are still working on your request",
            "Please wait a moment, then reload this page to see the result. Reloading will not repeat your request.",
        ),
        (Code::AnswerUnavailable, _) | (Code::AnswerCutOff, Some(Phase::Completed)) => {
            ("Your request went through", "We cannot show you its confirmation page. Please do not send it again.")
        }
        (
            Code::OutcomeUnknown
            | Code::UpstreamNoAnswer
            | Code::UpstreamTimeout
            | Code::AnswerCutOff
            | Code::NoRecord
            | Code::KeyTooOld,
            _,
        ) => (
            "We could not confirm your request",
            "It may have gone through, so please do not send it again yet. Look for a confirmation in your account or \
             your email, or contact us.",
        ),
        (Code::KeyReused | Code::CredentialsChanged, _) => (
            "This form has already been sent",
            "We did not act on it a second time. Please check whether the first one went through. To send something \
             new, go back and reload the form.",
        ),
        (Code::KeyMissing | Code::KeyInvalid | Code::RequestInvalid, _) => {
            ("We could not read your request", "Please go back, reload the page and try again.")
        }
        (Code::RequestTooLarge, _) => {
            ("That is too large to send", "Please go back, and try again with a smaller file or less text.")
        }
        (Code::CallerUnknown | Code::SignatureInvalid, _) => (
            "We could not tell who you are",
            "Please check that cookies are allowed and that you are signed in. Then go back and try again.",
        ),
        (Code::NoRoute | Code::LookupForbidden, _) => ("This page is not available", "Please check its address."),
        (Code::Cancelled, _) => ("Your request was cancelled", "To send it after all, go back and reload the form."),
        (Code::TooLate, _) => ("It is too late to cancel", "Your request has gone through, or may have."),
        (Code::AttemptFailed | Code::NoResult, _) => {
            ("Your request did not go through", "Please go back and try again.")
        }
        (
            Code::RequestTimeout
            | Code::RetryBudgetExhausted
            | Code::CallerLimited
            | Code::LookupLimited
            | Code::UpstreamUnreachable
            | Code::CircuitOpen
            | Code::Overloaded
            | Code::QueueFull
            | Code::JwksUnavailable
            | Code::AuthUnavailable
            | Code::StoreUnavailable
            | Code::StoreLost,
            _,
        ) => ("We cannot take your request just now", "Please wait a moment, then reload this page to try again."),
    }
}

//! Refuses a webhook that its sender did not sign.

use std::time::UNIX_EPOCH;

use super::{
    context::RequestContext,
    errors::{Code, Problem},
    inbound::{ClientRequest, read_body},
};

pub async fn check_signature(context: &mut RequestContext, request: &mut ClientRequest) -> Result<(), Problem> {
    let route = context.route.clone();
    let Some(verifier) = &route.settings.signature else { return Ok(()) };
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let signatures = verifier.signatures(&request.head.headers, now).ok_or(Code::SignatureInvalid)?;
    let is_signed = read_body(context, request, *route.settings.max_request, move |_, content| {
        route.settings.signature.as_ref().is_some_and(|verifier| verifier.verify(&signatures, content.sent))
    });
    if is_signed.await? { Ok(()) } else { Err(Code::SignatureInvalid.into()) }
}

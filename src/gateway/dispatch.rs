//! Chooses how a request is served: protected, passed through, or answered as a lookup or a CORS preflight.

use std::{pin::pin, sync::Arc};

use http::{Request, Response, request::Parts};

use super::{
    Gateway, Peer,
    context::RequestContext,
    errors::{Code, ErrorFormat, Problem, RequestResult, Served, UNPROTECTED},
    inbound::{ClientRequest, allowed_origin, choose_route, fall_back, read_body},
    lookup::lookup,
    lookup_url::is_lookup,
    pass_through::pass_through,
    protect::{Protected, protect},
    reporting::report_other_credentials,
};
use crate::{
    config::ErrorProtocol,
    content::Content,
    resilience::{Holder, boxed, run_to_end},
    transport::Body,
};

/// `reader` gives the means to evict the client, should it be slow to take the response.
pub async fn handle(
    gateway: Arc<Gateway>,
    request: Request<Body>,
    peer: Arc<Peer>,
    reader: impl FnOnce() -> Arc<dyn Holder>,
) -> Response<Body> {
    let config = gateway.config();
    let mut request = Box::new(ClientRequest::new(request, peer, config.settings.trusted_proxies.as_deref()));
    let route = config.route_for(&request.head.method, request.host(), &request.path).clone();
    let mut context = Box::new(RequestContext::new(gateway, config, route, &request));
    let origin = allowed_origin(&context.config, &request.head);
    if let Some(preflight) = origin.as_ref().and_then(|origin| origin.preflight(&context.config, &request)) {
        return preflight;
    }
    let held = context.hold_head(&mut request).await;
    let prepared = prepare(&mut context, &mut request, held).await;
    let is_lookup = is_lookup(&request.path);
    let is_protected = matches!(prepared, Ok(true));

    let handling = match prepared {
        Err(problem) => Err(problem),
        Ok(_) if is_lookup => {
            Ok(Protected::Answered(context.caller.scope(boxed(|| lookup(&mut context, &request))).await))
        }
        Ok(true) => {
            let protected;
            (context, request, protected) = protect_to_the_end(context, request).await;
            protected
        }
        Ok(false) => Ok(Protected::PassThrough(Served::Passed)),
    };
    let is_buffered = matches!(handling, Ok(Protected::Answered(_)));
    let handling =
        if held.is_ok() { handling.or_else(|problem| waive_if_observing(&context, problem)) } else { handling };
    let answered = match handling {
        Ok(Protected::Answered(answered)) => answered,
        Ok(Protected::PassThrough(served)) => pass_through(&mut context, &mut request, served).await,
        Err(problem) => Err(problem),
    };

    let origin = origin.filter(|_| is_lookup || is_protected || answered.is_err());
    let mut answer = answered.unwrap_or_else(|problem| {
        context.result = RequestResult::Problem(problem.code);
        context.error_format.respond(&problem)
    });
    context.status = Some(answer.status().as_u16());
    answer.headers_mut().extend(context.is_unprotected.then_some(UNPROTECTED));
    if let Some(origin) = origin {
        origin.allow(answer.headers_mut());
    }
    context.hand_over(answer.body_mut(), is_buffered, reader);
    answer
}

/// hyper drops a request's future when its client leaves, but a claim that has been written must be settled.
fn protect_to_the_end(
    mut context: Box<RequestContext>,
    mut request: Box<ClientRequest>,
) -> impl Future<Output = (Box<RequestContext>, Box<ClientRequest>, Result<Protected, Problem>)> {
    run_to_end(|| async move {
        let _awaited_by_drain = context.gateway.attempts.token();
        let protected = context.caller.scope(pin!(protect_or_fall_back(&mut context, &mut request))).await;
        (context, request, protected)
    })
}

async fn protect_or_fall_back(context: &mut RequestContext, request: &mut ClientRequest) -> Result<Protected, Problem> {
    let mut protected = protect(context, request).await;
    // It lacks the key that its route reads, but may have an `Idempotency-Key`.
    if matches!(protected, Ok(Protected::PassThrough(Served::NoKey))) && fall_back(context, request) {
        protected = Box::pin(protect(context, request)).await;
    }
    if protected.as_ref().is_err_and(|problem| problem.code == Code::CredentialsChanged) && !context.route.observes() {
        report_other_credentials(&context.route, &request.head.headers, context.has_guessable_key);
    }
    protected
}

/// Checks the request, settles its route, and learns how its client expects an error to look. True if it is protected.
async fn prepare(
    context: &mut RequestContext,
    request: &mut ClientRequest,
    held: Result<(), Code>,
) -> Result<bool, Problem> {
    let checked = held.map_err(Problem::from).and(request.check());
    if is_lookup(&request.path) {
        context.error_format = ErrorFormat::of(ErrorProtocol::Problem, &request.head, None);
        return checked.map(|()| false);
    }
    let routed = match checked {
        Ok(()) => choose_route(context, request).await,
        Err(problem) => Err(problem),
    };
    let (protocol, limit) = (context.route.settings.errors, *context.route.settings.max_request);
    context.error_format = ErrorFormat::of(protocol, &request.head, None);
    let is_protected = routed?;
    if matches!(protocol, ErrorProtocol::Soap | ErrorProtocol::Jsonrpc) && is_protected {
        let read = move |head: &Parts, content: &Content| ErrorFormat::of(protocol, head, Some(content));
        match read_body(context, request, limit, read).await {
            Ok(format) => context.error_format = format,
            // It is still whole, and may yet pass through with no key.
            Err(problem) if matches!(problem.code, Code::RequestTooLarge | Code::Overloaded) => {}
            Err(problem) => return Err(problem),
        }
    }
    Ok(is_protected)
}

/// An observed route only counts a refusal, unless the request can no longer be sent whole.
fn waive_if_observing(context: &RequestContext, problem: Problem) -> Result<Protected, Problem> {
    if !context.route.observes() || matches!(problem.code, Code::RequestTimeout | Code::RequestInvalid) {
        return Err(problem);
    }
    context.count_observed(RequestResult::Problem(problem.code));
    Ok(Protected::PassThrough(if problem.code == Code::KeyMissing { Served::NoKey } else { Served::Passed }))
}

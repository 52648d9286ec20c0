//! A request on a queued route: it is stored, and its client is told so.

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Response, StatusCode, header::LOCATION, request::Parts};
use tokio::time::{Instant, sleep, timeout};

use super::{
    context::RequestContext,
    errors::{Code, Problem, Served},
    identify::Identity,
    inbound::ClientRequest,
    lookup::{check_allowed, status},
    lookup_url::{LookupKind, status_url},
    protect::denied,
    replay::{REPLAYED, answer_for_duplicate, completed_answer, replay},
    reporting::store_span,
};
use crate::{
    config::{OnUnknown, QueueSettings},
    ledger::{ClaimRequest, ClaimResult, Denial, Submission},
    operation::{KeyStatus, Purpose, QueueId, QueueTerms, Record, StatusView, StoredRequest},
    request::replace_credentials,
    resilience::{Backoff, CallerPermit},
    transport::Body,
};

/// While another gateway accepts the same key, which takes it a few writes.
const LOOK_AGAIN: Backoff = Backoff { base: Duration::from_millis(5), cap: Duration::from_millis(200) };
const IN_DOUBT: &str = "The gateway's records are unavailable, and this request may or may not have been accepted. \
    Send it again with the same key.";
const NOT_DURABLE: &str = "The gateway's store could lose this request, so it was not accepted.";

pub async fn accept(
    context: &mut RequestContext,
    request: &mut ClientRequest,
    identity: &Identity,
    queue: &QueueSettings,
) -> Result<Response<Body>, Problem> {
    let (gateway, route, began) = (context.gateway.clone(), context.route.clone(), Instant::now());
    let (id, route, head) = (identity.id, &route.settings, request.head.clone());
    context.requester(request, identity.caller.account);
    let caller = context.admit_caller(true);
    request.upgrade = None;
    let (sent, body) = request.take_for_backend().into_parts();
    // The log of a refusal names the headers that were compared.
    request.head = head.clone();
    let request = StoredRequest {
        method: sent.method,
        target: sent.uri,
        headers: sent.headers,
        body: body.into_buffered(),
        was_signed: route.signature.is_some(),
    };

    // Only a new operation is refused for these.
    let refusal = match &caller {
        Ok(_) => check_room(context, queue).await.err(),
        Err(code) => Some(Problem::from(*code)),
    };
    let span = store_span(&context.span, "accept", &gateway);
    let (record, is_first) =
        store(context, identity, queue, &request, refusal).await.inspect_err(|it| span.fail(<&str>::from(it.code)))?;
    span.end();
    caller.ok().flatten().filter(|_| is_first).iter_mut().for_each(CallerPermit::spend);

    let Some(ticket) = record.open_ticket().filter(|_| record.key_status(&identity.intent) == KeyStatus::Duplicate)
    else {
        let completed = answer_for_duplicate(id, &record, &identity.intent, route)?;
        context.serve_as(Served::Replayed);
        return replay(context, completed, &head, &identity.echo)
            .await
            .inspect(|_| gateway.ledger.replay_counts.add(id, &record));
    };
    if !is_first {
        let refresh = |stored: &mut StoredRequest| replace_credentials(&mut stored.headers, &request.headers);
        let refresh = identity.caller.is_verified.then_some(refresh);
        let repeated = gateway.ledger.queue.accept_again(id, ticket.number, refresh).await;
        repeated.map_err(|_| Code::StoreUnavailable.because(IN_DOUBT))?;
    }
    drop(request);

    context.serve_as(Served::Queued);
    let mut record = record;
    if record.is_pending() && !route.wait.is_zero() {
        let ended = context.wait_while_running(id, record.attempts, began + route.wait.min(*route.timeout));
        let ended = gateway.stop.run_until_cancelled(ended).await.flatten();
        record = ended.filter(|ended| ended.is_for(&identity.intent)).unwrap_or(record);
    }
    respond(context, &head, identity, &record, queue, is_first).await
}

async fn check_room(context: &RequestContext, settings: &QueueSettings) -> Result<(), Problem> {
    let (ledger, store) = (&context.gateway.ledger, &context.config.settings.store);
    let local = ledger.queue.local(QueueId::of(&context.route.settings.name));
    match timeout(*store.timeout, local.counted()).await.map_err(|_| Code::StoreUnavailable)? {
        _ if !ledger.queue.keeps_acceptances() => Err(Code::StoreUnavailable.because(NOT_DURABLE)),
        counts if counts.open + counts.extra_units >= settings.max.into() => Err(Code::QueueFull.into()),
        _ => Ok(()),
    }
}

/// The operation's record, and whether it was this request that queued it.
async fn store(
    context: &RequestContext,
    identity: &Identity,
    queue: &QueueSettings,
    request: &StoredRequest,
    refusal: Option<Problem>,
) -> Result<(Arc<Record>, bool), Problem> {
    let (ledger, route) = (&context.gateway.ledger, &context.route.settings);
    let give_up_at = Instant::now() + *context.config.settings.store.timeout;
    for retry in 0.. {
        let terms = route.claim_terms(Purpose::Accept, identity.intent.clone(), identity.first_sent);
        let claim = ClaimRequest {
            is_limited: refusal.is_some(),
            ..ClaimRequest::for_queue(identity.id, terms, identity.guards.clone(), request.size() + *route.max_response)
        };
        match ledger.claim(claim).await? {
            ClaimResult::Won(claim) => {
                let terms = QueueTerms {
                    queue: QueueId::of(&route.name),
                    line: identity.line,
                    guards: identity.guards.clone(),
                    size: request.size(),
                    give_up_after: queue.give_up_after.as_deref().copied(),
                    reruns_unknown: route.on_unknown == OnUnknown::Retry,
                };
                let accepted = claim.accept(terms, Submission::Client(request)).await;
                if let Some(record) = accepted.map_err(|_| Code::StoreUnavailable.because(IN_DOUBT))? {
                    return Ok((record, true));
                }
            }
            ClaimResult::Taken(record) if record.is_being_accepted() => {}
            ClaimResult::Taken(record) => return Ok((record, false)),
            ClaimResult::Denied(Denial::CallerLimited) if let Some(refusal) = refusal => return Err(refusal),
            ClaimResult::Denied(denial) => return Err(denied(denial, identity, route)),
        }
        if Instant::now() >= give_up_at {
            break;
        }
        sleep(LOOK_AGAIN.pause(retry, 1.0)).await;
    }
    Err(Code::InProgress.into())
}

/// The backend's own response if there is one by now, and otherwise the acceptance.
async fn respond(
    context: &mut RequestContext,
    head: &Parts,
    identity: &Identity,
    record: &Record,
    queue: &QueueSettings,
    is_first: bool,
) -> Result<Response<Body>, Problem> {
    context.attempt = Some(record.attempts);
    let (id, route) = (identity.id, &context.route.settings);
    match completed_answer(id, record, route, Code::AttemptFailed) {
        // If it cannot be replayed just now, the acceptance is still true.
        Ok(answer) => {
            if let Ok(mut response) = replay(context, answer, head, &identity.echo).await {
                if is_first {
                    response.headers_mut().remove(REPLAYED);
                }
                return Ok(response);
            }
        }
        Err(problem) if problem.code == Code::Cancelled => return Err(problem),
        Err(_) => {}
    }
    let mut response = status(&StatusView::new(id, record).without_hash());
    *response.status_mut() = queue.status();
    if matches!(response.status(), StatusCode::NO_CONTENT | StatusCode::RESET_CONTENT) {
        *response.body_mut() = Body::default();
    }
    if check_allowed(LookupKind::Status, route, &identity.caller).is_ok() {
        let address = HeaderValue::try_from(status_url(route, &record.intent.summary));
        response.headers_mut().extend(address.map(|address| (LOCATION, address)));
    }
    Ok(response)
}

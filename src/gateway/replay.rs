//! What a record means for a request that finds it: the first answer again, or the reason why not.

mod decoding;

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Response, StatusCode,
    header::{CONTENT_LENGTH, ETAG, SET_COOKIE, TRAILER},
    request::Parts,
};

use self::decoding::{codings_to_undo, decode, reserve};
use super::{
    context::RequestContext,
    errors::{Code, Problem},
    reporting::report_omitted_cookies,
    state::is_heavy,
};
use crate::{
    config::Route,
    content::Content,
    ledger::ReplayError,
    operation::{Answer, Id, Intent, KeyStatus, Record, State},
    resilience::{attach, boxed},
    rules::Echo,
    transport::Body,
};

pub const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
/// They describe the encoded bytes, so they do not hold once a body is decoded.
const OF_THE_ENCODING: [&str; 5] = ["content-encoding", "content-md5", "content-digest", "repr-digest", "digest"];

pub(super) const SUPERSEDED: &str = "This request was sent again under other credentials, and may have taken effect \
    under those. Do not repeat it with a new key.";

/// A completed operation's answer, not yet checked against its hash.
pub struct CompletedAnswer<'a> {
    id: Id,
    record: &'a Record,
    status: StatusCode,
    answer: &'a Answer,
}

/// The part of a backend's answer that is stored.
pub fn stored_answer(headers: &HeaderMap, body: Bytes, route: &Route) -> Answer {
    let mut kept = Vec::with_capacity(headers.len());
    kept.extend(
        headers.iter().filter(|(name, _)| is_replayed(name, route)).map(|(name, value)| (name.clone(), value.clone())),
    );
    // An empty one stands for those that were left out, so that a replay can warn of them.
    kept.extend(
        (!route.replay_cookies && headers.contains_key(SET_COOKIE)).then(|| (SET_COOKIE, HeaderValue::from_static(""))),
    );
    Answer::new(kept, body)
}

/// A replay asks too, since its record may have been stored under other settings or by an earlier release.
fn is_replayed(name: &HeaderName, route: &Route) -> bool {
    name != CONTENT_LENGTH && name != TRAILER && (name != SET_COOKIE || route.replay_cookies)
}

/// For a request that did not win the key.
pub fn answer_for_duplicate<'a>(
    id: Id,
    record: &'a Record,
    intent: &Intent,
    route: &Route,
) -> Result<CompletedAnswer<'a>, Problem> {
    match record.key_status(intent) {
        KeyStatus::CredentialsChanged => Err(Code::CredentialsChanged.into()),
        KeyStatus::KeyReused => Err(Code::KeyReused.into()),
        KeyStatus::Free if !record.is_for(intent) && record.refusal().is_some() => Err(Code::AttemptFailed.into()),
        KeyStatus::Free | KeyStatus::Duplicate => completed_answer(id, record, route, Code::AttemptFailed),
    }
}

/// For a caller who may see the record.
pub fn completed_answer<'a>(
    id: Id,
    record: &'a Record,
    route: &Route,
    if_not_run: Code,
) -> Result<CompletedAnswer<'a>, Problem> {
    let code = match &record.state {
        State::Completed { status, answer } => {
            match status.and_then(|status| StatusCode::from_u16(status).ok()).zip(answer.as_ref()) {
                Some((status, answer)) => return Ok(CompletedAnswer { id, record, status, answer }),
                None => Code::AnswerUnavailable,
            }
        }
        State::Failed if let Some((status, answer)) = record.refusal() => match StatusCode::from_u16(status) {
            Ok(status) => return Ok(CompletedAnswer { id, record, status, answer }),
            Err(_) => if_not_run,
        },
        State::Cancelled if record.is_superseded() => {
            return Err(Code::Cancelled.because(SUPERSEDED).about(id, record, route));
        }
        State::Cancelled => Code::Cancelled,
        // The record may still be another caller's.
        State::Accepting { .. } => return Err(Code::InProgress.into()),
        State::Queued | State::Running { .. } => Code::InProgress,
        State::Unknown { .. } => Code::OutcomeUnknown,
        State::Failed | State::Rejected { .. } | State::Withdrawn => if_not_run,
    };
    Err(Problem::from(code).about(id, record, route))
}

pub async fn replay(
    context: &RequestContext,
    completed: CompletedAnswer<'_>,
    request: &Parts,
    echo: &Echo,
) -> Result<Response<Body>, Problem> {
    let CompletedAnswer { id, record, status, answer } = completed;
    let route = &context.route.settings;
    let mut body =
        match context.gateway.ledger.replays.body(id, record, answer, context.space(), context.deadline()).await {
            Ok(body) => body,
            Err(ReplayError::NoRoom) => return Err(Code::Overloaded.into()),
            Err(ReplayError::Damaged) => return Err(Problem::from(Code::AnswerUnavailable).about(id, record, route)),
        };
    let mut headers = HeaderMap::try_with_capacity(answer.headers.len() + 1).unwrap_or_default();
    for (name, value) in &answer.headers {
        if name == SET_COOKIE && (value.is_empty() || !route.replay_cookies) {
            report_omitted_cookies(&context.route);
        } else if is_replayed(name, route) {
            _ = headers.try_append(name, value.clone());
        }
    }
    _ = headers.try_insert(REPLAYED, HeaderValue::from_static("true"));

    echo.edit_headers(&mut headers);

    if echo.edits_body()
        && let Some(edited) = edit(context, echo, &headers, &body).await?
    {
        let space = reserve(context, edited.len()).await?;
        body = attach(edited, space);
        OF_THE_ENCODING.into_iter().chain(["etag"]).for_each(|name| drop(headers.remove(name)));
    } else if let Some(codings) = codings_to_undo(&headers, &request.headers)
        && let Some(decoded) = boxed(|| decode(context, codings, body.clone())).await?
    {
        body = decoded;
        OF_THE_ENCODING.into_iter().for_each(|name| drop(headers.remove(name)));
        // A strong tag names the encoded bytes. A weak one names what they say.
        if headers.get_all(ETAG).iter().any(|tag| !tag.as_bytes().starts_with(b"W/")) {
            headers.remove(ETAG);
        }
    }
    let mut replay = Response::new(body.into());
    (*replay.status_mut(), *replay.headers_mut()) = (status, headers);
    Ok(replay)
}

/// `None` if the stored body already has the request's values, or has no place for them.
async fn edit(
    context: &RequestContext,
    echo: &Echo,
    headers: &HeaderMap,
    body: &Bytes,
) -> Result<Option<Vec<u8>>, Code> {
    let limit = context.route.settings.max_response.max(body.len());
    if !is_heavy(headers, body) {
        return Ok(echo.edit_body(headers, &Content::new(headers, body, limit)));
    }
    let (echo, headers, body) = (echo.clone(), headers.clone(), body.clone());
    context.offload(move || echo.edit_body(&headers, &Content::new(&headers, &body, limit))).await
}

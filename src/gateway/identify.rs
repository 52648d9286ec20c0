//! Which operation a request stands for: its key, its caller and its fingerprint.

use std::sync::Arc;

use http::request::Parts;
use tokio::time::timeout_at;

use super::{
    active_config::RouteState,
    context::RequestContext,
    errors::{Code, Problem},
    inbound::{ClientRequest, read_body},
};
use crate::{
    config::Route,
    content::Content,
    operation::{GuardName, Id, Intent, RequestSummary, Tag, Timestamp},
    request::{
        AuthAnswer, Caller, Claims, FirstSent, Key, RequestView, RouteTarget, Selector, bearer_token, has_basic_auth,
        line_of,
    },
    resilience::boxed,
    rules::Echo,
    upstream::AuthError,
};

const MAX_LABEL: usize = 255;
const MAX_PROBE_VALUE: usize = 1024;

pub struct Identity {
    pub id: Id,
    pub intent: Arc<Intent>,
    /// What a replay must repeat from this request.
    pub echo: Echo,
    pub guards: Vec<GuardName>,
    pub is_guessable: bool,
    pub first_sent: Option<Timestamp>,
    pub caller: Caller,
    /// In its route's queue.
    pub line: Option<Id>,
}

/// What is known of a request before its body is read.
struct HeadFacts {
    target: RouteTarget,
    claims: Option<Claims>,
    /// An error waits until a key is found, since a request that has none is left to the backend.
    auth: Result<Option<Arc<AuthAnswer>>, AuthError>,
    key: Option<Key>,
}

/// `None` if the request has no key. Where its head alone shows that, its body is left to stream.
pub async fn identify(context: &mut RequestContext, request: &mut ClientRequest) -> Result<Option<Identity>, Problem> {
    let route = &context.route.settings;
    let target = route.target(request.path.clone());
    let is_in_head = |selector: &Selector| !selector.reads_body() && !selector.is_verified();
    let mut key = None;
    if route.key.iter().all(is_in_head) {
        key = Key::read(&route.key, &RequestView::new(&request.head, &target, None))?;
        if key.is_none() {
            return Ok(None);
        }
    }
    let claims = verified_claims(&context.route, &request.head).await?;
    let auth = auth_answer(context, request).await;
    // Where the answer holds the key, taking the request for one with no key would switch protection off.
    if let Err(error) = auth
        && (key.is_some() || route.key.iter().any(|selector| matches!(selector, Selector::Auth(_))))
    {
        return Err(error.into());
    }
    let facts = HeadFacts { target, claims, auth, key };

    let (active, limit) = (context.route.clone(), *route.max_request);
    let identity =
        read_body(context, request, limit, move |head, content| facts.identity(&active.settings, head, content))
            .await??;
    if let Some(first_sent) = identity.as_ref().and_then(|identity| identity.first_sent) {
        FirstSent::check_is_past(first_sent, context.gateway.ledger.now())?;
    }
    Ok(identity)
}

/// The claims of the bearer token, if the route reads any.
pub async fn verified_claims(route: &RouteState, head: &Parts) -> Result<Option<Claims>, Problem> {
    let Some(verifier) = &route.verifier else { return Ok(None) };
    let Some(token) = bearer_token(&head.headers) else { return Ok(None) };
    let claims = verifier.verify(token).await?;
    // Taking it for a request with no key would let an expired token switch protection off.
    if claims.is_none() && route.settings.key.iter().any(|selector| matches!(selector, Selector::Jwt(_))) {
        return Err(Code::CallerUnknown.into());
    }
    Ok(claims)
}

/// What the `auth` endpoint says about the caller, if the route reads any of it.
pub async fn auth_answer(
    context: &RequestContext,
    request: &ClientRequest,
) -> Result<Option<Arc<AuthAnswer>>, AuthError> {
    let Some(auth) = &context.route.auth else { return Ok(None) };
    let ask = || auth.client.ask(&request.head, request.scheme(), auth.needs_json, context.caller);
    boxed(|| timeout_at(context.deadline(), ask())).await.unwrap_or(Err(AuthError::Unavailable)).map(Some)
}

impl HeadFacts {
    fn identity(self, route: &Route, head: &Parts, content: &Content) -> Result<Option<Identity>, Problem> {
        let auth = self.auth.as_ref().ok().and_then(Option::as_deref);
        let view =
            RequestView { auth, content: Some(content), ..RequestView::new(head, &self.target, self.claims.as_ref()) };
        let fingerprint = route.fingerprint.fingerprint(&view, content);
        let view = RequestView { fingerprint: Some(&fingerprint), ..view };
        let Some(key) = self.key.map_or_else(|| Key::read(&route.key, &view), |key| Ok(Some(key)))? else {
            return Ok(None);
        };
        if let Err(error) = self.auth {
            return Err(error.into());
        }
        let is_guessable = key.is_guessable(&route.key);
        let caller = Caller::identify(&route.caller_rules(), is_guessable, &view)?;
        let first_sent = route.first_sent.read(&key, &head.headers)?;
        let space = route.key_space(&self.target.path);
        let id = key.id(&route.key, &caller, space);
        let guards = route.guards(&key, &self.target.path, &head.headers, &fingerprint);
        let intent =
            Arc::new(Intent { fingerprint, credentials: caller.credentials(id), summary: summary(route, &view, key) });
        Ok(Some(Identity {
            id,
            intent,
            echo: Echo::read(route.echo.iter(), &view),
            guards,
            is_guessable,
            first_sent,
            line: route.order().and_then(|order| line_of(&route.name, order, &caller, &view)),
            caller,
        }))
    }
}

fn summary(route: &Route, view: &RequestView, key: Key) -> RequestSummary {
    let value = |selector: &Selector| Some((selector.to_string(), view.text(selector)?));
    let shorten = |(selector, mut value): (String, String)| {
        value.truncate(value.floor_char_boundary(MAX_LABEL));
        (selector, value)
    };
    let mut summary = RequestSummary {
        labels: route.labels.iter().filter_map(value).map(shorten).collect(),
        probe_values: route.probe_selectors().filter_map(value).filter(|it| it.1.len() <= MAX_PROBE_VALUE).collect(),
        key: key.0,
        route: route.name.clone(),
        host: route.host.clone(),
        method: view.head.method.clone(),
        path: view.target.path.clone(),
    };
    if route.path.is_none() {
        summary.add(Tag::Unrouted);
    }
    if route.when.is_some() {
        summary.add(Tag::When);
    }
    if has_basic_auth(&view.head.headers) {
        summary.add(Tag::BasicAuth);
    }
    summary
}

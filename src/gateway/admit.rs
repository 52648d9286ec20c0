//! Whether a request may start an attempt: its caller's own limits, and then the upstream's.

use std::{
    hash::{BuildHasher, Hash, Hasher, RandomState},
    sync::LazyLock,
};

use http::{
    HeaderName,
    header::{AUTHORIZATION, COOKIE},
};
use tokio::time::Instant;

use super::{context::RequestContext, errors::Code, inbound::ClientRequest};
use crate::{
    operation::Digest,
    resilience::{CallerPermit, Capacity, Refusal, Requester},
    upstream::{AttemptKind, Upstream, UpstreamPermit},
};

/// Its keys are secret, so no one can choose credentials that collide with another's.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// A caller is its whole credentials, so that no one can fail in another's name, or else its address. `account` stands
/// in for them where the route has verified them, or reads others than the usual.
pub fn requester(request: &ClientRequest, account: Option<Digest>) -> Requester {
    let (headers, mut caller) = (&request.head.headers, HASHER.build_hasher());
    let mut add = |name: HeaderName| {
        let values = headers.get_all(&name).iter().filter(|value| !value.is_empty());
        values.inspect(|value| (&name, value).hash(&mut caller)).count() > 0
    };
    if account.is_some() {
        account.hash(&mut caller);
    } else if !((add(AUTHORIZATION) | add(HeaderName::from_static("x-api-key"))) || add(COOKIE)) {
        request.client.hash(&mut caller);
    }
    Requester { caller: caller.finish(), path: HASHER.hash_one(&request.path) }
}

impl RequestContext {
    /// `None` where callers have no limits.
    pub fn admit_caller(&self, requester: Requester, has_key: bool) -> Result<Option<CallerPermit>, Code> {
        let Some(limits) = self.config.settings.limits.per_caller.filter(|_| !self.route.observes()) else {
            return Ok(None);
        };
        let (rate, now) = (limits.keys_per_second.filter(|_| has_key), Instant::now().into_std());
        self.gateway.callers.admit(requester.caller, limits.in_flight, rate, now).map(Some).ok_or(Code::CallerLimited)
    }

    /// For a new operation.
    pub fn capacity(&self, upstream: &Upstream, requester: Requester) -> Capacity {
        if self.route.observes() {
            Capacity::UNLIMITED
        } else if self.gateway.buffers.is_backed_up() {
            Capacity::OVERLOADED
        } else {
            upstream.admission.capacity(requester)
        }
    }

    pub async fn admit(
        &self,
        upstream: &Upstream,
        requester: Requester,
        is_retry: bool,
        caller: Option<CallerPermit>,
    ) -> Result<UpstreamPermit, Refusal> {
        let kind = match (self.route.observes(), is_retry) {
            (true, _) => AttemptKind::Observed,
            (false, true) => AttemptKind::Retry,
            (false, false) => AttemptKind::First,
        };
        if kind != AttemptKind::Observed {
            upstream.admission.wait_for_place(*self.route.settings.timeout / 2).await;
        }
        upstream.admission.admit(kind, requester, caller)
    }
}

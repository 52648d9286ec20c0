//! The settings in force, joined to the live state that they describe. A reload replaces them as a whole.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use http::Method;
use parking_lot::Mutex;

use super::reporting::RouteMetrics;
use crate::{
    config::{Condition, Config, Mode, Origin, Route, Router, Settings},
    operation::{RequestSummary, Tag},
    request::{AuthField, Selector},
    telemetry::Throttle,
    upstream::{AuthClient, Connector, HttpClient, JwtVerifier, Pool, Upstream},
};

/// The route's name, in logs and metrics, for a request that no route takes.
pub const UNROUTED: &str = "none";

pub struct ActiveConfig {
    pub settings: Settings,
    pub tls: Option<Arc<rustls::ServerConfig>>,
    pub(super) router: Router,
    pub(super) connector: Arc<dyn Connector>,
    pub(super) upstreams: BTreeMap<String, Arc<Upstream>>,
    client: HttpClient,
    /// In the order of the settings.
    pub(super) routes: Vec<Arc<RouteState>>,
    /// For requests that match no route.
    unrouted: Arc<RouteState>,
}

/// A route, ready to serve.
pub struct RouteState {
    pub settings: Route,
    pub upstream: Option<Arc<Upstream>>,
    /// Only where a selector needs it.
    pub verifier: Option<Arc<JwtVerifier>>,
    /// Only where a selector needs it.
    pub auth: Option<RouteAuth>,
    /// For a request that has an `Idempotency-Key`, and that this route would pass through.
    pub fallback: Option<Arc<RouteState>>,
    pub metrics: RouteMetrics,
    pub credentials_log: Throttle,
    pub cookie_log: Throttle,
    /// The statuses for which the log has said how to declare them safe.
    pub advised_statuses: Mutex<HashSet<Option<u16>>>,
}

pub struct RouteAuth {
    pub client: Arc<AuthClient>,
    /// Whether the route reads the answer's body, and not only its headers.
    pub needs_json: bool,
}

impl ActiveConfig {
    /// Whatever is unchanged from the `old` settings keeps its connections and signing keys.
    pub(super) fn new(config: Config, connector: Arc<dyn Connector>, old: Option<&ActiveConfig>) -> ActiveConfig {
        let Config { settings, router, tls, .. } = config;
        let upstreams = settings.upstreams.iter().map(|(name, settings)| {
            let old = old.and_then(|old| old.upstreams.get(name));
            let kept = old.filter(|old| old.settings == *settings).cloned();
            (name.clone(), kept.unwrap_or_else(|| Arc::new(Upstream::new(name, settings, connector.clone(), old))))
        });
        let upstreams: BTreeMap<_, _> = upstreams.collect();
        let client = HttpClient::new(upstreams.values().cloned(), connector.clone());
        let verifier = settings.jwt.as_ref().map(|settings| {
            let mut verifiers = old.iter().flat_map(|old| &old.routes).flat_map(|route| &route.verifier);
            let kept = verifiers.find(|old| old.settings == *settings).cloned();
            let verifier = kept.unwrap_or_else(|| JwtVerifier::new(settings).into());
            verifier.fetch_with(&client);
            verifier
        });
        // Never kept, so that a reload empties its cache.
        let auth_client = settings
            .auth
            .as_ref()
            .map(|settings| Arc::new(AuthClient::new(settings, client.pool_for(&settings.url.origin))));
        let activate = |route: Route, fallback| {
            let reads = |is_kind: fn(&Selector) -> bool| route.selectors().any(|(_, selector)| is_kind(selector));
            let needs_json = reads(|it| matches!(it, Selector::Auth(AuthField::Json(_))));
            let client = auth_client.clone().filter(|_| reads(|it| matches!(it, Selector::Auth(_))));
            Arc::new(RouteState {
                upstream: upstreams.get(&route.upstream).cloned(),
                verifier: verifier.clone().filter(|_| reads(|it| matches!(it, Selector::Jwt(_)))),
                auth: client.map(|client| RouteAuth { client, needs_json }),
                metrics: RouteMetrics::new(&route.name),
                credentials_log: Throttle::new(),
                cookie_log: Throttle::new(),
                advised_statuses: Mutex::default(),
                fallback,
                settings: route,
            })
        };
        let mut fallbacks = BTreeMap::new();
        let mut with_fallback = |route: Route| {
            // A route with a `when` opts out only the requests that it takes.
            let is_partly_off = route.mode == Mode::Off && route.when.is_some();
            let mode = if is_partly_off { settings.defaults.mode } else { route.mode.max(settings.defaults.mode) };
            let upstream = route.upstream.clone();
            let fallback = fallbacks.entry((upstream.clone(), mode)).or_insert_with(|| {
                activate(Route { name: UNROUTED.into(), upstream, mode, ..settings.defaults.fallback() }, None)
            });
            activate(route, Some(fallback.clone()).filter(|_| mode != Mode::Off))
        };
        let routes = settings.routes.iter().cloned().map(&mut with_fallback).collect();
        let (name, upstream, methods) = (UNROUTED.into(), "default".into(), Some(Vec::new()));
        let unrouted = with_fallback(Route { name, upstream, methods, when: None, ..settings.defaults.clone() });
        ActiveConfig { settings, tls, router, connector, upstreams, client, routes, unrouted }
    }

    /// The route for a request, unless it has a `when` that does not hold. `path` must be normalized.
    pub fn route_for(&self, method: &Method, host: &str, path: &str) -> &Arc<RouteState> {
        let position = self.router.find_for(&self.settings.routes, method, host, path);
        position.map_or(&self.unrouted, |position| &self.routes[position])
    }

    /// The routes that could take a request, in the order in which they are tried. The last has no `when`.
    pub(super) fn routes_for(&self, method: &Method, host: &str, path: &str) -> Vec<&Arc<RouteState>> {
        let mut routes = Vec::new();
        for position in self.router.candidates(&self.settings.routes, method, host, path) {
            routes.push(&self.routes[position]);
            if self.routes[position].condition_for(method).is_none() {
                return routes;
            }
        }
        routes.push(&self.unrouted);
        routes
    }

    /// The routes that could take a PUT or DELETE for its `Idempotency-Key`, where no route that lists its method
    /// takes it. They share their path with the route that would pass it through. Those with a `when` come first.
    pub(super) fn routes_for_keyed(&self, method: &Method, host: &str, path: &str) -> Vec<&Arc<RouteState>> {
        if !matches!(*method, Method::PUT | Method::DELETE) {
            return Vec::new();
        }
        let lists = |position: &usize| self.routes[*position].settings.lists(method);
        let always_takes = |position: &usize| lists(position) && self.routes[*position].settings.when.is_none();
        let mut reached = self.router.groups(host, path).into_iter().take_while(|it| !it.iter().any(always_takes));
        let group = reached.find(|group| !group.iter().any(lists)).unwrap_or_default();
        let group = group.iter().map(|position| &self.routes[*position]);
        let mut routes: Vec<_> = group.filter(|route| route.settings.takes_any_keyed()).collect();
        routes.sort_by_key(|route| route.settings.when.is_none());
        routes
    }

    /// The route that a stored operation belongs to. One that a `when` chose belongs only to a route of that name,
    /// since another's probe would ask about something else.
    pub fn route_of(&self, summary: &RequestSummary) -> Option<&Arc<RouteState>> {
        let RequestSummary { method, host, path, .. } = summary;
        if summary.has(Tag::Unrouted) {
            return self.fallback_for(method, host, path);
        }
        let routes = self.routes_for_keyed(method, host, path).into_iter().chain(self.routes_for(method, host, path));
        routes.into_iter().find(|route| {
            if route.settings.when.is_some() { route.settings.name == summary.route } else { !summary.has(Tag::When) }
        })
    }

    /// The route whose name a queue has. One that no longer has `queue` still delivers what it accepted.
    pub fn route_of_queue(&self, name: &str) -> Option<&Arc<RouteState>> {
        let named = self.routes.iter().filter(|route| route.settings.name == name);
        named.min_by_key(|route| (route.settings.queue.is_none(), route.settings.mode))
    }

    pub(super) fn fallback_for(&self, method: &Method, host: &str, path: &str) -> Option<&Arc<RouteState>> {
        self.route_for(method, host, path).fallback.as_ref().or(self.unrouted.fallback.as_ref())
    }

    /// Connections for the gateway's own calls. A server that is also an upstream is trusted in the same way.
    pub fn pool_for(&self, origin: &Origin) -> Arc<Pool> {
        self.client.pool_for(origin)
    }
}

impl RouteState {
    pub fn observes(&self) -> bool {
        self.settings.mode == Mode::Observe
    }

    /// `when` does not apply to the methods that a route only passes through.
    pub fn condition_for(&self, method: &Method) -> Option<&Condition> {
        self.settings.when.as_ref().filter(|_| self.settings.lists(method))
    }
}

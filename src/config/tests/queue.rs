use super::{config, errors::assert_refused};

const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

#[test]
fn a_queue_that_is_unsafe_or_meaningless_is_refused_with_its_cure() {
    assert_refused(&format!(
        "routes:|- {{path: /a, queue: {{status: 303}}}} => 2: routes[0].queue.status: must be from 200 to 299
        defaults:|  queue: {{concurrency: 0}} => 2: defaults.queue.concurrency: must be from 1 to 10000
        defaults:|  queue: {{max: 100000001}} => 2: defaults.queue.max: must be from 1 to 100000000
        defaults:|  queue: {{give_up_after: 0s}} => 2: defaults.queue.give_up_after: must be longer than 0s; remove it
        defaults:|  queue: {{oder: []}} => 2: defaults.queue.oder: unknown setting; did you mean `order`?
        defaults:|  queue: {{order: content}} => 2: defaults.queue.order: content differs for every request
        defaults:|  queue: {{order: 'header:Authorization'}} => 2: defaults.queue.order: header:authorization is a credential
        defaults:|  queue: {{order: 'jwt:sub'}} => 2: defaults.queue.order: jwt:sub needs the top-level `jwt`
        routes:|- {{path: /a, queue: {{order: 'path:id'}}}} => 2: routes[0].queue.order: path:id names no parameter
        defaults:|  queue: true|  on_store_error: forward => 3: defaults.on_store_error: `forward` cannot go with `queue`
        store: {{url: 'redis://a'}}|defaults: {{queue: true}} => 1: store.encryption_keys: must start with a key
        store: {{url: 'redis://a', encryption_keys: [none, {KEY}]}}|defaults: {{queue: true}} => 1: store.encryption_keys: must
        routes:|- {{path: /a, queue: true}}|- {{path: /a, host: b, queue: {{max: 5}}}} => 3: routes[1].name: routes with one name
        routes:|- {{path: /a, name: n, queue: true}}|- {{path: /b, name: n, queue: true, upstream: b}}|upstreams: {{default: {{url: 'http://a'}}, b: {{url: 'http://b'}}}} => 3: routes[1].name: routes with one name",
    ));
    config(&format!("store: {{url: 'redis://a', encryption_keys: {KEY}}}\ndefaults: {{queue: true}}"));
    config("routes: [{path: /a, name: n, queue: true}, {path: /b, name: n, queue: {status: 202}}]");
}

#[test]
fn a_route_inherits_what_it_leaves_out_of_its_queue() {
    let routes = "routes: [{path: /a}, {path: /b, queue: true}, {path: /c, queue: {max: 9}}, {path: /d, queue: false}]";
    for (defaults, expected) in [
        ("{status: 200, max: 5}", [Some((200, 5)), Some((200, 5)), Some((200, 9)), None]),
        ("true", [Some((202, 100_000)), Some((202, 100_000)), Some((202, 9)), None]),
        ("false", [None, Some((202, 100_000)), Some((202, 9)), None]),
    ] {
        let routes = config(&format!("defaults: {{queue: {defaults}}}\n{routes}")).settings.routes;
        let queues = routes.iter().map(|route| route.queue().map(|queue| (queue.status().as_u16(), queue.max)));
        assert_eq!(Vec::from_iter(queues), expected, "{defaults}");
    }
}

#[test]
fn a_queue_that_strangers_can_fill_is_warned_of() {
    for (settings, is_warned_of) in [
        ("scope: auto", true),
        ("scope: 'header:X-User'", true),
        ("scope: 'jwt:sub'", false),
        ("signature: {scheme: slack, secrets: s}", false),
        ("mode: off", false),
    ] {
        let text = format!("jwt: {{jwks: 'http://a/keys', audience: a}}\ndefaults: {{queue: true, {settings}}}");
        let warnings = config(&text).warnings;
        assert_eq!(
            warnings.iter().any(|it| it.to_string().contains("strangers can fill it")),
            is_warned_of,
            "{settings}"
        );
    }
}

#[test]
fn only_the_scheme_hmac_describes_its_header() {
    assert_refused(
        "defaults:|  signature: {scheme: hmac, secrets: s} => 2: defaults.signature: the scheme `hmac` needs a `header`
        defaults:|  signature: {scheme: hmac, secrets: s, header: 'a b'} => 2: defaults.signature: `header` must be
        defaults:|  signature: {scheme: hmac, secrets: s, header: a, tolerance: 1m} => 2: defaults.signature: `tolerance`
        defaults:|  signature: {scheme: github, secrets: s, algorithm: sha1} => 2: defaults.signature: `header`, `prefix`",
    );
    config(
        "defaults: {signature: {scheme: hmac, secrets: s, header: X-Mac, prefix: 'v=', encoding: base64, algorithm: sha1}}",
    );
}

use super::{BACKEND, parse};

/// Each line of `cases` is the settings, with `|` for a new line, then `=>` and how the message starts.
#[track_caller]
pub fn assert_refused(cases: &str) {
    for (text, expected) in cases.lines().filter_map(|case| case.trim().split_once(" => ")) {
        let backend = if text.contains("upstreams") { "" } else { BACKEND };
        let shown = parse(&format!("{}\n{backend}", text.replace('|', "\n"))).err().map(|it| it.to_string());
        let shown = shown.unwrap_or_else(|| panic!("{text} was accepted"));
        assert!(shown.starts_with(&format!("g.yaml:{expected}")), "{text} gave {shown}");
    }
}

#[test]
fn a_misspelt_or_misplaced_setting_is_named() {
    assert_refused(
        "log:|  levle: info => 2: log.levle: unknown setting; did you mean `level`?
        Listen: => 1: Listen: unknown setting; did you mean `listen`?
        routes:|- path: /a|- path: /b|  retry:|    zzz: 1 => 5: routes[1].retry.zzz: unknown setting; expected one of: attempts
        defaults:|  wiat: 1s|routes: {path: /a} => 2: defaults.wiat: unknown setting
        defaults:|  path: /a => 2: defaults.path: belongs to a route
        log:|  level: info|  level: warn => 3: \"level\" is repeated; it was first set on line 2
        tls:|  cert: a.pem => 1: tls: `key` is required
        routes:|- name: a => 2: routes[0].path: is required
        upstreams:|  default: http://a => 2: upstreams.default: expected a map of settings, such as `url: ...`
        upstreams: => 1: upstreams: name a backend
        routes:|- {path: /a, upstream: defualt} => 2: routes[0].upstream: no upstream is named \"defualt\"; did you mean",
    );
}

#[test]
fn a_key_with_no_owner_and_a_token_with_no_audience_are_refused_with_the_line_to_add() {
    assert_refused(
        "routes:|- {path: /a, key: 'json:/ref'} => 2: routes[0].scope: is required where the key is not a header
        routes:|- {path: /a, key: [header:X-Key, 'query:a']} => 2: routes[0].scope: is required
        defaults:|  key: content => 1: defaults.scope: is required
        jwt:|  jwks: http://a/keys => 1: jwt.audience: is required, or a token for any other service",
    );
    for accepted in [
        "routes: {path: /a, key: 'json:/ref', scope: auto}",
        "routes: {path: /a, key: 'json:/ref', scope: []}",
        "routes: {path: /a, key: 'json:/ref', mode: off}",
        "routes: {path: /a, key: 'json:/ref', signature: {scheme: github, secrets: s}}",
        "routes: {path: /a, key: [header:X-Key, 'query:*']}",
        "defaults: {scope: auto}\nroutes: {path: /a, key: content}",
        "jwt: {jwks: 'http://a/keys', audience: false}",
    ] {
        super::config(accepted);
    }
}

#[test]
fn a_signature_that_could_verify_nothing_is_refused() {
    assert_refused(
        "defaults:|  signature: {scheme: github, secrets: []} => 2: defaults.signature: `secrets` needs at least one
        defaults:|  signature: {scheme: github} => 2: defaults.signature: `secrets` is required
        defaults:|  signature: {scheme: github, secrets: ['${EMPTY}']} => 2: defaults.signature.secrets[0]: is empty
        defaults:|  signature: {scheme: github, secrets: a, tolerance: 1m} => 2: defaults.signature: `tolerance` does not
        defaults:|  signature: {scheme: stripe, secrets: a, tolerance: 0s} => 2: defaults.signature: `tolerance` must be
        defaults:|  signature: {scheme: standard, secrets: whsec_} => 2: defaults.signature: each of `secrets` must be",
    );
}

#[test]
fn a_first_sent_that_could_admit_nothing_is_refused() {
    assert_refused(
        "defaults:|  first_sent: json:/at => 2: defaults.first_sent: \"json:/at\" is not key, header:NAME or false
        defaults:|  first_sent: key|  retention: 5s => 2: defaults.first_sent: needs a `retention` above 5s
        defaults:|  first_sent: key|  key: content|  scope: auto => 2: defaults.first_sent: `key: content` holds no time",
    );
}

#[test]
fn a_bad_value_is_named() {
    assert_refused(
        "listen: 8080 => 1: listen: \"8080\" is not an address and port
        log: {level: loud} => 1: log.level: \"loud\" is not one of: error, warn
        store:|  lease: 10 => 2: store.lease: \"10\" is not a duration
        store:|  replicas: -1 => 2: store.replicas: \"-1\" is not a whole number
        defaults:|  keep:|  - 200|  - 20x => 4: defaults.keep[1]: \"20x\" is not a status
        defaults:|  methods: POST, PUT => 2: defaults.methods: \"POST, PUT\" is not a method; write a list
        defaults:|  key: {header: a} => 2: defaults.key: expected a value, found a map
        defaults:|  require_key: maybe => 2: defaults.require_key: \"maybe\" is not true or false
        routes:|- path: /orders/:id => 2: routes[0].path: \":id\" is not understood
        routes:|- path: /api/* => 2: routes[0].path: \"*\" is not understood
        admin:|  token: ${UNSET} => 2: admin.token: the environment variable UNSET is not set
        admin:|  token: ${EMPTY} => 2: admin.token: is empty
        admin:|  token: ${SEVEN => 2: admin.token: `${` has no closing
        tls:|  cert: absent.pem|  key: absent.pem => 2: tls.cert: cannot read \"absent.pem\"
        upstreams:|  default:|    url: http://a/api => 3: upstreams.default.url: takes no path
        upstreams:|  default:|    url: [http://a, http://b/api] => 3: upstreams.default.url: takes no path
        upstreams:|  default:|    url: [] => 3: upstreams.default.url: needs at least one server
        upstreams:|  default:|    url:|    - http://a|    - b => 5: upstreams.default.url[1]: expected a URL
        upstreams:|  default:|    url: [http://a, 'http://A:80'] => 3: upstreams.default.url: http://A:80 is listed twice
        upstreams:|  default:|    url: [http://a, https://b] => 3: upstreams.default.url: mixes http:// and https://
        upstreams:|  a: {url: http://a, health: {path: up}} => 2: upstreams.a.health.path: expected a path such as
        upstreams:|  a: {url: http://a, health: {path: http://a/up}} => 2: upstreams.a.health.path: expected a path
        upstreams:|  a: {url: http://a, health: {path: /a b}} => 2: upstreams.a.health.path: expected a path
        upstreams:|  a: {url: http://a, health: {every: 1s}} => 2: upstreams.a.health: `path` is required
        upstreams:|  a: {url: http://a, health: {path: /, every: 0s}} => 2: upstreams.a.health.every: must be at least",
    );
}

#[test]
fn what_is_not_yaml_is_explained() {
    let explained = |text: &str| parse(text).err().unwrap().to_string();
    for (text, line, cause) in [
        ("log:\n\tlevel: info", 2, "indent with spaces"),
        ("listen:\u{a0}127.0.0.1:1\nlog: {}", 2, "no-break space"),
        ("\nadmin: {token: ${SEVEN}}", 2, "quote a value"),
        ("routes: [{path: /orders/{id}}]", 1, "quote a value"),
        ("admin:\n  token: !secret", 2, "quote a value that starts with `!`"),
        ("log: {}\n---\nlog: {}", 3, "a second YAML document"),
        ("log: &a [*a]", 1, "refers to itself"),
        (&format!("log:\n  <<: info\n{BACKEND}"), 2, "merges maps"),
        (&"- ".repeat(10_000), 1, "nested too deeply"),
    ] {
        let shown = explained(text);
        assert!(shown.starts_with(&format!("g.yaml:{line}: ")) && shown.contains(cause), "{shown}");
    }
    let laughs = (1..12).map(|n| format!("x-{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    assert!(explained(&format!("x-0: &a0 ha\n{}", String::from_iter(laughs))).contains("expand too far"));
}

#[test]
fn what_is_unsafe_is_refused() {
    assert_refused(
        "defaults:|  retry:|    when: 504 => 3: defaults.retry.when: 504 may follow an effect
        defaults:|  retry:|    when: 5xx => 3: defaults.retry.when: 502 may follow an effect
        defaults:|  retry:|    when: 404 => 3: defaults.retry.when: 404 would only come again
        defaults: {keep: [2xx, 503], retry: {when: 503}} => 1: defaults.retry.when: 503 is in `keep`
        defaults: {retry: {when: no_answer}} => 1: defaults.retry.when: no_answer could run an operation twice
        defaults: {keep: []} => 1: defaults.keep: is empty
        defaults: {keep: [2xx, 502]} => 1: defaults.keep: 502 is another server's silence
        defaults: {keep: [2xx, 502], uncertain: 502} => 1: defaults.keep: 502 is also in `uncertain`
        defaults: {uncertain: 503, retry: {when: 503}} => 1: defaults.retry.when: 503 is in `uncertain`
        defaults: {labels: 'cookie:s'} => 1: defaults.labels: cookie:s may be a credential
        defaults: {credentials: 'header:a', labels: 'header:A'} => 1: defaults.labels: header:a may be a credential
        defaults: {key: 'header:Authorization'} => 1: defaults.key: header:authorization is a credential
        defaults: {credentials: 'cookie:s', key: 'cookie:s'} => 1: defaults.key: cookie:s is a credential
        defaults: {scope: 'header:Proxy-Authorization'} => 1: defaults.scope: header:proxy-authorization is for one hop
        defaults: {reconcile: {url: 'http://{key}/a'}} => 1: defaults.reconcile.url: values may be filled into the path
        defaults: {reconcile: {url: 'http://a/b', applied: 200}} => 1: defaults.reconcile.url: must say which operation
        cors: {origins: '*', credentials: true} => 1: cors.credentials: would let any site",
    );
}

#[test]
fn what_is_meaningless_is_refused() {
    assert_refused(
        "listen: 127.0.0.1:1|admin:|  listen: 127.0.0.1:1 => 3: admin.listen: must differ
        store:|  lease: 0s => 2: store.lease: must be longer than 0s
        store:|  replicas: 1 => 2: store.replicas: applies only to a Redis store
        store:|  sentinel: {password: a} => 2: store.sentinel: applies only to a redis+sentinel:// URL
        store:|  cache: redis://a => 2: store.cache: applies only to a PostgreSQL or MySQL store
        store:|  url: redis://a|  ca_file: ca.pem => 3: store.ca_file: is set, but the URL does not use TLS
        defaults: {retry: {attempts: 0}} => 1: defaults.retry.attempts: counts the first attempt
        defaults: {scope: 'query:a'} => 1: defaults.scope: query:a is not sent with a lookup
        defaults: {scope: 'jwt:sub'} => 1: defaults.scope: jwt:sub needs the top-level `jwt`
        defaults: {scope: 'auth:/id'} => 1: defaults.scope: auth:/id needs the top-level `auth`
        defaults: {fingerprint: {ignore: 'header:a'}} => 1: defaults.fingerprint.ignore: header:a is never part
        defaults:|  key: path:id|routes:|- path: /a => 2: routes[0].key: path:id names no parameter
        routes:|- path: /a/{x}|- path: /A/{y}/ => 3: routes[1].path: the route on line 2 already has
        upstreams: {a: {url: 'http://a', retry_budget: {ratio: nan}}} => 1: upstreams.a.retry_budget.ratio: must be 0",
    );
}

#[test]
fn no_message_repeats_a_secret_or_holds_a_control_character() {
    for text in [
        "store: {url: 'redis://u:hunter2@host:port'}",
        "store: {url: 'redis://u:hunter2'}",
        "store: {url: 'postgres://u:hunter2@host:port/db'}",
        "store: {url: 'postgres://u:hunter2'}",
        "store: {url: 'mysql://u:hunter2@host'}",
        "events: {url: 'http://u:hunter2@host', secret: whsec_YQ}",
        "events: {url: 'http://host', secret: 'hunter2!'}",
        "defaults: {signature: {scheme: standard, secrets: 'hunter2!'}}",
        r#"defaults: {scope: "query:\e[2J"}"#,
        r#"defaults: {key: "json:\e[2J"}"#,
    ] {
        let shown = parse(&format!("{BACKEND}{text}")).err().unwrap().to_string();
        assert!(!shown.contains("hunter2") && !shown.contains(char::is_control), "{shown:?}");
    }
}

/// Each line of the message, up to its cause.
#[track_caller]
fn places(text: &str) -> Vec<String> {
    let shown = parse(text).err().expect("it was accepted").to_string();
    shown.lines().map(|line| line["g.yaml:".len()..].split(": ").take(2).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn every_error_is_reported_in_the_order_of_the_file() {
    let text = "log: {levle: info, format: xml}
store: {lease: 0s, timeout: soon}
admin: {token: '${ONE}${TWO}'}
upstreams:
  default: {url: 'http://a/api', max_in_flight: 0}
routes:
- path: /a
  wiat: 1s
  upstream: nowhere
  keep:
  - 20x
  - 200
  - 700
- path: /a
  labels: ['cookie:s', nonsense]
- not a map
- retry: {when: 4xx}";
    let expected = [
        "1 log.format",
        "1 log.levle",
        "2 store.timeout",
        "2 store.lease",
        "3 admin.token",
        "3 admin.token",
        "5 upstreams.default.url",
        "5 upstreams.default.max_in_flight",
        "8 routes[0].wiat",
        "9 routes[0].upstream",
        "11 routes[0].keep[0]",
        "13 routes[0].keep[2]",
        "14 routes[1].path",
        "15 routes[1].labels[1]",
        "15 routes[1].labels",
        "16 routes[2]",
        "17 routes[3].retry.when",
        "17 routes[3].path",
    ];
    assert_eq!(places(text), expected);
}

#[test]
fn an_error_that_routes_share_is_reported_once_where_it_was_written() {
    let text = "x-shared: &shared
  grace: soon
  retention: 0s
defaults:
  wiat: 1s
  wait: ${UNSET}
  timeout: 0s
  keep: []
  retry: {attempts: 0}
routes:
- {<<: *shared, path: /a}
- {<<: *shared, path: /b, retry: {base: 1s}}";
    let expected = [
        "2 routes[0].grace",
        "3 routes[0].retention",
        "5 defaults.wiat",
        "6 defaults.wait",
        "7 defaults.timeout",
        "8 routes[0].keep",
        "9 routes[0].retry.attempts",
    ];
    assert_eq!(places(&format!("{text}\n{BACKEND}")), expected);
    let on_one_line = format!("routes: [{{path: /a, wait: x}}, {{path: /b, wait: x}}]\n{BACKEND}");
    assert_eq!(places(&on_one_line), ["1 routes[0].wait", "1 routes[1].wait"]);
}

#[test]
fn a_value_that_cannot_be_read_causes_no_further_errors() {
    for (text, place) in [
        ("store: {url: '${UNSET}', replicas: 1}", "1 store.url"),
        ("jwt: {jwks: ''}\ndefaults: {scope: 'jwt:sub'}", "1 jwt.jwks"),
        ("tls: {cert: a.pem, kye: a.pem}", "1 tls.kye"),
        ("defaults: {keep: [20x]}", "1 defaults.keep[0]"),
        ("defaults: {on_unknown: again, retry: {when: no_answer}}", "1 defaults.on_unknown"),
        ("routes: [{path: a, key: 'path:id', scope: auto}]", "1 routes[0].path"),
        ("routes: [{path: /a}, {path: /a, methods: P0T}]", "1 routes[1].methods"),
    ] {
        assert_eq!(places(&format!("{text}\n{BACKEND}")), [place], "{text}");
    }
    assert_eq!(places("upstreams: {default: {url: a}, other: {url: 'http://a'}}"), ["1 upstreams.default.url"]);
}

#[test]
fn a_wrong_pattern_selector_or_rule_is_named() {
    assert_refused(
        "defaults:|  outcomes:|  - as: unknown|    when:|      body: {matches: '('} => 5: defaults.outcomes[0].when.body.matches: not a valid regular expression: unclosed group
        defaults:|  outcomes:|  - as: unknown|    when:|      stauts: 200 => 5: defaults.outcomes[0].when.stauts: expected status, body
        defaults:|  outcomes:|  - as: unknown|    when:|      json:/a: => 5: defaults.outcomes[0].when.json:/a: has no value
        defaults:|  outcomes:|  - as: unknown|    when:|      xml:/a[1]: x => 5: defaults.outcomes[0].when.xml:/a[1]: \"/a[1]\" is not an XML path
        defaults:|  outcomes:|  - as: unknown|    when: {json:/a: {exist: true}} => 4: defaults.outcomes[0].when.json:/a.exist: unknown setting
        defaults:|  outcomes:|  - as: unknown|    when: {json:/a: []} => 4: defaults.outcomes[0].when.json:/a: is an empty list
        defaults:|  outcomes:|  - as: unknown|    when: {} => 4: defaults.outcomes[0].when: needs at least one line
        defaults:|  outcomes:|  - as: unknown|    when: {query:a: b} => 4: defaults.outcomes[0].when: query:a is not part of an answer
        defaults:|  outcomes:|  - as: applied|    when: {status: 200} => 3: defaults.outcomes[0].as: \"applied\" is not one of
        routes:|- path: /a|  when: {status: 200} => 3: routes[0].when.status: a request has no status
        routes:|- {path: /a, name: a, when: {body: x}}|- {path: /a} => 3: routes[1].name: is required
        routes:|- {path: /a, name: a, when: {body: x}}|- {path: /a, name: a} => 3: routes[1].name: the route on line 2
        routes:|- {path: /a, name: a, when: {body: x}}|- {path: /a, name: b, when: {body: x}} => 3: routes[1].path: the route on line 2
        defaults:|  echo: {header:Content-Length: json:/a} => 2: defaults.echo: header:content-length cannot be set
        defaults:|  echo: {json:/a: cookie:a} => 2: defaults.echo: cookie:a cannot be echoed",
    );
}

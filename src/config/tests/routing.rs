use http::Method;
use proptest::{
    collection::{btree_set, vec},
    prelude::*,
    sample::select,
};

use super::config;
use crate::{
    config::{Config, routes::Pattern},
    request::normalize,
    testing::seeded,
};

fn route_of<'a>(config: &'a Config, method: Method, host: &str, path: &str) -> Option<&'a str> {
    let routes = &config.settings.routes;
    config.router.find_for(routes, &method, host, &normalize(path)).map(|position| routes[position].name.as_str())
}

#[test]
fn no_spelling_of_a_path_gets_past_its_route() {
    let config = config("routes:\n- path: /Orders/{id}/café\n  name: pay");
    for path in ["/orders/7/caf%c3%a9", "//ORDERS/7/caf%C3%A9/", "/x/../%6Frders;v=1/7/./café", "/orders/a%2Fb/café"]
    {
        assert_eq!(route_of(&config, Method::POST, "", path), Some("pay"), "{path}");
    }
    for path in ["/", "/orders//café", "/orders/7/café/more"] {
        assert_eq!(route_of(&config, Method::POST, "", path), None, "{path}");
    }
}

#[test]
fn routes_on_one_path_are_told_apart_by_host_and_method() {
    let config = config(
        "routes:
- {path: /a, name: any}
- {path: /a, name: put, methods: PUT}
- {path: /a, name: shop, host: 'Shop.Example:443'}",
    );
    assert_eq!(route_of(&config, Method::POST, "SHOP.example.:8080", "/a"), Some("shop"));
    assert_eq!(route_of(&config, Method::POST, "[::1]", "/a"), Some("any"));
    assert_eq!(route_of(&config, Method::PUT, "other", "/a"), Some("put"));
    assert_eq!(route_of(&config, Method::GET, "other", "/a"), Some("any"));
}

#[test]
fn with_routes_left_out_one_covers_every_path() {
    assert_eq!(["/", "/a/b"].map(|path| route_of(&config(""), Method::POST, "", path).is_some()), [true; 2]);
    assert_eq!(route_of(&config("routes: []"), Method::POST, "", "/"), None);
}

#[test]
fn parameters_keep_their_letter_case() {
    let pattern: Pattern = "/a/{id}/{*rest}".parse().unwrap();
    assert_eq!(pattern.parameters("/A/Xy/b/C"), [("id".into(), "Xy".into()), ("rest".into(), "b/C".into())]);
}

#[test]
fn more_fixed_text_around_a_name_is_more_specific_in_any_order() {
    let mut paths = ["/{id}", "/{id}.gz", "/{id}.tar.gz", "/v1-{id}", "/a.gz", "/{id}0", "/{id}/more"];
    let cases = [
        ("/b.GZ", "/{id}.gz"),
        ("/v1-b.tar.gz", "/{id}.tar.gz"),
        ("/v1-b.gz", "/v1-{id}"),
        ("/a.gz", "/a.gz"),
        ("/.gz", "/{id}"),
        ("/a%20", "/{id}"),
        ("/b.gz/more", "/{id}/more"),
    ];
    for _ in 0..2 {
        let config = config(&format!("routes:\n{}", paths.map(|path| format!("- path: {path}\n")).concat()));
        for (path, route) in cases {
            assert_eq!(route_of(&config, Method::POST, "", path), Some(route), "{path}");
        }
        paths.reverse();
    }
}

#[test]
fn a_segment_has_one_name_at_most() {
    for path in ["/{a}.{b}", "/{*rest}.json", "/a{*rest}", "/{id}*", "/:{id}", "/{id", "/a{}"] {
        assert!(path.parse::<Pattern>().is_err_and(|error| error.contains("is not understood")), "{path}");
    }
}

/// How loosely each segment fits, if all do: 0 for a literal, 1 for `?`, 2 for `*`.
fn fit(pattern: &[&str], path: &[&str]) -> Option<Vec<u8>> {
    match (pattern, path) {
        ([], []) => Some(Vec::new()),
        (["*"], _) => Some(vec![2]),
        ([wanted, pattern @ ..], [segment, path @ ..]) if wanted == segment || *wanted == "?" => {
            Some([vec![u8::from(*wanted == "?")], fit(pattern, path)?].concat())
        }
        _ => None,
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_most_specific_path_wins(
        patterns in btree_set((vec(select(vec!["a", "b", "?"]), 0..4), any::<bool>()), 1..8),
        paths in vec(vec(select(vec!["a", "b", "c"]), 0..5), 10),
    ) {
        let patterns: Vec<_> = patterns.into_iter().map(|(start, open)| [start, Vec::from_iter(open.then_some("*"))].concat()).collect();
        let route = |pattern: &Vec<&str>| {
            let segments = pattern.iter().zip(0..).map(|(it, n)| it.replace('?', &format!("{{p{n}}}")).replace('*', "{*rest}"));
            format!("- path: /{}\n", segments.collect::<Vec<_>>().join("/"))
        };
        let config = config(&format!("routes:\n{}", patterns.iter().map(route).collect::<String>()));
        for path in paths {
            let best = patterns.iter().enumerate().filter_map(|(position, it)| Some((fit(it, &path)?, position))).min();
            let found = config.router.find_for(&config.settings.routes, &Method::POST, "", &format!("/{}", path.join("/")));
            prop_assert_eq!(found, best.map(|(_, position)| position));
        }
    }
}

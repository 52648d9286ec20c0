use std::time::Duration;

use proptest::prelude::*;

use crate::{
    config::{ConfigDuration, HttpUrl, RedisUrl, StoreUrl, Topology, urls::Template, values::Size},
    content::{ESCAPED, query_values},
    testing::seeded,
};

#[test]
fn a_duration_needs_its_unit() {
    let millis = |text: &str| text.parse::<ConfigDuration>().ok().map(|span| span.as_millis());
    let expected = [0, 250, 500, 30_000, 5_400_000, 604_800_000];
    assert_eq!(["0", "250ms", "0.5s", "30 S", "1h30m", "7d"].map(millis), expected.map(Some));
    assert_eq!(["", "30", "s", "-1s", "1h30", "1M", "1e3s", "1,5s", "5min", "99999d"].map(millis), [None; 10]);
}

#[test]
fn a_size_is_in_binary_or_decimal_units() {
    let bytes = |text: &str| text.parse::<Size>().ok().map(|size| size.0);
    assert_eq!(["1024", "512KiB", "10MB", "1.5 mib"].map(bytes), [1024, 512 << 10, 10_000_000, 3 << 19].map(Some));
    assert_eq!(["", "-1", "MiB", "1,5MB", "10 bits", "99999999999999999999999"].map(bytes), [None; 6]);
}

#[test]
fn each_kind_of_redis_url_is_read() {
    let read = |text: &str| text.parse::<RedisUrl>().unwrap();
    let single = read("REDISS://app:p%40ss/w@rd@[::1]:7000/3");
    assert!(single.topology == Topology::Single && single.tls && single.database == 3);
    assert_eq!((single.user.as_deref(), single.password.as_deref()), (Some("app"), Some("p@ss/w@rd")));
    assert_eq!(single.nodes, [("::1".into(), 7000)]);

    let sentinel = read("redis+sentinel://:secret@a, b:1/main/2");
    assert!(sentinel.topology == Topology::Sentinel { master: "main".into() } && sentinel.user.is_none());
    assert_eq!((sentinel.nodes, sentinel.database), (vec![("a".into(), 26379), ("b".into(), 1)], 2));
    assert_eq!(read("redis+cluster://a,[::1]/").nodes, [("a".into(), 6379), ("::1".into(), 6379)]);
}

#[test]
fn a_store_url_that_cannot_work_says_why() {
    for (text, cause) in [
        ("localhost:6379", "expected sqlite:PATH"),
        ("sqlite::memory:", "needs a file"),
        ("redis://", "expected HOST:PORT"),
        ("redis://a:0", "expected HOST:PORT"),
        ("redis://a,b", "several hosts need"),
        ("redis://a/x", "must be a number"),
        ("redis://a?ssl=true", "takes no options"),
        ("redis+sentinel://a", "name the master"),
        ("redis+cluster://a/1", "only database 0"),
        ("postgres:///db", "names no host"),
        ("postgres://a/db?colour=red", "colour"),
    ] {
        let refusal = text.parse::<StoreUrl>().err().unwrap();
        assert!(refusal.contains(cause), "{text}: {refusal}");
    }
}

#[test]
fn an_http_url_gives_its_server_and_its_target() {
    let read = |text: &str| text.parse::<HttpUrl>().ok().map(|url| (url.origin.host, url.origin.port, url.target));
    assert_eq!(read("HTTPS://api.example?a=1"), Some(("api.example".into(), 443, "/?a=1".parse().unwrap())));
    assert_eq!(read("http://[::1]:3000"), Some(("::1".into(), 3000, "/".parse().unwrap())));
    for text in ["localhost:3000", "ftp://a", "http://", "http://a:", "http://a:0", "http://a:70000", "http://u@a"] {
        assert_eq!(read(text), None, "{text}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn durations_and_sizes_read_back_from_their_text(number in 0..30_000u64, scale in 0..4u32) {
        let (span, size) = (ConfigDuration(Duration::from_millis(number * 100u64.pow(scale))), Size((number << (10 * scale)) as usize));
        prop_assert_eq!(span.to_string().parse(), Ok(span));
        prop_assert_eq!(size.to_string().parse(), Ok(size));
    }

    #[test]
    fn whatever_is_read_as_a_duration_can_be_added_to_the_clock(text in "([0-9.+ é-]{0,12}(ms|s|m|h|d|e|inf|é)){1,3}") {
        if let Ok(span) = text.parse::<ConfigDuration>() {
            prop_assert!(std::time::Instant::now().checked_add(*span * 4).is_some());
        }
    }

    #[test]
    fn any_password_survives_a_store_url_and_is_never_shown(password in "\\PC{0,12}") {
        let password = format!("hunter2{password}");
        let login = format!("u:{}", percent_encoding::utf8_percent_encode(&password, ESCAPED));
        prop_assert_eq!(format!("redis://{login}@host").parse::<RedisUrl>().unwrap().password, Some(password));
        for scheme in ["redis", "postgres"] {
            let url: StoreUrl = format!("{scheme}://{login}@host").parse().unwrap();
            prop_assert!(!url.to_string().contains("hunter2"));
        }
    }

    #[test]
    fn no_value_steers_a_probe_elsewhere(value in "[./?#@%&a é]{0,6}") {
        let template: Template = "http://backend/orders/{json:/id}/state?key={key}".parse().unwrap();
        let filled = template.fill(|_| Some(value.clone()));
        prop_assert_eq!(filled.is_none(), matches!(value.as_str(), "" | "." | ".."));
        if let Some(HttpUrl { origin, target }) = filled {
            prop_assert_eq!((&*origin.host, origin.port, target.path().split('/').count()), ("backend", 80, 4));
            prop_assert_eq!(query_values(target.query(), "key").collect::<Vec<_>>(), [value.as_bytes()]);
        }
    }
}

#[test]
fn a_trusted_proxy_is_a_network_or_one_address() {
    let read = |text: &str| text.parse::<crate::config::Network>().ok().map(|network| network.to_string());
    let written = ["10.0.0.0/8", "10.0.0.1", "::1", "fd00::/8", "::ffff:10.0.0.1", "::ffff:10.0.0.0/104"];
    let meant = ["10.0.0.0/8", "10.0.0.1/32", "::1/128", "fd00::/8", "10.0.0.1/32", "10.0.0.0/8"];
    assert_eq!(written.map(read), meant.map(|network| Some(network.into())));
    assert_eq!(["", "localhost", "10.0.0.1/8", "10.0.0.0/33", "10.0.0.1:80"].map(read), [const { None }; 5]);
}

#[test]
fn listener_settings_that_are_unsafe_are_warned_of() {
    for (text, cause) in [
        ("trusted_proxies: 0.0.0.0/0", "includes every address"),
        ("listen: 0.0.0.0:80\nstore: {url: 'redis://a'}\nproxy_protocol: true", "claim any address"),
    ] {
        assert!(super::config(text).warnings.iter().any(|warning| warning.to_string().contains(cause)), "{text}");
    }
    let refused = super::parse(&format!("{}proxy_protocol: true\ntrusted_proxies: []", super::BACKEND));
    assert!(refused.err().unwrap().to_string().contains("which is empty"));
}

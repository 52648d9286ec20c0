//! Request files as people save them, and all that stops a run.

use super::*;

impl Shop {
    #[track_caller]
    fn stops(&self, count: &str, flags: &[&str], cause: &str) {
        let finished = self.run(count, flags);
        assert!(finished.code == 2 && finished.stderr.contains(cause), "{} {}", finished.stdout, finished.stderr);
    }
}

#[test]
fn however_the_file_was_saved_the_same_request_is_sent() {
    let plain = "POST /charges?a=1&b=2\nHost: shop.test\nAuthorization: Basic YW5uOmEtcmVhbC1zZWNyZXQ=\n\
                 Content-Type: application/json\n\n{\n  \"name\": \"Zoë\"\n}\n";
    let edited = "@host = shop.test\n@base = http://{{ host }}\n\n### Pay\n# @name pay\npost {{base}}/charges\n  \
                  ?a=1\n  &b=2 HTTP/1.1\n// Ann's\nAuthorization: Basic ann:${TOKEN}\nContent-Type:application/json \n\
                  Content-Length: 3\n \n\n{\n  \"name\": \"Zoë\"\n}\n\n> {% client.log(1) %}\n\n###\n# The end\n";
    let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let included = plain.replace("{\n  \"name\": \"Zoë\"\n}", "< ./body.json");
    let texts = [plain, plain.trim_end(), &plain.replace('\n', "\r\n"), &format!("\u{feff}{plain}"), edited, &included];

    let shop = Shop::usual();
    shop.set_route("");
    shop.rig.write("body.json", "{\n  \"name\": \"Zoë\"\n}");
    for file in texts.map(Vec::from).into_iter().chain([utf16]) {
        shop.rig.write("good.http", file);
        // It has no key, so it is sent once.
        let finished = shop.run(COUNT, &["--yes"]);
        assert_eq!(finished.code, 1, "{}", finished.stderr);
    }
    let calls = shop.rig.backend.calls();
    let meaning = |call: &Message| {
        let mut headers = call.headers.clone();
        headers.sort();
        (call.line.clone(), headers, call.text())
    };
    assert_eq!((calls.len(), calls[0].text().as_str()), (7, "{\n  \"name\": \"Zoë\"\n}"));
    calls.iter().for_each(|call| assert_eq!(meaning(call), meaning(&calls[0])));
}

#[test]
fn a_malformed_file_is_refused_with_its_line() {
    let shop = Shop::usual();
    shop.set_route("");
    let cases: [(&[u8], _); 9] = [
        (b"# Nothing\n", "good.http: it has no request"),
        (b"/charges", "good.http:1: expected a method and a URL"),
        (b"curl -d a=1 http://shop.test", "good.http:1: this is a curl command"),
        (b"POST /charges\n{\"token\": \"${TOKEN}\"}", "good.http:2: expected a header"),
        (b"POST /charges\nX-A: ${UNSET}", "good.http:2: the environment variable UNSET is not set"),
        (b"POST /charges\n\n{{kye}}", "good.http:3: {{kye}} has no value"),
        (b"POST /charges\n\n< absent.json", "good.http:3: absent.json cannot be read"),
        (b"POST /a\n\n###\nPOST /b", "good.http:4: a second request"),
        (b"POST /charges\n\nZo\xeb", "good.http:3: is not UTF-8"),
    ];
    for (file, cause) in cases {
        shop.rig.write("good.http", file);
        shop.stops(COUNT, &["--yes"], cause);
    }
    assert_eq!(shop.rig.backend.listener.accepted(), 0);
}

#[test]
fn nothing_is_sent_without_consent() {
    let shop = Shop::usual();
    shop.set_route("");
    shop.stops(COUNT, &[], &format!("POST /charges to {}", shop.rig.backend.url()));
    assert_eq!(shop.rig.backend.listener.accepted(), 0);
}

#[test]
fn a_count_that_cannot_be_trusted_stops_it_before_any_effect() {
    let shop = Shop::usual();
    shop.set_route("");
    let cases = [
        ("echo bad password $TOKEN >&2; exit 3", "failed (exit status: 3): bad password ${TOKEN}"),
        ("true", "printed nothing"),
        ("wc -l ledger", "only a whole number"),
        ("yes", "printed too much"),
        ("sleep 600", "did not end within"),
        ("echo >> busy; wc -l < busy", "while no request was under way"),
        ("cat left 2>/dev/null || echo 5; echo 4 > left", "went down from 5 to 4"),
    ];
    cases.iter().for_each(|(count, cause)| shop.stops(count, &["--yes"], cause));
    assert_eq!(shop.rig.backend.count(), 0);
}

#[test]
fn a_backend_that_is_down_or_refuses_the_request_stops_it() {
    let shop = Shop::usual();
    shop.set_route("");
    shop.rig.backend.always(answer(401).body(format!("{SECRET} has expired")));
    shop.stops("grep -c . ledger", &["--yes"], "the backend answered 401 \"${TOKEN} has expired\"");

    let folder = shop.rig.folder().to_owned();
    shop.rig.backend.behave(move |call| {
        (call.number == 2).then(|| record_effect(&folder, "only once"));
        Some(answer(if call.number == 2 { 201 } else { 409 }))
    });
    shop.stops(COUNT, &["--yes"], "in each field that must be unique");

    shop.rig.backend.listener.stop();
    shop.stops(COUNT, &["--yes"], "cannot be reached");
}

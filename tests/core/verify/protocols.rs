//! Forms, SOAP, signed webhooks and queued routes.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::*;

fn typed(status: u16, media_type: &str, body: &str) -> Message {
    answer(status).with("Content-Type", media_type).body(body)
}

#[test]
fn a_form_gets_its_token_for_a_key_and_a_rule_for_its_errors() {
    let form = "POST /charges\nCookie: session=${TOKEN}\nContent-Type: application/x-www-form-urlencoded\n\n\
                csrf_token=issued\n&name=n-{{key}}\n&card=good";
    let page = typed(200, "text/html", r#"<p class="note errorlist">No such card</p>"#);
    let shop = Shop::new(form, answer(302).with("Location", "/thanks"), page);
    assert!(shop.verify("").detail("one_request").ends_with("key: \"form:csrf_token\"\nscope: auto"));
    assert!(shop.cure("key: form:csrf_token; scope: auto", &["refusal"]).contains("errorlist"));
}

#[test]
fn a_redirect_that_reports_an_error_gets_a_rule() {
    let upload = "POST /charges\nContent-Type: multipart/form-data; boundary=b\n\n\
                  --b\nContent-Disposition: form-data; name=\"ref\"\n\n{{key}}\n\
                  --b\nContent-Disposition: form-data; name=\"card\"\n\ngood\n--b--";
    let redirect = |to| answer(303).with("Location", to);
    let shop = Shop::new(upload, redirect("/orders?made=1"), redirect("/orders?error=card"));
    assert!(shop.cure("key: form:ref; scope: []", &["refusal"]).contains("[?&]error="));
}

#[test]
fn soap_has_its_key_and_its_password_in_the_envelope() {
    let envelope = |inside: &str| format!("<s:Envelope xmlns:s=\"urn:s\"><s:Body>{inside}</s:Body></s:Envelope>");
    let order = envelope("<Pay><Password>${TOKEN}</Password><reference>{{key}}</reference><card>good</card></Pay>");
    let [success, refusal] =
        ["OK", "NO_FUNDS"].map(|it| typed(200, "text/xml", &envelope(&format!("<result>{it}</result>"))));
    let shop = Shop::new(&format!("POST /charges\nContent-Type: text/xml\n\n{order}"), success, refusal);
    assert!(shop.verify("errors: soap; require_key: true").detail("one_request").contains("key: \"xml://reference\""));

    let route = "errors: soap; key: xml://reference; scope: auto";
    assert!(shop.cure(route, &["refusal"]).contains(r#""xml://result": "NO_FUNDS""#));
    let careless = shop.verify(&format!("{route}; fingerprint: {{ignore: xml://Password}}"));
    assert_eq!(careless.with("failed"), ["stranger", "refusal"]);
}

#[test]
fn a_webhook_is_signed_as_its_sender_would_sign_it() {
    let hook =
        "POST /charges\nContent-Type: application/json\nsvix-id: {{key}}\n\n{\"id\": \"{{key}}\", \"card\": \"good\"}";
    for scheme in ["stripe", "standard", "github"] {
        let shop = Shop::new(hook, answer(200), answer(400));
        let signature = format!("signature: {{scheme: {scheme}, secrets: whsec_c2VjcmV0}}");
        shop.verify(&format!("{signature}; key: json:/id; fingerprint: {{body: none}}; queue: true")).assert_passed(7);
        for call in shop.rig.backend.calls().iter().filter(|_| scheme == "github") {
            let mac = Hmac::<Sha256>::new_from_slice(b"whsec_c2VjcmV0").unwrap().chain_update(&call.body);
            let expected = format!("sha256={}", hex::encode(mac.finalize().into_bytes()));
            assert_eq!(call.header("X-Hub-Signature-256"), Some(&*expected));
        }
    }
}

#[test]
fn a_queued_route_is_judged_by_its_deliveries() {
    let (shop, books) =
        (Shop::new(PAY, answer(200).body(r#"{"ok":true}"#), answer(200).body(r#"{"ok":false}"#)), Backend::start());
    let ledger = shop.rig.folder().join("ledger");
    books.behave(move |call| {
        let has_run = std::fs::read_to_string(&ledger).unwrap().contains(&call.request.target()[1..]);
        Some(answer(if has_run { 200 } else { 404 }))
    });
    let probe = format!("reconcile: {{url: '{}/{{key}}', applied: 200, not_applied: 404}}", books.url());
    assert!(shop.cure(&format!("queue: true; {probe}"), &["refusal"]).contains(r#""json:/ok": "false""#));
    assert_eq!(
        shop.verify("queue: true; on_unknown: retry").with("failed"),
        ["lost_response", "gateway_dies", "refusal"]
    );
}

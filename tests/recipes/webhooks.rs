use jiff::{SignedDuration, Timestamp};

use crate::{completed, prepare, senders::*, serve, support::*};

const EVENT: &str = "{\n  \"type\": \"invoice.paid\",\n  \"total\": 5.00\n}";

fn to(sender: &str) -> Message {
    post("").keyless().to(&format!("/webhooks/{sender}")).body(EVENT)
}

/// The recipe with a longer `wait`, so that senders get the handler's own response even on a busy machine.
fn patient(rig: &Rig) -> Gateway {
    prepare(rig, &completed("webhooks.yaml").replace("wait: 2s", "wait: 30s")).start()
}

/// `delivery(ID, TRY)` is handled once, however often it is tried within the `hours` that its sender may send it.
#[track_caller]
fn check(hours: i64, delivery: impl Fn(&str, u8) -> Message) {
    let rig = Rig::new();
    let gate = patient(&rig);
    // The gateway retries the 429 itself, and the sender the 400.
    rig.backend.script([answer(429), answer(400)]);
    let tries = [1, 2, 3].map(|number| delivery("one", number));
    assert_eq!(tries.each_ref().map(|request| gate.send(request).outcome()), ["400", "201", "201 replayed"]);

    let seen = &rig.backend.calls()[2];
    assert_eq!(seen.body, tries[1].body);
    let record = gate.admin(&format!("/v1/operations/{}", seen.header("Idempotency-Key").unwrap()));
    let time = |name| record.field(name).parse::<Timestamp>().unwrap();
    assert!(time("expires_at").duration_since(time("updated_at")) > SignedDuration::from_hours(hours));
    assert_eq!(gate.send(seen).outcome(), "201 replayed", "the handler's own check of the signature would fail");
    assert_eq!(gate.send(&delivery("two", 1)).charge(), 4);
}

/// With `to` in place of `from` at the start of each header's name.
fn renamed(mut delivery: Message, from: &str, to: &str) -> Message {
    for (name, _) in &mut delivery.headers {
        *name = name.strip_prefix(from).map_or(name.clone(), |rest| format!("{to}{rest}"));
    }
    delivery
}

fn from_github(id: &str, hook: u8) -> Message {
    signed("github", to("github").with("X-GitHub-Delivery", id).with("X-GitHub-Hook-ID", hook))
}

#[test]
fn stripe() {
    check(30 * 24, |id, number| {
        let event = json!({"id": format!("evt_{id}"), "type": "invoice.paid", "pending_webhooks": 9 - number});
        signed_with("stripe", SECRET, number.into(), to("stripe").body(format!("{event:#}")))
    });
}

#[test]
fn github() {
    check(7 * 24, |id, _| from_github(id, 1));
}

#[test]
fn gitea() {
    check(7 * 24, |id, _| signed("github", to("github").with("X-GitHub-Delivery", id)));
}

#[test]
fn shopify() {
    for prefix in ["X-", ""] {
        check(4, |id, _| renamed(signed("shopify", to("shopify").with("X-Shopify-Webhook-Id", id)), "X-", prefix));
    }
}

#[test]
fn slack() {
    check(25, |id, number| {
        let event = json!({"type": "event_callback", "event_id": id, "event": {"type": "app_mention"}});
        signed_with("slack", SECRET, number.into(), to("slack").body(event.to_string()))
    });
}

#[test]
fn standard_webhooks_and_svix() {
    for prefix in ["webhook-", "svix-"] {
        check(76, |id, number| {
            let delivery = signed_with("standard", SECRET, number.into(), to("standard").with("webhook-id", id));
            renamed(delivery, "webhook-", prefix)
        });
    }
}

#[test]
fn slacks_challenge_is_verified_and_always_reaches_the_handler() {
    let rig = Rig::new();
    let gate = serve(&rig, "webhooks.yaml");
    let challenge = to("slack").body(json!({"type": "url_verification", "challenge": "abc"}).to_string());
    assert_eq!(gate.send(&challenge).outcome(), "401 signature_invalid");
    assert_eq!([(); 2].map(|()| gate.send(&signed("slack", challenge.clone())).charge()), [1, 2]);
    assert_eq!(gate.send(&signed("slack", to("slack"))).outcome(), "400 key_missing");
}

#[test]
fn githubs_largest_event_outlives_an_outage_and_its_gateway() {
    let rig = Rig::new();
    let gate = serve(&rig, "webhooks.yaml");
    rig.backend.listener.stop();
    let event = signed("github", from_github("d1", 1).body(vec![b' '; 25 << 20]));
    let id = gate.send(&event).field("id");
    // A crash in the middle of a delivery would leave it unknown.
    gate.signal(Signal::TERM);
    gate.wait_for_exit();

    rig.backend.listener.start();
    let gate = gate.start();
    eventually(|| gate.admin(&format!("/v1/operations/{id}")).field("state") == "completed");
    assert!(matches!(&rig.backend.calls()[..], [call] if call.body == event.body));
}

#[test]
fn a_forged_delivery_does_not_shut_out_the_real_one() {
    let rig = Rig::new();
    let gate = patient(&rig);
    let requests = [from_github("d1", 1).body("forged"), from_github("d1", 1), signed("github", to("github"))];
    let outcomes = requests.map(|request| gate.send(&request).outcome());
    assert_eq!(outcomes, ["401 signature_invalid", "201", "400 key_missing"]);
    assert_eq!(rig.backend.count(), 1);
}

#[test]
fn each_query_is_an_endpoint_of_its_own() {
    let rig = Rig::new();
    let gate = patient(&rig);
    let send = |query| gate.send(&from_github("d1", 1).to(&format!("/webhooks/github{query}"))).charge();
    assert_eq!(["?site=a&v=1", "?site=b", "", "?v=1&site=a", "?"].map(send), [1, 2, 3, 1, 3]);
}

#[test]
fn two_github_hooks_each_get_the_same_event_once() {
    let rig = Rig::new();
    let gate = patient(&rig);
    assert_eq!([1, 2, 1, 2].map(|hook| gate.send(&from_github("d1", hook)).charge()), [1, 2, 1, 2]);
}

#[test]
fn a_delivery_that_is_in_doubt_stays_accepted_and_is_not_handled_again() {
    let rig = Rig::new();
    let gate = serve(&rig, "webhooks.yaml");
    rig.backend.lose_next_reply();
    let delivery = signed("standard", to("standard").with("webhook-id", "msg_1"));
    let id = gate.send(&delivery).field("id");
    eventually(|| gate.send(&delivery).field("state") == "unknown");
    assert_eq!(gate.send(&delivery).status(), 202);

    let verdict = json!({"as": "completed", "attempts": 1, "note": "it is in the queue", "response": {"status": 204}});
    assert_eq!(gate.admin_post(&format!("/v1/operations/{id}/resolve"), &verdict).status(), 200);
    assert_eq!((gate.send(&delivery).outcome().as_str(), rig.backend.count()), ("204 replayed", 1));
}

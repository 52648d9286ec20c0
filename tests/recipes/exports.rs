use crate::{completed, prepare, support::*};

fn start(rig: &Rig, provider: &Backend, signer: &Signer) -> Gateway {
    provider.always(answer(200).body(jwks(&[signer])));
    let mut gate = prepare(rig, &completed("exports.yaml"));
    gate.command.env("JWKS_URL", provider.url());
    gate.start()
}

fn export(key: &str) -> Message {
    post(key).to("/exports").body(json!({"report": key}).to_string())
}

#[test]
fn a_report_is_made_once_and_only_its_user_can_fetch_it() {
    let (rig, provider, signer) = (Rig::new(), Backend::start(), Signer::new("one"));
    let gate = start(&rig, &provider, &signer);
    let send = |user, request: Message| gate.send(&request.bearer(&signer.token_for(user)));
    assert_eq!(gate.send(&export("sales")).outcome(), "401 caller_unknown");
    assert_eq!(send("alice", export("sales").keyless()).outcome(), "400 key_missing");

    let report = "1,2\n".repeat(500_000);
    let made = answer(200).body(&report);
    let hold = rig.backend.hold_then(move |_| Some(made.clone()));
    let [accepted, again] = [(); 2].map(|()| send("alice", export("sales")));
    assert_eq!([accepted.status(), again.status()], [202, 202]);
    let result = accepted.header("Location").unwrap().replace("/status/", "/result/");
    assert_eq!(send("alice", get(&result)).outcome(), "409 in_progress");

    hold.release();
    assert!(send("alice", get(&format!("{result}&wait=40s"))).text() == report);
    assert_eq!((send("bob", get(&result)).outcome().as_str(), rig.backend.count()), ("404 no_record", 1));
}

#[test]
fn a_report_can_be_cancelled_until_it_has_begun() {
    let (rig, provider, signer) = (Rig::new(), Backend::start(), Signer::new("one"));
    let gate = start(&rig, &provider, &signer);
    let send = |user, request: Message| gate.send(&request.bearer(&signer.token_for(user)));
    let accept = |key| send("alice", export(key)).header("Location").unwrap().to_owned();
    let cancel = |user, address| send(user, get(address).method("DELETE"));
    let hold = rig.backend.hold();
    let [begun, _] = ["first", "second"].map(accept);
    rig.backend.wait_for(2);
    let [unwanted, last] = ["unwanted", "last"].map(accept);

    assert_eq!(cancel("alice", &begun).outcome(), "409 too_late");
    assert_eq!(cancel("bob", &last).outcome(), "404 no_record");
    assert_eq!(cancel("alice", &unwanted).field("state"), "cancelled");
    hold.release();
    assert_eq!(send("alice", get(&format!("{last}&wait=40s"))).field("state"), "completed");
    assert_eq!((send("alice", export("unwanted")).outcome().as_str(), rig.backend.count()), ("409 cancelled", 3));
}

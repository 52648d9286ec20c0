use crate::{completed, prepare, support::*};

#[test]
fn a_refreshed_token_gets_its_replay_and_the_partner_learns_no_address() {
    let rig = Rig::new();
    let mut gate = prepare(&rig, &completed("outbound.yaml"));
    gate.command.env("PARTNER_URL", rig.backend.url());
    let gate = gate.start();
    let ship = post("k").to("/shipments").with("X-Forwarded-For", "10.0.0.7");

    rig.backend.script([answer(401)]);
    let steps = [
        (ship.clone().bearer("expired"), "401"),
        (post("").keyless().to("/oauth/token"), "201"),
        (ship.clone().bearer("first"), "201"),
        (ship.clone().bearer("refreshed"), "201 replayed"),
        (get("/_oncegate/result/shipments?key=k").bearer("refreshed"), "201 replayed"),
        (ship.clone().bearer("refreshed").body("{}"), "422 key_reused"),
        (ship.keyless().method("DELETE"), "400 key_missing"),
    ];
    for (request, outcome) in steps {
        assert_eq!(gate.send(&request).outcome(), outcome, "{request:?}");
    }
    assert_eq!(rig.backend.count(), 3);
    for call in rig.backend.calls() {
        let sent = format!("{:?}", call.headers).to_lowercase();
        assert!(["forwarded", "10.0.0.7", "shop.test"].iter().all(|text| !sent.contains(text)), "{sent}");
    }
}

use std::time::{Duration, SystemTime};

use crate::{serve, support::*};

fn order(id: &str, first_sent: SystemTime) -> Message {
    let request = post("").keyless().to("/orders").with("Repeatability-Request-ID", id);
    request.with("Repeatability-First-Sent", httpdate::fmt_http_date(first_sent))
}

#[test]
fn a_request_runs_once_and_only_while_its_record_would_still_be_kept() {
    let rig = Rig::new();
    let (gate, now) = (serve(&rig, "repeatable-requests.yaml"), SystemTime::now());
    for request in [order("a", now), order("b", now - Duration::from_hours(23)).method("DELETE")] {
        assert_eq!([(); 2].map(|()| gate.send(&request).outcome()), ["201", "201 replayed"]);
    }

    let late = gate.send(&order("c", now - Duration::from_hours(25)));
    assert_eq!((late.outcome(), late.field("state")), ("412 key_too_old".into(), "unknown".into()));
    assert_eq!(late.header("X-Should-Retry"), Some("false"));
    let undated = order("d", now).without("Repeatability-First-Sent");
    for request in [undated, order("d", now + Duration::from_hours(1))] {
        assert_eq!(gate.send(&request).outcome(), "400 key_invalid");
    }
    assert_eq!(rig.backend.count(), 2);
}

#[test]
fn a_retry_does_not_run_again_after_the_store_is_deleted() {
    let rig = Rig::new();
    let (gate, request) = (serve(&rig, "repeatable-requests.yaml"), order("a", SystemTime::now()));
    assert_eq!(gate.send(&request).outcome(), "201");
    std::fs::remove_file(gate.state_dir().join("oncegate.db")).unwrap();
    assert_eq!((gate.send(&request).outcome(), rig.backend.count()), ("412 key_too_old".into(), 1));
}

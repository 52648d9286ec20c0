use serde_json::json;

use super::*;
use crate::testing::{HOUR, SILENCE, kept};

const ERROR: Outcome = Outcome::Failed { status: 503, counts_as_retry: true };

fn unknown() -> Record {
    claimed().after(attempt(FIRST, 1), SILENCE)
}

fn lapsed() -> Record {
    claimed().lapsed(at(10)).unwrap()
}

#[test]
fn a_claim_is_kept_for_its_retention_and_not_for_its_lease() {
    assert_eq!((claimed().phase(), claimed().attempts), (Phase::Running, 1));
    assert_eq!(claimed().expires_at, at(10) + POLICY.unknown_retention);
}

#[test]
fn each_outcome_leads_to_its_state() {
    let bad_gateway = Outcome::Uncertain { reason: Reason::UncertainStatus, status: Some(502), cause: None };
    for (outcome, sent, phase, kept_for, spends_budget, needs_event) in [
        (kept("paid"), 1, Phase::Completed, POLICY.retention, false, true),
        (Outcome::Failed { status: 400, counts_as_retry: false }, 1, Phase::Failed, POLICY.retention, false, true),
        (Outcome::Failed { status: 429, counts_as_retry: true }, 1, Phase::Failed, POLICY.retention, true, true),
        (ERROR, 1, Phase::Failed, POLICY.retention, true, true),
        (bad_gateway, 1, Phase::Unknown, POLICY.unknown_retention, true, true),
        (SILENCE, 1, Phase::Unknown, POLICY.unknown_retention, true, true),
        (Outcome::NotSent, 0, Phase::Rejected, POLICY.retention, false, false),
        (Outcome::Refused(Reason::Overloaded), 0, Phase::Rejected, HOUR, false, false),
    ] {
        let record = claimed().after(attempt(FIRST, sent), outcome.clone());
        assert_eq!(
            (
                record.phase(),
                record.attempts,
                record.expires_at,
                record.is_retried_by(&intent(1, 1)),
                record.needs_event()
            ),
            (phase, sent, at(1) + kept_for, spends_budget, needs_event),
            "{outcome:?}"
        );
    }
}

#[test]
fn only_evidence_frees_a_key() {
    let requests = [intent(1, 1), intent(2, 1), intent(1, 2), intent(2, 2)];
    let standings = |record: Record| requests.each_ref().map(|request| record.key_status(request));
    for taken in [claimed(), lapsed(), unknown(), claimed().after(attempt(FIRST, 1), kept("paid"))] {
        use KeyStatus::*;
        assert_eq!(standings(taken), [Duplicate, KeyReused, CredentialsChanged, CredentialsChanged]);
    }
    let refused = Record::refused(intent(1, 1), Reason::CircuitOpen, POLICY, at(0));
    for free in [claimed().after(attempt(FIRST, 1), ERROR), unknown().freed(), refused] {
        assert_eq!(standings(free), [KeyStatus::Free; 4]);
    }
}

#[test]
fn attempts_and_history_carry_over_when_a_key_runs_again() {
    let record = claimed().after(attempt(FIRST, 1), ERROR).claimed_again().after(attempt(SECOND, 2), kept("paid"));
    assert_eq!((record.attempts, record.created_at), (2, at(0)));
    assert_eq!(record.events(), [(1, Event::Claimed), (1, Event::Failed), (2, Event::Claimed), (2, Event::Completed)]);
}

#[test]
fn a_different_request_after_an_error_spends_no_retry_budget() {
    assert!(!claimed().after(attempt(FIRST, 1), ERROR).is_retried_by(&intent(2, 1)));
}

#[test]
fn a_lease_is_renewed_only_by_its_holder_and_never_after_it_lapsed() {
    let renewed = claimed().renewed(FIRST, at(20)).unwrap();
    assert_eq!((renewed.lapsed(at(19)), renewed.updated_at), (None, at(0)));
    assert_eq!(renewed.lapsed(at(99)).map(|it| (it.phase(), it.updated_at)), Some((Phase::Unknown, at(20))));
    assert_eq!(claimed().renewed(SECOND, at(20)), None);
    assert_eq!(lapsed().renewed(FIRST, at(20)), None);
}

#[test]
fn a_lapse_gives_way_to_its_holders_own_outcome() {
    assert_eq!(lapsed().after(attempt(FIRST, 1), kept("paid")).phase(), Phase::Completed);
    assert_eq!(lapsed().after(attempt(FIRST, 1), ERROR).phase(), Phase::Failed);
    assert_eq!(lapsed().after(attempt(FIRST, 0), Outcome::NotSent).phase(), Phase::Rejected);
    assert_eq!(lapsed().settle(&attempt(SECOND, 1), &ERROR, at(11)), Settlement::Unchanged);
}

#[test]
fn a_verdict_on_a_lapse_that_was_never_sent_does_not_fit_the_next_attempt() {
    let next = lapsed().after(attempt(FIRST, 0), Outcome::NotSent).claimed_again().lapsed(at(99)).unwrap();
    assert_eq!(next.resolved(lapsed().attempts, &Verdict::NotRun, &OPERATOR, at(99)), Err(ChangeRefused::Stale(2)));
}

#[test]
fn doubt_is_never_forgotten() {
    for (sent, outcome) in [(2, ERROR), (1, Outcome::NotSent), (1, Outcome::Refused(Reason::Overloaded))] {
        let by_client = unknown().claimed_again();
        assert_eq!(by_client.after(attempt(SECOND, sent), outcome.clone()).phase(), Phase::Unknown);
        let lapsed_meanwhile = by_client.lapsed(at(99)).unwrap();
        assert_eq!(lapsed_meanwhile.after(attempt(SECOND, sent), outcome.clone()).phase(), Phase::Unknown);
        let by_gateway = claimed().retried(&attempt(FIRST, 1), &SILENCE, at(1)).unwrap();
        assert_eq!(by_gateway.after(attempt(FIRST, sent), outcome).phase(), Phase::Unknown);
    }
}

#[test]
fn a_retry_is_counted_before_it_is_sent() {
    let retried = claimed().retried(&attempt(FIRST, 1), &ERROR, at(1)).unwrap();
    assert_eq!(retried.events(), [(1, Event::Claimed), (1, Event::Failed), (2, Event::Claimed)]);
    assert_eq!(retried.lapsed(at(10)).unwrap().attempts, 2);
    assert_eq!(claimed().retried(&attempt(FIRST, 0), &Outcome::NotSent, at(1)).unwrap().attempts, 1);
    assert_eq!(claimed().retried(&attempt(SECOND, 1), &ERROR, at(1)), None);
    assert_eq!(lapsed().retried(&attempt(FIRST, 1), &ERROR, at(11)), None);
}

#[test]
fn a_late_success_completes_what_was_given_up_on() {
    let other_request = Record::claim(Some(&lapsed().freed()), intent(2, 2), SECOND, POLICY, LEASE, at(20));
    let other_attempt = |sent| Claimant { intent: intent(2, 2), ..attempt(SECOND, sent) };
    let failed = other_request.after(other_attempt(2), ERROR);
    let rejected = other_request.after(other_attempt(1), Outcome::NotSent);
    for given_up in [unknown(), lapsed().freed(), failed, rejected] {
        let record = given_up.after(attempt(FIRST, 1), kept("paid"));
        assert_eq!((record.phase(), record.key_status(&intent(1, 1))), (Phase::Completed, KeyStatus::Duplicate));
    }
}

#[test]
fn a_late_success_does_not_replace_a_later_attempt_but_keeps_it_from_freeing_the_key() {
    let later = lapsed().freed().claimed_again();
    let Settlement::Conflict(Some(noted)) = later.settle(&attempt(FIRST, 1), &kept("late"), at(11)) else { panic!() };
    assert_eq!((noted.phase(), noted.needs_event()), (Phase::Running, false));
    assert_eq!(noted.settle(&attempt(FIRST, 1), &kept("late"), at(12)), Settlement::Conflict(None));
    assert_eq!(noted.after(attempt(SECOND, 2), ERROR).phase(), Phase::Unknown);
    assert_eq!(noted.retried(&attempt(SECOND, 2), &ERROR, at(12)), None);
}

#[test]
fn completed_is_never_replaced() {
    let completed = lapsed().freed().claimed_again().after(attempt(SECOND, 2), kept("second"));
    assert_eq!(completed.settle(&attempt(FIRST, 1), &kept("first"), at(20)), Settlement::Conflict(None));
    for outcome in [kept("again"), ERROR, SILENCE, Outcome::NotSent] {
        assert_eq!(completed.settle(&attempt(SECOND, 2), &outcome, at(20)), Settlement::Unchanged);
    }
}

#[test]
fn only_an_unknown_operation_is_resolved_and_only_as_it_was_seen() {
    let done = Verdict::Completed { status: None, answer: None };
    let by_operator = unknown().resolved(
        1,
        &done,
        &ResolvedBy::Operator(Annotation { by: None, note: Some("in the ledger".into()) }),
        at(5),
    );
    let record = by_operator.unwrap();
    assert_eq!((record.phase(), record.expires_at), (Phase::Completed, at(5) + POLICY.retention));
    assert_eq!(record.history.last().unwrap().note.as_deref(), Some("in the ledger"));

    let by_probe = unknown().resolved(1, &Verdict::NotRun, &ResolvedBy::Reconciliation { status: 404 }, at(5)).unwrap();
    assert_eq!((by_probe.phase(), by_probe.last_event()), (Phase::Failed, Some(Event::ReconciledNotRun)));

    assert_eq!(unknown().resolved(2, &done, &OPERATOR, at(5)), Err(ChangeRefused::Stale(1)));
    assert_eq!(claimed().resolved(1, &done, &OPERATOR, at(5)), Err(ChangeRefused::NotUnknown(Phase::Running)));
    assert_eq!(record.resolved(1, &done, &OPERATOR, at(5)), Err(ChangeRefused::NotUnknown(Phase::Completed)));
}

#[test]
fn however_an_attempt_ended_it_may_take_effect_until_timeout_and_grace_are_over() {
    assert_eq!(lapsed().quiet_at(), at(0) + POLICY.max_duration);
    assert_eq!(unknown().quiet_at(), at(0) + POLICY.max_duration);
}

#[test]
fn probes_that_settle_nothing_neither_fill_the_history_nor_extend_retention() {
    let ask = |record: Record, n| record.inconclusive(Some(500), "no verdict".into(), Some(at(n + 1)), at(n)).unwrap();
    let asked = (61..200).fold(unknown(), ask);
    assert_eq!((asked.history.len(), asked.expires_at, asked.needs_event()), (3, unknown().expires_at, false));
    assert_eq!(asked.asked_for(at(200)), Duration::from_secs(139));
    assert_eq!(claimed().inconclusive(None, String::new(), None, at(1)), None);
}

#[test]
fn a_refusal_leaves_an_existing_record_as_it_was() {
    let restored = unknown().restored(at(5)).restored(at(6));
    assert_eq!((&restored.state, restored.expires_at), (&unknown().state, unknown().expires_at));
    assert_eq!(restored.history.len(), 3);
    assert!(restored.needs_event(), "it was running meanwhile, so it has become unknown again");
}

#[test]
fn a_full_history_keeps_how_it_began_and_how_it_stands() {
    let fail_again = |record: Record, sent| record.claimed_again().after(attempt(SECOND, sent), ERROR);
    let events = (2..=100).fold(claimed().after(attempt(FIRST, 1), ERROR), fail_again).events();
    assert_eq!((events.len(), events[0], events[31]), (32, (1, Event::Claimed), (100, Event::Failed)));
}

#[test]
fn a_full_history_never_forgets_a_conflict() {
    let rerun = |record: Record, sent| record.claimed_again().after(attempt(SECOND, sent), SILENCE);
    for reruns_before in 0..20 {
        let later = (2..2 + reruns_before).fold(unknown(), rerun).claimed_again();
        let Settlement::Conflict(Some(noted)) = later.settle(&attempt(FIRST, 1), &kept("late"), at(99)) else {
            panic!()
        };
        let record = (30..60).fold(noted, rerun);
        assert_eq!((record.has_conflict(), record.history.len()), (true, 32), "{reruns_before}");
    }
}

#[test]
fn views_show_the_state_and_no_body() {
    let record = claimed().after(attempt(FIRST, 1), kept("abc"));
    let status = json!({
        "id": "07070707070707070707070707070707",
        "key": "order-7",
        "state": "completed",
        "attempts": 1,
        "created_at": "2027-01-15T08:00:00.000Z",
        "updated_at": "2027-01-15T08:00:01.000Z",
        "expires_at": "2027-01-16T08:00:01.000Z",
        "response": {"status": 201, "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
    });
    assert_eq!(json!(StatusView::new(Id([7; 16]), &record)), status);

    let shown = json!(OperatorView::new(Id([7; 16]), &lapsed()));
    assert_eq!(
        [&shown["route"], &shown["reason"], &shown["history"][1]["event"]],
        ["pay", "lease_lapsed", "lease_lapsed"]
    );
}

#[test]
fn an_outcome_is_applied_once_although_its_doubt_is_an_earlier_lapse() {
    let failure = Outcome::Failed { status: 400, counts_as_retry: false };
    let record = claimed().lapsed(at(3600)).unwrap().claimed_again().after(attempt(SECOND, 2), failure.clone());
    assert_eq!(record.phase(), Phase::Unknown);
    assert_eq!(record.settle(&attempt(SECOND, 2), &failure, at(3602)), Settlement::Unchanged);
}

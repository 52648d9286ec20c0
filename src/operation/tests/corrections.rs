use super::*;
use crate::testing::{SILENCE, kept};

const AMEND: fn() -> Correction = || amending(None);

fn amending(replaces: Option<Timestamp>) -> Correction {
    Correction::Amend { status: 200, answer: Answer::new(Vec::new(), "new".into()), replaces }
}

fn completed() -> Record {
    claimed().after(attempt(FIRST, 1), kept("old"))
}

impl Record {
    #[track_caller]
    pub(super) fn with(&self, correction: Correction) -> Record {
        let annotation = Annotation { by: Some("ada".into()), note: Some("asked for".into()) };
        self.corrected(Some(self.attempts), &correction, &annotation, at(60)).unwrap()
    }
}

#[test]
fn only_a_completed_operation_with_the_attempts_that_were_seen_is_corrected() {
    let refusal = |record: Record, attempts, it| record.corrected(attempts, &it, &Annotation::NONE, at(9)).unwrap_err();
    for correction in [AMEND(), Correction::Reopen, Correction::Erase] {
        assert_eq!(refusal(completed(), Some(2), correction), ChangeRefused::Stale(1));
    }
    for correction in [AMEND(), Correction::Reopen] {
        assert_eq!(refusal(claimed(), None, correction.clone()), ChangeRefused::NotCompleted(Phase::Running));
        assert_eq!(refusal(completed().with(Correction::Erase), Some(1), correction), ChangeRefused::Erased);
    }
}

#[test]
fn of_two_amendments_to_what_both_saw_the_second_is_refused_even_in_the_same_millisecond() {
    let seen = completed().updated_at;
    let amend = |record: &Record| record.corrected(Some(1), &amending(Some(seen)), &Annotation::NONE, seen);
    let first = amend(&completed()).unwrap();
    assert_eq!(amend(&first), Err(ChangeRefused::Updated(first.updated_at)));
    assert_eq!(first.with(amending(Some(first.updated_at))).phase(), Phase::Completed);
}

#[test]
fn a_free_key_is_erased_and_stays_free_but_an_open_operation_is_not() {
    let reopened = completed().with(Correction::Reopen);
    for free in [reopened.clone(), claimed().after(attempt(FIRST, 0), Outcome::NotSent)] {
        let erased = free.with(Correction::Erase);
        assert_eq!((&erased.state, erased.expires_at, erased.needs_event()), (&free.state, free.expires_at, false));
        assert!(erased.intent.summary.key.is_empty() && erased.restored(at(70)).is_erased());
        assert!(!erased.claimed_again().is_erased());
    }
    let overruled = reopened.with(Correction::Erase).settle(&attempt(FIRST, 1), &kept("old"), at(90));
    assert_eq!(overruled, Settlement::Unchanged);

    let unknown = claimed().after(attempt(FIRST, 1), SILENCE);
    let guessed = unknown.resolved(1, &Verdict::NotRun, &OPERATOR, at(5)).unwrap().with(Correction::Erase);
    assert_eq!(guessed.after(attempt(FIRST, 1), kept("late")).phase(), Phase::Completed);
    for open in [claimed(), unknown] {
        let refusal = open.corrected(None, &Correction::Erase, &Annotation::NONE, at(9));
        assert_eq!(refusal, Err(ChangeRefused::NotSettled(open.phase())));
    }
}

#[test]
fn a_correction_is_dated_later_and_leaves_the_expiry_alone() {
    let (once, twice) = (completed().with(AMEND()), completed().with(AMEND()).with(AMEND()));
    assert!(completed().updated_at < once.updated_at && once.updated_at < twice.updated_at);
    assert_eq!((twice.expires_at, twice.needs_event()), (completed().expires_at, false));
    assert!(twice.with(Correction::Reopen).needs_event());
}

#[test]
fn an_erased_record_still_knows_its_request_and_nothing_else() {
    let mut marked = Intent::clone(&intent(1, 1));
    marked.summary.labels.push(("json:/mail".into(), "secret".into()));
    marked.summary.probe_values.push(("json:/order".into(), "secret".into()));
    marked.summary.add(Tag::When);
    let erased = Record { intent: marked.into(), ..completed() }.with(AMEND()).with(Correction::Erase);
    let stored = codec(&[], false).encode(ID, FIRST, &erased).escape_ascii().to_string();
    assert!(["secret", "order-7", "orders"].iter().all(|text| !stored.contains(text)), "{stored}");
    assert_eq!((stored.matches("asked for").count(), erased.intent.summary.has(Tag::When)), (1, true));
    assert_eq!(erased.state, State::Completed { status: Some(200), answer: None });
    assert_eq!([1, 2].map(|it| erased.key_status(&intent(it, 1))), [KeyStatus::Duplicate, KeyStatus::KeyReused]);
}

#[test]
fn a_success_that_was_overruled_changes_nothing_when_it_is_written_again() {
    let reopened = completed().with(AMEND()).with(Correction::Reopen);
    let rerun = reopened.claimed_again();
    let again = rerun.after(attempt(SECOND, 2), kept("second"));
    for record in [completed().with(AMEND()), completed().with(Correction::Erase), reopened, rerun, again] {
        assert_eq!(record.settle(&attempt(FIRST, 1), &kept("old"), at(90)), Settlement::Unchanged);
    }
}

#[test]
fn a_success_that_the_operator_could_not_know_of_still_counts() {
    let verdict = Verdict::Completed { status: None, answer: None };
    let guessed = claimed().after(attempt(FIRST, 1), SILENCE).resolved(1, &verdict, &OPERATOR, at(5)).unwrap();
    assert_eq!(guessed.with(Correction::Reopen).after(attempt(FIRST, 1), kept("late")).phase(), Phase::Completed);

    let unprotected = Claimant { claimed_at: at(61), ..attempt(SECOND, 1) };
    assert_eq!(completed().with(Correction::Reopen).after(unprotected, kept("again")).phase(), Phase::Completed);
}

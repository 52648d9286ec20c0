//! Whether a route's `reconcile` tells an operation that ran from one that never arrived.

use super::{conditions::for_probe, reply::Reply, report::Finding, scenarios::effect_of_success, trial::Trial};
use crate::{
    cli::faults::Fault,
    config::{ProbeClass, Reconcile},
    operation::{Event, Phase},
};

const NO_PROBE: &str = "The route has no `reconcile`, so an operator settles each operation whose response is lost.";
const RESENT: &str = "The gateway sent the request again by itself, so no probe was needed.";

/// What the first probe came to.
struct Probed {
    event: Event,
    /// It completes "The probe ...".
    answer: String,
    note: Option<String>,
    reply: Option<Reply>,
}

pub fn ran(trial: &mut Trial) -> Result<Finding, String> {
    if trial.sent.route.reconcile.is_none() {
        return Ok(Finding::skipped(NO_PROBE));
    }
    trial.faults.inject(Fault::LoseResponse);
    trial.send()?;
    effect_of_success(trial)?;
    let Some(Probed { event, answer, note, reply }) = probe(trial)? else { return Ok(Finding::skipped(RESENT)) };
    trial.session.found = reply;
    trial.send()?;
    let effects = effect_of_success(trial)?;

    let account = |result| format!("A request ran, and its response was lost. The probe {answer}, {result}");
    Ok(match event {
        Event::ReconciledCompleted => Finding::judged(effects == 1, account("which confirmed it"), effects),
        Event::ReconciledNotRun => Finding::judged(false, account("which let a retry run again"), effects)
            .advise(
                "The probe does not find what the request made. Check the path and the placeholders in `reconcile`.",
            )
            .advise("If it asks an index that lags behind, take `not_applied` out, so that it can only confirm."),
        _ => note
            .into_iter()
            .fold(Finding::judged(false, account("which settled nothing"), effects), Finding::advise)
            .advise("Check the probe's address and credentials, and that `reconcile` reads its answer as `applied`."),
    })
}

pub fn never_ran(trial: &mut Trial) -> Result<Finding, String> {
    let Some(can_free) = trial.sent.route.reconcile.as_ref().map(can_free_a_key) else {
        return Ok(Finding::skipped(NO_PROBE));
    };
    trial.faults.inject(Fault::LoseRequest);
    trial.send()?;
    let Some(Probed { event, answer, reply, .. }) = probe(trial)? else {
        effect_of_success(trial)?;
        return Ok(Finding::skipped(RESENT));
    };
    trial.send()?;
    let effects = if event == Event::ReconciledNotRun { effect_of_success(trial)? } else { trial.effects(0)? };

    let account = |result| format!("A request never arrived. The probe {answer}, {result}");
    let finding = match event {
        Event::ReconciledNotRun => return Ok(Finding::judged(effects == 1, account("which freed its key"), effects)),
        Event::ReconciledCompleted => Finding::judged(false, account("so the client was told of a success"), effects),
        _ if can_free => Finding::judged(false, account("which settled nothing"), effects),
        _ => return Ok(Finding::skipped(account("and did not confirm it. With no `not_applied`, it frees no key."))),
    };
    let (answers, secrets) = (trial.session.found.as_ref().zip(reply.as_ref()), trial.session.secrets);
    Ok(match (answers.and_then(|(found, absent)| for_probe(found, absent, secrets)), reply) {
        (Some((found, absent)), _) => finding
            .advise("These rules tell its two answers apart. Put them in `reconcile`, in place of those that it has:")
            .setting(format!("outcomes: [{{when: {found}, as: applied}}, {{when: {absent}, as: not_applied}}]")),
        (None, Some(reply)) => finding
            .advise(format!("Nothing in that answer tells it from an operation that ran: {}.", reply.excerpt(secrets)))
            .advise("Check the probe's credentials, and that its address or query asks about this one operation."),
        (None, None) => finding,
    })
}

/// `None` if the operation is not unknown.
fn probe(trial: &Trial) -> Result<Option<Probed>, String> {
    let (id, record) = trial.operation()?;
    if record.phase() != Phase::Unknown || trial.faults.delivered() > 1 {
        return Ok(None);
    }
    // Before a verdict can let a queue deliver it.
    let reply = trial.gateway().ask_about(id, &record, &trial.sent.route);
    trial.gateway().skip_waiting(id)?;
    let is_probe =
        |event| matches!(event, Event::ReconciledCompleted | Event::ReconciledNotRun | Event::ReconcileInconclusive);
    let entry = trial.wait_for(|| {
        let found = trial.gateway().operation()?;
        Ok(found.and_then(|(_, record)| record.history.iter().find(|entry| is_probe(entry.event)).cloned()))
    })?;
    let is_sql = trial.sent.route.reconcile.as_ref().is_some_and(|reconcile| reconcile.sql.is_some());
    let answer = match entry.status {
        Some(_) if is_sql => "got its rows".into(),
        Some(status) => format!("got {status}"),
        None => "got no answer".into(),
    };
    Ok(Some(Probed { event: entry.event, answer, note: entry.note, reply }))
}

fn can_free_a_key(reconcile: &Reconcile) -> bool {
    !reconcile.not_applied.is_empty() || reconcile.outcomes.iter().any(|rule| rule.class == ProbeClass::NotApplied)
}

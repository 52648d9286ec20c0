//! What is tried on every route, and what must come of it.

use std::{thread::sleep, time::Duration};

use super::{conditions::for_refusal, keys, reply::Reply, report::Finding, trial::Trial, variations};
use crate::{
    cli::faults::Fault,
    config::{Mode, OnUnknown},
    operation::{Phase, Record},
    request::{BodyMode, CallerRule, Selector},
};

const DUPLICATES: usize = 8;
/// So that the duplicates overlap, however fast the backend is.
const OVERLAP: Duration = Duration::from_millis(300);
const NEVER: Duration = Duration::from_hours(24);

pub fn one_request(trial: &mut Trial) -> Result<Finding, String> {
    let reply = trial.send()?;
    let (file, secrets) = (trial.session.request.path.display().to_string(), trial.session.secrets);
    if reply.result.ends_with("_unavailable") || reply.result.starts_with("upstream_") {
        return Err(format!("the request in {file} got {}: {}", reply.summary(), reply.excerpt(secrets)));
    }
    let found = trial.settled()?.filter(|_| trial.sent.route.mode == Mode::Enforce);
    let Some((_, record)) = found else {
        let effects = trial.effects(0)?;
        return Ok(keys::unprotected(&trial.sent, &reply, effects, secrets));
    };

    let is_completed = record.phase() == Phase::Completed;
    trial.effects(is_completed.into())?;
    // A request that makes several effects may make them one after another.
    sleep(OVERLAP);
    let effects = trial.effects(0)?;
    let (status, answer) = (last_status(&record), backends_answer(&reply, &record, trial));
    trial.session.success = Reply::stored_in(&record);
    Ok(match (effects, is_completed) {
        (1, true) => keys::protected(&trial.sent, &record, status),
        (0, false) => {
            return Err(format!(
                "the request in {file} had no effect, and the backend answered {answer}. verify needs a request that \
                 succeeds, so check its credentials, its CSRF token and the fields that must be unique"
            ));
        }
        (0, true) => Finding::judged(false, format!("One request was stored as a success, with {answer}"), 0)
            .advise("If that is a success, --count does not count this request's effect, or it needs a longer --wait.")
            .advise("If it is an error, every retry would get it too. Give this file as --refused, and one that")
            .advise("succeeds as --request, to be shown the rule that tells them apart."),
        (1, false) => {
            let result = if record.phase() == Phase::Unknown { "its outcome is unknown" } else { "it may run again" };
            Finding::judged(false, format!("One request got {answer}, which counts as no success, so {result}"), 1)
                .advise(
                    "If the backend gives this status only after an effect, put this first in the route's outcomes:",
                )
                .setting(format!("outcomes: [{{when: {{status: {status}}}, as: completed}}]"))
        }
        (effects, _) => Finding::judged(false, "One request was sent, once", effects)
            .advise("--count must rise by one for each request, so count one kind of row. If it does, then a proxy")
            .advise("between the gateway and the backend resends requests, and must be told not to."),
    })
}

pub fn retry(trial: &mut Trial) -> Result<Finding, String> {
    succeed(trial)?;
    let (again, effects) = (trial.send()?, effect_of_success(trial)?);
    let account = format!("The request was sent again, and got {}", again.summary());
    let finding = Finding::judged(again.is_replay() && effects == 1, account, effects);
    Ok(match again.result {
        "answer_unavailable" => finding
            .advise("The response was too large to be stored. Raise this on the route:")
            .setting(format!("max_response: {}MiB", (*trial.sent.route.max_response >> 20).max(1) * 8)),
        _ if trial.sent.route.retention.as_secs() < 60 => finding.advise("Check that `retention` outlasts any retry."),
        _ => finding,
    })
}

pub fn duplicates(trial: &mut Trial) -> Result<Finding, String> {
    trial.faults.inject(Fault::DelayResponse(OVERLAP));
    let turned_away = trial.gateway().send_together(&trial.signed(&trial.sent.request), DUPLICATES);
    trial.settled()?;
    let effects = effect_of_success(trial)?;
    let account =
        format!("{DUPLICATES} copies were sent at once, and {} reached the backend", trial.faults.delivered());
    let finding = Finding::judged(effects == 1, account, effects);
    Ok(if turned_away > 0 && variations::is_form(&trial.sent.request) {
        finding
            .advise("A visitor who clicks twice would see an error page. To show the result instead, add to the route:")
            .setting("wait: 30s")
    } else {
        finding
    })
}

pub fn lost_response(trial: &mut Trial) -> Result<Finding, String> {
    trial.faults.inject(Fault::LoseResponse);
    trial.send()?;
    retry_in_doubt(trial, "The response was lost after the effect")
}

pub fn gateway_dies(trial: &mut Trial) -> Result<Finding, String> {
    trial.faults.inject(Fault::DelayResponse(NEVER));
    trial.gateway().begin(&trial.signed(&trial.sent.request));
    trial.wait_for(|| Ok((trial.faults.answered() > 0).then_some(())))?;
    trial.restart_gateway()?;
    if let Some((id, _)) = trial.gateway().operation()? {
        trial.gateway().skip_waiting(id)?;
    }
    trial.settled()?;
    retry_in_doubt(trial, "The gateway died after the effect, and another took over")
}

fn retry_in_doubt(trial: &mut Trial, fault: &str) -> Result<Finding, String> {
    let (again, effects) = (trial.send()?, effect_of_success(trial)?);
    let finding = Finding::judged(effects == 1, format!("{fault}. A retry got {}", again.summary()), effects);
    let route = &trial.sent.route;
    Ok(match effects {
        1 if trial.faults.delivered() > 1 => finding.advise("It was sent again, so only the backend stopped a repeat."),
        1 => finding,
        _ if route.on_unknown == OnUnknown::Retry => {
            let finding =
                finding.advise("This backend runs a request again, even with the same key. Set on the route:");
            let finding = finding.setting("on_unknown: hold");
            if route.retry.covers_no_answer() { finding.setting("retry: {when: [not_sent]}") } else { finding }
        }
        _ => finding.advise("The gateway sent it once, so look for a proxy that resends requests to the backend."),
    })
}

pub fn changed_request(trial: &mut Trial) -> Result<Finding, String> {
    let route = &trial.sent.route;
    let ignores_body = route.fingerprint.body == BodyMode::None;
    if route.key.contains(&Selector::Content) {
        return Ok(Finding::skipped("The key is the request's content, so a changed request is a new operation."));
    }
    if ignores_body && (route.signature.is_some() || !route.fingerprint.include.is_empty()) {
        return Ok(Finding::skipped("The route goes by a signed id or by chosen fields, and not by the whole body."));
    }
    succeed(trial)?;
    let changed = trial.send_other(&trial.signed(&variations::changed(&trial.sent.request)))?;
    let effects = effect_of_success(trial)?;
    let account = format!("The same key came with a changed body, and got {}", changed.summary());
    let is_refused = !(changed.is_replay() || changed.is_taken() || changed.is_unprotected());
    let finding = Finding::judged(is_refused && effects == 1, account, effects);
    Ok(if ignores_body {
        finding
            .advise("A client would be told that a request succeeded which never ran. Set on the route:")
            .setting("fingerprint: {body: auto}")
    } else {
        finding
    })
}

pub fn stranger(trial: &mut Trial) -> Result<Finding, String> {
    let Some((request, withheld)) = variations::without_credentials(&trial.sent, trial.session.secrets) else {
        return Ok(Finding::skipped("The request has no credentials, so whoever has its key can get its response."));
    };
    succeed(trial)?;
    let (_, record) = trial.operation()?;
    let lookup = trial.gateway().send(&variations::result_lookup(&request, &trial.sent.route, &record));
    let resent = trial.send_other(&request)?;
    let effects = effect_of_success(trial)?;

    let is_looked_up = lookup.result == "lookup";
    let looked_up = if is_looked_up { "the response" } else { "nothing" };
    let account = format!(
        "Someone had the key, but not {}. They got {}, and a lookup showed {looked_up}",
        withheld.describe(),
        resent.summary()
    );
    let finding = Finding::judged(!resent.is_replay() && !is_looked_up, account, effects);
    let route = &trial.sent.route;
    Ok(match (resent.is_replay(), is_looked_up) {
        (false, false) if effects > 1 => finding.advise(
            "The backend took that for another caller's request, so a retry with other credentials runs again.",
        ),
        (false, false) => finding,
        (false, true) => finding.advise("Set on the route:").setting("lookup: false"),
        _ if withheld.headers.is_empty() => {
            finding.advise("Take the field that holds the secret out of the route's `fingerprint.ignore`.")
        }
        _ if route.credentials == CallerRule::Auto || withheld.has_unusual_header() => {
            finding.advise("Set on the route:").setting(format!("credentials: [{}]", withheld.selectors()))
        }
        _ => finding
            .advise("The route's `credentials` does not name them. Set on the route:")
            .setting("credentials: auto"),
    })
}

pub fn refusal(trial: &mut Trial) -> Result<Finding, String> {
    let Some(file) = &trial.session.refused else {
        return Ok(Finding::skipped(
            "Give --refused a request that the backend turns down, to see that it is no success.",
        ));
    };
    let (name, secrets) = (file.path.display().to_string(), trial.session.secrets);
    trial.switch_to(trial.session.prepare(file)?)?;
    let reply = trial.send()?;
    let (found, effects) = (trial.settled()?, trial.effects(0)?);
    let Some((_, record)) = found else {
        return Err(format!(
            "the request in {name} was not taken for an operation, and got {}: {}. Give it a key, as in the other file",
            reply.summary(),
            reply.excerpt(secrets)
        ));
    };
    let (status, stored) = (last_status(&record), Reply::stored_in(&record));
    let account = |result| format!("The request in {name} got {status}, which {result}");
    Ok(match (stored, effects) {
        (Some(stored), 0) => {
            let finding = Finding::judged(false, account("was stored as a success"), 0)
                .advise("Every retry would get that error, and a corrected request would be refused.");
            match trial.session.success.as_ref().and_then(|success| for_refusal(&stored, success, secrets)) {
                Some(when) => finding
                    .advise("This holds for the refusal and not for the success. Put it first in the route's outcomes:")
                    .setting(format!("outcomes: [{{when: {when}, as: client_error}}]")),
                None => finding
                    .advise(format!("No rule was found that tells it from a success: {}.", stored.excerpt(secrets)))
                    .advise("If its body does, fill in a pattern and add to the route:")
                    .setting("outcomes: [{when: {body: {matches: 'PATTERN'}}, as: client_error}]"),
            }
        }
        (Some(_), _) => Finding::judged(false, account("is a success"), effects)
            .advise("--refused needs a request that the backend turns down."),
        (None, 0) if record.phase() == Phase::Unknown => Finding::judged(true, account("leaves it unknown"), 0)
            .advise("An operator must then free its key. If this status never follows an effect, add to the route:")
            .setting(format!("outcomes: [{{when: {{status: {status}}}, as: client_error}}]")),
        (None, 0) => Finding::judged(true, account("counts as a refusal"), 0),
        (None, _) if record.phase() == Phase::Unknown => Finding::judged(false, account("leaves it unknown"), effects)
            .advise("That is safe, but --refused needs a request that has no effect."),
        (None, _) => Finding::judged(false, account("counts as a refusal"), effects)
            .advise("The backend acts before it gives this status, so a retry would act again. Add to the route:")
            .setting(format!("outcomes: [{{when: {{status: {status}}}, as: unknown}}]")),
    })
}

/// Sends the request that a scenario starts from.
fn succeed(trial: &Trial) -> Result<(), String> {
    let (reply, (_, record)) = (trial.send()?, trial.operation()?);
    if record.phase() != Phase::Completed {
        return Err(format!("{SECOND_TIME} got {}. {MUST_BE_UNIQUE}", backends_answer(&reply, &record, trial)));
    }
    Ok(())
}

const SECOND_TIME: &str = "the request succeeded the first time, but with a new key it";
const MUST_BE_UNIQUE: &str = "Put {{key}} or {{$uuid}} in each field that must be unique";

/// A scenario whose request did nothing would prove nothing.
pub fn effect_of_success(trial: &mut Trial) -> Result<usize, String> {
    match trial.effects(1)? {
        0 => Err(format!("{SECOND_TIME} had no effect. {MUST_BE_UNIQUE}, and raise --wait if effects come late")),
        effects => Ok(effects),
    }
}

fn last_status(record: &Record) -> u16 {
    record.history.iter().rev().find_map(|entry| entry.status).unwrap_or_default()
}

/// A queued request's client gets only an acceptance.
fn backends_answer(reply: &Reply, record: &Record, trial: &Trial) -> String {
    match (Reply::stored_in(record), last_status(record)) {
        _ if reply.result != "queued" => reply.excerpt(trial.session.secrets),
        (Some(stored), _) => stored.excerpt(trial.session.secrets),
        (None, 0) => "nothing".into(),
        (None, status) => status.to_string(),
    }
}

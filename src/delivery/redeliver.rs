//! An operator's word that an undelivered request is to be queued again. It is accepted anew, as its client's would be.

use std::sync::Arc;

use crate::{
    gateway::Gateway,
    ledger::{ClaimRequest, ClaimResult, Denial, LedgerError, Submission},
    operation::{Annotation, ChangeRefused, Id, Purpose, QueueTerms, Record},
};

/// `None` if there is no such operation.
pub async fn redeliver(
    gateway: &Gateway,
    id: Id,
    attempts: u32,
    by: &Annotation,
) -> Result<Option<Result<Arc<Record>, ChangeRefused>>, LedgerError> {
    let (ledger, config) = (&gateway.ledger, gateway.config());
    let Some(record) = ledger.records.read(id).await? else { return Ok(None) };
    let refuse = |record: &Record| match record.is_undelivered() {
        true => Ok(Some(Err(ChangeRefused::Stale(record.attempts)))),
        false => Ok(Some(Err(ChangeRefused::NotUndelivered(record.phase())))),
    };
    let Some(ticket) = record.ticket.as_ref().filter(|_| record.is_undelivered()) else { return refuse(&record) };
    if ledger.queue.read_directory().await?.has_moved() {
        return Ok(Some(Err(ChangeRefused::Moved)));
    }
    let route =
        config.route_of_queue(&record.intent.summary.route).map_or(&config.settings.defaults, |it| &it.settings);
    let terms = route.claim_terms(Purpose::Redeliver { attempts }, record.intent.clone(), None);
    match ledger.claim(ClaimRequest::for_queue(id, terms, ticket.terms.guards.clone(), *route.max_response)).await? {
        ClaimResult::Won(claim) => {
            let give_up_after = route.queue.as_ref().and_then(|queue| queue.give_up_after.as_deref().copied());
            let accepted =
                claim.accept(QueueTerms { give_up_after, ..ticket.terms.clone() }, Submission::Operator(by)).await?;
            Ok(Some(accepted.ok_or(ChangeRefused::Stale(attempts))))
        }
        ClaimResult::Taken(found) => refuse(&found),
        ClaimResult::Denied(Denial::NoRecord) => Ok(None),
        ClaimResult::Denied(Denial::OtherCredentials) => Ok(Some(Err(ChangeRefused::SentAgain))),
        ClaimResult::Denied(_) => Ok(Some(Err(ChangeRefused::Held))),
    }
}

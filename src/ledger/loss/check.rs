//! A claim on a store that has just lost its record looks like any other. So where `on_loss: hold` or `first_sent` must
//! stop such a claim, it is checked once it has been won and before it is sent.

use std::sync::atomic::Ordering::Relaxed;

use crate::{
    ledger::{Claim, ClaimRequest, ClaimResult, Ledger, LedgerError},
    operation::{Id, Timestamp},
};

impl Ledger {
    /// With default settings, only a claim that is won before this gateway has begun to watch its part of the store.
    pub(in crate::ledger) fn must_check(&self, request: &ClaimRequest) -> bool {
        self.stops_at_loss(request) || self.marker_beside(request.id).is_none() || !self.losses.has_read.load(Relaxed)
    }

    pub(in crate::ledger) fn stops_at_loss(&self, request: &ClaimRequest) -> bool {
        self.losses.wants_hold || request.first_sent.is_some()
    }

    pub(in crate::ledger) async fn has_lost_since(&self, id: Id, since: Timestamp) -> Result<bool, LedgerError> {
        self.check_for_loss_of(id).await?;
        Ok(self.last_loss().is_some_and(|loss| loss.noticed_at >= since))
    }

    pub(in crate::ledger) async fn check_claim(
        &self,
        request: &ClaimRequest,
        claim: Claim,
    ) -> Result<ClaimResult, LedgerError> {
        let checked = self.check_for_loss_of(request.id).await;
        let result = match (request.bar(claim.replaced(), self.last_loss().as_deref(), self.now()), checked) {
            (Some(bar), _) => Ok(ClaimResult::Barred(bar)),
            (None, Err(error)) if self.stops_at_loss(request) => Err(error),
            (None, _) => return Ok(ClaimResult::Won(claim)),
        };
        claim.withdraw().await;
        result
    }
}

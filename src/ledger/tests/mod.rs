//! Single stories, on paused time. The simulation tries their combinations.

mod claims;
mod corrections;
mod encoding;
mod guards;
mod losses;
mod queue;
mod readers;
mod sharing;

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::*;
use crate::{
    config,
    operation::{Annotation, ClaimTerms, GuardName, Id, Outcome, Phase, Purpose, Reason, Record, ResolvedBy, Verdict},
    resilience::{CallerId, Capacity, Holding, HoldingKind, Refusal, Shares},
    store::{Entry, Index, IndexTimes, StoreCache},
    testing::{HOUR, Health, LEASE, Memory, POLICY, SILENCE, codec, intent, kept},
};

const ID: Id = Id([7; 16]);
const ERROR: Outcome = Outcome::Failed { status: 503, counts_as_retry: true };
/// Long enough for an unwritten outcome's next try.
const A_WHILE: Duration = Duration::from_secs(3);

fn ledger_on(store: &Arc<Memory>, cache: Option<&Arc<Memory>>) -> Arc<Ledger> {
    Ledger::new(
        store.clone(),
        cache.map(|cache| Arc::new(StoreCache(cache.clone())) as _),
        &config::StoreSettings::default(),
    )
}

fn fresh() -> (Arc<Memory>, Arc<Ledger>) {
    let store = Memory::new();
    (store.clone(), ledger_on(&store, None))
}

fn space(buffers: &Arc<Shares>) -> Holding {
    buffers.holding(CallerId::default(), HoldingKind::Repeatable)
}

fn request(id: Id, admission: Result<(), Refusal>) -> ClaimRequest {
    ClaimRequest {
        id,
        terms: ClaimTerms {
            purpose: Purpose::Send,
            intent: intent(1, 1),
            policy: POLICY,
            first_sent: None,
            reruns_unknown: false,
            is_exempt: false,
        },
        max_response: 1000,
        guards: Vec::new(),
        is_limited: false,
        runs_without_store: false,
        made_at: Instant::now(),
        capacity: Capacity { first_attempt: admission, retry: admission },
    }
}

impl Ledger {
    async fn try_claim(self: &Arc<Self>, id: Id, admission: Result<(), Refusal>) -> Result<ClaimResult, LedgerError> {
        self.claim(request(id, admission)).await
    }

    async fn won(self: &Arc<Self>, id: Id) -> Claim {
        let Ok(ClaimResult::Won(claim)) = self.try_claim(id, Ok(())).await else { panic!("the key was not won") };
        *claim
    }

    async fn sent(self: &Arc<Self>, id: Id) -> Claim {
        let mut claim = self.won(id).await;
        claim.count_sent();
        claim
    }

    async fn phase(&self) -> Option<Phase> {
        self.replays.read(ID).await.unwrap().map(|record| record.phase())
    }

    async fn free(&self, attempts: u32) {
        self.records
            .resolve(ID, attempts, &Verdict::NotRun, &ResolvedBy::Operator(Annotation::NONE))
            .await
            .unwrap()
            .unwrap()
            .unwrap();
    }
}

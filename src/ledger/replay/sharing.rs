//! Lets duplicates share one read of a completed record, for a time short enough that a correction can wait it out.

use std::{ops::ControlFlow, sync::Arc};

use bytes::Bytes;
use tokio::time::Instant;

use super::single_flight::{FlightLeader, FlightRole};
use crate::{
    ledger::{
        Ledger, LedgerError, ReplayError,
        entries::{SHARED_FOR, answer_in},
    },
    operation::{Answer, Id, Record},
    resilience::SMALL_BODY,
};

impl Ledger {
    pub async fn read(&self, id: Id) -> Result<Option<Arc<Record>>, LedgerError> {
        let leader = match self.share_read(id).await {
            ControlFlow::Break(completed) => return Ok(Some(completed)),
            ControlFlow::Continue(leader) => leader,
        };
        let found = self.read_alone(id).await?;
        if let Some((leader, found)) = leader.zip(found.as_ref()) {
            self.share_result(leader, found);
        }
        Ok(found)
    }

    /// Breaks with the completed record, if a replay holds it or a call that is under way finds it. Otherwise the
    /// caller asks the store, as the leader if it is the first.
    pub(in crate::ledger) async fn share_read(&self, id: Id) -> ControlFlow<Arc<Record>, Option<FlightLeader<'_>>> {
        let (is_live, arrived) = (|record: &Arc<Record>| self.now() < record.expires_at, Instant::now());
        // A second round joins a call that began after this request arrived, so there is no third.
        loop {
            if let Some(completed) = self.replays.record(id, arrived).filter(is_live) {
                return ControlFlow::Break(completed);
            }
            match self.flights.join(id) {
                FlightRole::Leader(leader) => return ControlFlow::Continue(Some(leader)),
                FlightRole::Follower(read, began) => match read.wait().await.clone().filter(is_live) {
                    Some(completed) if arrived < began + SHARED_FOR => return ControlFlow::Break(completed),
                    Some(_) => {}
                    None => return ControlFlow::Continue(None),
                },
            }
        }
    }

    pub(in crate::ledger) fn share_result(&self, leader: FlightLeader<'_>, found: &Arc<Record>) {
        if answer_in(found).is_some_and(|answer| answer.size() > SMALL_BODY) {
            self.replays.confirm(leader.id, found, leader.began + SHARED_FOR);
        }
        leader.finish(found);
    }

    /// The verified body of a large answer. Later duplicates share it for as long as it is held.
    pub async fn shared_body(&self, id: Id, record: &Record, answer: &Answer) -> Result<Bytes, ReplayError> {
        self.replays.body(id, record, answer, &self.buffers).await
    }
}

//! What duplicates share, so that a crowd costs one read and one copy.

mod bodies;
mod single_flight;

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::Instant;

use self::bodies::SharedBodies;
pub use self::{
    bodies::ReplayError,
    single_flight::{FlightLeader, FlightRole, SingleFlight},
};
use super::{LedgerError, records::Records};
use crate::{
    operation::{Answer, Damaged, Id, Record},
    resilience::{Holding, SMALL_BODY},
};

/// A completed record may serve a request that arrives this long after the read that found it began. It is short enough
/// for a correction to wait it out.
pub const SHARED_FOR: Duration = Duration::from_millis(500);

pub struct Replays {
    records: Arc<Records>,
    pub(super) flights: SingleFlight,
    bodies: SharedBodies,
}

impl Replays {
    pub(super) fn new(records: &Arc<Records>) -> Replays {
        Replays { records: records.clone(), flights: SingleFlight::default(), bodies: SharedBodies::new() }
    }

    /// [`Records::read`], for a read that may come in a crowd.
    pub async fn read(&self, id: Id) -> Result<Option<Arc<Record>>, LedgerError> {
        let leader = match self.join(id).await {
            ControlFlow::Break(completed) => return Ok(Some(completed)),
            ControlFlow::Continue(leader) => leader,
        };
        let found = self.records.read(id).await?;
        self.share(leader, found.as_ref());
        Ok(found)
    }

    /// Breaks with the completed record, if a replay holds it or a call that is under way finds it. Otherwise the
    /// caller asks the store, as the leader if it is the first.
    pub(super) async fn join(&self, id: Id) -> ControlFlow<Arc<Record>, Option<FlightLeader<'_>>> {
        let (is_live, arrived) =
            (|record: &Arc<Record>| self.records.entries.now() < record.expires_at, Instant::now());
        // A second round joins a call that began after this request arrived, so there is no third.
        loop {
            if let Some(completed) = self.bodies.record(id, arrived).filter(is_live) {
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

    pub(super) fn share(&self, leader: Option<FlightLeader<'_>>, found: Option<&Arc<Record>>) {
        let Some((leader, found)) = leader.zip(found) else { return };
        if found.answer().is_some_and(|answer| answer.size() > SMALL_BODY) {
            self.bodies.confirm(leader.id, found, leader.began + SHARED_FOR);
        }
        leader.finish(found);
    }

    /// The verified body of `answer`, which is the one in `record`. A large one is shared for as long as it is held.
    pub async fn body(
        &self,
        id: Id,
        record: &Record,
        answer: &Answer,
        space: Holding,
        deadline: Instant,
    ) -> Result<Bytes, ReplayError> {
        let body = match answer.size() {
            ..=SMALL_BODY => answer.verified_body().ok_or(ReplayError::Damaged),
            _ => self.bodies.body(id, record, answer, space, deadline).await,
        };
        if body == Err(ReplayError::Damaged) {
            self.records.entries.report_damage(id, &Damaged::Corrupt);
        }
        body
    }
}

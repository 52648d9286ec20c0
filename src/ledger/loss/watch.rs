//! What this gateway remembers in order to notice a loss, and what it knows of the last one.

use std::sync::{Arc, atomic::AtomicBool};

use parking_lot::{Mutex, RwLock};

use super::beat::Beat;
use crate::{
    config::OnLoss,
    ledger::entries::fresh_token,
    operation::{Loss, Token},
    telemetry::metric,
};

pub struct LossWatch {
    /// Names this process in a loss that it records.
    pub process: Token,
    pub wants_hold: bool,
    /// Whether the store has been asked for its last loss yet.
    pub has_read: AtomicBool,
    last: RwLock<Option<Arc<Loss>>>,
    parts: Vec<PartWatch>,
}

#[derive(Default)]
pub struct PartWatch {
    /// The last beat that the store acknowledged. Claims read it, so it is never locked across a call.
    pub last: Mutex<Option<Beat>>,
    /// Held while beating. It keeps the first beat of a series that is being started, so that tries leave no litter.
    pub turn: tokio::sync::Mutex<Option<Beat>>,
}

impl LossWatch {
    pub fn new(on_loss: OnLoss) -> LossWatch {
        LossWatch {
            process: fresh_token(),
            wants_hold: on_loss == OnLoss::Hold,
            has_read: false.into(),
            last: RwLock::default(),
            parts: (0..u8::MAX).map(|_| PartWatch::default()).collect(),
        }
    }

    pub fn part(&self, part: u8) -> &PartWatch {
        &self.parts[usize::from(part)]
    }

    pub fn last(&self) -> Option<Arc<Loss>> {
        self.last.read().clone()
    }

    /// Takes in a loss that the store has been seen to hold. Every gateway logs it, and only its recorder counts it.
    pub fn learn(&self, loss: &Loss) {
        let mut last = self.last.write();
        if !loss.supersedes(last.as_deref()) {
            return;
        }
        let before = last.replace(Arc::new(loss.clone()));
        drop(last);

        let is_new = before.as_ref().is_none_or(|before| before.noticed_at != loss.noticed_at);
        metrics::counter!(metric::STORE_LOSSES).increment((is_new && loss.recorder == self.process).into());
        let noticed_at = tracing::field::display(loss.noticed_at);
        if loss.is_holding() {
            tracing::error!(
                noticed_at,
                "the store has lost records, so new operations are held until `oncegate ops accept-loss`"
            );
        } else if loss.acceptance.is_none() {
            tracing::error!(noticed_at, "the store has lost records, so a retry of an earlier operation may run again");
        } else if before.is_some_and(|before| before.acceptance.is_none()) {
            tracing::warn!(noticed_at, "the loss of records has been accepted");
        }
    }
}

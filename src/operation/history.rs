//! What happened to an operation, in order, for the operator who has to settle it.

use serde::Serialize;

use super::Timestamp;

pub(super) const MAX_ENTRIES: usize = 32;
const FIRST_ENTRIES: usize = 8;

/// The longest note that an operator may leave, in characters.
pub const MAX_NOTE: usize = 1000;
/// The operator who has `admin.token`. An action with no name is theirs.
pub const ADMIN: &str = "admin";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HistoryEntry {
    pub at: Timestamp,
    pub attempt: u32,
    pub event: Event,
    pub status: Option<u16>,
    pub note: Option<String>,
    #[serde(skip)]
    pub by: Option<String>,
}

/// Who made a change, unless that is [`ADMIN`], and why.
#[derive(Clone, Debug)]
pub struct Annotation {
    pub by: Option<String>,
    pub note: Option<String>,
}

#[cfg(test)]
impl Annotation {
    pub const NONE: Annotation = Annotation { by: None, note: None };
}

impl HistoryEntry {
    /// Who did it, if an operator did.
    pub fn operator(&self) -> Option<&str> {
        self.event.action().map(|_| self.by.as_deref().unwrap_or(ADMIN))
    }
}

/// The numbers are stored, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::FromRepr)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
pub enum Event {
    /// From here on the attempt may have been sent.
    Claimed = 0,
    /// The backend answered with a success.
    Completed = 1,
    /// The backend answered with an error, which means that nothing happened.
    Failed = 2,
    /// The backend's answer proves nothing. The entry's note says what judged it.
    UncertainAnswer = 3,
    /// No connection could be made.
    NotSent = 4,
    /// The gateway itself turned the request away.
    Refused = 5,
    /// The connection ended after sending.
    NoAnswer = 6,
    /// The gateway gave up listening, which says nothing about what the backend did.
    StoppedWaiting = 7,
    LeaseLapsed = 8,
    /// An earlier attempt succeeded after this one had begun.
    LateAnswerConflict = 9,
    ReconcileInconclusive = 10,
    ReconciledCompleted = 11,
    ReconciledNotRun = 12,
    ResolvedCompleted = 13,
    ResolvedNotRun = 14,
    Amended = 15,
    Reopened = 16,
    Erased = 17,
    /// The request was stored. This and those that follow occur only in the queue.
    Queued = 18,
    /// `give_up_after` passed.
    GaveUp = 19,
    /// The stored request could not be read. The entry's note says why.
    Unreadable = 20,
    /// The store lost records, which may have included a delivery.
    StoreLost = 21,
    Cancelled = 22,
    CancelledByOperator = 23,
    /// The same request was sent again under other credentials.
    Superseded = 24,
    Redelivered = 25,
}

impl Event {
    /// Whether a write that ends in this event has moved the operation to a state worth announcing.
    pub(super) fn changes_state(self) -> bool {
        !matches!(
            self,
            Event::Claimed
                | Event::Refused
                | Event::LateAnswerConflict
                | Event::ReconcileInconclusive
                | Event::Amended
                | Event::Erased
        )
    }

    /// What an operator did, as the log and events name it.
    pub(super) fn action(self) -> Option<&'static str> {
        match self {
            Event::ResolvedCompleted | Event::ResolvedNotRun => Some("resolved"),
            Event::Amended => Some("amended"),
            Event::Reopened => Some("reopened"),
            Event::Erased => Some("erased"),
            Event::CancelledByOperator => Some("cancelled"),
            Event::Redelivered => Some("redelivered"),
            _ => None,
        }
    }
}

/// A full history keeps how it began, how it stands, and a conflict, which is the only proof that an earlier attempt
/// succeeded.
pub(super) fn append(history: &mut Vec<HistoryEntry>, entry: HistoryEntry) {
    if history.len() >= MAX_ENTRIES {
        let is_conflict = history[FIRST_ENTRIES].event == Event::LateAnswerConflict;
        history.remove(FIRST_ENTRIES + usize::from(is_conflict));
    }
    history.push(entry);
}

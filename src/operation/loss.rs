//! A store that has forgotten records, and when "no record" is therefore no evidence that an operation never ran.

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;

use super::{Event, Record, Timestamp, Token};

/// How far a client's clock may be from the store's.
pub const CLOCK_ALLOWANCE: Duration = Duration::from_secs(5);

/// The latest loss of records. It stands for all earlier ones too.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    /// Whatever was written before this may be gone.
    pub noticed_at: Timestamp,
    /// The process that recorded it, which is the one that counts it.
    pub recorder: Token,
    /// The widest hold that a gateway which lived through it wants.
    pub hold: Hold,
    pub acceptance: Option<Acceptance>,
}

/// Which routes start no attempt until a loss is accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    None,
    /// All but those with `first_sent` or `on_store_error: forward`.
    UnlessExempt,
    All,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Acceptance {
    pub at: Timestamp,
    /// It stays sealed, so that a gateway without the key still observes the loss and can write it back.
    pub sealed_note: Bytes,
}

/// What one gateway can say about a loss: it came between these two times.
#[derive(Clone, Copy)]
pub struct LossReport {
    pub last_whole_at: Timestamp,
    pub noticed_at: Timestamp,
    pub reporter: Token,
    pub wanted_hold: Hold,
}

#[derive(Serialize)]
pub struct LossView {
    noticed_at: Timestamp,
    held: bool,
    accepted_at: Option<Timestamp>,
    note: Option<String>,
}

impl Hold {
    pub fn covers(self, is_exempt: bool) -> bool {
        self >= if is_exempt { Hold::All } else { Hold::UnlessExempt }
    }
}

impl Loss {
    /// The latest loss, once `report` is known. A loss that was noticed after the reporter last saw the store whole is
    /// the same one, so a late report neither moves it nor undoes its acceptance.
    pub fn reported(last: Option<&Loss>, report: LossReport) -> Loss {
        match last {
            Some(same) if same.noticed_at >= report.last_whole_at => match same.acceptance {
                Some(_) => same.clone(),
                None => Loss { hold: same.hold.max(report.wanted_hold), ..same.clone() },
            },
            _ => Loss {
                // The store may be back on a machine whose clock is behind.
                noticed_at: report.noticed_at.max(report.last_whole_at),
                recorder: report.reporter,
                hold: report.wanted_hold.max(last.map_or(Hold::None, Loss::hold_in_force)),
                acceptance: None,
            },
        }
    }

    /// The first acceptance stands.
    pub fn accepted(&self, sealed_note: &Bytes, now: Timestamp) -> Loss {
        let acceptance =
            self.acceptance.clone().or_else(|| Some(Acceptance { at: now, sealed_note: sealed_note.clone() }));
        Loss { acceptance, ..self.clone() }
    }

    /// A rollback can bring back an older entry, so whoever knows better writes it again.
    pub fn supersedes(&self, other: Option<&Loss>) -> bool {
        let rank = |loss: &Loss| (loss.noticed_at, loss.acceptance.is_some(), loss.hold);
        Some(rank(self)) > other.map(rank)
    }

    pub fn hold_in_force(&self) -> Hold {
        if self.acceptance.is_some() { Hold::None } else { self.hold }
    }

    pub fn is_holding(&self) -> bool {
        self.hold_in_force() != Hold::None
    }

    /// Whether `record` says that nothing took effect, although a later attempt may have been lost. That invites a retry,
    /// so a lookup is not shown it where a retry would not be taken at its word.
    pub fn discredits(&self, record: &Record, has_first_sent: bool) -> bool {
        (has_first_sent || self.is_holding())
            && record.is_free()
            && record.created_at <= self.noticed_at
            && !self.has_later_evidence(record)
    }

    /// A verdict, or an attempt that both began and failed after the loss. The time of the last write would not do: a
    /// refusal or a delayed outcome can be written afterwards by a gateway that knows nothing of what was lost.
    pub(super) fn has_later_evidence(&self, record: &Record) -> bool {
        let later = || record.history.iter().filter(|entry| entry.at > self.noticed_at).map(|entry| entry.event);
        later().any(|event| matches!(event, Event::ResolvedNotRun | Event::ReconciledNotRun))
            || later().skip_while(|event| *event != Event::Claimed).any(|event| event == Event::Failed)
    }

    pub fn view(&self, note: Option<String>) -> LossView {
        LossView {
            noticed_at: self.noticed_at,
            held: self.is_holding(),
            accepted_at: self.acceptance.as_ref().map(|acceptance| acceptance.at),
            note,
        }
    }
}

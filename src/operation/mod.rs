//! The record of one operation, its states, every transition between them, and its stored form.
//!
//! Nothing here does I/O or reads a clock. The ledger applies these transitions, and the stores hold the bytes.

mod answer;
mod body;
mod claim;
mod codec;
mod correction;
mod dictionary;
mod finding;
mod guard;
mod history;
mod ids;
mod line;
mod lineage;
mod loss;
mod queue;
mod record;
mod settle;
#[cfg(test)]
mod tests;
mod time;
mod verdict;
mod view;

pub use answer::Answer;
pub use claim::KeyStatus;
pub use codec::{Codec, Damaged, KeyId, Keyring, MasterKey, Salt};
pub use correction::Correction;
pub use history::{ADMIN, Annotation, Event, MAX_NOTE};
pub use ids::{Credentials, Digest, Id, Token, sha256};
pub use lineage::Precedence;
pub use loss::{Acceptance, CLOCK_ALLOWANCE, Loss, LossReport, LossView};
pub use record::{Cutoff, Intent, OpenClaim, Phase, Reason, Record, RecordPolicy, RequestSummary, State, Tag};
pub use settle::{Claimant, Outcome, Settlement};
pub use time::Timestamp;
pub use verdict::{ChangeRefused, ResolvedBy, Verdict};
pub use view::{OperatorView, StatusView};

pub use self::{
    claim::{Availability, ClaimTerms, Purpose},
    codec::StoredRequest,
    finding::{Finding, Question},
    guard::{GuardName, Holders},
    ids::QueueId,
    line::{Line, Place, Turn},
    loss::Hold,
    queue::{Canceller, FOREVER, QueueTerms, RefusalResponse, Sequel, Ticket},
};

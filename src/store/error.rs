//! A failed call to a store, and whether it may still have taken effect.

use std::sync::Arc;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct StoreError {
    pub cause: Arc<str>,
    /// False only with proof that the call changed nothing and never will.
    pub may_have_landed: bool,
    pub kind: StoreErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StoreErrorKind {
    Unavailable,
    /// A batched call met a large record, and must be made again as a large call.
    LargeRecord,
    /// A large call did not get its turn. That says nothing about the store's health.
    Busy,
    /// A Redis script's keys are in a slot that is half moved. The store deals with that itself.
    Resharding,
    /// The write's own id is free, but its `companion`'s is not.
    CompanionTaken,
}

impl StoreError {
    pub fn not_written(cause: impl AsRef<str>) -> StoreError {
        StoreError { cause: cause.as_ref().into(), may_have_landed: false, kind: StoreErrorKind::Unavailable }
    }

    pub fn in_doubt(cause: impl AsRef<str>) -> StoreError {
        StoreError { cause: cause.as_ref().into(), may_have_landed: true, kind: StoreErrorKind::Unavailable }
    }

    /// For a failure that follows a step which may have landed.
    pub(super) fn into_in_doubt(self) -> StoreError {
        StoreError { may_have_landed: true, ..self }
    }

    pub(super) fn large_record() -> StoreError {
        StoreError {
            kind: StoreErrorKind::LargeRecord,
            ..StoreError::not_written("the record is too large for a batch")
        }
    }

    pub fn bad_cursor() -> StoreError {
        StoreError::not_written("the cursor is not one that this store gave")
    }

    pub fn companion_taken() -> StoreError {
        StoreError { kind: StoreErrorKind::CompanionTaken, ..StoreError::not_written("the companion's id is taken") }
    }

    pub fn busy() -> StoreError {
        StoreError {
            kind: StoreErrorKind::Busy,
            ..StoreError::not_written("too many large records are waiting for it")
        }
    }

    pub fn timed_out() -> StoreError {
        StoreError::in_doubt("it did not answer within store.timeout")
    }
}

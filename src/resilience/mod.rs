//! What keeps a struggling backend, and the gateway itself, from being overwhelmed.
//!
//! Whatever callers compete for is a [`Shares`], and `tally.rs` has the one rule for who gives way. Every rule takes
//! time and randomness as arguments, so it is tested without sleeping.

mod backoff;
mod boxed;
mod breaker;
mod budget;
mod caller_id;
mod callers;
mod capacity;
mod caution;
#[cfg(test)]
mod fairness_tests;
mod pace;
mod rate;
mod run_to_end;
mod shares;
mod tally;
#[cfg(test)]
mod tests;

pub use backoff::{Backoff, pause_after, retry_after};
pub use boxed::boxed;
pub use breaker::{Breaker, BreakerPermit, BreakerState, Requester, TryResult};
pub use budget::{Budget, SpentRetry};
pub use caller_id::{CallerId, HASHER};
pub use callers::{CallerLimiter, CallerPermit};
pub use capacity::{Capacity, Refusal};
pub use caution::{Caution, DeliveryEnd};
pub use pace::{Pace, STALLED_AFTER};
pub use rate::RateLimiter;
pub use run_to_end::run_to_end;
pub use shares::{Holder, Holding, HoldingKind, SMALL_BODY, Shares, Usage, attach};

//! The caller guard of a completed operation, and how long it must still live.

use std::{sync::Arc, time::Duration};

use crate::operation::{Id, Intent, Token};

pub struct CompletedGuard {
    pub id: Id,
    pub version: Token,
    pub operation: Id,
    pub intent: Arc<Intent>,
    pub lifetime: Duration,
}

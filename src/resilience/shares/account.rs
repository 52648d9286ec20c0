//! Whether there is room. Among bodies a response comes first, because it cannot be asked for again.

/// No more than a connection's own buffers.
pub const SMALL_BODY: usize = 16 << 10;
/// What answers may take even when others have filled the limit.
pub const ANSWERS_RESERVE: usize = 32 << 20;
/// Large uploads and replays leave one part in this many to small ones.
const SMALL_SHARE: usize = 16;
/// Answers leave one part in this many, since each also keeps a backend connection and its buffers in use.
const ANSWERS_MARGIN: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HoldingKind {
    /// A place or a turn. The other kinds are bytes.
    Place,
    /// The backend's answer to an operation, until it is stored and sent.
    Answer,
    /// A request or a replay, which its client can send or ask for again.
    Repeatable,
    /// An answer or a replay that a client has yet to take. It needs no room of its own, but keeps theirs in use.
    Unread,
}

#[derive(Debug, Default)]
pub struct Account {
    pub limit: usize,
    pub held: usize,
    /// The part of `held` that is answers.
    pub answers: usize,
}

impl Account {
    /// Whether a holding of `from` may become `to`. `is_behind` tells whether one that waits has a better right.
    pub fn allows(&self, kind: HoldingKind, from: usize, to: usize, is_behind: impl FnOnce() -> bool) -> bool {
        let more = to.saturating_sub(from);
        let fits = |limit: usize| self.held.saturating_add(more) <= limit;
        let (reserve, for_answers) = (self.limit.min(ANSWERS_RESERVE), self.limit - self.limit / ANSWERS_MARGIN);
        match kind {
            _ if more == 0 => true,
            HoldingKind::Unread => true,
            HoldingKind::Place => fits(self.limit),
            HoldingKind::Answer if to <= SMALL_BODY || self.answers.saturating_add(more) <= reserve => true,
            HoldingKind::Answer if self.answers > from && self.answers.saturating_add(more) > for_answers => false,
            HoldingKind::Repeatable if to <= SMALL_BODY => fits(self.limit.saturating_add(self.answers.min(reserve))),
            HoldingKind::Repeatable if self.held > from => fits(self.limit - self.limit / SMALL_SHARE) && !is_behind(),
            HoldingKind::Answer | HoldingKind::Repeatable => fits(self.limit) && !is_behind(),
        }
    }

    pub fn resize(&mut self, kind: HoldingKind, from: usize, to: usize) {
        if kind != HoldingKind::Unread {
            self.held = self.held - from + to;
        }
        if kind == HoldingKind::Answer {
            self.answers = self.answers - from + to;
        }
    }
}

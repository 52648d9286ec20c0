mod codec;
mod corrections;
mod format2;
mod lineage;
mod lines;
mod queue;
mod queue_walks;
mod transitions;
mod walks;

use std::time::Duration;

use super::*;
use crate::testing::{LEASE, POLICY, codec, intent};

const ID: Id = Id([7; 16]);
const FIRST: Token = Token(1);
const SECOND: Token = Token(2);
const OPERATOR: ResolvedBy = ResolvedBy::Operator(Annotation::NONE);

fn at(seconds: u64) -> Timestamp {
    Timestamp(1_800_000_000_000) + Duration::from_secs(seconds)
}

fn claimed() -> Record {
    Record::claim(None, intent(1, 1), FIRST, POLICY, LEASE, at(0))
}

fn attempt(holder: Token, sent: u32) -> Claimant {
    Claimant { sent, ..Claimant::new(holder, intent(1, 1), POLICY, None, Timestamp(0)) }
}

impl Record {
    #[track_caller]
    fn after(&self, attempt: Claimant, outcome: Outcome) -> Record {
        match self.settle(&attempt, &outcome, self.updated_at + Duration::from_secs(1)) {
            Settlement::Settled(record) => record,
            other => panic!("{outcome:?} gave {other:?}"),
        }
    }

    fn claimed_again(&self) -> Record {
        Record::claim(Some(self), intent(1, 1), SECOND, POLICY, LEASE, self.updated_at)
    }

    fn freed(&self) -> Record {
        self.resolved(self.attempts, &Verdict::NotRun, &OPERATOR, self.updated_at).unwrap()
    }

    fn events(&self) -> Vec<(u32, Event)> {
        self.history.iter().map(|entry| (entry.attempt, entry.event)).collect()
    }
}

//! A record's head: all of it but the answer's body. Both formats lay it out alike.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    headers,
    wire::{Reader, Writer},
};
use crate::operation::{
    Answer, Credentials, Event, Intent, OpenClaim, Phase, Reason, Record, RecordPolicy, RequestSummary, State,
    Timestamp, Token,
    body::StoredBody,
    history::{HistoryEntry, MAX_ENTRIES},
};

const IN_PROGRESS: u8 = 0;
const UNKNOWN: u8 = 1;
const COMPLETED: u8 = 2;
const COMPLETED_WITHOUT_ANSWER: u8 = 3;
const FAILED: u8 = 4;
const REJECTED: u8 = 5;
const ACCEPTING: u8 = 6;
const QUEUED: u8 = 7;
const CANCELLED: u8 = 8;

impl Record {
    pub(super) fn body(&self) -> Option<&StoredBody> {
        self.answer().or(self.refusal().map(|(_, answer)| answer)).map(|answer| &answer.body)
    }

    pub(super) fn write_head(&self, out: &mut Writer) {
        write_intent(out, &self.intent);
        out.number(u64::from(self.attempts) << 1 | u64::from(self.counts_as_retry));
        out.number(self.created_at.0);
        out.moment(self.updated_at, self.created_at);
        out.moment(self.expires_at, self.created_at);
        out.list(&self.history, |out, entry| {
            out.moment(entry.at, self.created_at);
            out.number(entry.attempt.into());
            out.byte(entry.event as u8);
            out.status(entry.status);
            out.text(entry.note.as_deref().unwrap_or_default());
        });
        write_state(out, &self.state);
    }

    /// `whole` is the buffer that `head` reads.
    pub(super) fn read_head(head: &mut Reader, whole: &Bytes, body: StoredBody) -> Option<Record> {
        let intent = Arc::new(read_intent(head)?);
        let tally = head.number()?;
        let created_at = Timestamp(head.number()?);
        let record = Record {
            intent,
            attempts: (tally >> 1).try_into().ok()?,
            counts_as_retry: tally & 1 == 1,
            created_at,
            updated_at: head.moment(created_at)?,
            expires_at: head.moment(created_at)?,
            history: head
                .list(|head| {
                    Some(HistoryEntry {
                        at: head.moment(created_at)?,
                        attempt: head.number()?.try_into().ok()?,
                        event: Event::from_repr(head.byte()?)?,
                        status: head.status()?,
                        note: Some(head.text()?).filter(|note| !note.is_empty()),
                        by: None,
                    })
                })
                .filter(|history| history.len() <= MAX_ENTRIES)?,
            state: read_state(head, whole, body)?,
            cutoff: None,
            ticket: None,
        };
        // A withdrawn record is stored as a rejected one that expired at once.
        let is_withdrawn = record.phase() == Phase::Rejected && record.expires_at == record.updated_at;
        Some(if is_withdrawn { Record { state: State::Withdrawn, ..record } } else { record })
    }
}

fn write_intent(out: &mut Writer, Intent { fingerprint, credentials, summary }: &Intent) {
    out.raw(fingerprint);
    out.raw(&credentials.wide.or(credentials.narrow).unwrap_or_default());
    out.list(&summary.key, |out, part| out.text(part));
    for text in [&summary.route, &summary.host, summary.method.as_str(), &summary.path] {
        out.text(text);
    }
    for values in [&summary.labels, &summary.probe_values] {
        out.list(values, |out, (selector, value)| {
            out.text(selector);
            out.text(value);
        });
    }
}

fn read_intent(head: &mut Reader) -> Option<Intent> {
    let pair = |head: &mut Reader| Some((head.text()?, head.text()?));
    Some(Intent {
        fingerprint: head.array()?,
        credentials: Credentials { narrow: Some(head.array()?), wide: None },
        summary: RequestSummary {
            key: head.list(Reader::text)?,
            route: head.text()?,
            host: head.text()?,
            method: http::Method::from_bytes(head.bytes()?).ok()?,
            path: head.text()?,
            labels: head.list(pair)?,
            probe_values: head.list(pair)?,
        },
    })
}

fn write_state(out: &mut Writer, state: &State) {
    match state {
        State::Running { claim, lease_until } => {
            out.byte(IN_PROGRESS);
            write_claim(out, claim);
            out.number(lease_until.0);
        }
        State::Unknown { claim, reason, ask_at } => {
            out.byte(UNKNOWN);
            write_claim(out, claim);
            out.byte(*reason as u8);
            out.optional(ask_at.map(|at| at.0));
        }
        State::Completed { status, answer: Some(answer) } => {
            out.byte(COMPLETED);
            out.status(*status);
            write_answer(out, answer);
        }
        State::Completed { status, answer: None } => {
            out.byte(COMPLETED_WITHOUT_ANSWER);
            out.status(*status);
        }
        State::Accepting { holder, until } => {
            out.byte(ACCEPTING);
            out.raw(&holder.0.to_be_bytes());
            out.number(until.0);
        }
        State::Queued => out.byte(QUEUED),
        State::Cancelled => out.byte(CANCELLED),
        State::Failed => out.byte(FAILED),
        State::Rejected { reason } => out.raw(&[REJECTED, *reason as u8]),
        State::Withdrawn => out.raw(&[REJECTED, Reason::StoreUnavailable as u8]),
    }
}

fn read_state(head: &mut Reader, whole: &Bytes, body: StoredBody) -> Option<State> {
    Some(match head.byte()? {
        IN_PROGRESS => State::Running { claim: read_claim(head)?, lease_until: Timestamp(head.number()?) },
        UNKNOWN => State::Unknown {
            claim: read_claim(head)?,
            reason: Reason::from_repr(head.byte()?)?,
            ask_at: head.optional()?.map(Timestamp),
        },
        COMPLETED => State::Completed { status: head.status()?, answer: Some(read_answer(head, whole, body)?) },
        COMPLETED_WITHOUT_ANSWER => State::Completed { status: head.status()?, answer: None },
        ACCEPTING => {
            State::Accepting { holder: Token(u64::from_be_bytes(head.array()?)), until: Timestamp(head.number()?) }
        }
        QUEUED => State::Queued,
        CANCELLED => State::Cancelled,
        FAILED => State::Failed,
        REJECTED => State::Rejected { reason: Reason::from_repr(head.byte()?)? },
        _ => return None,
    })
}

fn write_claim(out: &mut Writer, OpenClaim { holder, policy, claimed_at, doubt }: &OpenClaim) {
    out.raw(&holder.0.to_be_bytes());
    write_policy(out, policy);
    out.number(claimed_at.0);
    out.byte(doubt.map_or(0, |reason| reason as u8));
}

fn read_claim(head: &mut Reader) -> Option<OpenClaim> {
    Some(OpenClaim {
        holder: Token(u64::from_be_bytes(head.array()?)),
        policy: read_policy(head)?,
        claimed_at: Timestamp(head.number()?),
        doubt: match head.byte()? {
            0 => None,
            reason => Some(Reason::from_repr(reason)?),
        },
    })
}

pub fn write_policy(out: &mut Writer, policy: &RecordPolicy) {
    for duration in [policy.retention, policy.unknown_retention, policy.max_duration] {
        out.number(duration.as_millis() as u64);
    }
    out.optional(policy.reconcile_after.map(|after| after.as_millis() as u64));
}

pub fn read_policy(head: &mut Reader) -> Option<RecordPolicy> {
    let millis = std::time::Duration::from_millis;
    Some(RecordPolicy {
        retention: millis(head.number()?),
        unknown_retention: millis(head.number()?),
        max_duration: millis(head.number()?),
        reconcile_after: head.optional()?.map(millis),
    })
}

/// All but its body.
pub fn write_answer(out: &mut Writer, answer: &Answer) {
    out.raw(&answer.sha256);
    out.list(&answer.headers, headers::write);
}

pub fn read_answer(head: &mut Reader, whole: &Bytes, body: StoredBody) -> Option<Answer> {
    Some(Answer { sha256: head.array()?, headers: head.list(|head| headers::read(head, whole))?, body })
}

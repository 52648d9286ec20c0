//! A record's ticket. A refusal's body takes the place of an answer's.

use std::time::Duration;

use bytes::Bytes;

use super::{
    head::{read_answer, read_policy, write_answer, write_policy},
    wire::{Reader, Writer},
};
use crate::operation::{
    GuardName, Id, QueueId, QueueTerms, RefusalResponse, Ticket, Timestamp, Token, body::StoredBody,
};

pub fn write(out: &mut Writer, ticket: &Ticket) {
    let QueueTerms { queue, line, guards, size, give_up_after, reruns_unknown } = &ticket.terms;
    out.raw(&ticket.number.0.to_be_bytes());
    out.raw(&queue.0);
    out.list(line.as_slice(), |out, line| out.raw(&line.0));
    out.list(guards, |out, guard| {
        out.raw(&guard.id.0);
        out.byte(guard.is_person.into());
    });
    out.number(*size as u64);
    out.optional(give_up_after.map(|after| after.as_millis() as u64));
    out.byte((*reruns_unknown).into());
    write_policy(out, &ticket.policy);
    out.number(ticket.accepted_at.0);
    out.optional(ticket.due_at.map(|at| at.0));
    out.number(ticket.deliveries.into());
    out.byte(ticket.has_place.into());
    out.optional(ticket.last_loss.map(|at| at.0));
    out.list(ticket.refusal.as_slice(), |out, refusal| {
        out.status(Some(refusal.status));
        out.list(refusal.answer.as_slice(), write_answer);
    });
}

/// `whole` is the buffer that `fields` reads. A refusal's body is left empty, since it comes after all the fields.
pub fn read(fields: &mut Reader, whole: &Bytes) -> Option<Ticket> {
    let read_refusal = |fields: &mut Reader| {
        let read_answer = |fields: &mut Reader| read_answer(fields, whole, StoredBody::Plain(Bytes::new()));
        Some(RefusalResponse { status: fields.status()??, answer: fields.list(read_answer)?.pop() })
    };
    Some(Ticket {
        number: Token(u64::from_be_bytes(fields.array()?)),
        terms: QueueTerms {
            queue: QueueId(fields.array()?),
            line: fields.list(|fields| fields.array().map(Id))?.pop(),
            guards: fields
                .list(|fields| Some(GuardName { id: Id(fields.array()?), is_person: fields.byte()? != 0 }))?,
            size: fields.number()?.try_into().ok()?,
            give_up_after: fields.optional()?.map(Duration::from_millis),
            reruns_unknown: fields.byte()? != 0,
        },
        policy: read_policy(fields)?,
        accepted_at: Timestamp(fields.number()?),
        due_at: fields.optional()?.map(Timestamp),
        deliveries: fields.number()?.try_into().ok()?,
        has_place: fields.byte()? != 0,
        last_loss: fields.optional()?.map(Timestamp),
        refusal: fields.list(read_refusal)?.pop(),
    })
}

//! What to do about an entry of a queue's `Ready` list. Several gateways may find the same one: the claim decides.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use super::{Queue, queue_listing};
use crate::{
    ledger::{
        EntryKind, LedgerError,
        entries::{Decode, Seen, Versioned, blank},
    },
    operation::{Codec, Damaged, Id, Line, Place, QueueId, Record, Turn},
    store::{QueueList, QueueListing, Relisting, Write},
};

/// A record that is not due was probably taken a moment ago by another gateway. After this long, the list is wrong.
const STALE_AFTER: Duration = Duration::from_secs(60);

pub enum Next {
    /// This operation may be claimed for delivery.
    Deliver(Id, Arc<Record>),
    /// The list has changed, so there may be more to do.
    Progress,
    Nothing,
}

#[derive(Clone)]
enum Listed {
    Line(Line),
    Record(Arc<Record>),
    Blank,
}

impl Decode for Listed {
    fn decode(codec: &Codec, id: Id, bytes: &Bytes) -> Result<Listed, Damaged> {
        match EntryKind::of(bytes) {
            Some(EntryKind::Line) => Line::decode(codec, id, bytes).map(Listed::Line),
            Some(EntryKind::Scratch) => Ok(Listed::Blank),
            _ => Decode::decode(codec, id, bytes).map(Listed::Record),
        }
    }
}

impl Queue {
    pub async fn next(&self, queue: QueueId, id: Id) -> Result<Next, LedgerError> {
        let entries = &self.records.entries;
        let Some(Versioned { version, value }) = entries.get(id).await?.stored else {
            let relisting = Relisting::between(Some(QueueListing::anywhere_in(queue)), None);
            entries.store.write(Write { relisting, ..Write::insert(blank(id, Duration::ZERO)) }).await?;
            return Ok(Next::Nothing);
        };
        match value {
            Listed::Line(line) => self.next_in_line(Seen::guess(id, Some(Versioned { version, value: line }))).await,
            Listed::Record(record) => self.next_alone(queue, id, Versioned { version, value: record }).await,
            Listed::Blank => Ok(Next::Nothing),
        }
    }

    async fn next_in_line(&self, seen: Seen<Line>) -> Result<Next, LedgerError> {
        let Some(line) = seen.value().filter(|line| !line.is_empty()) else { return Ok(Next::Nothing) };
        if let Some(head) = line.head {
            let record = self.records.read_stored(head.operation).await?;
            match (head.turn(record.as_deref(), self.records.entries.now()), record) {
                (Turn::Now, Some(record)) => return Ok(Next::Deliver(head.operation, record)),
                (Turn::NotBefore(at), _) => return self.lines.sleep(seen, at).await.map(|()| Next::Nothing),
                (Turn::Over, _) => {}
                _ => return Ok(Next::Nothing),
            }
        }
        self.lines.advance(seen).await.map(|()| Next::Progress)
    }

    async fn next_alone(&self, queue: QueueId, id: Id, stored: Versioned<Arc<Record>>) -> Result<Next, LedgerError> {
        let (record, now) = (&stored.value, self.records.entries.now());
        let ready_at = queue_listing(record).filter(|it| it.queue == queue).and_then(|it| it.get(QueueList::Ready));
        let Some((ticket, ready_at)) = record.open_ticket().zip(ready_at) else {
            if now.since(record.updated_at) > STALE_AFTER {
                self.records.write_unchanged(id, &stored, Some(queue)).await?;
            }
            return Ok(Next::Nothing);
        };
        let Some(line) = ticket.line_to_join() else {
            return Ok(if ready_at <= now { Next::Deliver(id, stored.value) } else { Next::Nothing });
        };
        // If its old place is still there, it is delivered from that one, and the new one is passed over.
        self.lines.join(line, queue, Place { operation: id, ticket: ticket.number }).await?;
        self.records.apply(id, |record, _| record.placed(ticket)).await?;
        self.lines.wake(line, queue).await?;
        Ok(Next::Progress)
    }
}

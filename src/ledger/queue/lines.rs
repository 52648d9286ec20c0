//! A line's entries. They hold only ids, so they are never encrypted.
//!
//! ```text
//! a line:  0x86 | version (8) | queue (8) | first and end of the numbers behind (8 each) | look_at (8) | its head, if any
//! a place: 0x87 | version (8) | operation (16) | ticket (8)
//! ```
//!
//! A place is written and deleted in the same atomic step as its line.

use std::{collections::BTreeMap, future::ready, sync::Arc, time::Duration};

use bytes::{Buf, BufMut, Bytes};
use futures_util::future::join_all;
use tokio::time::timeout;

use crate::{
    ledger::{
        EntryKind, LedgerError,
        entries::{Decode, Entries, Seen, blank, fresh_token},
    },
    operation::{Codec, Damaged, FOREVER, Id, Line, Place, QueueId, Timestamp, Token},
    store::{BatchItem, BatchResult, Batcher, Entry, QueueList, QueueListing, Relisting, StoreError, Write},
};

/// A write that expects a version also lands where there is no entry, so an empty line stays to refuse delayed ones.
const EMPTY_LINE_TTL: Duration = Duration::from_secs(600);

pub struct Lines {
    entries: Arc<Entries>,
    /// Requests that come to one line together share a write, rather than race for it.
    arrivals: Batcher<Arrival, ()>,
}

struct Arrival {
    line: Id,
    queue: QueueId,
    /// `None` only wakes the line.
    place: Option<Place>,
}

impl BatchItem for Arrival {}

impl Lines {
    pub fn new(entries: &Arc<Entries>) -> Lines {
        let own = entries.clone();
        Lines { entries: entries.clone(), arrivals: Batcher::new(1, move |all| write_arrivals(own.clone(), all)) }
    }

    pub async fn join(&self, line: Id, queue: QueueId, place: Place) -> Result<(), StoreError> {
        self.arrive(Arrival { line, queue, place: Some(place) }).await
    }

    /// Has its head looked at now. The line gets a new version, so whoever is about to put it to sleep fails to.
    pub async fn wake(&self, line: Id, queue: QueueId) -> Result<(), StoreError> {
        self.arrive(Arrival { line, queue, place: None }).await
    }

    async fn arrive(&self, arrival: Arrival) -> Result<(), StoreError> {
        let written = timeout(self.entries.store.timeout * 3, self.arrivals.call(arrival));
        written.await.unwrap_or_else(|_| Err(StoreError::timed_out()))
    }

    /// Only if the line is still as it was `seen`.
    pub async fn sleep(&self, mut seen: Seen<Line>, look_at: Timestamp) -> Result<(), LedgerError> {
        let version = seen.stored.as_ref().map(|it| it.version);
        let postpone = |seen: &Seen<Line>| {
            let unchanged = seen.stored.as_ref().filter(|it| Some(it.version) == version);
            ready(Ok((unchanged.map(|it| replacement(seen, Line { look_at, ..it.value.clone() }, Vec::new())), ())))
        };
        self.entries.update(&mut seen, postpone).await
    }

    /// Moves past the head that was `seen`, unless someone else has.
    pub async fn advance(&self, mut seen: Seen<Line>) -> Result<(), LedgerError> {
        let Some(passed) = seen.value().cloned() else { return Ok(()) };
        let first = passed.behind.start;
        let (next_id, entries) = (seen.id.of_place(first), &self.entries);
        // It is read once, so that those who join cannot keep the line from moving.
        let mut next = None;
        if !passed.behind.is_empty() {
            next = entries.get::<Bytes>(next_id).await?.value().and_then(|it| read_place(EntryKind::Place.fields(it)?));
        }
        let shape = |line: &Line| (line.head, line.behind.start, line.behind.is_empty());
        let advance = |seen: &Seen<Line>| {
            let advanced =
                seen.value().filter(|line| shape(line) == shape(&passed)).map(|it| it.advanced(next, entries.now()));
            let deleted = Vec::from_iter(next.map(|_| blank(next_id, Duration::ZERO)));
            ready(Ok((advanced.map(|line| replacement(seen, line, deleted)), ())))
        };
        entries.update(&mut seen, advance).await
    }
}

async fn write_arrivals(entries: Arc<Entries>, arrivals: Vec<Arrival>) -> BatchResult<()> {
    let mut by_line = BTreeMap::<Id, Vec<&Arrival>>::new();
    arrivals.iter().for_each(|arrival| by_line.entry(arrival.line).or_default().push(arrival));
    let results = join_all(by_line.iter().map(|(id, arrivals)| write_line(&entries, *id, arrivals))).await;
    let results = BTreeMap::from_iter(by_line.keys().zip(results));
    Ok(arrivals.iter().map(|arrival| results[&arrival.line].clone()).collect())
}

async fn write_line(entries: &Entries, id: Id, arrivals: &[&Arrival]) -> Result<(), StoreError> {
    let take_in = |seen: &Seen<Line>| {
        let (now, mut places) = (entries.now(), Vec::new());
        let mut line =
            seen.value().cloned().unwrap_or_else(|| Line::new(arrivals[0].queue, fastrand::u64(..1 << 63), now));
        for arrival in arrivals {
            match arrival.place {
                Some(place) => {
                    places.extend(line.join(place, now).map(|number| place_entry(id.of_place(number), place)))
                }
                None => line.look_at = line.look_at.min(now),
            }
        }
        ready(Ok((Some(replacement(seen, line, places)), ())))
    };
    entries.update(&mut Seen::guess(id, None), take_in).await.map_err(|error| match error {
        LedgerError::Store(error) => error,
        damaged => StoreError::not_written(damaged.to_string()),
    })
}

fn replacement(seen: &Seen<Line>, line: Line, places: Vec<Entry>) -> (Line, Write) {
    let mut bytes = EntryKind::Line.header(fresh_token());
    bytes.extend(line.queue.0);
    [line.behind.start, line.behind.end, line.look_at.0].into_iter().for_each(|number| bytes.put_u64(number));
    line.head.into_iter().for_each(|head| write_place(&mut bytes, head));
    let entry = Entry::unlisted(seen.id, bytes, if line.is_empty() { EMPTY_LINE_TTL } else { FOREVER });
    let relisting = Relisting::between(seen.value().and_then(line_listing), line_listing(&line));
    (line, Write { attachments: places, relisting, ..Write::insert(entry) })
}

pub fn line_listing(line: &Line) -> Option<QueueListing> {
    (!line.is_empty()).then(|| QueueListing::nowhere_in(line.queue).with(QueueList::Ready, Some(line.look_at)))
}

pub fn read_line(bytes: &[u8]) -> Option<Line> {
    let (queue, mut fields) = EntryKind::Line.fields(bytes)?.split_first_chunk()?;
    let mut number = || fields.try_get_u64().ok();
    let (behind, look_at) = (number()?..number()?, Timestamp(number()?));
    let head = if fields.is_empty() { None } else { Some(read_place(fields)?) };
    (behind.start <= behind.end && behind.end < u64::MAX / 4 * 3).then_some(Line {
        queue: QueueId(*queue),
        head,
        behind,
        look_at,
    })
}

impl Decode for Line {
    fn decode(_: &Codec, _: Id, bytes: &Bytes) -> Result<Line, Damaged> {
        read_line(bytes).ok_or(Damaged::Corrupt)
    }
}

fn place_entry(id: Id, place: Place) -> Entry {
    let mut bytes = EntryKind::Place.header(fresh_token());
    write_place(&mut bytes, place);
    Entry::unlisted(id, bytes, FOREVER)
}

fn write_place(bytes: &mut Vec<u8>, place: Place) {
    bytes.extend(place.operation.0);
    bytes.put_u64(place.ticket.0);
}

fn read_place(fields: &[u8]) -> Option<Place> {
    let (operation, ticket) = fields.split_first_chunk()?;
    Some(Place { operation: Id(*operation), ticket: Token(u64::from_be_bytes(ticket.try_into().ok()?)) })
}

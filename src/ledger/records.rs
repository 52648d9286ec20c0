//! Operations' records: reading them, and applying a transition to one.

use std::{future::ready, sync::Arc, time::Duration};

use bytes::Bytes;

use super::{
    LedgerError,
    cache::ReplayCache,
    entries::{Decode, Entries, Seen, Versioned, blank, fresh_token},
    losses::Losses,
    outbox::Outbox,
    queue::{LocalQueues, queue_listing},
    waiters::Waiters,
};
use crate::{
    operation::{Codec, Damaged, FOREVER, Id, Phase, QueueId, Record, State, Ticket, Timestamp, Token},
    resilience::Shares,
    store::{Cache, Entry, Index, IndexTimes, QueueListing, Relisting, StoreError, Swap, Write},
    telemetry::metric,
};

/// The store keeps an unsettled operation this much longer than its retention, so that a gateway sees it expire.
const EXPIRY_NOTICE: Duration = Duration::from_hours(24);
/// A withdrawn record stays this long, unseen, so that a delayed copy of its claim cannot land.
const WITHDRAWN_TTL: Duration = Duration::from_secs(10);

pub struct Records {
    pub(super) entries: Arc<Entries>,
    pub(super) cache: Option<ReplayCache>,
    outbox: Arc<Outbox>,
    pub(super) losses: Arc<Losses>,
    pub(super) queues: LocalQueues,
    pub(super) waiters: Waiters,
    /// Encoding copies an answer, outside `max_buffered`. So only a few large ones are encoded at a time.
    pub(super) large_outcomes: Arc<Shares>,
}

pub type SeenRecord = Seen<Arc<Record>>;

impl Decode for Arc<Record> {
    fn decode(codec: &Codec, id: Id, bytes: &Bytes) -> Result<Arc<Record>, Damaged> {
        codec.decode(id, bytes).map(|(_, record)| Arc::new(record))
    }
}

impl Records {
    pub(super) fn new(
        entries: &Arc<Entries>,
        outbox: &Arc<Outbox>,
        losses: &Arc<Losses>,
        cache: Option<Arc<dyn Cache>>,
    ) -> Records {
        Records {
            entries: entries.clone(),
            cache: cache.map(|cache| ReplayCache::new(cache, entries.store.timeout)),
            outbox: outbox.clone(),
            losses: losses.clone(),
            queues: LocalQueues::default(),
            waiters: Waiters::default(),
            large_outcomes: Shares::new(entries.store.max_large_calls()),
        }
    }

    pub async fn read(&self, id: Id) -> Result<Option<Arc<Record>>, LedgerError> {
        match self.cached(id).await {
            Some(completed) => Ok(Some(completed)),
            None => self.read_stored(id).await,
        }
    }

    pub(super) async fn cached(&self, id: Id) -> Option<Arc<Record>> {
        self.cache.as_ref()?.get(id, &self.entries).await
    }

    /// An update that changes nothing, since reading is what writes a lapse.
    pub(super) async fn read_stored(&self, id: Id) -> Result<Option<Arc<Record>>, LedgerError> {
        Ok(self.update(id, |_, _| Err(())).await?.map(|(record, _)| record))
    }

    /// Reads a record and applies `transition`. It gives the record as it then stands, and whether the transition
    /// refused. `None` if there is no such operation.
    pub async fn update<E>(
        &self,
        id: Id,
        transition: impl Fn(&Record, Timestamp) -> Result<Record, E>,
    ) -> Result<Option<(Arc<Record>, Result<(), E>)>, LedgerError> {
        let (mut seen, version) = (self.entries.get(id).await?, fresh_token());
        let decide = |seen: &SeenRecord, now| match seen
            .value()
            .filter(|record| !record.is_withdrawn())
            .map(|record| transition(record, now))
        {
            Some(Ok(next)) => (Some(self.replacement(seen, version, next)), Some(Ok(()))),
            refused => (None, refused.map(|refused| refused.map(drop))),
        };
        let told = self.change(&mut seen, decide).await?;
        Ok(seen.value().cloned().zip(told))
    }

    /// [`Entries::update`] for a record, starting from `seen`.
    ///
    /// A lapse is written before anyone is told of it. So a holder whose renewal succeeds knows that no one has seen
    /// its operation as unknown, and that it is still safe to send.
    pub(super) async fn change<T>(
        &self,
        seen: &mut SeenRecord,
        mut decide: impl FnMut(&SeenRecord, Timestamp) -> (Option<(Arc<Record>, Write)>, T),
    ) -> Result<T, LedgerError> {
        loop {
            let mut before = None;
            let age_or_decide = |seen: &SeenRecord| {
                before = seen.value().cloned();
                ready(Ok(match seen.value().zip(seen.read_at).and_then(|(record, at)| self.aged(record, at)) {
                    Some(aged) => (Some(self.replacement(seen, fresh_token(), aged)), None),
                    None => {
                        let (next, told) = decide(seen, self.entries.now());
                        (next, Some(told))
                    }
                }))
            };
            let told = self.entries.update(seen, age_or_decide).await?;
            if let Some((before, after)) = before.as_ref().zip(seen.value()).filter(|(old, new)| !Arc::ptr_eq(old, new))
            {
                self.queues.notice(seen.id, before, after, seen.asked_at);
                if told.is_none() && after.is_withdrawn() && !before.is_being_accepted() {
                    report_expired(seen.id, Some(&after.intent.summary.route));
                }
            }
            if let Some(told) = told {
                self.publish(seen);
                return Ok(told);
            }
        }
    }

    pub(super) fn aged(&self, record: &Record, now: Timestamp) -> Option<Record> {
        record.aged(record.ticket.as_ref().and_then(|_| self.losses.last()).as_deref(), now)
    }

    /// Applies a transition that has nothing to say when it does not apply.
    pub async fn apply(
        &self,
        id: Id,
        transition: impl Fn(&Record, Timestamp) -> Option<Record>,
    ) -> Result<(), LedgerError> {
        self.update(id, |record, now| transition(record, now).ok_or(())).await.map(drop)
    }

    /// `record` in place of what is `seen`, with its events and its changes to the indexes.
    pub(super) fn replacement(&self, seen: &SeenRecord, version: Token, record: Record) -> (Arc<Record>, Write) {
        let (id, old) = (seen.id, seen.value().map(|old| &**old));
        let mut write = Write {
            old_indexes: old.map(index_times).unwrap_or_default(),
            relisting: Relisting::between(old.and_then(queue_listing), queue_listing(&record)),
            ..Write::insert(self.entry(id, version, &record))
        };
        if old.is_none_or(|old| record.is_news_after(old)) {
            write.attachments = self.outbox.events_for(id, version, &record);
        }
        if old.is_some_and(|old| old.ticket.is_some()) && record.ticket.is_none() {
            write.attachments.push(blank(id.of_request(), Duration::ZERO));
        }
        // Its holder may only be paused, and its acceptance would land where there is no record.
        if old.is_some_and(Record::is_being_accepted) && record.is_free() {
            write.entry.ttl = write.entry.ttl.max(EXPIRY_NOTICE);
        }
        (Arc::new(record), write)
    }

    /// Writes a record again as it is, which repairs its indexes and waits for replicas. The version stays, so no other
    /// writer notices. False if it has been replaced meanwhile.
    pub(super) async fn write_unchanged(
        &self,
        id: Id,
        stored: &Versioned<Arc<Record>>,
        left_in: Option<QueueId>,
    ) -> Result<bool, StoreError> {
        let entry = self.entry(id, stored.version, &stored.value);
        let relisting = Relisting::between(left_in.map(QueueListing::anywhere_in), queue_listing(&stored.value));
        let write =
            Write { expected: Some(stored.version), old_indexes: IndexTimes::ANY, relisting, ..Write::insert(entry) };
        Ok(self.entries.store.write(write).await?.value == Swap::Written)
    }

    pub(super) fn entry(&self, id: Id, version: Token, record: &Record) -> Entry {
        let left = record.expires_at.since(self.entries.now());
        let ttl = match record.state {
            State::Withdrawn => WITHDRAWN_TTL,
            // A request never outlives its record.
            _ if record.ticket.is_some() => FOREVER,
            State::Running { .. } | State::Unknown { .. } | State::Accepting { .. } => left + EXPIRY_NOTICE,
            _ => left,
        };
        Entry { id, bytes: self.entries.codec.get().encode(id, version, record), ttl, listing: index_times(record) }
    }

    /// Tells the cache, and the waiters on this gateway, of a record that is no longer pending.
    fn publish(&self, Seen { id, stored, asked_at, .. }: &SeenRecord) {
        let Some(Versioned { version, value: record }) = stored else { return };
        if !record.is_pending() {
            self.waiters.wake(*id, Some(record.clone()));
        }
        if let (Some(cache), Some(asked_at), Phase::Completed) = (&self.cache, asked_at, record.phase()) {
            cache.fill(*id, &self.entries, *asked_at, || self.entry(*id, *version, record));
        }
    }
}

/// An unknown operation falls due for its probe, or else when it expires.
pub fn index_times(record: &Record) -> IndexTimes {
    match record.state {
        State::Running { lease_until, .. } => IndexTimes::default().with(Index::Leases, lease_until),
        State::Unknown { ask_at, .. } => {
            let due_at = ask_at.map_or(record.expires_at, |ask_at| ask_at.min(record.expires_at));
            IndexTimes::default().with(Index::Unknown, record.updated_at).with(Index::Due, due_at)
        }
        State::Accepting { until, .. } => IndexTimes::default().with(Index::Leases, until),
        State::Queued if let Some(at) = record.open_ticket().and_then(Ticket::give_up_at) => {
            IndexTimes::default().with(Index::Due, at)
        }
        State::Failed if record.is_undelivered() => IndexTimes::default().with(Index::Due, record.expires_at),
        _ => IndexTimes::default(),
    }
}

/// The route is not known if the store dropped the record before a gateway saw it expire.
pub(super) fn report_expired(id: Id, route: Option<&str>) {
    metrics::counter!(metric::EXPIRED_UNKNOWN).increment(1);
    tracing::error!(%id, route, "an unknown operation has expired unresolved, so a retry of it would run again");
}

//! One pass over the source. Each entry is a compare-and-swap of its own, so a pass can stop anywhere.

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, future::try_join_all, stream};
use tokio::time::sleep;

use super::{
    choice::{is_open, precedence},
    queue::{Handover, is_queue_part},
};
use crate::{
    config::StoreSettings,
    ledger::{
        EntryKind, LedgerError,
        entries::{Entries, Seen, blank, fresh_id},
        guards::holders_in,
        losses::is_beat,
        timed_store::TimedStore,
    },
    operation::{Id, Precedence, Timestamp},
    store::{
        Entry, Index, IndexTimes, MAX_SCANNED_SIZE, Relisting, ScanCursor, ScanPage, ScanPurpose, Store, StoreError,
        Swap, Write, version_of,
    },
};

/// Enough to keep the target's batches full. They bound the memory that a copy takes.
const CHUNKS_AT_ONCE: usize = 4;
const CHUNK_LENGTH: usize = 4000;
/// Leases and probes are timed by the store's clock, and a copy moves them to another.
const MAX_SKEW: Duration = Duration::from_secs(5);
/// A format byte and a version.
const MIN_SIZE: usize = 9;

pub struct Copier {
    pub(super) source: Entries,
    /// Its keys read the records of both.
    pub(super) target: Entries,
}

#[derive(Clone, Copy)]

pub struct CopiedEntry {
    pub id: Id,
    pub kind: Option<EntryKind>,
    pub is_running: bool,
    /// `None` if the target had nothing under its id.
    pub precedence: Option<Precedence>,
}

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error("the source failed: {0}")]
    Source(LedgerError),
    #[error("the target failed: {0}")]
    Target(#[from] LedgerError),
    #[error("the source and the target are the same store")]
    SameStore,
    #[error(
        "the two stores' clocks differ by {0:.1?}, so leases and probes would be mistimed; set them within {MAX_SKEW:?}"
    )]
    Clocks(Duration),
    #[error("a gateway runs on the source, so its queue has not moved; stop every gateway, and copy again")]
    QueueInUse,
    #[error("the source's queue has already moved to another store, which may have delivered it; copy from that one")]
    QueueMoved,
    #[error("the source has only part of a queue, from a copy that did not finish; finish that one first")]
    QueueIncomplete,
    #[error("the target has queued or undelivered requests of its own; deliver or cancel them, or use an empty store")]
    TargetHasQueue,
    #[error(
        "the stores differ in a queued record that cannot be read, so the queue has not moved; copy again with \
         store.encryption_keys in ONCEGATE_COPY_KEYS"
    )]
    QueueUndecided,
}

impl CopyError {
    pub(super) fn of_source(error: StoreError) -> CopyError {
        CopyError::Source(error.into())
    }
}

impl Copier {
    pub fn new([source, target]: [(Arc<dyn Store>, &StoreSettings); 2]) -> Copier {
        Copier { source: Entries::new(source.0, source.1), target: Entries::new(target.0, target.1) }
    }

    /// Refuses stores that cannot be copied between. It gives the ways in which the target is set up to lose records.
    pub async fn check(&self) -> Result<Vec<String>, CopyError> {
        self.target_lag().await?;
        // No comparison of URLs sees through names, proxies and sentinels, but what is written to one store shows in it.
        let mark = blank(fresh_id(0), self.target.store.timeout + self.source.store.timeout);
        let (id, expected) = (mark.id, version_of(&mark.bytes));
        self.write(Write::insert(mark)).await?;
        let is_same = self.read_source(id).await?.is_some();
        self.write(Write { expected, ..Write::insert(blank(id, Duration::ZERO)) }).await?;
        if is_same {
            return Err(CopyError::SameStore);
        }
        Ok(self.target.warnings().await.map_err(LedgerError::Store)?)
    }

    /// Tells `report` of each chunk of entries once the target has it. True if the source's queues have now moved.
    pub async fn run(&self, mut report: impl FnMut(&[CopiedEntry])) -> Result<bool, CopyError> {
        let handover = &self.begin_handover().await?;
        let copy_chunk = async |entries: Vec<Entry>| {
            self.check_handover(handover).await?;
            let is_scratch = |entry: &Entry| EntryKind::of(&entry.bytes) == Some(EntryKind::Scratch);
            let (scratch, shared): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_scratch);
            let copies = shared.into_iter().filter(|entry| handover.takes(entry)).map(|it| self.copy(it, handover));
            Ok((try_join_all(copies).await?, scratch))
        };
        let chunks = chunks(&self.source).map_err(CopyError::of_source);
        let mut chunks = pin!(chunks.map_ok(copy_chunk).try_buffer_unordered(CHUNKS_AT_ONCE));
        let (mut beats, mut kept) = (Vec::new(), Vec::new());
        while let Some((chunk, scratch)) = chunks.try_next().await? {
            report(&chunk);
            kept.extend(
                chunk.into_iter().filter(|it| !is_copied(it.precedence) && handover.listing_of(it.id).is_some()),
            );
            beats.extend(scratch.into_iter().filter(is_beat));
        }
        // Beats tell gateways that nothing is lost, should the target take the source's address. So they go last.
        for beats in beats.chunks(CHUNK_LENGTH) {
            try_join_all(beats.iter().map(|beat| self.copy(beat.clone(), handover))).await?;
        }
        // Whatever gateways write to the target after this is then dated later than all that was copied.
        sleep(self.target_lag().await? + Duration::from_millis(1)).await;
        self.end_handover(handover, &beats, &kept).await?;
        Ok(matches!(handover, Handover::Now(_)))
    }

    async fn copy(&self, mut entry: Entry, handover: &Handover) -> Result<CopiedEntry, CopyError> {
        let kind = EntryKind::of(&entry.bytes);
        // Damage must go on blocking its key, and not every store can hold an entry that has no version.
        if entry.bytes.len() < MIN_SIZE {
            entry.bytes = entry.bytes.iter().copied().chain([0xff; MIN_SIZE]).take(MIN_SIZE).collect();
        }
        let (id, is_running) = (entry.id, entry.listing.get(Index::Leases).is_some());
        let (entry, listing) = (&entry, handover.listing_of(id));
        // The target's queues are empty, so all that it can have under such an id is a line that has run out.
        let overrules = matches!(handover, Handover::Now(_)) && is_queue_part(entry);
        let replace_if_newer = |seen: &Seen<Bytes>| {
            let found = seen.value().cloned();
            async move {
                let (precedence, old_indexes) = match &found {
                    Some(_) if overrules => (Some(Ok(Precedence::Replaces)), IndexTimes::ANY),
                    Some(found) => (Some(self.precedence(entry, found).await), IndexTimes::ANY),
                    None => (None, IndexTimes::default()),
                };
                let relisting = Relisting::between(None, listing);
                let write = || (entry.bytes.clone(), Write { old_indexes, relisting, ..Write::insert(entry.clone()) });
                Ok((matches!(precedence, None | Some(Ok(Precedence::Replaces))).then(write), precedence))
            }
        };
        let precedence = self.target.update(&mut self.target.get(id).await?, replace_if_newer).await?.transpose()?;
        Ok(CopiedEntry { id, kind, is_running, precedence })
    }

    async fn precedence(&self, entry: &Entry, found: &Bytes) -> Result<Precedence, CopyError> {
        let Some(holders) = holders_in(found).filter(|_| entry.bytes != *found) else {
            return Ok(precedence(&self.target.codec.get(), entry.id, &entry.bytes, is_open(entry), found));
        };
        // A guard has no time of its own, and the newer one may live longer or shorter. So it goes with the records of
        // the operations that the target's guard protects.
        for holder in holders.ids() {
            match self.precedence_of_holder(*holder).await? {
                Precedence::Replaces | Precedence::Same => {}
                kept => return Ok(kept),
            }
        }
        Ok(Precedence::Replaces)
    }

    async fn precedence_of_holder(&self, holder: Id) -> Result<Precedence, CopyError> {
        let codec = self.target.codec.get();
        let blocks = |bytes: &Bytes| !codec.decode(holder, bytes).is_ok_and(|(_, record)| record.is_free());
        let Some(protected) = self.target.get::<Bytes>(holder).await?.value().cloned().filter(blocks) else {
            return Ok(Precedence::Replaces);
        };
        let source = self.read_source(holder).await?;
        Ok(source.map_or(Precedence::Unordered, |record| precedence(&codec, holder, &record, false, &protected)))
    }

    /// How far the target's clock is behind the source's.
    async fn target_lag(&self) -> Result<Duration, CopyError> {
        let before = time_of(&self.source.store).await.map_err(CopyError::of_source)?;
        let target = time_of(&self.target.store).await.map_err(LedgerError::Store)?;
        let after = time_of(&self.source.store).await.map_err(CopyError::of_source)?;
        let (lag, lead) = (before.since(target), target.since(after));
        if lag.max(lead) > MAX_SKEW { Err(CopyError::Clocks(lag.max(lead))) } else { Ok(lag) }
    }

    async fn read_source(&self, id: Id) -> Result<Option<Bytes>, CopyError> {
        Ok(self.source.store.get(id).await.map_err(CopyError::of_source)?.value)
    }

    async fn write(&self, write: Write) -> Result<Swap, CopyError> {
        Ok(self.target.store.write(write).await.map_err(LedgerError::Store)?.value)
    }
}

fn is_copied(precedence: Option<Precedence>) -> bool {
    matches!(precedence, None | Some(Precedence::Replaces))
}

pub(super) fn chunks(entries: &Entries) -> impl Stream<Item = Result<Vec<Entry>, StoreError>> {
    stream::try_unfold(Some(None), move |from| async move {
        let Some(from) = from else { return Ok(None) };
        let ScanPage { entries, next } = read_chunk(&entries.store, from).await?;
        Ok(Some((entries, next.map(Some))))
    })
}

/// Joins pages, which a store keeps short for the sake of its requests.
async fn read_chunk(store: &TimedStore, mut from: Option<ScanCursor>) -> Result<ScanPage, StoreError> {
    let (mut entries, mut size) = (Vec::new(), 0);
    loop {
        let page = store.upkeep(|store| store.scan(from, ScanPurpose::Copy)).await?;
        size += page.entries.iter().map(|entry| entry.bytes.len()).sum::<usize>();
        entries.extend(page.entries);
        from = page.next;
        if from.is_none() || entries.len() >= CHUNK_LENGTH || size >= MAX_SCANNED_SIZE {
            return Ok(ScanPage { entries, next: from });
        }
    }
}

async fn time_of(store: &TimedStore) -> Result<Timestamp, StoreError> {
    Ok(store.get(fresh_id(0)).await?.now)
}

//! Hands a store's queues over to another. At no moment may both deliver, or either deliver from half a queue:
//!
//! 1. No gateway runs on the source, which its beats show.
//! 2. The target is marked `Arriving`, and the source `Leaving`. Neither accepts or delivers.
//! 3. Everything is copied, and the beats are still as they were.
//! 4. The source is marked `Left`, and only then the target `Arrived`.
//!
//! A copy that stops before the last step starts afresh. Places come from the source's lists, so it needs no key.

use std::{
    collections::{BTreeMap, HashMap},
    future::ready,
    pin::pin,
    time::Duration,
};

use bytes::Bytes;
use futures_util::{TryStreamExt, future::try_join_all};
use tokio::time::sleep;

use super::{CopiedEntry, Copier, CopyError, copier::chunks};
use crate::{
    ledger::{
        BEAT_INTERVAL, EntryKind, LedgerError,
        entries::{Entries, Seen, blank},
        losses::is_beat,
        queue::{Custody, DIRECTORY_ID, QueueDirectory},
    },
    operation::{FOREVER, Id, Precedence, QueueTerms, Token},
    store::{Entry, IndexTimes, QueueCounts, QueueList, QueueListing, Relisting, StoreError, Write, version_of},
};

/// A gateway beats several times in this long, and reads its store's directory.
const PAUSE: Duration = BEAT_INTERVAL.saturating_mul(3);
const PAGE: usize = 4000;

type Listings = HashMap<Id, QueueListing>;
type Beats = BTreeMap<Id, Option<Token>>;

/// What one pass does about the source's queues.
pub enum Handover {
    NoQueue,
    /// They stay behind, since a gateway runs on the source.
    InUse,
    /// They stay behind, since the target has had them, and may have delivered them.
    Done,
    Now(Cargo),
}

pub struct Cargo {
    number: u64,
    listings: Listings,
    beats: Beats,
}

impl Handover {
    pub fn takes(&self, entry: &Entry) -> bool {
        // Only its lifetime shows that a sealed record has a request.
        let may_be_queued = EntryKind::of(&entry.bytes) == Some(EntryKind::Record) && entry.ttl > FOREVER / 2;
        let stays = matches!(self, Handover::InUse | Handover::Done) && (may_be_queued || is_queue_part(entry));
        entry.id != DIRECTORY_ID && !stays
    }

    pub fn listing_of(&self, id: Id) -> Option<QueueListing> {
        if let Handover::Now(cargo) = self { cargo.listings.get(&id).copied() } else { None }
    }
}

impl Copier {
    /// The first two steps.
    pub(super) async fn begin_handover(&self) -> Result<Handover, CopyError> {
        let (source, target) = (self.source_directory().await?, QueueDirectory::read(&self.target).await?);
        match (source.custody, target.custody) {
            _ if source.ids().is_empty() => return Ok(Handover::NoQueue),
            (Custody::Left(left), Custody::Arriving(number) | Custody::Arrived(number)) if left == number => {
                mark(&self.target, Custody::Arrived(number), &source).await?;
                return Ok(Handover::Done);
            }
            (Custody::Left(_), _) => return Err(CopyError::QueueMoved),
            (Custody::Arriving(_), _) => return Err(CopyError::QueueIncomplete),
            _ => {}
        }
        let (beats, extra_units) = self.look_over_source().await.map_err(CopyError::of_source)?;
        if self.has_gateway(&beats).await.map_err(CopyError::of_source)? {
            return Ok(Handover::InUse);
        }
        self.make_room(&target).await?;

        let number = fastrand::u64(..);
        mark(&self.target, Custody::Arriving(number), &source).await?;
        let source = mark(&self.source, Custody::Leaving(number), &source).await.map_err(CopyError::Source)?;
        sleep(PAUSE).await;
        let mut listings = read_listings(&self.source, &source).await.map_err(CopyError::of_source)?;
        for (id, listing) in listings.iter_mut().filter(|(_, listing)| listing.get(QueueList::Open).is_some()) {
            listing.extra_units = extra_units.get(&id.of_request()).copied().unwrap_or(0);
        }
        Ok(Handover::Now(Cargo { number, listings, beats }))
    }

    /// A gateway may bring the source its first queue in the middle of a pass.
    pub(super) async fn check_handover(&self, handover: &Handover) -> Result<(), CopyError> {
        match handover {
            Handover::NoQueue if !self.source_directory().await?.ids().is_empty() => Err(CopyError::QueueInUse),
            _ => Ok(()),
        }
    }

    /// The last step. `kept` are the listed entries that did not replace the target's.
    pub(super) async fn end_handover(
        &self,
        handover: &Handover,
        beats: &[Entry],
        kept: &[CopiedEntry],
    ) -> Result<(), CopyError> {
        let Cargo { number, beats: earlier, .. } = match handover {
            Handover::NoQueue | Handover::Done => return Ok(()),
            Handover::InUse => return Err(CopyError::QueueInUse),
            Handover::Now(cargo) => cargo,
        };
        if beats.iter().any(|beat| earlier.get(&beat.id) != Some(&version_of(&beat.bytes))) {
            return Err(CopyError::QueueInUse);
        }
        if kept.iter().any(|entry| entry.precedence == Some(Precedence::Unordered)) {
            return Err(CopyError::QueueUndecided);
        }
        // The target has a record of its own for these, so their requests belong to none.
        for entry in kept {
            remove(&self.target, entry.id.of_request(), None).await?;
        }
        let source = self.source_directory().await?;
        mark(&self.source, Custody::Left(*number), &source).await.map_err(CopyError::Source)?;
        Ok(mark(&self.target, Custody::Arrived(*number), &source).await.map(drop)?)
    }

    async fn source_directory(&self) -> Result<QueueDirectory, CopyError> {
        QueueDirectory::read(&self.source).await.map_err(CopyError::Source)
    }

    /// Its beats, and the extra units of each large request.
    async fn look_over_source(&self) -> Result<(Beats, HashMap<Id, u64>), StoreError> {
        let (mut beats, mut extra_units, mut chunks) = (Beats::new(), HashMap::new(), pin!(chunks(&self.source)));
        while let Some(chunk) = chunks.try_next().await? {
            beats.extend(chunk.iter().filter(|entry| is_beat(entry)).map(|beat| (beat.id, version_of(&beat.bytes))));
            let large = chunk.iter().filter(|it| it.is_large() && EntryKind::of(&it.bytes) == Some(EntryKind::Request));
            extra_units.extend(large.map(|request| (request.id, QueueTerms::units_in(request.bytes.len()) - 1)));
        }
        Ok((beats, extra_units))
    }

    async fn has_gateway(&self, beats: &Beats) -> Result<bool, StoreError> {
        sleep(PAUSE).await;
        let has_changed = async |&(id, version): &(&Id, &Option<Token>)| {
            Ok::<_, StoreError>(self.source.store.get(*id).await?.value.is_some_and(|it| version_of(&it) != *version))
        };
        for some in Vec::from_iter(beats).chunks(PAGE) {
            if try_join_all(some.iter().map(has_changed)).await?.contains(&true) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Two queues cannot be merged in order. One that has left, or never fully arrived, is only a stale copy, which would
    /// deliver again what has since been delivered elsewhere.
    async fn make_room(&self, directory: &QueueDirectory) -> Result<(), CopyError> {
        if matches!(directory.custody, Custody::Left(_) | Custody::Arriving(_)) {
            return Ok(discard_queues(&self.target, directory).await?);
        }
        let counts = self.target.store.upkeep(|store| store.count_queues(directory.ids())).await;
        match counts.map_err(LedgerError::Store)?.iter().all(|counts| *counts == QueueCounts::default()) {
            true => Ok(()),
            false => Err(CopyError::TargetHasQueue),
        }
    }
}

/// Whether it is a request, a line or a place in one.
pub fn is_queue_part(entry: &Entry) -> bool {
    matches!(EntryKind::of(&entry.bytes), Some(EntryKind::Request | EntryKind::Line | EntryKind::Place))
}

async fn mark(store: &Entries, custody: Custody, source: &QueueDirectory) -> Result<QueueDirectory, LedgerError> {
    QueueDirectory::update(store, |found| found.handed(custody, source)).await
}

async fn read_listings(entries: &Entries, directory: &QueueDirectory) -> Result<Listings, StoreError> {
    let mut listings = Listings::new();
    for (queue, list) in directory.ids().into_iter().flat_map(|queue| QueueList::ALL.map(|list| (queue, list))) {
        let mut after = None;
        loop {
            let page = entries.store.upkeep(|store| store.page_queue(queue, list, after, PAGE)).await?;
            for place in &page {
                let listing = listings.entry(place.id).or_insert(QueueListing::nowhere_in(queue));
                *listing = listing.with(list, Some(place.at));
            }
            let Some(last) = page.last() else { break };
            after = Some(*last);
        }
    }
    Ok(listings)
}

async fn discard_queues(entries: &Entries, directory: &QueueDirectory) -> Result<(), LedgerError> {
    let (listings, mut chunks) = (read_listings(entries, directory).await?, pin!(chunks(entries)));
    while let Some(chunk) = chunks.try_next().await? {
        let stale = chunk.iter().filter(|entry| is_queue_part(entry) || listings.contains_key(&entry.id));
        try_join_all(stale.map(|entry| remove(entries, entry.id, listings.get(&entry.id).copied()))).await?;
    }
    Ok(())
}

async fn remove(entries: &Entries, id: Id, listing: Option<QueueListing>) -> Result<(), LedgerError> {
    let replace = |seen: &Seen<Bytes>| {
        let (entry, relisting) = (blank(id, Duration::ZERO), Relisting::between(listing, None));
        let write = (entry.bytes.clone(), Write { old_indexes: IndexTimes::ANY, relisting, ..Write::insert(entry) });
        ready(Ok((seen.stored.is_some().then_some(write), ())))
    };
    entries.update(&mut entries.get(id).await?, replace).await
}

//! Copies between two stores in memory, on paused time.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::sleep;

use super::*;
use crate::{
    config::StoreSettings,
    operation::{Claimant, Id, Outcome, Precedence, Record, Settlement, Timestamp, Token},
    store::{Entry, Index, IndexTimes, Store},
    testing::{HOUR, Health, LEASE, Memory, POLICY, codec, intent, kept},
};

const ID: Id = Id([7; 16]);
const RIVAL: Id = Id([8; 16]);
const GUARD: Id = Id([9; 16]);
const START: Timestamp = Timestamp(1_000_000_000_000);
const ERROR: Outcome = Outcome::Failed { status: 503, counts_as_retry: true };

struct Pair {
    source: Arc<Memory>,
    target: Arc<Memory>,
}

impl Pair {
    fn new() -> Pair {
        Pair { source: Memory::new(), target: Memory::new() }
    }

    fn holding(source: &[Entry], target: &[Entry]) -> Pair {
        let pair = Pair::new();
        source.iter().for_each(|entry| pair.source.put(entry.clone(), IndexTimes::ANY));
        target.iter().for_each(|entry| pair.target.put(entry.clone(), IndexTimes::ANY));
        pair
    }

    fn copier(&self) -> Copier {
        let settings = StoreSettings::default();
        Copier::new([(self.source.clone(), &settings), (self.target.clone(), &settings)])
    }

    /// What became of each entry, in the order of their ids.
    async fn copy(&self) -> Vec<Option<Precedence>> {
        let mut all = Vec::new();
        self.copier().run(|chunk| all.extend(chunk.iter().map(|entry| (entry.id, entry.precedence)))).await.unwrap();
        all.sort_by_key(|(id, _)| *id);
        all.into_iter().map(|(_, precedence)| precedence).collect()
    }
}

fn entry(id: Id, format: u8, version: u64, rest: &[u8]) -> Entry {
    let bytes = [&[format][..], &version.to_be_bytes(), rest].concat().into();
    Entry { id, bytes, ttl: HOUR, listing: IndexTimes::default() }
}

fn listed(index: Index, entry: Entry) -> Entry {
    Entry { listing: entry.listing.with(index, START), ..entry }
}

fn sealed(version: u64, after_ms: u64) -> Entry {
    entry(ID, 2, version, &[&(START.0 + after_ms).to_be_bytes()[..], &fastrand::u64(..).to_be_bytes()].concat())
}

fn guard(version: u64, holder: Id) -> Entry {
    entry(GUARD, 0x82, version, &holder.0)
}

/// A record after these attempts, all in one millisecond. `None` is one that is still running.
fn record(id: Id, attempts: &[Option<Outcome>]) -> Entry {
    let mut record = None;
    for (outcome, sent) in attempts.iter().zip(1..) {
        let claimant = Claimant { sent, ..Claimant::new(Token(sent.into()), intent(1, 1), POLICY, None, Timestamp(0)) };
        let running = Record::claim(record.as_ref(), intent(1, 1), claimant.holder, POLICY, LEASE, START);
        record = match outcome.as_ref().map(|outcome| running.settle(&claimant, outcome, START)) {
            Some(Settlement::Settled(settled)) => Some(settled),
            _ => Some(running),
        };
    }
    Entry { bytes: codec(&[], false).encode(id, Token(fastrand::u64(..)), &record.unwrap()), ..entry(id, 1, 0, &[]) }
}

/// Copies the last of `source` over the last of `target`, and checks that the target then holds what it should.
async fn outcome(source: &[Entry], target: &[Entry]) -> Precedence {
    let pair = Pair::holding(source, target);
    let precedence = pair.copy().await.pop().flatten().unwrap();
    let winner = if precedence == Precedence::Replaces { source } else { target }.last().unwrap();
    assert_eq!(pair.target.bytes(winner.id), Some(winner.bytes.clone()));
    precedence
}

#[tokio::test(start_paused = true)]
async fn all_but_scratch_arrives_as_it_is_with_its_expiry_and_its_places() {
    let every_format = (0..=255).map(|format| listed(Index::Due, entry(Id([format; 16]), format, 1, b"rest")));
    let pair = Pair::holding(&Vec::from_iter(every_format), &[]);
    sleep(HOUR / 2).await;
    assert_eq!(pair.copy().await, [None; 255]);
    assert_eq!(pair.copy().await, [Some(Precedence::Same); 255]);
    assert_eq!(pair.target.listed(Index::Due), pair.source.listed(Index::Due)[1..]);

    sleep(HOUR / 2 - Duration::from_secs(1)).await;
    assert!((1..=255).map(|format| Id([format; 16])).all(|id| pair.target.bytes(id) == pair.source.bytes(id)));
    assert!(pair.target.bytes(ID).is_some() && pair.target.bytes(Id([0; 16])).is_none());
    sleep(Duration::from_secs(2)).await;
    assert_eq!(pair.target.bytes(ID), None);
}

#[tokio::test(start_paused = true)]
async fn a_record_that_is_replaced_leaves_its_indexes() {
    let pair = Pair::holding(&[record(ID, &[Some(kept("paid"))])], &[listed(Index::Leases, record(ID, &[None]))]);
    assert_eq!(pair.copy().await, [Some(Precedence::Replaces)]);
    assert_eq!(pair.target.count(Index::Leases).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_read_yields_only_to_a_newer_record_that_blocks_its_key() {
    use Precedence::*;
    let [running, failed, paid] = [None, Some(ERROR), Some(kept("paid"))].map(|outcome| record(ID, &[outcome]));
    let damaged = entry(ID, 1, 5, b"damaged");
    let cases = [
        (sealed(2, 1), sealed(1, 0), Unordered),
        (listed(Index::Leases, sealed(2, 0)), sealed(1, 1), Unordered),
        (sealed(1, 0), sealed(1, 0), Same),
        (sealed(2, 0), sealed(1, 0), Unordered),
        (listed(Index::Leases, sealed(2, 0)), sealed(1, 0), Replaces),
        (listed(Index::Unknown, sealed(2, 0)), sealed(1, 0), Replaces),
        (sealed(2, 1), running, Unordered),
        (sealed(2, 0), failed.clone(), Replaces),
        (failed.clone(), sealed(1, 0), Unordered),
        (paid.clone(), sealed(1, 1), Unordered),
        (damaged.clone(), failed, Replaces),
        (damaged.clone(), paid.clone(), Unordered),
        (paid, damaged, Unordered),
        (entry(ID, 0xa0, 2, b"later"), entry(ID, 0xa0, 1, b"release"), Unordered),
    ];
    for (number, (source, target, expected)) in cases.into_iter().enumerate() {
        assert_eq!(outcome(&[source], &[target]).await, expected, "case {number}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_guard_goes_with_the_record_that_it_protects() {
    use Precedence::*;
    let [running, failed, paid] = [None, Some(ERROR), Some(kept("paid"))].map(|outcome| record(ID, &[outcome]));
    let (retried, rival) = (record(ID, &[Some(ERROR), Some(kept("paid"))]), record(RIVAL, &[Some(kept("paid"))]));
    let cases = [
        (vec![paid.clone(), guard(2, ID)], vec![running.clone(), guard(1, ID)], Replaces),
        (vec![retried.clone(), guard(2, ID)], vec![failed.clone(), guard(1, ID)], Replaces),
        (vec![failed.clone(), rival.clone(), guard(2, RIVAL)], vec![running, guard(1, ID)], Replaces),
        (vec![rival.clone(), guard(2, RIVAL)], vec![guard(1, ID)], Replaces),
        (vec![paid.clone(), guard(1, ID)], vec![paid, guard(1, ID)], Same),
        // The source's guard was released and is about to expire, and the target's has been taken again.
        (vec![failed.clone(), guard(1, ID)], vec![retried, guard(2, ID)], Older),
        (vec![failed.clone(), guard(1, ID)], vec![failed, rival, guard(2, RIVAL)], Unordered),
    ];
    for (number, (source, target, expected)) in cases.into_iter().enumerate() {
        assert_eq!(outcome(&source, &target).await, expected, "case {number}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_shared_guard_goes_with_every_record_that_it_protects() {
    use Precedence::*;
    let shared =
        |version, people: &[Id]| entry(GUARD, 0x84, version, &Vec::from_iter(people.iter().flat_map(|id| id.0)));
    let [ann, bob] = [ID, RIVAL].map(|id| record(id, &[Some(kept("paid"))]));
    let bob_failed = record(RIVAL, &[Some(ERROR)]);
    let cases = [
        (vec![ann.clone(), bob.clone(), shared(2, &[ID, RIVAL])], vec![ann.clone(), shared(1, &[ID])], Replaces),
        (vec![ann.clone(), shared(2, &[ID])], vec![ann.clone(), bob_failed.clone(), shared(1, &[ID, RIVAL])], Replaces),
        // Only the target knows that the first of its two has run.
        (vec![bob.clone(), shared(2, &[RIVAL])], vec![ann.clone(), bob, shared(1, &[ID, RIVAL])], Unordered),
        (vec![bob_failed.clone(), shared(2, &[RIVAL])], vec![ann, bob_failed, shared(1, &[ID, RIVAL])], Unordered),
    ];
    for (number, (source, target, expected)) in cases.into_iter().enumerate() {
        assert_eq!(outcome(&source, &target).await, expected, "case {number}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_that_the_target_has_postponed_or_delivered_is_left_alone() {
    let event = |version| listed(Index::Events, entry(ID, 0x81, version, b"{}"));
    assert_eq!(outcome(&[event(1)], &[event(2)]).await, Precedence::Same);
    assert_eq!(outcome(&[event(1)], &[entry(ID, 0, 2, &[])]).await, Precedence::Same);
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_is_cut_short_still_blocks_its_key() {
    for short in [&[][..], &[1, 2]] {
        let pair = Pair::holding(&[Entry { bytes: Bytes::from_static(short), ..sealed(1, 0) }], &[]);
        assert_eq!([pair.copy().await, pair.copy().await], [[None], [Some(Precedence::Same)]]);
        assert!(codec(&[], false).decode(ID, &pair.target.bytes(ID).unwrap()).is_err());
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_failed_is_finished_by_the_next() {
    // Large enough to make several chunks.
    let large = entry(ID, 2, 1, &vec![0; 1 << 20]);
    let pair =
        Pair::holding(&Vec::from_iter((0..50).map(|number| Entry { id: Id([number; 16]), ..large.clone() })), &[]);
    let failed = pair.copier().run(|_| *pair.target.health.lock() = Health::Mute).await;
    assert!(matches!(failed, Err(CopyError::Target(_))));
    *pair.target.health.lock() = Health::Well;
    let again = pair.copy().await;
    assert!(again.len() == 50 && again.contains(&None) && again.contains(&Some(Precedence::Same)));
    assert_eq!(pair.copy().await, [Some(Precedence::Same); 50]);
}

#[tokio::test(start_paused = true)]
async fn a_copy_waits_for_a_target_whose_clock_is_a_little_behind() {
    let source = Memory::new();
    sleep(Duration::from_secs(3)).await;
    let pair = Pair { source, target: Memory::new() };
    let latest_write = pair.source.now();
    pair.copier().check().await.unwrap();
    pair.copy().await;
    assert!(pair.target.now() > latest_write);
}

#[tokio::test(start_paused = true)]
async fn clocks_that_are_far_apart_are_refused() {
    let ahead = Memory::new();
    sleep(Duration::from_secs(6)).await;
    let behind = Memory::new();
    for (source, target) in [(ahead.clone(), behind.clone()), (behind, ahead)] {
        assert!(matches!(Pair { source, target }.copier().check().await, Err(CopyError::Clocks(_))));
    }
}

#[tokio::test(start_paused = true)]
async fn beats_are_copied_and_the_higher_number_wins() {
    let beat = |id, number| Entry { ttl: HOUR * 100, ..entry(id, 0, number, b"") };
    let pair = Pair::holding(&[beat(ID, 4), beat(RIVAL, 4), beat(GUARD, 4)], &[beat(ID, 2), beat(RIVAL, 6)]);
    assert_eq!(pair.copy().await, []);
    let numbers = [ID, RIVAL, GUARD].map(|id| pair.target.bytes(id).map(|bytes| bytes[8]));
    assert_eq!(numbers, [4, 6, 4].map(Some));
}

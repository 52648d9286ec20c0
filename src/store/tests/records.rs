//! What every store does with one record.

use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::{
    probe::{BRIEF, LATER, Probe, bytes, claim, id, insert},
    servers::eventually,
};
use crate::{
    operation::{Timestamp, Token},
    store::{Index, MAX_BATCHED_SIZE, StoreErrorKind, Swap, Witness, Write},
};

pub fn the_first_insert_wins(store: &Probe) {
    assert_eq!(store.read(id(1)), None);
    store.put(claim(1, 10));
    assert_eq!(store.swap(&claim(1, 11)), Swap::Found(bytes(10)));
    assert_eq!(store.swap(&insert(1, 12)), Swap::Found(bytes(10)));
    assert_eq!(store.another().read(id(1)), Some(bytes(10)));
}

pub fn a_claim_and_its_companion_are_written_together_or_not_at_all(store: &Probe) {
    let large = Bytes::from([&bytes(30)[..], &[0; MAX_BATCHED_SIZE]].concat());
    store.run(store.write_large(insert(3, 30).holding(large.clone()))).unwrap();
    if !store.takes_companions() {
        return assert_eq!(store.run(store.write_large(claim(3, 31))).unwrap().value, Swap::Found(large));
    }
    let pair = claim(1, 10).beside(insert(101, 11));
    store.put_all([pair.clone(), claim(4, 40), claim(5, 50).beside(insert(105, 51)), pair]);
    assert_eq!([101, 4, 105].map(|number| store.read(id(number))), [11, 40, 51].map(|it| Some(bytes(it))));

    for companion in [101, 102] {
        assert_eq!(store.swap(&claim(1, 12).beside(insert(companion, 13))), Swap::Found(bytes(10)));
        let reply = store.run(store.write_large(claim(3, 31).beside(insert(companion, 13))));
        assert_eq!(reply.unwrap().value, Swap::Found(large.clone()));
    }
    let refusal = store.try_swap(&claim(2, 20).beside(insert(101, 21))).unwrap_err();
    assert_eq!((refusal.kind, refusal.may_have_landed), (StoreErrorKind::CompanionTaken, false));
    assert_eq!([2, 101, 102].map(|number| store.read(id(number))), [None, Some(bytes(11)), None]);

    store.run(store.write_large(claim(6, 60).beside(insert(106, 61)))).unwrap();
    assert_eq!(store.read(id(106)), Some(bytes(61)));
}

pub fn a_swap_needs_the_version_that_is_stored(store: &Probe) {
    let first = store.put(claim(1, u64::MAX));
    let second = store.put(first.then(0));
    assert_eq!(store.swap(&first.then(12)), Swap::Found(bytes(0)));
    store.put(second.then(13));
    assert_eq!(store.read(id(1)), Some(bytes(13)));
}

/// This is how an outcome gets in before a claim that is still on its way.
pub fn a_swap_writes_where_the_record_is_gone(store: &Probe) {
    let delayed = claim(1, 10);
    store.put(delayed.then(11));
    assert_eq!(store.swap(&delayed), Swap::Found(bytes(11)));
    assert_eq!(store.counts(), [0; 4]);
}

pub fn a_write_repeated_is_written_once(store: &Probe) {
    let first = store.put(claim(1, 10));
    store.put(first.clone());
    let second = store.put(first.then(11).announced(11));
    store.put_all([second.clone(), second]);
    assert_eq!(store.swap(&first), Swap::Found(bytes(11)));
    assert_eq!(store.counts(), [0, 0, 0, 1]);
}

pub fn an_expired_record_is_absent(store: &Probe) {
    store.put_all([claim(1, 10).lasting(BRIEF), insert(2, 20).lasting(Duration::ZERO)]);
    eventually(|| store.read(id(1)).or(store.read(id(2))).is_none());
    store.put_all([claim(1, 11), insert(2, 21)]);
    assert_eq!([store.read(id(1)), store.read(id(2))], [Some(bytes(11)), Some(bytes(21))]);
}

pub fn each_write_sets_the_ttl_anew(store: &Probe) {
    let ttl = Duration::from_millis(300);
    store.put(store.put(claim(1, 10).lasting(ttl)).then(11));
    store.put(store.put(claim(2, 20)).then(21).lasting(ttl));
    eventually(|| store.read(id(2)).is_none());
    assert_eq!(store.read(id(1)), Some(bytes(11)));
}

pub fn a_ttl_is_set_only_where_the_bytes_are_the_same(store: &Probe) {
    let (same, changed, absent) = (1..100, 100, 101);
    store.put_all(same.clone().chain([changed]).map(|number| insert(number, 10)));
    let asked = same.clone().map(|number| insert(number, 10)).chain([insert(changed, 11), insert(absent, 10)]);
    let entries = asked.map(|write| write.lasting(BRIEF).entry).collect();
    let shortened = store.run(store.set_ttls(entries, SystemTime::now().into())).unwrap();
    assert!([0, same.clone().count()].contains(&shortened.len()), "{shortened:?}");
    eventually(|| same.clone().map(id).all(|id| store.read(id).is_none() == shortened.contains(&id)));
    assert_eq!([store.read(id(changed)), store.read(id(absent))], [Some(bytes(10)), None]);
}

pub fn bytes_come_back_as_they_went_in(store: &Probe) {
    let large: Bytes = (0..=255).cycle().take(3 << 20).collect();
    let large = Bytes::from([&bytes(11)[..], &large].concat());
    let outcome = store.put(claim(1, 10)).then(11).holding(large.clone());
    for _ in 0..2 {
        assert!(store.run(store.write_large(outcome.clone())).unwrap().value == Swap::Written);
    }
    assert!(store.run(store.get_large(id(1))).unwrap().value == Some(large.clone()));
    assert!(store.run(store.write_large(claim(1, 12))).unwrap().value == Swap::Found(large));
}

pub fn a_batch_reports_a_large_record_and_serves_the_rest(store: &Probe) {
    let sized = |size| Bytes::from(vec![1; size]);
    store.put(claim(1, 10).holding(sized(MAX_BATCHED_SIZE)));
    store.run(store.write_large(claim(2, 10).holding(sized(MAX_BATCHED_SIZE + 1)))).unwrap();

    let (fits, large) = store.run(async { tokio::join!(store.get(id(1)), store.get(id(2))) });
    assert!(fits.unwrap().value == Some(sized(MAX_BATCHED_SIZE)));
    let writes = [claim(2, 11), claim(2, 11).then(12)].map(|write| store.try_swap(&write).err());
    for error in writes.into_iter().chain([large.err()]) {
        assert_eq!(error.map(|error| (error.kind, error.may_have_landed)), Some((StoreErrorKind::LargeRecord, false)));
    }
}

pub fn replies_carry_the_time(store: &Probe) {
    let before = Timestamp::from(SystemTime::now());
    let times = [store.run(store.write(claim(1, 10))).unwrap().now, store.run(store.get(id(2))).unwrap().now];
    let after = Timestamp::from(SystemTime::now()) + BRIEF;
    assert!([before, times[0], times[1], after].is_sorted(), "{before} {times:?} {after}");
}

pub fn one_of_many_racing_writers_wins(store: &Probe) {
    const RECORDS: u64 = 40;
    let gateways = [store.another(), store.another(), store.another()];
    let race = |write: &dyn Fn(u64, u64) -> Write| {
        let entrants = (0..6).flat_map(|racer| (0..RECORDS).map(move |record| (record, racer)));
        let writes: Vec<_> = entrants.map(|(record, racer)| (racer as usize % 3, write(record, racer))).collect();
        let replies = store.together(writes.iter().map(|(gateway, write)| gateways[*gateway].write(write.clone())));
        let mut winners = Vec::new();
        for ((_, write), reply) in writes.into_iter().zip(replies) {
            let stored = store.read(write.entry.id).unwrap();
            if stored == write.entry.bytes {
                assert_eq!(reply.value, Swap::Written);
                winners.push(write);
            } else {
                assert_eq!(reply.value, Swap::Found(stored));
            }
        }
        assert_eq!(winners.len() as u64, RECORDS);
        winners
    };
    let claims = race(&|record, racer| claim(record, 10 + racer));
    race(&|record, racer| claims[record as usize].then(20 + racer).announced(20 + racer));
    assert_eq!(store.counts(), [0, 0, 0, RECORDS]);
}

pub fn calls_made_together_each_get_their_own_reply(store: &Probe) {
    store.put_all((0..600).step_by(2).map(|number| claim(number, number)));
    let write = |number| match number % 3 {
        0 => claim(number, 1000 + number),
        1 => claim(number, number).then(1000 + number).announced(1),
        _ => claim(number, 5000).then(1000 + number).announced(1),
    };
    let is_refused = |number| number % 2 == 0 && number % 3 != 1;
    let swaps = store.together((0..600).map(|number| store.write(write(number))));
    let reads = store.together((0..600).map(|number| store.get(id(number))));
    for (number, (swap, read)) in (0..).zip(swaps.into_iter().zip(reads)) {
        let expected = match is_refused(number) {
            true => (Swap::Found(bytes(number)), Some(bytes(number))),
            false => (Swap::Written, Some(bytes(1000 + number))),
        };
        assert_eq!((swap.value, read.value), expected, "{number}");
    }
}

pub fn a_write_lands_either_way_and_is_vouched_for_only_by_its_own_witness(store: &Probe) {
    // Each write has an id of its own, in the witness's shard.
    let beside = |number: u8, mut write: Write| {
        (write.entry.id, write.room) = (id(0), Some(100));
        write.entry.id.0[1] ^= number;
        write
    };
    let witnessed = |version, write| Write { witness: Some(Witness { id: id(0), version: Token(version) }), ..write };
    assert_eq!(store.swap(&witnessed(7, beside(1, claim(0, 1)))), Swap::Written);
    store.put(insert(0, 7));
    for (number, version, reply) in [(2, 7, Swap::Vouched), (3, 8, Swap::Written)] {
        let first = witnessed(version, beside(number, claim(0, 1)));
        let second = witnessed(version, first.then(2).listed(Index::Leases, LATER).announced(2));
        assert_eq!([store.swap(&first), store.swap(&second)], [reply.clone(), reply]);
        assert_eq!(store.swap(&witnessed(version, beside(number, claim(0, 3)))), Swap::Found(bytes(2)));
    }
    let versions = [None, Some(8), Some(7)].into_iter().cycle();
    let writes = Vec::from_iter((10..70).zip(versions).map(|(number, version)| {
        let write = beside(number, if number < 40 { claim(0, 1) } else { insert(0, 1) });
        version.into_iter().fold(write, |write, version| witnessed(version, write))
    }));
    for (write, reply) in writes.iter().zip(store.together(writes.iter().map(|write| store.write(write.clone())))) {
        let is_true = write.witness.is_some_and(|witness| witness.version == Token(7));
        assert!(reply.value == Swap::Written || reply.value == Swap::Vouched && is_true, "{write:?}: {reply:?}");
    }
}

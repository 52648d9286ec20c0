//! What every store does with attachments, and with the queues' lists.

use std::time::Duration;

use super::probe::{HOUR, Probe, bytes, claim, id, insert};
use crate::{
    operation::{QueueId, Timestamp},
    store::{
        Entry, IndexPosition, MAX_BATCHED_SIZE, QueueCounts, QueueList,
        QueueList::{Open, Ready, Undelivered},
        QueueListing, Relisting, Swap, Write,
    },
};

/// SQL stores keep a queue's id as a signed number.
const ORDERS: QueueId = QueueId([0xf0; 8]);
const MAILS: QueueId = QueueId([1; 8]);

fn listing(queue: QueueId, times: &[(QueueList, u64)], extra_units: u64) -> Option<QueueListing> {
    let mut listing = QueueListing::nowhere_in(queue);
    listing.extra_units = extra_units;
    Some(times.iter().fold(listing, |listing, (list, at)| listing.with(*list, Some(Timestamp(*at)))))
}

fn place(at: u64, number: u64) -> IndexPosition {
    IndexPosition { at: Timestamp(at), id: id(number) }
}

impl Write {
    pub(super) fn queued(self, at: u64) -> Write {
        Write { relisting: Relisting::between(None, listing(ORDERS, &[(Ready, at), (Open, at)], 0)), ..self }
    }

    /// The write that replaces this one, and moves it.
    fn moved(&self, version: u64, new: Option<QueueListing>) -> Write {
        Write {
            relisting: Relisting::between(self.relisting.as_ref().and_then(|it| it.new), new),
            ..self.then(version)
        }
    }

    fn with_request(mut self, version: u64, ttl: Duration) -> Write {
        self.attachments.push(Entry::unlisted(self.entry.id.of_request(), bytes(version), ttl));
        self
    }
}

impl Probe {
    fn listed_in(&self, queue: QueueId, list: QueueList, limit: usize) -> Vec<IndexPosition> {
        let mut places = Vec::new();
        loop {
            let page = self.run(self.page_queue(queue, list, places.last().copied(), limit)).unwrap();
            assert!(page.len() <= limit);
            if page.is_empty() {
                return places;
            }
            places.extend(page);
        }
    }

    fn lists(&self, queue: QueueId) -> [Vec<IndexPosition>; 3] {
        QueueList::ALL.map(|list| self.listed_in(queue, list, 10))
    }

    fn queue_counts(&self) -> Vec<QueueCounts> {
        self.run(self.count_queues(vec![ORDERS, MAILS])).unwrap()
    }
}

pub fn an_attachment_is_stored_replaced_and_deleted_only_with_its_write(store: &Probe) {
    let request = || store.read(id(1).of_request());
    let first = store.put(claim(1, 10).with_request(100, HOUR));
    assert_eq!(request(), Some(bytes(100)));

    let second = store.put(first.then(11).with_request(101, HOUR));
    for ttl in [HOUR, Duration::ZERO] {
        assert_eq!(store.swap(&first.then(99).with_request(199, ttl)), Swap::Found(bytes(11)));
    }
    assert_eq!((request(), store.counts()), (Some(bytes(101)), [0; 4]));

    store.put(second.then(12).with_request(102, Duration::ZERO));
    assert_eq!(store.swap(&second), Swap::Found(bytes(12)));
    assert_eq!(request(), None);
}

pub fn a_large_attachment_goes_with_a_small_entry(store: &Probe) {
    let mut write = insert(1, 10).queued(5).with_request(100, HOUR);
    let large = [&bytes(100)[..], &vec![7; 20 * MAX_BATCHED_SIZE]].concat();
    write.attachments[0].bytes = large.clone().into();
    assert!(write.is_large());
    assert_eq!(store.run(store.write_large(write.clone())).unwrap().value, Swap::Written);
    let request = || store.run(store.get_large(id(1).of_request())).unwrap().value;
    assert!(request().is_some_and(|found| found == large));

    store.put(write.moved(11, None).with_request(101, Duration::ZERO));
    assert_eq!((request(), store.lists(ORDERS)), Default::default());
}

pub fn a_write_moves_its_entry_between_a_queues_lists(store: &Probe) {
    assert_eq!(store.queue_counts(), [QueueCounts::default(); 2]);
    let queued = store.put(claim(1, 10).queued(5));
    assert_ne!(store.swap(&insert(1, 99).queued(9)), Swap::Written);
    assert_eq!(store.lists(ORDERS), [vec![place(5, 1)], vec![place(5, 1)], vec![]]);

    let running = store.put(queued.moved(11, listing(ORDERS, &[(Open, 5)], 0)));
    assert_ne!(store.swap(&queued.moved(98, None)), Swap::Written);
    assert_eq!(store.lists(ORDERS), [vec![], vec![place(5, 1)], vec![]]);

    let undelivered = store.put(running.moved(12, listing(ORDERS, &[(Undelivered, 5)], 0)));
    assert_eq!(store.lists(ORDERS), [vec![], vec![], vec![place(5, 1)]]);

    let elsewhere = store.put(undelivered.moved(13, listing(MAILS, &[(Undelivered, 7)], 0)));
    assert_eq!([store.lists(ORDERS), store.lists(MAILS)], [Default::default(), [vec![], vec![], vec![place(7, 1)]]]);

    let relisting = Relisting::between(Some(QueueListing::anywhere_in(MAILS)), None);
    store.put(Write { relisting, ..elsewhere.then(14) });
    assert_eq!(store.queue_counts(), [QueueCounts::default(); 2]);
}

pub fn a_queues_pages_give_every_entry_once_and_in_order(store: &Probe) {
    let mut places: Vec<_> = (0..400).map(|number| place(if number % 2 == 0 { 200 } else { number }, number)).collect();
    store.put_all((0..).zip(&places).map(|(number, place)| insert(number, 1).queued(place.at.0)));
    places.sort();
    for limit in [7, 100, 1000] {
        assert_eq!(store.listed_in(ORDERS, Ready, limit), places, "in pages of {limit}");
    }
    assert_eq!(store.listed_in(MAILS, Ready, 10), []);
}

pub fn a_queue_is_counted_with_its_large_requests(store: &Probe) {
    const AT: u64 = 1_800_000_000_000;
    let open = |number, units| listing(ORDERS, &[(Open, AT + number)], units);
    let accept = |number| Write { relisting: Relisting::between(None, open(number, number % 3)), ..insert(number, 1) };
    let accepted = Vec::from_iter((0..300).map(accept));
    // Each twice, as after a reply that was lost.
    store.put_all(accepted.iter().flat_map(|write| [write.clone(), write.clone()]));
    let counts = QueueCounts { open: 300, extra_units: 300, oldest: Some(Timestamp(AT)), undelivered: 0 };
    assert_eq!(store.queue_counts(), [counts, QueueCounts::default()]);

    store.put_all((0..).zip(&accepted).map(|(number, write)| match number {
        ..100 => write.moved(2, None),
        100..250 => write.moved(2, listing(ORDERS, &[(Undelivered, 1)], 0)),
        _ => write.moved(2, open(number, number % 2)),
    }));
    let counts = QueueCounts { open: 50, extra_units: 25, oldest: Some(Timestamp(AT + 250)), undelivered: 150 };
    assert_eq!(store.queue_counts()[0], counts);
}

pub fn only_the_winner_of_a_race_is_listed_and_has_its_attachment(store: &Probe) {
    let gateways = [store.another(), store.another(), store.another()];
    let racer = |version: u64| insert(1, version).queued(version).with_request(version, HOUR);
    let replies = store.together((1..=30).map(|version| gateways[version % 3].write(racer(version as u64))));
    let winners = Vec::from_iter((1..).zip(replies).filter(|(_, reply)| reply.value.is_written()));
    let [(winner, _)] = winners[..] else { panic!("{winners:?}") };
    assert_eq!(store.listed_in(ORDERS, Ready, 10), [place(winner, 1)]);
    assert_eq!(store.read(id(1).of_request()), Some(bytes(winner)));
}

/// For the SQL stores.
pub fn the_tables_come_with_the_first_queue_and_have_their_own_version(
    store: &Probe,
    has_tables: impl Fn() -> bool,
    raise_version: impl Fn(),
) {
    store.put(claim(1, 10).announced(10));
    assert!(!has_tables());
    store.put(insert(2, 20).queued(5));
    assert!(has_tables());

    raise_version();
    let older = store.another();
    let refusal = older.try_swap(&insert(3, 30).queued(5)).unwrap_err();
    assert!(refusal.cause.contains("the queue's tables have version 2"), "{refusal}");
    older.put(claim(4, 40));
}

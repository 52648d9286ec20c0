use std::collections::{BTreeMap, VecDeque};

use proptest::{collection::vec, prelude::*};

use super::{queue::*, *};
use crate::testing::{HOUR, SILENCE, kept, seeded};

#[test]
fn a_line_moves_on_only_once_its_head_will_never_be_delivered_again() {
    let delivered = |outcome, pause| Some(queued().delivered(outcome, Sequel::Again(pause)));
    for (record, now, expected) in [
        (None, 0, Turn::Over),
        (Some(accepting()), 0, Turn::Soon),
        (Some(queued()), 0, Turn::Now),
        (Some(queued().in_delivery()), 0, Turn::NotBefore(at(1))),
        (delivered(LATER, LEASE), 1, Turn::NotBefore(at(11))),
        (delivered(LATER, HOUR), 1, Turn::NotBefore(at(61))),
        (delivered(SILENCE, LEASE), 11, Turn::NotBefore(at(21))),
        (delivered(SILENCE, LEASE), 1000, Turn::NotBefore(at(1060))),
        (delivered(kept("paid"), LEASE), 1, Turn::Over),
        (Some(undelivered()), 1, Turn::Over),
    ] {
        assert_eq!(Place { operation: ID, ticket: TICKET }.turn(record.as_ref(), at(now)), expected, "{record:?}");
        assert_eq!(Place { operation: ID, ticket: SECOND }.turn(record.as_ref(), at(now)), Turn::Over);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn places_come_to_the_head_in_the_order_in_which_they_joined(joins in vec(any::<bool>(), 0..60), first in 0..1u64 << 63) {
        let (mut line, mut stored, mut model) = (Line::new(QueueId::of("pay"), first, at(0)), BTreeMap::new(), VecDeque::new());
        for (number, joins) in joins.into_iter().enumerate() {
            if joins {
                let place = Place { operation: ID, ticket: Token(number as u64) };
                stored.extend(line.join(place, at(0)).map(|number| (number, place)));
                model.push_back(place);
            } else {
                line = line.advanced(stored.remove(&line.behind.start), at(0));
                model.pop_front();
            }
            prop_assert_eq!((line.head, line.is_empty()), (model.front().copied(), model.is_empty()));
            prop_assert!(line.behind.clone().eq(stored.keys().copied()));
        }
    }
}

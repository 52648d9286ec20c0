//! A write as the steps of `swap.lua`.

use super::{
    keys::{KeyNames, shard_of},
    scripts::{SWAP, ScriptCall, add_witness},
};
use crate::{
    operation::{Id, QueueId, Timestamp},
    store::{Entry, Index, QueueList, QueueListing, Relisting, Witness, Write},
};

#[derive(Clone, Copy)]
enum Step<'a> {
    Unlist(SortedSet),
    List(SortedSet, Timestamp),
    Attach(&'a Entry),
    /// For the attachment before it.
    Announce(Timestamp),
    Delete(Id),
    SetUnits(QueueId, u64),
}

#[derive(Clone, Copy)]
enum SortedSet {
    Index(Index),
    Queue(QueueId, QueueList),
}

pub fn swap(keys: &KeyNames, writes: &[Box<Write>]) -> ScriptCall {
    let (witness, steps) = (Witness::of_batch(writes), Vec::from_iter(writes.iter().map(|write| steps(write))));
    let own_keys: usize = steps.iter().map(|steps| 1 + steps.len()).sum();
    let mut call = SWAP.call(own_keys + usize::from(witness.is_some()));
    for (write, steps) in writes.iter().zip(&steps) {
        call.arg(keys.record(write.entry.id));
        steps.iter().for_each(|step| step.add_key(&mut call, keys, shard_of(write.entry.id)));
    }
    call.arg(witness.map(|witness| keys.record(witness.id)));
    for (write, steps) in writes.iter().zip(&steps) {
        let expected = write.expected.map(|version| version.0.to_be_bytes());
        call.arg(expected.as_ref().map_or(&[][..], |version| version));
        call.arg(&write.entry.bytes[..]).arg(write.entry.ttl_ms());
        call.arg(String::from_iter(steps.iter().map(Step::letter)));
        steps.iter().for_each(|step| step.add_arguments(&mut call));
    }
    add_witness(&mut call, writes, witness);
    call
}

fn steps(write: &Write) -> Vec<Step<'_>> {
    let (was, now) = (write.old_indexes, write.entry.listing);
    let left = Index::ALL.into_iter().filter(|index| was.get(*index).is_some() && now.get(*index).is_none());
    let mut steps = Vec::from_iter(left.map(|index| Step::Unlist(SortedSet::Index(index))));
    if let Some(Relisting { old, new }) = write.relisting.as_deref() {
        old.iter().for_each(|old| leave_queue(&mut steps, *old, new.filter(|new| new.queue == old.queue)));
        new.iter().for_each(|new| enter_queue(&mut steps, *new));
    }
    steps.extend(Index::ALL.into_iter().filter_map(|index| Some(Step::List(SortedSet::Index(index), now.get(index)?))));
    for attachment in &write.attachments {
        steps.push(if attachment.ttl.is_zero() { Step::Delete(attachment.id) } else { Step::Attach(attachment) });
        steps.extend(attachment.listing.get(Index::Events).map(Step::Announce));
    }
    steps
}

/// It always leaves `Ready`, if only to come back, so that it begins with a step which a full Redis allows.
fn leave_queue(steps: &mut Vec<Step>, old: QueueListing, new: Option<QueueListing>) {
    let leaves = |list| old.get(list).is_some() && new.is_none_or(|new| new.get(list).is_none());
    let left = QueueList::ALL.into_iter().filter(|list| *list == QueueList::Ready || leaves(*list));
    steps.extend(left.map(|list| Step::Unlist(SortedSet::Queue(old.queue, list))));
    if leaves(QueueList::Open) || old.extra_units > new.map_or(0, |new| new.extra_units) {
        steps.push(Step::SetUnits(old.queue, 0));
    }
}

fn enter_queue(steps: &mut Vec<Step>, new: QueueListing) {
    let enter = |list| Some(Step::List(SortedSet::Queue(new.queue, list), new.get(list)?));
    steps.extend(QueueList::ALL.into_iter().filter_map(enter));
    steps.extend((new.extra_units > 0).then_some(Step::SetUnits(new.queue, new.extra_units)));
}

impl Step<'_> {
    fn letter(&self) -> char {
        match self {
            Step::Unlist(_) => '-',
            Step::List(..) => '+',
            Step::Attach(_) => 'e',
            Step::Announce(_) => 'q',
            Step::Delete(_) => 'd',
            Step::SetUnits(..) => 'u',
        }
    }

    fn add_key(self, call: &mut ScriptCall, keys: &KeyNames, shard: u8) {
        match self {
            Step::Unlist(set) | Step::List(set, _) => match set {
                SortedSet::Index(index) => call.arg(keys.index(shard, index)),
                SortedSet::Queue(queue, list) => call.arg(keys.queue_list(shard, queue, list)),
            },
            Step::Attach(&Entry { id, .. }) | Step::Delete(id) => call.arg(keys.record(id)),
            Step::Announce(_) => call.arg(keys.index(shard, Index::Events)),
            Step::SetUnits(queue, _) => call.arg(keys.queue_units(shard, queue)),
        };
    }

    fn add_arguments(self, call: &mut ScriptCall) {
        match self {
            Step::Unlist(_) | Step::Delete(_) => call,
            Step::List(_, at) | Step::Announce(at) => call.arg(at.0),
            Step::Attach(entry) => call.arg(&entry.bytes[..]).arg(entry.ttl_ms()),
            Step::SetUnits(_, units) => call.arg(units),
        };
    }
}

//! Reads what transactions have written, as a `read_committed` consumer does.

use std::collections::BTreeSet;

use bytes::Bytes;
use ringwake::internals::protocol::{Batch, Offset};

use super::{Message, Number, send};
use crate::clients::find_leader;
use crate::node::{Entry, Log, Node};
use crate::scenario::OFFSETS_TOPIC;
use crate::surroundings::{Condition, Surroundings};

/// Reads some records at a node that believes it leads, and asks for one of the latest offsets.
pub fn read_somewhere(nodes: &[Node], around: &mut Surroundings) {
    let partition = around.random.usize(..around.scenario.user_topics());
    for node in nodes {
        let replica = &node.shard.replicas[partition];
        let log = &replica.log;
        let stable = (replica.leader()).and_then(|it| it.certain_stable_offset(log.view()));
        if let Some(stable) =
            stable.filter(|_| around.host(node.id).condition == Condition::Running)
        {
            let from = Offset(around.random.i64(log.start.0..=stable.0));
            read(partition, log, from, stable, around);
        }
    }
    let unread = around.audit.transactions.unread_offsets();
    if let Some(&number) = around
        .random
        .choice(&unread[unread.len().saturating_sub(3)..])
    {
        fetch_offset(number, nodes, around);
    }
}

/// Says what is not stable yet, if anything.
pub fn read_everything(nodes: &[Node], around: &mut Surroundings) -> Option<&'static str> {
    for partition in 0..around.scenario.topics.len() {
        let leader = around.audit.state(partition).and_then(|it| it.leader);
        let log = &nodes[leader.expect("it is whole").0 as usize]
            .shard
            .replicas[partition]
            .log;
        if log.history.last_stable_offset(log.start) < log.end {
            return Some("a stable offset is stuck");
        }
        if partition < around.scenario.user_topics() {
            read(partition, log, log.start, log.end, around);
        }
    }
    around.audit.transactions.is_final = true;
    let unread = around.audit.transactions.unread_offsets();
    (unread.iter()).for_each(|&number| fetch_offset(number, nodes, around));
    (!unread.is_empty()).then_some("a group's offset is stuck in a transaction")
}

fn fetch_offset(number: Number, nodes: &[Node], around: &mut Surroundings) {
    if let Some((_, node)) = find_leader(OFFSETS_TOPIC, nodes, around) {
        send(node, Message::FetchOffset(number), around);
    }
}

fn read(partition: usize, log: &Log, from: Offset, stable: Offset, around: &mut Surroundings) {
    let mut entries = log.read(log.between(from, stable));
    while !entries.is_empty() {
        let (fetched, rest) = entries.split_at(around.random.usize(1..=entries.len()));
        take_fetch(partition, log, fetched, around);
        entries = rest;
    }
}

/// Drops a producer's batches from where the reply lists it as aborted until its abort marker.
fn take_fetch(partition: usize, log: &Log, fetched: &[Entry], around: &mut Surroundings) {
    let batch = |entry: &Entry| Batch {
        header: entry.header,
        body: Bytes::new(),
    };
    fetched.iter().for_each(|it| it.check_intact("served"));
    let batches: Vec<_> = fetched.iter().map(batch).collect();
    let listed = log.history.transactions.aborted.among(&batches);
    let (mut listed, mut aborted) = (listed.iter().peekable(), BTreeSet::new());
    for entry in fetched.iter().filter(|it| it.header.is_transactional()) {
        while let Some(abort) = listed.next_if(|it| it.first_offset < entry.end) {
            aborted.insert(abort.producer);
        }
        let producer = entry.header.producer_id();
        match entry.marker {
            Some(marker) if marker.is_commit => {}
            Some(_) => _ = aborted.remove(&producer),
            None => check(partition, log, entry, !aborted.contains(&producer), around),
        }
    }
}

fn check(partition: usize, log: &Log, entry: &Entry, is_shown: bool, around: &mut Surroundings) {
    let mut later = log.between(entry.end, log.history.high_watermark).iter();
    let producer = entry.header.producer_id();
    let marker = later.find_map(|it| it.marker.filter(|marker| marker.producer == producer));
    let marker = marker.unwrap_or_else(|| panic!("t{partition}: {entry:?} is read undecided"));
    let (audit, number) = (&mut around.audit, entry.content as Number);
    audit.count(match is_shown {
        true => "committed batches read",
        false => "aborted batches skipped",
    });
    (audit.transactions).observe(number, is_shown, &format!("t{partition}, {entry:?},"));
    audit.transactions.observe_marker(number, &marker);
}

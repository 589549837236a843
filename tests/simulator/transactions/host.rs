//! What a node does for transactions: it runs their coordinator, asks for clearance, and carries
//! markers.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ringwake::internals::coordination::Machine;
use ringwake::internals::group::{self, Caller};
use ringwake::internals::protocol::batch::{Clearance, Marker};
use ringwake::internals::protocol::messages::offset_fetch::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic,
};
use ringwake::internals::protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequest, TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use ringwake::internals::protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId, Str};
use ringwake::internals::transaction::{Enquiry, Marking, Request, Response};

use super::{Answer, Call, Message, Number, Receipt, Transactions, Waiter, Write, send};
use crate::clients::Produce;
use crate::event::{MILLISECOND, ShardInput};
use crate::groups::{Asker, Groups, TOPIC};
use crate::node::{Seat, Shard, Simulated};
use crate::scenario::TRANSACTIONS_TOPIC;
use crate::surroundings::Surroundings;

/// The markers that a node is carrying, with the epoch of the coordinator that asked for each.
pub type Errands = BTreeMap<usize, (LeaderEpoch, Marking)>;

/// Each transaction commits to a group of its own, so that its offset stays there to be read.
pub fn group_of(transaction: Number) -> Str {
    format!("of-{transaction}").into()
}

impl Message {
    pub fn arrive(self, shard: &mut Shard, around: &mut Surroundings) {
        match self {
            Self::Ask(request, call, number) => ask(request, call, number, shard, around),
            Self::Write(write) => {
                let history = &shard.replicas[write.partition].log.history;
                if (write.batch.as_ref()).is_some_and(|it| !history.needs_clearance(&it.header)) {
                    return store(write, None, shard, around);
                }
                let enquiry = Self::Enquire(shard.node, write);
                send_to_leader(TRANSACTIONS_TOPIC, enquiry, shard, around);
            }
            Self::Enquire(node, write) => enquire(node, write, shard, around),
            Self::Cleared(write, Ok(clearance)) => store(write, Some(clearance), shard, around),
            Self::Cleared(write, Err(code)) => Waiter::Worker(write.call).answer(code, around),
            Self::Mark(marker, receipt) => mark(marker, receipt, shard, around),
            Self::Marked(receipt, code) => {
                let running = shard.errands.get_mut(&receipt.errand);
                if let Some((_, rest)) = running.filter(|_| !code.is_error()) {
                    let marked = id_of(receipt.partition, around);
                    rest.partitions.retain(|&it| it != marked);
                    if rest.partitions.is_empty() {
                        finish_errand(receipt.errand, shard, around);
                    }
                }
            }
            Self::Overdue(errand) => finish_errand(errand, shard, around),
            Self::FetchOffset(number) => fetch_offset(number, shard, around),
        }
    }
}

fn ask(
    mut request: Request,
    call: Call,
    number: Option<Number>,
    shard: &mut Shard,
    around: &mut Surroundings,
) {
    let audit = &mut around.audit.transactions;
    match (&mut request, number) {
        (Request::Init { spare_id, .. }, _) => *spare_id = audit.new_producer_id(),
        (Request::End { .. }, Some(number)) if audit.is_overtaken(number) => return,
        (Request::End { .. }, _) => {}
        (_, number) => audit.note_add(number.expect("it is open"), around.time),
    }
    coordinate::<Transactions>(request, Waiter::Worker(call), |it| it, shard, around);
}

fn enquire(node: NodeId, write: Write, shard: &mut Shard, around: &mut Surroundings) {
    let audit = &around.audit.transactions;
    if write.batch.is_none() && audit.is_overtaken(write.transaction) {
        return;
    }
    let transaction = audit.get(write.transaction);
    let request = Request::Clear(Enquiry {
        transactional_id: write.transactional_id.clone(),
        producer: transaction.identity.0,
        producer_epoch: transaction.identity.1,
        partitions: vec![id_of(write.partition, around)],
        may_add: transaction.is_modern,
    });
    let waiter = Waiter::Enquirer(node, Box::new(write));
    coordinate::<Transactions>(request, waiter, |it| it, shard, around);
}

fn store(write: Write, clearance: Option<Clearance>, shard: &mut Shard, around: &mut Surroundings) {
    let number = write.transaction;
    if let Some(batch) = write.batch {
        let waiter = Waiter::Worker(write.call);
        let request = Produce::in_transaction(write.partition, batch, number, clearance, waiter);
        return shard.produce(request, around);
    }
    let (producer_id, producer_epoch) = around.audit.transactions.get(number).identity;
    let request = TxnOffsetCommitRequest {
        transactional_id: write.transactional_id,
        group_id: group_of(number),
        producer_id,
        producer_epoch,
        topics: vec![TxnOffsetCommitRequestTopic {
            name: TOPIC.into(),
            partitions: vec![TxnOffsetCommitRequestPartition {
                committed_offset: Offset(number as i64),
                ..Default::default()
            }],
        }],
        ..Default::default()
    };
    let request = group::Request::TxnCommit(request, clearance.expect("offsets always need it"));
    ask_groups(
        request,
        Waiter::Committer(write.call, number),
        shard,
        around,
    );
}

fn mark(marker: Marker, receipt: Receipt, shard: &mut Shard, around: &mut Surroundings) {
    let (partition, waiter) = (receipt.partition, Waiter::Marker(receipt));
    if around.scenario.topics[partition].is_internal() {
        return ask_groups(group::Request::Mark(marker), waiter, shard, around);
    }
    let request = Produce::in_transaction(partition, marker.to_batch(), 0, None, waiter);
    shard.produce(request, around);
    if around.one_in(around.scenario.spike_odds / 2) {
        around.tempt_fate(shard.node, partition);
    }
}

fn fetch_offset(number: Number, shard: &mut Shard, around: &mut Surroundings) {
    let group = OffsetFetchRequestGroup {
        group_id: group_of(number),
        topics: Some(vec![OffsetFetchRequestTopic {
            name: TOPIC.into(),
            partition_indexes: vec![0],
        }]),
        ..Default::default()
    };
    if shard.groups.is_some() {
        let moment = around.audit.transactions.moment(number);
        let request = group::Request::FetchOffsets(group, true);
        ask_groups(request, Waiter::Reader(number, moment), shard, around);
    }
}

fn ask_groups(
    request: group::Request,
    waiter: Waiter,
    shard: &mut Shard,
    around: &mut Surroundings,
) {
    let caller = Caller {
        version: 5,
        client_id: Str::default(),
        host: Ipv4Addr::LOCALHOST.into(),
        subject: None,
    };
    coordinate::<Groups>((request, caller), waiter, Asker::Other, shard, around);
}

fn coordinate<M: Simulated>(
    request: M::Request,
    waiter: Waiter,
    ticket: impl FnOnce(Waiter) -> M::Ticket,
    shard: &mut Shard,
    around: &mut Surroundings,
) {
    match shard.admit::<M>(&request) {
        Ok(_) => shard.coordinate::<M>(request, ticket(waiter), around),
        Err(code) => waiter.answer(code, around),
    }
}

fn finish_errand(errand: usize, shard: &mut Shard, around: &mut Surroundings) {
    if let Some((epoch, rest)) = shard.errands.remove(&errand) {
        shard.tell_seat::<Transactions>(epoch, around, |it, now| it.handle_errand(rest, now));
    }
}

/// To the leader that this node knows of, unless the path there is blocked.
fn send_to_leader(topic: &str, message: Message, shard: &Shard, around: &mut Surroundings) {
    let state = (shard.image.as_ref()).and_then(|image| image.topic(topic)?.partition(0));
    if let Some(leader) = state.and_then(|it| it.leader)
        && (leader == shard.node || around.probe(shard.node, leader).is_some())
    {
        send(leader, message, around);
    }
}

fn id_of(partition: usize, around: &Surroundings) -> PartitionId {
    let found = around.scenario.topics[partition].find(&around.audit.image);
    found.expect("it has been made").0
}

impl Waiter {
    /// A reply leaves a group coordinator.
    pub fn hear_groups(self, reply: group::Response, around: &mut Surroundings) {
        match (self, reply) {
            (waiter, group::Response::Mark(code)) => waiter.answer(code, around),
            (waiter, group::Response::TxnCommit(reply)) => {
                waiter.answer(reply.topics[0].partitions[0].error_code, around)
            }
            (Self::Reader(number, moment), group::Response::FetchOffsets(reply)) => {
                let found = &reply.topics[0].partitions[0];
                if found.error_code == ErrorCode::UNSTABLE_OFFSET_COMMIT {
                    return around.audit.count("unstable offsets");
                }
                let is_there = found.committed_offset == Offset(number as i64);
                (around.audit.transactions).observe_offset(number, is_there, moment);
            }
            other => panic!("a reply of the wrong kind: {other:?}"),
        }
    }
}

impl Simulated for Transactions {
    fn seat(shard: &mut Shard) -> &mut Option<Seat<Self>> {
        &mut shard.transactions
    }

    fn deliver(waiter: Waiter, response: Response, epoch: LeaderEpoch, around: &mut Surroundings) {
        let (call, code, issued) = match (waiter, response) {
            (Waiter::Enquirer(node, write), Response::Clear(verdicts)) => {
                return send(node, Message::Cleared(*write, verdicts[0]), around);
            }
            (Waiter::Worker(call), Response::Init(it)) => {
                (call, it.error_code, (it.producer_id, it.producer_epoch))
            }
            (Waiter::Worker(call), Response::End(it)) => {
                (call, it.error_code, (it.producer_id, it.producer_epoch))
            }
            (waiter, Response::AddOffsets(it)) => {
                return waiter.answer(it.error_code, around);
            }
            (waiter, Response::AddPartitions(it)) => {
                let result = &it.results_by_topic[0].results_by_partition[0];
                return waiter.answer(result.partition_error_code, around);
            }
            other => panic!("a reply of the wrong kind: {other:?}"),
        };
        let partition = around.scenario.place_of(TRANSACTIONS_TOPIC);
        let answer = Answer {
            code,
            issued: Some(issued),
            is_current: partition.is_some_and(|it| around.audit.epoch(it) == epoch),
        };
        call.answer(answer, around);
    }

    fn start(marking: Marking, epoch: LeaderEpoch, shard: &mut Shard, around: &mut Surroundings) {
        around.errands += 1;
        let errand = around.errands;
        for partition in 0..around.scenario.topics.len() {
            if marking.partitions.contains(&id_of(partition, around)) {
                let receipt = Receipt {
                    node: shard.node,
                    errand,
                    partition,
                };
                let topic = around.scenario.topics[partition].name.clone();
                send_to_leader(
                    &topic,
                    Message::Mark(marking.marker, receipt),
                    shard,
                    around,
                );
            }
        }
        shard.errands.insert(errand, (epoch, marking));
        let overdue = ShardInput::Transaction(Box::new(Message::Overdue(errand)));
        let timeout = 2 * around.scenario.commit_time() + 50 * MILLISECOND;
        around.tell_shard(shard.node, timeout, overdue);
    }
}

//! Transactional producers and their readers. Whatever they or the brokers send on a transaction's
//! behalf may be lost, late or repeated.

mod audit;
mod host;
mod reader;
mod worker;

use ringwake::internals::protocol::batch::{Batch, Clearance, Marker};
use ringwake::internals::protocol::{ErrorCode, NodeId, ProducerId, Str};
use ringwake::internals::transaction::{Coordinator, Request};

pub use self::audit::TransactionAudit;
pub use self::host::Errands;
use self::worker::Worker;
use crate::clients::ClientEvent;
use crate::event::{Event, MILLISECOND, Micros, ShardInput};
use crate::node::Node;
use crate::surroundings::Surroundings;

pub type Transactions = Coordinator<Waiter>;
/// A producer id and its epoch.
type Identity = (ProducerId, i16);
/// Numbers a run's transactions. It is also the content of their batches and the offset they commit.
type Number = usize;

/// A worker, and which of its requests this is.
#[derive(Clone, Copy, Debug)]
pub struct Call(usize, u32);

/// A Produce or a TxnOffsetCommit.
#[derive(Clone, Debug)]
pub struct Write {
    call: Call,
    transactional_id: Str,
    transaction: Number,
    partition: usize,
    /// `None` for offsets.
    batch: Option<Batch>,
}

#[derive(Clone, Debug)]
pub enum Message {
    /// From a worker to its coordinator.
    Ask(Request, Call, Option<Number>),
    Write(Write),
    /// From the node that has this write to the coordinator, and back.
    Enquire(NodeId, Write),
    Cleared(Write, Result<Clearance, ErrorCode>),
    /// From a coordinator's node to a partition's leader, and back.
    Mark(Marker, Receipt),
    Marked(Receipt, ErrorCode),
    /// A coordinator's node gives up on the answers to this errand.
    Overdue(usize),
    FetchOffset(Number),
}

/// Says which marker an answer is for.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    node: NodeId,
    errand: usize,
    partition: usize,
}

/// Whoever waits for a coordinator or a leader.
#[derive(Debug)]
pub enum Waiter {
    Worker(Call),
    Enquirer(NodeId, Box<Write>),
    Marker(Receipt),
    /// Of a transaction's offset.
    Committer(Call, Number),
    /// It carries the audit's knowledge of when the request was taken.
    Reader(Number, audit::Moment),
}

#[derive(Debug)]
pub enum TransactionEvent {
    /// A worker sends its next request, unless it has begun a later call than this.
    Wake(Call),
    Reply(Call, Answer),
    Read,
}

#[derive(Clone, Copy, Debug)]
pub struct Answer {
    code: ErrorCode,
    issued: Option<Identity>,
    /// It comes from the newest leader, which knows all that has happened.
    is_current: bool,
}

pub struct Workers(Vec<Worker>);

impl Workers {
    pub fn new(around: &mut Surroundings) -> Self {
        let ids = around.random.usize(1..=2);
        let count = ids + usize::from(around.random.bool());
        schedule(0, TransactionEvent::Read, around);
        Self(Vec::from_iter(
            (0..count).map(|place| Worker::new(place, ids, around)),
        ))
    }

    pub fn handle(&mut self, event: TransactionEvent, nodes: &[Node], around: &mut Surroundings) {
        match event {
            TransactionEvent::Wake(call) => self.0[call.0].wake(call.1, nodes, around),
            TransactionEvent::Reply(call, answer) => self.0[call.0].hear(call.1, answer, around),
            TransactionEvent::Read => {
                reader::read_somewhere(nodes, around);
                let pause = around.random.u64(..200 * MILLISECOND);
                schedule(pause, TransactionEvent::Read, around);
            }
        }
    }

    /// What they still lack to be whole again, if anything. The partitions must be whole.
    pub fn shortfall(&self, nodes: &[Node], around: &mut Surroundings) -> Option<&'static str> {
        match self.0.iter().all(Worker::is_served) {
            true => reader::read_everything(nodes, around),
            false => Some("a producer has not committed a transaction"),
        }
    }
}

fn schedule(delay: Micros, event: TransactionEvent, around: &mut Surroundings) {
    around.schedule(delay, Event::Client(ClientEvent::Transaction(event)));
}

/// Unlike a connection, this keeps no order, and a copy may arrive several transactions later.
fn send(to: NodeId, message: Message, around: &mut Surroundings) {
    let (is_stormy, scenario) = (around.is_stormy(), &around.scenario);
    let (usual, few_commits) = (scenario.network_delay, 10 * scenario.commit_time());
    let copies = match around.random.u8(..50) {
        0 if is_stormy => 0,
        1..8 if is_stormy => 2,
        _ => 1,
    };
    for copy in 0..copies {
        let delay = match is_stormy && (copy > 0 || around.one_in(15)) {
            false => around.delay(usual),
            true if copy > 0 && around.one_in(3) => around.fault_span(),
            true => around.random.u64(..few_commits),
        };
        around.tell_shard(
            to,
            delay,
            ShardInput::Transaction(Box::new(message.clone())),
        );
    }
}

impl Call {
    fn answer(self, answer: Answer, around: &mut Surroundings) {
        if !(around.is_stormy() && around.one_in(50)) {
            let delay = around.delay(around.scenario.network_delay);
            schedule(delay, TransactionEvent::Reply(self, answer), around);
        }
    }
}

impl Waiter {
    /// Answers with a bare code.
    pub fn answer(self, code: ErrorCode, around: &mut Surroundings) {
        let answer = Answer {
            code,
            issued: None,
            is_current: false,
        };
        match self {
            Self::Worker(call) => call.answer(answer, around),
            Self::Committer(call, transaction) => {
                if !code.is_error() {
                    around.audit.transactions.stage_offset(transaction);
                }
                call.answer(answer, around);
            }
            Self::Enquirer(node, write) => send(node, Message::Cleared(*write, Err(code)), around),
            Self::Marker(receipt) => send(receipt.node, Message::Marked(receipt, code), around),
            Self::Reader(..) => {}
        }
    }
}

//! A transactional producer of either protocol. It has one request in flight, and now and then
//! crashes or stalls in the middle of a transaction.

use std::collections::{BTreeMap, VecDeque};

use ringwake::internals::protocol::messages::add_offsets_to_txn::AddOffsetsToTxnRequest;
use ringwake::internals::protocol::messages::add_partitions_to_txn::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnTopic,
};
use ringwake::internals::protocol::messages::end_txn::EndTxnRequest;
use ringwake::internals::protocol::messages::init_producer_id::InitProducerIdRequest;
use ringwake::internals::protocol::{BatchBuilder, Compression, ErrorCode, ProducerId, Str};
use ringwake::internals::transaction::Request;

use super::host::group_of;
use super::{Answer, Call, Identity, Message, Number, TransactionEvent, Write, schedule, send};
use crate::clients::find_leader;
use crate::event::{MILLISECOND, Micros, SECOND};
use crate::node::Node;
use crate::scenario::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC, pick};
use crate::surroundings::Surroundings;

const MAX_ATTEMPTS: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Init,
    Add(usize),
    Write(usize),
    AddOffsets,
    CommitOffset,
    End { is_commit: bool },
}

pub struct Worker {
    place: usize,
    transactional_id: Str,
    /// It shares its id with another, and each makes a zombie of the other until the calm.
    is_rival: bool,
    is_modern: bool,
    identity: Option<Identity>,
    /// The next in each partition.
    sequences: BTreeMap<usize, i32>,
    transaction: Option<Number>,
    began_in_calm: bool,
    steps: VecDeque<Step>,
    attempts: u64,
    call: u32,
    is_served: bool,
}

impl Worker {
    pub fn new(place: usize, ids: usize, around: &mut Surroundings) -> Self {
        let mut worker = Self {
            place,
            transactional_id: format!("id{}", place % ids).into(),
            is_rival: place >= ids,
            is_modern: false,
            identity: None,
            sequences: BTreeMap::new(),
            transaction: None,
            began_in_calm: false,
            steps: VecDeque::new(),
            attempts: 0,
            call: 0,
            is_served: false,
        };
        worker.restart(around);
        worker
    }

    pub fn is_served(&self) -> bool {
        self.is_served
    }

    pub fn wake(&mut self, call: u32, nodes: &[Node], around: &mut Surroundings) {
        if call != self.call {
            return;
        }
        self.is_served |= self.is_rival && !around.is_stormy();
        if self.is_served {
            return;
        }
        if self.attempts == MAX_ATTEMPTS {
            return self.give_up(around);
        }
        if self.steps.is_empty() {
            self.begin(around);
        }
        self.attempts += 1;
        let timeout = self.attempts * (2 * around.scenario.commit_time() + 20 * MILLISECOND);
        let is_write = matches!(self.steps[0], Step::Write(_) | Step::CommitOffset);
        if is_write && around.is_stormy() && around.one_in(10) {
            // It aborts while this is under way.
            self.attempts = MAX_ATTEMPTS;
            self.wait(around.random.u64(..around.scenario.commit_time()), around);
        } else {
            self.wait(timeout, around);
        }
        let (topic, message) = self.message(around);
        // Each time afresh, so that it may well go back to a leader that has been deposed.
        if let Some((_, node)) = find_leader(&topic, nodes, around) {
            send(node, message, around);
        }
    }

    pub fn hear(&mut self, call: u32, answer: Answer, around: &mut Surroundings) {
        if call != self.call {
            return;
        }
        match answer.code {
            ErrorCode::NONE => self.advance(answer, around),
            ErrorCode::PRODUCER_FENCED
            | ErrorCode::INVALID_PRODUCER_EPOCH
            | ErrorCode::INVALID_PRODUCER_ID_MAPPING => {
                around.audit.count("fenced producers");
                self.restart(around)
            }
            ErrorCode::INVALID_TXN_STATE | ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER => {
                assert!(
                    !answer.is_current || self.steps[0] != Step::End { is_commit: true },
                    "transaction {:?} was decided by a request that was not its own",
                    self.transaction
                );
                self.give_up(around)
            }
            code => {
                assert!(code.is_retriable(), "{:?} fails: {code:?}", self.steps[0]);
                self.wait(
                    around.random.u64(..self.attempts * 50 * MILLISECOND),
                    around,
                )
            }
        }
    }

    fn advance(&mut self, answer: Answer, around: &mut Surroundings) {
        let step = self.steps.pop_front().expect("it has asked");
        self.attempts = 0;
        if answer.issued.is_some_and(|it| Some(it) != self.identity) {
            self.identity = answer.issued;
            self.sequences.clear();
        }
        match step {
            Step::Write(partition) => *self.sequences.entry(partition).or_default() += 1,
            Step::End { is_commit } => {
                let number = self.transaction.take().expect("it was open");
                (around.audit.transactions).observe(number, is_commit, "the reply to EndTxn");
                around.audit.count(match (is_commit, self.is_modern) {
                    (true, true) => "commits with EndTxn 5",
                    (true, false) => "commits with older EndTxn",
                    (false, _) => "aborts",
                });
                self.is_served = is_commit && self.began_in_calm;
            }
            _ => {}
        }
        let is_stormy = around.is_stormy();
        if is_stormy && around.one_in(100) {
            self.restart(around);
        } else if is_stormy && around.one_in(80) {
            self.wait(around.fault_span(), around);
        } else {
            self.wait(around.task_delay(), around);
        }
    }

    fn begin(&mut self, around: &mut Surroundings) {
        for _ in 0..around.random.u8(1..=3) {
            let partition = around.random.usize(..around.scenario.user_topics());
            if !self.is_modern && !self.steps.contains(&Step::Add(partition)) {
                self.steps.push_back(Step::Add(partition));
            }
            self.steps.push_back(Step::Write(partition));
        }
        let has_offset = around.random.bool();
        if has_offset {
            (self.steps).extend((!self.is_modern).then_some(Step::AddOffsets));
            self.steps.push_back(Step::CommitOffset);
        }
        self.began_in_calm = !around.is_stormy();
        let is_commit = self.began_in_calm || !around.one_in(3);
        self.steps.push_back(Step::End { is_commit });
        let (audit, identity) = (&mut around.audit, self.identity.expect("it has begun"));
        self.transaction = Some((audit.transactions).begin(identity, self.is_modern, has_offset));
    }

    /// A write may yet arrive, so the old protocol needs a new epoch too (KIP-360).
    fn give_up(&mut self, around: &mut Surroundings) {
        if matches!(self.steps[0], Step::Init | Step::End { .. }) {
            return self.restart(around);
        }
        self.steps.clear();
        if self.is_modern || !around.one_in(4) {
            self.steps.push_back(Step::End { is_commit: false });
        }
        self.steps.extend((!self.is_modern).then_some(Step::Init));
        self.attempts = 0;
        self.wait(0, around);
    }

    /// As a new process, which may have been upgraded or rolled back.
    fn restart(&mut self, around: &mut Surroundings) {
        (self.identity, self.transaction, self.attempts) = (None, None, 0);
        self.is_modern = around.random.bool();
        self.steps = [Step::Init].into();
        let longest = if self.is_rival {
            3 * SECOND
        } else {
            SECOND / 20
        };
        self.wait(around.random.u64(..longest), around);
    }

    fn wait(&mut self, pause: Micros, around: &mut Surroundings) {
        self.call += 1;
        let wake = TransactionEvent::Wake(Call(self.place, self.call));
        schedule(pause, wake, around);
    }

    /// With the topic whose leader it is for.
    fn message(&self, around: &mut Surroundings) -> (String, Message) {
        let transactional_id = self.transactional_id.clone();
        let (producer_id, producer_epoch) = self.identity.unwrap_or((ProducerId::NONE, -1));
        let number = || self.transaction.expect("it is open");
        let request = match self.steps[0] {
            Step::Write(partition) => return self.write(partition, around),
            Step::CommitOffset => {
                let partition = around.scenario.place_of(OFFSETS_TOPIC);
                return self.write(partition.expect("it has been made"), around);
            }
            Step::Init => Request::Init {
                request: InitProducerIdRequest {
                    transactional_id: Some(transactional_id),
                    transaction_timeout_ms: pick(&mut around.random, [700, 2500, 2500]),
                    producer_id,
                    producer_epoch,
                },
                version: 4,
                spare_id: ProducerId::NONE,
            },
            Step::Add(partition) => Request::AddPartitions {
                request: AddPartitionsToTxnRequest {
                    transactional_id,
                    producer_id,
                    producer_epoch,
                    topics: vec![AddPartitionsToTxnTopic {
                        name: around.scenario.topics[partition].name.clone().into(),
                        partitions: vec![0],
                    }],
                },
                version: 3,
            },
            Step::AddOffsets => Request::AddOffsets {
                request: AddOffsetsToTxnRequest {
                    transactional_id,
                    producer_id,
                    producer_epoch,
                    group_id: group_of(number()),
                },
                version: 3,
            },
            Step::End { is_commit } => {
                (around.audit.transactions).ask_to_end(number(), is_commit, around.time);
                Request::End {
                    request: EndTxnRequest {
                        transactional_id,
                        producer_id,
                        producer_epoch,
                        committed: is_commit,
                    },
                    version: if self.is_modern { 5 } else { 4 },
                    spare_id: None,
                }
            }
        };
        let message = Message::Ask(request, Call(self.place, self.call), self.transaction);
        (TRANSACTIONS_TOPIC.into(), message)
    }

    fn write(&self, partition: usize, around: &Surroundings) -> (String, Message) {
        let topic = &around.scenario.topics[partition];
        let batch = (!topic.is_internal()).then(|| {
            let mut builder = BatchBuilder::new();
            builder.append(0, None, None, []);
            let mut batch = builder.finish(Compression::None);
            let (id, epoch) = self.identity.expect("it has begun");
            batch.set_producer(id, epoch, *self.sequences.get(&partition).unwrap_or(&0));
            batch.set_transactional();
            batch
        });
        let write = Write {
            call: Call(self.place, self.call),
            transactional_id: self.transactional_id.clone(),
            transaction: self.transaction.expect("it is open"),
            partition,
            batch,
        };
        (topic.name.clone(), Message::Write(write))
    }
}

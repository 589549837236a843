use super::*;

const CHANNEL: Channel = Channel {
    node: NodeId(1),
    serial: 1,
};
const IDENTITY: Identity = Identity {
    id: ProducerId(7),
    epoch: 0,
};
const TIMEOUT: Duration = Duration::from_secs(60);
const RECORDS: i32 = 10;

/// A queue of numbered batches, and its clock.
struct Partition {
    queue: Queue<u32>,
    now: Instant,
    pushed: u32,
}

#[derive(Clone, Copy, Debug)]
struct Sent {
    ticket: Ticket,
    batch: u32,
    stamp: Stamp,
}

impl Sent {
    /// The batch, its epoch and its sequence.
    fn numbers(self) -> (u32, i16, i32) {
        (self.batch, self.stamp.identity.epoch, self.stamp.sequence)
    }
}

impl Partition {
    fn new(identity: Identity) -> Self {
        let mut queue = Queue::new(5, true);
        assert!(queue.adopt(Some(identity)));
        Self {
            queue,
            now: Instant::now(),
            pushed: 0,
        }
    }

    /// Batch 0 has been accepted, and the next `count` are in flight.
    fn with_in_flight(count: usize) -> (Self, Vec<Sent>) {
        let mut partition = Self::new(IDENTITY);
        let first = partition.send().unwrap();
        partition.accept(first);
        assert_eq!(partition.outcomes(), [(0, Ok(()))]);
        let sent = (0..count).map(|_| partition.send().unwrap()).collect();
        (partition, sent)
    }

    /// Waits out any back-off, and makes a new batch if the queue wants one.
    fn send(&mut self) -> Option<Sent> {
        match self.queue.next(CHANNEL, self.now) {
            Next::Nothing => return None,
            Next::NothingUntil(time) => {
                self.now = time;
                return self.send();
            }
            Next::New => {
                self.queue.push(self.pushed, RECORDS, self.now + TIMEOUT);
                self.pushed += 1;
            }
            Next::Held => {}
        }
        let (ticket, batch, stamp) = self.queue.send(CHANNEL)?;
        Some(Sent {
            ticket,
            batch: *batch,
            stamp: stamp?,
        })
    }

    fn accept(&mut self, sent: Sent) {
        let receipt = Receipt::unacknowledged(self.now);
        self.queue.handle_reply(sent.ticket, Ok(receipt), self.now);
    }

    fn refuse(&mut self, sent: Sent, code: ErrorCode) {
        let error = Error::from_code(code, None);
        self.queue.handle_reply(sent.ticket, Err(error), self.now);
    }

    fn lose(&mut self, sent: Sent) {
        let error = Error::new(ErrorKind::Connection, "lost");
        self.queue.handle_reply(sent.ticket, Err(error), self.now);
    }

    fn expire_oldest(&mut self) {
        let oldest = self.queue.oldest_deadline();
        let is_due = |deadline| Some(deadline) <= oldest;
        self.queue
            .expire(is_due, |last| Error::timed_out("late", last));
    }

    /// For a failure, whether it may have been written.
    fn outcomes(&mut self) -> Vec<(u32, Result<(), bool>)> {
        let outcomes = std::iter::from_fn(|| self.queue.poll_outcome());
        let simplify = |outcome: Result<_>| {
            outcome
                .map(drop)
                .map_err(|error| error.may_have_been_written())
        };
        outcomes
            .map(|(batch, outcome)| (batch, simplify(outcome)))
            .collect()
    }
}

#[test]
fn the_first_batch_flies_alone_and_then_five_fly_together() {
    let mut partition = Partition::new(IDENTITY);
    partition.send().unwrap();
    assert!(partition.send().is_none());

    let (mut partition, sent) = Partition::with_in_flight(5);
    assert_eq!(sent[4].numbers(), (5, 0, 50));
    assert!(partition.send().is_none());
}

#[test]
fn after_a_failure_nothing_goes_until_all_are_back_and_then_the_oldest_goes_unchanged() {
    let (mut partition, sent) = Partition::with_in_flight(2);
    partition.refuse(sent[0], ErrorCode::NOT_ENOUGH_REPLICAS);
    assert!(partition.send().is_none());
    partition.refuse(sent[1], ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);

    let again = partition.send().unwrap();
    assert_eq!(again.numbers(), (1, 0, 10));
    partition.accept(again);
    assert_eq!(partition.send().unwrap().numbers(), (2, 0, 20));
}

#[test]
fn nothing_goes_to_a_new_leader_while_the_old_one_has_a_batch() {
    let (partition, _) = Partition::with_in_flight(1);
    let elsewhere = Channel {
        node: NodeId(2),
        ..CHANNEL
    };
    assert_eq!(
        partition.queue.next(elsewhere, partition.now),
        Next::Nothing
    );
}

#[test]
fn the_batches_behind_a_refused_one_go_on_in_a_new_epoch() {
    let (mut partition, sent) = Partition::with_in_flight(2);
    partition.refuse(sent[0], ErrorCode::MESSAGE_TOO_LARGE);
    partition.refuse(sent[1], ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
    assert_eq!(partition.outcomes(), [(1, Err(false))]);
    assert_eq!(partition.send().unwrap().numbers(), (2, 1, 0));
}

#[test]
fn a_batch_in_doubt_keeps_its_number_when_the_one_before_expires() {
    let (mut partition, sent) = Partition::with_in_flight(1);
    partition.now += Duration::from_millis(1);
    let second = partition.send().unwrap();
    partition.lose(sent[0]);
    partition.lose(second);
    partition.expire_oldest();
    assert_eq!(partition.outcomes(), [(1, Err(true))]);

    let again = partition.send().unwrap();
    assert_eq!(again.numbers(), (2, 0, 20));
    partition.accept(again);
    assert_eq!(partition.outcomes(), [(2, Ok(()))]);
    assert_eq!(partition.send().unwrap().numbers(), (3, 1, 0));
}

#[test]
fn a_batch_in_doubt_fails_rather_than_doubles_when_the_broker_has_forgotten_the_producer() {
    let (mut partition, sent) = Partition::with_in_flight(1);
    partition.lose(sent[0]);
    let again = partition.send().unwrap();
    partition.refuse(again, ErrorCode::UNKNOWN_PRODUCER_ID);
    assert_eq!(partition.outcomes(), [(1, Err(true))]);
}

#[test]
fn a_batch_that_was_never_written_is_renumbered_when_the_broker_has_forgotten_the_producer() {
    let (mut partition, sent) = Partition::with_in_flight(1);
    partition.refuse(sent[0], ErrorCode::UNKNOWN_PRODUCER_ID);
    assert_eq!(partition.send().unwrap().numbers(), (1, 1, 0));
}

#[test]
fn sequences_wrap_to_zero() {
    let (mut partition, _) = Partition::with_in_flight(0);
    partition.queue.next_stamp.as_mut().unwrap().sequence = i32::MAX - 3;
    partition.send().unwrap();
    assert_eq!(partition.send().unwrap().numbers(), (2, 0, 6));
}

#[test]
fn a_partition_that_runs_out_of_epochs_needs_another_producer_id() {
    let last = Identity {
        epoch: i16::MAX,
        ..IDENTITY
    };
    let mut partition = Partition::new(last);
    let sent = partition.send().unwrap();
    partition.refuse(sent, ErrorCode::INVALID_RECORD);
    assert!(!partition.queue.adopt(Some(IDENTITY)));
    assert!(partition.queue.adopt(Some(Identity {
        id: ProducerId(8),
        epoch: 0
    })));
}

/// A partition's leader, with Kafka's rules for one producer.
#[derive(Default)]
struct Leader {
    log: Vec<u32>,
    remembered: VecDeque<Stamp>,
}

impl Leader {
    /// The batches that the leader will never take.
    fn is_too_large(batch: u32) -> bool {
        batch % 23 == 7
    }

    fn produce(&mut self, Sent { batch, stamp, .. }: Sent) -> ErrorCode {
        if Self::is_too_large(batch) {
            return ErrorCode::MESSAGE_TOO_LARGE;
        }
        if let Some(last) = self.remembered.back() {
            let (epoch, known) = (stamp.identity.epoch, last.identity.epoch);
            let expected = if epoch == known {
                last.sequence + RECORDS
            } else {
                0
            };
            if epoch < known {
                return ErrorCode::INVALID_PRODUCER_EPOCH;
            } else if epoch == known && self.remembered.contains(&stamp) {
                return ErrorCode::NONE;
            } else if stamp.sequence != expected {
                return ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER;
            }
        }
        if self.remembered.len() == 5 {
            self.remembered.pop_front();
        }
        self.remembered.push_back(stamp);
        self.log.push(batch);
        ErrorCode::NONE
    }
}

#[test]
fn whatever_goes_wrong_the_log_is_in_order_and_agrees_with_the_outcomes() {
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut partition, mut leader) = (Partition::new(IDENTITY), Leader::default());
        let (mut wire, mut stragglers) = (VecDeque::new(), VecDeque::new());
        let mut outcomes = Vec::new();
        for _ in 0..400 {
            partition.now += Duration::from_millis(1);
            match random.u8(..20) {
                0..8 => wire.extend(partition.send()),
                8..15 => {
                    let Some(sent) = wire.pop_front() else {
                        continue;
                    };
                    let code = match random.u8(..12) {
                        0 => ErrorCode::NOT_ENOUGH_REPLICAS,
                        1 => {
                            leader.produce(sent);
                            ErrorCode::NOT_LEADER_OR_FOLLOWER
                        }
                        _ => leader.produce(sent),
                    };
                    match code {
                        ErrorCode::NONE => partition.accept(sent),
                        code => partition.refuse(sent, code),
                    }
                }
                // The connection is given up, but the broker may still read what was in it.
                15 => {
                    stragglers.extend(&wire);
                    wire.drain(..).for_each(|sent| partition.lose(sent));
                }
                16 => partition.expire_oldest(),
                _ => {
                    for sent in stragglers.drain(..random.usize(..=stragglers.len())) {
                        leader.produce(sent);
                    }
                }
            }
            outcomes.extend(partition.outcomes());
        }
        for sent in stragglers {
            leader.produce(sent);
        }
        assert!(
            leader.log.is_sorted_by(|a, b| a < b),
            "seed {seed}: {:?}",
            leader.log
        );
        assert!(outcomes.len() > 10, "seed {seed} made no progress");
        for (expected, (batch, outcome)) in (0..).zip(outcomes) {
            assert_eq!(batch, expected, "seed {seed}");
            if outcome != Err(true) {
                assert_eq!(
                    leader.log.contains(&batch),
                    outcome.is_ok(),
                    "seed {seed}, batch {batch}"
                );
            }
        }
    }
}

#[test]
fn in_a_transaction_a_sequence_error_fails_the_batches_and_never_raises_the_epoch() {
    let (mut partition, sent) = Partition::with_in_flight(2);
    partition.queue.transactional = true;
    for sent in sent {
        let refusal = Error::from_code(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, None);
        (partition.queue).handle_reply(sent.ticket, Err(refusal), partition.now);
    }
    let outcomes = partition.outcomes();
    assert!(matches!(outcomes[..], [(1, Err(_)), (2, Err(_))]));
    assert!(partition.send().is_none());

    partition.queue.start_again();
    let epoch = 5;
    assert!(partition.queue.adopt(Some(Identity { epoch, ..IDENTITY })));
    assert_eq!(partition.send().unwrap().numbers(), (3, epoch, 0));
}

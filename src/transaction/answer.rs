//! Checks each request, and turns it into an event of one transactional id.

use super::limits::{FEW_PARTITIONS, MAX_ID_BYTES, MAX_IDS, MAX_PARTITIONS};
use super::producer::{Claim, Identity, Phase, Producer};
use super::request::added;
use super::{Coordinator, Enquiry, Request, Response, view};
use crate::coordination::{Machine, Now, partition_for};
use crate::group;
use crate::metadata::Image;
use crate::protocol::batch::Clearance;
use crate::protocol::messages::add_offsets_to_txn::AddOffsetsToTxnRequest;
use crate::protocol::messages::add_partitions_to_txn::AddPartitionsToTxnRequest;
use crate::protocol::messages::end_txn::{EndTxnRequest, EndTxnResponse};
use crate::protocol::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use crate::protocol::{ErrorCode, PartitionId, ProducerId};

type Outcome = Result<Response, ErrorCode>;

impl<T> Coordinator<T> {
    pub(super) fn answer(&mut self, request: &Request, now: Now) -> Outcome {
        let id = request.transactional_id().map_or("", |id| id);
        match request {
            Request::List(filters) => {
                self.save_all();
                view::list(self.producers.values(), filters, now.unix_ms).map(Response::List)
            }
            _ if id.is_empty() || id.len() > MAX_ID_BYTES => Err(ErrorCode::INVALID_REQUEST),
            Request::Init {
                request, spare_id, ..
            } => self.init(id, request, *spare_id, now),
            Request::AddPartitions { request, .. } => self.add_partitions(request, now),
            Request::AddOffsets { request, .. } => self.add_offsets(request, now),
            Request::End {
                request,
                version,
                spare_id,
            } => self.end(request, *version, *spare_id, now),
            Request::Clear(enquiry) => self.clear(enquiry, now),
            Request::Describe(_) => {
                self.save_all();
                let producer = self.producers.get(id);
                let producer = producer.ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)?;
                Ok(Response::Describe(view::describe(producer, &self.image)))
            }
        }
    }

    fn init(
        &mut self,
        id: &str,
        request: &InitProducerIdRequest,
        spare_id: ProducerId,
        now: Now,
    ) -> Outcome {
        let held = match (request.producer_id, request.producer_epoch) {
            (ProducerId::NONE, -1) => None,
            (ProducerId::NONE, _) | (_, -1) => return Err(ErrorCode::INVALID_REQUEST),
            (id, epoch) => Some(Identity::new(id, epoch)),
        };
        let claim = Claim {
            held,
            timeout_ms: request.transaction_timeout_ms,
            now_ms: now.unix_ms,
        };
        if !(1..=self.settings.max_timeout_ms).contains(&claim.timeout_ms) {
            return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT);
        }
        if let Some(known) = self.producers.get(id) {
            // The first round may only abort what is open.
            let rounds = 1 + usize::from(known.phase == Phase::Ongoing);
            for _ in 0..rounds {
                self.update(id, now, |producer| producer.init(claim, spare_id))?;
            }
        } else if self.is_crowded || self.producers.len() >= MAX_IDS {
            return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        } else {
            self.create(Producer::new(id, spare_id, claim), now);
        }
        let issued = self.producers[id].issued();
        Ok(Response::Init(InitProducerIdResponse {
            producer_id: issued.id,
            producer_epoch: issued.epoch,
            ..Default::default()
        }))
    }

    /// Adds all of them or none.
    fn add_partitions(&mut self, request: &AddPartitionsToTxnRequest, now: Now) -> Outcome {
        let find = |name: &str, index| {
            let topic = self.image.topic(name);
            let topic = topic.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?.id;
            check_partition(&self.image, PartitionId { topic, index })
        };
        let found = (request.topics.iter())
            .flat_map(|topic| topic.partitions.iter().map(|&at| find(&topic.name, at)));
        let Ok(partitions) = found.collect() else {
            let untried = ErrorCode::OPERATION_NOT_ATTEMPTED;
            let outcome = |name: &str, index| find(name, index).err().unwrap_or(untried);
            return Ok(added(request, outcome));
        };
        let caller = Identity::new(request.producer_id, request.producer_epoch);
        self.add(&request.transactional_id, caller, partitions, now)?;
        Ok(added(request, |_, _| ErrorCode::NONE))
    }

    fn add_offsets(&mut self, request: &AddOffsetsToTxnRequest, now: Now) -> Outcome {
        let topic = self.image.topic(group::Coordinator::<()>::TOPIC);
        let topic = topic.filter(|it| it.partition_count() > 0);
        let topic = topic.ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
        let partition = PartitionId {
            topic: topic.id,
            index: partition_for(&request.group_id, topic.partition_count()),
        };
        let caller = Identity::new(request.producer_id, request.producer_epoch);
        self.add(&request.transactional_id, caller, vec![partition], now)?;
        Ok(Response::AddOffsets(Default::default()))
    }

    fn add(
        &mut self,
        id: &str,
        caller: Identity,
        partitions: Vec<PartitionId>,
        now: Now,
    ) -> Result<&Producer, ErrorCode> {
        let room = match self.is_crowded {
            true => FEW_PARTITIONS,
            false => MAX_PARTITIONS,
        };
        self.update(id, now, |it| it.add(caller, partitions, room, now.unix_ms))
    }

    fn end(
        &mut self,
        request: &EndTxnRequest,
        version: i16,
        spare_id: Option<ProducerId>,
        now: Now,
    ) -> Outcome {
        let caller = Identity::new(request.producer_id, request.producer_epoch);
        let producer = self.update(&request.transactional_id, now, |it| match version {
            5.. => it.end_epoch(caller, request.committed, spare_id, now.unix_ms),
            _ => it.end(caller, request.committed, now.unix_ms),
        })?;
        let issued = producer.issued();
        Ok(Response::End(EndTxnResponse {
            producer_id: issued.id,
            producer_epoch: issued.epoch,
            ..Default::default()
        }))
    }

    fn clear(&mut self, enquiry: &Enquiry, now: Now) -> Outcome {
        let id = &enquiry.transactional_id;
        let caller = Identity::new(enquiry.producer, enquiry.producer_epoch);
        let check = |coordinator: &Self, partition| check_partition(&coordinator.image, partition);
        if enquiry.may_add {
            let known = (enquiry.partitions.iter()).filter_map(|&it| check(self, it).ok());
            let known: Vec<_> = known.collect();
            if !known.is_empty() {
                self.add(id, caller, known, now)?;
            }
        }
        let producer = self.producers.get(id);
        let producer = producer.ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        producer.check(caller)?;
        let clearance = Clearance {
            after_ms: producer.decided_ms,
            // A client whose writes add their partitions gets an epoch for each transaction.
            is_first_of_epoch: enquiry.may_add || producer.decided_ms == i64::MIN,
        };
        let verdict = |&partition| match producer.has(check(self, partition)?) {
            true => Ok(clearance),
            false => Err(ErrorCode::INVALID_TXN_STATE),
        };
        let verdicts = enquiry.partitions.iter().map(verdict);
        Ok(Response::Clear(verdicts.collect()))
    }
}

fn check_partition(image: &Image, partition: PartitionId) -> Result<PartitionId, ErrorCode> {
    let topic = image.topic_by_id(partition.topic);
    match topic.filter(|it| (0..it.partition_count()).contains(&partition.index)) {
        None => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        // Only its coordinators may write there.
        Some(topic) if *topic.name == *Coordinator::<()>::TOPIC => {
            Err(ErrorCode::INVALID_TOPIC_EXCEPTION)
        }
        Some(_) => Ok(partition),
    }
}

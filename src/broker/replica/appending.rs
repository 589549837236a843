//! What a leader appends: producers' batches, markers, and its own coordinator's batches. Unless
//! one is refused, its outcome reaches the delivery's receipt later.

use std::ops::Range;
use std::rc::Rc;

use super::receipt::{Appended, Delivery, Waiter};
use super::{Replica, roll_policy};
use crate::broker::shard::Shard;
use crate::partition::Append;
use crate::protocol::batch::{Clearance, Marker};
use crate::protocol::{Batch, BatchHeader, ErrorCode, LeaderEpoch, Offset, TimestampType};

impl Replica {
    /// Whether `append` would refuse the batch without the transaction coordinator's word.
    pub fn needs_clearance(&self, header: &BatchHeader) -> bool {
        self.log.history().needs_clearance(header)
    }

    /// Appends a producer's checked batch.
    pub fn append(
        &mut self,
        shard: &Rc<Shard>,
        mut batch: Batch,
        clearance: Option<Clearance>,
        place: usize,
        delivery: &Delivery,
    ) -> Result<(), ErrorCode> {
        let leader = self.leader(LeaderEpoch::NONE)?;
        let stamps_time = self.settings.timestamp_type == TimestampType::LogAppendTime;
        let original =
            leader.admit(&batch.header, delivery.acks, clearance, &self.log.history())?;
        let (offsets, timestamp) = match original {
            Some(original) => (
                original.base_offset..original.end_offset,
                original.max_timestamp,
            ),
            None if !self.has_room(shard) => return Err(ErrorCode::KAFKA_STORAGE_ERROR),
            None => {
                if stamps_time {
                    batch.set_log_append_time(delivery.now_ms);
                }
                shard.metrics.count_produced(self.log.id().topic, &batch);
                let offsets = self.store(shard, batch, leader.epoch(), delivery);
                (offsets, delivery.now_ms)
            }
        };
        let append = self.awaited(offsets, stamps_time.then_some(timestamp), place, delivery);
        self.lead(shard, |leader| leader.handle_append(append, delivery.now));
        Ok(())
    }

    /// Appends a marker, unless it repeats one. Either way it is answered once that is committed.
    pub fn append_marker(
        &mut self,
        shard: &Rc<Shard>,
        marker: &Marker,
        place: usize,
        delivery: &Delivery,
    ) -> Result<(), ErrorCode> {
        let leader = self.leader(LeaderEpoch::NONE)?;
        let original = leader.admit_marker(marker, &self.log.history())?;
        let offsets = match original {
            Some(offsets) => offsets,
            None if !self.has_room_for_markers(shard) => {
                return Err(ErrorCode::KAFKA_STORAGE_ERROR);
            }
            None => self.store(shard, marker.to_batch(), leader.epoch(), delivery),
        };
        let append = self.awaited(offsets, None, place, delivery);
        self.lead(shard, |leader| leader.handle_marker(append, delivery.now));
        Ok(())
    }

    /// Appends a batch as it is, for the coordinator that this partition holds.
    pub fn append_own(
        &mut self,
        shard: &Rc<Shard>,
        batch: Batch,
        delivery: &Delivery,
    ) -> Result<(), ErrorCode> {
        let leader = self.leader(LeaderEpoch::NONE)?;
        leader.check_append(delivery.acks)?;
        if !self.has_room(shard) {
            return Err(ErrorCode::KAFKA_STORAGE_ERROR);
        }
        let is_marker = batch.header.is_control();
        let offsets = self.store(shard, batch, leader.epoch(), delivery);
        let append = self.awaited(offsets, None, 0, delivery);
        self.lead(shard, |leader| match is_marker {
            true => leader.handle_marker(append, delivery.now),
            false => leader.handle_append(append, delivery.now),
        });
        Ok(())
    }

    fn store(
        &self,
        shard: &Shard,
        mut batch: Batch,
        epoch: LeaderEpoch,
        delivery: &Delivery,
    ) -> Range<Offset> {
        batch.stamp(self.log.end(), epoch);
        let offsets = batch.header.base_offset()..batch.header.end_offset();
        let roll = roll_policy(&self.settings);
        let store = shard.store_of(&self.log);
        store.append(&self.log, batch, &delivery.lease, roll, delivery.now_ms);
        // A fetch session may have waited for longer than a read is remembered.
        if !self.watchers.is_empty() {
            store.expect_reader(&self.log);
        }
        offsets
    }

    fn awaited(
        &self,
        offsets: Range<Offset>,
        log_append_time_ms: Option<i64>,
        place: usize,
        delivery: &Delivery,
    ) -> Append<Waiter> {
        let waiter = Waiter {
            receipt: delivery.receipt.clone(),
            place,
            appended: Appended {
                base_offset: offsets.start,
                log_append_time_ms,
                log_start: self.log.start(),
            },
        };
        Append {
            offsets,
            acks: delivery.acks,
            deadline: delivery.deadline,
            waiter,
        }
    }
}

//! What one witness said lies at each offset of a partition, kept until the read-back gets there.
//!
//! Neighbouring records of one producer are kept as one run, so memory grows with batches.

use std::collections::VecDeque;

use crate::payload::Stamp;

/// Which record of a partition this is. The rest of an intact one follows from that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordId {
    pub producer: u32,
    pub sequence: u64,
}

impl From<Stamp> for RecordId {
    fn from(stamp: Stamp) -> Self {
        Self {
            producer: stamp.producer,
            sequence: stamp.sequence,
        }
    }
}

#[derive(Clone)]
struct Run {
    offset: i64,
    count: u64,
    /// `None` for damaged records.
    first: Option<RecordId>,
}

impl Run {
    fn record(&self, index: u64) -> Option<RecordId> {
        self.first.map(|first| RecordId {
            sequence: first.sequence + index,
            ..first
        })
    }

    fn skip(&mut self, count: u64) {
        self.first = self.record(count);
        self.offset += count as i64;
        self.count -= count;
    }
}

#[derive(Clone, Default)]
pub struct Claims {
    runs: VecDeque<Run>,
    /// The read-back found another record at the offset.
    pub changed: u64,
    /// The read-back found nothing there.
    pub vanished: u64,
}

impl Claims {
    pub fn push(&mut self, offset: i64, record: Option<RecordId>) {
        match self.runs.back_mut() {
            Some(run)
                if run.offset + run.count as i64 == offset && run.record(run.count) == record =>
            {
                run.count += 1;
            }
            _ => self.runs.push_back(Run {
                offset,
                count: 1,
                first: record,
            }),
        }
    }

    /// The read-back found `record` at `offset`, and nothing since the offset that it gave last.
    pub fn settle(&mut self, offset: i64, record: Option<RecordId>) {
        while let Some(run) = self.runs.front_mut().filter(|run| run.offset <= offset) {
            let passed_over = run.count.min((offset - run.offset) as u64);
            self.vanished += passed_over;
            run.skip(passed_over);
            if run.count > 0 {
                self.changed += u64::from(run.first != record);
                run.skip(1);
            }
            self.runs.pop_front_if(|run| run.count == 0);
        }
    }

    /// The read-back has reached the end of the partition.
    pub fn settle_rest(&mut self) {
        self.vanished += self.runs.drain(..).map(|run| run.count).sum::<u64>();
    }
}

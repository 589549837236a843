//! Where each leader epoch begins in a log, which is how two logs find the point where they
//! diverge (KIP-101, KIP-279).

use crate::protocol::{LeaderEpoch, Offset};

/// The first offset written in an epoch. Part of the checkpoint format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct EpochStart {
    pub epoch: LeaderEpoch,
    pub offset: Offset,
}

/// The offset after the last one written in an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct EpochEnd {
    pub epoch: LeaderEpoch,
    pub offset: Offset,
}

/// The epochs that have batches in a log. Epochs and offsets both increase.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Epochs {
    starts: Vec<EpochStart>,
}

impl Epochs {
    pub fn from_starts(starts: Vec<EpochStart>) -> Self {
        Self { starts }
    }

    pub fn starts(&self) -> &[EpochStart] {
        &self.starts
    }

    pub fn latest(&self) -> LeaderEpoch {
        self.starts
            .last()
            .map_or(LeaderEpoch::NONE, |start| start.epoch)
    }

    pub fn observe(&mut self, epoch: LeaderEpoch, offset: Offset) {
        if epoch > self.latest() {
            self.starts.push(EpochStart { epoch, offset });
        }
    }

    /// The epoch in which `offset` was written.
    pub fn at(&self, offset: Offset) -> LeaderEpoch {
        let begun = self.starts.partition_point(|start| start.offset <= offset);
        self.starts[..begun]
            .last()
            .map_or(LeaderEpoch::NONE, |start| start.epoch)
    }

    /// The latest epoch not above `epoch`, and where it ends in a log that ends at `log_end`.
    /// An epoch older than any we hold ends where our first begins.
    pub fn end_of(&self, epoch: LeaderEpoch, log_end: Offset) -> EpochEnd {
        let (begun, later) = self
            .starts
            .split_at(self.starts.partition_point(|start| start.epoch <= epoch));
        EpochEnd {
            epoch: begun.last().map_or(epoch, |start| start.epoch),
            offset: later.first().map_or(log_end, |start| start.offset),
        }
    }

    /// The same for a client, to whom the `current` epoch has begun even if it has no batch yet.
    /// `None` for one that has not begun.
    pub fn end_as_of(
        &self,
        epoch: LeaderEpoch,
        current: LeaderEpoch,
        log_end: Offset,
    ) -> Option<EpochEnd> {
        let offset = log_end;
        let begun = LeaderEpoch(0)..=current;
        begun.contains(&epoch).then(|| match epoch == current {
            true => EpochEnd { epoch, offset },
            false => self.end_of(epoch, log_end),
        })
    }

    pub fn truncate(&mut self, end: Offset) {
        self.starts.retain(|start| start.offset < end);
    }

    /// Forgets the epochs that lie wholly below the log's new start.
    pub fn trim(&mut self, log_start: Offset) {
        let begun = self
            .starts
            .partition_point(|start| start.offset <= log_start);
        self.starts.drain(..begun.saturating_sub(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Epoch 2 wrote 10..20, epoch 5 wrote 20..35 and epoch 6 wrote 35..40.
    fn epochs() -> Epochs {
        let mut epochs = Epochs::default();
        for (epoch, offset) in [(2, 10), (2, 15), (5, 20), (6, 35)] {
            epochs.observe(LeaderEpoch(epoch), Offset(offset));
        }
        epochs
    }

    fn end_of(epochs: &Epochs, epoch: i32) -> (i32, i64) {
        let end = epochs.end_of(LeaderEpoch(epoch), Offset(40));
        (end.epoch.0, end.offset.0)
    }

    #[test]
    fn an_epoch_ends_where_the_next_one_with_batches_begins() {
        let ends = [1, 2, 4, 5, 6, 7].map(|epoch| end_of(&epochs(), epoch));
        assert_eq!(ends, [(1, 10), (2, 20), (2, 20), (5, 35), (6, 40), (6, 40)]);
    }

    #[test]
    fn an_offset_belongs_to_the_epoch_that_wrote_it() {
        let found = [9, 10, 19, 20, 39].map(|offset| epochs().at(Offset(offset)).0);
        assert_eq!(found, [-1, 2, 2, 5, 6]);
    }

    #[test]
    fn truncating_and_trimming_forget_only_epochs_with_no_batch_left() {
        let mut epochs = epochs();
        epochs.truncate(Offset(35));
        assert_eq!(epochs.latest(), LeaderEpoch(5));
        epochs.trim(Offset(19));
        assert_eq!(epochs.starts().len(), 2);
        epochs.trim(Offset(20));
        assert_eq!(end_of(&epochs, 2), (2, 20));
        assert_eq!(epochs.starts().len(), 1);
    }
}

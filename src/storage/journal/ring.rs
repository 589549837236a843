//! Decides where in the journal file each round goes. A round never wraps: one that does not fit
//! before the file's end starts at its beginning.

/// A place between two rounds. Part of the checkpoint format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub struct Mark {
    /// Counts bytes since the start, through every lap.
    pub distance: u64,
    /// The number of the round that follows.
    pub round: u64,
}

/// Next to a round this large, a change to the file's metadata costs little.
const LARGE_ROUND_BYTES: u64 = 64 << 10;
/// Fewer than one small round in a hundred has to wait for this many zeros.
const PRIMED_BYTES: u64 = 512 << 10;

#[derive(Debug)]
pub struct Ring {
    capacity: u64,
    head: Mark,
    /// Recovery would start here, so nothing after it may be overwritten.
    retired: u64,
    /// The file has been written up to here in this run.
    primed: u64,
}

impl Ring {
    pub fn new(capacity: u64) -> Self {
        Self {
            capacity,
            head: Mark {
                distance: 0,
                round: 1,
            },
            retired: 0,
            primed: 0,
        }
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    pub fn head(&self) -> Mark {
        self.head
    }

    pub fn max_round_bytes(&self) -> usize {
        (self.capacity / 8).min(2 << 20) as usize
    }

    pub fn needs_checkpoint(&self) -> bool {
        self.used() >= self.capacity / 2
    }

    /// Rounds will soon have to stop, unless the checkpoint ends.
    pub fn is_filling_up(&self) -> bool {
        self.used() >= self.capacity / 8 * 5
    }

    /// Batches leave room for notes, so that records can be deleted while no checkpoint succeeds.
    pub fn has_room_for_batches(&self) -> bool {
        self.has_room_for_rounds(3)
    }

    /// Room for one round and for what skipping to the file's beginning wastes.
    pub fn has_room_for_notes(&self) -> bool {
        self.has_room_for_rounds(2)
    }

    /// Takes the next `length` bytes, and returns their position in the file.
    pub fn place(&mut self, length: u64) -> u64 {
        if self.head.distance % self.capacity + length > self.capacity {
            self.head.distance = self.head.distance.next_multiple_of(self.capacity);
        }
        let position = self.head.distance % self.capacity;
        self.head.distance += length;
        self.head.round += 1;
        assert!(
            self.used() <= self.capacity,
            "the journal would overwrite a live round"
        );
        position
    }

    /// How many zeros to write along with the round just placed. A block's first write changes the
    /// file's metadata, which doubles the cost of a sync, so one round does that for many.
    pub fn prime(&mut self, round_length: u64) -> usize {
        let end = self.head.distance;
        if end <= self.primed || end >= self.capacity || round_length >= LARGE_ROUND_BYTES {
            return 0;
        }
        self.primed = (end + PRIMED_BYTES.min(self.capacity / 8)).min(self.capacity);
        (self.primed - end) as usize
    }

    /// Frees the rounds before `mark`.
    pub fn retire(&mut self, mark: Mark) {
        self.retired = mark.distance;
    }

    fn used(&self) -> u64 {
        self.head.distance - self.retired
    }

    fn has_room_for_rounds(&self, rounds: u64) -> bool {
        self.used() + rounds * self.max_round_bytes() as u64 <= self.capacity
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_blocks_that_this_run_has_never_written_are_primed() {
        let mut ring = Ring::new(800);
        let mut place = |length| {
            ring.retire(ring.head());
            ring.place(length);
            ring.prime(length)
        };
        assert_eq!([50; 7].map(&mut place), [100, 0, 0, 100, 0, 0, 100]);
        assert_eq!([100; 4].map(&mut place), [0, 100, 0, 50]);
        assert_eq!([100; 9].map(&mut place), [0; 9]);
    }

    #[test]
    fn rounds_stop_until_a_checkpoint_and_then_start_over_rather_than_wrap() {
        let mut ring = Ring::new(800);
        let mut positions = Vec::new();
        while ring.has_room_for_batches() {
            positions.push(ring.place(90));
        }
        assert_eq!(positions, [0, 90, 180, 270, 360, 450]);
        assert!(ring.needs_checkpoint() && ring.has_room_for_notes());

        ring.retire(ring.head());
        assert_eq!([90, 90, 90].map(|length| ring.place(length)), [540, 630, 0]);
        assert_eq!(
            ring.head(),
            Mark {
                distance: 890,
                round: 10
            }
        );
    }
}

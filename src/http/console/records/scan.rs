//! Which offsets to read for a page, and which of their records to keep. Pure.

use std::collections::VecDeque;
use std::ops::Range;

use super::excerpt::Excerpt;

/// How much further back each stretch reaches than the one before.
const GROWTH: i64 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    Backward,
}

/// The search for the first or the last few records in a range of one partition.
///
/// A log is only read forwards, and compaction and transactions leave offsets with no record. So
/// the last records are looked for in ever longer stretches, from the end back.
pub struct Scan {
    pub partition: i32,
    direction: Direction,
    wanted: usize,
    floor: i64,
    stretch: Range<i64>,
    in_stretch: VecDeque<Excerpt>,
    /// From finished stretches, in the order of the page.
    found: Vec<Excerpt>,
}

impl Scan {
    /// `None` if there is nothing to read.
    pub fn new(
        partition: i32,
        range: Range<i64>,
        direction: Direction,
        wanted: usize,
    ) -> Option<Self> {
        let start = match direction {
            Direction::Forward => range.start,
            Direction::Backward => range.end.saturating_sub(wanted as i64).max(range.start),
        };
        (!range.is_empty()).then(|| Self {
            partition,
            direction,
            wanted,
            floor: range.start,
            stretch: start..range.end,
            in_stretch: VecDeque::new(),
            found: Vec::new(),
        })
    }

    /// Where to read from.
    pub fn start(&self) -> i64 {
        self.stretch.start
    }

    pub fn handle_record(&mut self, record: Excerpt) {
        if self.stretch.contains(&record.offset) {
            self.in_stretch.push_back(record);
        }
        if self.found.len() + self.in_stretch.len() > self.wanted {
            self.in_stretch.pop_front();
        }
    }

    /// Whether a reader that has got to `position` can stop.
    pub fn is_stretch_over(&self, position: i64) -> bool {
        let is_full = self.direction == Direction::Forward && self.in_stretch.len() == self.wanted;
        is_full || position >= self.stretch.end
    }

    /// Ends the stretch, and says whether there is another to read.
    pub fn advance(&mut self) -> bool {
        match self.direction {
            Direction::Forward => self.found.extend(self.in_stretch.drain(..)),
            Direction::Backward => self.found.extend(self.in_stretch.drain(..).rev()),
        }
        let Range { start, end } = self.stretch;
        let length = (end - start).saturating_mul(GROWTH);
        self.stretch = start.saturating_sub(length).max(self.floor)..start;
        self.found.len() < self.wanted && !self.stretch.is_empty()
    }
}

/// The first records of the page's order among all finished scans.
pub struct Harvest {
    direction: Direction,
    wanted: usize,
    /// With their ranks, in order.
    records: Vec<(i64, Excerpt)>,
}

impl Harvest {
    pub fn new(direction: Direction, wanted: usize) -> Self {
        Self {
            direction,
            wanted,
            records: Vec::new(),
        }
    }

    /// Timestamps need not rise with offsets, so a record ranks no earlier than the one before it.
    pub fn add(&mut self, scan: Scan) {
        let mut rank = i64::MIN;
        for record in scan.found {
            let time = record.timestamp.unwrap_or(-1);
            rank = rank.max(match self.direction {
                Direction::Forward => time,
                Direction::Backward => time.saturating_neg(),
            });
            self.records.push((rank, record));
        }
        (self.records).sort_by_key(|(rank, record)| (*rank, record.partition));
        self.records.truncate(self.wanted);
    }

    pub fn into_records(self) -> Vec<Excerpt> {
        self.records.into_iter().map(|(_, record)| record).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::console::gaps::Gaps;
    use crate::http::console::offsets::Extents;
    use crate::http::console::records::cursor::Cursor;

    const END: i64 = 400;

    /// Offsets with their timestamps.
    type Log = Vec<(i64, i64)>;

    fn page(logs: &[Log], cursor: &Cursor, direction: Direction, size: usize) -> Vec<Excerpt> {
        let mut ranges: Extents = (0..logs.len() as i32)
            .map(|index| (index, 0..END))
            .collect();
        cursor.narrow(&mut ranges, direction);
        let mut harvest = Harvest::new(direction, size);
        for ((partition, range), log) in ranges.into_iter().zip(logs) {
            let Some(mut scan) = Scan::new(partition, range, direction, size) else {
                continue;
            };
            loop {
                let start = scan.start();
                for &(offset, time) in log.iter().filter(|(offset, _)| *offset >= start) {
                    scan.handle_record(Excerpt::bare(partition, offset, time));
                    if scan.is_stretch_over(offset + 1) {
                        break;
                    }
                }
                if !scan.advance() {
                    break;
                }
            }
            harvest.add(scan);
        }
        harvest.into_records()
    }

    #[test]
    fn partitions_are_merged_by_time() {
        let logs = [vec![(0, 10), (1, 40)], vec![(0, 20), (1, 30), (2, 50)]];
        let times = |direction| {
            let page = page(&logs, &Cursor::default(), direction, 4);
            Vec::from_iter(page.iter().filter_map(|record| record.timestamp))
        };
        assert_eq!(times(Direction::Forward), [10, 20, 30, 40]);
        assert_eq!(times(Direction::Backward), [50, 40, 30, 20]);
    }

    #[test]
    fn paging_shows_each_record_once_despite_holes_and_disordered_times() {
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let direction = [Direction::Forward, Direction::Backward][seed as usize % 2];
            let logs = [1, 3, 60, 1000].map(|sparseness| -> Log {
                let mut log = Log::from_iter((0..END).map(|at| (at, at + random.i64(0..50))));
                log.retain(|_| random.u32(..sparseness) == 0);
                log
            });
            let size = random.usize(5..80);
            let (mut cursor, mut seen) = (Cursor::default(), vec![Log::new(); logs.len()]);
            loop {
                let page = page(&logs, &cursor, direction, size);
                for record in &page {
                    seen[record.partition as usize]
                        .push((record.offset, record.timestamp.unwrap()));
                }
                if page.len() < size {
                    break;
                }
                cursor = cursor
                    .after(&page, &Gaps::new())
                    .unwrap()
                    .try_into()
                    .unwrap();
            }
            if direction == Direction::Backward {
                seen.iter_mut().for_each(|log| log.reverse());
            }
            assert_eq!(seen, logs, "seed {seed}");
        }
    }
}

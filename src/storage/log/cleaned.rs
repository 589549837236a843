//! How far a log has been compacted, and since when its tombstones have had nothing to shadow.
//!
//! It changes only once a pass is complete, and is saved with the next checkpoint. Losing a change
//! repeats work and keeps tombstones for longer.

use crate::protocol::Offset;

const MAX_MARKS: usize = 32;

/// Part of the checkpoint format.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize,
)]
pub struct Cleaned {
    /// No key has two records below this.
    pub end: Offset,
    /// Where the last pass would have ended, had the key map been large enough.
    pub goal: Offset,
    /// In order. Each tombstone below `end` belongs to the first of them that ends above it.
    marks: Vec<Mark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
struct Mark {
    end: Offset,
    cleaned_at_ms: i64,
}

impl Cleaned {
    /// The offset, not above `limit`, below which all tombstones were cleaned by `latest_ms`.
    pub fn expired_below(&self, latest_ms: i64, limit: Offset) -> Option<Offset> {
        let has_expired = |mark: &&Mark| mark.cleaned_at_ms <= latest_ms && mark.end <= limit;
        Some(self.marks.iter().take_while(has_expired).last()?.end)
    }

    /// Whether a pass is going to be due for a tombstone or a marker at this offset.
    pub fn is_marked(&self, offset: Offset) -> bool {
        self.marks.last().is_some_and(|mark| offset < mark.end)
    }

    /// Takes note that the stretch that has just been cleaned holds tombstones or spent markers.
    pub fn mark_tombstones(&mut self, now_ms: i64) {
        self.marks.push(Mark {
            end: self.end,
            cleaned_at_ms: now_ms,
        });
        if self.marks.len() > MAX_MARKS {
            // Its tombstones then wait for the next mark, so take the one with the closest neighbours.
            let time = |place: usize| self.marks[place].cleaned_at_ms;
            let crowded = (1..MAX_MARKS).min_by_key(|&place| time(place + 1) - time(place - 1));
            self.marks.remove(crowded.expect("there are many"));
        }
    }

    /// Takes note that no tombstone is left below `offset`.
    pub fn forget_tombstones_below(&mut self, offset: Offset) {
        self.marks.retain(|mark| mark.end > offset);
    }

    pub fn truncate(&mut self, end: Offset) {
        (self.end, self.goal) = (self.end.min(end), self.goal.min(end));
        for mark in &mut self.marks {
            mark.end = mark.end.min(end);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_many_passes_tombstones_expire_a_little_late_and_never_early() {
        let mut cleaned = Cleaned::default();
        for time in 1..=1000 {
            cleaned.end = Offset(time);
            cleaned.mark_tombstones(time);
        }
        assert_eq!(cleaned.marks.len(), MAX_MARKS);
        for time in 1..=1000 {
            let expired = cleaned.expired_below(time, Offset(1000)).unwrap();
            assert!((time - 70..=time).contains(&expired.0), "{time}: {expired}");
        }
    }
}

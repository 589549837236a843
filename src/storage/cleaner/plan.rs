//! Whether a log is due for a pass of the cleaner, and what the pass covers.

use std::ops::Range;

use crate::partition::Aborted;
use crate::protocol::Offset;
use crate::storage::log::{Cleaned, Extent, RollPolicy, Segment};

/// Bounds the files that one swap removes.
const MAX_MERGED_SEGMENTS: usize = 128;

#[derive(Clone, Copy, Debug)]
pub struct CompactionPolicy {
    pub roll: RollPolicy,
    pub min_dirty_ratio: f64,
    pub min_lag_ms: i64,
    pub max_lag_ms: i64,
    pub delete_retention_ms: i64,
    /// Segments begun further apart are not merged, since retention takes only whole ones.
    pub merge_span_ms: i64,
}

/// How far the cleaner may go in a log.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    /// Nothing from here on is changed, or replaces anything.
    pub end: Offset,
    /// Every replica has what lies below this.
    pub everywhere: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Compact,
    /// Only removes aborted records, from a log of any kind, so that they need not be listed.
    DropAborted,
}

#[derive(Clone, Debug)]
pub struct Pass {
    pub purpose: Purpose,
    /// The offsets whose keys are to be mapped, as far as the map has room.
    pub dirty: Range<Offset>,
    pub purge_below: Offset,
    pub(in crate::storage) policy: CompactionPolicy,
}

impl CompactionPolicy {
    /// Whether the last segment is to be closed without waiting for another batch.
    pub(in crate::storage) fn closes(&self, last: &Extent, now_ms: i64) -> bool {
        now_ms.saturating_sub(last.created_at_ms) > self.roll.segment_ms.min(self.max_lag_ms)
    }

    /// `segments` are those that reach past the log's `start`.
    pub(in crate::storage) fn plan(
        &self,
        (start, segments): (Offset, &[Segment]),
        cleaned: &Cleaned,
        reach: Reach,
        now_ms: i64,
    ) -> Option<Pass> {
        let age_ms = |time_ms: i64| now_ms.saturating_sub(time_ms);
        let is_cleanable = |extent: &Extent| {
            let is_young = self.min_lag_ms > 0 && age_ms(extent.latest_ms()) < self.min_lag_ms;
            extent.end.offset <= reach.end && (extent.end.offset <= cleaned.end || !is_young)
        };
        let cleanable = closed(segments).take_while(is_cleanable);
        let end = cleanable.clone().last()?.end.offset;
        let all_bytes: u64 = cleanable.clone().map(|extent| extent.end.position).sum();
        let dirty = cleanable.filter(|extent| extent.end.offset > cleaned.end);
        let dirty_bytes: u64 = dirty.clone().map(|extent| extent.end.position).sum();
        let is_due = dirty.clone().next().is_some_and(|first| {
            cleaned.end < cleaned.goal
                || dirty_bytes as f64 >= self.min_dirty_ratio * all_bytes as f64
                || age_ms(first.created_at_ms) > self.max_lag_ms
        });
        let expired_below = cleaned.expired_below(
            now_ms.saturating_sub(self.delete_retention_ms),
            end.min(reach.everywhere),
        );
        (is_due || expired_below.is_some()).then(|| Pass {
            purpose: Purpose::Compact,
            dirty: cleaned.end.max(start).min(end)..end,
            purge_below: expired_below.unwrap_or(Offset::ZERO),
            policy: *self,
        })
    }

    /// A pass over the closed segments below `end`, if that takes something off the list.
    pub(in crate::storage) fn plan_dropping(
        &self,
        segments: &[Segment],
        aborted: &Aborted,
        end: Offset,
    ) -> Option<Pass> {
        let within = closed(segments).take_while(|extent| extent.end.offset <= end);
        let end = within.last()?.end.offset;
        let whole = aborted.iter().filter(|abort| abort.marker_offset < end);
        let first = whole.map(|abort| abort.first_offset).min()?;
        Some(Pass {
            purpose: Purpose::DropAborted,
            dirty: first..end,
            purge_below: Offset::ZERO,
            policy: *self,
        })
    }

    /// How many of the first `extents` become one segment. It goes by their sizes before cleaning.
    pub(in crate::storage) fn merges(&self, extents: &[Extent]) -> usize {
        let mut bytes = 0;
        let fits = |extent: &&Extent| {
            bytes += extent.end.position;
            bytes <= self.roll.segment_bytes
                && extent.created_at_ms - extents[0].created_at_ms <= self.merge_span_ms
        };
        let fitting = extents.iter().take(MAX_MERGED_SEGMENTS).take_while(fits);
        fitting.count().max(1)
    }
}

fn closed(segments: &[Segment]) -> impl Iterator<Item = Extent> + Clone {
    let open = usize::from(segments.last().is_some_and(|last| !last.is_closed));
    segments[..segments.len() - open].iter().map(|it| it.extent)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAZY: CompactionPolicy = CompactionPolicy {
        roll: RollPolicy {
            segment_bytes: 25,
            segment_ms: 1000,
        },
        min_dirty_ratio: 0.5,
        min_lag_ms: 0,
        max_lag_ms: i64::MAX,
        delete_retention_ms: 50,
        merge_span_ms: i64::MAX,
    };
    const ALL: Reach = Reach {
        end: Offset(50),
        everywhere: Offset(50),
    };

    /// Five of ten offsets and ten bytes each, written at the time of their first offset.
    fn segments() -> [Segment; 5] {
        [0, 10, 20, 30, 40].map(|base| {
            let mut segment = Segment::empty(Offset(base), base);
            (segment.extent.end.offset, segment.extent.end.position) = (Offset(base + 10), 10);
            segment
        })
    }

    /// The dirty offsets and the purge, at time 100, of a log with tombstones cleaned at time 40.
    fn plan(policy: CompactionPolicy, cleaned_end: i64, reach: Reach) -> Option<[i64; 3]> {
        let mut cleaned = Cleaned::default();
        cleaned.end = Offset(cleaned_end);
        cleaned.mark_tombstones(40);
        let pass = policy.plan((Offset::ZERO, &segments()), &cleaned, reach, 100)?;
        Some([pass.dirty.start.0, pass.dirty.end.0, pass.purge_below.0])
    }

    #[test]
    fn the_ratio_or_the_maximum_lag_makes_a_log_due_and_the_minimum_lag_shortens_the_pass() {
        let mut policy = LAZY;
        policy.delete_retention_ms = 61;
        assert_eq!(plan(policy, 20, ALL), Some([20, 40, 0]));
        assert_eq!(plan(policy, 30, ALL), None);
        policy.max_lag_ms = 69;
        assert_eq!(plan(policy, 30, ALL), Some([30, 40, 0]));
        policy.min_lag_ms = 71;
        assert_eq!(plan(policy, 10, ALL), Some([10, 30, 0]));
        assert!(policy.closes(&segments()[3].extent, 100));
        assert!(!policy.closes(&segments()[4].extent, 100));
    }

    #[test]
    fn expired_tombstones_make_a_clean_log_due_once_every_replica_has_them() {
        assert_eq!(plan(LAZY, 40, ALL), Some([40, 40, 40]));
        let everywhere = Offset(39);
        assert_eq!(plan(LAZY, 40, Reach { everywhere, ..ALL }), None);
    }

    #[test]
    fn a_segment_that_is_partly_out_of_reach_is_left_alone() {
        let end = Offset(29);
        assert_eq!(plan(LAZY, 10, Reach { end, ..ALL }), Some([10, 20, 10]));
    }

    #[test]
    fn segments_merge_up_to_the_segment_size_and_the_span() {
        let (mut policy, extents) = (LAZY, segments().map(|segment| segment.extent));
        assert_eq!(policy.merges(&extents), 2);
        policy.merge_span_ms = 9;
        assert_eq!(policy.merges(&extents), 1);
    }
}

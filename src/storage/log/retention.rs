//! Which segments have outlived `retention.ms` or outgrown `retention.bytes`.

use super::Extent;
use crate::protocol::Offset;

#[derive(Clone, Copy, Debug)]
pub struct RetentionPolicy {
    pub max_age_ms: Option<i64>,
    pub max_bytes: Option<u64>,
}

impl RetentionPolicy {
    /// The end of the last segment to go. They go whole, oldest first, and only once committed.
    pub(super) fn expired_end(
        &self,
        segments: impl Iterator<Item = Extent> + Clone,
        high_watermark: Offset,
        now_ms: i64,
    ) -> Option<Offset> {
        let mut bytes_left: u64 = segments.clone().map(|extent| extent.end.position).sum();
        let has_expired = |extent: &Extent| {
            bytes_left -= extent.end.position;
            let age_ms = now_ms.saturating_sub(extent.latest_ms());
            let is_too_old = self.max_age_ms.is_some_and(|most| age_ms > most);
            let is_surplus = self.max_bytes.is_some_and(|most| bytes_left >= most);
            extent.end.offset <= high_watermark && (is_too_old || is_surplus)
        };
        Some(segments.take_while(has_expired).last()?.end.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::log::Segment;

    /// At time 100, of segments of ten offsets and ten bytes that were last appended to at 50.
    fn end(limits: (Option<i64>, Option<u64>), timestamps: &[i64], committed: i64) -> Option<i64> {
        let segments = (0..).zip(timestamps).map(|(number, &timestamp)| {
            let mut extent = Segment::empty(Offset(10 * number), 50).extent;
            extent.end.offset = extent.base + 10;
            (extent.end.position, extent.end.max_timestamp) = (10, timestamp);
            extent
        });
        let policy = RetentionPolicy {
            max_age_ms: limits.0,
            max_bytes: limits.1,
        };
        Some(policy.expired_end(segments, Offset(committed), 100)?.0)
    }

    #[test]
    fn a_young_segment_shields_those_after_it() {
        assert_eq!(end((Some(20), None), &[1, 80, 1], 30), Some(10));
        assert_eq!(end((Some(19), None), &[1, 80, 1], 30), Some(30));
        assert_eq!(end((None, None), &[1, 80, 1], 30), None);
    }

    #[test]
    fn records_without_timestamps_age_from_their_append() {
        assert_eq!(end((Some(50), None), &[-1], 10), None);
        assert_eq!(end((Some(49), None), &[-1], 10), Some(10));
    }

    #[test]
    fn no_less_than_the_size_limit_is_kept() {
        let ends = [0, 10, 11, 21].map(|bytes| end((None, Some(bytes)), &[99; 3], 30));
        assert_eq!(ends, [Some(30), Some(20), Some(10), None]);
    }

    #[test]
    fn nothing_uncommitted_goes() {
        assert_eq!(end((Some(0), Some(0)), &[1; 3], 29), Some(20));
    }
}

//! Trims the topic as the run goes, and renews the producers' allowance by what that frees.
//!
//! With consumers, only records that have been through the audit are trimmed. Without, all are.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::state::RunState;
use super::topic::Topic;
use crate::error::Error;

const INTERVAL: Duration = Duration::from_secs(1);
/// The interval while the allowance is running low.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);
/// Records that have not shown up after the topic has stood still this long were lost.
const WRITE_OFF_AFTER: Duration = Duration::from_secs(5);
/// Asking after thousands of partitions each second would show in the latency.
const WATCHED_PARTITIONS: i32 = 64;

/// Also the run's watchdog, even when it does not trim: it fails once the brokers have not
/// answered for the timeout.
pub async fn keep_trimming(state: &RunState, topic: &Topic) -> Result<Infallible, Error> {
    let mut starts = vec![0; state.workload.partitions as usize];
    let mut hidden = Hidden::new(Instant::now());
    loop {
        let last_round = Instant::now();
        loop {
            tokio::time::sleep(SHORTEST_INTERVAL).await;
            if state.backlog.is_running_low() || last_round.elapsed() >= INTERVAL {
                break;
            }
        }
        let drawn = state.backlog.drawn();
        let delivered = state.produced.records();
        if state.workload.max_backlog_bytes.is_none() {
            topic.first_end_offsets(WATCHED_PARTITIONS).await?;
            continue;
        }
        let ends = topic.end_offsets().await?;
        let audited: Option<Vec<i64>> =
            (state.workload.consumers > 0).then(|| state.consumed.offsets().collect());
        let cuts = advance_starts(&mut starts, &ends, audited.as_deref());
        if !cuts.is_empty() {
            topic.trim(cuts).await?;
        }
        let trimmed = starts.iter().sum::<i64>() as u64;
        let visible = ends.iter().sum::<i64>() as u64;
        let held =
            visible.saturating_sub(trimmed) + hidden.count(delivered, visible, Instant::now());
        state.trimmed_records.store(trimmed, Relaxed);
        state.backlog.renew(drawn, held);
    }
}

/// Records beyond the high watermarks. Without `acks=all` a leader can run far ahead of its
/// followers, and what it holds takes disk before anyone can see it.
struct Hidden {
    visible: u64,
    still_since: Instant,
    written_off: u64,
}

impl Hidden {
    fn new(now: Instant) -> Self {
        Self {
            visible: 0,
            still_since: now,
            written_off: 0,
        }
    }

    fn count(&mut self, delivered: u64, visible: u64, now: Instant) -> u64 {
        let unseen = delivered.saturating_sub(visible);
        if visible != self.visible || unseen <= self.written_off {
            (self.visible, self.still_since) = (visible, now);
            self.written_off = self.written_off.min(unseen);
        } else if now - self.still_since >= WRITE_OFF_AFTER {
            (self.written_off, self.still_since) = (unseen, now);
        }
        unseen - self.written_off
    }
}

/// Moves each start as far as it may go, and lists those that moved.
fn advance_starts(starts: &mut [i64], ends: &[i64], audited: Option<&[i64]>) -> Vec<(i32, i64)> {
    let mut cuts = Vec::new();
    for (partition, (start, &end)) in starts.iter_mut().zip(ends).enumerate() {
        let cut = audited.map_or(end, |audited| audited[partition].min(end));
        if cut > *start {
            *start = cut;
            cuts.push((partition as i32, cut));
        }
    }
    cuts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_consumer_has_yet_to_audit_is_trimmed() {
        let cuts = advance_starts(&mut [0, 5, 0], &[90, 90, 90], Some(&[40, 5, 95]));
        assert_eq!(cuts, [(0, 40), (2, 90)]);
    }

    #[test]
    fn records_that_followers_lack_take_room_until_they_are_given_up_for_lost() {
        let start = Instant::now();
        let mut hidden = Hidden::new(start);
        assert_eq!(hidden.count(100, 30, start), 70);
        assert_eq!(hidden.count(100, 40, start + WRITE_OFF_AFTER), 60);
        assert_eq!(hidden.count(100, 40, start + 2 * WRITE_OFF_AFTER), 0);
        assert_eq!(hidden.count(125, 45, start + 2 * WRITE_OFF_AFTER), 20);
    }

    #[test]
    fn without_consumers_everything_is_trimmed() {
        assert_eq!(advance_starts(&mut [0, 7], &[90, 7], None), [(0, 90)]);
    }
}

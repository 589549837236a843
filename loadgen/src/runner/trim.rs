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

/// Also the run's watchdog, even when it does not trim: it fails once the brokers have not
/// answered for the timeout.
pub async fn keep_trimming(state: &RunState, topic: &Topic) -> Result<Infallible, Error> {
    let mut starts = vec![0; state.workload.partitions as usize];
    loop {
        let last_round = Instant::now();
        loop {
            tokio::time::sleep(SHORTEST_INTERVAL).await;
            if state.backlog.is_running_low() || last_round.elapsed() >= INTERVAL {
                break;
            }
        }
        let drawn = state.backlog.drawn();
        let ends = topic.end_offsets().await?;
        if state.workload.max_backlog_bytes.is_none() {
            continue;
        }
        let audited: Option<Vec<i64>> =
            (state.workload.consumers > 0).then(|| state.consumed.offsets().collect());
        let cuts = advance_starts(&mut starts, &ends, audited.as_deref());
        if !cuts.is_empty() {
            topic.trim(cuts).await?;
        }
        let trimmed = starts.iter().sum::<i64>() as u64;
        let held = (ends.iter().sum::<i64>() as u64).saturating_sub(trimmed);
        state.trimmed_records.store(trimmed, Relaxed);
        state.backlog.renew(drawn, held);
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
    fn without_consumers_everything_is_trimmed() {
        assert_eq!(advance_starts(&mut [0, 7], &[90, 7], None), [(0, 90)]);
    }
}

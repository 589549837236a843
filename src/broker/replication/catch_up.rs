//! Feeds a follower what has left the tails. It reads one large stretch at a time, on credit of its
//! own and at low priority, so that live traffic goes first and a lagging follower pins no memory.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::FollowerLink;
use super::pace::MovePace;
use crate::broker::shard::Shard;
use crate::partition::Feed;
use crate::peer::replication::{FeedWriter, Lane};
use crate::runtime;
use crate::storage::{Log, ReadLimit};

const READ_BYTES: usize = 1 << 20;
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(1);
/// The longest that a new rate for moves goes unnoticed.
const LONGEST_NAP: Duration = Duration::from_millis(200);

/// A feed whose batches must be read from disk.
pub(super) type ColdFeed = (Rc<Log>, Feed);

pub(super) async fn run(shard: Rc<Shard>, link: Rc<FollowerLink>) {
    while let Some(cold) = link.next_to_catch_up(&link.cold).await {
        send(&shard, &link, cold, READ_BYTES).await;
        runtime::yield_if_needed().await;
    }
    link.cold.take();
}

/// Feeds the replicas that are being added, within the node's rate for moves.
///
/// A feed is taken only when it can go. So the live lane can take a stream over at any moment, as it
/// does once the high watermark waits for that follower.
pub(super) async fn run_paced(shard: Rc<Shard>, link: Rc<FollowerLink>) {
    let rate = || shard.cluster.settings().move_bytes_per_second;
    while let Some(id) = link.next_to_catch_up(&link.due_paced).await {
        let mut due = None;
        shard.replicas.tell(id, |replica| {
            let feed = replica.lead_on(&shard, &link, |leader| leader.poll_paced_feed(link.node));
            due = feed.flatten().map(|feed| (replica.log.clone(), feed));
        });
        let Some(due) = due else { continue };
        let max_bytes = MovePace::portion(rate()).min(READ_BYTES);
        let sent_bytes = send(&shard, &link, due, max_bytes).await;
        let pace = || shard.replication.move_pace();
        let turn = pace().pay(sent_bytes, rate(), Instant::now());
        let wait = || pace().wait(turn, rate(), Instant::now());
        while let Some(time) = wait().filter(|_| !link.is_closed.get()) {
            runtime::sleep(time.min(LONGEST_NAP)).await;
        }
        runtime::yield_if_needed().await;
    }
}

/// Returns how many bytes it has sent.
async fn send(
    shard: &Rc<Shard>,
    link: &Rc<FollowerLink>,
    (log, feed): ColdFeed,
    max_bytes: usize,
) -> usize {
    let limit = ReadLimit {
        end: log.end(),
        max_bytes,
        at_least_one: true,
    };
    let mut sent_bytes = 0;
    match shard.store_of(&log).read(&log, feed.follows, limit).await {
        Ok(batches) => shard.replicas.tell(log.id(), |replica| {
            let mut feeds = FeedWriter::new(Lane::CatchUp);
            // With none, they were deleted meanwhile, and the next feed starts later.
            if let Some(feed) = replica
                .fed(shard, link, feed, &batches)
                .filter(|feed| !batches.is_empty() || feed.follows >= limit.end)
            {
                feeds.push(log.id(), &feed, batches);
            }
            sent_bytes = feeds.size();
            link.send(feeds);
        }),
        Err(error) => {
            shard.complain(format_args!("cannot feed node {}: {error}", link.node));
            let (shard, link) = (shard.clone(), link.clone());
            runtime::spawn(async move {
                runtime::sleep(RETRY_AFTER_ERROR).await;
                shard.replicas.tell(log.id(), |replica| {
                    replica.fed(&shard, &link, feed, &[]);
                });
            });
        }
    }
    sent_bytes
}

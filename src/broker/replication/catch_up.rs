//! Feeds a follower what has left the tails. It reads one large stretch at a time, on credit of its
//! own and at low priority, so that live traffic goes first and a lagging follower pins no memory.

use std::rc::Rc;
use std::time::Duration;

use super::FollowerLink;
use crate::broker::shard::Shard;
use crate::partition::Feed;
use crate::peer::replication::{FeedWriter, Lane};
use crate::runtime;
use crate::storage::{Log, ReadLimit};

const READ_BYTES: usize = 1 << 20;
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(1);

/// A feed whose batches must be read from disk.
pub(super) type ColdFeed = (Rc<Log>, Feed);

pub(super) async fn run(shard: Rc<Shard>, link: Rc<FollowerLink>) {
    let next = || match link.is_closed.get() {
        true => Some(None),
        false if link.has_credit(Lane::CatchUp) => link.cold.borrow_mut().pop_front().map(Some),
        false => None,
    };
    while let Some((log, feed)) = link.cold_changed.wait_for(next).await {
        let limit = ReadLimit {
            end: log.end(),
            max_bytes: READ_BYTES,
            at_least_one: true,
        };
        match shard.store_of(&log).read(&log, feed.follows, limit).await {
            Ok(batches) => shard.replicas.tell(log.id(), |replica| {
                let mut feeds = FeedWriter::new(Lane::CatchUp);
                // With none, they were deleted meanwhile, and the next feed starts later.
                if let Some(feed) = replica
                    .fed(&shard, &link, feed, &batches)
                    .filter(|_| !batches.is_empty())
                {
                    feeds.push(log.id(), &feed, batches);
                }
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
        runtime::yield_if_needed().await;
    }
    link.cold.take();
}

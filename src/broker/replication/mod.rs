//! Carries batches between replicas. A link runs from a follower's shard to a leader's, and serves
//! every partition that the two have in common.

mod catch_up;
mod follower_link;
mod leader_link;
mod pace;
mod proposals;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use foldhash::HashMap;

pub use self::follower_link::FollowerLink;
pub use self::leader_link::{Arrival, Credit, LeaderLink};
use self::pace::MovePace;
use self::proposals::Proposals;
use super::shard::Shard;
use crate::peer::replication::MalformedFrame;
use crate::peer::{Link, PeerError, Purpose};
use crate::protocol::NodeId;
use crate::runtime::{self, ShardId, Signal};

const PING_INTERVAL: Duration = Duration::from_secs(1);
/// A link that has been silent for this many pings is given up.
const MAX_SILENT_PINGS: u32 = 4;

/// One for all the shards of a node.
pub type SharedPace = Arc<Mutex<MovePace>>;

/// A shard's part in replication.
pub struct Replication {
    /// By the leader's node and shard.
    leaders: RefCell<HashMap<(NodeId, u16), Rc<LeaderLink>>>,
    pub proposals: Proposals,
    move_pace: SharedPace,
}

impl Replication {
    pub fn new(move_pace: SharedPace) -> Self {
        Self {
            leaders: RefCell::default(),
            proposals: Proposals::default(),
            move_pace,
        }
    }

    fn move_pace(&self) -> MutexGuard<'_, MovePace> {
        self.move_pace.lock().expect("a panic ends the process")
    }
}

/// Why a link ended.
#[derive(Debug, thiserror::Error)]
enum Broken {
    #[error(transparent)]
    Peer(#[from] PeerError),
    #[error(transparent)]
    Malformed(#[from] MalformedFrame),
    #[error("it has gone silent")]
    Silent,
}

/// Takes a link that a follower has dialled to the shard that it asks for.
pub fn accept(shard: &Rc<Shard>, link: Link) {
    let Purpose::Replication {
        to_shard,
        incarnation,
        ..
    } = link.purpose()
    else {
        return;
    };
    // It may be going by our last start, when we had more shards. It will hear of this one.
    if usize::from(to_shard) < shard.mailboxes.shards().len() {
        let link = link.detach();
        shard.on(ShardId(to_shard), move |shard| {
            runtime::spawn(FollowerLink::serve(
                shard.clone(),
                link.attach(),
                incarnation,
            ));
        });
    }
}

/// Asks for a ping each second, and returns when the other end has stopped sending them. It counts
/// turns and not time, so that our own pause is not taken for theirs.
async fn keep_alive(link: &Link, is_ping_due: &Cell<bool>, writer: &Signal) -> Result<(), Broken> {
    let mut silent_pings = 0;
    while silent_pings < MAX_SILENT_PINGS {
        let before = Instant::now();
        runtime::sleep(PING_INTERVAL).await;
        silent_pings = if link.last_heard() < before {
            silent_pings + 1
        } else {
            0
        };
        is_ping_due.set(true);
        writer.notify();
    }
    Err(Broken::Silent)
}

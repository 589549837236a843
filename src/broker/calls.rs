//! Calls between nodes. A shard dials a node when it first has something to ask, and nothing is
//! kept or repeated when a link ends: that is for the caller.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::coordinator::{clear_here, mark_here};
use super::metrics::high_watermarks_here;
use super::repair;
use super::shard::Shard;
use crate::peer::calls::{Answer, Call};
use crate::peer::{self, Link, Outbox, Purpose};
use crate::protocol::NodeId;
use crate::runtime::{self, ReplySender, ShardId};
use crate::storage::archive;
use crate::transaction::Enquiry;

/// Long enough for a coordinator that has a request wait for its markers.
const CALL_TIMEOUT: Duration = Duration::from_millis(1500);
/// On one link, at either end. Calls past this go unanswered.
const MAX_OPEN_CALLS: usize = 50_000;

#[derive(Default)]
pub struct Calls {
    lines: RefCell<HashMap<NodeId, Rc<Line>>>,
}

/// The calling end of a link.
#[derive(Default)]
struct Line {
    outbox: Outbox,
    next_serial: Cell<u64>,
    open: RefCell<HashMap<u64, ReplySender<Answer>>>,
}

/// Forgets a call, however its caller stops waiting.
struct OpenCall(Rc<Line>, u64);

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.0.open.borrow_mut().remove(&self.1);
    }
}

impl Shard {
    /// Asks a node, which may be this one. `None` if no answer comes soon.
    pub async fn call(self: &Rc<Self>, node: NodeId, call: Call) -> Option<Answer> {
        if node == self.cluster.node_id() {
            return answer(self, call).await;
        }
        let line = self.line_to(node);
        if line.open.borrow().len() >= MAX_OPEN_CALLS {
            return None;
        }
        let serial = line.next_serial.replace(line.next_serial.get() + 1);
        let (reply, answer) = runtime::reply();
        line.open.borrow_mut().insert(serial, reply);
        line.outbox.send(archive::encode(&(serial, call)));
        let _open = OpenCall(line, serial);
        runtime::timeout_at(Instant::now() + CALL_TIMEOUT, answer).await?
    }

    fn line_to(self: &Rc<Self>, node: NodeId) -> Rc<Line> {
        let mut lines = self.calls.lines.borrow_mut();
        let line = lines.entry(node).or_insert_with(|| {
            let (shard, line) = (self.clone(), Rc::<Line>::default());
            let connected = line.clone();
            runtime::spawn(async move {
                connected.connect(&shard, node).await;
                shard.calls.lines.borrow_mut().remove(&node);
                connected.open.take();
            });
            line
        });
        line.clone()
    }
}

impl Line {
    /// Returns when the link has ended, or could not be made.
    async fn connect(&self, shard: &Shard, node: NodeId) {
        let address = (shard.cluster.image().node(node)).and_then(|it| it.peer_address.clone());
        let (Some(address), Some(credentials)) = (address, &shard.peers) else {
            return;
        };
        let from_shard = shard.id.0;
        let hear = |payload: &[u8]| {
            let (serial, answer): (u64, Answer) = archive::decode(payload)?;
            if let Some(reply) = self.open.borrow_mut().remove(&serial) {
                reply.send(answer);
            }
            Ok(())
        };
        match peer::dial(credentials, &address, node, Purpose::Calls { from_shard }).await {
            Ok(link) => peer::converse(&link, &self.outbox, hear).await,
            Err(error) => tracing::debug!("cannot call node {node}: {error}"),
        }
    }
}

/// Serves a link that another node has dialled. Its shards' links are spread over ours.
pub fn accept(shard: &Rc<Shard>, link: Link, from_shard: u16) {
    let to_shard = ShardId(from_shard % shard.mailboxes.shards().len() as u16);
    let link = link.detach();
    shard.on(to_shard, move |shard| {
        runtime::spawn(serve(shard.clone(), link.attach()));
    });
}

async fn serve(shard: Rc<Shard>, link: Link) {
    // Each call in progress holds a clone, which makes this their count.
    let outbox = Rc::<Outbox>::default();
    let hear = |payload: &[u8]| {
        let (serial, call): (u64, Call) = archive::decode(payload)?;
        if Rc::strong_count(&outbox) <= MAX_OPEN_CALLS {
            let (shard, outbox) = (shard.clone(), outbox.clone());
            runtime::spawn(async move {
                if let Some(answer) = answer(&shard, call).await {
                    outbox.send(archive::encode(&(serial, answer)));
                }
            });
        }
        Ok(())
    };
    peer::converse(&link, &outbox, hear).await;
}

async fn answer(shard: &Rc<Shard>, call: Call) -> Option<Answer> {
    let deadline = Instant::now() + CALL_TIMEOUT;
    match call {
        // Early enough for the caller to hear of the partitions that have succeeded.
        Call::Mark(marker, partitions) => {
            let unmarked = mark_here(shard, marker, partitions, deadline - CALL_TIMEOUT / 3);
            Some(Answer::Unmarked(unmarked.await))
        }
        Call::Donate(id, from, to) => {
            Some(Answer::Donated(repair::donate(shard, id, from..to).await))
        }
        Call::Clear {
            transactional_id,
            producer,
            producer_epoch,
            partitions,
            may_add,
        } => {
            let enquiry = Enquiry {
                transactional_id: transactional_id.into(),
                producer,
                producer_epoch,
                partitions,
                may_add,
            };
            let verdicts = runtime::timeout_at(deadline, clear_here(shard, enquiry)).await?;
            let verdicts = verdicts.into_iter().map(|it| it.map_err(|code| code.0));
            Some(Answer::Cleared(verdicts.collect()))
        }
        Call::HighWatermarks(ids) => Some(Answer::HighWatermarks(
            high_watermarks_here(shard, &ids).await,
        )),
        Call::Survey => Some(Answer::Surveyed(super::drives::survey(shard).await)),
    }
}

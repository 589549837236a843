//! Runs a coordinator for each partition of an internal topic that this shard leads, and takes
//! requests to them from any shard.

mod clearance;
mod log;
mod marking;
mod seat;

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

pub use self::clearance::{clear, clear_here};
use self::log::LedLog;
pub use self::marking::mark_here;
use self::seat::Seat;
use super::shard::Shard;
use crate::coordination::{Machine, partition_for};
use crate::metadata::Image;
use crate::protocol::{ErrorCode, NodeId, PartitionId};
use crate::runtime::{self, ReplySender};
use crate::{group, transaction};

/// How long a reply waits for its coordinator's writes to be committed.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Dropping it tells the client to look for the coordinator again.
pub type Ticket<Response> = ReplySender<Result<Response, ErrorCode>>;

pub type Groups = group::Coordinator<Ticket<group::Response>>;
pub type Transactions = transaction::Coordinator<Ticket<transaction::Response>>;

/// A coordinator as a shard runs it.
pub trait Hosted:
    Machine<Request: Send, Response: Send, Ticket = Ticket<<Self as Machine>::Response>> + 'static
{
    fn seats(shard: &Shard) -> &Seats<Self>;

    /// Gives what is left of the errand.
    fn run_errand(shard: &Rc<Shard>, errand: Self::Errand) -> impl Future<Output = Self::Errand>;
}

impl Hosted for Groups {
    fn seats(shard: &Shard) -> &Seats<Self> {
        &shard.coordinators.groups
    }

    async fn run_errand(_: &Rc<Shard>, errand: Infallible) -> Infallible {
        errand
    }
}

impl Hosted for Transactions {
    fn seats(shard: &Shard) -> &Seats<Self> {
        &shard.coordinators.transactions
    }

    async fn run_errand(shard: &Rc<Shard>, errand: transaction::Marking) -> transaction::Marking {
        marking::mark(shard, errand).await
    }
}

#[derive(Default)]
pub struct Coordinators {
    groups: Seats<Groups>,
    transactions: Seats<Transactions>,
    /// What they all hold.
    memory_bytes: Cell<usize>,
}

impl Coordinators {
    /// Call it once the shard's replicas have their roles from `image`.
    pub fn adopt(&self, shard: &Rc<Shard>, image: &Arc<Image>) {
        self.groups.adopt(shard, image);
        self.transactions.adopt(shard, image);
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes.get()
    }

    pub fn group_seats(&self) -> Vec<Rc<Seat<Groups>>> {
        self.groups.0.borrow().values().cloned().collect()
    }
}

pub struct Seats<M: Machine>(RefCell<HashMap<PartitionId, Rc<Seat<M>>>>);

impl<M: Machine> Default for Seats<M> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<M: Hosted> Seats<M> {
    fn adopt(&self, shard: &Rc<Shard>, image: &Arc<Image>) {
        let mut seats = self.0.borrow_mut();
        seats.retain(|_, seat| seat.handle_image(shard, image));
        let Some(topic) = image.topic(M::TOPIC) else {
            return;
        };
        for index in 0..topic.partition_count() {
            let topic = topic.id;
            let id = PartitionId { topic, index };
            if !seats.contains_key(&id)
                && let Some(log) = LedLog::open(shard, id)
            {
                seats.insert(id, Seat::start(shard, log));
            }
        }
    }
}

impl Shard {
    /// Sends a request to the coordinator of a group or a transactional id, if that is on this node.
    pub fn ask_coordinator<M: Hosted>(
        self: &Rc<Self>,
        key: &str,
        request: M::Request,
    ) -> impl Future<Output = Result<M::Response, ErrorCode>> + use<M> {
        let image = self.cluster.image();
        let partitions = image.topic(M::TOPIC).map(|topic| topic.partition_count());
        self.ask_seat::<M>(partition_for(key, partitions.unwrap_or(1)), request)
    }

    /// Sends a request to the coordinator of one of the topic's partitions.
    pub fn ask_seat<M: Hosted>(
        self: &Rc<Self>,
        index: i32,
        request: M::Request,
    ) -> impl Future<Output = Result<M::Response, ErrorCode>> + use<M> {
        let (ticket, answer) = runtime::reply();
        let image = self.cluster.image();
        if let Some(topic) = image.topic(M::TOPIC)
            && let Ok(route) = self.route(&image, topic, index)
        {
            self.on(route.shard, move |owner| {
                let seat = M::seats(owner).0.borrow().get(&route.id).cloned();
                if let Some(seat) = seat {
                    seat.handle_request(owner, request, ticket);
                }
            });
        }
        async { answer.await.unwrap_or(Err(ErrorCode::NOT_COORDINATOR)) }
    }

    /// Like `ask_coordinator`, but an answer that waits too long for its coordinator's log is given up.
    pub async fn ask_briefly<M: Hosted>(
        self: &Rc<Self>,
        key: &str,
        request: M::Request,
    ) -> Result<M::Response, ErrorCode> {
        let deadline = Instant::now() + COMMIT_TIMEOUT;
        let answer = runtime::timeout_at(deadline, self.ask_coordinator::<M>(key, request)).await;
        answer.unwrap_or(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE))
    }

    /// Asks every coordinator of one kind on this node. If one cannot answer the error is one that
    /// clients retry, since a short list would mislead them.
    pub async fn ask_all_seats<M: Hosted<Request: Clone>>(
        self: &Rc<Self>,
        request: M::Request,
    ) -> Result<Vec<M::Response>, ErrorCode> {
        let (image, node) = (self.cluster.image(), self.cluster.node_id());
        let deadline = Instant::now() + COMMIT_TIMEOUT;
        let partitions = image
            .topic(M::TOPIC)
            .into_iter()
            .flat_map(|it| &it.partitions);
        let mut responses = Vec::new();
        for (index, _) in (0..)
            .zip(partitions)
            .filter(|(_, it)| it.leader == Some(node))
        {
            let answer = self.ask_seat::<M>(index, request.clone());
            let response = runtime::timeout_at(deadline, answer)
                .await
                .and_then(Result::ok);
            responses.push(response.ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?);
        }
        Ok(responses)
    }
}

/// The partition that holds a group or a transactional id, and the node that coordinates it.
pub fn locate<M: Machine>(image: &Image, key: &str) -> Option<(PartitionId, Option<NodeId>)> {
    let topic = image.topic(M::TOPIC)?;
    let index = partition_for(key, topic.partition_count());
    let leader = topic.partition(index)?.leader;
    let topic = topic.id;
    Some((PartitionId { topic, index }, leader))
}

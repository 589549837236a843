//! How any shard or thread reaches the controller's member on shard 0.

use std::time::{Duration, Instant};

use crate::controller::{QuorumStatus, Reason, Request, Verdict};
use crate::runtime::{self, Receiver, ReplySender, Sender};

pub struct Call {
    pub request: Request,
    pub deadline: Instant,
    pub reply: ReplySender<Vec<Verdict>>,
}

/// Unlike a call, these never wait for the disk.
pub enum Query {
    Status(ReplySender<QuorumStatus>),
    Trouble(ReplySender<Option<String>>),
    HandOver(ReplySender<()>),
    Removal(ReplySender<()>),
}

#[derive(Clone)]
pub struct ControllerHandle {
    calls: Sender<Call>,
    queries: Sender<Query>,
}

impl ControllerHandle {
    pub(super) fn new() -> (Self, Receiver<Call>, Receiver<Query>) {
        let (calls, call_receiver) = runtime::mailbox();
        let (queries, query_receiver) = runtime::mailbox();
        (Self { calls, queries }, call_receiver, query_receiver)
    }

    /// One verdict for each change. Those accepted are durable, and every shard serves them.
    pub async fn ask(&self, request: Request, timeout: Duration) -> Vec<Verdict> {
        let count = request.changes.len();
        if count == 0 {
            return Vec::new();
        }
        let deadline = Instant::now() + timeout;
        let (reply, answer) = runtime::reply();
        self.calls.send(Call {
            request,
            deadline,
            reply,
        });
        let message = match runtime::timeout_at(deadline, answer).await {
            Some(Some(verdicts)) => return verdicts,
            Some(None) => "the controller could not finish; the change may yet take effect",
            None => "the request timed out; the change may yet take effect",
        };
        vec![Err(Reason::Undecided.because(message)); count]
    }

    pub async fn status(&self) -> QuorumStatus {
        self.query(Query::Status).await.unwrap_or_default()
    }

    /// Why this node is not a full member of a working cluster, if it is not.
    pub async fn trouble(&self) -> Option<String> {
        self.query(Query::Trouble).await.flatten()
    }

    /// Returns once other nodes lead all that they can of this one's, or after a few seconds.
    pub async fn hand_over(&self) {
        self.query(Query::HandOver).await;
    }

    /// Returns true once this node has been removed from the cluster, and false if it stops first.
    pub async fn removal(&self) -> bool {
        self.query(Query::Removal).await.is_some()
    }

    async fn query<T>(&self, query: fn(ReplySender<T>) -> Query) -> Option<T> {
        let (reply, answer) = runtime::reply();
        self.queries.send(query(reply));
        answer.await
    }
}

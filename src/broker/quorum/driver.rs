//! The member as its tasks share it: each input goes through [`Driver::drive`], which leaves what
//! comes out where the task that it is for will find it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::QuorumError;
use super::handle::{Call, Query};
use super::links::Outboxes;
use crate::controller::{Event, Member, Ticket, Verdict, Write, list_nodes};
use crate::metadata::{Image, NodeStatus};
use crate::protocol::NodeId;
use crate::runtime::{self, Receiver, ReplySender, Signal};

const TROUBLE_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A trouble that lasts is logged again after this many checks.
const CHECKS_BETWEEN_REMINDERS: u32 = 30;

pub struct Driver {
    node: NodeId,
    pub member: RefCell<Member>,
    pub outboxes: Outboxes,
    state: RefCell<State>,
    changed: Signal,
    /// The member's contacts have changed, or whether it needs a timer.
    pub regrouped: Signal,
}

#[derive(Default)]
struct State {
    write: Option<Write>,
    last_ticket: u64,
    callers: BTreeMap<Ticket, ReplySender<Vec<Verdict>>>,
    registered: Option<(u64, Arc<Image>)>,
    unpublished: Option<Unpublished>,
    is_active: bool,
    stopper: Option<ReplySender<()>>,
    failure: Option<QuorumError>,
    controller: Option<NodeId>,
    voters: Vec<NodeId>,
    /// The revision of the member's contacts, and whether it needs a timer.
    company: (u64, bool),
    is_removed: bool,
    awaits_removal: Vec<ReplySender<()>>,
}

/// The newest image, and what may be said once the shards serve it.
#[derive(Default)]
struct Unpublished {
    image: Option<Arc<Image>>,
    answers: Vec<(ReplySender<Vec<Verdict>>, Vec<Verdict>)>,
    is_activated: bool,
    stopper: Option<ReplySender<()>>,
}

impl Driver {
    pub fn new(node: NodeId, member: Member) -> Self {
        Self {
            node,
            member: RefCell::new(member),
            outboxes: Outboxes::default(),
            state: RefCell::default(),
            changed: Signal::default(),
            regrouped: Signal::default(),
        }
    }

    pub fn drive(&self, input: impl FnOnce(&mut Member, Instant)) {
        let (member, state) = (
            &mut *self.member.borrow_mut(),
            &mut *self.state.borrow_mut(),
        );
        input(member, Instant::now());
        if let Some(write) = member.poll_write(Instant::now()) {
            state.write = Some(write);
        }
        while let Some(event) = member.poll_event() {
            self.route(event, state);
        }
        let controller = member.controller();
        let is_news = std::mem::replace(&mut state.controller, controller) != controller;
        if let Some(node) = controller.filter(|_| is_news && member.poll_timeout().is_some()) {
            tracing::info!("node {node} is the controller");
        }
        let company = (member.contacts_revision(), member.poll_timeout().is_some());
        if std::mem::replace(&mut state.company, company) != company {
            self.regrouped.notify();
        }
        if state.write.is_some() || state.unpublished.is_some() || state.registered.is_some() {
            self.changed.notify();
        }
    }

    fn route(&self, event: Event, state: &mut State) {
        let unpublished = &mut state.unpublished;
        match event {
            Event::Send(node, message) => self.outboxes.send(node, &message),
            Event::Registered { incarnation, image } => {
                state.registered = Some((incarnation, image));
            }
            Event::Applied(image) => unpublished.get_or_insert_default().image = Some(image),
            Event::Activated => unpublished.get_or_insert_default().is_activated = true,
            Event::Answer(ticket, verdicts) => {
                let answer = state.callers.remove(&ticket).map(|reply| (reply, verdicts));
                unpublished.get_or_insert_default().answers.extend(answer);
            }
            Event::HandedOver => unpublished.get_or_insert_default().stopper = state.stopper.take(),
            Event::Removed => {
                tracing::info!("this node has been removed from the cluster");
                state.is_removed = true;
                (state.awaits_removal.drain(..)).for_each(|reply| reply.send(()));
            }
            Event::Failed(error) => {
                state.failure = Some(error.into());
                self.changed.notify();
            }
        }
    }

    /// Takes a request. Those taken before the next [`drive`](Self::drive) share a write.
    pub fn admit(&self, call: Call) {
        let state = &mut *self.state.borrow_mut();
        state.last_ticket += 1;
        let ticket = Ticket(state.last_ticket);
        state.callers.insert(ticket, call.reply);
        let mut member = self.member.borrow_mut();
        member.handle_request(ticket, call.request, call.deadline, Instant::now());
    }

    /// Tells those who wait that the outcome is open.
    pub fn dismiss_callers(&self) {
        self.state.borrow_mut().callers.clear();
    }

    pub fn fail(&self, error: QuorumError) {
        self.state.borrow_mut().failure = Some(error);
        self.changed.notify();
    }

    pub fn take_write(&self) -> Option<Write> {
        self.state.borrow_mut().write.take()
    }

    pub async fn has_write(&self) {
        let has_write = || self.state.borrow().write.is_some();
        self.changed.wait_until(has_write).await;
    }

    pub async fn registered(&self) -> Result<(u64, Arc<Image>), QuorumError> {
        self.unless_failed(|state| state.registered.take()).await
    }

    pub async fn activated(&self) {
        let is_active = || self.state.borrow().is_active;
        self.changed.wait_until(is_active).await;
    }

    async fn unless_failed<T>(
        &self,
        take: impl Fn(&mut State) -> Option<T>,
    ) -> Result<T, QuorumError> {
        let look = || {
            let state = &mut *self.state.borrow_mut();
            let failure = state.failure.take();
            failure.map(Err).or_else(|| take(state).map(Ok))
        };
        self.changed.wait_for(look).await
    }

    /// Images that come while one is being published are skipped for the newest.
    pub async fn publish(&self, publish: impl AsyncFn(Arc<Image>)) -> QuorumError {
        let mut served = self.member.borrow().image();
        loop {
            let news = match self.unless_failed(|state| state.unpublished.take()).await {
                Ok(news) => news,
                Err(error) => return error,
            };
            if let Some(image) = news.image {
                self.log_statuses(&served, &image);
                self.log_voters();
                served = image.clone();
                publish(image).await;
            }
            for (reply, verdicts) in news.answers {
                reply.send(verdicts);
            }
            if news.is_activated {
                self.state.borrow_mut().is_active = true;
                self.changed.notify();
            }
            news.stopper.into_iter().for_each(|reply| reply.send(()));
        }
    }

    fn log_statuses(&self, old: &Image, new: &Image) {
        let has_served = self.state.borrow().is_active;
        for node in old.nodes().filter(|it| new.node(it.id).is_none()) {
            tracing::info!("node {} has been removed", node.id);
        }
        for node in new.nodes().filter(|it| it.id != self.node || has_served) {
            let (id, before) = (node.id, old.node(node.id).map(|it| it.status));
            match node.status {
                status if status == before.unwrap_or(NodeStatus::Fenced) => {}
                NodeStatus::Active => tracing::info!("node {id} is active"),
                NodeStatus::Stopping => tracing::info!("node {id} is stopping"),
                NodeStatus::Fenced if before == Some(NodeStatus::Stopping) => {
                    tracing::info!("node {id} has stopped");
                }
                NodeStatus::Fenced => {
                    tracing::warn!("node {id} is fenced: it is out of touch, or has restarted")
                }
            }
        }
    }

    fn log_voters(&self) {
        let (member, state) = (self.member.borrow(), &mut *self.state.borrow_mut());
        let voters = member.voters();
        if voters != state.voters && !member.is_alone() {
            tracing::info!("the controller's voters are now {}", list_nodes(&voters));
        }
        state.voters = voters;
    }

    /// The member's next timeout, which on a single node comes only once another asks to join.
    async fn next_timeout(&self) -> Instant {
        let timeout = || self.member.borrow().poll_timeout();
        self.regrouped.wait_for(timeout).await
    }

    pub async fn keep_time(self: Rc<Self>) {
        loop {
            let deadline = self.next_timeout().await;
            runtime::sleep_until(deadline).await;
            self.drive(Member::handle_timeout);
        }
    }

    pub async fn answer_queries(self: Rc<Self>, queries: Receiver<Query>) {
        while let Some(query) = queries.recv().await {
            match query {
                Query::Status(reply) => reply.send(self.member.borrow().status()),
                Query::Trouble(reply) => reply.send(self.member.borrow().trouble(Instant::now())),
                Query::Removal(reply) if self.state.borrow().is_removed => reply.send(()),
                Query::Removal(reply) => self.state.borrow_mut().awaits_removal.push(reply),
                Query::HandOver(reply) => {
                    self.state.borrow_mut().stopper = Some(reply);
                    self.drive(Member::handle_stop);
                }
            }
        }
    }

    /// Says in the log what the node is waiting for.
    pub async fn report_trouble(self: Rc<Self>) {
        let (mut reported, mut checks) = (None, 0);
        loop {
            self.next_timeout().await;
            runtime::sleep(TROUBLE_CHECK_INTERVAL).await;
            let trouble = self.member.borrow().trouble(Instant::now());
            checks = if trouble == reported { checks + 1 } else { 0 };
            reported = trouble;
            match &reported {
                // What has passed by the next check, as at any start, is not worth a warning.
                Some(trouble) if checks % CHECKS_BETWEEN_REMINDERS == 1 => {
                    tracing::warn!("{trouble}");
                }
                _ => {}
            }
        }
    }
}

//! The task that sends a member's requests, changes its partitions and commits on a timer.
//!
//! Those three run side by side, so heartbeats go on while the application is being waited for.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::timeout;

use super::membership::{Held, Membership, Reply, Request, Subscription, TopicInfo, Topics};
use super::{Claim, Group, GroupMetadata, Partitions};
use crate::client::delay::{Delay, LONG_DELAY};
use crate::client::{Error, ErrorKind, Result, lock};
use crate::protocol::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatResponse;
use crate::protocol::messages::heartbeat::HeartbeatResponse;
use crate::protocol::messages::join_group::JoinGroupResponse;
use crate::protocol::messages::leave_group::LeaveGroupResponse;
use crate::protocol::messages::metadata::MetadataResponse;
use crate::protocol::messages::sync_group::SyncGroupResponse;
use crate::protocol::{ErrorCode, Str};

/// A member that cannot say that it is leaving is timed out in the end, so this need not be long.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long brokers hold a new group's first join, by default.
const FIRST_REBALANCE_DELAY: Duration = Duration::from_secs(3);

type Job<T> = Option<BoxFuture<'static, T>>;

pub struct Driver {
    group: Arc<Group>,
    membership: Membership,
    /// With those that are still being taken on or given up.
    held: Partitions,
    /// The claims of those, for as many as have one yet.
    claims: Vec<Arc<Claim>>,
    is_leaving: bool,
    request: Job<Result<Reply>>,
    /// Since the first of its requests in a row that failed.
    delay: Delay,
    /// Finds where new partitions start. Unlike a change, it may be dropped half way.
    locating: Job<Vec<Arc<Claim>>>,
    change: Job<Result<()>>,
    /// The first thing that went wrong while leaving.
    outcome: Result<()>,
}

impl Driver {
    /// Is a member until `subscription` closes. Without one, it only commits until then.
    pub async fn run(
        group: Arc<Group>,
        mut subscription: watch::Receiver<Option<Subscription>>,
    ) -> Result<()> {
        let first = subscription.borrow_and_update().clone();
        let work = async {
            match first {
                Some(first) => Self::new(group.clone(), first).serve(subscription).await,
                None => {
                    while subscription.changed().await.is_ok() {}
                    match group.settings.auto_commit {
                        Some(_) => group.commit_unasked(&group.claims()).await,
                        None => Ok(()),
                    }
                }
            }
        };
        tokio::select! {
            outcome = work => outcome.map_err(|error| error.in_group(group.id())),
            outcome = keep_committing(&group) => outcome,
        }
    }

    fn new(group: Arc<Group>, subscription: Subscription) -> Self {
        let (id, settings) = (group.coordinator.key.clone(), group.settings.clone());
        lock(&group.state).forbidden.clear();
        let max_age = group.coordinator.cluster.settings.metadata_max_age;
        Self {
            membership: Membership::new(id, settings, subscription, max_age, Instant::now()),
            group,
            held: Partitions::new(),
            claims: Vec::new(),
            is_leaving: false,
            request: None,
            delay: Delay::default(),
            locating: None,
            change: None,
            outcome: Ok(()),
        }
    }

    async fn serve(mut self, mut wanted: watch::Receiver<Option<Subscription>>) -> Result<()> {
        let group = self.group.clone();
        loop {
            let now = Instant::now();
            self.membership.handle_time(now);
            self.take_in_news();
            self.start_change();
            if self.is_leaving && self.change.is_none() {
                return self.leave().await;
            }
            let held = Held {
                partitions: &self.held,
                is_changing: self.change.is_some(),
            };
            if let Some(request) = self.membership.poll_request(held, now) {
                self.request = Some(send_watched(group.clone(), request).boxed());
            }
            if self.membership.has_news() || self.must_change() {
                continue;
            }
            let wake_at = self.membership.wake_at(now);
            tokio::select! {
                reply = finish(&mut self.request) => self.handle_reply(reply, Instant::now()),
                claims = finish(&mut self.locating) => {
                    self.claims.extend(claims.iter().cloned());
                    self.change = Some(group.clone().take_on(claims).boxed());
                }
                outcome = finish(&mut self.change) => self.handle_changed(outcome),
                changed = wanted.changed(), if !self.is_leaving => {
                    match changed.ok().and_then(|()| wanted.borrow_and_update().clone()) {
                        Some(new) => self.membership.subscribe(new, Instant::now()),
                        None => self.begin_leaving(),
                    }
                }
                () = group.doubt.notified() => self.membership.hasten(Instant::now()),
                () = tokio::time::sleep_until(wake_at.into()) => {}
            }
        }
    }

    fn handle_reply(&mut self, reply: Result<Reply>, now: Instant) {
        match &reply {
            Ok(Reply::Topics(_)) => {}
            Ok(_) => self.delay.end(),
            Err(error) if now >= self.delay.long_at(now) => {
                let watcher = self.group.coordinator.cluster.settings.watcher;
                watcher.tell(|| error.clone().in_group(self.group.id()));
            }
            Err(_) => {}
        }
        self.membership.handle_reply(reply, now);
    }

    /// A callback under way may be waiting for the very task that waits for the consumer to close.
    fn begin_leaving(&mut self) {
        self.is_leaving = true;
        let patience = self.group.settings.rebalance_timeout;
        let late = |_| {
            Err(Error::timed_out(
                "the rebalance callback did not finish",
                None,
            ))
        };
        self.change = (self.change.take()).map(|change| {
            timeout(patience, change)
                .map(move |it| it.unwrap_or_else(late))
                .boxed()
        });
    }

    fn take_in_news(&mut self) {
        let news = self.membership.take_news();
        if let Some(error) = news.trouble {
            self.group.report(error);
        }
        if let Some(cause) = news.loss {
            self.lose(&cause);
        }
        if let Some(error) = news.failure {
            self.fail(error);
        }
        let (member_id, generation) = self.membership.identity();
        lock(&self.group.state).metadata = GroupMetadata {
            member_id: member_id.to_string(),
            generation,
            instance_id: self.group.settings.instance_id.clone(),
            group_id: self.group.id().into(),
        };
    }

    /// Ends every claim at once, with no commit.
    fn lose(&mut self, cause: &Error) {
        let mut claims = std::mem::take(&mut self.claims);
        claims.retain(|claim| !claim.is_over());
        claims.sort_by(|one, other| one.partition.cmp(&other.partition));
        for claim in &claims {
            claim.end();
            self.group.end_claim(&claim.partition);
        }
        (self.held, self.locating) = Default::default();
        if claims.is_empty() {
            return;
        }
        let error = cause.clone().with_kind(
            ErrorKind::PartitionsLost,
            "this member lost its partitions, and what it had not committed will be read again",
        );
        if self.is_leaving {
            self.outcome = self.outcome.clone().and(Err(error.clone()));
        }
        self.group.report(error);
        self.change = Some(self.group.clone().mourn(claims).boxed());
    }

    fn fail(&mut self, error: Error) {
        self.lose(&error);
        (self.is_leaving, self.outcome) = (true, Err(error.clone()));
        self.group.set_failure(Some(error));
    }

    fn handle_changed(&mut self, outcome: Result<()>) {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Panicked => self.fail(error),
            Err(error) if self.is_leaving => self.outcome = self.outcome.clone().and(Err(error)),
            Err(error) => self.group.report(error),
            Ok(()) => {}
        }
        self.claims.retain(|claim| !claim.is_over());
        self.held = self.claimed();
    }

    fn claimed(&self) -> Partitions {
        self.claims.iter().map(|it| it.partition.clone()).collect()
    }

    fn must_change(&self) -> bool {
        self.change.is_none() && !self.is_leaving && self.held != *self.membership.target()
    }

    /// Gives up what must go before it takes on anything.
    fn start_change(&mut self) {
        if self.change.is_some() || !(self.is_leaving || self.must_change()) {
            return;
        }
        let nothing = Partitions::new();
        let target = match self.is_leaving {
            true => &nothing,
            false => self.membership.target(),
        };
        self.locating = None;
        self.held = self.claimed();
        let departing: Partitions = self.held.difference(target).cloned().collect();
        let group = self.group.clone();
        if !departing.is_empty() {
            let by_partition = self.claims.iter().map(|it| (&it.partition, it));
            let by_partition: BTreeMap<_, _> = by_partition.collect();
            let claims = departing.iter().map(|it| by_partition[it].clone());
            self.change = Some(group.give_up(claims.collect()).boxed());
        } else if self.held != *target {
            let wanted = target.difference(&self.held).cloned().collect();
            self.locating = Some(group.locate(wanted).boxed());
            self.held = target.clone();
        }
    }

    async fn leave(mut self) -> Result<()> {
        let group = self.group;
        let leaving = async {
            // A heartbeat that arrived after the farewell would join the member again.
            if let Some(request) = self
                .request
                .take()
                .filter(|_| !self.membership.is_joining())
            {
                self.membership.handle_reply(request.await, Instant::now());
            }
            let Some(request) = self.membership.farewell() else {
                return;
            };
            let attempt = || send(group.clone(), request.clone());
            if let Err(error) = group.coordinator.cluster.attempts().repeat(attempt).await {
                tracing::debug!(%error, "cannot leave the group");
            }
        };
        let _ = timeout(LEAVE_TIMEOUT, leaving).await;
        lock(&group.state).metadata = GroupMetadata::outsider(group.id());
        self.outcome
    }
}

/// The job's outcome, after which there is no job. Without one it never comes.
async fn finish<T>(job: &mut Job<T>) -> T {
    let Some(running) = job else {
        return pending().await;
    };
    let outcome = running.await;
    *job = None;
    outcome
}

/// Never ends.
async fn keep_committing(group: &Group) -> Result<()> {
    let Some(interval) = group.settings.auto_commit else {
        return pending().await;
    };
    loop {
        tokio::time::sleep(interval).await;
        let mut claims = group.claims();
        // Those wait for the callback, and then have a final commit of their own.
        claims.retain(|claim| !claim.is_revoked());
        match group.commit_unasked(&claims).await {
            Err(error) if error.kind() != ErrorKind::PartitionsLost => group.report(error),
            _ => {}
        }
    }
}

async fn send_watched(group: Arc<Group>, request: Request) -> Result<Reply> {
    let (what, usual) = match request {
        Request::Join(_) | Request::Sync(_) => (
            "the rebalance has not ended, as when it waits for a member that has gone",
            FIRST_REBALANCE_DELAY,
        ),
        _ => ("the cluster has not answered", Duration::ZERO),
    };
    let late = tokio::time::Instant::now() + usual + LONG_DELAY;
    let cause = || Error::timed_out(what, None).in_group(group.id());
    let watcher = group.coordinator.cluster.settings.watcher;
    let sending = pin!(send(group.clone(), request));
    watcher.wait_for(sending, late, cause).await
}

async fn send(group: Arc<Group>, request: Request) -> Result<Reply> {
    let (coordinator, at_once) = (&group.coordinator, Duration::ZERO);
    // Other members may have been given longer than this one. Running out only repeats the request.
    let held_for = group.settings.rebalance_timeout;
    match request {
        Request::LookUp(names) => {
            let patience = group.settings.session_timeout / 3;
            let topics = timeout(patience, look_up(&group, names)).await;
            let late = |_| Error::timed_out("no broker gave the topics' metadata", None);
            topics.map_err(late)?.map(Reply::Topics)
        }
        Request::Join(request) => {
            let read = |response: JoinGroupResponse| {
                if response.error_code != ErrorCode::MEMBER_ID_REQUIRED {
                    Error::check(response.error_code, None)?;
                }
                Ok(Reply::Joined(response))
            };
            coordinator.ask_once(held_for, |_| request, read).await
        }
        Request::Sync(request) => {
            let read = |response: SyncGroupResponse| {
                Error::check(response.error_code, None).map(|()| Reply::Synced(response.assignment))
            };
            coordinator.ask_once(held_for, |_| request, read).await
        }
        Request::Heartbeat(request) => {
            let read = |it: HeartbeatResponse| Error::check(it.error_code, None);
            (coordinator.ask_once(at_once, |_| request, read).await).map(|()| Reply::Accepted)
        }
        Request::Leave(request) => {
            let read = |it: LeaveGroupResponse| Error::check(it.error_code, None);
            (coordinator.ask_once(at_once, |_| request, read).await).map(|()| Reply::Accepted)
        }
        Request::ConsumerHeartbeat(mut request) => {
            let at_version = |version| {
                // Version 0 has no patterns, and is sent the topics that match instead.
                let pattern = request.subscribed_topic_regex.as_ref();
                if version > 0 && pattern.is_some_and(|pattern| !pattern.is_empty()) {
                    request.subscribed_topic_names = Some(Vec::new());
                }
                request
            };
            let read = |response: ConsumerGroupHeartbeatResponse| {
                Error::check(response.error_code, response.error_message.as_deref())?;
                Ok(Reply::Instructed(response))
            };
            coordinator.ask_once(at_once, at_version, read).await
        }
    }
}

/// Those of the topics that exist, or all.
async fn look_up(group: &Group, names: Option<Vec<Str>>) -> Result<Topics> {
    let cluster = &group.coordinator.cluster;
    let names: Option<Vec<_>> = (names.as_ref()).map(|it| it.iter().map(Str::as_str).collect());
    let response = cluster.metadata(names.as_deref(), false).await?;
    let mut topics = Topics::new();
    // The view knows better than a broker that is behind.
    cluster.learn(|view| {
        view.merge(&response);
        for topic in &response.topics {
            let name = topic.name.as_deref().unwrap_or_default();
            if let Ok(route) = view.route(name) {
                let info = TopicInfo {
                    id: route.id,
                    partitions: route.leaders.len() as i32,
                    is_internal: topic.is_internal,
                };
                topics.insert(Str::copy_from(name), info);
            }
        }
        true
    });
    report_forbidden(group, &response);
    Ok(topics)
}

/// The member goes on with its other topics, and takes these up if it is allowed to later.
fn report_forbidden(group: &Group, response: &MetadataResponse) {
    let code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
    let denied = response.topics.iter().filter(|it| it.error_code == code);
    let denied: BTreeSet<_> = denied
        .filter_map(|it| it.name.as_deref())
        .map(Str::copy_from)
        .collect();
    let known = std::mem::replace(&mut lock(&group.state).forbidden, denied.clone());
    if let Some(topic) = denied.difference(&known).next() {
        group.report(Error::from_code(code, None).in_topic(topic));
    }
}

//! Three replicas of a partition, stepped in memory. Each batch holds one record.

mod acknowledgements;
mod membership;
mod moves;
mod nearby;
mod tombstones;
mod transactions;
mod truncation;

use std::time::{Duration, Instant};

use super::*;
use crate::metadata::{PartitionState, Replica};
use crate::protocol::batch::sample::Sample;
use crate::protocol::{ErrorCode, LeaderEpoch, NodeId};

const SECOND: Duration = Duration::from_secs(1);
const POLICY: Policy = Policy {
    write_caching: false,
    flush_after: SECOND,
    flush_messages: u64::MAX,
    min_in_sync: Some(2),
    max_lag: Duration::from_secs(10),
    is_compacted: true,
};
const DONE: ErrorCode = ErrorCode::NONE;

#[derive(Default)]
struct Log {
    start: Offset,
    /// The epoch of each batch, deleted ones too.
    epochs: Vec<i32>,
    progress: Progress,
    sync_wanted: Offset,
    history: History,
}

impl Log {
    fn of(epochs: &[i32]) -> Self {
        let mut log = Self::default();
        epochs.iter().for_each(|&epoch| log.append(epoch));
        log.progress = Progress::at(log.end());
        log
    }

    fn end(&self) -> Offset {
        Offset(self.epochs.len() as i64)
    }

    fn append(&mut self, epoch: i32) {
        self.history.observe(
            &Sample::at(self.end())
                .epoch(LeaderEpoch(epoch))
                .batch()
                .header,
            None,
            0,
        );
        self.epochs.push(epoch);
    }

    fn cut(&mut self, end: Offset) {
        self.epochs.resize(end.0 as usize, -1);
        self.history.truncate(end);
        self.progress = Progress::at(end);
    }

    fn view(&self) -> LogView<'_> {
        LogView {
            start: self.start,
            end: self.end(),
            progress: self.progress,
            history: &self.history,
        }
    }
}

/// Node 0 leads, and the others follow.
struct Replicas {
    leader: Leader<i64>,
    followers: [Follower; 2],
    logs: [Log; 3],
    is_cut_off: [bool; 3],
    state: PartitionState,
    policy: Policy,
    now: Instant,
    answers: Vec<(i64, ErrorCode)>,
    proposals: Vec<Proposal>,
    /// How soon the leader last asked for each node to be fed.
    urgencies: [Option<Urgency>; 3],
}

impl Replicas {
    fn in_sync(policy: Policy) -> Self {
        Self::with_logs(policy, Default::default())
    }

    fn with_logs(policy: Policy, logs: [Log; 3]) -> Self {
        let nodes = [0, 1, 2].map(NodeId);
        let state = PartitionState {
            replicas: nodes.map(|node| Replica { node, slot: 0 }).into(),
            leader: Some(nodes[0]),
            leader_epoch: LeaderEpoch(9),
            isr: nodes.into(),
            ..PartitionState::default()
        };
        let now = Instant::now();
        let mut replicas = Self {
            leader: Leader::new(&state, policy, logs[0].view(), now),
            followers: [(); 2].map(|()| Follower::new(state.leader_epoch)),
            logs,
            is_cut_off: [false; 3],
            state,
            policy,
            now,
            answers: Vec::new(),
            proposals: Vec::new(),
            urgencies: [None; 3],
        };
        replicas.exchange();
        replicas
    }

    fn produce(&mut self, acks: Acks) {
        self.leader.check_append(acks).unwrap();
        self.logs[0].append(9);
        self.await_batch(self.logs[0].end().0 - 1, acks);
    }

    fn await_batch(&mut self, offset: i64, acks: Acks) {
        let offsets = Offset(offset)..Offset(offset + 1);
        let append = Append {
            offsets,
            acks,
            deadline: self.now + 30 * SECOND,
            waiter: offset,
        };
        self.leader.handle_append(append, self.now);
        self.exchange();
    }

    /// Completes these nodes' writes, and with `sync` the syncs that they were asked for.
    fn store(&mut self, nodes: &[usize], sync: bool) {
        for &node in nodes {
            let log = &mut self.logs[node];
            log.progress.written = log.end();
            if sync {
                log.progress.synced = log.progress.synced.max(log.sync_wanted);
            }
            match node {
                0 => self
                    .leader
                    .handle_progress(log.start, log.progress, self.now),
                _ => self.followers[node - 1].handle_progress(),
            }
        }
        self.exchange();
    }

    fn write(&mut self, nodes: &[usize]) {
        self.store(nodes, false);
    }

    fn sync(&mut self, nodes: &[usize]) {
        self.store(nodes, true);
    }

    fn wait(&mut self, time: Duration) {
        let until = self.now + time;
        while let Some(due) = self.leader.poll_timeout().filter(|&due| due <= until) {
            self.now = self.now.max(due);
            self.leader.handle_timeout(self.now);
            self.exchange();
        }
        self.now = until;
    }

    /// The controller decides.
    fn decide(&mut self, isr: &[i32], successor: Option<i32>) {
        self.state.isr = isr.iter().copied().map(NodeId).collect();
        self.state.successor = successor.map(NodeId);
        self.state.revision += 1;
        self.proposals.clear();
        self.leader.handle_state(&self.state, self.policy, self.now);
        self.exchange();
    }

    fn proposed_isr(&self) -> Option<Vec<i32>> {
        match self.proposals.last()? {
            Proposal::Isr(isr) => Some(isr.iter().map(|(node, _)| node.0).collect()),
            Proposal::HandOver { .. } => None,
        }
    }

    fn high_watermark(&self) -> i64 {
        self.logs[0].history.high_watermark.0
    }

    /// Delivers messages until there are none.
    fn exchange(&mut self) {
        while self.step_leader() | self.step_follower(1) | self.step_follower(2) {}
    }

    fn step_leader(&mut self) -> bool {
        let Some(action) = self.leader.poll_action() else {
            return false;
        };
        match action {
            LeaderAction::Sync => self.logs[0].sync_wanted = self.logs[0].end(),
            LeaderAction::RaiseHighWatermark(offset) => {
                self.logs[0].history.high_watermark = offset
            }
            LeaderAction::Answer(offset, code) => self.answers.push((offset, code)),
            LeaderAction::Propose(_, proposal) => self.proposals.push(proposal),
            LeaderAction::Feed(node, urgency) => self.urgencies[node.0 as usize] = Some(urgency),
            LeaderAction::LowWatermarkRose => {}
        }
        true
    }

    fn step_follower(&mut self, node: usize) -> bool {
        let [source, log] = self.logs.get_disjoint_mut([0, node]).unwrap();
        let (follower, id) = (&mut self.followers[node - 1], NodeId(node as i32));
        if self.is_cut_off[node] {
            return false;
        } else if let Some(action) = follower.poll_action() {
            match action {
                FollowerAction::Send => {}
                FollowerAction::Sync => log.sync_wanted = log.end(),
                FollowerAction::RaiseHighWatermark(offset) => log.history.high_watermark = offset,
                FollowerAction::Trim(start) => log.start = start,
                FollowerAction::Truncate(end) => log.cut(end),
                FollowerAction::Restart(start) => {
                    *log = Log {
                        start,
                        ..Log::default()
                    };
                    log.cut(start);
                }
            }
            match action {
                FollowerAction::Trim(_) => follower.handle_progress(),
                FollowerAction::Truncate(_) | FollowerAction::Restart(_) => follower.handle_cut(),
                _ => {}
            }
        } else if let Some(message) = follower.poll_message(log.view()) {
            match message {
                ToLeader::Report(report) => self.leader.handle_report(id, &report, self.now),
                ToLeader::Subscribe(subscribe) => {
                    if let Err(why) = self.leader.handle_subscribe(
                        (id, 1),
                        Some(1),
                        &subscribe,
                        &source.history,
                        self.now,
                    ) {
                        follower.handle_rejection(
                            subscribe.report.subscription,
                            why,
                            log.view(),
                            self.now,
                        );
                    }
                }
            }
        } else if let Some(feed) = self.leader.poll_feed(id) {
            self.leader.handle_fed(id, feed.subscription, source.end());
            if follower.admit(&feed, log.view(), self.now) {
                source.epochs[feed.follows.0 as usize..]
                    .iter()
                    .for_each(|&epoch| log.append(epoch));
                follower.handle_appended(&feed, log.view());
            }
        } else {
            return false;
        }
        true
    }
}

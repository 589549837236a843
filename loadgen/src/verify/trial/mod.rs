//! One verification from start to end: load, faults one at a time, and the read-back.
//!
//! A fault starts only on a whole cluster, and lasts until the cluster is whole again and every
//! record that it held up has its outcome. So each pause has one cause.

mod growing;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ringwake::client::{ErrorKind, NewTopic};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::bank::{auditor, crew};
use super::health::{self, Snapshot};
use super::report::{FalseFailover, FaultReport, Report};
use super::schedule::{Fault, Kind, Schedule, Target};
use super::state::State;
use super::{read, summary, write};
use crate::error::Error;
use crate::local_cluster::LocalCluster;
use crate::stop::Stop;
use crate::{output, units};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
/// The run ends at this many, since more would say nothing new.
const MAX_FALSE_FAILOVERS: usize = 1_000;

pub struct Trial<'a> {
    pub state: Arc<State>,
    pub cluster: &'a mut LocalCluster,
    pub stop: &'a Stop,
    pub report: &'a mut Report,
}

impl Trial<'_> {
    /// Fails if it cannot get as far as the findings.
    pub async fn run(&mut self) -> Result<(), Error> {
        let state = Arc::clone(&self.state);
        let whole = self.cluster.watch(async {
            for (name, partitions) in state.topics() {
                create_topic(&state, name, partitions).await?;
            }
            health::await_whole(&state).await
        });
        let whole = whole.await?;

        let (mut load, mut live_consumer) = (JoinSet::new(), JoinSet::new());
        for id in 0..state.plan.workload.producers {
            self.spawn(&mut load, move |state| async move {
                write::write(&state, id).await
            });
        }
        self.spawn(&mut load, |state| async move {
            read::keep_trimming(&state).await
        });
        self.spawn(&mut live_consumer, |state| async move {
            read::follow(&state).await
        });
        let (mut workers, mut live_auditor) = (JoinSet::new(), JoinSet::new());
        if let Some(bank) = &state.bank {
            let directory = self.cluster.directory().to_owned();
            let [employer, follower, trimmer] = [bank; 3].map(Arc::clone);
            self.spawn(&mut workers, |state| async move {
                crew::employ(&state, &employer, &directory).await
            });
            self.spawn(&mut live_auditor, |state| async move {
                auditor::follow(&state, &follower).await
            });
            self.spawn(&mut load, |state| async move {
                auditor::keep_trimming(&state, &trimmer).await
            });
        }

        if state.plan.grows {
            self.grow().await?;
        } else if state.plan.kinds.is_empty() {
            self.look_for_false_failovers(whole).await?;
        } else {
            self.cause_faults().await?;
        }

        output::note("Reading everything back");
        state.enough.request();
        let finishing = async {
            let finished = timeout(state.plan.timeout, load.join_all()).await;
            finished.map_err(|_| health::not_recovered(&state, "the load does not finish"))?;
            let ends = read::end_offsets(&state).await?;
            await_live_consumer(&state, &ends).await;
            live_consumer.shutdown().await;
            read::read_back(&state, &ends).await?;
            let Some(bank) = &state.bank else {
                return Ok(());
            };
            auditor::await_offsets(&state, &ends).await?;
            workers.shutdown().await;
            auditor::close_ledger(&state, bank).await?;
            live_auditor.shutdown().await;
            auditor::conclude(&state, bank, &ends).await
        };
        self.cluster.watch(finishing).await?;
        self.report.note_calm(state.take_longest_pause());
        self.report.records = Some(state.history().conclude());
        Ok(())
    }

    fn spawn<F>(&self, tasks: &mut JoinSet<()>, task: impl FnOnce(Arc<State>) -> F)
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let state = Arc::clone(&self.state);
        let work = task(Arc::clone(&state));
        tasks.spawn(async move { work.await.unwrap_or_else(|error| state.fail(error)) });
    }

    fn is_over(&self) -> bool {
        self.stop.is_requested()
            || self.state.trouble.is_requested()
            || self.state.started.elapsed() >= self.state.plan.workload.duration
    }

    async fn look_for_false_failovers(&mut self, mut known: Snapshot) -> Result<(), Error> {
        let mut progress_due = PROGRESS_INTERVAL;
        while !self.is_over() && self.report.false_failovers.len() < MAX_FALSE_FAILOVERS {
            self.wait(POLL_INTERVAL).await?;
            let later = self.cluster.watch(Snapshot::take(&self.state)).await?;
            for what in known.advance(later) {
                self.announce(&format!("false failover: {what}"));
                let at_seconds = self.state.started.elapsed().as_secs_f64();
                (self.report.false_failovers).push(FalseFailover { at_seconds, what });
            }
            if self.state.started.elapsed() >= progress_due {
                progress_due += PROGRESS_INTERVAL;
                let sent = units::counted(self.state.sent.load(Relaxed), "record");
                self.announce(&format!("{sent} sent"));
            }
        }
        Ok(())
    }

    async fn cause_faults(&mut self) -> Result<(), Error> {
        let state = Arc::clone(&self.state);
        for fault in Schedule::new(state.plan.seed, &state.plan.kinds, state.plan.nodes.into()) {
            self.wait(fault.calm_before).await?;
            if self.is_over() {
                break;
            }
            let controller = self.recover().await?.controller;
            self.report.note_calm(state.take_longest_pause());

            let nodes = self.cluster.nodes();
            let target = match fault.target {
                Target::Node(index) => Some(index),
                Target::Controller => nodes.iter().position(|node| node.id() == controller),
            };
            let targets = targets(fault.kind, target.unwrap_or(0), nodes.len());
            let ids: Vec<i32> = targets.iter().map(|&index| nodes[index].id()).collect();
            let mut report = FaultReport {
                at_seconds: state.started.elapsed().as_secs_f64(),
                kind: fault.kind,
                hit_controller: ids.contains(&controller),
                nodes: ids,
                outage_seconds: fault.outage.as_secs_f64(),
                recovery_seconds: None,
                longest_pause_seconds: None,
            };
            self.announce(&summary::fault(&report));
            let outcome = self.inflict(fault, &targets).await;
            if let Ok(recovery) = outcome {
                report.recovery_seconds = Some(recovery.as_secs_f64());
                report.longest_pause_seconds = Some(state.take_longest_pause().as_secs_f64());
                self.announce(&summary::recovery(&report));
            }
            self.report.note_fault(report);
            outcome?;
        }
        Ok(())
    }

    /// Causes the fault and undoes it. Returns how long the cluster then took to recover.
    async fn inflict(&mut self, fault: Fault, targets: &[usize]) -> Result<Duration, Error> {
        for &index in targets {
            let node = &mut self.cluster.nodes_mut()[index];
            match fault.kind {
                Kind::Kill | Kind::Cascade | Kind::KillAll => node.kill()?,
                Kind::Freeze => node.freeze()?,
                Kind::Stop => node.stop().await?,
                Kind::Wipe => node.wipe()?,
            }
            if fault.kind == Kind::Cascade {
                self.wait(fault.outage / targets.len() as u32).await?;
            }
        }
        if fault.kind != Kind::Cascade {
            self.wait(fault.outage).await?;
        }
        let undone = Instant::now();
        if fault.kind == Kind::Freeze {
            self.cluster.nodes_mut()[targets[0]].thaw()?;
        }
        self.cluster.restart().await?;
        self.recover().await?;
        Ok(undone.elapsed())
    }

    async fn recover(&mut self) -> Result<Snapshot, Error> {
        let recovering = async {
            health::await_whole(&self.state).await?;
            health::await_deliveries(&self.state).await?;
            if let Some(bank) = &self.state.bank {
                auditor::await_bookings(&self.state, bank).await;
            }
            health::await_whole(&self.state).await
        };
        self.cluster.watch(recovering).await
    }

    /// An interrupt cuts it short.
    async fn wait(&mut self, time: Duration) -> Result<(), Error> {
        let waiting = async {
            let _ = timeout(time, self.stop.requested()).await;
            Ok(())
        };
        self.cluster.watch(waiting).await
    }

    /// Tells the user, and marks the place in the nodes' logs.
    fn announce(&self, what: &str) {
        let line = format!(
            "{:7.1} s  {what}",
            self.state.started.elapsed().as_secs_f64()
        );
        output::note(&line);
        for node in self.cluster.nodes() {
            node.annotate_log(&format!("--- verify {}", line.trim_start()));
        }
    }
}

/// The places of the nodes that a fault strikes, in order.
fn targets(kind: Kind, first: usize, nodes: usize) -> Vec<usize> {
    let count = match kind {
        Kind::KillAll => nodes,
        Kind::Cascade => nodes.min(2),
        _ => 1,
    };
    (first..first + count).map(|index| index % nodes).collect()
}

async fn create_topic(state: &State, name: &str, partitions: u32) -> Result<(), Error> {
    let workload = &state.plan.workload;
    let mut topic = NewTopic::new(name)
        .partitions(partitions as i32)
        .replication_factor(state.plan.replicas as i16);
    for (setting, value) in workload.all_topic_settings() {
        topic = topic.config(setting, value);
    }
    let created = state.client.admin().create_topic(topic).await;
    created.map_err(|error| match error.kind() {
        ErrorKind::InvalidArgument => Error::Options(format!("the broker refuses {error}")),
        _ => Error::client("create the topic")(error),
    })
}

/// One that is stuck fails the run, but the read-back can still say what the log holds.
async fn await_live_consumer(state: &State, ends: &[i64]) {
    let started = Instant::now();
    while !state.trouble.is_requested() {
        let unread = read::count_between(&state.history().seen_ends(), ends);
        if unread == 0 {
            return;
        }
        if started.elapsed() > state.plan.timeout {
            let obstacle = format!(
                "the live consumer lacks {}",
                units::counted(unread, "record")
            );
            state.fail(health::not_recovered(state, obstacle));
        }
        sleep(POLL_INTERVAL).await;
    }
}

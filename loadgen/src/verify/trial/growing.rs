//! The part of a trial that takes the steps of [`growth`], as an operator would.

use std::sync::Arc;
use std::time::Instant;

use ringwake::client::{Admin, Liveness};

use super::Trial;
use crate::error::Error;
use crate::verify::growth::{self, Change, REPLICAS, Share, Step};
use crate::verify::report::StepReport;
use crate::verify::state::State;
use crate::verify::{health, summary};

impl Trial<'_> {
    pub(super) async fn grow(&mut self) -> Result<(), Error> {
        let state = Arc::clone(&self.state);
        let admin = self.cluster.operator(state.plan.timeout).await?;
        let steps = growth::steps(state.plan.seed);
        let mut replicas = 1;
        for step in steps {
            let calm = state.plan.workload.duration / steps.len() as u32;
            self.wait(calm).await?;
            // So that even the first step has records to move.
            self.cluster.watch(health::await_deliveries(&state)).await?;
            if self.stop.is_requested() || state.trouble.is_requested() {
                break;
            }
            self.report.note_calm(state.take_longest_pause());
            let mut report = StepReport::new(step, state.started.elapsed());
            self.announce(&summary::step(&report));

            if step.change == Change::Replicate {
                replicas = REPLICAS;
            }
            let began = Instant::now();
            let outcome = match self.take(step, &admin).await {
                Ok(()) => self.settle(&admin, replicas).await,
                Err(error) => Err(error),
            };
            if let Ok(shares) = &outcome {
                report.note_settled(began.elapsed(), state.take_longest_pause(), shares);
                self.announce(&summary::settled(&report));
            }
            self.report.note_step(report);
            outcome?;
        }
        Ok(())
    }

    async fn take(&mut self, step: Step, admin: &Admin) -> Result<(), Error> {
        let state = Arc::clone(&self.state);
        let Some(node) = step.node else {
            for (topic, _) in state.topics() {
                let raised = admin.set_replication_factor(topic, REPLICAS as i16).await;
                raised.map_err(Error::client("raise the replication factor"))?;
            }
            return Ok(());
        };
        let index = node as usize - 1;
        match step.change {
            Change::Join | Change::Replicate => return self.join().await,
            Change::Replace => {
                self.cluster.nodes_mut()[index].kill_for_good()?;
                state.set_bootstrap(self.cluster.bootstrap());
                self.cluster.watch(await_down(&state, admin, node)).await?;
                self.join().await?;
            }
            Change::Decommission => self.cluster.nodes_mut()[index].expect_to_leave(),
        }
        state.set_bootstrap(self.cluster.bootstrap());
        let asked = admin.decommission(node).await;
        asked.map_err(Error::client("decommission a node"))
    }

    async fn join(&mut self) -> Result<(), Error> {
        self.cluster.join().await?;
        self.state.set_bootstrap(self.cluster.bootstrap());
        Ok(())
    }

    /// Waits until the cluster is at rest, whoever has left it has exited, and writes are done.
    async fn settle(&mut self, admin: &Admin, replicas: u16) -> Result<Vec<Share>, Error> {
        let state = Arc::clone(&self.state);
        let members: Vec<i32> = self.cluster.members().map(|node| node.id()).collect();
        let settling = async {
            // One node's word is not enough, as it may not have heard of the step yet.
            let mut confirmations = 0;
            let shares = health::await_that(&state, async || {
                let shares = look(admin, &members, replicas).await;
                confirmations = if shares.is_ok() { confirmations + 1 } else { 0 };
                match shares {
                    Ok(_) if confirmations <= members.len() => Err("not all nodes agree".into()),
                    shares => shares,
                }
            });
            let shares = shares.await?;
            health::await_deliveries(&state).await.map(|()| shares)
        };
        let shares = self.cluster.watch(settling).await?;
        self.cluster.await_departures().await?;
        Ok(shares)
    }
}

async fn look(admin: &Admin, members: &[i32], replicas: u16) -> Result<Vec<Share>, String> {
    let status = admin.cluster_status_without_drives().await;
    let shares = growth::settled(&status.map_err(|error| error.to_string())?, members)?;
    let topics = admin.list_topics().await;
    for topic in topics.map_err(|error| error.to_string())? {
        let wanted = match topic.is_internal {
            true => members.len().min(REPLICAS.into()),
            false => replicas.into(),
        };
        if topic
            .partitions
            .iter()
            .any(|it| it.replicas.len() != wanted)
        {
            return Err(format!("{} does not have {wanted} replicas", topic.name));
        }
    }
    Ok(shares)
}

async fn await_down(state: &State, admin: &Admin, node: i32) -> Result<(), Error> {
    health::await_that(state, async || {
        let status = admin.cluster_status_without_drives().await;
        match status.map_err(|error| error.to_string())?.node(node) {
            Some(it) if it.liveness == Liveness::Down => Ok(()),
            _ => Err(format!("node {node} is dead, and does not count as down")),
        }
    })
    .await
}

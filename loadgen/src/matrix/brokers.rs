//! The cluster that a matrix runs on: the given one, or a temporary one that ends with this value.

use super::options::MatrixOptions;
use super::plan::Plan;
use crate::error::Error;
use crate::local_cluster::LocalCluster;
use crate::results::{Run, Target};
use crate::runner::{Event, Runner};
use crate::stop::Stop;
use crate::workload::Workload;

pub struct Brokers {
    runner: Runner,
    local: Option<LocalCluster>,
    pub target: Target,
}

impl Brokers {
    pub async fn open(
        options: &MatrixOptions,
        plan: &Plan<'_>,
        stop: &Stop,
    ) -> Result<Self, Error> {
        let given = options
            .connection
            .given_endpoint(options.bootstrap.as_deref())?;
        let (endpoint, local) = match given {
            Some(endpoint) => (endpoint, None),
            None => {
                let cluster = start(options, plan).await?;
                (cluster.endpoint()?, Some(cluster))
            }
        };
        let bootstrap = endpoint.bootstrap.clone();
        let runner = Runner::connect(endpoint, options.timeout, stop.clone()).await?;
        let processes = local.iter().flat_map(LocalCluster::process_ids).collect();
        let target = Target {
            bootstrap,
            brokers: match &local {
                Some(cluster) => cluster.nodes().len(),
                None => runner.count_brokers().await?,
            },
            local_broker_arguments: local.as_ref().map(|cluster| cluster.tuning().to_vec()),
        };
        Ok(Self {
            runner: runner
                .sampling_every(plan.sample_interval())
                .watching(processes),
            local,
            target,
        })
    }

    /// Says what was started, if anything was.
    pub fn announce(&self, note: impl Fn(&str)) {
        if let Some(cluster) = &self.local {
            note(&cluster.describe());
        }
    }

    /// Lets a temporary cluster finish with the last run. Of another, nothing tells.
    pub async fn rest(&self) {
        if let Some(cluster) = &self.local {
            cluster.await_empty_trash().await;
        }
    }

    /// On a topic of its own.
    pub async fn run(
        &mut self,
        workload: &Workload,
        observe: &impl Fn(Event<'_>),
    ) -> Result<Run, Error> {
        let running = self.runner.run(workload, None, observe);
        match &mut self.local {
            Some(cluster) => cluster.watch(running).await,
            None => running.await,
        }
    }
}

async fn start(options: &MatrixOptions, plan: &Plan<'_>) -> Result<LocalCluster, Error> {
    let local = &options.local_broker;
    let nodes = match local.nodes {
        // The default factors give way to the nodes.
        Some(nodes) if options.axes.replication_factor.is_empty() => nodes,
        _ => local.node_count(plan.greatest_factor())?,
    };
    let replicas = plan.greatest_factor().min(nodes);
    let disk_bytes = plan
        .disk_bytes_per_replica()
        .saturating_mul(replicas.into());
    LocalCluster::start(local, nodes, disk_bytes).await
}

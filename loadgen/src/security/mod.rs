//! The `security` subcommand: what TLS and ACLs cost, and how closely quotas hold, on temporary
//! brokers.
//!
//! A cost comes from pairs of runs, one without and one with, that take turns to go first. So a
//! machine that speeds up or slows down weighs on both sides alike.

mod options;
mod report;

use ringwake::client::AclOperation::{All, Read, Write};
use ringwake::client::ResourceType::Topic;
use ringwake::client::{Acl, AclFilter, Admin, QuotaEntity, QuotaKind};
use tokio::sync::Notify;

pub use self::options::SecurityOptions;
use self::options::{BACKLOG_BYTES, Part};
use self::report::{Comparison, QuotaResult, Report, Sample};
use crate::error::{Error, Exit};
use crate::local_cluster::{LocalCluster, Protection, USER, allow};
use crate::options::LocalBrokerOptions;
use crate::output::destination::Destination;
use crate::results::Run;
use crate::run::exit_for;
use crate::runner::{Event, Phase, Runner, TOPIC_PREFIX};
use crate::stop::Stop;
use crate::workload::Workload;
use crate::{output, units};

const SHARDS_UNDER_QUOTA: u16 = 2;
/// Every tenth further ACL is on the load's own topics.
const SHARED_RESOURCE_PERIOD: u64 = 10;

pub async fn security(options: &SecurityOptions) -> Result<Exit, Error> {
    options.validate()?;
    let destination = Destination::new(options.json.as_deref())?;
    output::warn_of_debug_build();
    let stop = Stop::on_signals()?;
    let mut bench = Bench {
        options,
        report: Report::new(options.node_count()),
    };
    match stop.unless_requested(bench.measure()).await {
        Err(Error::Interrupted) => bench.report.interrupted = true,
        outcome => outcome?,
    }
    let report = bench.report;
    destination.deliver(&report.summary(), &report)?;
    Ok(match report.interrupted {
        true => Exit::Interrupted,
        false => Exit::Success,
    })
}

struct Bench<'a> {
    options: &'a SecurityOptions,
    report: Report,
}

/// A cluster, and the load's way into it.
struct Site {
    runner: Runner,
    cluster: LocalCluster,
}

impl Bench<'_> {
    async fn measure(&mut self) -> Result<(), Error> {
        if self.options.includes(Part::Tls) {
            self.measure_tls().await?;
        }
        if self.options.includes(Part::Acls) {
            self.measure_acls().await?;
        }
        if self.options.includes(Part::Quotas) {
            self.measure_quotas().await?;
        }
        Ok(())
    }

    async fn measure_tls(&mut self) -> Result<(), Error> {
        let (local, nodes) = (&self.options.local_broker, self.options.node_count());
        let mut plain = self.enter(start(local, nodes, None).await?).await?;
        let encrypted = start(local, nodes, Some(Protection::Tls)).await?;
        let mut encrypted = self.enter(encrypted).await?;
        let tuning = plain.cluster.tuning().to_vec();
        let run = async |workload: &Workload, is_with| match is_with {
            true => encrypted.run(workload, &|_| {}).await,
            false => plain.run(workload, &|_| {}).await,
        };
        self.compare("TLS", &tuning, run).await
    }

    async fn measure_acls(&mut self) -> Result<(), Error> {
        let options = self.options;
        let nodes = options.node_count();
        let (mut site, admin) = self.with_logins(&options.local_broker, nodes).await?;
        let tuning = site.cluster.tuning().to_vec();
        let run = async |workload: &Workload, is_with| {
            if is_with {
                let added = admin.create_acls((1..options.acls).map(further_acl)).await;
                added.map_err(Error::client("add the ACLs"))?;
            }
            let run = site.run(workload, &|_| {}).await?;
            remove_further_acls(&admin).await?;
            Ok(run)
        };
        let feature = units::counted(options.acls, "ACL");
        self.compare(&feature, &tuning, run).await
    }

    /// `run` is told whether to run with the feature.
    async fn compare(
        &mut self,
        feature: &str,
        tuning: &[String],
        mut run: impl AsyncFnMut(&Workload, bool) -> Result<Run, Error>,
    ) -> Result<(), Error> {
        for (name, workload) in self.options.compared_workloads() {
            let mut pairs = Vec::new();
            for round in 1..=self.options.rounds {
                let with_goes_first = round % 2 == 0;
                let first = Sample::of(&run(&workload, with_goes_first).await?);
                let second = Sample::of(&run(&workload, !with_goes_first).await?);
                let [without, with] = match with_goes_first {
                    true => [second, first],
                    false => [first, second],
                };
                let [before, after] =
                    [without, with].map(|it| units::figure(it.records_per_second));
                output::note(&format!(
                    "{feature}, {name}, round {round}: {before} records/s without, {after} with"
                ));
                pairs.push(report::Pair { without, with });
            }
            let comparison = Comparison::new(feature, name, workload, tuning, pairs);
            self.report.comparisons.push(comparison);
        }
        Ok(())
    }

    async fn measure_quotas(&mut self) -> Result<(), Error> {
        let options = self.options;
        let mut local = options.local_broker.clone();
        let shards = *local.shards.get_or_insert(SHARDS_UNDER_QUOTA);
        let (mut site, admin) = self.with_logins(&local, 1).await?;
        let user = QuotaEntity::for_user(USER);
        for (kind, workload) in [
            (QuotaKind::ProducerByteRate, options.writing()),
            (QuotaKind::ConsumerByteRate, options.reading()),
        ] {
            output::note(&format!("Running under a {}", kind.key()));
            let set = admin.set_quota(&user, kind, options.quota).await;
            set.map_err(Error::client("set the quota"))?;
            // Lifted once the measured time is over, so that the audit need not wait for it.
            let is_over = Notify::new();
            let observe = |event: Event<'_>| {
                if let Event::Sampled { phase, .. } = event
                    && phase == Phase::Finishing
                {
                    is_over.notify_one();
                }
            };
            let running = async {
                let run = site.run(&workload, &observe).await;
                is_over.notify_one();
                run
            };
            let lifting = async {
                is_over.notified().await;
                let removed = admin.remove_quota(&user, kind).await;
                removed.map_err(Error::client("remove the quota"))
            };
            let (run, ()) = tokio::try_join!(running, lifting)?;
            let result = QuotaResult::new(kind, options.quota, shards, &run);
            self.report.quotas.push(result);
        }
        Ok(())
    }

    /// A cluster whose one ACL gives the load its topics, and a superuser's handle on it.
    async fn with_logins(
        &self,
        local: &LocalBrokerOptions,
        nodes: u16,
    ) -> Result<(Site, Admin), Error> {
        let cluster = start(local, nodes, Some(Protection::Sasl)).await?;
        let acls = vec![allow(All, Topic, TOPIC_PREFIX).prefixed()];
        let superuser = cluster.admit_user(acls, &[], self.options.timeout).await?;
        Ok((self.enter(cluster).await?, superuser.admin()))
    }

    async fn enter(&self, cluster: LocalCluster) -> Result<Site, Error> {
        // A stop drops the whole cluster, so a run has nothing to finish in order.
        let connecting =
            Runner::connect(cluster.endpoint()?, self.options.timeout, Stop::default());
        let runner = connecting.await?.watching(cluster.process_ids().collect());
        Ok(Site { runner, cluster })
    }
}

impl Site {
    async fn run(
        &mut self,
        workload: &Workload,
        observe: &impl Fn(Event<'_>),
    ) -> Result<Run, Error> {
        let running = self.runner.run(workload, None, observe);
        let run = self.cluster.watch(running).await?;
        match exit_for(&run) {
            Exit::Success => Ok(run),
            Exit::AuditFailed => Err(Error::RecordsWrong),
            _ => Err(Error::RecordsFailed(run.first_failure.unwrap_or_default())),
        }
    }
}

async fn start(
    local: &LocalBrokerOptions,
    nodes: u16,
    protection: Option<Protection>,
) -> Result<LocalCluster, Error> {
    let disk_bytes = 2 * BACKLOG_BYTES * u64::from(nodes);
    let cluster = LocalCluster::start_protected(local, nodes, disk_bytes, protection).await?;
    output::note(&cluster.describe());
    Ok(cluster)
}

/// A mix in which no index can rule all out at once: other users on the load's topics, the load's
/// user on other names and prefixes, and denials. None changes what the load may do.
fn further_acl(number: u64) -> Acl {
    let (other_user, other_topic) = (format!("User:user-{number}"), format!("team-{number}-"));
    match number % SHARED_RESOURCE_PERIOD {
        0 => Acl::allow(other_user, Read, Topic, TOPIC_PREFIX).prefixed(),
        1 | 2 => allow(Write, Topic, &other_topic),
        3 | 4 => allow(Read, Topic, &other_topic).prefixed(),
        5 => Acl::deny("User:*", Write, Topic, other_topic).prefixed(),
        6 | 7 => Acl::allow(other_user, Read, Topic, other_topic).prefixed(),
        _ => Acl::allow(other_user, Write, Topic, other_topic),
    }
}

/// The load's own ACL is the only one for all operations.
async fn remove_further_acls(admin: &Admin) -> Result<(), Error> {
    for operation in [Read, Write] {
        let filter = AclFilter::default().with_operation(operation);
        (admin.delete_acls(&filter).await).map_err(Error::client("remove the ACLs"))?;
    }
    Ok(())
}

//! Runs one workload against some brokers, from creating its topic to removing it.
//!
//! The runner prints nothing and does not know who started the brokers. It reports [`Event`]s as
//! it goes and returns a [`Run`].

mod alarm;
mod backlog;
pub mod clock;
mod cold_backlog;
mod consume;
mod deliveries;
mod drain;
pub mod meter;
pub mod produce;
mod schedule;
mod state;
mod timeline;
pub mod topic;
mod trim;
mod usage;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ringwake::client::Client;
use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};
use tokio::time::MissedTickBehavior;

use crate::audit::{Audit, ReceivedLedger};
use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::results::{BrokerUsage, Interval, Latencies, Latency, Run, Throughput};
use crate::stop::Stop;
use crate::workload::{Acks, Workload};
use drain::Drain;
use produce::Produced;
use state::{RunState, Side};
use timeline::Timeline;
use topic::Topic;
use usage::Processes;

/// Of every topic that is named at random.
pub const TOPIC_PREFIX: &str = "ringwake-loadgen-";

const IN_SYNC_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long removing the topic may take once the run has failed or been abandoned.
const HURRIED_REMOVAL: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    WarmingUp,
    Measuring,
    /// Nothing more is due; the last records are being acknowledged and read.
    Finishing,
}

pub enum Event<'a> {
    /// A scenario goes on to its next step.
    Step(&'a str),
    Started {
        topic: &'a str,
    },
    /// Once a second, unless [`Runner::sampling_every`] says otherwise.
    Sampled {
        phase: Phase,
        interval: &'a Interval,
    },
    /// A stop was requested, and the run is finishing early.
    Stopping,
    TopicLeftBehind {
        topic: &'a str,
        error: &'a Error,
    },
}

pub struct Runner {
    client: Client,
    endpoint: Endpoint,
    processes: Processes,
    timeout: Duration,
    sample_interval: Duration,
    stop: Stop,
}

impl Runner {
    /// `timeout` is how long the brokers may be away before a run gives up on them.
    pub async fn connect(endpoint: Endpoint, timeout: Duration, stop: Stop) -> Result<Self, Error> {
        Ok(Self {
            client: endpoint.connect(timeout).await?,
            endpoint,
            processes: Processes::default(),
            timeout,
            sample_interval: Duration::from_secs(1),
            stop,
        })
    }

    /// For runs too short to be followed a second at a time.
    pub fn sampling_every(mut self, interval: Duration) -> Self {
        self.sample_interval = interval;
        self
    }

    /// For brokers on this machine: runs report what these processes cost.
    pub fn watching(mut self, process_ids: Vec<u32>) -> Self {
        self.processes = Processes(process_ids);
        self
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub async fn count_brokers(&self) -> Result<usize, Error> {
        let described = self.client.admin().describe_cluster().await;
        let cluster = described.map_err(Error::client("describe the cluster"))?;
        Ok(cluster.brokers.len())
    }

    /// Runs the workload on a new topic, named at random unless `topic` is given.
    pub async fn run(
        &self,
        workload: &Workload,
        topic: Option<String>,
        observe: &impl Fn(Event<'_>),
    ) -> Result<Run, Error> {
        let name = topic.unwrap_or_else(random_topic_name);
        let drive = async |topic: &Topic| self.drive(workload, topic, None, observe).await;
        self.with_topic(workload, name, observe, drive).await
    }

    /// Creates the workload's topic for `work`, and removes it however that ends.
    pub async fn with_topic<T>(
        &self,
        workload: &Workload,
        name: String,
        observe: &impl Fn(Event<'_>),
        work: impl AsyncFnOnce(&Topic) -> Result<T, Error>,
    ) -> Result<T, Error> {
        // The first request to stop lets this finish, or the topic could appear with no owner.
        let creating = Topic::create(self.client.admin(), name.clone(), workload);
        let created = self.stop.unless_abandoned(creating).await;
        let topic = created.inspect_err(|error| {
            // Without an answer it may exist, but we cannot tell that it is ours to delete.
            if error.is_unanswered() {
                observe(Event::TopicLeftBehind {
                    topic: &name,
                    error,
                });
            }
        })?;

        let working = async {
            topic.complete().await?;
            work(&topic).await
        };
        let result = self.stop.unless_abandoned(working).await;

        let out_of_patience = async {
            if result.is_ok() {
                self.stop.abandoned().await;
            }
            tokio::time::sleep(HURRIED_REMOVAL).await;
            Error::io("delete the topic")(std::io::ErrorKind::TimedOut.into())
        };
        let removed = tokio::select! {
            removed = topic.remove() => removed,
            error = out_of_patience => Err(error),
        };
        if let Err(error) = &removed {
            let topic = topic.name();
            observe(Event::TopicLeftBehind { topic, error });
        }
        result
    }

    async fn drive(
        &self,
        workload: &Workload,
        topic: &Topic,
        drain: Option<&Drain>,
        observe: &impl Fn(Event<'_>),
    ) -> Result<Run, Error> {
        let (client, name) = (&self.client, topic.name());
        let replication_factor = topic.replication_factor().await?;
        let mut consumers = Vec::new();
        for id in 0..workload.consumers {
            let consumer = consume::connect(client, workload, name, id).await;
            consumers.push(consumer.map_err(Error::client("start a consumer"))?);
        }
        consume::settle(&mut consumers, workload, self.timeout).await?;
        let mut producers = Vec::new();
        for _ in 0..workload.producers {
            let producer = produce::connect(client, workload, name, self.timeout).await;
            producers.push(producer.map_err(Error::client("start a producer"))?);
        }
        if self.stop.is_requested() {
            return Err(Error::Interrupted);
        }

        observe(Event::Started { topic: name });
        self.processes.forget_peaks();
        let state = Arc::new(RunState::start(workload, name));
        let (finish_reading, finish) = watch::channel(());
        let new_ledger = |_| Arc::new(std::sync::Mutex::new(ReceivedLedger::new(workload)));
        let ledgers: Vec<_> = (0..ReceivedLedger::count(workload))
            .map(new_ledger)
            .collect();
        // Dropping a set aborts its tasks, so none outlives an error.
        let mut reading: JoinSet<_> = (consumers.into_iter().zip(0..).zip(ledgers.iter().cycle()))
            .map(|((consumer, id), ledger)| {
                consume::consume(state.clone(), consumer, id, ledger.clone(), finish.clone())
            })
            .collect();
        let mut writing: JoinSet<_> = (producers.into_iter().zip(0..))
            .map(|(producer, id)| produce::produce(state.clone(), producer, id))
            .collect();

        let write_and_drain = async {
            // This also waits for the end, well before which the last record may be due.
            let read = || (self.processes.cpu_seconds(), drain.map(Drain::records));
            let reading_around = async { Ok(state.clock.read_around(read).await) };
            let written = tokio::try_join!(join_all(&mut writing), reading_around)?;
            if workload.consumers > 0 {
                consume::drain(&state, topic, self.timeout).await?;
            }
            finish_reading.send_replace(());
            Ok(written)
        };
        let mut timeline = Timeline::new(&state, self.sample_interval);
        let mut fewest_in_sync = None;
        let ((produced, (before, after)), _) = tokio::select! {
            done = async { tokio::try_join!(write_and_drain, join_all(&mut reading)) } => done?,
            failed = trim::keep_trimming(&state, topic) => match failed? {},
            never = keep_sampling(&state, &mut timeline, observe) => match never {},
            never = watch_in_sync_sets(topic, replication_factor, &mut fewest_in_sync) => match never {},
            never = self.end_on_request(&state, observe) => match never {},
        };
        let timeline = timeline.finish(&state);
        let received: Vec<_> = (ledgers.into_iter())
            .map(|ledger| Arc::into_inner(ledger).and_then(|it| it.into_inner().ok()))
            .map(|ledger| ledger.expect("every consumer has ended"))
            .collect();
        let mut run = summarise(
            &state,
            replication_factor,
            fewest_in_sync,
            produced,
            &received,
            timeline,
        );
        let seconds = run.measured_seconds;
        let cpu_seconds = before.0.zip(after.0).map(|(before, after)| after - before);
        run.broker_usage = (cpu_seconds.zip(self.processes.peak_resident_bytes()))
            .and_then(|(cpu, peak)| BrokerUsage::new(cpu, peak, run.produced, seconds));
        run.drained = (before.1.zip(after.1)).map(|(before, after)| {
            Throughput::new(after - before, workload.record_bytes(), seconds)
        });
        Ok(run)
    }

    async fn end_on_request(&self, state: &RunState, observe: &impl Fn(Event<'_>)) -> Infallible {
        self.stop.requested().await;
        state.clock.end_now();
        observe(Event::Stopping);
        std::future::pending().await
    }
}

pub fn random_topic_name() -> String {
    format!("{TOPIC_PREFIX}{:08x}", fastrand::u32(..))
}

async fn keep_sampling(
    state: &RunState,
    timeline: &mut Timeline,
    observe: &impl Fn(Event<'_>),
) -> Infallible {
    let first = tokio::time::Instant::now() + timeline.sample_interval;
    let mut ticks = tokio::time::interval_at(first, timeline.sample_interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        let interval = &timeline.sample(state);
        let middle = (interval.start_seconds + interval.end_seconds) / 2.0;
        let measured = state.clock.measured();
        let phase = if middle >= clock::seconds(measured.end) {
            Phase::Finishing
        } else if middle >= clock::seconds(measured.start) {
            Phase::Measuring
        } else {
            Phase::WarmingUp
        };
        observe(Event::Sampled { phase, interval });
    }
}

/// A leader that has dropped its followers is faster, and its figures would mislead.
async fn watch_in_sync_sets(
    topic: &Topic,
    replicas: usize,
    fewest: &mut Option<usize>,
) -> Infallible {
    // A leader alone has none to drop, and describing a large topic would show in the latency.
    if replicas == 1 {
        *fewest = Some(1);
        return std::future::pending().await;
    }
    loop {
        tokio::time::sleep(IN_SYNC_CHECK_INTERVAL).await;
        // Brokers that do not answer are for the trimmer to report.
        if let Ok(Some(now)) = topic.fewest_in_sync_replicas().await {
            *fewest = Some(fewest.map_or(now, |before| before.min(now)));
        }
    }
}

/// Every task's result, or the first error.
pub async fn join_all<T: 'static>(tasks: &mut JoinSet<Result<T, Error>>) -> Result<Vec<T>, Error> {
    let mut results = Vec::new();
    while let Some(joined) = tasks.join_next().await {
        let joined = joined.map_err(JoinError::into_panic);
        results.push(joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
    }
    Ok(results)
}

fn summarise(
    state: &RunState,
    replication_factor: usize,
    fewest_in_sync_replicas: Option<usize>,
    produced: Vec<Produced>,
    received: &[ReceivedLedger],
    timeline: Vec<Interval>,
) -> Run {
    let workload = &state.workload;
    let measured = state.clock.measured();
    let measured_seconds = clock::seconds(measured.end.saturating_sub(measured.start));
    let measure = |side: &Side| {
        let (mut records, mut latency) = (0, meter::histogram());
        for meter in side.meters() {
            records += meter.measured_records;
            meter::merge(&mut latency, &meter.measured_latency);
        }
        let throughput = Throughput::new(records, workload.record_bytes(), measured_seconds);
        (throughput, Latency::from_histogram(&latency))
    };
    let (produced_throughput, acknowledgement) = measure(&state.produced);
    let (consumed_throughput, end_to_end) = measure(&state.consumed);

    let mut send_lag = meter::histogram();
    let (mut unsent_records, mut held_back_nanos, mut first_failure) = (0, 0, None);
    let mut sent = Vec::new();
    for producer in produced {
        meter::merge(&mut send_lag, &producer.send_lag);
        unsent_records += producer.unsent_records;
        held_back_nanos = held_back_nanos.max(producer.held_back_nanos);
        first_failure = first_failure.or(producer.first_failure);
        sent.push(producer.ledger);
    }

    Run {
        started_unix_ms: state.clock.unix_ms(0),
        workload: workload.clone(),
        topic: state.topic.clone(),
        replication_factor,
        fewest_in_sync_replicas,
        interrupted: measured.end < clock::nanos(workload.warm_up + workload.duration),
        measured_seconds,
        produced: produced_throughput,
        consumed: (workload.consumers > 0).then_some(consumed_throughput),
        drained: None,
        broker_usage: None,
        latency: Latencies {
            send_lag: Latency::from_histogram(&send_lag),
            acknowledgement: acknowledgement.filter(|_| workload.acks != Acks::None),
            end_to_end,
        },
        audit: Audit::reconcile(workload.acks, &sent, received),
        first_failure,
        unsent_records,
        held_back_seconds: clock::seconds(held_back_nanos),
        trimmed_records: state.trimmed_records.load(Relaxed),
        timeline,
    }
}

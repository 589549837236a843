//! Runs the planner on the controller's node, and asks for the changes that it wants.
//!
//! Every node has the task, and only the controller's acts. It keeps nothing that its successor
//! would need.

mod survey;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::survey::survey_cluster;
use self::survey::usage_of;
use super::shard::Shard;
use crate::controller::balance::{self, Plan, Usage};
use crate::controller::{Change, Request, Verdict};
use crate::metadata::{BalancerSettings, BrokerSettings, Duty, Image, quoted};
use crate::protocol::NodeId;
use crate::runtime::{self, Priority};

/// A plan for more is made on a helper thread.
const MAX_PARTITIONS_ON_SHARD: usize = 100;
/// Between rounds, so that moves which end together are answered by one wave.
const MIN_PAUSE: Duration = Duration::from_millis(20);
/// Sizes change without the image changing, but slowly.
const INTERVALS_BETWEEN_SURVEYS: u32 = 60;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// What the balancer would do now, whether or not it is switched on. Any node can tell.
pub async fn current_plan(shard: &Rc<Shard>) -> Plan {
    let usage = measure(shard).await;
    let (image, settings) = view(shard);
    let partitions = image.partition_count();
    work_out(partitions, move || balance::plan(&image, &usage, &settings)).await
}

pub(super) fn start(shard: &Rc<Shard>) {
    if shard.id.0 == 0 {
        runtime::spawn_in(Priority::Background, run(shard.clone()));
    }
}

async fn run(shard: Rc<Shard>) {
    let cluster = &shard.cluster;
    let mut office = None;
    loop {
        let has_company = || cluster.image().nodes().len() > 1;
        cluster.image_changes.wait_until(has_company).await;
        let (began, mut cues) = (Instant::now(), Cues::of(&shard));
        let has_more = match cluster.controller().status().await.leader == Some(cluster.node_id()) {
            true => {
                office
                    .get_or_insert_with(Office::default)
                    .round(&shard)
                    .await
            }
            false => {
                office = None;
                false
            }
        };
        // Planning for a large cluster takes no more than half of a core.
        let interval = cluster.settings().balancer.interval;
        runtime::sleep(began.elapsed().min(interval).max(MIN_PAUSE)).await;
        if !has_more {
            let is_cued = || cues.advance_to(Cues::of(&shard));
            let cued = cluster.image_changes.wait_until(is_cued);
            runtime::timeout_at(Instant::now() + interval, cued).await;
        }
    }
}

/// What does not wait for the end of the interval when it changes.
struct Cues {
    moves: usize,
    duties: Vec<(NodeId, Duty)>,
    settings: BalancerSettings,
}

impl Cues {
    fn of(shard: &Shard) -> Self {
        let image = shard.cluster.image();
        let duties = image.nodes().map(|node| (node.id, image.duty(node.id)));
        Self {
            moves: image.moves().len(),
            duties: duties.filter(|it| it.1 != Duty::Regular).collect(),
            settings: shard.cluster.settings().balancer,
        }
    }

    /// Returns whether a move has ended, or an operator has spoken.
    fn advance_to(&mut self, new: Self) -> bool {
        let old = std::mem::replace(self, new);
        self.moves < old.moves || self.duties != old.duties || self.settings != old.settings
    }
}

/// What the balancer remembers while its node is the controller.
#[derive(Default)]
struct Office {
    usage: Arc<Usage>,
    surveyed_at: Option<Instant>,
    /// Since when this node has seen each of them down.
    absences: BTreeMap<NodeId, Instant>,
    /// The version of the image in which, with this usage, there was nothing to do.
    settled_version: Option<u64>,
    is_at_work: bool,
    /// How many replicas the log last called stranded.
    stranded: usize,
}

impl Office {
    /// Starts a wave if there is cause. Returns whether another round should follow at once.
    async fn round(&mut self, shard: &Rc<Shard>) -> bool {
        self.update_usage(shard).await;
        let (image, settings) = view(shard);
        if self.settled_version == Some(image.version()) {
            return false;
        }
        let (planned, usage) = (image.clone(), self.usage.clone());
        let changes = work_out(image.partition_count(), move || {
            balance::next_changes(&planned, &usage, &settings)
        })
        .await;
        if changes.is_empty() {
            self.settled_version = Some(image.version());
            if image.moves().len() == 0 {
                self.report_rest(shard).await;
            }
            return false;
        }
        let latest = shard.cluster.image();
        if changes.iter().any(|it| is_overtaken(it, &image, &latest)) {
            return true;
        }
        let request = Request {
            changes: changes.clone(),
            validate_only: false,
        };
        let controller = shard.cluster.controller();
        let verdicts = controller.ask(request, REQUEST_TIMEOUT).await;
        self.report_wave(&changes, &verdicts);
        verdicts.iter().any(Result::is_ok)
    }

    async fn update_usage(&mut self, shard: &Rc<Shard>) {
        let (image, settings) = (shard.cluster.image(), shard.cluster.settings().balancer);
        let is_settled = self.settled_version == Some(image.version());
        let shelf_life = match is_settled {
            true => settings.interval * INTERVALS_BETWEEN_SURVEYS,
            false => settings.interval,
        };
        if self.surveyed_at.is_none_or(|at| at.elapsed() >= shelf_life) {
            let mut usage = measure(shard).await;
            self.surveyed_at = Some(Instant::now());
            usage.expected_back.clone_from(&self.usage.expected_back);
            if usage != *self.usage {
                (self.usage, self.settled_version) = (Arc::new(usage), None);
            }
        }

        let (image, now) = (shard.cluster.image(), Instant::now());
        let absent = image.nodes().filter(|node| !image.is_active(node.id));
        let since = |node| self.absences.get(&node).copied().unwrap_or(now);
        self.absences = absent.map(|node| (node.id, since(node.id))).collect();
        let recent = (self.absences.iter()).filter(|it| now - *it.1 < settings.target_timeout);
        let expected_back = recent.map(|(&node, _)| node).collect();
        if self.usage.expected_back != expected_back {
            Arc::make_mut(&mut self.usage).expected_back = expected_back;
            self.settled_version = None;
        }
    }

    fn report_wave(&mut self, changes: &[Change], verdicts: &[Verdict]) {
        let mut cancelled = 0;
        for (change, verdict) in changes.iter().zip(verdicts) {
            match (change, verdict) {
                (Change::RemoveNode { node }, Ok(_)) => {
                    tracing::info!("node {node} holds no replicas, and has left the cluster");
                }
                (Change::Reassign { target: None, .. }, Ok(_)) => cancelled += 1,
                (_, Ok(_)) if !self.is_at_work => {
                    self.is_at_work = true;
                    tracing::info!("the balancer is moving replicas; see `ringwake cluster plan`");
                }
                (_, Ok(_)) => {}
                (_, Err(refusal)) => tracing::debug!("the balancer was refused: {refusal}"),
            }
        }
        if cancelled > 0 {
            tracing::warn!(
                "the balancer called off {cancelled} moves to nodes that are down or full"
            );
        }
    }

    /// Says that the work is done, or why a leaving node is not empty.
    async fn report_rest(&mut self, shard: &Shard) {
        let ((image, settings), usage) = (view(shard), self.usage.clone());
        let mut stranded = Vec::new();
        if image.staying_nodes().count() < image.nodes().len() {
            let planned = image.clone();
            let plan = move || balance::plan(&planned, &usage, &settings);
            stranded = work_out(image.partition_count(), plan).await.stranded;
        }
        let was_at_work = std::mem::take(&mut self.is_at_work);
        let is_news = std::mem::replace(&mut self.stranded, stranded.len()) != stranded.len();
        match stranded.first() {
            None if was_at_work => tracing::info!("the balancer has nothing left to move"),
            Some(first) if is_news => tracing::warn!(
                "{} replicas cannot leave their nodes yet, such as partition {} of {} on node {}: {}",
                stranded.len(),
                first.id.index,
                quoted(image.topic_by_id(first.id.topic).map_or("", |it| &it.name)),
                first.node,
                first.obstacle,
            ),
            _ => {}
        }
    }
}

/// Whether someone has given the partition other replicas since the change was planned.
fn is_overtaken(change: &Change, planned: &Image, latest: &Image) -> bool {
    let Change::Reassign { id, .. } = change else {
        return false;
    };
    let states = planned.partition(*id).zip(latest.partition(*id));
    states.is_none_or(|(then, now)| !then.destination().eq(now.destination()))
}

fn view(shard: &Shard) -> (Arc<Image>, BrokerSettings) {
    let settings = BrokerSettings::clone(&shard.cluster.settings());
    (shard.cluster.image(), settings)
}

async fn measure(shard: &Rc<Shard>) -> Usage {
    let survey = survey_cluster(shard).await;
    let reserve_bytes = shard.cluster.settings().disk_reserve_bytes;
    let partitions = shard.cluster.image().partition_count();
    work_out(partitions, move || usage_of(&survey, reserve_bytes)).await
}

async fn work_out<T: Send + 'static>(
    partitions: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    match partitions <= MAX_PARTITIONS_ON_SHARD {
        true => work(),
        false => runtime::compute(work).await,
    }
}

//! ElectLeaders. The controller only starts a hand-over to a preferred leader, so the reply waits
//! until this node sees how that ended.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::admin::{status, timeout};
use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::controller::{Change, MAX_CHANGES_PER_REQUEST, Reason, Refusal, Request};
use crate::metadata::{Image, PartitionState};
use crate::protocol::AclOperation::Alter;
use crate::protocol::messages::elect_leaders::{
    ElectLeadersRequest, ElectLeadersResponse, PartitionResult, ReplicaElectionResult,
    TopicPartitions,
};
use crate::protocol::{ErrorCode, PartitionId, Str};
use crate::runtime;

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

type Results = BTreeMap<PartitionId, Result<(), Refusal>>;

pub async fn elect_leaders(
    cluster: &Cluster,
    session: &Session,
    request: ElectLeadersRequest,
) -> ElectLeadersResponse {
    if !session.may_on_cluster(cluster, Alter) {
        return denial(request.topic_partitions.unwrap_or_default());
    }
    if !matches!(request.election_type, PREFERRED | UNCLEAN) {
        return ElectLeadersResponse {
            error_code: ErrorCode::INVALID_REQUEST,
            ..Default::default()
        };
    }
    let unclean = request.election_type == UNCLEAN;
    let deadline = Instant::now() + timeout(request.timeout_ms);
    let image = cluster.image();
    let is_for_all = request.topic_partitions.is_none();
    let asked = match request.topic_partitions {
        Some(topics) => merged(topics),
        None => in_need(&image, unclean),
    };

    let ids = asked.iter().flat_map(|(name, indexes)| {
        (indexes.iter()).filter_map(|&index| find(&image, name, index).ok())
    });
    let mut results = elect(cluster, ids.collect(), unclean, deadline).await;
    if !unclean {
        await_hand_overs(cluster, &mut results, deadline).await;
    }

    let topics = asked.into_iter().map(|(topic, indexes)| {
        let partitions = indexes.into_iter().map(|partition_id| {
            let result = find(&image, &topic, partition_id).and_then(|id| results[&id].clone());
            let (error_code, error_message) = status(result);
            PartitionResult {
                partition_id,
                error_code,
                error_message,
            }
        });
        // As in Kafka, a request for all partitions hears only of those that needed an election.
        let is_told =
            |it: &PartitionResult| !is_for_all || it.error_code != ErrorCode::ELECTION_NOT_NEEDED;
        ReplicaElectionResult {
            partition_result: partitions.filter(is_told).collect(),
            topic,
        }
    });
    ElectLeadersResponse {
        replica_election_results: topics.collect(),
        ..Default::default()
    }
}

/// Version 0 has no code but those of the partitions.
fn denial(topics: Vec<TopicPartitions>) -> ElectLeadersResponse {
    let error_code = ErrorCode::CLUSTER_AUTHORIZATION_FAILED;
    let denied = |partition_id| PartitionResult {
        partition_id,
        error_code,
        error_message: None,
    };
    let topics = topics.into_iter().map(|it| ReplicaElectionResult {
        topic: it.topic,
        partition_result: it.partitions.into_iter().map(denied).collect(),
    });
    ElectLeadersResponse {
        error_code,
        replica_election_results: topics.collect(),
        ..Default::default()
    }
}

/// Each partition once, however often it is named.
fn merged(topics: Vec<TopicPartitions>) -> BTreeMap<Str, BTreeSet<i32>> {
    let mut merged = BTreeMap::<_, BTreeSet<_>>::new();
    for TopicPartitions { topic, partitions } in topics {
        merged.entry(topic).or_default().extend(partitions);
    }
    merged
}

fn in_need(image: &Image, unclean: bool) -> BTreeMap<Str, BTreeSet<i32>> {
    let is_in_need = |state: &PartitionState| match unclean {
        true => state.leader.is_none(),
        false => state.leader != state.preferred_leader(),
    };
    let topics = image.topics().filter_map(|topic| {
        let needy = (0..).zip(&topic.partitions).filter(|it| is_in_need(it.1));
        let indexes: BTreeSet<_> = needy.map(|(index, _)| index).collect();
        (!indexes.is_empty()).then(|| (Str::copy_from(&topic.name), indexes))
    });
    topics.collect()
}

fn find(image: &Image, name: &str, index: i32) -> Result<PartitionId, Refusal> {
    let topic = image.topic(name).filter(|it| it.partition(index).is_some());
    let id = topic.map(|topic| PartitionId {
        topic: topic.id,
        index,
    });
    id.ok_or_else(no_such_partition)
}

/// Names no topic: a reply may repeat this for each of half a million partitions.
fn no_such_partition() -> Refusal {
    Reason::UnknownTopic.because("there is no such partition")
}

async fn elect(
    cluster: &Cluster,
    ids: Vec<PartitionId>,
    unclean: bool,
    deadline: Instant,
) -> Results {
    let mut results = Results::new();
    for ids in ids.chunks(MAX_CHANGES_PER_REQUEST) {
        let changes = ids.iter().map(|&id| Change::ElectLeader { id, unclean });
        let request = Request {
            changes: changes.collect(),
            validate_only: false,
        };
        let remaining = deadline.saturating_duration_since(Instant::now());
        let verdicts = cluster.controller().ask(request, remaining).await;
        results.extend(
            ids.iter()
                .copied()
                .zip(verdicts.into_iter().map(|it| it.map(drop))),
        );
    }
    let elected = results.values().filter(|result| result.is_ok()).count();
    if unclean && elected > 0 {
        tracing::warn!(
            partitions = elected,
            "elected leaders that may lack acknowledged records, as asked"
        );
    }
    results
}

async fn await_hand_overs(cluster: &Cluster, results: &mut Results, deadline: Instant) {
    let mut open: Vec<_> = results.iter_mut().filter(|it| it.1.is_ok()).collect();
    let have_all_ended = || {
        let image = cluster.image();
        open.retain_mut(|(id, result)| {
            let ended = hand_over_result(image.partition(**id));
            ended.map(|ended| **result = ended).is_none()
        });
        open.is_empty()
    };
    runtime::timeout_at(deadline, cluster.image_changes.wait_until(have_all_ended)).await;
    for (_, result) in open {
        *result = Err(Reason::Undecided.because("the hand-over has begun but not yet finished"));
    }
}

/// `None` while the hand-over is under way.
fn hand_over_result(state: Option<&PartitionState>) -> Option<Result<(), Refusal>> {
    let Some(state) = state else {
        return Some(Err(no_such_partition()));
    };
    if state.leader == state.preferred_leader() {
        return Some(Ok(()));
    }
    let message = "the preferred replica did not catch up with the leader";
    let is_abandoned = state.successor != state.preferred_leader();
    is_abandoned.then(|| Err(Reason::PreferredLeaderUnavailable.because(message)))
}

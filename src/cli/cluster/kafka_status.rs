//! `ringwake cluster status` on Apache Kafka, pieced together from the standard APIs.
//!
//! What those do not tell is left out, and what went unanswered is `None`.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde::Serialize;
use tokio::time::timeout;

use super::status::drive_table;
use crate::cli::output::{counted, listed, printable};
use crate::cli::size::Size;
use crate::cli::table::Column::{Left, Right};
use crate::cli::table::{Table, optional};
use crate::client::{
    self, Admin, ClusterDescription, ErrorKind, Liveness, LogDirDescription, Reassignment,
    TopicDescription,
};

/// A lost controller or a broker that has just died must not hide the rest.
const PATIENCE: Duration = Duration::from_secs(10);

/// Its fields have the names that they have in a Ringwake cluster's JSON.
#[derive(Default, Serialize)]
pub(super) struct KafkaStatus {
    cluster_id: Option<String>,
    pub healthy: bool,
    controller: Option<i32>,
    /// They need not be brokers, and then Kafka does not say whether they are up.
    voters: Option<Vec<i32>>,
    partitions: usize,
    offline_partitions: usize,
    under_replicated_partitions: usize,
    moving_partitions: Option<usize>,
    nodes: Vec<Node>,
}

#[derive(Default, Serialize)]
struct Node {
    id: i32,
    state: &'static str,
    rack: Option<String>,
    address: Option<String>,
    replicas: usize,
    leaders: usize,
    preferred_leaders: usize,
    lagging_replicas: usize,
    drives: Vec<Drive>,
}

#[derive(Serialize)]
struct Drive {
    path: String,
    total_bytes: Option<u64>,
    usable_bytes: Option<u64>,
    replicas: Option<usize>,
    replica_bytes: Option<u64>,
    failure: Option<&'static str>,
}

struct Answers {
    cluster: ClusterDescription,
    topics: Vec<TopicDescription>,
    controller: Option<i32>,
    voters: Option<Vec<i32>>,
    moves: Option<Vec<Reassignment>>,
    directories: Option<Vec<LogDirDescription>>,
}

impl KafkaStatus {
    pub(super) async fn look_up(admin: &Admin) -> client::Result<Self> {
        let (quorum, moves, directories) = tokio::join!(
            if_answered(admin.describe_quorum()),
            if_answered(admin.list_reassignments()),
            if_answered(admin.describe_log_dirs()),
        );
        // After those, which may have taken long enough for a death to show.
        let (cluster, topics) = tokio::try_join!(admin.describe_cluster(), admin.list_topics())?;
        let (controller, voters) = match quorum {
            // Only with ZooKeeper does the metadata name the real controller.
            Err(error) if error.kind() == ErrorKind::Unsupported => (cluster.controller, None),
            quorum => (quorum?.map(|it| (it.leader, it.voters))).unzip(),
        };
        Ok(Self::of(Answers {
            cluster,
            topics,
            controller,
            voters,
            moves: moves?,
            directories: directories?,
        }))
    }

    fn of(answers: Answers) -> Self {
        let mut status = Self {
            cluster_id: answers.cluster.id,
            controller: answers.controller,
            voters: answers.voters,
            moving_partitions: answers.moves.as_ref().map(Vec::len),
            ..Self::default()
        };
        let mut nodes = BTreeMap::<i32, Node>::new();
        for broker in answers.cluster.brokers {
            let node = nodes.entry(broker.id).or_default();
            node.rack = broker.rack;
            node.address = Some(match broker.host.contains(':') {
                true => format!("[{}]:{}", broker.host, broker.port),
                false => format!("{}:{}", broker.host, broker.port),
            });
        }
        let moves = answers.moves.unwrap_or_default();
        status.count_partitions(&answers.topics, &moves, &mut nodes);
        for directory in answers.directories.into_iter().flatten() {
            let node = nodes.entry(directory.node).or_default();
            node.drives.push(Drive::of(directory));
        }
        for (id, mut node) in nodes {
            // Kafka lists only live brokers, so a dead one shows only by its replicas.
            let liveness = match node.address {
                None => Liveness::Down,
                Some(_) => Liveness::Up,
            };
            (node.id, node.state) = (id, liveness.name());
            status.nodes.push(node);
        }
        status.healthy = status.controller.is_some()
            && status.offline_partitions + status.under_replicated_partitions == 0
            && status.nodes.iter().all(Node::is_sound);
        status
    }

    fn count_partitions(
        &mut self,
        topics: &[TopicDescription],
        moves: &[Reassignment],
        nodes: &mut BTreeMap<i32, Node>,
    ) {
        let adding = (moves.iter()).map(|it| ((&it.topic, it.partition), &it.adding));
        let adding: HashMap<_, _> = adding.collect();
        for topic in topics {
            for it in &topic.partitions {
                let new = adding.get(&(&topic.name, it.partition));
                let mut is_under_replicated = false;
                for (place, id) in it.replicas.iter().enumerate() {
                    let lags = it.leader.is_some() && !it.in_sync_replicas.contains(id);
                    is_under_replicated |= lags && !new.is_some_and(|new| new.contains(id));
                    let node = nodes.entry(*id).or_default();
                    node.replicas += 1;
                    node.leaders += usize::from(it.leader == Some(*id));
                    node.preferred_leaders += usize::from(place == 0);
                    node.lagging_replicas += usize::from(lags);
                }
                self.partitions += 1;
                self.offline_partitions += usize::from(it.leader.is_none());
                self.under_replicated_partitions += usize::from(is_under_replicated);
            }
        }
    }

    pub(super) fn to_text(&self) -> String {
        [self.summary(), self.nodes(), self.drives()].join("\n\n")
    }

    fn summary(&self) -> String {
        let id = printable(self.cluster_id.as_deref().unwrap_or("-"));
        let health = match (self.controller, self.healthy) {
            (None, _) => "has no controller that answers, so this may be out of date",
            (_, true) => "is healthy",
            (_, false) => "is not healthy",
        };
        let mut text = format!(
            "cluster {id} {health}\n{} of {} up; {}: {} offline, {} under-replicated",
            self.nodes.iter().filter(|it| it.address.is_some()).count(),
            counted(self.nodes.len(), "node"),
            counted(self.partitions, "partition"),
            self.offline_partitions,
            self.under_replicated_partitions,
        );
        text.extend(self.moving_partitions.map(|it| format!(", {it} moving")));
        text.extend(self.controller.map(|id| format!("\ncontroller {id}")));
        text.extend((self.voters.as_ref()).map(|ids| format!("; voters {}", listed(ids))));
        text
    }

    fn nodes(&self) -> String {
        let mut table = Table::new([
            Right("NODE"),
            Left("STATE"),
            Left("RACK"),
            Left("ADDRESS"),
            Right("REPLICAS"),
            Right("LEADERS"),
            Right("LAGGING"),
        ]);
        for node in &self.nodes {
            table.push([
                &node.id,
                &node.state,
                &optional(node.rack.as_ref()),
                &optional(node.address.as_ref()),
                &node.replicas,
                &node.leaders,
                &node.lagging_replicas,
            ]);
        }
        table.to_string()
    }

    fn drives(&self) -> String {
        let mut table = drive_table();
        for node in &self.nodes {
            for drive in &node.drives {
                table.push([
                    &node.id,
                    &drive.path,
                    &optional(drive.replicas),
                    &optional(drive.replica_bytes.map(Size)),
                    &optional(drive.usable_bytes.map(Size)),
                    &optional(drive.total_bytes.map(Size)),
                    &optional(drive.failure),
                ]);
            }
        }
        match table.is_empty() {
            true => "the drives are unknown: a node that counts as up did not answer".into(),
            false => table.to_string(),
        }
    }
}

impl Node {
    fn is_sound(&self) -> bool {
        self.address.is_some()
            && !self.drives.is_empty()
            && self.drives.iter().all(|drive| drive.failure.is_none())
    }
}

impl Drive {
    fn of(directory: LogDirDescription) -> Self {
        let replicas = (!directory.is_offline).then_some(&directory.replicas);
        let sizes = replicas.map(|all| all.iter().map(|it| it.bytes));
        Self {
            replicas: replicas.map(Vec::len),
            replica_bytes: sizes.map(|sizes| sizes.fold(0, u64::saturating_add)),
            failure: directory.is_offline.then_some("offline"),
            total_bytes: directory.total_bytes,
            usable_bytes: directory.usable_bytes,
            path: directory.path,
        }
    }
}

async fn if_answered<T>(
    asking: impl Future<Output = client::Result<T>>,
) -> client::Result<Option<T>> {
    timeout(PATIENCE, asking).await.ok().transpose()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::{BrokerDescription, PartitionDescription};

    /// Nodes 1 and 2 are up. The one partition is on `replicas`, and only its leader is in sync.
    fn answers(replicas: &[i32]) -> Answers {
        let broker = |id| BrokerDescription {
            id,
            host: "::1".into(),
            port: 9092,
            rack: None,
        };
        let directory = |node| LogDirDescription {
            node,
            path: "/data".into(),
            is_offline: false,
            total_bytes: None,
            usable_bytes: None,
            replicas: Vec::new(),
        };
        let partition = PartitionDescription {
            partition: 0,
            leader: Some(1),
            leader_epoch: None,
            replicas: replicas.to_vec(),
            in_sync_replicas: vec![1],
        };
        Answers {
            cluster: ClusterDescription {
                id: Some("c".into()),
                controller: Some(2),
                brokers: vec![broker(1), broker(2)],
            },
            topics: vec![TopicDescription {
                name: "a".into(),
                id: None,
                is_internal: false,
                partitions: vec![partition],
            }],
            controller: Some(9),
            voters: Some(vec![9]),
            moves: Some(Vec::new()),
            directories: Some(vec![directory(1), directory(2)]),
        }
    }

    #[test]
    fn a_node_that_only_replicas_name_is_down() {
        let expected = "\
cluster c is not healthy
2 of 3 nodes up; 1 partition: 0 offline, 1 under-replicated, 0 moving
controller 9; voters 9

NODE  STATE  RACK  ADDRESS     REPLICAS  LEADERS  LAGGING
   1  up     -     [::1]:9092         1        1        0
   2  up     -     [::1]:9092         0        0        0
   3  down   -     -                  1        0        1

NODE  DRIVE  REPLICAS  STORED  FREE  SIZE  FAILURE
   1  /data         0      0B     -     -  -
   2  /data         0      0B     -     -  -";
        assert_eq!(KafkaStatus::of(answers(&[1, 3])).to_text(), expected);
    }

    #[test]
    fn a_replica_that_a_move_is_filling_does_not_count_against_health() {
        assert!(!KafkaStatus::of(answers(&[1, 2])).healthy);
        let moving = Reassignment {
            topic: "a".into(),
            partition: 0,
            replicas: vec![1, 2],
            adding: vec![2],
            removing: Vec::new(),
        };
        let status = KafkaStatus::of(Answers {
            moves: Some(vec![moving]),
            ..answers(&[1, 2])
        });
        assert_eq!((status.healthy, status.moving_partitions), (true, Some(1)));
    }

    #[test]
    fn neither_silence_nor_a_fault_passes_for_health() {
        assert!(KafkaStatus::of(answers(&[1])).healthy);
        let flaws: [fn(&mut Answers); 4] = [
            |it| it.controller = None,
            |it| it.directories = None,
            |it| it.directories.as_mut().unwrap()[1].is_offline = true,
            |it| it.topics[0].partitions[0].leader = None,
        ];
        for flaw in flaws {
            let mut answers = answers(&[1]);
            flaw(&mut answers);
            assert!(!KafkaStatus::of(answers).healthy);
        }
    }
}

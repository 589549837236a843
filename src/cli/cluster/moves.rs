//! Moves under way: how much each has left to copy, and whether those asked for have arrived.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::assignment_file::Assignment;
use super::wait::Sighting;
use crate::cli::output::counted;
use crate::cli::size::Size;
use crate::client::{
    self, Admin, ErrorKind, LogDirDescription, PartitionDescription, Reassignment,
};

/// A node that has just died is still asked for its sizes, and must not hold up the rest.
const SIZES_TIMEOUT: Duration = Duration::from_secs(3);

/// The size of each replica on a live node, by topic, partition and node.
#[derive(Default)]
pub(super) struct Sizes(HashMap<(String, i32), Vec<(i32, u64)>>);

impl Sizes {
    pub(super) async fn look_up(admin: &Admin) -> Option<Self> {
        let asking = tokio::time::timeout(SIZES_TIMEOUT, admin.describe_log_dirs());
        Some(Self::of(asking.await.ok()?.ok()?))
    }

    fn of(directories: Vec<LogDirDescription>) -> Self {
        let mut sizes = Self::default();
        for directory in directories {
            for replica in directory.replicas {
                let copies = sizes.0.entry((replica.topic, replica.partition));
                copies.or_default().push((directory.node, replica.bytes));
            }
        }
        sizes
    }

    /// How far the new replicas are behind the largest one.
    pub(super) fn left_to_copy(&self, moving: &Reassignment) -> u64 {
        let copies = self.0.get(&(moving.topic.clone(), moving.partition));
        let copies = copies.map_or(&[][..], Vec::as_slice);
        let whole = copies.iter().map(|(_, bytes)| *bytes).max().unwrap_or(0);
        let copied = |node| copies.iter().find(|it| it.0 == node).map_or(0, |it| it.1);
        let gaps = moving.adding.iter().map(|&node| whole - copied(node));
        gaps.fold(0, u64::saturating_add)
    }
}

/// Where one topic's partitions are to end up.
enum Goal {
    Nodes(HashMap<i32, Vec<i32>>),
    ReplicationFactor(usize),
}

impl Goal {
    fn concerns(&self, partition: i32) -> bool {
        match self {
            Self::Nodes(targets) => targets.contains_key(&partition),
            Self::ReplicationFactor(_) => true,
        }
    }

    fn is_missed_by(&self, it: &PartitionDescription) -> bool {
        match self {
            Self::Nodes(targets) => {
                (targets.get(&it.partition)).is_some_and(|to| *to != it.replicas)
            }
            Self::ReplicationFactor(count) => it.replicas.len() != *count,
        }
    }
}

/// The moves that one command started.
#[derive(Default)]
pub(super) struct Job {
    goals: BTreeMap<String, Goal>,
    sizes: Sizes,
}

impl Job {
    pub(super) fn of_assignments(assignments: Vec<Assignment>) -> Self {
        let mut topics = BTreeMap::<_, HashMap<_, _>>::new();
        for it in assignments {
            (topics.entry(it.topic).or_default()).insert(it.partition, it.replicas);
        }
        let goals = (topics.into_iter()).map(|(topic, targets)| (topic, Goal::Nodes(targets)));
        Self {
            goals: goals.collect(),
            ..Self::default()
        }
    }

    pub(super) fn of_replication_factor(topic: String, replicas: usize) -> Self {
        Self {
            goals: [(topic, Goal::ReplicationFactor(replicas))].into(),
            ..Self::default()
        }
    }

    pub(super) async fn sight(&mut self, admin: &Admin) -> client::Result<Sighting<()>> {
        let mut moves = admin.list_reassignments().await?;
        moves.retain(|it| {
            (self.goals.get(&it.topic)).is_some_and(|goal| goal.concerns(it.partition))
        });
        if moves.is_empty() {
            return self.check_arrival(admin).await;
        }
        if let Some(sizes) = Sizes::look_up(admin).await {
            self.sizes = sizes;
        }
        let bytes = moves.iter().map(|it| self.sizes.left_to_copy(it));
        let bytes = bytes.fold(0, u64::saturating_add);
        let partitions = counted(moves.len(), "partition");
        Ok(Sighting::Running {
            left: bytes.saturating_add(moves.len() as u64),
            text: format!("{partitions} moving, {} left to copy", Size(bytes)),
        })
    }

    /// A move also leaves the list when someone cancels it.
    async fn check_arrival(&self, admin: &Admin) -> client::Result<Sighting<()>> {
        for (name, goal) in &self.goals {
            let topic = match admin.describe_topic(name).await {
                // Moving a topic takes no right to see it.
                Err(error) if error.kind() == ErrorKind::NotAuthorized => continue,
                Err(error) if error.kind() == ErrorKind::UnknownTopic => {
                    return Ok(Sighting::Abandoned(format!("topic {name:?} was deleted")));
                }
                described => described?,
            };
            if let Some(stray) = topic.partitions.iter().find(|it| goal.is_missed_by(it)) {
                return Ok(Sighting::Abandoned(format!(
                    "the move of partition {} of {name:?} was cancelled or replaced",
                    stray.partition
                )));
            }
        }
        Ok(Sighting::Done(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_new_replica_lacks_what_the_largest_has_beyond_it() {
        let sizes = Sizes([(("a".into(), 0), vec![(1, 90), (2, 100), (3, 30)])].into());
        let mut moving = Reassignment {
            topic: "a".into(),
            partition: 0,
            replicas: vec![3, 4, 1, 2],
            adding: vec![3, 4],
            removing: vec![1, 2],
        };
        assert_eq!(sizes.left_to_copy(&moving), 70 + 100);
        moving.partition = 1;
        assert_eq!(sizes.left_to_copy(&moving), 0);
    }
}

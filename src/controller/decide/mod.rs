//! The controller's rules: an image and a request go in, records and verdicts come out. Pure.
//!
//! Each change is judged against the image as the changes before it left it, and is checked in
//! full before it writes a record, so a refused change leaves no trace. The one exception is a
//! leader's proposal, whose refusal raises the partition's revision.

mod acls;
mod configure;
mod duties;
mod election;
mod moves;
mod nodes;
mod partitions;
mod quotas;
#[cfg(test)]
pub(super) mod tests;
mod topics;
mod users;

use std::collections::BTreeMap;

use fastrand::Rng;
pub use nodes::CLUSTER_VERSIONS;
pub use partitions::owes_hand_overs;
pub use topics::{MAX_PARTITIONS, MAX_TOPICS, check_topic_name};

use self::election::Revision;
use super::placement::Slots;
use super::{Change, Outcome, Reason, Refusal, Request, Target, TopicSelector, Verdict};
use crate::metadata::{Image, Record, Topic};
use crate::protocol::{PartitionId, ProducerId, TopicId};

pub const MAX_CHANGES_PER_REQUEST: usize = 10_000;
/// Of a user or a client id. With the limits on their counts, it bounds a snapshot, which goes
/// between nodes in one frame.
const MAX_NAME_BYTES: usize = 512;
const PRODUCER_ID_BLOCK: i64 = 1000;

#[derive(Debug)]
pub struct Decision {
    /// One for each change, in order. They hold once the records are committed.
    pub verdicts: Vec<Verdict>,
    pub records: Vec<Record>,
    /// What the records make of the image.
    pub image: Image,
}

pub fn decide(image: &Image, request: &Request, random: &mut Rng) -> Decision {
    let mut draft = Draft {
        image: image.clone(),
        records: Vec::new(),
        staged: BTreeMap::new(),
        slots: Slots::default(),
        acl_search: acls::Search::new(image),
        random,
    };
    let verdicts = if request.changes.len() > MAX_CHANGES_PER_REQUEST {
        vec![Err(Refusal::too_many_changes()); request.changes.len()]
    } else {
        draft.judge_all(&request.changes)
    };
    let (records, image) = match request.validate_only {
        true => (Vec::new(), image.clone()),
        false => (draft.records, draft.image),
    };
    Decision {
        verdicts,
        records,
        image,
    }
}

/// A decision in the making.
struct Draft<'a> {
    image: Image,
    records: Vec<Record>,
    /// What is decided but not yet in the image, so that one record can hold it all.
    staged: BTreeMap<PartitionId, Revision>,
    /// The slots that the staged partitions have taken.
    slots: Slots,
    acl_search: acls::Search,
    random: &'a mut Rng,
}

/// What a change acts on. As in Kafka, two changes to one thing in a request are both refused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Subject<'a> {
    ClusterSettings,
    Topic(TopicId),
    AbsentTopic(&'a str),
}

impl Draft<'_> {
    fn judge_all(&mut self, changes: &[Change]) -> Vec<Verdict> {
        let subjects: Vec<_> = changes.iter().map(|change| self.subject(change)).collect();
        let mut mentions = BTreeMap::<Subject<'_>, usize>::new();
        for subject in subjects.iter().flatten() {
            *mentions.entry(*subject).or_default() += 1;
        }
        let verdicts = changes.iter().zip(subjects).map(|(change, subject)| {
            if subject.is_some_and(|subject| mentions[&subject] > 1) {
                return Err(Refusal::repeated());
            }
            self.judge(change)
        });
        let verdicts = verdicts.collect();
        self.write_staged();
        verdicts
    }

    fn subject<'c>(&self, change: &'c Change) -> Option<Subject<'c>> {
        let name = match change {
            Change::RegisterNode { .. }
            | Change::ActivateNode { .. }
            | Change::FenceNode { .. }
            | Change::StopNode { .. }
            | Change::AlterPartition { .. }
            | Change::ElectLeader { .. }
            | Change::BalanceLeaders
            | Change::ResumeHandOvers
            | Change::AllocateProducerIds
            | Change::AlterUser { .. }
            | Change::CreateFirstUser { .. }
            | Change::CreateAcl(_)
            | Change::DeleteAcls(_)
            | Change::AlterQuotas { .. }
            | Change::SetDuty { .. }
            | Change::RemoveNode { .. }
            | Change::Reassign { .. }
            | Change::ReportAilments { .. } => return None,
            Change::SetReplicationFactor { topic, .. } | Change::Unpin { topic } => topic,
            Change::DeleteTopic(TopicSelector::Id(id)) => return Some(Subject::Topic(*id)),
            Change::Configure { target, .. } => match target {
                Target::Cluster => return Some(Subject::ClusterSettings),
                Target::Topic(name) => name,
            },
            Change::CreateTopic(topic) | Change::CreateInternalTopic(topic) => &topic.name,
            Change::GrowTopic { name, .. } | Change::DeleteTopic(TopicSelector::Name(name)) => name,
        };
        let topic = self.image.topic(name);
        Some(topic.map_or(Subject::AbsentTopic(name), |it| Subject::Topic(it.id)))
    }

    fn judge(&mut self, change: &Change) -> Verdict {
        match change {
            Change::AlterPartition { id, .. }
            | Change::ElectLeader { id, .. }
            | Change::Reassign { id, .. }
                if !self.staged.contains_key(id) => {}
            _ => self.write_staged(),
        }
        match change {
            Change::RegisterNode {
                registration,
                directory_id,
                cluster_id,
                start_id,
                may_have_lost_writes,
                cluster_versions,
            } => {
                let node =
                    nodes::starting(registration, *directory_id, *start_id, *cluster_versions);
                let endpoints = &registration.endpoints;
                self.register_node(
                    node,
                    endpoints,
                    cluster_id.as_deref(),
                    *may_have_lost_writes,
                )
            }
            Change::ActivateNode {
                node,
                incarnation,
                log_ends,
                damaged,
            } => self.activate_node(*node, *incarnation, log_ends, damaged),
            Change::FenceNode { node, incarnation } => self.fence_node(*node, *incarnation),
            Change::StopNode { node, incarnation } => self.stop_node(*node, *incarnation),
            Change::AlterPartition {
                id,
                leader,
                leader_epoch,
                revision,
                proposal,
            } => self.alter_partition(*id, (*leader, *leader_epoch, *revision), proposal),
            Change::ElectLeader { id, unclean } => self.elect_leader(*id, *unclean),
            Change::BalanceLeaders => self.balance_leaders(),
            Change::AllocateProducerIds => Ok(self.allocate_producer_ids()),
            Change::CreateTopic(topic) => self.create_topic(topic),
            Change::CreateInternalTopic(topic) => self.create_any_topic(topic),
            Change::GrowTopic {
                name,
                partitions,
                assignments,
            } => self.grow_topic(name, *partitions, assignments.as_deref()),
            Change::DeleteTopic(selector) => self.delete_topic(selector),
            Change::Configure {
                target,
                edits,
                replace,
            } => self.configure(target, edits, *replace),
            Change::AlterUser { name, set, removed } => self.alter_user(name, set, removed),
            Change::CreateFirstUser { name, credentials } => {
                self.create_first_user(name, credentials)
            }
            Change::CreateAcl(acl) => self.create_acl(acl),
            Change::DeleteAcls(filter) => self.delete_acls(filter),
            Change::AlterQuotas { entity, limits } => self.alter_quotas(entity, limits),
            Change::SetDuty { node, duty, force } => self.set_duty(*node, *duty, *force),
            Change::RemoveNode { node } => self.remove_node(*node),
            Change::Reassign {
                id,
                target,
                mover,
                may_resize,
            } => self.reassign(*id, target.as_deref(), *mover, *may_resize),
            Change::SetReplicationFactor { topic, replicas } => {
                self.set_replication_factor(topic, *replicas)
            }
            Change::Unpin { topic } => self.unpin(topic),
            Change::ReportAilments {
                node,
                incarnation,
                replicas,
            } => self.report_ailments(*node, *incarnation, replicas),
            Change::ResumeHandOvers => self.resume_hand_overs(),
        }
    }

    fn allocate_producer_ids(&mut self) -> Outcome {
        let first = self.image.next_producer_id();
        let end = ProducerId(first.0 + PRODUCER_ID_BLOCK);
        self.write(Record::NextProducerId(end));
        Outcome::ProducerIds { first, end }
    }

    fn write(&mut self, record: Record) {
        let applied = self.image.apply(record.clone());
        applied.expect("a change is checked against the image before it is written");
        self.records.push(record);
    }

    fn write_staged(&mut self) {
        let staged = std::mem::take(&mut self.staged);
        self.write_revisions(staged);
        for record in std::mem::take(&mut self.slots).into_records() {
            self.write(record);
        }
    }

    fn write_revisions(&mut self, revisions: impl IntoIterator<Item = (PartitionId, Revision)>) {
        let (mut roles, mut states) = (Vec::new(), Vec::new());
        for (id, revision) in revisions {
            match revision {
                Revision::Roles(revised) => roles.push((id, revised)),
                Revision::Whole(revised) => states.push((id, revised)),
            }
        }
        if !roles.is_empty() {
            self.write(Record::RolesChanged(roles.into_iter().collect()));
        }
        if !states.is_empty() {
            self.write(Record::PartitionsReplaced(states));
        }
    }

    fn topic(&self, name: &str) -> Result<&Topic, Refusal> {
        let unknown = || Refusal::unknown_topic(name);
        Ok(self.image.topic(name).ok_or_else(unknown)?)
    }
}

fn check_name(what: &str, name: &str, most: usize, reason: Reason) -> Result<(), Refusal> {
    match name.len() {
        bytes if (1..=most).contains(&bytes) => Ok(()),
        bytes => Err(reason.because(format!(
            "{what} must have 1 to {most} bytes, and has {bytes}"
        ))),
    }
}

/// Refuses one more of something if there are `limit` already.
fn check_room(what: &str, count: usize, limit: usize) -> Result<(), Refusal> {
    match count < limit {
        true => Ok(()),
        false => Err(Reason::OverLimit.because(format!("a cluster has at most {limit} {what}"))),
    }
}

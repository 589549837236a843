//! The steps that stories about nodes and elections are told in. Most concern the first partition
//! of the topic `t`.

use super::*;
use crate::metadata::settings::ElectionSettings;
use crate::partition::Proposal;
use crate::protocol::{LeaderEpoch, Offset};

/// A node's next start, as it is when nothing was lost or changed.
pub struct Start {
    pub node: i32,
    pub has_new_disk: bool,
    pub may_have_lost_writes: bool,
    pub cluster_versions: (u16, u16),
    pub settings: &'static [(&'static str, &'static str)],
}

impl Start {
    pub fn of(node: i32) -> Self {
        Self {
            node,
            has_new_disk: false,
            may_have_lost_writes: false,
            cluster_versions: CLUSTER_VERSIONS,
            settings: &[],
        }
    }

    pub fn after_power_loss(node: i32) -> Self {
        Self {
            may_have_lost_writes: true,
            ..Self::of(node)
        }
    }

    pub fn with_new_disk(node: i32) -> Self {
        Self {
            has_new_disk: true,
            ..Self::of(node)
        }
    }
}

pub fn set(name: &str, value: &str) -> Change {
    configure(&[(name, Operation::Set(value.into()))], false)
}

pub fn duty(node: i32, duty: Duty) -> Change {
    let (node, force) = (NodeId(node), false);
    Change::SetDuty { node, duty, force }
}

pub fn forced_departure(node: i32) -> Change {
    let (node, duty, force) = (NodeId(node), Duty::Leaving, true);
    Change::SetDuty { node, duty, force }
}

pub fn recommission(node: i32) -> Change {
    let (node, duty, force) = (NodeId(node), Duty::Regular, true);
    Change::SetDuty { node, duty, force }
}

pub fn removal(node: i32) -> Change {
    Change::RemoveNode { node: NodeId(node) }
}

pub fn factor(replicas: i16) -> Change {
    let topic = "t".into();
    Change::SetReplicationFactor { topic, replicas }
}

impl Controller {
    /// Three nodes, and one partition with a replica on each that node 1 leads.
    pub(super) fn trio() -> Self {
        let mut controller = Self::with_nodes(3);
        controller.accept(assign(&[(0, &[1, 2, 3])]));
        controller
    }

    pub(super) fn id(&self) -> PartitionId {
        let topic = self.image.topic("t").unwrap().id;
        PartitionId { topic, index: 0 }
    }

    pub(super) fn state(&self) -> &PartitionState {
        self.image.partition(self.id()).unwrap()
    }

    pub(super) fn leader(&self) -> Option<i32> {
        self.state().leader.map(|node| node.0)
    }

    pub(super) fn incarnation(&self, node: i32) -> u64 {
        self.image.node(NodeId(node)).map_or(0, |it| it.incarnation)
    }

    pub(super) fn registration(&self, start: Start) -> Change {
        let Change::RegisterNode {
            mut registration,
            directory_id,
            ..
        } = register(start.node, None)
        else {
            unreachable!()
        };
        let settings = NodeSettings::parse(start.settings.iter().copied());
        registration.shared_settings = settings.unwrap().shared();
        let known = self.image.node(registration.node);
        let directory_id = known.map_or(directory_id, |it| it.directory_id);
        Change::RegisterNode {
            registration,
            directory_id: directory_id + 100 * u64::from(start.has_new_disk),
            cluster_id: None,
            start_id: self.incarnation(start.node),
            may_have_lost_writes: start.may_have_lost_writes,
            cluster_versions: start.cluster_versions,
        }
    }

    #[track_caller]
    pub(super) fn register(&mut self, start: Start) {
        self.accept(self.registration(start));
    }

    #[track_caller]
    pub(super) fn restart(&mut self, start: Start) {
        let node = start.node;
        self.register(start);
        self.activate(node);
    }

    #[track_caller]
    pub(super) fn activate(&mut self, node: i32) {
        self.accept(activate(node, self.incarnation(node)));
    }

    #[track_caller]
    pub(super) fn activate_with_log(&mut self, node: i32, epoch: i32, end: i64) {
        self.accept(Change::ActivateNode {
            node: NodeId(node),
            incarnation: self.incarnation(node),
            log_ends: vec![(self.id(), LeaderEpoch(epoch), Offset(end))],
            damaged: Vec::new(),
        });
    }

    #[track_caller]
    pub(super) fn activate_damaged(&mut self, node: i32) {
        self.accept(Change::ActivateNode {
            node: NodeId(node),
            incarnation: self.incarnation(node),
            log_ends: Vec::new(),
            damaged: vec![self.id()],
        });
    }

    #[track_caller]
    pub(super) fn fence(&mut self, nodes: &[i32]) {
        for &node in nodes {
            let (node, incarnation) = (NodeId(node), self.incarnation(node));
            self.accept(Change::FenceNode { node, incarnation });
        }
    }

    #[track_caller]
    pub(super) fn stop(&mut self, node: i32) {
        let (node, incarnation) = (NodeId(node), self.incarnation(node));
        self.accept(Change::StopNode { node, incarnation });
    }

    pub(super) fn proposal(&self, proposal: Proposal) -> Change {
        let state = self.state();
        Change::AlterPartition {
            id: self.id(),
            leader: state.leader.unwrap(),
            leader_epoch: state.leader_epoch,
            revision: state.revision,
            proposal,
        }
    }

    pub(super) fn isr_proposal(&self, nodes: &[i32]) -> Change {
        let members = nodes.iter().map(|&it| (NodeId(it), self.incarnation(it)));
        self.proposal(Proposal::Isr(members.collect()))
    }

    #[track_caller]
    pub(super) fn set_isr(&mut self, nodes: &[i32]) {
        self.accept(self.isr_proposal(nodes));
    }

    #[track_caller]
    pub(super) fn hand_over(&mut self, is_caught_up: bool) {
        self.accept(self.proposal(Proposal::HandOver { is_caught_up }));
    }

    /// Nodes 1 to `count`, and one unpinned partition that the first of `replicas` leads.
    pub(super) fn with_partition(count: i32, replicas: &[i32]) -> Self {
        let mut controller = Self::with_nodes(count);
        controller.accept(assign(&[(0, replicas)]));
        controller.accept(Change::Unpin { topic: "t".into() });
        controller
    }

    pub(super) fn replicas(&self) -> Vec<i32> {
        self.state().nodes().map(|node| node.0).collect()
    }

    pub(super) fn successor(&self) -> Option<i32> {
        self.state().successor.map(|node| node.0)
    }

    pub(super) fn minimum(&self) -> usize {
        let settings = ElectionSettings::resolve(&self.image, self.image.topic("t").unwrap());
        (self.state()).min_insync_replicas(settings.min_insync_replicas)
    }

    /// With no target, a cancellation.
    pub(super) fn reassignment(&self, mover: Mover, target: Option<&[i32]>) -> Change {
        let (id, target) = (self.id(), target.map(super::nodes));
        Change::Reassign {
            id,
            target,
            mover,
            may_resize: true,
        }
    }

    #[track_caller]
    pub(super) fn reassign(&mut self, target: &[i32]) {
        self.accept(self.reassignment(Mover::Operator, Some(target)));
    }

    pub(super) fn report(&self, node: i32, ailment: Option<Ailment>) -> Change {
        Change::ReportAilments {
            node: NodeId(node),
            incarnation: self.incarnation(node),
            replicas: vec![(self.id(), ailment)],
        }
    }

    #[track_caller]
    pub(super) fn ail(&mut self, node: i32, ailment: Ailment) {
        self.accept(self.report(node, Some(ailment)));
    }

    #[track_caller]
    pub(super) fn heal(&mut self, node: i32) {
        self.accept(self.report(node, None));
    }

    /// Does what the leaders would: adds every active replica to its ISR, and hands over.
    pub(super) fn catch_up(&mut self) {
        loop {
            let image = &self.image;
            let partitions = image.topics().flat_map(|topic| topic.numbered());
            let proposals = partitions.filter_map(|(id, state)| {
                let active = state.nodes().filter(|&node| image.is_active(node));
                let members: Vec<_> = active.map(|it| (it, self.incarnation(it.0))).collect();
                let proposal = match state.successor {
                    Some(_) => Proposal::HandOver { is_caught_up: true },
                    None if members.len() > state.isr.len() => Proposal::Isr(members),
                    None => return None,
                };
                Some(Change::AlterPartition {
                    id,
                    leader: state.leader?,
                    leader_epoch: state.leader_epoch,
                    revision: state.revision,
                    proposal,
                })
            });
            let proposals: Vec<_> = proposals.collect();
            if proposals.is_empty() {
                return;
            }
            assert!(self.ask(proposals, false).iter().all(Option::is_none));
        }
    }

    pub(super) fn election(&self, unclean: bool) -> Change {
        Change::ElectLeader {
            id: self.id(),
            unclean,
        }
    }
}

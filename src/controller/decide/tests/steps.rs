//! The steps that stories about nodes and elections are told in. Most concern the first partition
//! of the topic `t`.

use super::*;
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

    pub(super) fn election(&self, unclean: bool) -> Change {
        Change::ElectLeader {
            id: self.id(),
            unclean,
        }
    }
}

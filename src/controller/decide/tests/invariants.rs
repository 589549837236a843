//! Random histories of one partition, beside a model of how many records each replica holds.

use super::steps::{Start, set};
use super::*;
use crate::metadata::NodeStatus;
use crate::metadata::settings::ElectionSettings;

const NODES: i32 = 4;

struct Model {
    controller: Controller,
    committed: i64,
    held: BTreeMap<NodeId, i64>,
}

impl Model {
    fn minimum(&self) -> usize {
        let image = &self.controller.image;
        let settings = ElectionSettings::resolve(image, image.topic("t").unwrap());
        (self.controller.state()).min_insync_replicas(settings.min_insync_replicas)
    }

    fn step(&mut self, random: &mut Rng) {
        let (minimum, controller) = (self.minimum(), &mut self.controller);
        let node = random.i32(1..=NODES);
        let held = self.held.get_mut(&NodeId(node)).unwrap();
        let state = controller.state().clone();
        match random.u32(..40) {
            0..2 => controller.fence(&[node]),
            2 => controller.stop(node),
            3 => controller.register(Start::of(node)),
            4..7 => {
                *held = random.i64(0..=*held);
                controller.register(Start::after_power_loss(node));
            }
            7 if random.bool() => {
                controller.fence(&[node]);
                *held = 0;
                controller.register(Start::with_new_disk(node));
            }
            8..18 => controller.activate_with_log(node, 0, *held),
            18 => controller.accept(set("min.insync.replicas", &node.to_string())),
            19 => controller.accept(Change::BalanceLeaders),
            20..24 if state.successor.is_some() => controller.hand_over(random.bool()),
            24..32 if state.leader.is_some() => {
                let mut isr: Vec<_> = state.isr.iter().map(|it| it.0).collect();
                match isr.contains(&node) {
                    true => isr.retain(|&it| it != node),
                    false => isr.push(node),
                }
                if controller.ask(vec![controller.isr_proposal(&isr)], false) == [None] {
                    *held = self.committed;
                }
            }
            32 if state.leader.is_none() => {
                if controller.ask(vec![controller.election(true)], false) == [None] {
                    self.committed = self.held[&controller.state().leader.unwrap()];
                }
                return;
            }
            _ if state.isr.len() >= minimum => {
                self.committed += 1;
                self.held
                    .extend(state.isr.iter().map(|&it| (it, self.committed)));
            }
            _ => {}
        }
        self.excuse_unsynced_losses(&state);
    }

    /// Records may go only when every replica that was known to have them has lost them.
    fn excuse_unsynced_losses(&mut self, before: &PartitionState) {
        let state = self.controller.state();
        let is_uncertain = |node: &NodeId| before.uncertain.iter().any(|it| it.node == *node);
        if let Some(leader) = state.leader.filter(is_uncertain) {
            let sure = before.isr.iter().chain(&before.eligible);
            let known = sure.chain(before.uncertain.iter().map(|it| &it.node));
            self.committed = known.map(|node| self.held[node]).max().unwrap();
            assert_eq!(self.held[&leader], self.committed);
        }
    }

    fn check(&self, before: &PartitionState) {
        let (image, state) = (&self.controller.image, self.controller.state());
        for node in state.isr.iter().chain(&state.eligible) {
            assert_eq!(self.held[node], self.committed);
        }
        let uncertain = state.uncertain.iter().map(|it| &it.node);
        let sets = state
            .isr
            .iter()
            .chain(&state.eligible)
            .chain(&state.incomplete);
        let listed: Vec<_> = sets.chain(uncertain).collect();
        assert_eq!(BTreeSet::from_iter(&listed).len(), listed.len());
        if state.isr.len() >= self.minimum() {
            assert!(state.eligible.is_empty() && state.uncertain.is_empty());
        }
        assert!(state.leader_epoch >= before.leader_epoch);
        assert!(state == before || state.revision > before.revision);

        let Some(leader) = state.leader else {
            assert!(state.isr.is_empty() && state.successor.is_none());
            assert!(!state.eligible.iter().any(|&it| image.is_active(it)));
            return;
        };
        assert!(state.isr.contains(&leader));
        assert!(before.leader == Some(leader) || state.leader_epoch > before.leader_epoch);
        let followers: Vec<_> = state.isr.iter().filter(|&&it| it != leader).collect();
        assert!(followers.iter().all(|&&it| image.is_active(it)));
        assert!(state.successor.is_none_or(|it| followers.contains(&&it)));
        match image.node(leader).unwrap().status {
            NodeStatus::Active => {}
            NodeStatus::Stopping => assert_eq!(state.successor.is_none(), followers.is_empty()),
            NodeStatus::Fenced => panic!("a fenced node leads"),
        }
    }
}

#[test]
fn after_any_history_the_leader_and_all_who_may_follow_it_hold_every_committed_record() {
    let mut elections = 0;
    for seed in 0..200 {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let mut model = Model {
            controller: Controller::with_nodes(NODES),
            committed: 0,
            held: (1..=NODES).map(|node| (NodeId(node), 0)).collect(),
        };
        (model.controller).accept(create("t", 1, random.i16(2..=4)));
        for _ in 0..300 {
            let before = model.controller.state().clone();
            model.step(&mut random);
            model.check(&before);
        }
        let image = &model.controller.image;
        assert!(Image::default().advanced(0, image.snapshot()).unwrap() == *image);
        elections += model.controller.state().leader_epoch.0;
    }
    assert!(
        elections > 1000,
        "the histories are too quiet to prove much"
    );
}

//! Random histories of one partition, beside a model of how many records each replica holds.

use super::steps::{Start, duty, factor, forced_departure, recommission, set};
use super::*;
use crate::metadata::NodeStatus;
use crate::protocol::LeaderEpoch;

const NODES: i32 = 4;

struct Model {
    controller: Controller,
    committed: i64,
    held: BTreeMap<NodeId, i64>,
    /// The last epoch in which each node had a replica.
    last_epochs: BTreeMap<NodeId, LeaderEpoch>,
}

impl Model {
    fn new(replicas: i16) -> Self {
        let mut controller = Controller::with_nodes(NODES);
        controller.accept(create("t", 1, replicas));
        Self {
            controller,
            committed: 0,
            held: (1..=NODES).map(|node| (NodeId(node), 0)).collect(),
            last_epochs: BTreeMap::new(),
        }
    }

    fn step(&mut self, random: &mut Rng) {
        let (minimum, controller) = (self.controller.minimum(), &mut self.controller);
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

    /// What an operator, the balancer or a failing drive does. Any of it may be refused.
    fn meddle(&mut self, random: &mut Rng) {
        let controller = &mut self.controller;
        let (node, state) = (random.i32(1..=NODES), controller.state().clone());
        let mover = [Mover::Operator, Mover::Balancer][random.usize(..2)];
        let took_writes = state.isr.len() >= controller.minimum();
        let mut target: Vec<_> = (1..=NODES).collect();
        random.shuffle(&mut target);
        target.truncate(random.usize(1..=3));
        let change = match random.u32(..20) {
            0..4 => controller.reassignment(mover, Some(&target)),
            4 => controller.reassignment(mover, None),
            5 => factor(target.len() as i16),
            6 => Change::Unpin { topic: "t".into() },
            7 => duty(node, Duty::Maintenance),
            8 => duty(node, Duty::Leaving),
            9..12 => recommission(node),
            12 => Change::ResumeHandOvers,
            13 => {
                controller.ask(vec![forced_departure(node)], false);
                return self.excuse_given_up_records(&state);
            }
            14 => return controller.accept(configure(&[], true)),
            15 | 16 => {
                let ailments = [Ailment::Full, Ailment::Damaged, Ailment::Offline];
                let ailment = ailments[random.usize(..3)];
                controller.ail(node, ailment);
                if ailment != Ailment::Full && !controller.replicas().contains(&node) {
                    self.held.insert(NodeId(node), 0);
                }
                return self.excuse_unsynced_losses(&state);
            }
            _ => controller.report(node, None),
        };
        controller.ask(vec![change], false);
        let takes_writes = controller.state().isr.len() >= controller.minimum();
        assert!(takes_writes || !took_writes);
        self.excuse_unsynced_losses(&state);
    }

    /// Force does nothing to a partition that has a leader, or could get one without it.
    fn excuse_given_up_records(&mut self, before: &PartitionState) {
        let (image, state) = (&self.controller.image, self.controller.state());
        let is_staying = |&node: &NodeId| image.duty(node) != Duty::Leaving;
        if before.leader.is_some() || before.eligible.iter().any(is_staying) {
            assert_eq!(state.leader, before.leader);
            assert_eq!(state.eligible, before.eligible);
        } else if let Some(leader) = state.leader {
            self.committed = self.held[&leader];
        }
    }

    /// A node deletes a replica that it loses, and nothing is sure of an incomplete one.
    fn drop_logs(&mut self) {
        let state = self.controller.state();
        for (&node, held) in &mut self.held {
            if state.replica_on(node).is_none() || state.incomplete.contains(&node) {
                *held = 0;
            }
        }
    }

    /// Ends every fault, after which nothing may be left undone.
    fn recover(&mut self) {
        let controller = &mut self.controller;
        for node in 1..=NODES {
            controller.restart(Start::of(node));
        }
        if controller.leader().is_none() {
            controller.accept(controller.election(true));
        }
        controller.catch_up();
        let (image, state) = (&controller.image, controller.state());
        assert!(state.moving.is_none() && !owes_hand_overs(image));
        assert_eq!(state.isr.len(), state.replicas.len());
        let is_fit = |node| image.is_fit_to_lead(node, state);
        assert_eq!(state.leader.is_some_and(is_fit), state.nodes().any(is_fit));
    }

    /// Records may go only when every replica that was known to have them has lost them, or
    /// is damaged.
    fn excuse_unsynced_losses(&mut self, before: &PartitionState) {
        let state = self.controller.state();
        let is_uncertain = |node: &NodeId| before.uncertain.iter().any(|it| it.node == *node);
        if let Some(leader) = state.leader.filter(is_uncertain) {
            let sure = before.isr.iter().chain(&before.eligible);
            let known = sure.chain(before.uncertain.iter().map(|it| &it.node));
            let is_damaged = |node| {
                state.incomplete.contains(&node)
                    || (node != leader && before.ailment(node) == Some(Ailment::Damaged))
            };
            let known = known.filter(|&&node| !is_damaged(node));
            self.committed = known.map(|node| self.held[node]).max().unwrap();
            assert_eq!(self.held[&leader], self.committed);
        }
    }

    fn check_replicas(&mut self, before: &PartitionState) {
        let (image, state) = (&self.controller.image, self.controller.state());
        assert_eq!(
            BTreeSet::from_iter(state.nodes()).len(),
            state.replicas.len()
        );
        assert_eq!(image.moves().len(), usize::from(state.moving.is_some()));
        if let Some(moving) = &state.moving {
            assert!(state.destination().eq(moving.target.iter().copied()));
            let going = state.nodes().skip(moving.target.len());
            assert_eq!(BTreeSet::from_iter(going), moving.removing().collect());
            assert!(
                moving
                    .origin
                    .iter()
                    .all(|&it| state.replica_on(it).is_some())
            );
        }
        for replica in &state.replicas {
            let last_epoch = self.last_epochs.insert(replica.node, state.leader_epoch);
            match before.replica_on(replica.node) {
                Some(earlier) => assert_eq!(earlier, replica),
                None => assert!(state.leader.is_none() || last_epoch < Some(state.leader_epoch)),
            }
        }
        if before.nodes().any(|node| state.replica_on(node).is_none()) {
            assert!(state.leader.is_some() || !state.eligible.is_empty());
        }
        for &(node, ailment) in &state.ailing {
            assert!(state.replica_on(node).is_some());
            let may_lead = ailment == Ailment::Damaged && state.leader == Some(node);
            assert!(ailment == Ailment::Full || may_lead || !state.isr.contains(&node));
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
        assert!(listed.iter().all(|&&it| state.replica_on(it).is_some()));
        if state.isr.len() >= self.controller.minimum() {
            assert!(state.eligible.is_empty() && state.uncertain.is_empty());
        }
        assert!(state.leader_epoch >= before.leader_epoch);
        assert!(state == before || state.revision > before.revision);

        let Some(leader) = state.leader else {
            assert!(state.isr.is_empty() && state.successor.is_none());
            let is_usable = |it| image.is_active(it) && state.ailment(it) != Some(Ailment::Offline);
            assert!(!state.eligible.iter().copied().any(is_usable));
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

/// Runs histories in which `meddling` of every ten steps are not a node's or a leader's. Returns how
/// many elections there were, and how many times replicas were dropped.
fn run(seeds: std::ops::Range<u64>, meddling: u32) -> (i32, usize) {
    let (mut elections, mut drops) = (0, 0);
    for seed in seeds {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let mut model = Model::new(random.i16(2..=4));
        for _ in 0..300 {
            let before = model.controller.state().clone();
            match random.u32(..10) < meddling {
                true => model.meddle(&mut random),
                false => model.step(&mut random),
            }
            model.drop_logs();
            model.check(&before);
            model.check_replicas(&before);
            drops += usize::from(model.controller.state().replicas.len() < before.replicas.len());
        }
        let image = &model.controller.image;
        assert!(Image::default().advanced(0, image.snapshot()).unwrap() == *image);
        elections += model.controller.state().leader_epoch.0;
        model.recover();
    }
    (elections, drops)
}

#[test]
fn after_any_history_the_leader_and_all_who_may_follow_it_hold_every_committed_record() {
    let (elections, _) = run(0..200, 0);
    assert!(
        elections > 1000,
        "the histories are too quiet to prove much"
    );
}

#[test]
fn moves_duties_and_ailments_lose_no_committed_record_and_every_move_ends() {
    let seeds = std::env::var("RINGWAKE_SEEDS").map_or(200, |it| it.parse().unwrap());
    let (elections, drops) = run(0..seeds, 3);
    assert!(
        elections > 500 && drops > 300,
        "{elections} elections and {drops} drops prove little"
    );
}

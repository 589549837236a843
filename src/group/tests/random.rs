//! Members come, go and crash, replies get lost, topics change and the coordinator fails over.
//! No partition has two readers, no acknowledged commit is lost, replay rebuilds the live state, and
//! the group settles once the faults stop.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::clients::{Client, Kind};
use super::requests::*;
use super::*;
use crate::group::one_group::Members;
use crate::protocol::{PartitionId, Str};

const TOPICS: [&str; 3] = [TOPIC, "refunds", "visits"];
const INSTANCES: [&str; 3] = ["i", "j", "k"];
const MAX_CLIENTS: usize = 6;

struct World {
    host: Host,
    rng: Rng,
    kinds: &'static [Kind],
    clients: Vec<Client>,
    acknowledged: BTreeMap<PartitionId, i64>,
}

impl World {
    fn step(&mut self) {
        let chosen = self.rng.usize(..self.clients.len().max(1));
        match self.rng.u8(..100) {
            0..5 => self.start_client(),
            5..8 => self.change_topic(),
            8..11 => self.fail_over(),
            11..20 => self.host.pass(self.rng.u32(..4) * SECOND),
            _ if self.clients.is_empty() => self.start_client(),
            20 => _ = self.clients.remove(chosen),
            21..23 => self.clients.remove(chosen).stop(&mut self.host),
            23 => {
                self.clients[chosen].topics = self.some_topics();
                self.clients[chosen].disconnect();
                self.clients[chosen].rejoin();
            }
            24..26 => {
                // The coordinator fails before the write is committed.
                let (committed, released) = (self.host.log.len(), self.host.replies.clone());
                self.clients[chosen].step(&mut self.host, true);
                self.host.log.truncate(committed);
                self.host.replies = released;
                self.fail_over();
            }
            26..30 => self.clients[chosen].step(&mut self.host, true),
            30..35 => self.commit(chosen),
            35..45 => _ = self.clients[chosen].catch_up(),
            _ => self.clients[chosen].step(&mut self.host, false),
        }
    }

    fn some_topics(&mut self) -> Vec<&'static str> {
        let count = self.rng.usize(1..=TOPICS.len());
        self.rng.choose_multiple(TOPICS, count)
    }

    fn start_client(&mut self) {
        let is_unused = |name: &&str| self.clients.iter().all(|it| it.instance != Some(*name));
        let instance = INSTANCES
            .get(self.rng.usize(..6))
            .copied()
            .filter(is_unused);
        let (kind, topics) = (*self.rng.choice(self.kinds).unwrap(), self.some_topics());
        if self.clients.len() < MAX_CLIENTS {
            (self.clients).push(Client::new(kind, instance, &topics, &mut self.host));
        }
    }

    fn change_topic(&mut self) {
        let name = self.rng.choice(TOPICS).unwrap();
        if self.rng.u8(..4) == 0 {
            self.host.stop();
        }
        if self.host.image.topic(name).is_some() && self.rng.u8(..3) == 0 {
            self.host.delete_topic(name);
        } else {
            self.host.grow(name, self.rng.usize(1..4));
        }
        if self.host.fetch(fetch_all()).error_code.is_error() {
            self.fail_over();
        }
    }

    fn fail_over(&mut self) {
        (self.host).compact(self.rng.usize(..=self.host.log.len()));
        self.host.fail_over();
        self.clients.iter_mut().for_each(Client::disconnect);
    }

    fn commit(&mut self, chosen: usize) {
        let client = &self.clients[chosen];
        if let Some(&id) = self.rng.choice(&client.owned)
            && let Some(topic) = self.host.image.topic_by_id(id.topic).cloned()
        {
            let offset = self.host.next() as i64;
            let mut request = member_commit(&client.id, client.epoch, "");
            request.topics = commit(&topic.name, id.index, offset).topics;
            if self.host.commit(request) == OK {
                self.acknowledged.insert(id, offset);
            }
        }
    }

    fn check_offsets(&mut self) {
        let expected = self.acknowledged.iter().filter_map(|(id, offset)| {
            let name = &self.host.image.topic_by_id(id.topic)?.name;
            Some(format!("{name}/{}={offset}", id.index))
        });
        let expected = BTreeSet::from_iter(expected);
        assert_eq!(BTreeSet::from_iter(self.host.offsets()), expected);
    }

    /// A client that has been removed, or has slept through a classic generation, cannot know it yet.
    fn check_owners(&mut self) {
        let members = self.host.describe_consumers().members;
        let mut epochs = BTreeMap::<Str, i32>::new();
        epochs.extend(
            members
                .into_iter()
                .map(|it| (it.member_id, it.member_epoch)),
        );
        let is_classic_group = epochs.is_empty();
        let mut read = BTreeSet::new();
        for client in &self.clients {
            let generation = match (client.kind, epochs.get(&client.id)) {
                (Kind::Modern, Some(_)) => None,
                (Kind::Classic, Some(&epoch)) if epoch == client.epoch => None,
                (Kind::Classic, None) if is_classic_group && self.kinds.len() == 1 => {
                    Some(client.epoch)
                }
                _ => continue,
            };
            for id in &client.owned {
                assert!(
                    read.insert((generation, id)),
                    "{id:?} in {:#?}",
                    self.clients
                );
            }
        }
    }

    fn check_replay(&mut self) {
        let mut successor = self.host.successor();
        assert!(successor.poll_action().is_none());
        let Some(live) = self.host.coordinator.groups.get(GROUP) else {
            return assert!(successor.groups.is_empty());
        };
        let replayed = successor.groups.get(GROUP).map(|it| &it.members);
        match (&live.members, replayed) {
            (Members::Consumer(live), Some(Members::Consumer(it))) => assert_eq!(live, it),
            (Members::Classic(live), Some(Members::Classic(replayed))) => {
                if live.state_name() == "Stable" {
                    assert_eq!(replayed.state_name(), "Stable");
                    assert!(live.roster().iter().eq(replayed.roster().iter()));
                    assert_eq!(live.generation(), replayed.generation());
                }
            }
            (Members::Classic(live), None) => assert_ne!(live.state_name(), "Stable"),
            _ => panic!("replay gave a group of the other type"),
        }
    }

    fn settle(&mut self) {
        for second in 0..200 {
            // A classic leader notices by itself that the topics have changed.
            if second == 100 && self.host.state().starts_with("classic") {
                self.clients.iter_mut().for_each(Client::rejoin);
            }
            for client in &mut self.clients {
                client.step(&mut self.host, false);
                client.catch_up();
            }
            self.host.pass(SECOND);
        }
        assert!(self.clients.is_empty() || self.host.state().ends_with("Stable"));
        let mut read = Vec::from_iter(self.clients.iter().flat_map(|it| it.owned.clone()));
        read.sort_unstable();
        let mut wanted = BTreeSet::new();
        let names = self.clients.iter().flat_map(|client| &client.topics);
        for found in names.filter_map(|name| self.host.image.topic(name)) {
            let topic = found.id;
            wanted.extend((0..found.partition_count()).map(|index| PartitionId { topic, index }));
        }
        assert_eq!(read, Vec::from_iter(wanted));
    }
}

fn run(kinds: &'static [Kind]) {
    let seeds = std::env::var("GROUP_SEEDS").map_or(20, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut world = World {
            host: Host::new(6),
            rng: Rng::with_seed(seed),
            kinds,
            clients: Vec::new(),
            acknowledged: BTreeMap::new(),
        };
        let delay = (seed % 2) as u32 * SECOND;
        (world.host).configure(|settings| settings.initial_rebalance_delay = delay);
        for step in 0..500 {
            world.step();
            world.check_owners();
            if step % 16 == 0 {
                world.check_offsets();
                world.check_replay();
            }
        }
        world.settle();
        world.check_replay();
        world.host.pass(3 * REBALANCE);
        world.host.delete_group();
        world.host.assert_blank();
    }
}

#[test]
fn a_classic_group_survives_random_faults() {
    run(&[Kind::Classic]);
}

#[test]
fn a_kip_848_group_survives_random_faults() {
    run(&[Kind::Modern]);
}

#[test]
fn a_group_of_both_kinds_survives_random_faults() {
    run(&[Kind::Classic, Kind::Classic, Kind::Modern]);
}

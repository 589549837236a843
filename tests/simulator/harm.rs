//! Faults that destroy stored batches, and the borrowing of copies that undoes them. Each strikes
//! only where the design promises to survive it.

use ringwake::internals::protocol::NodeId;
use ringwake::internals::storage::Patch;

use crate::audit::candidates;
use crate::event::{Input, ShardInput};
use crate::node::{Ending, Entry, Log, Node};
use crate::scenario::Harm;
use crate::surroundings::{Condition, Presence};
use crate::world::World;

impl World {
    /// Damages one batch, which the node does not know until it reads that.
    pub fn rot(&mut self, node: NodeId) {
        let partitions = self.around.scenario.loaded_partitions();
        let partition = self.around.random.usize(..partitions);
        let Some(state) = self.around.audit.state(partition) else {
            return;
        };
        // So that two replicas are often damaged at once.
        let victims: Vec<_> = match self.around.random.u8(..3) {
            0 => state.nodes().collect(),
            _ => vec![node],
        };
        for node in victims {
            let log = self.log(node, partition);
            let stored = log.between(log.start, log.progress.synced).iter().copied();
            let spare = stored.filter(|it| self.may_damage(node, partition, it));
            let Some(entry) = self.around.random.choice(spare.collect::<Vec<_>>()) else {
                continue;
            };
            let is_beyond_mending = self.may_lose_log(partition) && self.around.one_in(3);
            let log = &mut self.nodes[node.0 as usize].shard.replicas[partition].log;
            log.damage(entry);
            log.is_beyond_mending = is_beyond_mending;
            self.around.audit.note_harm(partition, node);
            (self.around).note(format_args!("node {node} t{partition}: {entry:?} rots"));
            self.around.tell(node, 0, Input::Wake);
        }
    }

    pub fn lose_log_end(&mut self, id: NodeId) {
        let spare = self.spare_logs(id);
        let Some(partition) = self.around.random.choice(spare) else {
            return;
        };
        let (node, around) = (&mut self.nodes[id.0 as usize], &mut self.around);
        node.end(Ending::Kill, around);
        around.note(format_args!("node {id} t{partition} loses its end"));
        let log = &mut node.shard.replicas[partition].log;
        around.audit.lose(id, &log.lose_end(), Ending::EmptiedDisk);
        around.audit.note_cut(partition, log);
        around.audit.note_harm(partition, id);
    }

    pub fn fail_drive(&mut self, node: NodeId) {
        for partition in self.spare_logs(node) {
            let around = &mut self.around;
            if around.random.bool() {
                around.note(format_args!("node {node} t{partition} goes offline"));
                (self.nodes[node.0 as usize].shard).take_offline(partition, around);
                around.tell(node, 0, Input::Wake);
            }
        }
    }

    /// Asks one other replica for a batch, whatever its role. The real rules judge its answer.
    pub fn borrow(&mut self, node: NodeId, partition: usize, flaw: Entry) {
        let (nodes, around) = (&self.nodes, &mut self.around);
        let replica = &nodes[node.0 as usize].shard.replicas[partition];
        let state = around.audit.state(partition).expect("it has batches");
        let others: Vec<_> = state.nodes().filter(|&it| it != node).collect();
        let Some(donor) = around.random.choice(others) else {
            return;
        };
        let (own, theirs) = (&replica.log, &nodes[donor.0 as usize].shard);
        let (wanted, log) = (
            flaw.base.max(own.start)..flaw.end,
            &theirs.replicas[partition].log,
        );
        if !own.flaws.contains(&flaw)
            || theirs.image.is_none()
            || around.probe(node, donor) != Some(Condition::Running)
            || !(log.start..log.end).contains(&wanted.start)
        {
            return;
        }
        // Its own check is left out, so that damage reaches the borrower's. Some is done on the way.
        let mut copy = log.from(wanted.start)[0];
        copy.is_damaged |= around.one_in(6);
        let mut batch = around.audit.batch(&copy);
        if copy.is_damaged {
            batch.body = batch.body.iter().map(|byte| !byte).collect();
        }
        let patch = Patch {
            batches: vec![batch],
            purged_below: log.history.purged_below,
        };
        if (patch.vetted(flaw.base, &wanted, &own.history.epochs)).is_none() {
            return around.audit.count("refused copies");
        }
        copy.check_intact("taken for a repair");
        assert!(
            copy == flaw,
            "t{partition}: node {node} takes {copy:?} for a copy of {flaw:?}"
        );
        let delay = around.delay(around.scenario.network_delay) + around.disk_delay(node);
        let mended = ShardInput::Mended(partition, replica.tenancy, copy);
        around.tell_shard(node, delay, mended);
    }

    /// Whether the cluster survives the loss of all that a node has stored.
    pub fn may_lose_node(&self, node: NodeId) -> bool {
        let (scenario, audit) = (&self.around.scenario, &self.around.audit);
        let can_spare = |partition| {
            (audit.state(partition))
                .is_some_and(|it| it.replica_on(node).is_none() || self.may_lose_log(partition))
        };
        (0..scenario.topics.len()).all(can_spare)
            && self.may_lose_voter()
            && (scenario.changes.is_none() || (self.allows(Harm::Loss) && self.has_sound_voters()))
    }

    /// Whether no voter's log is lost and yet to be made up for.
    pub fn may_lose_voter(&self) -> bool {
        let dead = self.around.nodes_that_are(Presence::Dead);
        let in_use = self.around.nodes_that_are(Presence::InUse);
        let is_missed = |&node: &NodeId| self.around.audit.voters().contains(&node);
        in_use.iter().all(|it| self.node(*it).has_joined()) && !dead.iter().any(is_missed)
    }

    /// A voter that is away or leaving can be demoted just after another has died unnoticed, which
    /// leaves two of whom one is gone.
    fn has_sound_voters(&self) -> bool {
        let (around, voters) = (&self.around, self.around.audit.voters());
        let is_sound = |&node: &NodeId| {
            let host = &around.hosts[node.0 as usize];
            let agrees = (self.node(node).quorum()).is_some_and(|it| {
                it.voters.len() == voters.len()
                    && it.voters.iter().all(|seat| voters.contains(&seat.node))
            });
            agrees && !host.may_leave && around.audit.image.is_active(node)
        };
        voters.len() >= 3 && voters.iter().all(is_sound)
    }

    fn spare_logs(&self, node: NodeId) -> Vec<usize> {
        let is_spare = |&partition: &usize| {
            let state = self.around.audit.state(partition);
            self.allows(Harm::Loss)
                && state.is_some_and(|it| it.replica_on(node).is_some())
                && self.may_lose_log(partition)
        };
        let partitions = 0..self.around.scenario.topics.len();
        partitions.filter(is_spare).collect()
    }

    /// The design survives one lost log at a time, where the controller knows of a second copy.
    fn may_lose_log(&self, partition: usize) -> bool {
        let (scenario, audit) = (&self.around.scenario, &self.around.audit);
        let state = audit.state(partition).expect("it has been made");
        // A report on its way can still write off a replica that has been mended since.
        let is_whole = |it| {
            let node = self.node(it);
            node.has_joined() && !node.is_reporting() && self.log(it, partition).is_whole()
        };
        (scenario.changes.is_none() || self.allows(Harm::Loss))
            && scenario.copies(partition, state) > 1
            && candidates(state).count() > 1
            && state.nodes().all(is_whole)
    }

    /// Either every replica that is not new has the batch intact, or nobody will ever need it.
    fn may_damage(&self, node: NodeId, partition: usize, entry: &Entry) -> bool {
        let audit = &self.around.audit;
        let state = audit.state(partition).expect("it has batches");
        let origin: Vec<_> =
            (state.moving.as_ref()).map_or_else(|| state.nodes().collect(), |it| it.origin.clone());
        let has_it = |&node: &NodeId| {
            let log = self.log(node, partition);
            log.from(entry.base).first() == Some(entry)
                && (log.start + 1..=log.progress.synced).contains(&entry.end)
        };
        let is_recoverable = |node| {
            let log = self.log(node, partition);
            self.node(node).has_joined()
                && !(log.is_offline || log.has_lost_its_end || log.is_beyond_mending)
                && !log.flaws.contains(entry)
        };
        let is_void = !audit.is_current(partition, entry)
            && entry.header.leader_epoch() < audit.epoch(partition)
            && candidates(state).all(|it| it != node);
        self.allows(Harm::Rot)
            && !entry.is_damaged
            && state.nodes().all(is_recoverable)
            && (is_void || (origin.len() > 1 && origin.iter().all(has_it)))
    }

    fn allows(&self, harm: Harm) -> bool {
        (self.around.scenario.changes).is_some_and(|it| it.harm >= harm)
    }

    fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    fn log(&self, node: NodeId, partition: usize) -> &Log {
        &self.node(node).shard.replicas[partition].log
    }
}

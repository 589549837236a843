//! The promises, checked at the moment each could first be broken.
//!
//! A partition's *lineage* is the log of its newest leader. A committed batch must stay in the
//! lineage: always if it asked for a sync, and otherwise until `min.insync.replicas` replicas have
//! lost it with their power or their disk. Such a loss is *excused*.

mod cluster;
mod moves;
mod replicas;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use ringwake::internals::metadata::{Image, PartitionState};
use ringwake::internals::partition::Acks;
use ringwake::internals::protocol::batch::{Batch, Marker};
use ringwake::internals::protocol::{LeaderEpoch, NodeId, Offset, ProducerId};

pub use self::moves::candidates;
use crate::groups::GroupAudit;
use crate::node::{Ending, Entry, Log};
use crate::scenario::Scenario;
use crate::transactions::TransactionAudit;

pub struct Audit {
    /// The newest that any node has applied.
    pub image: Arc<Image>,
    pub counts: BTreeMap<&'static str, u64>,
    pub group: GroupAudit,
    pub transactions: TransactionAudit,
    partitions: Vec<Partition>,
    /// By [`Entry::append`].
    fates: Vec<Fate>,
    /// Those that a replica may rightly not know: their batches were deleted, or excusably lost.
    forgotten_producers: BTreeSet<ProducerId>,
    /// As the controller with the highest term last had them.
    voters: (u64, Vec<NodeId>),
    /// A commit or an image has come since the candidates were last checked.
    has_news: bool,
}

#[derive(Default)]
struct Partition {
    /// The lowest minimum that it has had.
    copies: usize,
    /// The nodes whose replica has been damaged or lost since they got it.
    harmed: BTreeSet<NodeId>,
    /// By revision.
    states: BTreeMap<u32, PartitionState>,
    leaders: BTreeMap<LeaderEpoch, NodeId>,
    /// In order of offset. It keeps what has been deleted.
    lineage: Vec<Entry>,
    deleted_below: Offset,
    /// The revision at which a leader said that this successor had caught up.
    hand_over: Option<(u32, NodeId)>,
    /// The highest end offset that a consumer has been told.
    reported_end: Offset,
}

/// What has become of one append.
#[derive(Default)]
struct Fate {
    body: Bytes,
    asks_for_sync: bool,
    is_committed: bool,
    is_acknowledged: bool,
    lost_with_power: Vec<NodeId>,
    lost_with_disk: Vec<NodeId>,
    /// They may have it still, but were ruled out of elections for damage.
    written_off: Vec<NodeId>,
}

impl Fate {
    fn was_lost_by(&self, node: NodeId) -> bool {
        self.lost_with_disk.contains(&node) || self.lost_with_power.contains(&node)
    }

    fn describe(&self) -> &'static str {
        match self.is_acknowledged {
            true => "acknowledged",
            false => "committed",
        }
    }
}

impl Partition {
    fn epoch(&self) -> LeaderEpoch {
        let newest = self.leaders.last_key_value();
        newest.map_or(LeaderEpoch::NONE, |(&epoch, _)| epoch)
    }

    fn has(&self, entry: &Entry) -> bool {
        let place = self.lineage.partition_point(|it| it.base.0 < entry.base.0);
        (self.lineage.get(place)).is_some_and(|it| it.append == entry.append)
    }
}

impl Audit {
    pub fn new(scenario: &Scenario) -> Self {
        let partition = |_| Partition {
            copies: usize::MAX,
            ..Partition::default()
        };
        Self {
            image: Arc::default(),
            counts: BTreeMap::new(),
            group: GroupAudit::default(),
            transactions: TransactionAudit::default(),
            partitions: (0..scenario.topics.len()).map(partition).collect(),
            fates: Vec::new(),
            forgotten_producers: BTreeSet::new(),
            voters: (0, scenario.founders.clone()),
            has_news: false,
        }
    }

    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    /// The epoch of the newest leader that has taken office.
    pub fn epoch(&self, partition: usize) -> LeaderEpoch {
        self.partitions[partition].epoch()
    }

    /// The controller's newest word.
    pub fn state(&self, partition: usize) -> Option<&PartitionState> {
        self.partitions[partition].states.values().next_back()
    }

    /// Whether a batch is in the log of the newest leader.
    pub fn is_current(&self, partition: usize, entry: &Entry) -> bool {
        self.partitions[partition].has(entry)
    }

    /// A batch as it was appended.
    pub fn batch(&self, entry: &Entry) -> Batch {
        Batch {
            header: entry.header,
            body: self.fates[entry.append].body.clone(),
        }
    }

    pub fn may_have_forgotten(&self, producer: ProducerId) -> bool {
        self.forgotten_producers.contains(&producer)
    }

    /// Whether the design allows this batch to vanish, even though it was committed.
    pub fn excuses(&self, partition: usize, entry: &Entry) -> bool {
        let (fate, partition) = (&self.fates[entry.append], &self.partitions[partition]);
        let losers = fate.lost_with_power.iter().chain(&fate.lost_with_disk);
        let losers = losers.chain(&fate.written_off);
        !fate.asks_for_sync && BTreeSet::from_iter(losers).len() >= partition.copies
    }

    /// A node takes office with this log.
    pub fn elect(&mut self, place: usize, state: &PartitionState, log: &Log) {
        self.count("elections");
        let (node, epoch) = (state.leader.expect("it leads"), state.leader_epoch);
        let partition = &mut self.partitions[place];
        if let Some(earlier) = partition.leaders.insert(epoch, node) {
            panic!(
                "t{place}: node {node} takes office in epoch {epoch}, which node {earlier} has led"
            );
        }
        if epoch < partition.epoch() {
            return;
        }
        assert!(
            log.start <= partition.deleted_below,
            "t{place}: node {node} starts at {}, which nobody asked for",
            log.start
        );
        let is_handed_over =
            partition.hand_over.take() == Some((state.revision.wrapping_sub(1), node));
        let own = log.from(log.start);
        let first = own.first().map_or(log.start, |first| first.base);
        let deleted = partition.lineage.partition_point(|it| it.end <= first);
        let before = partition.lineage.split_off(deleted);
        partition.lineage.extend(own);
        if is_handed_over {
            self.count("caught-up hand-overs");
        }
        for entry in before.iter().filter(|entry| !log.holds(entry)) {
            let fate = &self.fates[entry.append];
            assert!(
                !is_handed_over || fate.was_lost_by(node),
                "t{place}: the hand-over to node {node} had caught up, yet loses {entry:?}"
            );
            if fate.is_committed {
                self.check_loss(place, entry);
            }
        }
    }

    pub fn offer_hand_over(&mut self, partition: usize, revision: u32, state: &PartitionState) {
        let partition = &mut self.partitions[partition];
        if state.leader_epoch == partition.epoch() {
            partition.hand_over = state.successor.map(|node| (revision, node));
        }
    }

    /// A leader appends a batch.
    pub fn append(
        &mut self,
        place: usize,
        content: u32,
        batch: &Batch,
        asks_for_sync: bool,
    ) -> Entry {
        let header = batch.header;
        let entry = Entry {
            append: self.fates.len(),
            content,
            header,
            marker: Marker::parse(batch),
            base: header.base_offset(),
            end: header.end_offset(),
            is_damaged: false,
        };
        self.fates.push(Fate {
            body: batch.body.clone(),
            asks_for_sync,
            ..Fate::default()
        });
        if header.leader_epoch() == self.epoch(place) {
            self.check_sequence(place, &entry);
            self.partitions[place].lineage.push(entry);
        }
        entry
    }

    /// A leader's high watermark passes these batches.
    pub fn commit(&mut self, partition: usize, entries: &[Entry]) {
        self.has_news = true;
        for entry in entries {
            self.fates[entry.append].is_committed = true;
            if !self.partitions[partition].has(entry) {
                self.check_loss(partition, entry);
            }
        }
    }

    pub fn acknowledge(&mut self, partition: usize, entry: &Entry, acks: Acks) {
        self.count("acknowledgements");
        let fate = &mut self.fates[entry.append];
        if acks == Acks::All {
            fate.is_acknowledged = true;
            assert!(
                fate.is_committed,
                "t{partition}: {entry:?} is acknowledged but not committed"
            );
        }
    }

    /// A leader tells a consumer where the partition ends (KIP-207).
    pub fn report_end(&mut self, place: usize, epoch: LeaderEpoch, end: Offset) {
        let partition = &mut self.partitions[place];
        if epoch == partition.epoch() {
            let before = std::mem::replace(&mut partition.reported_end, end);
            assert!(
                before <= end,
                "t{place}: the end offset goes back from {before} to {end}"
            );
        }
    }

    pub fn delete_below(&mut self, partition: usize, offset: Offset) {
        let deleted_below = &mut self.partitions[partition].deleted_below;
        *deleted_below = offset.max(*deleted_below);
    }

    /// A node has lost batches that it had written.
    pub fn lose(&mut self, node: NodeId, entries: &[Entry], ending: Ending) {
        for entry in entries {
            let fate = &mut self.fates[entry.append];
            match ending {
                Ending::EmptiedDisk => fate.lost_with_disk.push(node),
                _ => fate.lost_with_power.push(node),
            }
        }
    }

    /// A log that has begun again knows nothing of the producers that wrote before its start.
    pub fn note_cut(&mut self, partition: usize, log: &Log) {
        if log.entries.is_empty() {
            let lineage = self.partitions[partition].lineage.iter();
            let deleted = lineage.take_while(|entry| entry.base < log.start);
            (self.forgotten_producers).extend(deleted.map(|entry| entry.header.producer_id()));
        }
    }

    /// A committed batch is not in the lineage.
    fn check_loss(&mut self, place: usize, entry: &Entry) {
        assert!(
            self.excuses(place, entry) || entry.end <= self.partitions[place].deleted_below,
            "t{place}: {entry:?} was {}, and the leader of epoch {} lacks it",
            self.fates[entry.append].describe(),
            self.epoch(place)
        );
        self.count("excused losses");
        let partition = &mut self.partitions[place];
        partition.reported_end = partition.reported_end.min(entry.base);
        let affected = partition.lineage.iter().chain([entry]);
        (self.forgotten_producers).extend(affected.map(|entry| entry.header.producer_id()));
    }

    /// Each batch of an idempotent producer follows its last: none is repeated or overtaken.
    fn check_sequence(&self, partition: usize, entry: &Entry) {
        let (producer, sequence) = (entry.header.producer_id(), entry.header.base_sequence());
        if sequence < 0 || self.may_have_forgotten(producer) {
            return;
        }
        let mut lineage = self.partitions[partition].lineage.iter();
        let last = lineage.rfind(|Entry { header, .. }| {
            (header.producer_id(), header.producer_epoch())
                == (producer, entry.header.producer_epoch())
                && !header.is_control()
        });
        let expected = last.map_or(0, |last| last.header.last_sequence() + 1);
        assert!(
            sequence == expected,
            "t{partition}: {entry:?} is {}: producer {producer} is at sequence {expected}, not {sequence}",
            if sequence < expected {
                "a duplicate"
            } else {
                "out of order"
            }
        );
    }
}

//! Makes one survivor's log the start of a new group, in which it is the only voter.
//!
//! Entries that the survivor lacks may have given out leader epochs and producer ids, which are in
//! the partitions' logs by now. The new metadata skips far past both.

use std::sync::Arc;

use fastrand::Rng;
use raft::eraftpb::{ConfState, Entry, HardState};

use super::log::Log;
use super::stored::{MembershipChange, Payload, encode_payload, payload_of};
use super::{Charter, GroupError, LogRecord, draw_raft_id, is_raft_id_of, node_of};
use crate::metadata::{Image, NodeStatus, PartitionState, Record};
use crate::protocol::{NodeId, ProducerId};

const SKIPPED_LEADER_EPOCHS: i32 = 1_000_000;
const SKIPPED_PRODUCER_IDS: i64 = 1 << 40;

/// All that one node's log says, committed or not: the others may have acknowledged any of it.
pub struct Remains {
    pub image: Arc<Image>,
    /// The term of the last entry, whose index is the image's version.
    pub term: u64,
    /// With those whose demotion may never have been committed: a restart would wait for them.
    pub voters: Vec<NodeId>,
    pub recoveries: u32,
    node: NodeId,
}

impl Remains {
    pub fn read(
        stored: Vec<LogRecord>,
        node: NodeId,
        directory_id: u64,
    ) -> Result<Self, GroupError> {
        let log = Log::replay(stored)?;
        if !is_raft_id_of(log.owner(), node, directory_id) {
            return Err(GroupError::Inconsistent("it is another data directory's"));
        }
        Self::of(&log, log.tail())
    }

    fn of(log: &Log, entries: &[Entry]) -> Result<Self, GroupError> {
        let (mut image, mut term) = (Image::clone(log.base()), log.base_term());
        let mut voters = log.members().voters.clone();
        for entry in entries {
            let records = match Payload::decode(entry.index, payload_of(entry))? {
                Payload::V1(records) | Payload::WithReceiptV1((records, _)) => records,
                Payload::MembershipV1((change, member)) => {
                    if change == MembershipChange::Promote {
                        voters.push(member);
                    } else if entry.index <= log.committed() {
                        voters.retain(|&it| it != member);
                    }
                    Vec::new()
                }
            };
            (image, term) = (image.advanced(entry.index, records)?, entry.term);
        }
        voters.sort_unstable();
        voters.dedup();
        Ok(Self {
            image: Arc::new(image),
            term,
            voters: voters.into_iter().map(node_of).collect(),
            recoveries: log.charter().recoveries,
            node: node_of(log.owner()),
        })
    }

    /// The log to store in place of the old one.
    pub fn rebuild(&self, seed: u64) -> Result<Vec<LogRecord>, GroupError> {
        let mut records = self.image.snapshot();
        for record in &mut records {
            match record {
                Record::Node(node) => node.status = NodeStatus::Fenced,
                Record::NextProducerId(next) => {
                    *next = ProducerId(next.0.saturating_add(SKIPPED_PRODUCER_IDS));
                }
                Record::PartitionsAdded((_, partitions)) => partitions.iter_mut().for_each(vacate),
                _ => {}
            }
        }
        let id = draw_raft_id(self.node, &mut Rng::with_seed(seed));
        let charter = Charter {
            founders: vec![id],
            recoveries: self.recoveries + 1,
        };
        let mut log = Log::founding(id, charter);
        let (index, term) = (self.image.version() + 1, self.term + 1);
        let members = ConfState::from(([id], []));
        log.reset(index, term, members, &encode_payload(records))?;
        log.set_hard_state(HardState {
            term,
            commit: index,
            ..Default::default()
        });
        Ok(log.records())
    }
}

/// The metadata that a stopped node knew, for tools that only look.
pub fn last_image(stored: Vec<LogRecord>) -> Result<Arc<Image>, GroupError> {
    let log = Log::replay(stored)?;
    Ok(Remains::of(&log, log.tail())?.image)
}

/// The last metadata that a node can have acted on.
pub fn committed_image(stored: Vec<LogRecord>) -> Result<Arc<Image>, GroupError> {
    let log = Log::replay(stored)?;
    let committed = log.tail().partition_point(|it| it.index <= log.committed());
    Ok(Remains::of(&log, &log.tail()[..committed])?.image)
}

/// As if every node had failed at the same moment, so that any replica that was in sync may lead.
fn vacate(partition: &mut PartitionState) {
    (partition.leader, partition.successor) = (None, None);
    partition.eligible.append(&mut partition.isr);
    let epoch = &mut partition.leader_epoch.0;
    *epoch = epoch.saturating_add(SKIPPED_LEADER_EPOCHS);
}

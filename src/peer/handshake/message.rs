//! The two messages of the handshake. Each end sends one of each, and their sizes are fixed.

use std::fmt;

use zerocopy::little_endian::{I32, U16, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::protocol::NodeId;

pub(in crate::peer) type Nonce = [u8; 32];
pub(super) type Proof = [u8; 32];

/// The ids that clusters make have 22 bytes.
const CLUSTER_ID_BYTES: usize = 64;

/// The protocol versions that a node speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Versions {
    pub oldest: u16,
    pub newest: u16,
}

impl Versions {
    pub const SUPPORTED: Self = Self {
        oldest: 1,
        newest: 1,
    };

    pub(super) fn newest_in_common(self, other: Self) -> Option<u16> {
        let newest = self.newest.min(other.newest);
        (newest >= self.oldest.max(other.oldest)).then_some(newest)
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} to {}", self.oldest, self.newest)
    }
}

/// What the dialler wants a link for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Raft, heartbeats and requests to the controller.
    Control,
    /// The partitions that two shards have in common.
    Replication {
        from_shard: u16,
        to_shard: u16,
        /// The dialler's.
        incarnation: u64,
    },
    /// What one shard asks of another node: see [`calls`](crate::peer::calls).
    Calls { from_shard: u16 },
    /// One client connection, for a caller of the dialler's HTTP port.
    Visit,
}

/// The first message. No version may change it, since it is how a version is agreed.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Greeting {
    pub(super) magic: [u8; 8],
    pub(super) oldest_version: U16,
    pub(super) newest_version: U16,
    pub(super) has_secret: u8,
    pub(super) nonce: Nonce,
}

impl Greeting {
    pub(super) fn versions(&self) -> Versions {
        Versions {
            oldest: self.oldest_version.get(),
            newest: self.newest_version.get(),
        }
    }
}

/// The second message, which a [`Proof`] follows.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Introduction {
    from_node: I32,
    to_node: I32,
    purpose: u8,
    from_shard: U16,
    to_shard: U16,
    incarnation: U64,
    cluster_id: [u8; CLUSTER_ID_BYTES],
}

impl Introduction {
    const CONTROL: u8 = 1;
    const REPLICATION: u8 = 2;
    const CALLS: u8 = 3;
    const VISIT: u8 = 4;

    pub(super) fn new(
        from: NodeId,
        to: NodeId,
        purpose: Purpose,
        cluster_id: Option<&str>,
    ) -> Self {
        let mut message = Self::new_zeroed();
        message.from_node = from.0.into();
        message.to_node = to.0.into();
        match purpose {
            Purpose::Control => message.purpose = Self::CONTROL,
            Purpose::Visit => message.purpose = Self::VISIT,
            Purpose::Replication {
                from_shard,
                to_shard,
                incarnation,
            } => {
                message.purpose = Self::REPLICATION;
                message.from_shard = from_shard.into();
                message.to_shard = to_shard.into();
                message.incarnation = incarnation.into();
            }
            Purpose::Calls { from_shard } => {
                message.purpose = Self::CALLS;
                message.from_shard = from_shard.into();
            }
        }
        let id = cluster_id.unwrap_or_default().bytes();
        for (slot, byte) in message.cluster_id.iter_mut().zip(id) {
            *slot = byte;
        }
        message
    }

    pub(super) fn sender(&self) -> NodeId {
        NodeId(self.from_node.get())
    }

    pub(super) fn addressee(&self) -> NodeId {
        NodeId(self.to_node.get())
    }

    pub(super) fn purpose(&self) -> Option<Purpose> {
        match self.purpose {
            Self::CONTROL => Some(Purpose::Control),
            Self::REPLICATION => Some(Purpose::Replication {
                from_shard: self.from_shard.get(),
                to_shard: self.to_shard.get(),
                incarnation: self.incarnation.get(),
            }),
            Self::CALLS => Some(Purpose::Calls {
                from_shard: self.from_shard.get(),
            }),
            Self::VISIT => Some(Purpose::Visit),
            _ => None,
        }
    }

    /// Escaped, and so safe to log. `None` if the sender has no cluster yet.
    pub(super) fn cluster_id(&self) -> Option<String> {
        let id = self.cluster_id.split(|byte| *byte == 0).next()?;
        (!id.is_empty()).then(|| id.escape_ascii().to_string())
    }
}

//! Sets of operations, and which operation brings which with it.

use std::ops::BitOrAssign;

use super::Resource;
use crate::protocol::AclOperation::{self, *};

/// A bit for each operation's code, as in the replies that list authorised operations (KIP-430).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operations(u16);

impl Operations {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u16::MAX);

    pub fn of(operations: &[AclOperation]) -> Self {
        Self((operations.iter()).fold(0, |bits, operation| bits | 1 << operation.code()))
    }

    /// What an ACL denies.
    pub(super) fn named_by(operation: AclOperation) -> Self {
        match operation {
            All => Self::ALL,
            _ => Self::of(&[operation]),
        }
    }

    /// What an ACL allows.
    pub(super) fn implied_by(operation: AclOperation) -> Self {
        match operation {
            Read | Write | Delete | Alter => Self::of(&[operation, Describe]),
            AlterConfigs => Self::of(&[operation, DescribeConfigs]),
            _ => Self::named_by(operation),
        }
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    #[inline]
    pub fn contains(self, operation: AclOperation) -> bool {
        self.0 & 1 << operation.code() != 0
    }

    /// For a reply: those that mean something for this kind of resource.
    pub fn to_field(self, resource: Resource<'_>) -> i32 {
        let meaningful = Self::of(match resource {
            Resource::Topic(_) => &[
                Read,
                Write,
                Create,
                Delete,
                Alter,
                Describe,
                DescribeConfigs,
                AlterConfigs,
            ],
            Resource::Group(_) => &[Read, Delete, Describe],
            Resource::TransactionalId(_) => &[Write, Describe],
            Resource::Cluster => &[
                Create,
                Alter,
                Describe,
                ClusterAction,
                DescribeConfigs,
                AlterConfigs,
                IdempotentWrite,
            ],
        });
        (self.0 & meaningful.0).into()
    }
}

impl BitOrAssign for Operations {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

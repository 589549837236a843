//! The protocol's numbers, each in a type of its own so that one cannot be passed for another.

use std::fmt;
use std::ops::{Add, Sub};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(feature = "broker", derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize))]
        pub struct $name(pub $inner);

        impl $name {
            /// How the wire says "none".
            pub const NONE: Self = Self(-1);
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

number! {
    /// A record's place in its partition.
    Offset(i64)
}
number! {
    /// Counts a partition's elections.
    LeaderEpoch(i32)
}
number! {
    /// A broker, as clients and operators name it.
    NodeId(i32)
}
number! {
    /// An idempotent producer.
    ProducerId(i64)
}

impl Offset {
    pub const ZERO: Self = Self(0);
}

impl Add<i64> for Offset {
    type Output = Self;

    fn add(self, records: i64) -> Self {
        Self(self.0 + records)
    }
}

impl Sub for Offset {
    type Output = i64;

    fn sub(self, earlier: Self) -> i64 {
        self.0 - earlier.0
    }
}

/// Tells a topic from an earlier one of the same name. All zeros on the wire means "none".
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "broker",
    derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)
)]
pub struct TopicId(pub [u8; 16]);

impl TopicId {
    pub const NONE: Self = Self([0; 16]);
}

impl fmt::Display for TopicId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for TopicId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// One partition of one incarnation of a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "broker",
    derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)
)]
pub struct PartitionId {
    pub topic: TopicId,
    pub index: i32,
}

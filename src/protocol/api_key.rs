//! The table of APIs: each one's key, the versions we speak, and where its flexible layout starts.
//!
//! The broker advertises every row, and clients pick features from that list, so an API is added
//! here only once it works.

use std::fmt;
use std::ops::RangeInclusive;

macro_rules! apis {
    ($($name:ident = $code:literal, versions $versions:expr $(, flexible $flexible:literal..)?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(i16)]
        pub enum ApiKey {
            $($name = $code,)*
        }

        impl ApiKey {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub const fn from_code(code: i16) -> Option<Self> {
                match code {
                    $($code => Some(Self::$name),)*
                    _ => None,
                }
            }

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }

            /// The versions that the codec reads and writes.
            pub const fn versions(self) -> RangeInclusive<i16> {
                match self {
                    $(Self::$name => $versions,)*
                }
            }

            /// Whether `version` has compact lengths and tagged fields (KIP-482).
            pub const fn is_flexible(self, version: i16) -> bool {
                match (self, version) {
                    $($((Self::$name, $flexible..) => true,)?)*
                    _ => false,
                }
            }
        }
    };
}

apis! {
    Produce                      = 0,  versions 3..=13, flexible 9..;
    Fetch                        = 1,  versions 4..=18, flexible 12..;
    ListOffsets                  = 2,  versions 1..=10, flexible 6..;
    Metadata                     = 3,  versions 0..=13, flexible 9..;
    OffsetCommit                 = 8,  versions 1..=9,  flexible 8..;
    OffsetFetch                  = 9,  versions 1..=9,  flexible 6..;
    FindCoordinator              = 10, versions 0..=6,  flexible 3..;
    JoinGroup                    = 11, versions 0..=9,  flexible 6..;
    Heartbeat                    = 12, versions 0..=4,  flexible 4..;
    LeaveGroup                   = 13, versions 0..=5,  flexible 4..;
    SyncGroup                    = 14, versions 0..=5,  flexible 4..;
    DescribeGroups               = 15, versions 0..=6,  flexible 5..;
    ListGroups                   = 16, versions 0..=5,  flexible 3..;
    SaslHandshake                = 17, versions 0..=1;
    ApiVersions                  = 18, versions 0..=4,  flexible 3..;
    CreateTopics                 = 19, versions 2..=7,  flexible 5..;
    DeleteTopics                 = 20, versions 1..=6,  flexible 4..;
    DeleteRecords                = 21, versions 0..=2,  flexible 2..;
    InitProducerId               = 22, versions 0..=5,  flexible 2..;
    OffsetForLeaderEpoch         = 23, versions 2..=4,  flexible 4..;
    AddPartitionsToTxn           = 24, versions 0..=3,  flexible 3..;
    AddOffsetsToTxn              = 25, versions 0..=4,  flexible 3..;
    EndTxn                       = 26, versions 0..=5,  flexible 3..;
    TxnOffsetCommit              = 28, versions 0..=5,  flexible 3..;
    DescribeAcls                 = 29, versions 1..=3,  flexible 2..;
    CreateAcls                   = 30, versions 1..=3,  flexible 2..;
    DeleteAcls                   = 31, versions 1..=3,  flexible 2..;
    DescribeConfigs              = 32, versions 0..=4,  flexible 4..;
    AlterConfigs                 = 33, versions 0..=2,  flexible 2..;
    DescribeLogDirs              = 35, versions 1..=4,  flexible 2..;
    SaslAuthenticate             = 36, versions 0..=2,  flexible 2..;
    CreatePartitions             = 37, versions 0..=3,  flexible 2..;
    DeleteGroups                 = 42, versions 0..=2,  flexible 2..;
    ElectLeaders                 = 43, versions 0..=2,  flexible 2..;
    IncrementalAlterConfigs      = 44, versions 0..=1,  flexible 1..;
    AlterPartitionReassignments  = 45, versions 0..=1,  flexible 0..;
    ListPartitionReassignments   = 46, versions 0..=0,  flexible 0..;
    OffsetDelete                 = 47, versions 0..=0;
    DescribeClientQuotas         = 48, versions 0..=1,  flexible 1..;
    AlterClientQuotas            = 49, versions 0..=1,  flexible 1..;
    DescribeUserScramCredentials = 50, versions 0..=0,  flexible 0..;
    AlterUserScramCredentials    = 51, versions 0..=0,  flexible 0..;
    DescribeQuorum               = 55, versions 0..=2,  flexible 0..;
    DescribeCluster              = 60, versions 0..=2,  flexible 0..;
    DescribeProducers            = 61, versions 0..=0,  flexible 0..;
    DescribeTransactions         = 65, versions 0..=0,  flexible 0..;
    ListTransactions             = 66, versions 0..=2,  flexible 0..;
    ConsumerGroupHeartbeat       = 68, versions 0..=1,  flexible 0..;
    ConsumerGroupDescribe        = 69, versions 0..=1,  flexible 0..;
    DescribeTopicPartitions      = 75, versions 0..=0,  flexible 0..;

    // Ringwake's own, far above Kafka's.
    DescribeClusterStatus        = 18000, versions 0..=0, flexible 0..;
    AlterNodeDuty                = 18001, versions 0..=0, flexible 0..;
    DescribeBalancePlan          = 18002, versions 0..=0, flexible 0..;
    AlterReplicationFactor       = 18003, versions 0..=0, flexible 0..;
    UnpinTopic                   = 18004, versions 0..=0, flexible 0..;
}

impl ApiKey {
    pub const fn code(self) -> i16 {
        self as i16
    }

    /// The range that ApiVersions announces. Produce starts at 0 although 0 to 2 are refused:
    /// librdkafka before 2.11.1 would otherwise send everything uncompressed (KAFKA-18659).
    pub const fn advertised_versions(self) -> RangeInclusive<i16> {
        match self {
            Self::Produce => 0..=*self.versions().end(),
            _ => self.versions(),
        }
    }
}

impl fmt::Display for ApiKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

//! The values in force, as plain fields. Resolve them once per change, not per request.

use std::time::Duration;

use super::{Layers, NodeSettings, table};
use crate::metadata::{Image, Topic, is_internal_topic};
use crate::protocol::{Compression, TimestampType};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrokerSettings {
    pub auto_create_topics: bool,
    pub num_partitions: i32,
    pub default_replication_factor: i16,
    pub socket_request_max_bytes: usize,
    pub cold_read_bytes_per_second: u64,
    /// For each drive. Zero if nothing is scrubbed.
    pub scrub_bytes_per_second: u64,
    pub scrub_interval_ms: u64,
    pub fetch_max_bytes: usize,
    pub max_connections: usize,
    pub max_connections_per_ip: usize,
    pub connection_idle_ms: u64,
    /// Zero if logins never end.
    pub login_lifetime_ms: u64,
    /// With commas between.
    pub sasl_mechanisms: String,
    pub allow_everyone_if_no_acl_found: bool,
    pub producer_id_expiration_ms: i64,
    /// Per shard.
    pub journal_bytes: u64,
    pub disk_reserve_bytes: u64,
    pub replica_lag_time_ms: u64,
    /// `None` if moves have no limit.
    pub move_bytes_per_second: Option<u64>,
    /// Unless it follows from how the cluster was founded.
    pub voter_count: Option<usize>,
    pub voter_replace_ms: u64,
    pub session_timeout_ms: u64,
    pub heartbeat_interval_ms: u64,
    pub auto_leader_rebalance: bool,
    pub leader_imbalance_check_interval_ms: u64,
    pub retention_check_interval_ms: u64,
    pub cleaner_enabled: bool,
    pub cleaner_backoff_ms: u64,
    pub balancer: BalancerSettings,
    pub groups: GroupSettings,
    pub offsets_topic: InternalTopicSettings,
    pub transactions: TransactionSettings,
    pub transactions_topic: InternalTopicSettings,
}

impl BrokerSettings {
    pub fn resolve(node: &NodeSettings, image: &Image) -> Self {
        let topic = None;
        let layers = Layers { node, image, topic };
        Self {
            auto_create_topics: layers.parse(&table::AUTO_CREATE_TOPICS),
            num_partitions: layers.parse(&table::NUM_PARTITIONS),
            default_replication_factor: layers.parse(&table::DEFAULT_REPLICATION_FACTOR),
            socket_request_max_bytes: layers.parse(&table::SOCKET_REQUEST_MAX_BYTES),
            cold_read_bytes_per_second: layers.parse(&table::COLD_READ_BYTES_PER_SECOND),
            scrub_bytes_per_second: layers.parse(&table::SCRUB_BYTES_PER_SECOND),
            scrub_interval_ms: layers.parse(&table::SCRUB_INTERVAL_MS),
            fetch_max_bytes: layers.parse(&table::FETCH_MAX_BYTES),
            max_connections: layers.parse(&table::MAX_CONNECTIONS),
            max_connections_per_ip: layers.parse(&table::MAX_CONNECTIONS_PER_IP),
            connection_idle_ms: layers.parse(&table::CONNECTIONS_MAX_IDLE_MS),
            login_lifetime_ms: layers.parse(&table::CONNECTIONS_MAX_REAUTH_MS),
            sasl_mechanisms: layers.parse(&table::SASL_ENABLED_MECHANISMS),
            allow_everyone_if_no_acl_found: layers.parse(&table::ALLOW_EVERYONE_IF_NO_ACL_FOUND),
            producer_id_expiration_ms: layers.parse(&table::PRODUCER_ID_EXPIRATION_MS),
            journal_bytes: layers.parse(&table::JOURNAL_BYTES),
            disk_reserve_bytes: layers.parse(&table::DISK_RESERVE_BYTES),
            replica_lag_time_ms: layers.parse(&table::REPLICA_LAG_TIME_MAX_MS),
            move_bytes_per_second: [
                &table::MOVE_BYTES_PER_SECOND,
                &table::LEADER_THROTTLED_RATE,
                &table::FOLLOWER_THROTTLED_RATE,
            ]
            .into_iter()
            .map(|setting| layers.parse(setting))
            .filter(|rate| (1..i64::MAX as u64).contains(rate))
            .min(),
            voter_count: layers.given(&table::CONTROLLER_VOTER_COUNT),
            voter_replace_ms: layers.parse(&table::CONTROLLER_VOTER_REPLACE_MS),
            session_timeout_ms: layers.parse(&table::SESSION_TIMEOUT_MS),
            heartbeat_interval_ms: layers.parse(&table::HEARTBEAT_INTERVAL_MS),
            auto_leader_rebalance: layers.parse(&table::AUTO_LEADER_REBALANCE),
            leader_imbalance_check_interval_ms: 1000
                * layers.parse::<u64>(&table::LEADER_IMBALANCE_CHECK_INTERVAL_SECONDS),
            retention_check_interval_ms: layers.parse(&table::RETENTION_CHECK_INTERVAL_MS),
            cleaner_enabled: layers.parse(&table::CLEANER_ENABLE),
            cleaner_backoff_ms: layers.parse(&table::CLEANER_BACKOFF_MS),
            balancer: BalancerSettings::from_layers(layers),
            groups: GroupSettings::from_layers(layers),
            offsets_topic: InternalTopicSettings {
                partitions: layers.parse(&table::OFFSETS_TOPIC_NUM_PARTITIONS),
                replication_factor: layers.given(&table::OFFSETS_TOPIC_REPLICATION_FACTOR),
                segment_bytes: layers.parse(&table::OFFSETS_TOPIC_SEGMENT_BYTES),
            },
            transactions: TransactionSettings {
                max_timeout_ms: layers.parse(&table::TRANSACTION_MAX_TIMEOUT_MS),
                id_expiration_ms: layers.parse(&table::TRANSACTIONAL_ID_EXPIRATION_MS),
            },
            transactions_topic: InternalTopicSettings {
                partitions: layers.parse(&table::TRANSACTION_TOPIC_NUM_PARTITIONS),
                replication_factor: layers.given(&table::TRANSACTION_TOPIC_REPLICATION_FACTOR),
                segment_bytes: layers.parse(&table::TRANSACTION_TOPIC_SEGMENT_BYTES),
            },
        }
    }
}

impl Default for BrokerSettings {
    fn default() -> Self {
        Self::resolve(&NodeSettings::default(), &Image::default())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BalancerSettings {
    pub is_enabled: bool,
    pub interval: Duration,
    /// For each node.
    pub max_moves: u32,
    pub target_timeout: Duration,
    pub disk_threshold_bytes: u64,
    pub disk_threshold_percent: u8,
}

impl BalancerSettings {
    fn from_layers(layers: Layers<'_>) -> Self {
        let duration = |setting| Duration::from_millis(layers.parse(setting));
        Self {
            is_enabled: layers.parse(&table::BALANCER_ENABLE),
            interval: duration(&table::BALANCER_INTERVAL_MS),
            max_moves: layers.parse(&table::BALANCER_MAX_MOVES),
            target_timeout: duration(&table::BALANCER_TARGET_TIMEOUT_MS),
            disk_threshold_bytes: layers.parse(&table::BALANCER_DISK_THRESHOLD_BYTES),
            disk_threshold_percent: layers.parse(&table::BALANCER_DISK_THRESHOLD_PERCENT),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupSettings {
    pub initial_rebalance_delay: Duration,
    pub min_session_timeout: Duration,
    pub max_session_timeout: Duration,
    pub max_classic_members: usize,
    pub consumer_session_timeout: Duration,
    pub consumer_heartbeat_interval: Duration,
    pub max_consumer_members: usize,
    pub max_offset_metadata_bytes: usize,
    pub offsets_retention_ms: i64,
    pub offsets_retention_check_interval: Duration,
}

impl GroupSettings {
    fn from_layers(layers: Layers<'_>) -> Self {
        let duration = |setting| Duration::from_millis(layers.parse(setting));
        let consumer_session_timeout = duration(&table::GROUP_CONSUMER_SESSION_TIMEOUT_MS);
        Self {
            initial_rebalance_delay: duration(&table::GROUP_INITIAL_REBALANCE_DELAY_MS),
            min_session_timeout: duration(&table::GROUP_MIN_SESSION_TIMEOUT_MS),
            max_session_timeout: duration(&table::GROUP_MAX_SESSION_TIMEOUT_MS),
            max_classic_members: layers.parse(&table::GROUP_MAX_SIZE),
            consumer_session_timeout,
            consumer_heartbeat_interval: duration(&table::GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS)
                .min(consumer_session_timeout / 3),
            max_consumer_members: layers.parse(&table::GROUP_CONSUMER_MAX_SIZE),
            max_offset_metadata_bytes: layers.parse(&table::OFFSET_METADATA_MAX_BYTES),
            offsets_retention_ms: 60_000 * layers.parse::<i64>(&table::OFFSETS_RETENTION_MINUTES),
            offsets_retention_check_interval: duration(&table::OFFSETS_RETENTION_CHECK_INTERVAL_MS),
        }
    }
}

impl Default for GroupSettings {
    fn default() -> Self {
        BrokerSettings::default().groups
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransactionSettings {
    pub max_timeout_ms: i32,
    pub id_expiration_ms: i64,
}

/// What a coordinator's topic is created with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InternalTopicSettings {
    pub partitions: i32,
    /// Unless it follows from the size of the cluster.
    pub replication_factor: Option<i16>,
    pub segment_bytes: u64,
}

/// Each duration may be as large as `i64::MAX`, so add them to times with saturation.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicSettings {
    pub max_message_bytes: usize,
    /// The codec that batches are stored in and its level, unless that is the producer's choice.
    pub compression: Option<(Compression, Option<i32>)>,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub flush_ms: i64,
    pub flush_messages: u64,
    pub write_caching: bool,
    /// Unless it is left at its default. Each partition has its own minimum: see
    /// [`PartitionState::min_insync_replicas`](crate::metadata::PartitionState::min_insync_replicas).
    pub min_insync_replicas: Option<usize>,
    pub unclean_election: bool,
    pub compact: bool,
    pub delete: bool,
    pub is_internal: bool,
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<u64>,
    pub delete_retention_ms: i64,
    pub min_compaction_lag_ms: i64,
    pub max_compaction_lag_ms: i64,
    pub min_cleanable_dirty_ratio: f64,
}

impl TopicSettings {
    pub fn resolve(node: &NodeSettings, image: &Image, topic: &Topic) -> Self {
        let topic = Some(topic);
        Self::from_layers(Layers { node, image, topic })
    }

    fn from_layers(layers: Layers<'_>) -> Self {
        let policies = layers.in_force(&table::CLEANUP_POLICY).value;
        let limit = |setting| Some(layers.parse::<i64>(setting)).filter(|&limit| limit >= 0);
        let timestamp_bound = |setting| match layers.parse(setting) {
            i64::MAX => layers.parse(&table::TIMESTAMP_DIFFERENCE_MAX_MS),
            bound => bound,
        };
        Self {
            max_message_bytes: layers.parse(&table::MAX_MESSAGE_BYTES),
            compression: stored_compression(layers),
            timestamp_type: match &*layers.in_force(&table::TIMESTAMP_TYPE).value {
                "LogAppendTime" => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
            timestamp_before_max_ms: timestamp_bound(&table::TIMESTAMP_BEFORE_MAX_MS),
            timestamp_after_max_ms: timestamp_bound(&table::TIMESTAMP_AFTER_MAX_MS),
            segment_bytes: layers.parse(&table::SEGMENT_BYTES),
            segment_ms: layers.parse(&table::SEGMENT_MS),
            flush_ms: layers.parse(&table::FLUSH_MS),
            flush_messages: layers.parse(&table::FLUSH_MESSAGES),
            write_caching: layers.parse(&table::WRITE_CACHING),
            min_insync_replicas: layers.given(&table::MIN_INSYNC_REPLICAS),
            unclean_election: layers.parse(&table::UNCLEAN_LEADER_ELECTION),
            compact: policies.split(',').any(|policy| policy == "compact"),
            delete: policies.split(',').any(|policy| policy == "delete"),
            is_internal: layers.topic.is_some_and(|it| is_internal_topic(&it.name)),
            retention_ms: limit(&table::RETENTION_MS),
            retention_bytes: limit(&table::RETENTION_BYTES).map(i64::unsigned_abs),
            delete_retention_ms: layers.parse(&table::DELETE_RETENTION_MS),
            min_compaction_lag_ms: layers.parse(&table::MIN_COMPACTION_LAG_MS),
            max_compaction_lag_ms: layers.parse(&table::MAX_COMPACTION_LAG_MS),
            min_cleanable_dirty_ratio: layers.parse(&table::MIN_CLEANABLE_DIRTY_RATIO),
        }
    }
}

fn stored_compression(layers: Layers<'_>) -> Option<(Compression, Option<i32>)> {
    let level = |setting| Some(layers.parse::<i32>(setting));
    Some(match &*layers.in_force(&table::COMPRESSION_TYPE).value {
        "uncompressed" => (Compression::None, None),
        "gzip" => (Compression::Gzip, level(&table::COMPRESSION_GZIP_LEVEL)),
        "snappy" => (Compression::Snappy, None),
        "lz4" => (Compression::Lz4, None),
        "zstd" => (Compression::Zstd, level(&table::COMPRESSION_ZSTD_LEVEL)),
        _ => return None,
    })
}

impl Default for TopicSettings {
    fn default() -> Self {
        Self::from_layers(Layers {
            node: &NodeSettings::default(),
            image: &Image::default(),
            topic: None,
        })
    }
}

/// What the controller needs of a topic's settings. They follow from the image alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElectionSettings {
    /// As in [`TopicSettings`].
    pub min_insync_replicas: Option<usize>,
    pub unclean_election: bool,
}

impl ElectionSettings {
    pub fn resolve(image: &Image, topic: &Topic) -> Self {
        let layers = Layers {
            node: &NodeSettings::default(),
            image,
            topic: Some(topic),
        };
        Self {
            min_insync_replicas: layers.given(&table::MIN_INSYNC_REPLICAS),
            unclean_election: layers.parse(&table::UNCLEAN_LEADER_ELECTION),
        }
    }
}

//! The values in force, as plain fields. Resolve them once per change, not per request.

use super::{Layers, NodeSettings, table};
use crate::metadata::{Image, Topic};
use crate::protocol::TimestampType;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrokerSettings {
    pub auto_create_topics: bool,
    pub num_partitions: i32,
    pub default_replication_factor: i16,
    pub socket_request_max_bytes: usize,
    pub cold_read_bytes_per_second: u64,
    pub fetch_max_bytes: usize,
    pub max_connections: usize,
    pub producer_id_expiration_ms: i64,
    /// Per shard.
    pub journal_bytes: u64,
    pub disk_reserve_bytes: u64,
    pub replica_lag_time_ms: u64,
    pub session_timeout_ms: u64,
    pub heartbeat_interval_ms: u64,
    pub auto_leader_rebalance: bool,
    pub leader_imbalance_check_interval_ms: u64,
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
            fetch_max_bytes: layers.parse(&table::FETCH_MAX_BYTES),
            max_connections: layers.parse(&table::MAX_CONNECTIONS),
            producer_id_expiration_ms: layers.parse(&table::PRODUCER_ID_EXPIRATION_MS),
            journal_bytes: layers.parse(&table::JOURNAL_BYTES),
            disk_reserve_bytes: layers.parse(&table::DISK_RESERVE_BYTES),
            replica_lag_time_ms: layers.parse(&table::REPLICA_LAG_TIME_MAX_MS),
            session_timeout_ms: layers.parse(&table::SESSION_TIMEOUT_MS),
            heartbeat_interval_ms: layers.parse(&table::HEARTBEAT_INTERVAL_MS),
            auto_leader_rebalance: layers.parse(&table::AUTO_LEADER_REBALANCE),
            leader_imbalance_check_interval_ms: 1000
                * layers.parse::<u64>(&table::LEADER_IMBALANCE_CHECK_INTERVAL_SECONDS),
        }
    }
}

impl Default for BrokerSettings {
    fn default() -> Self {
        Self::resolve(&NodeSettings::default(), &Image::default())
    }
}

/// Each duration may be as large as `i64::MAX`, so add them to times with saturation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicSettings {
    pub max_message_bytes: usize,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub flush_ms: i64,
    pub flush_messages: u64,
    pub write_caching: bool,
    /// May exceed the number of replicas, which then takes its place.
    pub min_insync_replicas: usize,
    pub unclean_election: bool,
    pub compact: bool,
    pub delete: bool,
}

impl TopicSettings {
    pub fn resolve(node: &NodeSettings, image: &Image, topic: &Topic) -> Self {
        let topic = Some(topic);
        Self::from_layers(Layers { node, image, topic })
    }

    fn from_layers(layers: Layers<'_>) -> Self {
        let policies = layers.in_force(&table::CLEANUP_POLICY).value;
        Self {
            max_message_bytes: layers.parse(&table::MAX_MESSAGE_BYTES),
            timestamp_type: match &*layers.in_force(&table::TIMESTAMP_TYPE).value {
                "LogAppendTime" => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
            timestamp_before_max_ms: layers.parse(&table::TIMESTAMP_BEFORE_MAX_MS),
            timestamp_after_max_ms: layers.parse(&table::TIMESTAMP_AFTER_MAX_MS),
            segment_bytes: layers.parse(&table::SEGMENT_BYTES),
            segment_ms: layers.parse(&table::SEGMENT_MS),
            flush_ms: layers.parse(&table::FLUSH_MS),
            flush_messages: layers.parse(&table::FLUSH_MESSAGES),
            write_caching: layers.parse(&table::WRITE_CACHING),
            min_insync_replicas: layers.parse(&table::MIN_INSYNC_REPLICAS),
            unclean_election: layers.parse(&table::UNCLEAN_LEADER_ELECTION),
            compact: policies.split(',').any(|policy| policy == "compact"),
            delete: policies.split(',').any(|policy| policy == "delete"),
        }
    }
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
    /// Never above the number of replicas.
    pub min_insync_replicas: usize,
    pub unclean_election: bool,
}

impl ElectionSettings {
    pub fn resolve(image: &Image, topic: &Topic) -> Self {
        let layers = Layers {
            node: &NodeSettings::default(),
            image,
            topic: Some(topic),
        };
        let minimum: usize = layers.parse(&table::MIN_INSYNC_REPLICAS);
        Self {
            min_insync_replicas: minimum.min(topic.replication_factor()),
            unclean_election: layers.parse(&table::UNCLEAN_LEADER_ELECTION),
        }
    }
}

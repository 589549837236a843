//! The Kafka wire format: codec, messages, record batches and compression. Pure.

mod ids;

pub use ids::{LeaderEpoch, NodeId, Offset, PartitionId, ProducerId, TopicId};

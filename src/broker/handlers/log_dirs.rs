//! DescribeLogDirs. A node describes only its own drives.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use crate::broker::drives;
use crate::broker::session::Session;
use crate::broker::shard::Shard;
use crate::metadata::Image;
use crate::peer::calls::DriveReport;
use crate::protocol::AclOperation::Describe;
use crate::protocol::messages::describe_log_dirs::{
    DescribableLogDirTopic, DescribeLogDirsPartition, DescribeLogDirsRequest,
    DescribeLogDirsResponse, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use crate::protocol::{ErrorCode, PartitionId, Str};

pub async fn describe_log_dirs(
    shard: &Rc<Shard>,
    session: &Session,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    if !session.may_on_cluster(&shard.cluster, Describe) {
        return DescribeLogDirsResponse {
            error_code: ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
            ..Default::default()
        };
    }
    let drives = drives::survey(shard).await;
    let image = shard.cluster.image();
    let asked = request.topics.map(|topics| ids_of(&image, &topics));
    let describe = |drive| describe_drive(&image, drive, asked.as_ref());
    DescribeLogDirsResponse {
        results: drives.into_iter().map(describe).collect(),
        ..Default::default()
    }
}

fn ids_of(image: &Image, topics: &[DescribableLogDirTopic]) -> HashSet<PartitionId> {
    let known = (topics.iter()).filter_map(|it| Some((image.topic(&it.topic)?.id, &it.partitions)));
    let ids = known.flat_map(|(topic, indexes)| {
        indexes
            .iter()
            .map(move |&index| PartitionId { topic, index })
    });
    ids.collect()
}

fn describe_drive(
    image: &Image,
    drive: DriveReport,
    asked: Option<&HashSet<PartitionId>>,
) -> DescribeLogDirsResult {
    if drive.failure.is_some() {
        return DescribeLogDirsResult {
            error_code: ErrorCode::KAFKA_STORAGE_ERROR,
            log_dir: drive.path.into(),
            ..Default::default()
        };
    }
    let mut topics = BTreeMap::<&str, Vec<_>>::new();
    for (id, bytes, offset_lag) in drive.replicas {
        if let Some(topic) = image.topic_by_id(id.topic)
            && asked.is_none_or(|asked| asked.contains(&id))
        {
            (topics.entry(&topic.name).or_default()).push(DescribeLogDirsPartition {
                partition_index: id.index,
                partition_size: wire_size(bytes),
                offset_lag,
                is_future_key: false,
            });
        }
    }
    let topics = topics.into_iter().map(|(name, mut partitions)| {
        partitions.sort_unstable_by_key(|it| it.partition_index);
        let name = Str::copy_from(name);
        DescribeLogDirsTopic { name, partitions }
    });
    DescribeLogDirsResult {
        error_code: ErrorCode::NONE,
        log_dir: drive.path.into(),
        topics: topics.collect(),
        total_bytes: wire_size(drive.total_bytes),
        usable_bytes: wire_size(drive.usable_bytes),
    }
}

/// Some network file systems claim 8 EiB.
pub fn wire_size(bytes: u64) -> i64 {
    bytes.try_into().unwrap_or(i64::MAX)
}

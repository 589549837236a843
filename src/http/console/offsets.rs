//! Which offsets partitions hold.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::client::{self, Admin, OffsetQuery, PartitionDescription};

/// By partition.
pub type Extents = BTreeMap<i32, Range<i64>>;

/// From each partition's start to `end`. Those without a leader are left out, since asking about
/// one of them would hold up the answer for all.
pub async fn extents(
    admin: &Admin,
    topic: &str,
    partitions: &[PartitionDescription],
    end: OffsetQuery,
) -> client::Result<Extents> {
    let led = partitions.iter().filter(|it| it.leader.is_some());
    let led: Vec<_> = led.map(|it| it.partition).collect();
    let starts = admin
        .list_offsets(topic, led.clone(), OffsetQuery::Earliest)
        .await?;
    let ends = admin.list_offsets(topic, led, end).await?;
    let extents = starts.into_iter().zip(ends).filter_map(|(start, end)| {
        let (first, next) = start.offset.zip(end.offset)?;
        Some((start.partition, first..next.max(first)))
    });
    Ok(extents.collect())
}

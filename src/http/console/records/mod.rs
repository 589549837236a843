//! The record browser: one page of a topic's records, with its partitions merged by time.
//!
//! Each partition's records keep their order, and a page takes a run of them with none left out.
//! So a [`Cursor`] of one offset for each partition says exactly where the next page starts.

mod cursor;
mod excerpt;
mod reader;
mod scan;

use serde::Deserialize;
use serde_json::json;

use self::cursor::Cursor;
use self::reader::Reader;
use self::scan::{Direction, Harvest, Scan};
use super::gaps::Gaps;
use super::offsets::{Extents, extents};
use super::reply::{Outcome, Parameters, answer, mistake, refusal};
use crate::client::{Admin, ErrorKind, OffsetQuery, PartitionDescription};
use crate::http::caller::Caller;

const DEFAULT_RECORDS: usize = 50;
const MAX_RECORDS: usize = 500;
/// A page's records have equal shares of this, so a record that is asked for alone has it all.
const PAGE_BYTES: usize = 2 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Browse {
    topic: String,
    partition: Option<i32>,
    #[serde(default)]
    from: Start,
    /// An offset, or milliseconds since the Unix epoch.
    at: Option<i64>,
    limit: Option<usize>,
    #[serde(default)]
    committed: bool,
    #[serde(default)]
    cursor: Cursor,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Start {
    #[default]
    Newest,
    Oldest,
    Offset,
    Time,
}

pub async fn browse(caller: Caller, Parameters(asked): Parameters<Browse>) -> Outcome {
    let limit = asked.limit.unwrap_or(DEFAULT_RECORDS);
    if !(1..=MAX_RECORDS).contains(&limit) {
        return Err(mistake(format!("limit must be from 1 to {MAX_RECORDS}")));
    }
    let direction = match (asked.from, asked.at) {
        (Start::Newest, None) => Direction::Backward,
        (Start::Oldest, None) | (Start::Offset | Start::Time, Some(0..)) => Direction::Forward,
        (Start::Newest | Start::Oldest, Some(_)) => {
            return Err(mistake("at goes only with from=offset or from=time"));
        }
        _ => return Err(mistake("an offset or a time needs at, of 0 or more")),
    };
    let (admin, gaps) = (caller.client().admin(), Gaps::new());
    let work = async {
        let partitions = chosen_partitions(&admin, &asked, &gaps).await?;
        let mut ranges = ranges(&admin, &asked, &partitions).await?;
        asked.cursor.narrow(&mut ranges, direction);
        // One more than a page shows whether there is another.
        let scans = ranges
            .into_iter()
            .filter_map(|(partition, range)| Scan::new(partition, range, direction, limit + 1));
        let scans: Vec<_> = scans.collect();
        let mut harvest = Harvest::new(direction, limit + 1);
        let mut reader = Reader::new(
            caller.client(),
            &asked.topic,
            asked.committed,
            PAGE_BYTES / limit,
        )
        .map_err(refusal)?;
        let reading = async {
            match reader.read(scans, &mut harvest, &gaps).await {
                Err(error) if error.kind() == ErrorKind::NotAuthorized => Ok(Some(error)),
                outcome => outcome.map(|()| None),
            }
        };
        if let Some(Some(denial)) = gaps.allow("every partition", reading).await {
            return Err(refusal(denial));
        }
        let mut records = harvest.into_records();
        let has_more = records.len() > limit;
        records.truncate(limit);
        let next = has_more.then(|| asked.cursor.after(&records, &gaps));
        Ok(json!({ "records": records, "next": next.flatten() }))
    };
    answer(&gaps, work).await
}

async fn chosen_partitions(
    admin: &Admin,
    asked: &Browse,
    gaps: &Gaps,
) -> Outcome<Vec<PartitionDescription>> {
    let mut partitions = admin
        .describe_topic(&asked.topic)
        .await
        .map_err(refusal)?
        .partitions;
    let count = partitions.len();
    if let Some(chosen) = asked.partition {
        partitions.retain(|it| it.partition == chosen);
        if partitions.is_empty() {
            let message =
                format!("there is no partition {chosen}: the topic has {count}, numbered from 0");
            return Err(mistake(message));
        }
    }
    if let Some(offline) = partitions.iter().find(|it| it.leader.is_none()) {
        gaps.note(
            "offline partitions",
            format!("partition {} has no leader", offline.partition),
        );
    }
    Ok(partitions)
}

/// The offsets to browse in each partition.
async fn ranges(
    admin: &Admin,
    asked: &Browse,
    partitions: &[PartitionDescription],
) -> Outcome<Extents> {
    let end = match asked.committed {
        true => OffsetQuery::LastStable,
        false => OffsetQuery::Latest,
    };
    let mut ranges = extents(admin, &asked.topic, partitions, end)
        .await
        .map_err(refusal)?;
    match (asked.from, asked.at) {
        (Start::Offset, Some(offset)) => {
            for range in ranges.values_mut() {
                range.start = range.start.max(offset);
            }
        }
        (Start::Time, Some(millis)) => {
            let partitions: Vec<_> = ranges.keys().copied().collect();
            let found =
                admin.list_offsets(&asked.topic, partitions, OffsetQuery::Timestamp(millis));
            let found = found.await.map_err(refusal)?;
            for (range, found) in ranges.values_mut().zip(found) {
                range.start = found.offset.unwrap_or(range.end);
            }
        }
        _ => {}
    }
    Ok(ranges)
}

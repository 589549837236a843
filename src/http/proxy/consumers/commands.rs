//! The bodies that tell an instance what to do, and the client's terms for them. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::client::{GroupOffset, Position, TopicPartition};
use crate::http::proxy::body::List;
use crate::http::proxy::fault::Fault;

/// In the year 5138. Any recent time in milliseconds is above it, and so is not taken for seconds.
const MAX_EPOCH_SECONDS: f64 = 1e11;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with \"topics\"")]
pub struct Subscribe {
    pub topics: Option<List<String>>,
    pub topic_pattern: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with \"partitions\"")]
pub struct Partitions {
    partitions: List<Partition>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Partition {
    topic: String,
    partition: i32,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with \"offsets\"")]
pub struct Commit {
    offsets: Option<List<Offset>>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Offset {
    topic: String,
    partition: i32,
    offset: i64,
    metadata: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with \"offsets\"")]
pub struct Seek {
    offsets: Option<List<Offset>>,
    timestamps: Option<List<Time>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Time {
    topic: String,
    partition: i32,
    timestamp: Instant,
    /// Confluent's API has it, but a position has nowhere to keep it.
    #[serde(rename = "metadata")]
    _metadata: Option<String>,
}

/// The two ways in which Jackson reads a `java.time.Instant`.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a timestamp must be a string or a number")]
enum Instant {
    Text(String),
    EpochSeconds(f64),
}

impl Partitions {
    pub fn into_set(self) -> BTreeSet<TopicPartition> {
        let partitions = self.partitions.0.into_iter();
        (partitions.map(|it| TopicPartition::new(it.topic, it.partition))).collect()
    }
}

impl From<&TopicPartition> for Partition {
    fn from(partition: &TopicPartition) -> Self {
        Self {
            topic: partition.topic().into(),
            partition: partition.partition(),
        }
    }
}

impl Commit {
    /// `None` stands for all that has been read.
    pub fn into_offsets(self) -> Result<Option<Vec<GroupOffset>>, Fault> {
        let offsets = self.offsets.map(|list| list.0.into_iter());
        (offsets.map(|offsets| offsets.map(Offset::into_commit).collect())).transpose()
    }
}

impl Offset {
    /// The caller names the last record that it has finished, and a group keeps the next.
    fn into_commit(self) -> Result<GroupOffset, Fault> {
        let next = self.offset.checked_add(1).filter(|next| *next >= 0);
        let next = next.ok_or_else(|| self.out_of_range())?;
        let mut commit = GroupOffset::new(&self.topic, self.partition, next);
        commit.metadata = self.metadata.unwrap_or_default();
        Ok(commit)
    }

    fn out_of_range(&self) -> Fault {
        Fault::unprocessable(format!("{} is not an offset", self.offset))
    }
}

impl From<GroupOffset> for Offset {
    fn from(commit: GroupOffset) -> Self {
        Self {
            topic: commit.partition.topic().into(),
            partition: commit.partition.partition(),
            offset: commit.offset,
            metadata: Some(commit.metadata),
        }
    }
}

impl Seek {
    pub fn into_positions(self) -> Result<BTreeMap<TopicPartition, Position>, Fault> {
        if self.offsets.is_none() && self.timestamps.is_none() {
            return Err(Fault::unprocessable("give offsets or timestamps"));
        }
        let mut positions = BTreeMap::new();
        for wanted in self.offsets.into_iter().flat_map(|list| list.0) {
            if wanted.offset < 0 {
                return Err(wanted.out_of_range());
            }
            let partition = TopicPartition::new(wanted.topic, wanted.partition);
            positions.insert(partition, Position::Offset(wanted.offset));
        }
        for wanted in self.timestamps.into_iter().flat_map(|list| list.0) {
            let partition = TopicPartition::new(wanted.topic, wanted.partition);
            positions.insert(partition, Position::Timestamp(wanted.timestamp.millis()?));
        }
        Ok(positions)
    }
}

impl Instant {
    fn millis(&self) -> Result<i64, Fault> {
        let (millis, given) = match self {
            Self::Text(text) => {
                let time = text.parse::<jiff::Timestamp>().ok();
                (time.map(|it| it.as_millisecond()), format!("{text:?}"))
            }
            Self::EpochSeconds(seconds) => {
                let millis = (seconds * 1000.0).round() as i64;
                let is_seconds = *seconds < MAX_EPOCH_SECONDS;
                (is_seconds.then_some(millis), seconds.to_string())
            }
        };
        millis.filter(|millis| *millis >= 0).ok_or_else(|| {
            Fault::unprocessable(format!(
                "{given} is not a time: give one like \"2030-01-31T12:00:00Z\", or seconds since 1970"
            ))
        })
    }
}

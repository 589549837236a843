//! What one run does. A workload is plain data, and is recorded in the results as it stands,
//! so its field names are part of the JSON format.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use clap::ValueEnum;
use ringwake::client::{self, Assignor, ConsumerBuilder};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::payload::{KEY_BYTES, STAMP_BYTES};
use crate::units::{GIB, KIB, MIB, count, size, span};

const MAX_RECORD_BYTES: u64 = 32 * MIB;
const MAX_BATCH_BYTES: u64 = 32 * MIB;
/// Each producer and consumer keeps a few words for every partition.
const MAX_CLIENTS_TIMES_PARTITIONS: u64 = 1_000_000;
/// A run ends only when its last batch has waited this out.
const MAX_LINGER: Duration = Duration::from_secs(60);
const RATES: std::ops::RangeInclusive<f64> = 0.01..=1e9;
/// More than the framing of a batch and of one record in it.
const FRAMING_BYTES: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
pub enum Acks {
    #[serde(rename = "0")]
    #[value(name = "0")]
    None,
    #[serde(rename = "1")]
    #[value(name = "1")]
    Leader,
    #[serde(rename = "all")]
    #[value(alias = "-1")]
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum GroupProtocol {
    Classic,
    /// Classic, with the cooperative-sticky assignor
    Cooperative,
    /// KIP-848
    Consumer,
}

impl GroupProtocol {
    pub fn choose(self, builder: ConsumerBuilder) -> ConsumerBuilder {
        match self {
            Self::Classic => builder,
            Self::Cooperative => builder.assignors([Assignor::CooperativeSticky]),
            Self::Consumer => builder.group_protocol(client::GroupProtocol::Consumer),
        }
    }
}

/// The group that the consumers form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub protocol: GroupProtocol,
}

fn write_name(value: &impl ValueEnum, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
    let name = value.to_possible_value().expect("no variant is skipped");
    formatter.write_str(name.get_name())
}

impl fmt::Display for Acks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(self, formatter)
    }
}

impl fmt::Display for GroupProtocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(self, formatter)
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(self, formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub partitions: u32,
    /// `None` leaves it to the broker.
    pub replication_factor: Option<u16>,
    pub topic_settings: BTreeMap<String, String>,
    pub producers: u32,
    pub consumers: u32,
    /// `None` when each consumer is assigned a fixed share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Group>,
    pub value_bytes: u64,
    /// How many distinct keys there are; 0 for records without one.
    pub keys: u64,
    pub compression: Compression,
    pub compressibility: f64,
    pub batch_bytes: u64,
    #[serde(rename = "linger_seconds", with = "seconds")]
    pub linger: Duration,
    pub buffer_bytes: u64,
    /// The most that each producer has unacknowledged; `None` leaves it to the buffer.
    #[serde(default)]
    pub in_flight_records: Option<u32>,
    pub acks: Acks,
    /// Over all producers; `None` is flat out.
    pub records_per_second: Option<f64>,
    #[serde(rename = "warm_up_seconds", with = "seconds")]
    pub warm_up: Duration,
    #[serde(rename = "duration_seconds", with = "seconds")]
    pub duration: Duration,
    /// The most the topic may hold; `None` when it is not trimmed.
    pub max_backlog_bytes: Option<u64>,
}

/// What the backlog scenario stores before its live traffic starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColdBacklog {
    /// Of keys and values.
    pub bytes: u64,
    pub readers: u32,
}

impl Workload {
    /// What subcommands with fewer options than `run` start from: random values, flat out.
    pub fn idempotent(value_bytes: u64) -> Self {
        Self {
            partitions: 1,
            replication_factor: None,
            topic_settings: BTreeMap::new(),
            producers: 1,
            consumers: 1,
            group: None,
            value_bytes,
            keys: 0,
            compression: Compression::None,
            compressibility: 0.0,
            batch_bytes: 256 * KIB,
            linger: Duration::from_millis(1),
            buffer_bytes: (16 * MIB).max(value_bytes.saturating_mul(2)),
            in_flight_records: None,
            acks: Acks::All,
            records_per_second: None,
            warm_up: Duration::ZERO,
            duration: Duration::ZERO,
            max_backlog_bytes: None,
        }
    }

    /// Key and value together: what throughput counts.
    pub fn record_bytes(&self) -> u64 {
        let key_bytes = if self.keys > 0 { KEY_BYTES as u64 } else { 0 };
        self.value_bytes.saturating_add(key_bytes)
    }

    /// Allows for a codec that makes random data slightly larger.
    pub fn largest_batch_bytes(&self) -> u64 {
        let content_bytes = self.batch_bytes.max(self.record_bytes());
        content_bytes + content_bytes / 64 + FRAMING_BYTES
    }

    /// Checks the limits, naming the options that set each field.
    pub fn validate(&self) -> Result<(), Error> {
        let refuse = |message: String| Err(Error::Options(message));
        if !(STAMP_BYTES as u64..=MAX_RECORD_BYTES).contains(&self.value_bytes) {
            return refuse(format!(
                "--record-size must be from {STAMP_BYTES} B, which the audit's stamp takes, to {}",
                size(MAX_RECORD_BYTES)
            ));
        }
        if !(1..=MAX_BATCH_BYTES).contains(&self.batch_bytes) {
            let most = size(MAX_BATCH_BYTES);
            return refuse(format!("--batch-size must be from 1 B to {most}"));
        }
        if self.linger > MAX_LINGER {
            let most = span(MAX_LINGER.as_secs_f64());
            return refuse(format!("--linger must be at most {most}"));
        }
        if self.consumers > self.partitions {
            return refuse(format!(
                "--consumers {} is more than --partitions {}\n  each partition is read by one consumer",
                self.consumers, self.partitions
            ));
        }
        if self.group.is_some() && self.consumers == 0 {
            return refuse("--group needs at least one of --consumers".into());
        }
        let clients = u64::from(self.producers.max(self.consumers));
        if clients * u64::from(self.partitions) > MAX_CLIENTS_TIMES_PARTITIONS {
            return refuse(format!(
                "--partitions times --producers or --consumers may be at most {}",
                count(MAX_CLIENTS_TIMES_PARTITIONS)
            ));
        }
        if (self.records_per_second).is_some_and(|rate| !RATES.contains(&rate)) {
            return refuse(format!(
                "--rate must come to between {} and {} records a second",
                RATES.start(),
                count(*RATES.end() as u64)
            ));
        }
        if self.duration < Duration::from_millis(1) {
            return refuse("--duration must be at least 1ms".into());
        }
        let least = self.largest_batch_bytes();
        for (option, bytes) in [
            ("--buffer-size", Some(self.buffer_bytes)),
            ("--max-backlog", self.max_backlog_bytes),
        ] {
            if bytes.is_some_and(|bytes| bytes < least) {
                let least = size(least);
                return refuse(format!(
                    "{option} must be at least {least}, to hold one batch of these records"
                ));
            }
        }
        Ok(())
    }

    /// The settings to create the topic with: those asked for, over those the run needs.
    pub fn all_topic_settings(&self) -> BTreeMap<String, String> {
        // A cluster that compacts by default would drop records and refuse to be trimmed.
        let mut settings = BTreeMap::from([("cleanup.policy".into(), "delete".into())]);
        let batch_bytes = self.largest_batch_bytes();
        if batch_bytes > MIB {
            settings.insert("max.message.bytes".into(), batch_bytes.to_string());
        }
        // Trimming frees whole segments, so each partition keeps up to one that is trimmed.
        if let Some(backlog_bytes) = self.max_backlog_bytes {
            let share = backlog_bytes / u64::from(self.partitions);
            let segment_bytes = share.clamp(MIB, GIB).max(batch_bytes);
            settings.insert("segment.bytes".into(), segment_bytes.to_string());
        }
        settings.extend(self.topic_settings.clone());
        settings
    }
}

mod seconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(value: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(value.as_secs_f64())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use crate::options::tests::workload;

    #[test]
    fn segments_are_sized_so_that_trimming_frees_the_disk() {
        let settings = workload("--partitions 4 --max-backlog 64MiB").all_topic_settings();
        assert_eq!(settings["segment.bytes"], "16777216");
        assert!(!settings.contains_key("max.message.bytes"));
    }

    #[test]
    fn the_topic_is_made_to_take_large_records() {
        let settings = workload("--record-size 5MB").all_topic_settings();
        assert!(settings["max.message.bytes"].parse::<u64>().unwrap() > 5_000_000);
    }

    #[test]
    fn a_setting_that_was_asked_for_wins() {
        let settings = workload("--topic-set segment.bytes=2000000").all_topic_settings();
        assert_eq!(settings["segment.bytes"], "2000000");
    }
}

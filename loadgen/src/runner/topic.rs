//! The run's own topic. A [`Topic`] comes only from creating one, and nothing else here trims or
//! deletes, so a topic that the run did not create is never touched.

use ringwake::client::{Admin, ErrorKind, NewTopic, OffsetQuery};

use crate::error::Error;
use crate::workload::Workload;

/// Apache Kafka's controller writes at most 10,000 records for a request, and a partition is one.
const PARTITIONS_AT_ONCE: i32 = 8000;

pub struct Topic {
    admin: Admin,
    name: String,
    partitions: i32,
}

impl Topic {
    /// It has all its partitions only after [`Self::complete`].
    pub async fn create(admin: Admin, name: String, workload: &Workload) -> Result<Self, Error> {
        let partitions = workload.partitions as i32;
        let mut topic = NewTopic::new(name.as_str()).partitions(partitions.min(PARTITIONS_AT_ONCE));
        if let Some(factor) = workload.replication_factor {
            topic = topic.replication_factor(factor as i16);
        }
        for (setting, value) in workload.all_topic_settings() {
            topic = topic.config(setting, value);
        }
        match admin.create_topic(topic).await {
            Ok(()) => Ok(Self {
                admin,
                name,
                partitions,
            }),
            Err(error) if error.kind() == ErrorKind::TopicExists => Err(Error::TopicExists(name)),
            Err(error) if error.kind() == ErrorKind::InvalidArgument => {
                Err(Error::Options(format!("the broker refuses {error}")))
            }
            Err(error) => Err(Error::client("create the topic")(error)),
        }
    }

    /// Adds the remaining partitions, and returns once every leader answers.
    pub async fn complete(&self) -> Result<(), Error> {
        let mut count = PARTITIONS_AT_ONCE;
        while count < self.partitions {
            count = self.partitions.min(count + PARTITIONS_AT_ONCE);
            let grown = self.admin.grow_topic(&self.name, count).await;
            grown.map_err(Error::client("add partitions to the topic"))?;
        }
        self.end_offsets().await.map(drop)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub async fn replication_factor(&self) -> Result<usize, Error> {
        let described = self.admin.describe_topic(&self.name).await;
        let topic = described.map_err(Error::client("describe the topic"))?;
        let first = topic.partitions.first();
        Ok(first.map_or(0, |partition| partition.replicas.len()))
    }

    pub async fn fewest_in_sync_replicas(&self) -> Result<Option<usize>, Error> {
        let described = self.admin.describe_topic(&self.name).await;
        let topic = described.map_err(Error::client("describe the topic"))?;
        let partitions = topic.partitions.iter();
        Ok(partitions
            .map(|partition| partition.in_sync_replicas.len())
            .min())
    }

    /// The high watermarks, by partition.
    pub async fn end_offsets(&self) -> Result<Vec<i64>, Error> {
        self.first_end_offsets(self.partitions).await
    }

    /// Likewise, of at most `count` partitions.
    pub async fn first_end_offsets(&self, count: i32) -> Result<Vec<i64>, Error> {
        let listed = (self.admin)
            .list_offsets(
                &self.name,
                0..self.partitions.min(count),
                OffsetQuery::Latest,
            )
            .await
            .map_err(Error::client("find the end of the topic"))?;
        Ok(listed.iter().map(|end| end.offset.unwrap_or(0)).collect())
    }

    /// Deletes the records below an offset in each of some partitions.
    pub async fn trim(&self, before: Vec<(i32, i64)>) -> Result<(), Error> {
        match self.admin.delete_records(&self.name, before).await {
            Ok(_) => Ok(()),
            Err(error) if error.is_retriable() => Err(Error::client("trim the topic")(error)),
            Err(error) => Err(Error::TrimRefused(error)),
        }
    }

    pub async fn remove(&self) -> Result<(), Error> {
        match self.admin.delete_topic(&self.name).await {
            Err(error) if error.kind() != ErrorKind::UnknownTopic => {
                Err(Error::client("delete the topic")(error))
            }
            _ => Ok(()),
        }
    }
}

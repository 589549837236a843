//! The REST proxy, called as curl would call it.

mod access;
mod consuming;
mod limits;
mod producing;

use std::net::Ipv4Addr;
use std::time::Duration;

use ringwake::client::{Client, NewTopic};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::http::{Caller, Reply};
use crate::harness::{Broker, until};

const V2: &str = "application/vnd.kafka.v2+json";
const JSON: &str = "application/vnd.kafka.json.v2+json";
const BINARY: &str = "application/vnd.kafka.binary.v2+json";
const BRISK_GROUPS: [&str; 2] = [
    "--set=group.initial.rebalance.delay.ms=0",
    "--set=offsets.topic.num.partitions=1",
];

/// A caller that knows the proxy's routes.
type Rest = Caller;

impl Rest {
    async fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, V2, &body.to_string()).await
    }

    async fn produce(&self, topic: &str, records: Value) -> Reply {
        let body = json!({ "records": records }).to_string();
        (self.send("POST", &format!("/topics/{topic}"), JSON, &body)).await
    }

    /// Writes each number as a value to one partition.
    async fn produce_numbers(&self, topic: &str, partition: i32, numbers: std::ops::Range<i64>) {
        let records = numbers.map(|it| json!({ "value": it, "partition": partition }));
        let reply = self.produce(topic, records.collect()).await.ok();
        let outcomes = reply["offsets"].as_array().unwrap();
        assert!(outcomes.iter().all(|it| it["offset"].is_i64()), "{reply}");
    }

    /// Makes an instance, for JSON from the start unless `settings` say otherwise.
    async fn instance(&self, group: &str, mut settings: Value) -> Self {
        for (name, value) in [("format", "json"), ("auto.offset.reset", "earliest")] {
            let settings = settings.as_object_mut().unwrap();
            settings.entry(name).or_insert(value.into());
        }
        let made = self.post(&format!("/consumers/{group}"), settings).await;
        let (made, origin) = (made.ok(), format!("http://{}", self.address));
        let base = made["base_uri"].as_str().unwrap().strip_prefix(&origin);
        Self {
            base: base.unwrap().into(),
            ..self.clone()
        }
    }

    async fn subscribe(&self, topic: &str) {
        let topics = json!({ "topics": [topic] });
        self.post("/subscription", topics).await.done();
    }

    /// The values of one read that waits for records.
    async fn read(&self, query: &str) -> Vec<Value> {
        let records = self.get(&format!("/records?timeout=30000{query}")).await;
        let records = records.ok();
        let records = records.as_array().unwrap().iter();
        records.map(|record| record["value"].clone()).collect()
    }

    /// The group's commits, in order of partition.
    async fn committed(&self) -> Vec<Value> {
        let reply = self.get("/offsets").await.ok();
        let offsets = reply["offsets"].as_array().unwrap().iter();
        offsets.map(|it| it["offset"].clone()).collect()
    }
}

impl Reply {
    #[track_caller]
    fn done(&self) {
        assert_eq!((self.status, &*self.text), (204, ""));
    }

    #[track_caller]
    fn refused(&self, code: u16, cause: &str) {
        let (status, error) = (if code > 999 { code / 100 } else { code }, self.json());
        assert_eq!(error["error_code"], code, "{self:?}");
        assert_eq!(self.status, status, "{self:?}");
        let message = error["message"].as_str().unwrap();
        assert!(message.contains(cause), "{self:?}");
    }
}

async fn create_topic(client: &Client, name: &str, partitions: i32) {
    let topic = NewTopic::new(name).partitions(partitions);
    client.admin().create_topic(topic).await.unwrap();
}

fn partitions(topic: &str, indexes: &[i32]) -> Value {
    let each = |index| json!({ "topic": topic, "partition": index });
    json!({ "partitions": indexes.iter().map(each).collect::<Value>() })
}

fn offset(topic: &str, partition: i32, offset: i64) -> Value {
    json!({ "offsets": [{ "topic": topic, "partition": partition, "offset": offset }] })
}

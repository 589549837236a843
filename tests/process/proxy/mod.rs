//! The REST proxy, called as curl would call it.

mod access;
mod consuming;
mod limits;
mod producing;

use std::net::Ipv4Addr;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ringwake::client::{Client, NewTopic};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::harness::{Broker, PATIENCE};

const V2: &str = "application/vnd.kafka.v2+json";
const JSON: &str = "application/vnd.kafka.json.v2+json";
const BINARY: &str = "application/vnd.kafka.binary.v2+json";
const BRISK_GROUPS: [&str; 2] = [
    "--set=group.initial.rebalance.delay.ms=0",
    "--set=offsets.topic.num.partitions=1",
];

/// One caller of one node.
#[derive(Clone)]
struct Rest {
    address: String,
    source: Ipv4Addr,
    /// Lines that go with every request.
    headers: String,
    /// What paths are relative to.
    base: String,
}

#[derive(Debug)]
struct Reply {
    status: u16,
    content_type: String,
    text: String,
}

impl Rest {
    fn of(broker: &Broker) -> Self {
        Self {
            address: broker.http_address(),
            source: Ipv4Addr::LOCALHOST,
            headers: String::new(),
            base: String::new(),
        }
    }

    fn with(&self, header: &str) -> Self {
        let headers = format!("{}{header}\r\n", self.headers);
        Self {
            headers,
            ..self.clone()
        }
    }

    fn login(&self, user: &str, password: &str) -> Self {
        let credentials = STANDARD.encode(format!("{user}:{password}"));
        self.with(&format!("Authorization: Basic {credentials}"))
    }

    /// Sends a request's head, with `headers` as its last lines.
    async fn begin(&self, method: &str, path: &str, headers: &str) -> TcpStream {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((self.source, 0).into()).unwrap();
        let mut socket = socket.connect(self.address.parse().unwrap()).await.unwrap();
        let head = format!(
            "{method} {}{path} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n{}{headers}\r\n",
            self.base, self.address, self.headers
        );
        socket.write_all(head.as_bytes()).await.unwrap();
        socket
    }

    async fn send(&self, method: &str, path: &str, content_type: &str, body: &str) -> Reply {
        let length = body.len();
        let headers = format!("Content-Type: {content_type}\r\nContent-Length: {length}\r\n");
        let mut socket = self.begin(method, path, &headers).await;
        // A refusal may come before the body has been taken.
        socket.write_all(body.as_bytes()).await.ok();
        Reply::read(socket).await
    }

    async fn ask(&self, method: &str, path: &str) -> Reply {
        Reply::read(self.begin(method, path, "").await).await
    }

    async fn get(&self, path: &str) -> Reply {
        self.ask("GET", path).await
    }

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
    async fn read(mut socket: TcpStream) -> Self {
        let mut bytes = Vec::new();
        let reading = tokio::time::timeout(PATIENCE, socket.read_to_end(&mut bytes));
        // Likewise, a reset may follow the refusal.
        reading.await.expect("a reply").ok();
        let whole = String::from_utf8(bytes).unwrap();
        let (head, text) = whole.split_once("\r\n\r\n").expect("a reply");
        let content_type = head
            .lines()
            .find_map(|it| it.strip_prefix("content-type: "));
        Self {
            status: head[9..12].parse().unwrap(),
            content_type: content_type.unwrap_or_default().into(),
            text: text.into(),
        }
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        self.json()
    }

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

async fn until(mut is_so: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !is_so().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    (tokio::time::timeout(PATIENCE, waiting).await).expect("it to happen soon");
}

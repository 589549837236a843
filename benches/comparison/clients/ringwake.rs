//! Produces or consumes 100-byte records with Ringwake's client, and does nothing else, so that
//! the process's CPU time is the client's. `librdkafka.c` does the same with the same settings.

use std::error::Error;
use std::time::Duration;

use ringwake::client::{Acks, Client, Position, Record};

const USAGE: &str = "usage: client-cost produce|consume HOST:PORT TOPIC PARTITIONS RECORDS";
const VALUE: [u8; 100] = [b'v'; 100];

type Result = std::result::Result<(), Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, role, bootstrap, topic, partitions, records] = &arguments[..] else {
        return Err(USAGE.into());
    };
    let client = Client::connect(bootstrap).await?;
    match role.as_str() {
        "produce" => produce(&client, topic, partitions.parse()?, records.parse()?).await,
        "consume" => consume(&client, topic, partitions.parse()?, records.parse()?).await,
        _ => Err(USAGE.into()),
    }
}

async fn produce(client: &Client, topic: &str, partitions: i32, records: usize) -> Result {
    let producer = (client.producer().acks(Acks::All).idempotence(true))
        .linger(Duration::from_millis(5))
        .batch_bytes(256 << 10)
        .buffer_bytes(64 << 20)
        .build()?;
    for partition in (0..partitions).cycle().take(records) {
        let record = Record::new(topic).partition(partition).value(&VALUE);
        producer.send(record).await?;
    }
    Ok(producer.close().await?)
}

async fn consume(client: &Client, topic: &str, partitions: i32, records: usize) -> Result {
    let mut consumer = (client.consumer().verify_checksums(true))
        .fetch_bytes(16 << 20)
        .partition_fetch_bytes(1 << 20)
        .prefetch_bytes(32 << 20)
        .build()?;
    (consumer.assign(topic, 0..partitions, Position::Earliest)).await?;
    let mut received = Vec::new();
    let mut count = 0;
    while count < records {
        count += consumer.recv_many(&mut received, 1024).await?;
        for record in received.drain(..) {
            if record.value().map(<[u8]>::len) != Some(VALUE.len()) {
                return Err("a record has the wrong length".into());
            }
        }
    }
    Ok(())
}

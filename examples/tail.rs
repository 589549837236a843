//! Prints a topic's last ten records from each partition, and then follows it.
//!
//! `cargo run --example tail -- 127.0.0.1:9092 lines`

use std::error::Error;

use futures_util::TryStreamExt;
use ringwake::client::{Client, OffsetQuery, Position};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, bootstrap, topic] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: tail HOST:PORT TOPIC".into());
    };
    let client = Client::connect(bootstrap).await?;
    let admin = client.admin();
    let partitions = 0..admin.describe_topic(topic).await?.partitions.len() as i32;

    let mut consumer = client.consumer().build()?;
    for end in admin
        .list_offsets(topic, partitions, OffsetQuery::Latest)
        .await?
    {
        // An offset before the partition's start is reset to that start.
        let from = Position::Offset((end.offset.unwrap_or(0) - 10).max(0));
        consumer.assign(topic, [end.partition], from).await?;
    }
    while let Some(record) = consumer.try_next().await? {
        let value = String::from_utf8_lossy(record.value().unwrap_or_default());
        println!("{}:{} {value:?}", record.partition(), record.offset());
    }
    Ok(())
}

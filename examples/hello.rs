//! Sends a record and reads it back. Start a broker first: `cargo run --release -- start`.

use ringwake::client::{Client, Position, Record, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let client = Client::connect("127.0.0.1:9092").await?;
    let producer = client.producer().build()?;
    let delivery = producer.send(Record::new("hello").value("world")).await?;
    println!("written: {:?}", delivery.await?);

    let mut consumer = client.consumer().build()?;
    consumer.assign_topic("hello", Position::Earliest).await?;
    println!("read: {:?}", consumer.recv().await?);
    producer.close().await
}

//! Writes each line of standard input to a topic, compressed and without waiting for each.
//!
//! `cargo run --example produce_lines -- 127.0.0.1:9092 lines < README.md`

use std::error::Error;

use ringwake::client::{Client, Compression, Record};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, bootstrap, topic] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: produce_lines HOST:PORT TOPIC".into());
    };
    let client = Client::connect(bootstrap).await?;
    let producer = client.producer().compression(Compression::Zstd).build()?;

    // A batch succeeds or fails as one, so its first record speaks for the rest.
    let mut batches = Vec::new();
    for line in std::io::stdin().lines() {
        let delivery = producer.send(Record::new(topic).value(&line?)).await?;
        if delivery.index_in_batch() == 0 {
            batches.push(delivery);
        }
    }
    producer.close().await?;
    for batch in batches {
        batch.await?;
    }
    Ok(())
}

//! Reads what `group_producer` writes, as a member of a group, until Enter is pressed.
//!
//! `cargo run --example group_consumer -- 127.0.0.1:9092 orders billing`
//!
//! Start a second one, and the two share the partitions. Stop one, and the other takes over. Stop
//! both and start one, and it resumes with the first record that neither had printed.

use std::error::Error;

use ringwake::client::{Client, ErrorKind};
use tokio::sync::oneshot;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, bootstrap, topic, group] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: group_consumer HOST:PORT TOPIC GROUP".into());
    };
    let client = Client::connect(bootstrap).await?;
    let mut consumer = (client.consumer().group(group))
        .on_rebalance(async |change| println!("{change:?}"))
        .build()?;
    consumer.subscribe([topic])?;
    println!("joining {group}; press Enter to stop");

    let (pressed, mut enter) = oneshot::channel();
    std::thread::spawn(|| pressed.send(std::io::stdin().lines().next()));
    loop {
        let received = tokio::select! {
            _ = &mut enter => break,
            received = consumer.recv() => received,
        };
        match received {
            Ok(record) => {
                let value = String::from_utf8_lossy(record.value().unwrap_or_default());
                println!("{}:{} {value}", record.partition(), record.offset());
            }
            Err(error) if error.is_retriable() || error.kind() == ErrorKind::PartitionsLost => {
                eprintln!("{error}");
            }
            Err(error) => return Err(error.into()),
        }
    }
    // Without this, the last record would count as unfinished and be read again.
    consumer.mark_done();
    Ok(consumer.close().await?)
}

//! Works on each partition in a task of its own, and on up to eight of its records at once, until
//! Enter is pressed. Records finish out of order, and none is committed before it is done.
//!
//! `cargo run --example group_workers -- 127.0.0.1:9092 orders shipping`

use std::error::Error;
use std::time::Duration;

use ringwake::client::{Client, ErrorKind, PartitionStream, PendingRecord};
use tokio::sync::oneshot;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, bootstrap, topic, group] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: group_workers HOST:PORT TOPIC GROUP".into());
    };
    let client = Client::connect(bootstrap).await?;
    let mut consumer = client.consumer().group(group).max_unfinished(8).build()?;
    consumer.subscribe([topic])?;
    println!("joining {group}; press Enter to stop");

    let (stop, mut stopped) = oneshot::channel();
    std::thread::spawn(|| stop.send(std::io::stdin().lines().next()));
    loop {
        tokio::select! {
            stream = consumer.next_partition() => match stream {
                Ok(stream) => drop(tokio::spawn(work_on(stream))),
                Err(error) if error.is_retriable() || error.kind() == ErrorKind::PartitionsLost => {
                    eprintln!("{error}");
                }
                Err(error) => return Err(error.into()),
            },
            _ = &mut stopped => break,
        }
    }
    // Ends the streams, waits for the records being worked on, and commits.
    Ok(consumer.close().await?)
}

async fn work_on(mut stream: PartitionStream) {
    println!("working on {}", stream.partition());
    while let Some(received) = stream.recv().await {
        match received {
            Ok(record) => drop(tokio::spawn(ship(record))),
            Err(error) => eprintln!("{error}"),
        }
    }
    println!("giving up {}", stream.partition());
}

async fn ship(record: PendingRecord) {
    let effort = Duration::from_millis(100 + 200 * (record.offset() as u64 % 3));
    tokio::time::sleep(effort).await;
    println!("{}:{} shipped", record.partition(), record.offset());
    record.done();
}

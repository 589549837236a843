//! Writes ten numbered records a second to a topic of four partitions, until Enter is pressed.
//!
//! `cargo run --example group_producer -- 127.0.0.1:9092 orders`

use std::error::Error;
use std::time::Duration;

use ringwake::client::{Client, ErrorKind, NewTopic, Record};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, bootstrap, topic] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: group_producer HOST:PORT TOPIC".into());
    };
    let client = Client::connect(bootstrap).await?;
    match client
        .admin()
        .create_topic(NewTopic::new(topic).partitions(4))
        .await
    {
        Err(error) if error.kind() != ErrorKind::TopicExists => return Err(error.into()),
        _ => println!("writing to {topic}; press Enter to stop"),
    }

    let producer = client.producer().build()?;
    let enter = std::thread::spawn(|| std::io::stdin().lines().next());
    let mut written = 0;
    while !enter.is_finished() {
        let (key, value) = (
            format!("customer-{}", written % 20),
            format!("order {written}"),
        );
        let delivery = producer
            .send(Record::new(topic).key(&key).value(&value))
            .await?;
        delivery.await?;
        written += 1;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    println!("wrote {written} records");
    Ok(producer.close().await?)
}

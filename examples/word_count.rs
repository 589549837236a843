//! Counts the words in one topic into another, exactly once.
//!
//! `cargo run --example word_count -- 127.0.0.1:9092 lines counts`
//!
//! Feed it with `produce_lines`. Kill it at any moment and start it again: the last record of each
//! word in the second topic is that word's true count. The counts and the input offsets that they
//! cover are committed together, so the counts topic is all the state there is.

use std::collections::HashMap;
use std::error::Error;

use ringwake::client::{
    self, Client, Consumer, ErrorKind, NewTopic, Position, Record, Remedy, TransactionalProducer,
};

const LINES_PER_TRANSACTION: usize = 1000;

type Counts = HashMap<String, u64>;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, bootstrap, input, output] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: word_count HOST:PORT LINES_TOPIC COUNTS_TOPIC".into());
    };
    let client = Client::connect(bootstrap).await?;
    let compacted = NewTopic::new(output).config("cleanup.policy", "compact");
    for topic in [NewTopic::new(input), compacted] {
        match client.admin().create_topic(topic).await {
            Err(error) if error.kind() != ErrorKind::TopicExists => return Err(error.into()),
            _ => {}
        }
    }

    // This comes first: it stops any earlier instance from changing what is read below.
    let name = format!("word-count-{output}");
    let mut producer = client.producer().transactional(&name).start().await?;
    let mut counts = load_counts(&client, output).await?;
    println!("starting from {} words", counts.values().sum::<u64>());

    let builder = client.consumer().group(&name).auto_commit(None);
    let mut consumer = builder.read_committed(true).build()?;
    consumer.assign_topic(input, Position::Committed).await?;
    loop {
        match count_some(&mut consumer, &mut producer, &counts, output).await {
            Ok(changed) => {
                counts.extend(changed);
                let (words, distinct) = (counts.values().sum::<u64>(), counts.len());
                println!("{words} words, {distinct} distinct");
            }
            Err(error) if error.remedy() == Remedy::GiveUp => return Err(error.into()),
            // The consumer has gone back to the first line that was not counted.
            Err(error) => eprintln!("{error}"),
        }
    }
}

async fn load_counts(client: &Client, topic: &str) -> client::Result<Counts> {
    let mut consumer = client.consumer().read_committed(true).build()?;
    consumer.assign_topic(topic, Position::Earliest).await?;
    let mut counts = Counts::new();
    let loading = consumer.catch_up(|record| {
        if let Ok(count) = text(record.value()).parse() {
            counts.insert(text(record.key()), count);
        }
    });
    loading.await?;
    Ok(counts)
}

/// One transaction. Returns the counts that it changed.
async fn count_some(
    consumer: &mut Consumer,
    producer: &mut TransactionalProducer,
    counts: &Counts,
    output: &str,
) -> client::Result<Counts> {
    let mut lines = Vec::new();
    (consumer.recv_many(&mut lines, LINES_PER_TRANSACTION)).await?;
    let transaction = producer.begin_with(consumer).await?;

    let mut changed = Counts::new();
    for line in lines.iter().map(|it| text(it.value()).to_lowercase()) {
        let words = line.split(|letter: char| !letter.is_alphanumeric());
        for word in words.filter(|word| !word.is_empty()) {
            let before = counts.get(word).copied().unwrap_or(0);
            *changed.entry(word.into()).or_insert(before) += 1;
        }
    }
    for (word, count) in &changed {
        let count = count.to_string();
        let record = Record::new(output).key(word).value(&count);
        transaction.send(record).await?;
    }
    match transaction.commit().await {
        // The counts in memory must follow the outcome, so wait until that is known.
        Err(error) if error.may_have_been_written() => loop {
            match producer.last_committed().await {
                Err(error) if error.is_retriable() => eprintln!("{error}"),
                Ok(false) => return Err(error),
                outcome => return outcome.map(|_| changed),
            }
        },
        outcome => outcome.map(|()| changed),
    }
}

fn text(bytes: Option<&[u8]>) -> String {
    String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
}

//! `ringwake produce`: records from standard input.
//!
//! It succeeds only if every record was acknowledged. It stops at the first line or batch that
//! fails, sees what was sent before it through, and says how many records were written.

mod flags;
mod input;
mod json;

use std::io::{self, IsTerminal};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::SetOnce;
use tokio::time::timeout;

pub(super) use self::flags::Flags;
use self::input::Entry;
use super::command::{CommandError, stop_signal};
use super::output::{counted, remark, say};
use crate::client::{self, Acks, BatchReport, Client, ErrorKind, Producer, Record};

const MAX_BATCH_BYTES: usize = 256 << 10;
const MIN_BUFFER_BYTES: usize = 64 << 20;
const SILENT_WAIT: Duration = Duration::from_secs(3);

/// The outcomes of the batches so far.
#[derive(Default)]
struct Tally {
    written: AtomicUsize,
    first_failure: SetOnce<client::Error>,
}

impl Tally {
    fn count(&self, batch: &BatchReport<'_>) {
        match batch.result {
            Ok(_) => drop(self.written.fetch_add(batch.record_count, Relaxed)),
            Err(error) => drop(self.first_failure.set(error.clone())),
        }
    }
}

pub(super) async fn run(flags: Flags) -> Result<(), CommandError> {
    let tally = Arc::new(Tally::default());
    let producer = start_producer(&flags.connection.client().await?, &flags, tally.clone())?;
    if let Some(topic) = &flags.topic {
        // Before anything is typed.
        producer.partition_count(topic).await?;
    }
    if io::stdin().is_terminal() {
        remark("reading records from the terminal; Ctrl-D ends");
    }
    let (mut sent, mut stop) = (0, pin!(stop_signal()));
    let ending = tokio::select! {
        ending = send_all(&producer, &flags, &mut sent) => Some(ending),
        _ = tally.first_failure.wait() => Some(Ok(())),
        () = &mut stop => None,
    };
    let closed = tokio::select! {
        closed = close(producer) => Some(closed),
        () = stop, if ending.is_some() => None,
    };
    let written = tally.written.load(Relaxed);
    let verb = if flags.acks == Acks::None {
        "sent"
    } else {
        "wrote"
    };
    let done = format!("{verb} {}", counted(written, "record"));
    let Some(closed) = closed else {
        let text = format!("{done} of {sent}; the rest may or may not be written");
        return Err(CommandError::Interrupted(text));
    };
    if let Some(error) = tally.first_failure.get().cloned().or(closed.err()) {
        let cause = explain(error);
        let text = format!("{cause}\n  {done} of the first {sent}, and read no further");
        return Err(CommandError::Failed(text));
    }
    match ending {
        Some(Ok(())) => Ok(say(done)?),
        Some(Err(cause)) => Err(CommandError::Failed(format!("{cause}\n  {done} before it"))),
        None => Err(CommandError::Interrupted(done)),
    }
}

fn start_producer(client: &Client, flags: &Flags, tally: Arc<Tally>) -> client::Result<Producer> {
    let builder = client.producer().acks(flags.acks);
    // Without idempotence, a retry could overtake a later request.
    let builder = match flags.acks {
        Acks::Leader => builder.max_in_flight(1),
        _ => builder,
    };
    builder
        .compression(flags.compression)
        .max_request_bytes(flags.max_message_bytes)
        .batch_bytes(flags.max_message_bytes.min(MAX_BATCH_BYTES))
        .buffer_bytes(flags.max_message_bytes.max(MIN_BUFFER_BYTES))
        .on_batch(move |batch| tally.count(batch))
        .build()
}

/// Against a cluster that takes no writes this lasts minutes, so it says why it waits.
async fn close(producer: Producer) -> client::Result<()> {
    let mut closing = pin!(producer.close());
    if let Ok(closed) = timeout(SILENT_WAIT, &mut closing).await {
        return closed;
    }
    remark("waiting for the cluster to acknowledge the last records; Ctrl-C gives up on them");
    closing.await
}

/// An error names the line that was not sent.
async fn send_all(producer: &Producer, flags: &Flags, sent: &mut usize) -> Result<(), String> {
    let syntax = flags.syntax();
    let unit = syntax.unit();
    let entries = input::read_in_background(syntax);
    let mut entries = entries.map_err(|error| format!("cannot read the input: {error}"))?;
    while let Some(some) = entries.recv().await {
        for (number, entry) in some {
            let blame = |cause| format!("{unit} {number}: {cause}");
            let entry = entry.map_err(blame)?;
            let record = to_record(&entry, flags).map_err(|cause| blame(cause.into()))?;
            (producer.send(record).await).map_err(|error| blame(explain(error)))?;
            *sent += 1;
        }
    }
    Ok(())
}

fn to_record<'a>(entry: &'a Entry, flags: &'a Flags) -> Result<Record<'a>, &'static str> {
    const NO_TOPIC: &str = "it has no \"topic\"\n  name the topic: ringwake produce TOPIC --json";
    const NO_PARTITION: &str = "it has no \"partition\"\n  add one, or leave --keep-partitions out";
    let topic = flags.topic.as_ref().or(entry.topic.as_ref());
    let mut record = Record::new(topic.ok_or(NO_TOPIC)?);
    if flags.keep_partitions {
        record = record.partition(entry.partition.ok_or(NO_PARTITION)?);
    } else if let Some(partition) = flags.partition {
        record = record.partition(partition);
    }
    if let Some(millis) = entry.timestamp {
        record = record.timestamp(millis);
    }
    if let Some(key) = (entry.key.as_deref()).or(flags.key.as_deref().map(str::as_bytes)) {
        record = record.key(key);
    }
    if let Some(value) = &entry.value
        && !(flags.tombstone && value.is_empty())
    {
        record = record.value(value);
    }
    for header in entry.headers.iter().chain(&flags.headers) {
        record = match &header.value {
            Some(value) => record.header(&header.name, value),
            None => record.null_header(&header.name),
        };
    }
    Ok(record)
}

fn explain(error: client::Error) -> String {
    match (error.kind(), error.broker_code()) {
        (ErrorKind::RecordTooLarge, None) => format!("{error}\n  raise --max-message-bytes"),
        (ErrorKind::RecordTooLarge, Some(_)) => format!(
            "{error}\n  raise the topic's max.message.bytes, or give its value to \
             --max-message-bytes for smaller batches"
        ),
        _ => CommandError::from(error).to_string(),
    }
}

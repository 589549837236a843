//! Carries out scans with one consumer, which is in no group and commits nothing.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use futures_util::StreamExt;

use super::excerpt::Excerpt;
use super::scan::{Harvest, Scan};
use crate::client::{Client, ConsumedRecord, Consumer, ErrorKind, Position, Result};
use crate::http::console::gaps::Gaps;

/// Each holds up to a page of excerpts.
const MAX_OPEN_SCANS: usize = 8;
const PARTITION_FETCH_BYTES: usize = 128 << 10;
const PREFETCH_BYTES: usize = 1 << 20;
/// A fetch that waits at the end of one partition holds up the next partition.
const MAX_WAIT: Duration = Duration::from_millis(1);

pub struct Reader<'a> {
    consumer: Consumer,
    topic: &'a str,
    bytes_per_record: usize,
    open: BTreeMap<i32, Scan>,
}

enum Event {
    Record(ConsumedRecord),
    StretchOver(i32),
}

impl<'a> Reader<'a> {
    pub fn new(
        client: &Client,
        topic: &'a str,
        committed_only: bool,
        bytes_per_record: usize,
    ) -> Result<Self> {
        let consumer = (client.consumer())
            .read_committed(committed_only)
            .max_wait(MAX_WAIT)
            .partition_fetch_bytes(PARTITION_FETCH_BYTES)
            .fetch_bytes(PREFETCH_BYTES)
            .prefetch_bytes(PREFETCH_BYTES)
            .build()?;
        Ok(Self {
            consumer,
            topic,
            bytes_per_record,
            open: BTreeMap::new(),
        })
    }

    /// If this is cancelled, `harvest` has the scans that were finished.
    pub async fn read(
        &mut self,
        mut waiting: Vec<Scan>,
        harvest: &mut Harvest,
        gaps: &Gaps,
    ) -> Result<()> {
        loop {
            while self.open.len() < MAX_OPEN_SCANS
                && let Some(scan) = waiting.pop()
            {
                let from = Position::Offset(scan.start());
                self.consumer
                    .assign(self.topic, [scan.partition], from)
                    .await?;
                self.open.insert(scan.partition, scan);
            }
            if self.open.is_empty() {
                return Ok(());
            }
            let (partition, is_damaged) = match self.next_event().await {
                Ok(Event::Record(record)) if self.keep(&record) => continue,
                Ok(Event::Record(record)) => (record.partition(), false),
                Ok(Event::StretchOver(partition)) => (partition, false),
                Err(error) => match error.partition() {
                    Some(partition) if error.kind() != ErrorKind::NotAuthorized => {
                        gaps.note_error("every partition", &error);
                        (partition, true)
                    }
                    _ => return Err(error),
                },
            };
            self.consumer.unassign(self.topic, partition);
            if let Some(mut scan) = self.open.remove(&partition) {
                match scan.advance() && !is_damaged {
                    true => waiting.push(scan),
                    false => harvest.add(scan),
                }
            }
        }
    }

    /// Hands a record to its scan, and says whether that wants the next one too.
    fn keep(&mut self, record: &ConsumedRecord) -> bool {
        self.open.get_mut(&record.partition()).is_some_and(|scan| {
            scan.handle_record(Excerpt::new(record, self.bytes_per_record));
            !scan.is_stretch_over(record.offset() + 1)
        })
    }

    /// A stretch may end in offsets that hold no record, which shows only in the position.
    async fn next_event(&mut self) -> Result<Event> {
        poll_fn(|context| {
            if let Poll::Ready(Some(received)) = self.consumer.poll_next_unpin(context) {
                return Poll::Ready(received.map(Event::Record));
            }
            let over = self.open.values().find(|scan| {
                let position = self.consumer.position(self.topic, scan.partition);
                position.is_some_and(|position| scan.is_stretch_over(position))
            });
            over.map_or(Poll::Pending, |scan| {
                Poll::Ready(Ok(Event::StretchOver(scan.partition)))
            })
        })
        .await
    }
}

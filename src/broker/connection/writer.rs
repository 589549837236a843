//! Writes a connection's replies in order, several to a system call when they are ready together.

use std::io::IoSlice;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::stall::StallWatch;
use super::{Connection, Hangup, Pending};
use crate::broker::shard::Shard;
use crate::runtime;

/// Once this much is ready, it is written without looking for more.
const MAX_GATHERED_BYTES: usize = 64 << 10;
/// A batch in a reply keeps its whole Produce request alive, which nobody pays for once the cache
/// has let go. So what a slow reader has not taken after this long is copied.
const MAX_SHARING_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Gathered {
    chunks: Vec<Bytes>,
    bytes: usize,
    requests: usize,
    hangup: Option<Hangup>,
}

impl Connection {
    pub(super) async fn write_replies(&self, shard: &Shard) {
        let mut head = None;
        let mut is_open = true;
        while self.is_reading.get() || self.in_flight.get() > 0 {
            let mut gathered = self.gather(&mut head).await;
            // After a hangup, requests still run to their end: the memory they hold is in use.
            if is_open {
                self.activity.is_writing.set(true);
                let written = self
                    .write(shard, std::mem::take(&mut gathered.chunks))
                    .await;
                self.activity.is_writing.set(false);
                if let Some(hangup) = written.err().or(gathered.hangup) {
                    hangup.report(shard, &self.stream);
                    self.stop_reading();
                    self.stream.shutdown();
                    is_open = false;
                }
            }
            self.in_flight.set(self.in_flight.get() - gathered.requests);
            self.changed.notify();
        }
    }

    /// Waits for the next reply, and takes those behind it that are ready too.
    async fn gather(&self, head: &mut Option<Pending>) -> Gathered {
        let has_work = || !self.queue.borrow().is_empty() || !self.is_reading.get();
        if head.is_none() {
            self.changed.wait_until(has_work).await;
        }
        let mut gathered = Gathered::default();
        std::future::poll_fn(|context| {
            while gathered.bytes < MAX_GATHERED_BYTES && gathered.hangup.is_none() {
                let Some(mut pending) = head.take().or_else(|| self.queue.borrow_mut().pop_front())
                else {
                    break;
                };
                let Poll::Ready(reply) = pending.as_mut().poll(context) else {
                    *head = Some(pending);
                    return if gathered.requests == 0 {
                        Poll::Pending
                    } else {
                        Poll::Ready(())
                    };
                };
                gathered.requests += 1;
                match reply {
                    Ok(Some(frame)) => {
                        gathered.bytes += frame.len();
                        gathered.chunks.extend(frame.into_chunks());
                    }
                    Ok(None) => {}
                    Err(hangup) => gathered.hangup = Some(hangup),
                }
            }
            Poll::Ready(())
        })
        .await;
        gathered
    }

    async fn write(&self, shard: &Shard, chunks: Vec<Bytes>) -> Result<(), Hangup> {
        let _charge = shard
            .memory
            .replies
            .charge(chunks.iter().map(Bytes::len).sum());
        let mut watch = StallWatch::new(&shard.memory, "reply");
        let mut slices: Vec<_> = chunks.iter().map(|chunk| IoSlice::new(chunk)).collect();
        let mut unwritten = &mut slices[..];
        let writing = self.write_all(&mut watch, &mut unwritten);
        if let Some(written) = runtime::timeout_at(Instant::now() + MAX_SHARING_TIME, writing).await
        {
            return written;
        }
        let rest = unwritten
            .iter()
            .map(|slice| &slice[..])
            .collect::<Vec<_>>()
            .concat();
        drop(slices);
        drop(chunks);
        self.write_all(&mut watch, &mut &mut [IoSlice::new(&rest)][..])
            .await
    }

    /// Cancel-safe: `unwritten` keeps what is left.
    async fn write_all(
        &self,
        watch: &mut StallWatch<'_>,
        unwritten: &mut &mut [IoSlice<'_>],
    ) -> Result<(), Hangup> {
        while !unwritten.is_empty() {
            let written = watch
                .transfer(self.stream.write_vectored(unwritten))
                .await?;
            self.activity.note_transfer();
            IoSlice::advance_slices(unwritten, written);
        }
        Ok(())
    }
}

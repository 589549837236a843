//! Handing out the records of all partitions as one sequence.
//!
//! In a group, each call first marks as finished what the one before handed out. Until then those
//! records' partitions are held, and so cannot be handed over.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::Stream;

use super::cursor::Notice;
use super::fetcher::{Command, News, Token};
use super::prefetch::Charge;
use super::reader::Reader;
use super::{ConsumedRecord, Consumer};
use crate::client::admin::list_offsets;
use crate::client::group::{Claim, Hold, Mark, by_topic};
use crate::client::{Error, ErrorKind, OffsetQuery, Result};
use crate::protocol::Offset;

/// How much may be received before the consumer yields, so that a tight loop on one thread leaves
/// the fetcher time to stay ahead.
pub const BYTES_BETWEEN_YIELDS: usize = 256 << 10;
/// For an error that concerns no assignment.
const NO_TOKEN: Token = 0;

type Fault = (Token, Error);

pub struct Reading {
    pub token: Token,
    pub reader: Reader,
    pub claim: Option<Arc<Claim>>,
    /// Let go while the application says that it has finished everything.
    hold: Option<Hold>,
    _charge: Charge,
}

impl Reading {
    #[inline]
    fn may_go_on(&mut self) -> bool {
        match (&self.claim, &self.hold) {
            (None, _) => true,
            (Some(claim), Some(_)) => !claim.is_revoked(),
            (Some(claim), None) => {
                self.hold = claim.hold();
                self.hold.is_some()
            }
        }
    }
}

impl Consumer {
    /// Waits for the next record. In a group, this marks the one before as finished.
    pub async fn recv(&mut self) -> Result<ConsumedRecord> {
        poll_fn(|context| self.poll_recv(context)).await
    }

    /// Waits for a record, then appends it and those behind it to `into`, up to `limit` in all.
    /// Returns how many, which is 0 only if `limit` is. In a group, this marks all that were
    /// received before as finished.
    pub async fn recv_many(
        &mut self,
        into: &mut Vec<ConsumedRecord>,
        limit: usize,
    ) -> Result<usize> {
        poll_fn(|context| {
            self.finish_received();
            ready!(poll_yield(&mut self.bytes_since_yield, context));
            for count in 0..limit {
                match self.poll_record(context, count == 0) {
                    Poll::Ready(Ok(record)) => into.push(record),
                    Poll::Ready(Err((_, error))) if count == 0 => return Poll::Ready(Err(error)),
                    Poll::Pending if count == 0 => return Poll::Pending,
                    Poll::Ready(Err(held)) => {
                        self.held_error = Some(held);
                        return Poll::Ready(Ok(count));
                    }
                    Poll::Pending => return Poll::Ready(Ok(count)),
                }
            }
            Poll::Ready(Ok(limit))
        })
        .await
    }

    /// Waits for a record, then shows it and those behind it to `accept`, until that declines one or
    /// no more are at hand. Returns how many it accepted. This is how to fill something of a limited
    /// size: a declined record has not been received, so it is not committed, and it comes next.
    ///
    /// In a group, this marks all that were received before as finished.
    pub async fn recv_while(
        &mut self,
        mut accept: impl FnMut(&ConsumedRecord) -> bool,
    ) -> Result<usize> {
        poll_fn(|context| {
            self.finish_received();
            ready!(poll_yield(&mut self.bytes_since_yield, context));
            let mut count = 0;
            loop {
                match self.poll_record(context, count == 0) {
                    Poll::Ready(Ok(record)) if accept(&record) => {
                        count += 1;
                        continue;
                    }
                    Poll::Ready(Ok(record)) => {
                        let reading = self.reading.as_mut().expect("it gave the record");
                        reading.reader.put_back(record);
                    }
                    Poll::Ready(Err((_, error))) if count == 0 => return Poll::Ready(Err(error)),
                    Poll::Pending if count == 0 => return Poll::Pending,
                    Poll::Ready(Err(held)) => self.held_error = Some(held),
                    Poll::Pending => {}
                }
                return Poll::Ready(Ok(count));
            }
        })
        .await
    }

    /// Receives until every partition assigned now has been read to its present end, and gives each
    /// record to `take`. Some later records may come too. This is how to load state from a topic,
    /// whose last offsets may hold no record to wait for.
    ///
    /// With `read_committed` it waits for the transactions that are open in those partitions.
    pub async fn catch_up(&mut self, mut take: impl FnMut(ConsumedRecord)) -> Result<()> {
        self.follow_group();
        let mut ends = Vec::new();
        let assigned = self.assignment();
        let unpaused = assigned.iter().filter(|it| !self.paused.contains(it));
        for (topic, indexes) in by_topic(unpaused) {
            let listed = list_offsets(&self.cluster, topic, &indexes, OffsetQuery::Latest).await?;
            ends.extend(listed.into_iter().map(|end| (topic, end)));
        }
        poll_fn(|context| {
            while let Poll::Ready(received) = self.poll_recv(context) {
                take(received?);
            }
            ends.retain(|(topic, end)| {
                let position = self.position(topic, end.partition);
                position.is_some() && position < end.offset
            });
            match ends.is_empty() {
                true => Poll::Ready(Ok(())),
                false => Poll::Pending,
            }
        })
        .await
    }

    /// Says that every record received so far is finished, so that it may be committed and its
    /// partition handed over. Asking for another record says so too.
    pub fn mark_done(&mut self) {
        self.pass_hidden();
        self.finish_received();
        if let Some(reading) = &mut self.reading {
            reading.hold = None;
        }
    }

    /// Marks everything received as finished, and passes on the holds that it was under.
    pub(super) fn finish_and_hold(&mut self) -> Vec<Hold> {
        self.pass_hidden();
        let reading = self.reading.as_mut();
        let current = reading.and_then(|it| Some((it.hold.take()?, it.reader.mark())));
        let finish = |(hold, mark): (Hold, Mark)| {
            hold.claim().finish(mark);
            hold
        };
        self.unfinished
            .drain(..)
            .chain(current)
            .map(finish)
            .collect()
    }

    fn pass_hidden(&mut self) {
        (self.reading.iter_mut()).for_each(|reading| reading.reader.pass_hidden());
    }

    #[inline]
    fn finish_received(&mut self) {
        if !self.unfinished.is_empty() {
            self.finish_earlier_readings();
        }
        if let Some(reading) = &self.reading
            && let Some(hold) = &reading.hold
        {
            hold.claim().finish(reading.reader.mark());
        }
    }

    fn finish_earlier_readings(&mut self) {
        for (hold, mark) in self.unfinished.drain(..) {
            hold.claim().finish(mark);
        }
    }

    #[inline]
    fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Result<ConsumedRecord>> {
        self.finish_received();
        ready!(poll_yield(&mut self.bytes_since_yield, context));
        self.poll_record(context, true).map_err(|(_, error)| error)
    }

    /// `is_first` if this call has handed out nothing yet.
    #[inline]
    fn poll_record(
        &mut self,
        context: &mut Context<'_>,
        is_first: bool,
    ) -> Poll<Result<ConsumedRecord, Fault>> {
        loop {
            let next = match &mut self.reading {
                Some(reading) => match reading.may_go_on() {
                    true => reading.reader.next(),
                    false => Ok(None),
                },
                None => Ok(None),
            };
            let fault = match next {
                Ok(Some(record)) => return Poll::Ready(Ok(record)),
                Ok(None) => None,
                Err(fault) => self
                    .reading
                    .as_ref()
                    .map(|it| (it.token, it.reader.describe(&fault))),
            };
            self.end_reading();
            if is_first {
                self.finish_earlier_readings();
            }
            if let Some((token, error)) = fault {
                (self.assignments.entry(token)).and_modify(|it| it.stopped = true);
                let _ = self.commands.send(Command::Stop(token));
                return Poll::Ready(Err((token, error)));
            }
            ready!(self.poll_news(context))?;
        }
    }

    pub(super) fn end_reading(&mut self) {
        self.note_received();
        let Some(reading) = self.reading.take() else {
            return;
        };
        let mark = reading.reader.mark();
        (self.assignments.entry(reading.token)).and_modify(|it| it.position = mark);
        self.unfinished
            .extend(reading.hold.map(|hold| (hold, mark)));
    }

    /// Takes in what the group has to say, and one message from the fetcher.
    fn poll_news(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        ready!(self.poll_doubt(context)).map_err(|error| (NO_TOKEN, error))?;
        if let Some(held) = self.held_error.take() {
            return Poll::Ready(Err(held));
        }
        if self.group.as_ref().is_some_and(|it| it.poll_news(context)) {
            self.follow_group();
            self.check_group().map_err(|error| (NO_TOKEN, error))?;
        }
        let Some((token, news)) = ready!(self.news.poll_recv(context)) else {
            let error = Error::new(ErrorKind::Closed, "the consumer's task has stopped");
            return Poll::Ready(Err((NO_TOKEN, error)));
        };
        let assignment = self.assignments.get_mut(&token);
        let Some(assignment) = assignment.filter(|assignment| !assignment.stopped) else {
            return Poll::Ready(Ok(()));
        };
        let (partition, position) = (&assignment.partition, &mut assignment.position);
        match news {
            News::Fetched {
                batches,
                aborted,
                high_watermark,
                charge,
            } => {
                self.bytes_since_yield += batches.len();
                let (topic, verify) = (partition.topic.clone(), self.settings.verify_checksums);
                self.reading = Some(Reading {
                    token,
                    reader: Reader::new(
                        topic,
                        partition.index,
                        *position,
                        batches,
                        aborted,
                        verify,
                    ),
                    claim: assignment.claim.clone(),
                    hold: None,
                    _charge: charge,
                });
                // A broker that cannot tell sends -1.
                if high_watermark >= Offset::ZERO {
                    assignment.high_watermark = Some(high_watermark);
                }
            }
            News::Notice(Notice::Moved(offset)) => {
                *position = Mark::at(offset);
                let hold = assignment.claim.as_ref().and_then(Claim::hold);
                self.unfinished.extend(hold.map(|hold| (hold, *position)));
            }
            News::Notice(Notice::Failed(error)) => {
                let error = error.in_partition(partition.topic(), partition.index);
                return Poll::Ready(Err((token, error)));
            }
        }
        Poll::Ready(Ok(()))
    }
}

#[inline]
pub fn poll_yield(bytes_since_yield: &mut usize, context: &Context<'_>) -> Poll<()> {
    if *bytes_since_yield < BYTES_BETWEEN_YIELDS {
        return Poll::Ready(());
    }
    *bytes_since_yield = 0;
    context.waker().wake_by_ref();
    Poll::Pending
}

impl Stream for Consumer {
    type Item = Result<ConsumedRecord>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let received = ready!(self.get_mut().poll_recv(context));
        let is_over = matches!(&received, Err(error) if error.kind() == ErrorKind::Closed);
        Poll::Ready((!is_over).then_some(received))
    }
}

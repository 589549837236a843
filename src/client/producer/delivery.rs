//! A batch's outcome, which the delivery futures of all its records share.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use crate::client::{Error, ErrorKind, Result, lock};

/// Where and when a record was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Acknowledgement {
    /// The record's partition.
    pub partition: i32,
    /// The record's offset. `None` with [`Acks::None`](super::Acks::None), or if the broker knew a
    /// retry for a duplicate but no longer knew where the original went.
    pub offset: Option<i64>,
    /// The time that the broker gave the record, if its topic uses `LogAppendTime`.
    pub log_append_time: Option<i64>,
    /// When the broker's reply was read, however much later this is looked at. With
    /// [`Acks::None`](super::Acks::None), when the socket took the request.
    pub received_at: Instant,
}

/// The outcome of one batch, as given to [`on_batch`](super::ProducerBuilder::on_batch).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BatchReport<'a> {
    /// The batch's topic.
    pub topic: &'a str,
    /// The batch's partition.
    pub partition: i32,
    /// How many records it holds.
    pub record_count: usize,
    /// The first record's [offset](Acknowledgement::offset), or why the batch failed.
    pub result: Result<Option<i64>, &'a Error>,
}

/// A broker's acceptance of a batch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Receipt {
    pub base_offset: Option<i64>,
    pub log_append_time: Option<i64>,
    pub received_at: Instant,
}

impl Receipt {
    pub fn unacknowledged(written_at: Instant) -> Self {
        Self {
            base_offset: None,
            log_append_time: None,
            received_at: written_at,
        }
    }
}

struct Outcome {
    partition: i32,
    result: OnceLock<Result<Receipt>>,
    wakers: Mutex<Vec<Waker>>,
}

/// The batch's end of its outcome. Dropping it unkept fails the deliveries, so none waits for ever.
pub(super) struct Promise(Arc<Outcome>);

impl Promise {
    pub fn new(partition: i32) -> Self {
        Self(Arc::new(Outcome {
            partition,
            result: OnceLock::new(),
            wakers: Mutex::default(),
        }))
    }

    pub fn delivery(&self, index: u32) -> Delivery {
        Delivery {
            outcome: self.0.clone(),
            index,
            waker_slot: None,
        }
    }

    pub fn keep(&self, result: Result<Receipt>) {
        if self.0.result.set(result).is_ok() {
            let wakers = std::mem::take(&mut *lock(&self.0.wakers));
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        if self.0.result.get().is_none() {
            let error = Error::new(ErrorKind::Closed, "the producer's task has stopped");
            self.keep(Err(error.written_perhaps(true)));
        }
    }
}

/// The future outcome of one record. Dropping it does not affect the record.
///
/// It is a reference to its batch's outcome and costs no allocation. Within a partition,
/// deliveries complete in the order of sending.
pub struct Delivery {
    outcome: Arc<Outcome>,
    index: u32,
    waker_slot: Option<u32>,
}

impl Delivery {
    /// The partition that the record goes to.
    #[inline]
    pub fn partition(&self) -> i32 {
        self.outcome.partition
    }

    /// The record's place in its batch. The records of a batch succeed or fail together, so to
    /// track outcomes it is enough to keep the deliveries for which this is 0.
    #[inline]
    pub fn index_in_batch(&self) -> usize {
        self.index as usize
    }

    /// The outcome if it is known, at the cost of one atomic load.
    #[inline]
    pub fn try_result(&self) -> Option<Result<Acknowledgement>> {
        Some(match self.outcome.result.get()? {
            Ok(receipt) => Ok(Acknowledgement {
                partition: self.outcome.partition,
                offset: (receipt.base_offset).and_then(|base| base.checked_add(self.index.into())),
                log_append_time: receipt.log_append_time,
                received_at: receipt.received_at,
            }),
            Err(error) => Err(error.clone()),
        })
    }

    pub(super) fn duplicate(&self) -> Self {
        Self {
            outcome: self.outcome.clone(),
            index: self.index,
            waker_slot: None,
        }
    }
}

impl Future for Delivery {
    type Output = Result<Acknowledgement>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        if let Some(result) = this.try_result() {
            return Poll::Ready(result);
        }
        let mut wakers = lock(&this.outcome.wakers);
        // The result is set before the wakers are taken, so this second look misses nothing.
        if let Some(result) = this.try_result() {
            return Poll::Ready(result);
        }
        match this.waker_slot {
            Some(slot) => wakers[slot as usize].clone_from(context.waker()),
            None => {
                this.waker_slot = Some(wakers.len() as u32);
                wakers.push(context.waker().clone());
            }
        }
        Poll::Pending
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Delivery")
            .field("partition", &self.partition())
            .field("result", &self.try_result())
            .finish()
    }
}

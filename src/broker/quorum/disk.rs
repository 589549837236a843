//! The task that stores the member's writes. It also admits this node's requests, since they are
//! judged by the disk's free space, and those that arrive during one write then share the next.

use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_lite::future;

use super::driver::Driver;
use super::handle::Call;
use crate::controller::{Member, Reason, Store};
use crate::runtime::{self, Receiver};
use crate::storage::StorageError;
use crate::storage::disk::Disk;

const MAX_CALLS_PER_ROUND: usize = 256;
const FULL_DISK_RETRY: Duration = Duration::from_secs(1);
/// Other nodes' requests arrive at any time, so a node in a cluster goes by a recent measure.
const MEASURE_INTERVAL: Duration = Duration::from_secs(1);

struct Keeper<D: Disk> {
    driver: Rc<Driver>,
    store: Store<D>,
    calls: Receiver<Call>,
    measured_at: Instant,
    retry_at: Option<Instant>,
}

pub async fn run(driver: Rc<Driver>, store: Store<impl Disk>, calls: Receiver<Call>) {
    let mut keeper = Keeper {
        driver,
        store,
        calls,
        measured_at: Instant::now(),
        retry_at: None,
    };
    loop {
        if let Err(error) = keeper.round().await {
            return keeper.driver.fail(error.into());
        }
    }
}

impl<D: Disk> Keeper<D> {
    async fn round(&mut self) -> Result<(), StorageError> {
        let first = self.wait().await;
        let now = Instant::now();
        let is_retry = self.retry_at.is_some_and(|at| now >= at);
        if self.measure_at().map_or(first.is_some(), |at| now >= at) || is_retry {
            self.store.measure().await?;
            self.measured_at = now;
        }
        // A request is a reason to try again at once: space may have been freed for it.
        if self.store.is_behind() && (is_retry || first.is_some()) {
            self.write().await?;
        }
        let room = self.store.room();
        self.driver.member.borrow_mut().set_room(room);

        let more = std::iter::from_fn(|| self.calls.try_recv());
        for call in first.into_iter().chain(more).take(MAX_CALLS_PER_ROUND) {
            if self.store.is_behind() {
                let refusal = Reason::DiskFull.because("this node's disk is full; free some space");
                let count = call.request.changes.len();
                call.reply.send(vec![Err(refusal); count]);
            } else {
                self.driver.admit(call);
                runtime::yield_if_needed().await;
            }
        }
        self.driver.drive(|_, _| {});
        if !self.store.is_behind() {
            self.write().await?;
        }
        Ok(())
    }

    /// `None` on a single node, which measures for each round of requests and has no timer.
    fn measure_at(&self) -> Option<Instant> {
        let timeout = self.driver.member.borrow().poll_timeout();
        timeout.map(|_| self.measured_at + MEASURE_INTERVAL)
    }

    /// Until there is a call, a write that can be made, or something due.
    async fn wait(&self) -> Option<Call> {
        let call = async {
            match self.calls.recv().await {
                Some(call) => Some(call),
                None => future::pending().await,
            }
        };
        let write = async {
            match self.store.is_behind() {
                true => future::pending().await,
                false => self.driver.has_write().await,
            }
            None
        };
        let work = future::or(call, write);
        match self.measure_at().into_iter().chain(self.retry_at).min() {
            Some(deadline) => runtime::timeout_at(deadline, work).await.flatten(),
            None => work.await,
        }
    }

    async fn write(&mut self) -> Result<(), StorageError> {
        let Some(write) = self.driver.take_write() else {
            return Ok(());
        };
        let was_behind = self.retry_at.take().is_some();
        match self.store.write(&write).await {
            Ok(()) if was_behind => tracing::info!("the controller takes changes again"),
            Ok(()) => {}
            Err(error) if error.is_disk_full() => {
                if !was_behind {
                    tracing::warn!("the controller's disk is full: {error}");
                }
                self.retry_at = Some(Instant::now() + FULL_DISK_RETRY);
                self.driver.drive(Member::handle_write_failed);
                // Their changes are in the log in memory, and take effect when there is space.
                self.driver.dismiss_callers();
                return Ok(());
            }
            Err(error) => return Err(error),
        }
        let wants_compaction = self.store.wants_compaction();
        self.driver.drive(|member, now| {
            member.handle_written(now);
            if wants_compaction {
                member.compact();
            }
        });
        if self.driver.member.borrow().has_been_active() {
            self.store.forget_void_log().await?;
        }
        match self.store.replenish().await {
            Err(error) if error.is_disk_full() => Ok(()),
            replenished => replenished,
        }
    }
}

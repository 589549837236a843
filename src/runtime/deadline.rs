//! A shard's deadlines, in order, behind one kernel timer.
//!
//! glommio's timers are not used at all: each poll of one leaks an entry, the reactor scans them
//! all on every turn, and their ids wrap. Our timer is only ever moved earlier, so the usual
//! timeout, which is dropped before it is due, costs no system call.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_lite::future;
use glommio::io::PollableFd;
use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime};

use super::shard::Shard;
use super::task::NEVER;

/// Waits for `duration`.
pub fn sleep(duration: Duration) -> Sleep {
    sleep_until(Instant::now() + duration.min(NEVER))
}

/// Waits until `deadline`, and not at all if it has passed.
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep {
        deadline,
        entry: None,
    }
}

/// The future's output, or `None` at `deadline`. A future that is ready wins, however late.
pub async fn timeout_at<F: Future>(deadline: Instant, future: F) -> Option<F::Output> {
    future::or(async { Some(future.await) }, async {
        sleep_until(deadline).await;
        None
    })
    .await
}

/// A wait for a deadline. It holds one entry however often it is polled, and frees it when dropped.
#[must_use = "a sleep does nothing unless it is awaited"]
pub struct Sleep {
    deadline: Instant,
    entry: Option<(Rc<Deadlines>, u64)>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let deadline = self.deadline;
        if Instant::now() >= deadline {
            return Poll::Ready(());
        }
        let (deadlines, id) = self.entry.get_or_insert_with(|| {
            let deadlines = Shard::with(|shard| Rc::clone(&shard.deadlines));
            let id = deadlines.next_id.replace(deadlines.next_id.get() + 1);
            (deadlines, id)
        });
        deadlines.register(deadline, *id, context.waker());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some((deadlines, id)) = &self.entry {
            deadlines.waiting.borrow_mut().remove(&(self.deadline, *id));
        }
    }
}

pub(super) struct Deadlines {
    waiting: RefCell<BTreeMap<(Instant, u64), Waker>>,
    next_id: Cell<u64>,
    timer: PollableFd<OwnedFd>,
    /// No later than any waiting deadline.
    timer_set_for: Cell<Option<Instant>>,
}

impl Deadlines {
    pub(super) fn new(timer: OwnedFd) -> Self {
        Self {
            waiting: RefCell::default(),
            next_id: Cell::new(0),
            timer: PollableFd::new(timer).expect("wrapping cannot fail"),
            timer_set_for: Cell::new(None),
        }
    }

    /// Wakes each sleeper when it is due.
    pub(super) async fn run(self: Rc<Self>) {
        loop {
            self.timer
                .readable()
                .await
                .expect("a timer can be waited for");
            let next = self.wake_due(Instant::now());
            // Setting the timer also clears its expiry, so it is never read.
            self.set_timer(next);
        }
    }

    fn register(&self, deadline: Instant, id: u64, waker: &Waker) {
        self.waiting
            .borrow_mut()
            .entry((deadline, id))
            .and_modify(|known| known.clone_from(waker))
            .or_insert_with(|| waker.clone());
        if self.timer_set_for.get().is_none_or(|set| deadline < set) {
            self.set_timer(Some(deadline));
        }
    }

    /// Returns the first deadline that is still to come.
    fn wake_due(&self, now: Instant) -> Option<Instant> {
        loop {
            let mut waiting = self.waiting.borrow_mut();
            let first = waiting.first_entry()?;
            let (deadline, _) = *first.key();
            if deadline > now {
                return Some(deadline);
            }
            let waker = first.remove();
            drop(waiting);
            waker.wake();
        }
    }

    fn set_timer(&self, deadline: Option<Instant>) {
        // A delay of zero stops the timer.
        let delay = deadline.map_or(Duration::ZERO, |deadline| {
            let delay = deadline.saturating_duration_since(Instant::now());
            delay.clamp(Duration::from_nanos(1), NEVER)
        });
        let setting = Itimerspec {
            it_interval: Timespec::default(),
            it_value: delay.try_into().expect("ten years fit a timespec"),
        };
        timerfd_settime(self.timer.get_ref(), TimerfdTimerFlags::empty(), &setting)
            .expect("the timer and its setting are valid");
        self.timer_set_for.set(deadline);
    }

    #[cfg(test)]
    pub(super) fn count(&self) -> usize {
        self.waiting.borrow().len()
    }
}

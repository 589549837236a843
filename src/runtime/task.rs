//! Tasks, and how they share a shard with each other and with IO.
//!
//! glommio's executor alternates between its reactor, which submits and collects IO, and running
//! tasks. Call one such pass a *turn*. It ends a long turn with a kernel timer, and if that timer
//! fires before the turn's first task has run, it goes to sleep with tasks still runnable. So the
//! timer is set never to fire, and turns end here instead: once a priority has used its slice of
//! a turn, its tasks wait for the next. No thread has to watch the shard, and an idle one costs
//! nothing.

use std::cell::Cell;
use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::ready;
use std::time::{Duration, Instant};

use glommio::io::{PollState, PollableFd};
use glommio::{Latency, Shares, TaskQueueHandle};

use super::shard::Shard;

/// The period of glommio's preemption timer.
pub(super) const NEVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Heartbeats and consensus. A wake-up from another thread interrupts whatever the shard is
    /// doing, and costs that thread a system call even when the shard is awake.
    Urgent,
    /// The data path. A wake-up from another thread costs a system call only if the shard sleeps.
    Normal,
    /// Work that can wait. It gets about a sixth of a busy shard.
    Background,
}

impl Priority {
    /// How long tasks of this priority may run in one turn.
    fn slice(self) -> Duration {
        match self {
            Self::Urgent | Self::Normal => Duration::from_micros(500),
            Self::Background => Duration::from_micros(100),
        }
    }
}

/// Starts a detached task of normal priority. It is first polled later, never inside this call.
pub fn spawn(future: impl Future<Output = ()> + 'static) {
    spawn_in(Priority::Normal, future);
}

/// Like [`spawn`], at the given priority.
pub fn spawn_in(priority: Priority, future: impl Future<Output = ()> + 'static) {
    let scheduler = Shard::with(|shard| Rc::clone(&shard.scheduler));
    let queue = scheduler.queues[priority as usize];
    // Boxed, or the wrapper would hold room for the future twice.
    let task = scheduler.take_turns(priority, Box::pin(future));
    // Unlike `spawn_local`, this does not poll the task under the caller's borrows.
    glommio::spawn_local_into(task, queue)
        .expect("task queues are never removed")
        .detach();
}

/// Lets IO and other tasks go first if this one has run for long. Does nothing off a shard.
pub async fn yield_if_needed() {
    if Shard::try_with(|shard| shard.scheduler.should_yield()) == Some(true) {
        futures_lite::future::yield_now().await;
    }
}

/// How long this shard has worked, without the time that it has spun or slept for want of work.
pub fn busy_time() -> Duration {
    Shard::with(|shard| shard.scheduler.busy.get())
}

/// Runs a call that may block on one of this shard's helper threads.
pub async fn unblock<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    glommio::executor().spawn_blocking(call).await
}

/// Runs a long computation on a helper thread. They take turns, which bounds their memory and leaves
/// the other helpers to the disk.
pub async fn compute<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    let scheduler = Shard::with(|shard| Rc::clone(&shard.scheduler));
    let turn = scheduler.computing.lock_arc().await;
    // The call keeps the turn, since it runs on if its caller gives up.
    unblock(move || {
        let _turn = turn;
        call()
    })
    .await
}

pub(super) struct Scheduler {
    computing: Arc<async_lock::Mutex<()>>,
    queues: [TaskQueueHandle; 3],
    /// When each priority's slice of this turn ends, if it has begun.
    slice_ends: [Cell<Option<Instant>>; 3],
    running: Cell<Priority>,
    /// The length of all past turns.
    busy: Cell<Duration>,
    /// Waiting for this to be writable is waiting for the reactor to run.
    always_writable: PollableFd<OwnedFd>,
}

impl Scheduler {
    pub(super) fn new(always_writable: OwnedFd) -> Self {
        let executor = glommio::executor();
        let queue = |shares, latency, name| {
            executor.create_task_queue(Shares::Static(shares), latency, name)
        };
        Self {
            queues: [
                queue(1000, Latency::Matters(NEVER), "urgent"),
                TaskQueueHandle::default(),
                queue(200, Latency::NotImportant, "background"),
            ],
            slice_ends: Default::default(),
            running: Cell::new(Priority::Normal),
            busy: Cell::default(),
            computing: Arc::default(),
            always_writable: PollableFd::new(always_writable).expect("wrapping cannot fail"),
        }
    }

    /// Runs `future`, putting off to the next turn any poll that falls outside its slice.
    pub(super) async fn take_turns<F: Future>(
        self: Rc<Self>,
        priority: Priority,
        future: F,
    ) -> F::Output {
        let mut future = pin!(future);
        let mut next_turn = None;
        poll_fn(|context| {
            if self.slice_is_spent(priority) {
                next_turn.get_or_insert_with(PollState::new);
            }
            // A task that has waited runs whatever is left of the slice, so none starves.
            if let Some(wait) = &mut next_turn {
                ready!(self.always_writable.poll_writable(context, wait)).ok();
                next_turn = None;
            }
            self.running.set(priority);
            future.as_mut().poll(context)
        })
        .await
    }

    fn should_yield(&self) -> bool {
        glommio::executor().need_preempt() || self.slice_is_spent(self.running.get())
    }

    fn slice_is_spent(&self, priority: Priority) -> bool {
        // glommio adds to this total after each turn, and reading it resets it.
        let past_turns = glommio::executor().executor_stats().total_runtime();
        if !past_turns.is_zero() {
            self.busy.update(|busy| busy + past_turns);
            self.slice_ends.iter().for_each(|end| end.set(None));
        }
        let now = Instant::now();
        let slice_end = &self.slice_ends[priority as usize];
        let end = slice_end.get().unwrap_or_else(|| now + priority.slice());
        slice_end.set(Some(end));
        now > end
    }
}

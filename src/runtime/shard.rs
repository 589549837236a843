//! The runtime's own state on a shard's thread, there for as long as any of its tasks may run.

use std::cell::RefCell;
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use glommio::LocalExecutor;
use rustix::event::{EventfdFlags, eventfd};
use rustix::time::{TimerfdClockId, TimerfdFlags, timerfd_create};

use super::deadline::Deadlines;
use super::lend::Loan;
use super::mailbox::{Sender, mailbox};
use super::task::{Priority, Scheduler, spawn, spawn_in};

thread_local! {
    static CURRENT: RefCell<Option<Shard>> = const { RefCell::new(None) };
}

pub(super) struct Shard {
    pub(super) scheduler: Rc<Scheduler>,
    pub(super) deadlines: Rc<Deadlines>,
    pub(super) returned_loans: Sender<Loan>,
}

/// What a shard needs of the kernel, opened beforehand so that running it cannot fail.
pub(super) struct Descriptors {
    always_writable: OwnedFd,
    timer: OwnedFd,
}

impl Descriptors {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self {
            always_writable: eventfd(0, EventfdFlags::CLOEXEC)?,
            timer: timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?,
        })
    }
}

impl Shard {
    /// Runs `main` as the executor's main task.
    pub(super) fn run<F: Future>(
        executor: &LocalExecutor,
        descriptors: Descriptors,
        main: F,
    ) -> F::Output {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                drop(CURRENT.take());
            }
        }

        // Outside the main task, since others are still polled in the turn in which it ends.
        let _leave = Leave;
        executor.run(Self::enter(descriptors, Box::pin(main)))
    }

    async fn enter<F: Future>(descriptors: Descriptors, main: F) -> F::Output {
        let scheduler = Rc::new(Scheduler::new(descriptors.always_writable));
        let deadlines = Rc::new(Deadlines::new(descriptors.timer));
        let (returned_loans, returns) = mailbox();
        CURRENT.set(Some(Self {
            scheduler: Rc::clone(&scheduler),
            deadlines: Rc::clone(&deadlines),
            returned_loans,
        }));

        spawn_in(Priority::Urgent, deadlines.run());
        spawn(async move { while returns.recv().await.is_some() {} });
        scheduler.take_turns(Priority::Normal, main).await
    }

    pub(super) fn try_with<T>(action: impl FnOnce(&Self) -> T) -> Option<T> {
        CURRENT.with_borrow(|shard| shard.as_ref().map(action))
    }

    pub(super) fn with<T>(action: impl FnOnce(&Self) -> T) -> T {
        Self::try_with(action).expect("this runs only on a shard")
    }
}

//! Remembers whether a descriptor is worth a system call, and waits until it is.
//!
//! glommio keeps a copy of the waker from every poll of a pending wait. So it is polled once to
//! register and once to finish, with a waker of our own in between. The registration outlives the
//! future that made it, which makes waits cancel-safe and free to restart.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker, ready};

use futures_util::task::AtomicWaker;
use glommio::io::{PollState, PollableFd};

#[derive(Clone, Copy)]
pub(super) enum Interest {
    Read,
    Write,
}

/// One direction of one descriptor, for one task at a time.
pub(super) struct Readiness {
    interest: Interest,
    is_ready: Cell<bool>,
    registration: RefCell<PollState>,
    relay: Arc<Relay>,
}

#[derive(Default)]
struct Relay {
    is_waiting: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.is_waiting.store(false, Ordering::Relaxed);
        self.task.wake();
    }
}

impl Readiness {
    /// A new socket has room to write, and as a rule nothing to read.
    pub(super) fn new(interest: Interest) -> Self {
        Self {
            interest,
            is_ready: Cell::new(matches!(interest, Interest::Write)),
            registration: RefCell::default(),
            relay: Arc::default(),
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.is_ready.get()
    }

    /// Records that the next call would block.
    pub(super) fn clear(&self) {
        self.is_ready.set(false);
    }

    pub(super) async fn wait<T: AsRawFd>(&self, descriptor: &PollableFd<T>) -> io::Result<()> {
        poll_fn(|context| self.poll(context, descriptor)).await
    }

    /// Repeats a non-blocking `call` until it has something to report.
    pub(super) async fn attempt<T: AsRawFd, Output>(
        &self,
        descriptor: &PollableFd<T>,
        mut call: impl FnMut(&T) -> io::Result<Output>,
    ) -> io::Result<Output> {
        loop {
            self.wait(descriptor).await?;
            match call(descriptor.get_ref()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.clear(),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }

    fn poll<T: AsRawFd>(
        &self,
        context: &mut Context<'_>,
        descriptor: &PollableFd<T>,
    ) -> Poll<io::Result<()>> {
        if !self.is_ready.get() {
            let registration = self.poll_registration(descriptor);
            if registration.is_pending() {
                // The relay fires on this thread, so not before this line.
                self.relay.task.register(context.waker());
            }
            ready!(registration)?;
            self.is_ready.set(true);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_registration<T: AsRawFd>(&self, descriptor: &PollableFd<T>) -> Poll<io::Result<()>> {
        if self.relay.is_waiting.load(Ordering::Relaxed) {
            return Poll::Pending;
        }
        let waker = Waker::from(Arc::clone(&self.relay));
        let context = &mut Context::from_waker(&waker);
        let registration = &mut *self.registration.borrow_mut();
        let poll = match self.interest {
            Interest::Read => descriptor.poll_readable(context, registration),
            Interest::Write => descriptor.poll_writable(context, registration),
        };
        self.relay
            .is_waiting
            .store(poll.is_pending(), Ordering::Relaxed);
        poll.map_err(io::Error::from)
    }

    /// How many copies of our waker glommio holds.
    #[cfg(test)]
    pub(super) fn registered_wakers(&self) -> usize {
        Arc::strong_count(&self.relay) - 1
    }
}

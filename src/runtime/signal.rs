//! Lets the tasks of one shard wait for a change in state that they share.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Poll, Waker};

/// A condition variable for one thread.
#[derive(Default)]
pub struct Signal {
    waiting: RefCell<Vec<Waker>>,
}

impl Signal {
    /// Has every waiter look again.
    pub fn notify(&self) {
        for waker in self.waiting.borrow_mut().drain(..) {
            waker.wake();
        }
    }

    /// Waits until `look` finds something. Whoever changes what it looks at must notify.
    pub async fn wait_for<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        poll_fn(|context| {
            if let Some(found) = look() {
                return Poll::Ready(found);
            }
            let mut waiting = self.waiting.borrow_mut();
            if !waiting.iter().any(|waker| waker.will_wake(context.waker())) {
                waiting.push(context.waker().clone());
            }
            Poll::Pending
        })
        .await
    }

    pub async fn wait_until(&self, mut holds: impl FnMut() -> bool) {
        self.wait_for(|| holds().then_some(())).await;
    }
}

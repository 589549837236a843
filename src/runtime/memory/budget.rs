//! Counts the bytes that one shard spends on one purpose, and queues those who want more.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

pub struct Budget {
    limit: usize,
    used: Cell<usize>,
    /// First come, first served, so that a large request is not starved by small ones.
    queue: RefCell<BTreeMap<u64, Waker>>,
    next_turn: Cell<u64>,
}

impl Budget {
    pub fn new(limit: usize) -> Rc<Self> {
        Rc::new(Self {
            limit,
            used: Cell::new(0),
            queue: RefCell::default(),
            next_turn: Cell::new(0),
        })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.used.get()
    }

    pub fn available(&self) -> usize {
        self.limit.saturating_sub(self.used())
    }

    /// Whether anybody is waiting for memory.
    pub fn is_contended(&self) -> bool {
        !self.queue.borrow().is_empty()
    }

    /// Counts `bytes` at once, even past the limit.
    pub fn charge(self: &Rc<Self>, bytes: usize) -> Charge {
        self.used.set(self.used() + bytes);
        Charge {
            budget: self.clone(),
            bytes,
        }
    }

    /// Waits in turn until `bytes` fit. More than the limit is granted once nothing else is held.
    pub async fn reserve(self: &Rc<Self>, bytes: usize) -> Charge {
        let fits = || bytes.min(self.limit) <= self.available();
        if self.is_contended() || !fits() {
            let turn = Turn(self, self.next_turn.replace(self.next_turn.get() + 1));
            poll_fn(|context| {
                let mut queue = self.queue.borrow_mut();
                queue.insert(turn.1, context.waker().clone());
                if queue.keys().next() == Some(&turn.1) && fits() {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                }
            })
            .await;
        }
        self.charge(bytes)
    }

    fn wake_first(&self) {
        if let Some(waker) = self.queue.borrow().values().next() {
            waker.wake_by_ref();
        }
    }
}

/// A place in the queue, given up when the wait ends or is cancelled.
struct Turn<'a>(&'a Budget, u64);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.queue.borrow_mut().remove(&self.1);
        self.0.wake_first();
    }
}

/// Bytes counted against a budget until this is dropped.
pub struct Charge {
    budget: Rc<Budget>,
    bytes: usize,
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Changes the amount at once, even past the limit.
    pub fn resize(&mut self, bytes: usize) {
        self.budget
            .used
            .set(self.budget.used() + bytes - self.bytes);
        if bytes < std::mem::replace(&mut self.bytes, bytes) {
            self.budget.wake_first();
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_small_request_waits_behind_a_large_one() {
        let budget = Budget::new(100);
        let held = budget.charge(60);
        let mut large = Box::pin(budget.reserve(80));
        let mut small = Box::pin(budget.reserve(10));
        assert!((&mut large).now_or_never().is_none());
        assert!((&mut small).now_or_never().is_none());
        drop(held);
        let granted = [large, small].map(|waiting| waiting.now_or_never().unwrap());
        assert_eq!(budget.used(), 90);
        drop(granted);
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn a_cancelled_wait_gives_up_its_turn() {
        let budget = Budget::new(100);
        let _held = budget.charge(60);
        assert!(budget.reserve(80).now_or_never().is_none());
        assert!(!budget.is_contended());
        assert!(budget.reserve(40).now_or_never().is_some());
    }

    #[test]
    fn more_than_the_limit_is_granted_only_alone() {
        let budget = Budget::new(100);
        let held = budget.charge(1);
        assert!(budget.reserve(500).now_or_never().is_none());
        drop(held);
        assert_eq!(budget.reserve(500).now_or_never().unwrap().bytes(), 500);
    }
}

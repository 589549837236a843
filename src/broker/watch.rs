//! How a request or a fetch session hears from its partitions, on whichever shards they are.
//!
//! A partition reports to a numbered slot of a watch. However many report at once, the waiting task
//! is woken once, and then learns which slots changed.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Poll, Waker};

/// Numbers the partitions of one watch, from 0.
pub type Slot = u32;

/// What a partition reports under. The default is the first use of slot 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tag {
    slot: Slot,
    generation: u32,
}

impl Tag {
    /// For a slot that has never been [renewed](Watch::renew).
    pub fn first(slot: Slot) -> Self {
        Self {
            slot,
            generation: 0,
        }
    }
}

/// Dropping it ends its subscriptions.
#[derive(Default)]
pub struct Watch(Mutex<Reports>);

#[derive(Default)]
struct Reports {
    slots: Vec<SlotState>,
    changed: Vec<Slot>,
    /// Committed since the changes were last taken.
    bytes: usize,
    /// Who waits, and for how many bytes.
    waiter: Option<(Waker, usize)>,
}

#[derive(Clone, Copy, Default)]
struct SlotState {
    generation: u32,
    is_changed: bool,
}

impl Reports {
    fn slot(&mut self, slot: Slot) -> &mut SlotState {
        let slot = slot as usize;
        if slot >= self.slots.len() {
            self.slots.resize(slot + 1, SlotState::default());
        }
        &mut self.slots[slot]
    }
}

impl Watch {
    pub async fn wait_for(&self, bytes: usize) {
        poll_fn(|context| {
            let mut reports = self.lock();
            if reports.bytes >= bytes {
                return Poll::Ready(());
            }
            reports.waiter = Some((context.waker().clone(), bytes));
            Poll::Pending
        })
        .await;
    }

    /// The slots that have changed since the last call, each once. The count of bytes starts anew.
    pub fn take_changed(&self) -> Vec<Slot> {
        let reports = &mut *self.lock();
        (reports.bytes, reports.waiter) = (0, None);
        let mut changed = std::mem::take(&mut reports.changed);
        changed.retain(|&slot| std::mem::take(&mut reports.slot(slot).is_changed));
        changed
    }

    /// Ends the slot's subscription, and returns the tag for its next.
    pub fn renew(&self, slot: Slot) -> Tag {
        let mut reports = self.lock();
        let state = reports.slot(slot);
        let generation = state.generation.wrapping_add(1);
        (state.generation, state.is_changed) = (generation, false);
        Tag { slot, generation }
    }

    fn is_current(&self, tag: Tag) -> bool {
        self.lock().slot(tag.slot).generation == tag.generation
    }

    /// False if the subscription has ended.
    fn report(&self, tag: Tag, bytes: usize) -> bool {
        let mut reports = self.lock();
        let state = reports.slot(tag.slot);
        if state.generation != tag.generation {
            return false;
        }
        if !std::mem::replace(&mut state.is_changed, true) {
            reports.changed.push(tag.slot);
        }
        let total = reports.bytes.saturating_add(bytes);
        reports.bytes = total;
        let satisfied = reports.waiter.take_if(|(_, wanted)| total >= *wanted);
        drop(reports);
        if let Some((waker, _)) = satisfied {
            waker.wake();
        }
        true
    }

    fn lock(&self) -> MutexGuard<'_, Reports> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The watches on one partition.
#[derive(Default)]
pub struct Watchers(Vec<(Weak<Watch>, Tag)>);

impl Watchers {
    /// More than any Fetch can ask for.
    const ENOUGH_BYTES: usize = 1 << 31;

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn subscribe(&mut self, watch: &Weak<Watch>, tag: Tag) {
        if self.0.len() == self.0.capacity() {
            self.retain(Watch::is_current);
            // Leaves room for as many again, so that a sweep costs each subscription one step.
            self.0.reserve(self.0.len());
        }
        self.0.push((watch.clone(), tag));
    }

    /// Reports newly committed bytes. If `count` cannot tell how many, every Fetch looks again.
    pub fn notify(&mut self, count: impl FnOnce() -> Option<usize>) {
        if !self.0.is_empty() {
            let bytes = count().unwrap_or(Self::ENOUGH_BYTES);
            self.retain(|watch, tag| watch.report(tag, bytes));
        }
    }

    /// Must follow whatever else changes a Fetch's answer: the role, or the log's start.
    pub fn wake_all(&mut self) {
        self.notify(|| None);
    }

    fn retain(&mut self, keep: impl Fn(&Watch, Tag) -> bool) {
        self.0.retain(|(watch, tag)| {
            Weak::upgrade(watch).is_some_and(|watch: Arc<Watch>| keep(&watch, *tag))
        });
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::task::{Context, Wake};

    use super::*;

    #[derive(Default)]
    struct Wakes(AtomicUsize);

    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[test]
    fn many_partitions_wake_a_waiter_once_when_they_have_enough_between_them() {
        let watch = Arc::<Watch>::default();
        let mut partitions: [Watchers; 4] = Default::default();
        for (slot, partition) in (0..).zip(&mut partitions) {
            partition.subscribe(&Arc::downgrade(&watch), Tag::first(slot));
        }
        let wakes = Arc::<Wakes>::default();
        let waker = Waker::from(wakes.clone());
        let mut waiting = pin!(watch.wait_for(20));
        let mut poll = || waiting.as_mut().poll(&mut Context::from_waker(&waker));
        assert!(poll().is_pending());
        let counts = [3, 1, 3, 0].map(|slot| {
            partitions[slot].notify(|| Some(10));
            wakes.0.load(Ordering::Relaxed)
        });
        assert_eq!(counts, [0, 1, 1, 1]);
        assert!(poll().is_ready());
        assert_eq!(watch.take_changed(), [3, 1, 0]);
        assert!(watch.take_changed().is_empty());
    }

    #[test]
    fn ended_subscriptions_report_nothing_and_do_not_pile_up() {
        let watch = Arc::<Watch>::default();
        let mut partition = Watchers::default();
        for _ in 0..1000 {
            partition.subscribe(&Arc::downgrade(&watch), watch.renew(0));
            partition.subscribe(&Arc::downgrade(&Arc::default()), Tag::default());
        }
        assert!(partition.0.len() <= 8);
        watch.renew(0);
        partition.wake_all();
        assert!(watch.take_changed().is_empty() && partition.0.is_empty());
    }
}

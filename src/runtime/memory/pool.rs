//! Reuses the large buffers that frames are read into: fresh memory must be zeroed, and is slow
//! to touch. A buffer returns to its pool from whichever shard drops it last.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use concurrent_queue::ConcurrentQueue;

/// The allocator does as well below this, and above it reuse is rare.
const POOLED_BYTES: std::ops::RangeInclusive<usize> = (16 << 10)..=(4 << 20);
/// Sizes between one power of two and the next. At most a fifth of a buffer is wasted.
const STEPS: usize = 4;

pub struct BufferPool {
    idle: Vec<ConcurrentQueue<Vec<u8>>>,
    idle_bytes: AtomicUsize,
    idle_limit: usize,
}

impl BufferPool {
    /// A pool that keeps up to `idle_limit` unused bytes.
    pub fn new(idle_limit: usize) -> Arc<Self> {
        let classes = 0..=class_of(*POOLED_BYTES.end());
        Arc::new(Self {
            idle: classes.map(|_| ConcurrentQueue::unbounded()).collect(),
            idle_bytes: AtomicUsize::new(0),
            idle_limit,
        })
    }

    /// The memory that a buffer of `length` occupies.
    pub fn footprint(length: usize) -> usize {
        if POOLED_BYTES.contains(&length) {
            length.next_multiple_of((1 << length.ilog2()) / STEPS)
        } else {
            length
        }
    }

    /// A buffer of `length` bytes with arbitrary contents.
    pub fn take(self: &Arc<Self>, length: usize) -> Buffer {
        let footprint = Self::footprint(length);
        let home = POOLED_BYTES.contains(&length).then(|| self.clone());
        let reused = home
            .as_ref()
            .and_then(|_| self.idle[class_of(footprint)].pop().ok());
        if reused.is_some() {
            self.idle_bytes.fetch_sub(footprint, Ordering::Relaxed);
        }
        Buffer {
            memory: reused.unwrap_or_else(|| vec![0; footprint]),
            length,
            home,
        }
    }

    /// Frees an eighth of the unused buffers of each size. Called now and then, it empties an idle
    /// pool, and makes room for the sizes in use.
    pub fn decay(&self) {
        for class in &self.idle {
            for memory in class.try_iter().take(class.len().div_ceil(8)) {
                self.idle_bytes.fetch_sub(memory.len(), Ordering::Relaxed);
            }
        }
    }

    fn give_back(&self, memory: Vec<u8>) {
        if self.idle_bytes.load(Ordering::Relaxed) + memory.len() <= self.idle_limit {
            self.idle_bytes.fetch_add(memory.len(), Ordering::Relaxed);
            // The queue is unbounded and never closed.
            let _ = self.idle[class_of(memory.len())].push(memory);
        }
    }
}

fn class_of(footprint: usize) -> usize {
    let doublings = footprint.ilog2() - POOLED_BYTES.start().ilog2();
    let step = ((footprint * STEPS) >> footprint.ilog2()) - STEPS;
    doublings as usize * STEPS + step
}

pub struct Buffer {
    memory: Vec<u8>,
    length: usize,
    home: Option<Arc<BufferPool>>,
}

impl Buffer {
    pub fn freeze(mut self) -> Bytes {
        match self.home {
            Some(_) => Bytes::from_owner(self),
            None => std::mem::take(&mut self.memory).into(),
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[..self.length]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[..self.length]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(home) = &self.home {
            home.give_back(std::mem::take(&mut self.memory));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_reused_once_its_last_slice_is_dropped_on_any_thread() {
        let pool = BufferPool::new(1 << 20);
        let mut buffer = pool.take(100_000);
        buffer[0] = 7;
        let slice = buffer.freeze().slice(..10);
        assert_eq!(pool.take(20_000)[0], 0);
        std::thread::spawn(move || drop(slice)).join().unwrap();
        assert_eq!(pool.take(99_000)[0], 7);
    }

    #[test]
    fn idle_memory_is_bounded_and_decays() {
        let pool = BufferPool::new(100 << 10);
        drop([pool.take(64 << 10), pool.take(64 << 10)]);
        assert_eq!(pool.idle_bytes.load(Ordering::Relaxed), 64 << 10);
        pool.decay();
        assert_eq!(pool.idle_bytes.load(Ordering::Relaxed), 0);
    }

    #[test]
    fn every_length_gets_a_buffer_that_wastes_little() {
        let pool = BufferPool::new(8 << 20);
        for length in (0..5 << 20).step_by(65_521).chain([16 << 10, 4 << 20]) {
            assert_eq!(pool.take(length).len(), length);
            assert!(BufferPool::footprint(length) <= length + length / 4);
        }
    }
}

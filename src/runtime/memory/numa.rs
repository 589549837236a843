//! Keeps a shard's heap on the NUMA node of its core.
//!
//! Linux puts a page on the node of the thread that first touches it, but the allocator passes
//! pages from thread to thread. So the shards of each node get a range of addresses to themselves.
//! A shard that finds its range full goes back to the heap that all other threads share.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::collections::{BTreeMap, BTreeSet};
use std::mem::ManuallyDrop;
use std::{fs, ptr};

use mimalloc::{Arena, Heap, MiMalloc, ReserveOptions, sys};

/// Of all ranges together. The allocator can keep track of about twice as much.
const MAX_RESERVED_BYTES: usize = 1 << 40;
/// No range takes a block of over 224 MiB, so the refusal of a large one does not mean that it is full.
const LARGE_BLOCK_BYTES: usize = 64 << 20;

/// Addresses for the shards of one NUMA node. They take no memory until they are used.
#[derive(Clone, Copy)]
pub struct LocalRange(Arena);

impl LocalRange {
    /// One for each of `nodes`, which divide the size of the host's memory. A single node needs none.
    pub fn for_each(nodes: BTreeSet<usize>) -> BTreeMap<usize, Self> {
        if nodes.len() < 2 {
            return BTreeMap::new();
        }
        let host = rustix::system::sysinfo();
        let ram_bytes = host.totalram as usize * host.mem_unit as usize;
        let bytes = ram_bytes.min(MAX_RESERVED_BYTES) / nodes.len();
        let reserve = |node| Some((node, Self::reserve(bytes)?));
        nodes.into_iter().filter_map(reserve).collect()
    }

    fn reserve(bytes: usize) -> Option<Self> {
        let overcommit = fs::read_to_string("/proc/sys/vm/overcommit_memory");
        let options = ReserveOptions {
            exclusive: true,
            // Huge pages need this, but a host that never overcommits would count it all as used.
            commit: overcommit.is_ok_and(|mode| mode.trim() != "2"),
            allow_large_pages: true,
        };
        Arena::reserve_from_os(bytes, options).map(Self)
    }

    /// Has this thread allocate here from now on.
    pub fn enter(self) {
        // Never deleted, since what a shard allocates may outlive it.
        if let Some(heap) = Heap::try_new_in_arena(self.0).map(ManuallyDrop::new) {
            // SAFETY: The heap lives for ever, and the part of it that is given is this thread's.
            unsafe { sys::mi_theap_set_default(sys::mi_heap_get_theap(heap.as_ptr())) };
        }
    }
}

/// The global allocator of a program that runs shards: mimalloc, made safe for several heaps.
pub struct Allocator;

#[inline]
fn here_or_shared(layout: Layout, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let memory = allocate();
    if !memory.is_null() {
        return memory;
    }
    // SAFETY: Null stands for this thread's part of the shared heap.
    let own = unsafe { sys::mi_theap_set_default(ptr::null_mut()) };
    let memory = allocate();
    if layout.size() >= LARGE_BLOCK_BYTES {
        // SAFETY: It was this thread's default a moment ago.
        unsafe { sys::mi_theap_set_default(own) };
    }
    memory
}

// SAFETY: Every block is mimalloc's, and a call that failed has changed nothing, so may be repeated.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller's promises are passed on.
        here_or_shared(layout, || unsafe { MiMalloc.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller's promises are passed on.
        here_or_shared(layout, || unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: The caller's promises are passed on.
        let resized = unsafe { MiMalloc.realloc(block, layout, new_size) };
        if !resized.is_null() {
            return resized;
        }
        // mimalloc also refuses a block of another thread's heap.
        // SAFETY: The caller vouches for the size and for `block`, which the refusal left as it
        // was. What is copied lies within both blocks.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(new_size, layout.align()));
            if !moved.is_null() {
                ptr::copy_nonoverlapping(block, moved, layout.size().min(new_size));
                self.dealloc(block, layout);
            }
            moved
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: The caller's promises are passed on.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    const MIB: usize = 1 << 20;

    fn layout(bytes: usize) -> Layout {
        Layout::from_size_align(bytes, 4096).unwrap()
    }

    fn allocate(bytes: usize) -> *mut u8 {
        // SAFETY: No test asks for nothing.
        let block = unsafe { Allocator.alloc(layout(bytes)) };
        assert!(!block.is_null());
        block
    }

    fn on_a_thread(work: impl FnOnce() + Send + 'static) {
        thread::spawn(work).join().unwrap();
    }

    #[test]
    fn shards_on_one_node_need_no_range() {
        assert!(LocalRange::for_each([1].into()).is_empty());
    }

    #[test]
    fn what_a_shard_frees_goes_to_no_thread_of_another_node() {
        let ranges = LocalRange::for_each([0, 1].into());
        let (first, second) = (ranges[&0], ranges[&1]);
        for own in [Some(first), Some(second), None, Some(first)] {
            on_a_thread(move || {
                own.inspect(|range| range.enter());
                for bytes in [100, 100_000, 10 * MIB] {
                    let block = allocate(bytes);
                    let home = [first, second].into_iter().find(|it| it.0.contains(block));
                    assert_eq!(home.map(|it| it.0.as_raw()), own.map(|it| it.0.as_raw()));
                    // SAFETY: It was just allocated so.
                    unsafe { Allocator.dealloc(block, layout(bytes)) };
                }
            });
        }
    }

    #[test]
    fn a_shard_whose_range_is_full_goes_on_in_the_shared_heap() {
        let range = LocalRange::reserve(256 * MIB).unwrap();
        on_a_thread(move || {
            range.enter();
            let is_local = Vec::from_iter((0..40).map(|_| range.0.contains(allocate(8 * MIB))));
            assert!(is_local[0] && !is_local[39], "{is_local:?}");
        });
    }

    #[test]
    fn a_block_too_large_for_any_range_leaves_a_shard_in_its_own() {
        let range = LocalRange::reserve(1024 * MIB).unwrap();
        on_a_thread(move || {
            range.enter();
            assert!(!range.0.contains(allocate(300 * MIB)));
            assert!(range.0.contains(allocate(MIB)));
        });
    }

    #[test]
    fn a_block_keeps_its_contents_as_it_grows_into_a_range_and_out_of_it() {
        for alignment in [1, 4096] {
            let range = LocalRange::reserve(256 * MIB).unwrap();
            let layout = move |bytes| Layout::from_size_align(bytes, alignment).unwrap();
            // SAFETY: Each block is used within its size, and while it is allocated.
            on_a_thread(move || unsafe {
                let shared = Allocator.alloc(layout(100));
                shared.write(7);
                range.enter();
                let local = Allocator.realloc(shared, layout(100), MIB);
                assert!(range.0.contains(local));
                let large = Allocator.realloc(local, layout(MIB), 300 * MIB);
                assert!(!large.is_null() && !range.0.contains(large));
                assert_eq!(large.read(), 7);
                Allocator.dealloc(large, layout(300 * MIB));
            });
        }
    }
}

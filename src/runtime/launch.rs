//! Starts shards: one thread and one executor each. Either all of them run or none does.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, process};

use glommio::{LocalExecutor, LocalExecutorBuilder, Placement, PoolPlacement};

use super::host::{LaunchError, check_io_uring, has_core_to_spare, numa_nodes, own_cores};
use super::memory::LocalRange;
use super::shard::{Descriptors, Shard};
use super::task::NEVER;
use super::workers::{HELPERS_PER_DRIVE, allow_workers};

/// Registered with each of a shard's three rings, and counted as locked memory for each. This is
/// glommio's least; larger buffers come from the allocator.
const REGISTERED_BYTES: usize = 64 * 1024;
/// About what it costs to be woken.
const SPIN_BEFORE_SLEEP: Duration = Duration::from_micros(50);
const STACK_BYTES: usize = 8 * 1024 * 1024;

/// One of a node's shards, counted from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShardId(pub u16);

impl ShardId {
    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

impl fmt::Display for ShardId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The running shards.
pub struct Shards(Vec<JoinHandle<()>>);

impl Shards {
    /// Waits until every shard's main future has ended. Its other tasks are abandoned.
    pub fn join(self) {
        for thread in self.0 {
            thread.join().expect("a shard's panic aborts the process");
        }
    }
}

/// Runs `main` on each of `count` shards, pinned to a core each if there are enough.
/// Each can wait for so many `drives` apart. A panic on any of them aborts the process.
///
/// A pinned shard has its rings on the NUMA node of its core, and under
/// [`Allocator`](super::memory::Allocator) its heap too.
pub fn launch<F: Future<Output = ()>>(
    count: usize,
    drives: usize,
    main: impl Fn(ShardId) -> F + Clone + Send + 'static,
) -> Result<Shards, LaunchError> {
    check_io_uring()?;
    // Registering for memory barriers is slow once a process has many threads.
    glommio::early_init();
    let cores = own_cores();
    let cores = cores.get(..count).unwrap_or_default();
    let nodes = numa_nodes(cores);
    let ranges = LocalRange::for_each(nodes.iter().copied().collect());
    // Spinning takes time from clients and the kernel unless they have a core to themselves.
    let spins = has_core_to_spare(count);

    let mut threads = Vec::new();
    let mut starters = Vec::new();
    for index in 0..count {
        let id = ShardId(u16::try_from(index).expect("the shard count is validated"));
        let core = cores.get(index).copied();
        let range = nodes.get(index).and_then(|node| ranges.get(node)).copied();
        let (report, built) = mpsc::channel();
        let (starter, start) = mpsc::channel();
        let main = main.clone();
        let body = move || {
            allow_workers(drives);
            let executor = match Executor::new(core, spins, drives) {
                Ok(executor) => executor,
                Err(error) => return drop(report.send(error)),
            };
            drop(report);
            if let Some(range) = range {
                range.enter();
            }
            // An early return from `launch` drops the starters instead.
            if start.recv().is_ok() {
                executor.run(async move { main(id).await });
            }
        };
        let thread = thread::Builder::new()
            .name(format!("shard-{id}"))
            .stack_size(STACK_BYTES)
            .spawn(move || {
                let _guard = AbortOnPanic;
                body();
            })?;
        if let Ok(error) = built.recv() {
            return Err(error);
        }
        threads.push(thread);
        starters.push(starter);
    }
    for starter in starters {
        starter.send(()).expect("the shard is waiting for this");
    }
    Ok(Shards(threads))
}

/// Runs `future` on an unpinned shard on this thread, for tests, benchmarks and tools.
///
/// # Panics
/// If the host cannot run a shard, or if any task panics.
pub fn block_on<F: Future>(future: F) -> F::Output {
    allow_workers(1);
    check_io_uring()
        .and_then(|()| Executor::new(None, false, 1))
        .unwrap_or_else(|error| panic!("{error}"))
        .run(future)
}

struct Executor {
    glommio: LocalExecutor,
    descriptors: Descriptors,
}

impl Executor {
    fn new(core: Option<usize>, spins: bool, drives: usize) -> Result<Self, LaunchError> {
        let descriptors = Descriptors::open()?;
        let mut builder =
            LocalExecutorBuilder::new(core.map_or(Placement::Unbound, Placement::Fixed))
                .preempt_timer(NEVER)
                .io_memory(REGISTERED_BYTES)
                .blocking_thread_pool_placement(PoolPlacement::Unbound(HELPERS_PER_DRIVE * drives));
        if spins {
            builder = builder.spin_before_park(SPIN_BEFORE_SLEEP);
        }
        Ok(Self {
            glommio: builder.make()?,
            descriptors,
        })
    }

    fn run<F: Future>(self, main: F) -> F::Output {
        Shard::run(&self.glommio, self.descriptors, main)
    }
}

/// glommio lets a panic end only its own thread, and a node must not limp on without a shard.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            process::abort();
        }
    }
}

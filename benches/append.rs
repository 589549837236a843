//! Synced appends to one shard's store on a real disk, from the append to its durability.

use std::rc::Rc;
use std::sync::mpsc;
use std::thread;

use divan::Bencher;
use divan::counter::BytesCount;
use ringwake::internals::protocol::{
    Batch, BatchBuilder, Compression, LeaderEpoch, PartitionId, TopicId,
};
use ringwake::internals::runtime;
use ringwake::internals::storage::disk::DirectDisk;
use ringwake::internals::storage::{Layout, Log, Manifest, RollPolicy, Store, StoreOptions, Trash};

const ROLL: RollPolicy = RollPolicy {
    segment_bytes: 1 << 30,
    segment_ms: i64::MAX,
};

fn main() {
    divan::main();
}

/// One kilobyte to each partition, through the journal.
#[divan::bench(args = [1, 16, 256, 1024], sample_count = 500)]
fn small_batches(bencher: Bencher, partitions: i32) {
    bench_appends(bencher, partitions, 1000);
}

/// A mebibyte to each partition, straight to its segment.
#[divan::bench(args = [1, 4], sample_count = 200)]
fn large_batches(bencher: Bencher, partitions: i32) {
    bench_appends(bencher, partitions, 1 << 20);
}

/// The store needs a shard of its own, so each figure includes waking it and hearing back.
fn bench_appends(bencher: Bencher, partitions: i32, value_bytes: usize) {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let layout = Layout::new(directory.path());
    let mut builder = BatchBuilder::new();
    builder.append(0, None, Some(&vec![7; value_bytes]), []);
    let batch = builder.finish(Compression::None);
    let bytes = batch.size() * partitions as usize;

    let (order, orders) = runtime::mailbox::<()>();
    let (done, dones) = mpsc::channel();
    let shard = thread::spawn(move || {
        runtime::block_on(async move {
            let store = open(layout).await;
            let topic = TopicId([1; 16]);
            let logs: Vec<_> = (0..partitions)
                .map(|index| store.open("bench", PartitionId { topic, index }))
                .collect();
            while orders.recv().await.is_some() {
                append_to_all(&store, &logs, &batch).await;
                done.send(()).unwrap();
            }
            store.checkpoint().await.unwrap();
        });
    });
    bencher.counter(BytesCount::new(bytes)).bench_local(|| {
        order.send(());
        dones.recv().unwrap();
    });
    drop(order);
    shard.join().unwrap();
}

async fn open(layout: Layout) -> Rc<Store<DirectDisk>> {
    let disk = DirectDisk::default();
    Manifest::open(&disk, &layout, true).await.unwrap();
    let options = StoreOptions {
        drive: 0,
        drives: 1,
        trash: Trash::new(&layout, 0).0,
        layout,
        shard: 0,
        shards: 1,
        generation: 1,
        journal_bytes: 64 << 20,
        memory_bytes: 256 << 20,
        open_files: 256,
        reserve_bytes: 0,
    };
    let store = Rc::new(Store::recover(disk, options, Vec::new(), 0).await.unwrap());
    let running = store.clone();
    runtime::spawn(async move { panic!("{}", running.run().await) });
    store
}

async fn append_to_all(store: &Store<DirectDisk>, logs: &[Rc<Log>], batch: &Batch) {
    let lease = store.lease(logs.len() * batch.size());
    for log in logs {
        let mut batch = batch.clone();
        batch.stamp(log.end(), LeaderEpoch(0));
        store.append(log, batch, &lease, ROLL, 0);
        store.request_sync(log);
    }
    while logs.iter().any(|log| log.progress().synced < log.end()) {
        store.progressed().await;
    }
}

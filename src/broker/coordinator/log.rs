//! A coordinator's partition, for as long as this shard leads it in one epoch.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::broker::now_ms;
use crate::broker::repair;
use crate::broker::replica::{Delivery, Receipt, Replica};
use crate::broker::shard::Shard;
use crate::broker::watch::{Tag, Watch};
use crate::partition::Acks;
use crate::protocol::{Batch, ErrorCode, LeaderEpoch, Offset, PartitionId};
use crate::runtime;
use crate::storage::{Lease, Log, MAX_WINDOW_BYTES, ReadLimit, StorageError};

/// How often a write is tried again while the log takes none.
const RETRY_DELAY: Duration = Duration::from_millis(50);
/// How long the replica keeps a waiter for a batch.
const APPEND_TIMEOUT: Duration = Duration::from_secs(60);

/// The epoch is over.
pub struct Deposed;

pub struct LedLog {
    log: Rc<Log>,
    epoch: LeaderEpoch,
}

impl LedLog {
    pub fn open(shard: &Shard, id: PartitionId) -> Option<Self> {
        let opened = shard.replicas.with(id, |replica| {
            Ok(Self {
                epoch: replica.leader(LeaderEpoch::NONE)?.epoch(),
                log: replica.log.clone(),
            })
        });
        opened.ok()
    }

    pub fn index(&self) -> i32 {
        self.log.id().index
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    pub fn start(&self) -> Offset {
        self.log.start()
    }

    pub fn end(&self) -> Offset {
        self.log.end()
    }

    pub fn purges(&self) -> u32 {
        self.log.purges()
    }

    pub fn check_led(&self, shard: &Shard) -> Result<(), Deposed> {
        self.with(shard, |_| ())
    }

    /// False during a hand-over, with too few replicas in sync, and with a full disk.
    pub fn takes_writes(&self, shard: &Shard) -> bool {
        let checked = shard.replicas.with(self.log.id(), |replica| {
            replica.leader(self.epoch)?.check_append(Acks::All)?;
            Ok(replica.has_room(shard))
        });
        checked == Ok(true)
    }

    /// Some batches from `offset` on. This may not be cancelled.
    pub async fn read(&self, shard: &Shard, offset: Offset) -> Result<Vec<Batch>, StorageError> {
        let limit = ReadLimit {
            end: self.log.end(),
            max_bytes: MAX_WINDOW_BYTES / 4,
            at_least_one: true,
        };
        let read = || shard.store_of(&self.log).read(&self.log, offset, limit);
        repair::patiently(shard, &self.log, || self.check_led(shard).is_ok(), read).await
    }

    /// Appends the batches in order, waiting for as long as the log takes no writes.
    pub async fn append(&self, shard: &Rc<Shard>, batches: Vec<Batch>) -> Result<(), Deposed> {
        for batch in batches {
            while self
                .with(shard, |it| append(shard, it, batch.clone()))?
                .is_err()
            {
                runtime::sleep(RETRY_DELAY).await;
            }
        }
        Ok(())
    }

    /// Waits until all that the log holds is committed.
    pub async fn settle(&self, shard: &Shard) -> Result<(), Deposed> {
        let end = self.log.end();
        loop {
            let watch = Arc::<Watch>::default();
            self.with(shard, |replica| {
                (replica.watchers).subscribe(&Arc::downgrade(&watch), Tag::default());
            })?;
            if self.log.high_watermark() >= end {
                return Ok(());
            }
            watch.wait_for(1).await;
        }
    }

    fn with<T>(&self, shard: &Shard, act: impl FnOnce(&mut Replica) -> T) -> Result<T, Deposed> {
        let outcome = shard.replicas.with(self.log.id(), |replica| {
            replica.leader(self.epoch)?;
            Ok(act(replica))
        });
        outcome.map_err(|_| Deposed)
    }
}

/// The receipt is not read. A batch that is late stays in the log, and the high watermark tells
/// when it is committed after all.
fn append(shard: &Rc<Shard>, replica: &mut Replica, batch: Batch) -> Result<(), ErrorCode> {
    let now = Instant::now();
    let delivery = Delivery {
        acks: Acks::All,
        deadline: now + APPEND_TIMEOUT,
        receipt: Receipt::new(1, runtime::reply().0, None),
        lease: shard.stores.lease(batch.size() + Lease::BYTES_PER_BATCH),
        now,
        now_ms: now_ms(),
    };
    replica.append_own(shard, batch, &delivery)
}

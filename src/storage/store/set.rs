//! A shard's stores, one for each drive. They share one cache, since the batches of one request may
//! go to several drives.

use std::rc::Rc;

use futures_util::future::join_all;

use super::Store;
use crate::protocol::PartitionId;
use crate::runtime::memory::Budget;
use crate::storage::StorageError;
use crate::storage::disk::Disk;
use crate::storage::log::{Lease, Log};

pub struct Stores<D: Disk>(Vec<Store<D>>);

impl<D: Disk> Stores<D> {
    /// Takes stores that have just recovered, in the order of their drives.
    pub fn new(mut stores: Vec<Store<D>>) -> Self {
        let cache = stores[0].cache.clone();
        for (drive, store) in stores.iter_mut().enumerate() {
            assert_eq!(store.options.drive, drive);
            std::mem::replace(&mut store.cache, cache.clone()).sweep(u64::MAX);
        }
        Self(stores)
    }

    pub fn of(&self, log: &Log) -> &Store<D> {
        &self.0[log.drive()]
    }

    pub fn on(&self, drive: usize) -> &Store<D> {
        &self.0[drive]
    }

    /// Those of failed drives are among them.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Store<D>> {
        self.0.iter()
    }

    pub fn healthy(&self) -> impl Iterator<Item = &Store<D>> {
        self.iter().filter(|store| !store.has_failed())
    }

    /// Pays for `bytes` of memory that batches about to be appended will keep alive.
    pub fn lease(&self, bytes: usize) -> Lease {
        let want_checkpoints = || self.healthy().for_each(Store::want_checkpoint);
        self.0[0].cache.lease(bytes, want_checkpoints)
    }

    /// The memory for recent batches.
    pub fn cache_budget(&self) -> &Budget {
        &self.0[0].cache.budget
    }

    /// Leaves out the logs of failed drives, as does the next.
    pub fn logs(&self) -> Vec<Rc<Log>> {
        self.healthy().flat_map(Store::logs).collect()
    }

    /// Up to `count` logs in the order of their ids, for going through many without a long pause.
    pub fn logs_after(&self, last: Option<PartitionId>, count: usize) -> Vec<Rc<Log>> {
        let pages = self.healthy().map(|store| store.logs_after(last, count));
        let mut logs: Vec<_> = pages.flatten().collect();
        logs.sort_by_key(|log| log.id());
        logs.truncate(count);
        logs
    }

    /// To be called about once a second: a store counts its time in ticks.
    pub fn tick(&self) {
        self.0[0].cache.age();
        self.healthy().for_each(Store::tick_without_cache);
    }

    /// Checkpoints every healthy store, and returns the first error.
    pub async fn checkpoint(&self) -> Result<(), StorageError> {
        let outcomes = join_all(self.healthy().map(Store::checkpoint)).await;
        outcomes.into_iter().collect()
    }
}

//! A table whose entries are dropped once nobody has asked for them for a while.

use std::hash::Hash;
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use crate::http::lock;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// Each value, with when it was last asked for.
type Table<K, V> = HashMap<K, (Arc<V>, Instant)>;

pub struct Leases<K, V> {
    max_idle: Duration,
    table: Arc<Mutex<Table<K, V>>>,
    /// Starts with the first entry, since the table is made before there is a runtime.
    sweeper: Once,
}

impl<K: Hash + Eq + Send + 'static, V: Send + Sync + 'static> Leases<K, V> {
    pub fn new(max_idle: Duration) -> Self {
        Self {
            max_idle,
            table: Arc::default(),
            sweeper: Once::new(),
        }
    }

    /// Renews the lease.
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        let mut table = lock(&self.table);
        let (value, used_at) = table.get_mut(key)?;
        *used_at = Instant::now();
        Some(value.clone())
    }

    pub fn insert(&self, key: K, value: V) -> Arc<V> {
        self.sweeper.call_once(|| {
            tokio::spawn(sweep(Arc::downgrade(&self.table), self.max_idle));
        });
        let value = Arc::new(value);
        lock(&self.table).insert(key, (value.clone(), Instant::now()));
        value
    }

    pub fn remove(&self, key: &K) -> Option<Arc<V>> {
        lock(&self.table).remove(key).map(|(value, _)| value)
    }
}

async fn sweep<K, V>(table: Weak<Mutex<Table<K, V>>>, max_idle: Duration) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(table) = table.upgrade() else {
            return;
        };
        let is_in_use = |value: &Arc<V>| Arc::strong_count(value) > 1;
        lock(&table).retain(|_, (value, used_at)| is_in_use(value) || used_at.elapsed() < max_idle);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_entry_lasts_while_it_is_asked_for_or_in_use_and_is_then_dropped() {
        let minute = Duration::from_secs(60);
        let leases = Leases::new(5 * minute);
        let [idle, asked] = ["idle", "asked"].map(|key| Arc::downgrade(&leases.insert(key, ())));
        let _in_use = leases.insert("in use", ());
        sleep(4 * minute).await;
        assert!(leases.get(&"asked").is_some() && idle.upgrade().is_some());
        sleep(2 * minute).await;
        assert!(asked.upgrade().is_some() && idle.upgrade().is_none());
        sleep(4 * minute).await;
        assert!(asked.upgrade().is_none() && leases.get(&"in use").is_some());
    }
}

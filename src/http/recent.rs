//! A small map that forgets what has not been used lately.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

/// What has been unused for this long goes at the next insertion.
const MAX_IDLE_TIME: Duration = Duration::from_secs(300);

pub(super) struct Recent<K, V> {
    entries: HashMap<K, (V, Instant)>,
    capacity: usize,
}

impl<K: Clone + Eq + Hash, V: Clone> Recent<K, V> {
    pub fn new(capacity: usize) -> Self {
        let entries = HashMap::new();
        Self { entries, capacity }
    }

    pub fn get(&mut self, key: &K, now: Instant) -> Option<V> {
        let (value, used_at) = self.entries.get_mut(key)?;
        *used_at = now;
        Some(value.clone())
    }

    pub fn insert(&mut self, key: K, value: V, now: Instant) {
        (self.entries).retain(|_, (_, used_at)| now < *used_at + MAX_IDLE_TIME);
        self.entries.insert(key, (value, now));
        if self.entries.len() > self.capacity {
            let oldest = self.entries.iter().min_by_key(|(_, (_, used_at))| used_at);
            let oldest = oldest.expect("one was just inserted").0.clone();
            self.entries.remove(&oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_longest_ago_makes_way_and_so_does_all_that_is_idle() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut recent = Recent::new(2);
        recent.insert('a', 1, at(0));
        recent.insert('b', 2, at(1));
        recent.get(&'a', at(2));
        recent.insert('c', 3, at(3));
        let kept = ['a', 'b', 'c'].map(|key| recent.get(&key, at(4)));
        assert_eq!(kept, [Some(1), None, Some(3)]);

        recent.insert('d', 4, at(4) + MAX_IDLE_TIME);
        assert_eq!(recent.entries.len(), 1);
    }
}

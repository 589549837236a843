//! Decides when a connection should move to the shard that owns what it writes to, which saves two
//! messages between cores on every request.

use crate::runtime::ShardId;

/// How many requests in a row make a habit.
const FIRST_STREAK: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub struct Affinity {
    owner: Option<ShardId>,
    streak: u32,
    /// Doubles with each move, since a move empties the client's pipeline.
    needed_streak: u32,
}

impl Default for Affinity {
    fn default() -> Self {
        Self {
            owner: None,
            streak: 0,
            needed_streak: FIRST_STREAK,
        }
    }
}

impl Affinity {
    /// Takes note of a Produce request that was served on `here`, and would have been cheaper on
    /// `best`. Returns the shard to move to.
    pub fn observe(&mut self, here: ShardId, best: Option<ShardId>) -> Option<ShardId> {
        if std::mem::replace(&mut self.owner, best) != best {
            self.streak = 0;
        }
        let owner = best.filter(|&owner| owner != here)?;
        self.streak += 1;
        if self.streak < self.needed_streak {
            return None;
        }
        self.needed_streak = self.needed_streak.saturating_mul(2);
        Some(owner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requests_until_move(affinity: &mut Affinity, here: u16, owners: &[u16]) -> Option<usize> {
        let mut owners = owners.iter().cycle().take(1000);
        let moves = |&owner| {
            affinity
                .observe(ShardId(here), Some(ShardId(owner)))
                .is_some()
        };
        Some(owners.position(moves)? + 1)
    }

    #[test]
    fn a_connection_follows_its_partitions_more_slowly_each_time() {
        let mut affinity = Affinity::default();
        assert_eq!(requests_until_move(&mut affinity, 0, &[1]), Some(16));
        assert_eq!(requests_until_move(&mut affinity, 1, &[1]), None);
        assert_eq!(requests_until_move(&mut affinity, 1, &[0]), Some(32));
    }

    #[test]
    fn a_connection_that_writes_to_several_shards_stays() {
        let mut affinity = Affinity::default();
        assert_eq!(requests_until_move(&mut affinity, 0, &[1, 1, 1, 2]), None);
        assert_eq!(requests_until_move(&mut affinity, 0, &[1, 1, 1, 0]), None);
    }
}

//! A replica that follows.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use super::{Assignment, Replica, Role, commit, roll_policy};
use crate::broker::cleaning::move_start;
use crate::broker::replication::{Arrival, Credit, LeaderLink};
use crate::broker::shard::Shard;
use crate::metadata::PartitionState;
use crate::partition::{Feed, Follower, FollowerAction, LogView};
use crate::protocol::{Batch, NodeId, Offset};
use crate::runtime;

pub(super) struct Following {
    pub rules: Follower,
    pub link: Rc<LeaderLink>,
    /// The leader may send more once these ends are written, so it cannot outrun our disk.
    unwritten: VecDeque<(Offset, Rc<Credit>)>,
}

impl Following {
    pub fn release_credit(&mut self, written: Offset) {
        while self
            .unwritten
            .pop_front_if(|(end, _)| *end <= written)
            .is_some()
        {}
    }
}

impl Replica {
    pub(super) fn start_following(
        &mut self,
        shard: &Rc<Shard>,
        leader: (NodeId, u16),
        state: &PartitionState,
    ) {
        self.role = Role::Following(Box::new(Following {
            rules: Follower::new(state.leader_epoch),
            link: LeaderLink::join(shard, leader, self.log.id()),
            unwritten: VecDeque::new(),
        }));
        self.follow_membership(shard, state);
    }

    pub(super) fn follow_membership(&mut self, shard: &Rc<Shard>, state: &PartitionState) {
        let is_in_sync = state.isr.contains(&shard.cluster.node_id());
        self.follow(shard, |follower, _| follower.handle_membership(is_in_sync));
    }

    /// Gives the follower an event that came over `link`, unless it has moved to another.
    pub fn follow_on<T>(
        &mut self,
        shard: &Rc<Shard>,
        link: &Rc<LeaderLink>,
        event: impl FnOnce(&mut Follower, LogView<'_>) -> T,
    ) -> Option<T> {
        match &self.role {
            Role::Following(following) if Rc::ptr_eq(&following.link, link) => {
                self.follow(shard, event)
            }
            _ => None,
        }
    }

    /// Appends batches that are intact and continue each other from `feed.follows`.
    pub fn replicate(
        &mut self,
        shard: &Rc<Shard>,
        feed: &Feed,
        batches: impl Iterator<Item = Batch>,
        arrival: &Arrival,
    ) {
        let mut batches = batches.peekable();
        let is_full = !self.has_room(shard);
        let takes_markers = self.has_room_for_markers(shard);
        let fits = |batch: &Batch| !is_full || (takes_markers && batch.header.is_control());
        let admit =
            |follower: &mut Follower, log: LogView<'_>| follower.admit(feed, log, arrival.now);
        if self.follow_on(shard, &arrival.link, admit) != Some(true) {
            return;
        }
        while let Some(batch) = batches.next_if(fits) {
            shard.store_of(&self.log).append(
                &self.log,
                batch,
                &arrival.lease,
                roll_policy(&self.settings),
                arrival.now_ms,
            );
        }
        if !self.watchers.is_empty() {
            shard.store_of(&self.log).expect_reader(&self.log);
        }
        if let Role::Following(following) = &mut self.role
            && self.log.end() > feed.follows
        {
            following
                .unwritten
                .push_back((self.log.end(), arrival.credit.clone()));
        }
        self.follow(shard, |follower, log| {
            // Even with no room, since a new log start is what makes some.
            follower.handle_appended(feed, log);
            if batches.peek().is_some() {
                follower.rest(arrival.now);
            }
        });
    }

    /// Gives the follower an event, if this replica follows, and does what it then asks for.
    pub(super) fn follow<T>(
        &mut self,
        shard: &Rc<Shard>,
        event: impl FnOnce(&mut Follower, LogView<'_>) -> T,
    ) -> Option<T> {
        let Role::Following(following) = &mut self.role else {
            return None;
        };
        let outcome = self.log.view(|log| event(&mut following.rules, log));
        while let Some(action) = following.rules.poll_action() {
            match action {
                FollowerAction::Send => following.link.queue(self.log.id()),
                FollowerAction::Sync => shard.store_of(&self.log).request_sync(&self.log),
                FollowerAction::RaiseHighWatermark(offset) => {
                    commit(&self.log, &mut self.watchers, offset)
                }
                FollowerAction::Trim(start) => {
                    let (shard, log) = (shard.clone(), self.log.clone());
                    runtime::spawn(async move {
                        // A trim fails only along with the store.
                        move_start(&shard, &log, start).await.ok();
                    });
                }
                FollowerAction::Truncate(offset) | FollowerAction::Restart(offset) => {
                    following.unwritten.clear();
                    self.cutting = Some(Box::default());
                    let (shard, log) = (shard.clone(), self.log.clone());
                    runtime::spawn(async move {
                        let store = shard.store_of(&log);
                        let cut = match action {
                            FollowerAction::Restart(_) => store.restart(&log, offset).await,
                            _ => store.truncate(&log, offset).await,
                        };
                        if let Err(error) = &cut {
                            shard.complain(format_args!("cannot truncate a replica: {error}"));
                        }
                        shard
                            .replicas
                            .tell_owner(&log, |replica| replica.finish_cut(&shard, cut.is_ok()));
                    });
                }
            }
        }
        if !following.rules.serves_consumers() {
            self.watchers.wake_all();
        }
        Some(outcome)
    }

    pub(super) fn finish_cut(&mut self, shard: &Rc<Shard>, is_done: bool) {
        let now = Instant::now();
        match self.cutting.take().and_then(|cutting| cutting.next) {
            Some((state, leader_shard, policy)) => {
                let assignment = Assignment {
                    state: &state,
                    leader_shard,
                    settings: &self.settings.clone(),
                    policy,
                };
                self.assume(shard, &assignment, now);
            }
            None => {
                self.follow(shard, |follower, _| match is_done {
                    true => follower.handle_cut(),
                    false => follower.rest(now),
                });
            }
        }
    }
}

//! Computes the group's target, and moves a member one step towards it.

use std::sync::Arc;

use foldhash::HashMap;

use super::assignor::{Assignor, Candidate};
use super::{ConsumerGroup, Holding, Member, Partitions, Progress};
use crate::group::context::Context;
use crate::group::stored::{Key, TargetEpochValue, Value};
use crate::protocol::{PartitionId, Str};

impl ConsumerGroup {
    /// The one that most members ask for.
    pub(super) fn assignor(&self) -> Assignor {
        let votes = |choice| {
            let members = self.members.values();
            (members.filter(|it| it.profile.assignor == Some(choice))).count()
        };
        if votes(Assignor::Range) > votes(Assignor::Uniform) {
            Assignor::Range
        } else {
            Assignor::Uniform
        }
    }

    pub(super) fn refresh_target<T>(&mut self, cx: &mut Context<T>) {
        if self.target_epoch == self.epoch {
            return;
        }
        for member in self.retargeted() {
            self.save(member, cx);
        }
        // Last, so that a target which was stored only in part is computed again.
        self.target_epoch = self.epoch;
        self.store_target_epoch(cx);
    }

    pub(super) fn store_target_epoch<T>(&self, cx: &mut Context<T>) {
        let epoch = self.target_epoch;
        let value = TargetEpochValue { epoch };
        cx.store(Key::TargetEpoch, Value::TargetEpoch(value));
    }

    /// The members whose targets change, with their new ones.
    fn retargeted(&self) -> Vec<Member> {
        let (subscriptions, cohorts): (Vec<_>, Vec<_>) = self.subscriptions.cohorts().unzip();
        let positions: HashMap<_, _> = subscriptions
            .into_iter()
            .map(Arc::as_ptr)
            .zip(0..)
            .collect();
        // An instance keeps its place in the order when it restarts under a new id.
        let mut members: Vec<_> = self.members.values().collect();
        members.sort_by_key(|member| member.profile.instance_id.as_ref().unwrap_or(&member.id));
        let candidates = members.iter().map(|member| Candidate {
            cohort: positions[&Arc::as_ptr(&member.profile.subscription)],
            previous: &member.target,
        });
        let targets = (self.assignor()).assign(&cohorts, &candidates.collect::<Vec<_>>());
        (members.into_iter().zip(targets))
            .filter(|(member, target)| member.target != *target)
            .map(|(member, target)| Member {
                target,
                ..member.clone()
            })
            .collect()
    }

    /// `owned` is what the member says it reads. `None` means the same as it last said.
    pub(super) fn reconcile<T>(
        &mut self,
        id: &Str,
        owned: Option<&Partitions>,
        cx: &mut Context<T>,
    ) {
        let member = &self.members[id];
        if let Some(holding) = self.next_holding(member, owned)
            && holding != member.holding
        {
            let member = member.clone();
            self.save(Member { holding, ..member }, cx);
        }
    }

    fn next_holding(&self, member: &Member, owned: Option<&Partitions>) -> Option<Holding> {
        let Member {
            holding, target, ..
        } = member;
        let reads_any = |partitions: &Partitions| {
            (partitions.iter()).any(|id| owned.is_none_or(|owned| owned.contains(id)))
        };
        if self.is_settled(member) || reads_any(&holding.revoking) {
            return None;
        }
        let surplus = holding.assigned.only(|id| !target.contains(id));
        if reads_any(&surplus) {
            return Some(Holding {
                progress: Progress::Revoking,
                assigned: holding.assigned.only(|id| target.contains(id)),
                revoking: surplus,
                ..*holding
            });
        }
        let assigned = target.only(|id| self.is_free_for(member, id));
        Some(Holding {
            epoch: self.target_epoch,
            previous_epoch: match holding.epoch == self.target_epoch {
                true => holding.previous_epoch,
                false => holding.epoch,
            },
            progress: match assigned.len() == target.len() {
                true => Progress::Stable,
                false => Progress::Awaiting,
            },
            assigned,
            revoking: Partitions::default(),
        })
    }

    pub(super) fn is_free_for(&self, member: &Member, partition: PartitionId) -> bool {
        !self.held.contains(&partition) || member.holding.contains(partition)
    }

    pub(super) fn is_settled(&self, member: &Member) -> bool {
        member.holding.epoch == self.target_epoch && member.holding.progress == Progress::Stable
    }
}

//! What can be read off a KIP-848 group, and who may speak for a member.

use foldhash::HashSet;

use super::{ConsumerGroup, Member, Partitions};
use crate::group::Response;
use crate::group::context::Context;
use crate::metadata::Image;
use crate::protocol::messages::consumer_group_describe as describe;
use crate::protocol::messages::offset_commit::OffsetCommitRequest;
use crate::protocol::messages::offset_fetch::OffsetFetchRequestGroup;
use crate::protocol::{ErrorCode, Str, TopicId};

impl ConsumerGroup {
    pub fn epoch(&self) -> i32 {
        self.epoch
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn member_count(&self) -> usize {
        self.members.len()
    }

    /// Whether a member subscribes to a topic of this name, or would if there were one.
    pub fn wants(&self, topic: &str) -> bool {
        self.subscriptions.covers(topic)
    }

    pub fn depends_on_acls(&self) -> bool {
        self.subscriptions.has_subjects()
    }

    pub fn subscribed(&self) -> HashSet<TopicId> {
        let cohorts = self.subscriptions.cohorts();
        (cohorts.flat_map(|(_, topics)| topics.keys().copied())).collect()
    }

    pub(super) fn by_instance(&self, instance_id: &str) -> Option<&Member> {
        self.members.get(self.instances.get(instance_id)?)
    }

    /// The member that a request of one protocol or the other claims to come from.
    pub(super) fn identify(
        &self,
        id: &str,
        instance_id: &Option<Str>,
        is_classic: bool,
    ) -> Result<&Member, ErrorCode> {
        let member = match instance_id {
            Some(instance_id) => self.by_instance(instance_id),
            None => self.members.get(id),
        };
        match member {
            Some(member) if member.id != id => Err(ErrorCode::FENCED_INSTANCE_ID),
            Some(member) if member.is_classic() == is_classic => Ok(member),
            _ => Err(ErrorCode::UNKNOWN_MEMBER_ID),
        }
    }

    pub fn check_commit(
        &self,
        request: &OffsetCommitRequest,
        version: i16,
    ) -> Result<(), ErrorCode> {
        let member = self.members.get(&request.member_id);
        let member = member.ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        // Earlier versions cannot say that the epoch is stale.
        if version < 9 && !member.is_classic() {
            return Err(ErrorCode::UNSUPPORTED_VERSION);
        }
        check_epoch(member, request.generation_id_or_member_epoch)
    }

    /// For a transaction's commit. Producers know no STALE_MEMBER_EPOCH.
    pub fn check_committer(&self, request: &OffsetCommitRequest) -> Result<(), ErrorCode> {
        let member = self.members.get(&request.member_id);
        let member = member.ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        check_epoch(member, request.generation_id_or_member_epoch)
            .map_err(|_| ErrorCode::ILLEGAL_GENERATION)
    }

    /// Anyone may fetch, but one that claims to be a member must be a current one.
    pub fn check_fetch(&self, request: &OffsetFetchRequestGroup) -> Result<(), ErrorCode> {
        let id = request.member_id.as_deref().unwrap_or_default();
        if id.is_empty() && request.member_epoch < 0 {
            return Ok(());
        }
        let member = self.members.get(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        check_epoch(member, request.member_epoch)
    }

    pub fn state_name(&self) -> &'static str {
        if self.is_empty() {
            "Empty"
        } else if self.epoch != self.target_epoch {
            "Assigning"
        } else if self.members.values().all(|it| self.is_settled(it)) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub fn describe<T>(&self, cx: &Context<T>) -> Response {
        let members = self.members.values().map(|member| {
            let profile = member.profile.to_value();
            describe::Member {
                member_id: member.id.clone(),
                instance_id: profile.instance_id,
                rack_id: profile.rack_id,
                member_epoch: member.holding.epoch,
                client_id: profile.client_id,
                client_host: profile.client_host,
                subscribed_topic_names: profile.topic_names,
                subscribed_topic_regex: profile.topic_regex,
                assignment: described(&member.holding.assigned, cx.image),
                target_assignment: described(&member.target, cx.image),
                member_type: i8::from(!member.is_classic()),
            }
        });
        Response::ConsumerDescribe(describe::DescribedGroup {
            group_id: cx.group_id.clone(),
            group_state: self.state_name().into(),
            group_epoch: self.epoch,
            assignment_epoch: self.target_epoch,
            assignor_name: self.assignor().name().into(),
            members: members.collect(),
            ..Default::default()
        })
    }
}

fn check_epoch(member: &Member, epoch: i32) -> Result<(), ErrorCode> {
    if epoch == member.holding.epoch {
        Ok(())
    } else if member.is_classic() {
        Err(ErrorCode::ILLEGAL_GENERATION)
    } else {
        Err(ErrorCode::STALE_MEMBER_EPOCH)
    }
}

fn described(partitions: &Partitions, image: &Image) -> describe::Assignment {
    let topics = partitions.to_topics().into_iter().filter_map(|listed| {
        Some(describe::TopicPartitions {
            topic_id: listed.topic_id,
            topic_name: Str::copy_from(&image.topic_by_id(listed.topic_id)?.name),
            partitions: listed.partitions,
        })
    });
    describe::Assignment {
        topic_partitions: topics.collect(),
    }
}

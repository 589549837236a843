//! What can be read off a classic group.

use std::collections::BTreeSet;

use bytes::Bytes;
use foldhash::HashSet;

use super::{ClassicGroup, Member, Phase, Roster};
use crate::group::Response;
use crate::group::context::Context;
use crate::group::embedded::{self, CONSUMER, Subscription};
use crate::metadata::Image;
use crate::protocol::messages::describe_groups::{DescribedGroup, DescribedGroupMember};
use crate::protocol::{Str, TopicId};

impl<T> ClassicGroup<T> {
    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    pub fn generation(&self) -> i32 {
        self.generation
    }

    pub fn protocol_type(&self) -> &Str {
        &self.protocol_type
    }

    pub fn is_vacant(&self) -> bool {
        self.phase == Phase::Empty && self.stored_ms.is_none() && !self.has_reservations()
    }

    pub fn has_reservations(&self) -> bool {
        !self.reserved.is_empty()
    }

    pub fn is_settled(&self) -> bool {
        matches!(self.phase, Phase::Empty | Phase::Stable)
    }

    /// When its last member left, if it has had members and has none now.
    pub fn emptied_ms(&self) -> Option<i64> {
        self.stored_ms.filter(|_| self.phase == Phase::Empty)
    }

    pub(super) fn is_joining(&self) -> bool {
        matches!(self.phase, Phase::Gathering { .. } | Phase::Joining)
    }

    pub(super) fn is_leader(&self, id: &Str) -> bool {
        self.leader.as_ref() == Some(id)
    }

    pub(super) fn metadata_of<'a>(&self, member: &'a Member) -> &'a Bytes {
        member.metadata(self.protocol.as_ref())
    }

    /// `None` unless the member is a consumer whose metadata can be read.
    pub(super) fn topics_of(&self, member: &Member) -> Option<BTreeSet<Str>> {
        if self.protocol_type != CONSUMER {
            return None;
        }
        let subscription: Subscription = embedded::decode(self.metadata_of(member))?;
        Some(subscription.topics.into_iter().collect())
    }

    pub fn subscribed(&self, image: &Image) -> Option<HashSet<TopicId>> {
        let mut ids = HashSet::default();
        for member in self.roster.iter() {
            let names = self.topics_of(member)?;
            ids.extend(names.iter().filter_map(|name| Some(image.topic(name)?.id)));
        }
        Some(ids)
    }

    pub fn state_name(&self) -> &'static str {
        match self.phase {
            Phase::Empty => "Empty",
            Phase::Gathering { .. } | Phase::Joining => "PreparingRebalance",
            Phase::Assigning => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    /// The protocol, metadata and assignments are shown only while they agree with each other.
    pub fn describe(&self, cx: &Context<T>) -> Response {
        let is_stable = self.phase == Phase::Stable;
        let if_stable = |bytes: &Bytes| {
            if is_stable {
                bytes.clone()
            } else {
                Bytes::new()
            }
        };
        let members = self.roster.iter().map(|member| DescribedGroupMember {
            member_id: member.id.clone(),
            group_instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            member_metadata: if_stable(self.metadata_of(member)),
            member_assignment: if_stable(&member.assignment),
        });
        let protocol = self.protocol.clone().filter(|_| is_stable);
        Response::Describe(DescribedGroup {
            group_id: cx.group_id.clone(),
            group_state: self.state_name().into(),
            protocol_type: self.protocol_type.clone(),
            protocol_data: protocol.unwrap_or_default(),
            members: members.collect(),
            ..Default::default()
        })
    }
}

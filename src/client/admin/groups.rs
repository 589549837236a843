//! Listing, describing and deleting groups.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::{Admin, only};
use crate::client::cluster::{Coordinator, KeyType};
use crate::client::group::check_group_id;
use crate::client::{Error, ErrorKind, GroupProtocol, Result, TopicPartition};
use crate::protocol::ErrorCode;
use crate::protocol::consumer_protocol::{Assignment, PROTOCOL_TYPE, decode};
use crate::protocol::messages::consumer_group_describe::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse,
};
use crate::protocol::messages::delete_groups::{DeleteGroupsRequest, DeleteGroupsResponse};
use crate::protocol::messages::describe_groups::{DescribeGroupsRequest, DescribeGroupsResponse};
use crate::protocol::messages::list_groups::{ListGroupsRequest, ListGroupsResponse, ListedGroup};

/// A group, as [`Admin::list_groups`] gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupListing {
    /// Its name.
    pub id: String,
    /// `None` for a kind of group that this client does not know, such as a share group.
    pub protocol: Option<GroupProtocol>,
    /// What its members are: `consumer`, `connect`, or empty if it has only ever had commits.
    pub protocol_type: String,
    /// Such as `Stable` or `Empty`. Brokers older than Kafka 2.6 give none.
    pub state: String,
}

/// A group and its members.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupDescription {
    /// Its name.
    pub id: String,
    /// How its members agree.
    pub protocol: GroupProtocol,
    /// What its members are, as in a [`GroupListing`].
    pub protocol_type: String,
    /// Such as `Stable` or `Empty`.
    pub state: String,
    /// The assignor in use; empty while a classic group is not stable.
    pub assignor: String,
    /// In order of id.
    pub members: Vec<MemberDescription>,
}

/// One member of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberDescription {
    /// Its member id.
    pub id: String,
    /// The name of a static member.
    pub instance_id: Option<String>,
    /// Its client id.
    pub client_id: String,
    /// Where it connects from.
    pub client_host: String,
    /// Its partitions, in order; none for a member that is not a consumer.
    pub assignment: Vec<TopicPartition>,
}

impl Admin {
    /// Every group, in order of name. Every live broker has to answer.
    pub async fn list_groups(&self) -> Result<Vec<GroupListing>> {
        let read =
            |_, it: ListGroupsResponse| Error::check(it.error_code, None).map(|()| it.groups);
        let request = ListGroupsRequest::default();
        let listed = self.ask_every_broker(&request, read).await?;
        let mut groups: Vec<_> = listed.iter().map(listing).collect();
        groups.sort_by(|one, other| one.id.cmp(&other.id));
        groups.dedup_by(|one, other| one.id == other.id);
        Ok(groups)
    }

    /// A group's state and members, under either protocol.
    pub async fn describe_group(&self, group: &str) -> Result<GroupDescription> {
        let coordinator = self.coordinator(group)?;
        let request = ConsumerGroupDescribeRequest {
            group_ids: vec![coordinator.key.clone()],
            ..Default::default()
        };
        let mut described = coordinator.ask(&request, read_server_assigned).await;
        let may_be_classic = [ErrorKind::UnknownGroup, ErrorKind::Unsupported];
        if (described.as_ref()).is_err_and(|error| may_be_classic.contains(&error.kind())) {
            let request = DescribeGroupsRequest {
                groups: request.group_ids,
                ..Default::default()
            };
            described = coordinator.ask(&request, read_classic).await;
        }
        let mut described = described.map_err(|error| error.in_group(group))?;
        (described.members).sort_by(|one, other| one.id.cmp(&other.id));
        for member in &mut described.members {
            member.assignment.sort();
        }
        Ok(described)
    }

    /// Removes a group that has no members, with its offsets.
    pub async fn delete_group(&self, group: &str) -> Result<()> {
        let coordinator = self.coordinator(group)?;
        let is_in_doubt = AtomicBool::new(false);
        let attempt = || async {
            let request = |_| DeleteGroupsRequest {
                groups_names: vec![coordinator.key.clone()],
            };
            let read = |it: DeleteGroupsResponse| Error::check(only(it.results)?.error_code, None);
            let outcome = coordinator.ask_once(Duration::ZERO, request, read).await;
            match outcome.as_ref().map_err(Error::kind) {
                // The attempt whose answer was lost deleted it.
                Err(ErrorKind::UnknownGroup) if is_in_doubt.load(Relaxed) => return Ok(()),
                Err(ErrorKind::Connection) => is_in_doubt.store(true, Relaxed),
                _ => {}
            }
            outcome
        };
        let outcome = self.cluster.attempts().repeat(attempt).await;
        outcome.map_err(|error| error.in_group(group))
    }

    pub(super) fn coordinator(&self, group: &str) -> Result<Coordinator> {
        check_group_id(group)?;
        Ok(Coordinator::new(
            self.cluster.clone(),
            KeyType::GROUP,
            group,
        ))
    }
}

fn listing(group: &ListedGroup) -> GroupListing {
    GroupListing {
        id: group.group_id.to_string(),
        protocol: match &*group.group_type.to_ascii_lowercase() {
            "" | "classic" => Some(GroupProtocol::Classic),
            "consumer" => Some(GroupProtocol::Consumer),
            _ => None,
        },
        protocol_type: group.protocol_type.to_string(),
        state: group.group_state.to_string(),
    }
}

fn read_server_assigned(response: ConsumerGroupDescribeResponse) -> Result<GroupDescription> {
    let group = only(response.groups)?;
    Error::check(group.error_code, group.error_message.as_deref())?;
    let members = group.members.into_iter().map(|member| MemberDescription {
        id: member.member_id.to_string(),
        instance_id: member.instance_id.as_deref().map(String::from),
        client_id: member.client_id.to_string(),
        client_host: member.client_host.to_string(),
        assignment: (member.assignment.topic_partitions.into_iter())
            .flat_map(|topic| TopicPartition::each(&topic.topic_name, topic.partitions))
            .collect(),
    });
    Ok(GroupDescription {
        id: group.group_id.to_string(),
        protocol: GroupProtocol::Consumer,
        protocol_type: PROTOCOL_TYPE.into(),
        state: group.group_state.to_string(),
        assignor: group.assignor_name.to_string(),
        members: members.collect(),
    })
}

fn read_classic(response: DescribeGroupsResponse) -> Result<GroupDescription> {
    let group = only(response.groups)?;
    Error::check(group.error_code, group.error_message.as_deref())?;
    // How versions before 6 say that there is no such group.
    if group.group_state == "Dead" {
        return Err(Error::from_code(ErrorCode::GROUP_ID_NOT_FOUND, None));
    }
    let is_of_consumers = group.protocol_type == PROTOCOL_TYPE;
    let members = group.members.into_iter().map(|member| {
        let assignment = is_of_consumers.then(|| decode(&member.member_assignment));
        let assignment: Assignment = assignment.and_then(Result::ok).unwrap_or_default();
        MemberDescription {
            id: member.member_id.to_string(),
            instance_id: member.group_instance_id.as_deref().map(String::from),
            client_id: member.client_id.to_string(),
            client_host: member.client_host.to_string(),
            assignment: (assignment.assigned_partitions.into_iter())
                .flat_map(|topic| TopicPartition::each(&topic.topic, topic.partitions))
                .collect(),
        }
    });
    Ok(GroupDescription {
        id: group.group_id.to_string(),
        protocol: GroupProtocol::Classic,
        protocol_type: group.protocol_type.to_string(),
        state: group.group_state.to_string(),
        assignor: group.protocol_data.to_string(),
        members: members.collect(),
    })
}

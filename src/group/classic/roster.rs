//! The members of a classic group, with the totals that spare a join from visiting them all.

use std::collections::BTreeMap;

use bytes::Bytes;
use foldhash::HashMap;

use crate::group::stored::Protocol;
use crate::protocol::{ErrorCode, Str};

/// More than the lengths and numbers that a member or a protocol adds to the group's record.
const FIXED_BYTES: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: Str,
    pub instance_id: Option<Str>,
    pub client_id: Str,
    pub client_host: Str,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    /// Most wanted first. There is at least one, and no two share a name.
    pub protocols: Vec<Protocol>,
    /// From the last generation that was given assignments.
    pub assignment: Bytes,
}

impl Member {
    /// For the named protocol, or else for the one it wants most.
    pub fn metadata(&self, protocol: Option<&Str>) -> &Bytes {
        let named = self.protocols.iter().find(|it| Some(&it.name) == protocol);
        &named.unwrap_or(&self.protocols[0]).metadata
    }

    /// Everything but the assignment.
    pub fn metadata_bytes(&self) -> usize {
        let protocols = self.protocols.iter();
        let protocols = protocols.map(|it| FIXED_BYTES + it.name.len() + it.metadata.len());
        let ids = self.id.len() + self.instance_id.as_ref().map_or(0, |id| id.len());
        FIXED_BYTES + ids + self.client_id.len() + self.client_host.len() + protocols.sum::<usize>()
    }
}

#[derive(Debug, Default)]
pub struct Roster {
    members: BTreeMap<Str, Member>,
    /// From instance id to member id.
    instances: HashMap<Str, Str>,
    /// How many members support each protocol. At least one has the support of all.
    support: HashMap<Str, usize>,
    metadata_bytes: usize,
    assignment_bytes: usize,
}

impl Roster {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.members.get(id)
    }

    pub fn by_instance(&self, instance_id: &str) -> Option<&Member> {
        self.members.get(self.instances.get(instance_id)?)
    }

    /// The member that a request claims to come from.
    pub fn identify(&self, id: &str, instance_id: Option<&str>) -> Result<&Member, ErrorCode> {
        let member = instance_id.map_or_else(|| self.get(id), |it| self.by_instance(it));
        match member {
            Some(member) if member.id == *id => Ok(member),
            Some(_) => Err(ErrorCode::FENCED_INSTANCE_ID),
            None => Err(ErrorCode::UNKNOWN_MEMBER_ID),
        }
    }

    pub fn metadata_bytes(&self) -> usize {
        self.metadata_bytes
    }

    pub fn assignment_bytes(&self) -> usize {
        self.assignment_bytes
    }

    /// Replaces any member with the same id.
    pub fn insert(&mut self, member: Member) {
        self.remove(&member.id);
        for protocol in &member.protocols {
            *self.support.entry(protocol.name.clone()).or_default() += 1;
        }
        if let Some(instance_id) = &member.instance_id {
            (self.instances).insert(instance_id.clone(), member.id.clone());
        }
        self.metadata_bytes += member.metadata_bytes();
        self.assignment_bytes += member.assignment.len();
        self.members.insert(member.id.clone(), member);
    }

    pub fn remove(&mut self, id: &str) {
        let Some(member) = self.members.remove(id) else {
            return;
        };
        for Protocol { name, .. } in &member.protocols {
            match self.support.get_mut(name) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = self.support.remove(name),
            }
        }
        if let Some(instance_id) = &member.instance_id {
            self.instances.remove(instance_id);
        }
        self.metadata_bytes -= member.metadata_bytes();
        self.assignment_bytes -= member.assignment.len();
    }

    /// A member that is not named gets an empty assignment.
    pub fn assign(&mut self, assignments: &HashMap<&str, &[u8]>) {
        self.assignment_bytes = 0;
        for member in self.members.values_mut() {
            let assignment = assignments.get(&*member.id).copied().unwrap_or_default();
            member.assignment = Bytes::copy_from_slice(assignment);
            self.assignment_bytes += assignment.len();
        }
    }

    pub fn all_support(&self, protocol: &str) -> bool {
        self.support.get(protocol).copied().unwrap_or(0) == self.len()
    }

    /// Each member votes for the one it wants most among those that all support.
    pub fn elect_protocol(&self) -> Option<Str> {
        let mut votes = BTreeMap::<&Str, usize>::new();
        for member in self.iter() {
            let mut names = member.protocols.iter().map(|protocol| &protocol.name);
            let choice = names.find(|name| self.all_support(name))?;
            *votes.entry(choice).or_default() += 1;
        }
        let (winner, _) = votes.into_iter().max_by_key(|(_, count)| *count)?;
        Some(winner.clone())
    }

    /// The longest that any member asks for.
    pub fn rebalance_timeout_ms(&self) -> i32 {
        let timeouts = self.iter().map(|member| member.rebalance_timeout_ms);
        timeouts.max().unwrap_or(0)
    }
}

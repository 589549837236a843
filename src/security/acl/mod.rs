//! What the ACLs let a client do, by the rules of Kafka's `StandardAuthorizer`. Pure.
//!
//! The image keeps ACLs in order of resource and then of principal, and that order is the index: a
//! verdict takes a few searches however many ACLs there are, and a change has nothing to rebuild.

mod operations;
mod search;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::sync::Arc;
use std::{fmt, iter};

use imbl::OrdSet;

pub use self::operations::Operations;
use self::search::Search;
use crate::metadata::quoted;
use crate::protocol::{Acl, AclOperation, ErrorCode, PatternType, Permission, ResourceType};

/// As a literal name or as a host.
const WILDCARD: &str = "*";
const EVERYONE: &str = "User:*";

/// What a request acts on.
#[derive(Clone, Copy, Debug)]
pub enum Resource<'a> {
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
    Cluster,
}

impl<'a> Resource<'a> {
    fn key(self) -> (ResourceType, &'a str) {
        match self {
            Self::Topic(name) => (ResourceType::Topic, name),
            Self::Group(id) => (ResourceType::Group, id),
            Self::TransactionalId(id) => (ResourceType::TransactionalId, id),
            Self::Cluster => (ResourceType::Cluster, Acl::CLUSTER),
        }
    }

    /// The code that says it is out of bounds.
    pub fn denial(self) -> ErrorCode {
        match self {
            Self::Topic(_) => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            Self::Group(_) => ErrorCode::GROUP_AUTHORIZATION_FAILED,
            Self::TransactionalId(_) => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            Self::Cluster => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
        }
    }

    /// Whether the ACL is about this resource, whomever it is for.
    pub fn is_under(self, acl: &Acl) -> bool {
        let (resource_type, name) = self.key();
        acl.resource_type == resource_type
            && match acl.pattern_type {
                PatternType::Literal => acl.name == name || acl.name == WILDCARD,
                PatternType::Prefixed => name.starts_with(&acl.name),
            }
    }
}

/// Safe to print, whatever the name.
impl fmt::Display for Resource<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(name) => write!(formatter, "topic {}", quoted(name)),
            Self::Group(id) => write!(formatter, "group {}", quoted(id)),
            Self::TransactionalId(id) => write!(formatter, "transactional id {}", quoted(id)),
            Self::Cluster => formatter.write_str("the cluster"),
        }
    }
}

/// A client that ACLs hold for, which a superuser is not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub principal: Arc<str>,
    /// An IPv4 address is never in IPv6 form.
    pub host: IpAddr,
    /// It may do anything to a resource that no ACL is about.
    pub is_allowed_by_default: bool,
}

impl Subject {
    /// All that it may do to the resource.
    pub fn operations(&self, acls: &OrdSet<Acl>, resource: Resource<'_>) -> Operations {
        let (resource_type, name) = resource.key();
        let mut search = Search::new(acls, resource_type);
        let patterns = search.patterns_over(name);
        if patterns.is_empty() && self.is_allowed_by_default {
            return Operations::ALL;
        }
        let (mut allowed, mut denied) = (Operations::NONE, Operations::NONE);
        for pattern in patterns {
            for principal in [&*self.principal, EVERYONE] {
                for acl in search.of(pattern, principal).filter(|it| self.is_at(it)) {
                    match acl.permission {
                        Permission::Allow => allowed |= Operations::implied_by(acl.operation),
                        Permission::Deny => denied |= Operations::named_by(acl.operation),
                    }
                }
            }
        }
        allowed.without(denied)
    }

    /// Whether there could be a topic that it may write to, which is what an idempotent producer
    /// needs (KIP-679). Visits the ACLs of topics until one shows that.
    pub fn may_write_somewhere(&self, acls: &OrdSet<Acl>) -> bool {
        let write = AclOperation::Write;
        let grants = Search::new(acls, ResourceType::Topic).all().filter(|acl| {
            acl.permission == Permission::Allow
                && Operations::named_by(acl.operation).contains(write)
                && [&*self.principal, EVERYONE].contains(&&*acl.principal)
                && self.is_at(acl)
        });
        // A name that the grant covers, and that no narrower ACL can.
        let examples = grants.map(|acl| match acl.pattern_type {
            PatternType::Literal => acl.name.clone(),
            PatternType::Prefixed => format!("{}\0", acl.name),
        });
        let mut examples = iter::once(String::new()).chain(examples);
        examples.any(|name| (self.operations(acls, Resource::Topic(&name))).contains(write))
    }

    /// Compares addresses and not their spellings, of which IPv6 has many.
    fn is_at(&self, acl: &Acl) -> bool {
        let is_own = |address: IpAddr| address.to_canonical() == self.host;
        acl.host == WILDCARD || acl.host.parse().is_ok_and(is_own)
    }
}

//! Creating and deleting ACLs.

use std::net::IpAddr;
use std::sync::Arc;

use super::{Draft, MAX_NAME_BYTES, check_name, check_room};
use crate::controller::{Outcome, Reason, Refusal, Verdict};
use crate::metadata::{Access, AclChanges, Image, Record, quoted};
use crate::protocol::{Acl, AclFilter, ResourceType};
use crate::{group, transaction};

/// The longest names of resources are the ids of groups and transactions.
const MAX_RESOURCE_BYTES: usize = group::MAX_ID_BYTES;
const _: () = assert!(transaction::MAX_ID_BYTES <= MAX_RESOURCE_BYTES);
const MAX_PRINCIPAL_BYTES: usize = "User:".len() + MAX_NAME_BYTES;
pub(super) const MAX_ACLS: usize = 50_000;
pub(super) const MAX_DELETED_PER_REQUEST: usize = 10_000;
/// The controller shares its thread with clients and heartbeats.
pub(super) const MAX_VISITED_PER_REQUEST: usize = 5_000_000;

/// Holds a request's filters against the ACLs as it found them. So, as in Kafka, filters that
/// overlap each list all that they match.
pub(super) struct Search {
    access: Arc<Access>,
    visited: usize,
    found: usize,
}

impl Search {
    pub fn new(image: &Image) -> Self {
        Self {
            access: image.access().clone(),
            visited: 0,
            found: 0,
        }
    }

    fn find(&mut self, filter: &AclFilter) -> Result<Vec<Acl>, Refusal> {
        if self.visited >= MAX_VISITED_PER_REQUEST {
            let message = "the request has too many filters that name no resource; split it";
            return Err(Reason::OverLimit.because(message));
        }
        let candidates = self.access.acl_candidates(filter);
        let visited = candidates.inspect(|_| self.visited += 1);
        let found: Vec<_> = visited.filter(|acl| filter.matches(acl)).collect();
        if self.found + found.len() > MAX_DELETED_PER_REQUEST {
            return Err(Reason::OverLimit.because(format!(
                "a request deletes at most {MAX_DELETED_PER_REQUEST} ACLs; use narrower filters"
            )));
        }
        self.found += found.len();
        Ok(found.into_iter().cloned().collect())
    }
}

impl Draft<'_> {
    pub(super) fn create_acl(&mut self, acl: &Acl) -> Verdict {
        check_acl(acl)?;
        let acls = &self.image.access().acls;
        if !acls.contains(acl) {
            check_room("ACLs", acls.len(), MAX_ACLS)?;
            let (added, removed) = (vec![acl.clone()], Vec::new());
            self.write(Record::Acls(AclChanges { added, removed }));
        }
        Ok(Outcome::Done)
    }

    pub(super) fn delete_acls(&mut self, filter: &AclFilter) -> Verdict {
        let found = self.acl_search.find(filter)?;
        if !found.is_empty() {
            let (added, removed) = (Vec::new(), found.clone());
            self.write(Record::Acls(AclChanges { added, removed }));
        }
        Ok(Outcome::AclsDeleted(found))
    }
}

/// Kafka also stores ACLs that can never apply. A denial of that kind would give false comfort.
fn check_acl(acl: &Acl) -> Result<(), Refusal> {
    let reason = Reason::InvalidRequest;
    check_name("a resource's name", &acl.name, MAX_RESOURCE_BYTES, reason)?;
    check_name("a principal", &acl.principal, MAX_PRINCIPAL_BYTES, reason)?;
    let message = if acl.resource_type == ResourceType::Cluster && acl.name != Acl::CLUSTER {
        format!("the cluster's name in an ACL is {}", Acl::CLUSTER)
    } else if acl
        .principal
        .strip_prefix("User:")
        .is_none_or(str::is_empty)
    {
        let principal = quoted(&acl.principal);
        format!("the principal {principal} must have the form User:NAME, or be User:*")
    } else if acl.host != "*" && acl.host.parse::<IpAddr>().is_err() {
        format!("the host {} must be an IP address or *", quoted(&acl.host))
    } else {
        return Ok(());
    };
    Err(reason.because(message))
}

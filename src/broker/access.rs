//! Holds a session's requests against the ACLs of the image that its shard serves.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;

use super::cluster::Cluster;
use super::routing::find_topic;
use super::session::Session;
use crate::controller::{Reason, Refusal};
use crate::metadata::{Image, Topic, quoted};
use crate::protocol::{AclOperation, ErrorCode, TopicId};
use crate::runtime;
use crate::security::acl::{Operations, Resource, Subject};

/// A session's further topics are looked up each time.
const MAX_REMEMBERED_TOPICS: usize = 256;
/// No topic has a longer name.
const MAX_REMEMBERED_NAME_BYTES: usize = 249;
const CHECKS_PER_PAUSE: usize = 256;

/// Lets other tasks run now and then, given how many checks a request has had. Few cost nothing.
#[inline]
pub async fn pace_checks(done: usize) {
    if done % CHECKS_PER_PAUSE == CHECKS_PER_PAUSE - 1 {
        runtime::yield_if_needed().await;
    }
}

/// Whom a node checks. It is fixed at start.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Some listener authenticates, so ACLs hold on all of them.
    pub is_enforced: bool,
    /// Principals that may do anything.
    pub superusers: Vec<String>,
}

/// What a session has been found to be allowed, so that Produce and Fetch cost the same with any
/// number of ACLs.
#[derive(Default)]
pub struct Verdicts(RefCell<Remembered>);

#[derive(Default)]
struct Remembered {
    access_version: u64,
    topics: HashMap<Box<str>, Operations>,
}

/// The topics of a request that were denied, each by its place there, in order.
#[derive(Default)]
pub struct Denials(Vec<(usize, ErrorCode)>);

impl Denials {
    /// The verdict on all the topics together.
    pub fn overall(&self) -> Result<(), ErrorCode> {
        self.0.first().map_or(Ok(()), |&(_, code)| Err(code))
    }

    /// The verdict on each topic in turn. It has no end.
    pub fn verdicts(self) -> impl Iterator<Item = Result<(), ErrorCode>> {
        let mut denials = self.0.into_iter().peekable();
        (0..).map(move |place| {
            let denial = denials.next_if(|&(denied, _)| denied == place);
            denial.map_or(Ok(()), |(_, code)| Err(code))
        })
    }
}

impl Session {
    /// Logs a denial, and gives its code.
    #[inline]
    pub fn check(
        &self,
        cluster: &Cluster,
        operation: AclOperation,
        resource: Resource<'_>,
    ) -> Result<(), ErrorCode> {
        if self.is_exempt(cluster) || self.recall(cluster, resource).contains(operation) {
            return Ok(());
        }
        self.log_denial(cluster, operation, resource);
        Err(resource.denial())
    }

    /// Like `check`, for a request to the controller about a topic or the cluster.
    pub fn check_admin(
        &self,
        cluster: &Cluster,
        operation: AclOperation,
        resource: Resource<'_>,
    ) -> Result<(), Refusal> {
        // Without the topic's name, which a client that gave an id may not be allowed to know.
        let (reason, object) = match resource {
            Resource::Topic(_) => (Reason::TopicDenied, "it"),
            _ => (Reason::ClusterDenied, "the cluster"),
        };
        let message = || {
            let principal = quoted(&self.principal);
            format!("{principal} is not allowed {operation:?} on {object}")
        };
        (self.check(cluster, operation, resource)).map_err(|_| reason.because(message()))
    }

    /// Logs a denial.
    pub fn may_on_cluster(&self, cluster: &Cluster, operation: AclOperation) -> bool {
        self.check(cluster, operation, Resource::Cluster).is_ok()
    }

    /// Logs nothing: for what is left out of a list, or may yet be allowed in another way.
    pub fn may(&self, cluster: &Cluster, operation: AclOperation, resource: Resource<'_>) -> bool {
        self.operations(cluster, resource).contains(operation)
    }

    /// For the field of a reply that lists them.
    pub fn authorized_operations(&self, cluster: &Cluster, resource: Resource<'_>) -> i32 {
        self.operations(cluster, resource).to_field(resource)
    }

    /// Whether it may have a producer id without a transactional id.
    pub fn check_idempotent_write(&self, cluster: &Cluster) -> Result<(), ErrorCode> {
        let is_writer = |it: Subject| it.may_write_somewhere(&cluster.access().acls);
        match self.subject(cluster).is_none_or(is_writer) {
            true => Ok(()),
            false => self.check(cluster, AclOperation::IdempotentWrite, Resource::Cluster),
        }
    }

    /// Checks each topic of a request, and lets other tasks run if there are many.
    pub async fn check_topics<Item>(
        &self,
        cluster: &Cluster,
        operation: AclOperation,
        topics: &[Item],
        name: fn(&Item) -> &str,
    ) -> Denials {
        let mut denials = Denials::default();
        if self.is_exempt(cluster) {
            return denials;
        }
        for (place, topic) in topics.iter().enumerate() {
            pace_checks(place).await;
            if let Err(code) = self.check(cluster, operation, Resource::Topic(name(topic))) {
                denials.0.push((place, code));
            }
        }
        denials
    }

    /// Leaves out of a list what it may not describe.
    pub async fn keep_visible<Item>(
        &self,
        cluster: &Cluster,
        items: Vec<Item>,
        resource: fn(&Item) -> Resource<'_>,
    ) -> Vec<Item> {
        if self.is_exempt(cluster) {
            return items;
        }
        let mut visible = Vec::new();
        for item in items {
            if self.may(cluster, AclOperation::Describe, resource(&item)) {
                visible.push(item);
            }
            runtime::yield_if_needed().await;
        }
        visible
    }

    /// The topic that a request names. A name that is denied is so whether or not a topic has it.
    #[inline]
    pub fn find_topic<'a>(
        &self,
        cluster: &Cluster,
        operation: AclOperation,
        image: &'a Image,
        (name, id): (&str, Option<TopicId>),
    ) -> Result<&'a Arc<Topic>, ErrorCode> {
        let found = find_topic(image, name, id);
        let name = if id.is_some() { &found?.name } else { name };
        self.check(cluster, operation, Resource::Topic(name))?;
        found
    }

    /// `None` if no ACL holds for it.
    pub fn subject(&self, cluster: &Cluster) -> Option<Subject> {
        (!self.is_exempt(cluster)).then(|| Subject {
            principal: self.principal.clone(),
            host: self.host,
            is_allowed_by_default: cluster.settings().allow_everyone_if_no_acl_found,
        })
    }

    #[inline]
    fn is_exempt(&self, cluster: &Cluster) -> bool {
        let policy = cluster.policy();
        !policy.is_enforced || policy.superusers.iter().any(|it| **it == *self.principal)
    }

    fn operations(&self, cluster: &Cluster, resource: Resource<'_>) -> Operations {
        let look_up = |it: Subject| it.operations(&cluster.access().acls, resource);
        self.subject(cluster).map_or(Operations::ALL, look_up)
    }

    fn recall(&self, cluster: &Cluster, resource: Resource<'_>) -> Operations {
        let Resource::Topic(name) = resource else {
            return self.operations(cluster, resource);
        };
        let mut remembered = self.verdicts.0.borrow_mut();
        if remembered.access_version != cluster.access_version() {
            remembered.access_version = cluster.access_version();
            remembered.topics.clear();
        }
        if let Some(&operations) = remembered.topics.get(name) {
            return operations;
        }
        let operations = self.operations(cluster, resource);
        if remembered.topics.len() < MAX_REMEMBERED_TOPICS
            && name.len() <= MAX_REMEMBERED_NAME_BYTES
        {
            remembered.topics.insert(name.into(), operations);
        }
        operations
    }

    #[cold]
    fn log_denial(&self, cluster: &Cluster, operation: AclOperation, resource: Resource<'_>) {
        cluster.denials.warn(format_args!(
            "denied {operation:?} on {resource} to {} at {}",
            quoted(&self.principal),
            self.host
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_falls_on_its_own_topic_and_fails_the_whole() {
        let code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
        let denials = Denials(vec![(1, code), (2, code), (4, code)]);
        assert_eq!(denials.overall(), Err(code));
        let allowed = denials.verdicts().map(|verdict| verdict.is_ok());
        assert!(allowed.take(6).eq([true, false, false, true, false, true]));
        assert_eq!(Denials::default().overall(), Ok(()));
    }
}

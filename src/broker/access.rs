//! Holds a session's requests against the ACLs.

use super::cluster::Cluster;
use super::session::Session;
use crate::protocol::AclOperation;

/// Whom a node checks. It is fixed at start.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Some listener authenticates, so ACLs hold on all of them.
    pub is_enforced: bool,
    /// Principals that may do anything.
    pub superusers: Vec<String>,
}

/// What a session has been found to be allowed.
#[derive(Default)]
pub struct Verdicts {}

impl Session {
    pub fn may_on_cluster(&self, cluster: &Cluster, _: AclOperation) -> bool {
        let policy = cluster.policy();
        !policy.is_enforced || policy.superusers.iter().any(|it| **it == *self.principal)
    }
}

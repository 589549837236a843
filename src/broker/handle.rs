//! The way to a running node from threads that are not its shards.

use std::rc::Rc;
use std::sync::Arc;

use super::drives;
use super::quorum::ControllerHandle;
use super::shard::{Mailboxes, Shard};
use super::visits;
use crate::peer::visit::Visitor;
use crate::protocol::{AclOperation, TopicId};
use crate::runtime::ShardId;
use crate::security::acl::Resource;

/// Asks a node things, from any thread or runtime.
#[derive(Clone)]
pub struct Handle {
    pub(super) mailboxes: Mailboxes,
    pub(super) controller: ControllerHandle,
    pub(super) advertised: (Arc<str>, u16),
}

impl Handle {
    /// Says what keeps the node from serving all that it should, if anything does.
    pub async fn check(&self) -> Result<(), String> {
        let check = async |shard: Rc<Shard>| drives::trouble(&shard);
        for trouble in self.mailboxes.ask_all(check).await {
            trouble.ok_or("the node is stopping")?.map_or(Ok(()), Err)?;
        }
        self.controller.trouble().await.map_or(Ok(()), Err)
    }

    /// Returns once each shard has run a task, or has exited.
    pub async fn hear_from_every_shard(&self) {
        self.mailboxes.ask_all(async |_| {}).await;
    }

    pub async fn may_describe_cluster(&self, visitor: Visitor) -> bool {
        let check = async move |shard: Rc<Shard>| {
            let session = visits::session_of(&visitor);
            session.may(&shard.cluster, AclOperation::Describe, Resource::Cluster)
        };
        self.mailboxes.ask(ShardId(0), check).await == Some(true)
    }

    /// The topic's id and number of partitions, as this node knows them. No ACL is checked.
    pub async fn topic_shape(&self, name: &str) -> Option<(TopicId, i32)> {
        let name = name.to_owned();
        let look_up = async move |shard: Rc<Shard>| {
            (shard.cluster.image().topic(&name)).map(|topic| (topic.id, topic.partition_count()))
        };
        self.mailboxes.ask(ShardId(0), look_up).await?
    }

    /// Where clients reach the default listener.
    pub fn advertised(&self) -> (&str, u16) {
        (&self.advertised.0, self.advertised.1)
    }
}

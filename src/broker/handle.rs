//! The way to a running node from threads that are not its shards.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use super::drives;
use super::quorum::ControllerHandle;
use super::session::Session;
use super::shard::{Mailboxes, Shard};
use crate::protocol::AclOperation;
use crate::runtime::ShardId;
use crate::security::acl::Resource;

/// Asks a node things, from any thread or runtime.
#[derive(Clone)]
pub struct Handle {
    pub(super) mailboxes: Mailboxes,
    pub(super) controller: ControllerHandle,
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

    pub async fn may_describe_cluster(&self, principal: Arc<str>, host: IpAddr) -> bool {
        let check = async move |shard: Rc<Shard>| {
            let session = Session::new("default".into(), host, principal);
            session.may(&shard.cluster, AclOperation::Describe, Resource::Cluster)
        };
        self.mailboxes.ask(ShardId(0), check).await == Some(true)
    }

    /// Where clients reach the default listener.
    pub async fn address(&self) -> Option<String> {
        let address = async |shard: Rc<Shard>| {
            let image = shard.cluster.image();
            let node = image.node(shard.cluster.node_id())?;
            Some(format!("{}:{}", node.host, node.port))
        };
        self.mailboxes.ask(ShardId(0), address).await?
    }
}

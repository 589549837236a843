//! Gathers a node's figures, from any thread. `None` means that the node is stopping.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::join_all;

use super::{Census, Counts};
use crate::broker::shard::Shard;
use crate::broker::{Handle, drives};
use crate::controller::QuorumStatus;
use crate::metadata::Image;
use crate::peer::calls::DriveReport;
use crate::runtime::{self, Priority, ReplyReceiver, ShardId};

/// All that names no topic or group.
#[derive(Default)]
pub struct NodeReport {
    pub counts: Counts,
    pub image: Arc<Image>,
    pub census: Census,
    pub quorum: QuorumStatus,
    /// Without their replicas.
    pub drives: Vec<DriveReport>,
    pub is_ready: bool,
}

impl Handle {
    pub async fn counts(&self) -> Option<Counts> {
        let copy = async |shard: Rc<Shard>| Counts::of(&shard);
        let each: Option<Vec<_>> = self.mailboxes.ask_all(copy).await.into_iter().collect();
        each?.into_iter().reduce(Counts::and)
    }

    pub async fn report(&self) -> Option<NodeReport> {
        let counts = self.counts().await?;
        let look = async |shard: Rc<Shard>| {
            let (cluster, drives) = (&shard.cluster, drives::survey_space(&shard).await);
            (cluster.image(), cluster.node_settings().clone(), drives)
        };
        let (image, settings, drives) = self.mailboxes.ask(ShardId(0), look).await?;
        Some(NodeReport {
            census: Census::take(&image, counts.node, &settings),
            quorum: self.controller.status().await,
            is_ready: self.check().await.is_ok(),
            counts,
            image,
            drives,
        })
    }

    /// Runs `work` on a shard at background priority. It should yield often.
    pub(super) fn ask_gently<T: Send + 'static, F: Future<Output = T> + 'static>(
        &self,
        shard: ShardId,
        work: impl FnOnce(Rc<Shard>) -> F + Send + 'static,
    ) -> ReplyReceiver<T> {
        let (reply, answer) = runtime::reply();
        self.mailboxes.send(shard, |shard| {
            let work = work(shard.clone());
            runtime::spawn_in(Priority::Background, async move { reply.send(work.await) });
        });
        answer
    }

    pub(super) async fn ask_all_gently<T: Send + 'static, F: Future<Output = T> + 'static>(
        &self,
        work: impl FnOnce(Rc<Shard>) -> F + Clone + Send + 'static,
    ) -> Option<Vec<T>> {
        let asked = (self.mailboxes.shards()).map(|shard| self.ask_gently(shard, work.clone()));
        join_all(asked).await.into_iter().collect()
    }
}

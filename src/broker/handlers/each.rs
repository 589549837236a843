//! Requests that name many groups or transactional ids, each with a coordinator of its own.

use futures_util::{StreamExt, stream};

use super::admin::distinct;
use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::protocol::AclOperation::Describe;
use crate::protocol::Str;
use crate::runtime;
use crate::security::acl::Resource;

const CONCURRENT_QUESTIONS: usize = 256;

/// Asks about each key once, however often it is named. The answers keep the order.
pub async fn ask_each<Question, Answer>(
    questions: impl Iterator<Item = Question>,
    key: fn(&Question) -> Option<&Str>,
    ask: impl AsyncFn(Question) -> Answer,
) -> impl Iterator<Item = Answer> {
    let questions = distinct(questions.collect(), |question| key(question).cloned());
    let answers = stream::iter(questions).map(async |(question, _)| {
        runtime::yield_if_needed().await;
        ask(question).await
    });
    let answers: Vec<_> = answers.buffered(CONCURRENT_QUESTIONS).collect().await;
    answers.into_iter()
}

/// Leaves out of a list what the session may not describe.
pub async fn keep_visible<Item>(
    cluster: &Cluster,
    session: &Session,
    items: Vec<Item>,
    resource: fn(&Item) -> Resource<'_>,
) -> Vec<Item> {
    let mut visible = Vec::new();
    for item in items {
        if session.may(cluster, Describe, resource(&item)) {
            visible.push(item);
        }
        runtime::yield_if_needed().await;
    }
    visible
}

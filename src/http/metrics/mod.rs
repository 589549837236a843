//! `GET /metrics` for Prometheus, and `GET /metrics/summary` for the console's charts.
//!
//! Only a caller who may describe the cluster gets the series that name topics and groups.

mod groups;
mod listing;
mod node;
mod process;
mod summary;
#[cfg(test)]
mod tests;
mod text;
mod topics;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use bytes::Bytes;
use serde::Deserialize;
use tokio::sync::Mutex;

use self::listing::Listing;
use self::text::Text;
use super::caller::Caller;
use super::{Node, Rejection};
use crate::broker::Handle;

/// Less than Prometheus waits by default, so that it hears why.
const PATIENCE: Duration = Duration::from_secs(8);
/// The most topics, partitions, groups and so on that have series, of each kind.
const MAX_LISTED: usize = 10_000;

/// Scrapes take turns, so that many at once cost the shards no more than one after another.
/// It holds the last one's text.
type Turn = Arc<Mutex<Bytes>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Detail {
    Node,
    Topics,
    #[default]
    Partitions,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Parameters {
    #[serde(default)]
    detail: Detail,
}

pub(super) fn routes() -> Router<Node> {
    Router::new()
        .route("/metrics", get(scrape).layer(Extension(Turn::default())))
        .route("/metrics/summary", get(summarize))
}

async fn scrape(
    State(node): State<Node>,
    Extension(turn): Extension<Turn>,
    caller: Option<Caller>,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Result<Response, Rejection> {
    let Query(parameters) =
        parameters.map_err(|error| Rejection::new(StatusCode::BAD_REQUEST, error.body_text()))?;
    let text = ask(&node, async |broker| {
        let detail = match caller {
            Some(caller) if caller.may_describe_cluster().await => parameters.detail,
            _ => Detail::Node,
        };
        // Those with no login must not be able to keep Prometheus from its turn.
        if detail == Detail::Node {
            return gather(&broker, detail, Text::default()).await;
        }
        let mut last = turn.lock().await;
        *last = gather(&broker, detail, Text::in_place_of(mem::take(&mut last))).await?;
        Some(last.clone())
    });
    Ok(([(header::CONTENT_TYPE, text::CONTENT_TYPE)], text.await?).into_response())
}

async fn summarize(State(node): State<Node>) -> Result<Response, Rejection> {
    let counts = ask(&node, async |broker| broker.counts().await).await?;
    let json = summary::of(&counts).to_string();
    Ok(([(header::CONTENT_TYPE, "application/json")], json).into_response())
}

/// `question` gives `None` if the node stops first.
async fn ask<T, F: Future<Output = Option<T>>>(
    node: &Node,
    question: impl FnOnce(Handle) -> F,
) -> Result<T, Rejection> {
    let unavailable = |why| {
        Rejection::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the node is {why}"),
        )
    };
    let broker = node.broker().map_err(unavailable)?;
    let answer = tokio::time::timeout(PATIENCE, question(broker)).await;
    let answer = answer.map_err(|_| unavailable("too busy to answer, or a shard is stuck"))?;
    answer.ok_or_else(|| unavailable("stopping"))
}

async fn gather(broker: &Handle, detail: Detail, mut text: Text) -> Option<Bytes> {
    let report = broker.report().await?;
    node::write(&mut text, &report);
    if detail != Detail::Node {
        let image = &report.image;
        let (replicas, traffic) = (
            broker.replica_reports().await?,
            broker.topic_traffic().await?,
        );
        let mut listing = Listing::new(MAX_LISTED);
        topics::write_topics(&mut text, &mut listing, image, &replicas, &traffic);
        if detail == Detail::Partitions {
            topics::write_partitions(
                &mut text,
                &mut listing,
                image,
                report.counts.node,
                &replicas,
            );
        }
        let lags = broker.group_lags(image).await?;
        groups::write_groups(&mut text, &mut listing, &lags);
        if detail == Detail::Partitions {
            groups::write_partitions(&mut text, &mut listing, &lags);
        }
        listing.write_omissions(&mut text);
    }
    Some(text.finish())
}

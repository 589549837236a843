//! The console: a page at `/`, with its files and the JSON that it reads under `/console/`.
//!
//! It changes nothing, and learns everything through the caller's own client. So it shows no more
//! than the caller could ask a Kafka listener for.

mod assets;
mod cluster;
mod gaps;
mod groups;
mod lag;
mod offsets;
mod page;
mod records;
mod reply;
mod topics;

use axum::Router;
use axum::routing::get;
use serde_json::json;

use self::reply::Reply;
use super::Node;
use super::caller::Caller;

pub(super) fn routes() -> Router<Node> {
    assets::routes()
        .route("/console/api/session", get(session))
        .route("/console/api/cluster", get(cluster::describe))
        .route("/console/api/topics", get(topics::list))
        .route("/console/api/topic", get(topics::describe))
        .route("/console/api/partitions", get(topics::partitions))
        .route("/console/api/settings", get(topics::settings))
        .route("/console/api/records", get(records::browse))
        .route("/console/api/groups", get(groups::list))
        .route("/console/api/group", get(groups::describe))
}

async fn session(caller: Caller) -> Reply {
    Reply(json!({ "principal": caller.principal(), "version": env!("CARGO_PKG_VERSION") }))
}

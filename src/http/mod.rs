//! The HTTP port: health, metrics, the REST proxy and the console.
//!
//! It has a thread of its own, so it takes no time from shards and answers even when one is stuck.

#[allow(dead_code, reason = "no route asks who is calling yet")]
mod caller;
mod console;
mod health;
mod metrics;
mod node;
mod rejection;
mod server;
#[cfg(test)]
mod tests;

use axum::Router;
use axum::http::StatusCode;

pub use self::node::Node;
use self::rejection::Rejection;
pub use self::server::Server;

pub fn routes(node: &Node) -> Router {
    let checked = node.clone();
    let health = health::routes(move || {
        let broker = checked.broker();
        async move { broker?.check().await }
    });
    Router::new()
        .merge(health)
        .merge(console::routes())
        .merge(metrics::routes())
        .fallback(Rejection::new(StatusCode::NOT_FOUND, "HTTP 404 Not Found"))
        .with_state(node.clone())
}

//! The HTTP port: health, metrics, the REST proxy and the console.
//!
//! It has threads of its own, so it takes no time from shards and answers even when one is stuck.

mod caller;
mod console;
mod guard;
mod health;
mod metrics;
mod node;
mod proxy;
mod recent;
mod rejection;
mod server;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, MutexGuard};

use axum::Router;
use axum::http::StatusCode;

use self::caller::Caller;
pub use self::caller::Terms;
pub use self::guard::Hosts;
pub use self::node::Node;
use self::rejection::Rejection;
pub use self::server::{Options, Server};

const WRONG_METHOD: &str = "this path does not take that method";

pub fn routes(node: &Node) -> Router {
    Router::new()
        .merge(health::routes())
        .merge(console::routes())
        .merge(metrics::routes())
        .merge(proxy::routes())
        .fallback(Rejection::new(StatusCode::NOT_FOUND, "HTTP 404 Not Found"))
        .method_not_allowed_fallback(Rejection::new(StatusCode::METHOD_NOT_ALLOWED, WRONG_METHOD))
        .with_state(node.clone())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}

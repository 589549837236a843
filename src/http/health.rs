//! `GET /health`: 200 while the node serves, and otherwise 503 with the reason.

use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;

/// A node that takes longer than this to answer is not healthy.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// Answers each request with a fresh call of `check`.
pub(super) fn routes<F, S>(check: impl Fn() -> F + Clone + Send + Sync + 'static) -> Router<S>
where
    S: Clone + Send + Sync + 'static,
    F: Future<Output = Result<(), String>> + Send + 'static,
{
    Router::new().route("/health", get(move || answer(check())))
}

async fn answer(check: impl Future<Output = Result<(), String>>) -> (StatusCode, String) {
    let verdict = tokio::time::timeout(CHECK_TIMEOUT, check).await;
    match verdict.unwrap_or_else(|_| Err(format!("no answer from a shard in {CHECK_TIMEOUT:?}"))) {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
    }
}

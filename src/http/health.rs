//! Liveness and readiness: 200, or 503 with the reason. They need no login.

use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONNECTION;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::Node;

/// What the path of each check starts with.
pub(super) const PATH: &str = "/health";
/// A node that takes longer than this to answer is not healthy.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) fn routes() -> Router<Node> {
    Router::new()
        .route("/health", get(readiness))
        .route("/health/ready", get(readiness))
        .route("/health/live", get(liveness))
}

async fn readiness(State(node): State<Node>) -> Response {
    answer(async { node.broker()?.check().await }).await
}

/// Fails only where a restart would help: not during recovery, nor for want of a disk or a quorum.
async fn liveness(State(node): State<Node>) -> Response {
    let check = async {
        if let Ok(broker) = node.broker() {
            broker.hear_from_every_shard().await;
        }
        Ok(())
    };
    answer(check).await
}

async fn answer(check: impl Future<Output = Result<(), String>>) -> Response {
    let verdict = tokio::time::timeout(CHECK_TIMEOUT, check).await;
    let silence = |_| Err(format!("no answer from a shard in {CHECK_TIMEOUT:?}"));
    let (status, text) = match verdict.unwrap_or_else(silence) {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
    };
    // A probe may be a script that reads until the connection closes.
    (status, [(CONNECTION, "close")], text).into_response()
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    async fn read(response: Response) -> (u16, String) {
        let status = response.status().as_u16();
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await;
        (status, String::from_utf8(body.unwrap().into()).unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_answers_200_or_else_503_with_the_reason() {
        assert_eq!(
            read(answer(ready(Ok(()))).await).await,
            (200, "ok\n".into())
        );
        let failed = answer(ready(Err("the disk failed".into()))).await;
        assert_eq!(read(failed).await, (503, "the disk failed\n".into()));
        let stuck = read(answer(pending()).await).await;
        assert_eq!(stuck, (503, "no answer from a shard in 2s\n".into()));
    }
}

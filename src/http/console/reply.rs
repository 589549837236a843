//! What every call of the console's API has in common: its parameters, limits and errors.

use std::time::Duration;

use axum::extract::{FromRequestParts, Query};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::gaps::Gaps;
use crate::client::{Error, ErrorKind};
use crate::http::Rejection;

/// A call may hold the metadata of every topic, or batches from many partitions.
const MAX_CALLS: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(10);

static CALLS: Semaphore = Semaphore::const_new(MAX_CALLS);

pub type Outcome<T = Reply> = Result<T, Rejection>;

/// A JSON object.
pub struct Reply(pub Value);

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        (
            [(CONTENT_TYPE, "application/json")],
            format!("{}\n", self.0),
        )
            .into_response()
    }
}

/// The query string. Unlike [`Query`], it is refused in JSON.
pub struct Parameters<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Parameters<T> {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Outcome<Self> {
        match Query::try_from_uri(&parts.uri) {
            Ok(Query(parameters)) => Ok(Self(parameters)),
            Err(error) => Err(mistake(error.body_text())),
        }
    }
}

/// Does a call's work within the limits, and adds the `gaps` that it has noted to its object.
pub async fn answer(gaps: &Gaps, work: impl Future<Output = Outcome<Value>>) -> Outcome {
    let Ok(_turn) = CALLS.try_acquire() else {
        let message = format!("the console is busy with {MAX_CALLS} other requests");
        return Err(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, message));
    };
    let Ok(outcome) = tokio::time::timeout(TIMEOUT, work).await else {
        let message = format!("the cluster gave no answer within {TIMEOUT:?}");
        return Err(Rejection::new(StatusCode::GATEWAY_TIMEOUT, message));
    };
    let mut object = outcome?;
    object["gaps"] = gaps.to_json();
    Ok(Reply(object))
}

pub fn mistake(message: impl Into<String>) -> Rejection {
    Rejection::new(StatusCode::BAD_REQUEST, message)
}

/// For a failure that leaves nothing to show.
pub fn refusal(error: Error) -> Rejection {
    let status = match error.kind() {
        ErrorKind::InvalidArgument => StatusCode::BAD_REQUEST,
        ErrorKind::NotAuthorized => StatusCode::FORBIDDEN,
        ErrorKind::UnknownTopic | ErrorKind::UnknownPartition | ErrorKind::UnknownGroup => {
            StatusCode::NOT_FOUND
        }
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    Rejection::new(status, error.to_string())
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures_util::future::join_all;
    use serde_json::json;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn stuck_calls_shut_others_out_only_until_they_time_out() {
        let gaps = Gaps::new();
        let outcomes = join_all((0..=MAX_CALLS).map(|_| answer(&gaps, pending()))).await;
        let statuses = outcomes
            .into_iter()
            .map(|it| it.err().unwrap().status.as_u16());
        let expected = [vec![504; MAX_CALLS], vec![503]].concat();
        assert_eq!(Vec::from_iter(statuses), expected);

        let reply = answer(&gaps, async { Ok(json!({})) }).await.unwrap();
        assert_eq!(reply.0, json!({ "gaps": [] }));
    }
}

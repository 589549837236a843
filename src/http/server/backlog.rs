//! Bounds the memory of replies that their callers have not yet taken.
//!
//! A reply outlives its request's turn, and a slow caller keeps it until its connection times out.

use std::sync::Arc;

use axum::body::{Body, HttpBody, to_bytes};
use axum::http::StatusCode;
use axum::response::Response;
use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::http::Rejection;

const MAX_BYTES: usize = 64 << 20;
/// The limit on connections bounds replies up to this size, so they go out whatever others hold.
const UNCOUNTED_BYTES: usize = 256 << 10;

/// Marks a reply that its route has counted. It may report effects, so it is never refused.
#[derive(Clone, Copy)]
pub struct Counted;

pub(super) struct Backlog(Arc<Semaphore>);

struct Held {
    bytes: Bytes,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Backlog {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(MAX_BYTES)))
    }

    /// Counts a reply until the socket has taken it. One larger than the limit goes out alone.
    pub async fn admit(&self, reply: Response) -> Result<Response, Rejection> {
        let size = reply.body().size_hint().lower() as usize;
        if size <= UNCOUNTED_BYTES || reply.extensions().get::<Counted>().is_some() {
            return Ok(reply);
        }
        let room = Arc::clone(&self.0).try_acquire_many_owned(size.min(MAX_BYTES) as u32);
        let _room = room.map_err(|_| {
            let message = "too many large replies are waiting for their callers; try again";
            Rejection::new(StatusCode::SERVICE_UNAVAILABLE, message)
        })?;
        let (head, body) = reply.into_parts();
        let bytes = to_bytes(body, usize::MAX).await.map_err(|error| {
            Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
        })?;
        let body = Body::from(Bytes::from_owner(Held { bytes, _room }));
        Ok(Response::from_parts(head, body))
    }
}

#[cfg(test)]
mod tests {
    use axum::Extension;
    use axum::response::IntoResponse;

    use super::*;

    #[tokio::test]
    async fn a_reply_that_is_not_taken_keeps_out_only_other_large_ones() {
        let (backlog, reply) = (Backlog::new(), |size| vec![0_u8; size].into_response());
        let untaken = backlog.admit(reply(MAX_BYTES + 1)).await.unwrap();
        let large = UNCOUNTED_BYTES + 1;
        let refusal = backlog.admit(reply(large)).await.unwrap_err();
        assert_eq!(refusal.status, StatusCode::SERVICE_UNAVAILABLE);
        backlog.admit(reply(UNCOUNTED_BYTES)).await.unwrap();
        let counted = (Extension(Counted), reply(large)).into_response();
        backlog.admit(counted).await.unwrap();

        drop(untaken);
        let body = backlog.admit(reply(large)).await.unwrap().into_body();
        assert_eq!(to_bytes(body, usize::MAX).await.unwrap().len(), large);
    }
}

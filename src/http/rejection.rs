//! A refusal in the form that Confluent's REST Proxy gives it, which all of the port uses.

use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use serde_json::json;

#[derive(Clone, Debug)]
pub struct Rejection {
    pub status: StatusCode,
    pub message: String,
}

impl Rejection {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { status, message }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let body = json!({ "error_code": self.status.as_u16(), "message": self.message });
        let challenge = (self.status == StatusCode::UNAUTHORIZED).then_some([(
            WWW_AUTHENTICATE,
            r#"Basic realm="ringwake", charset="UTF-8""#,
        )]);
        let pause =
            (self.status == StatusCode::SERVICE_UNAVAILABLE).then_some([(RETRY_AFTER, "1")]);
        let content_type = [(CONTENT_TYPE, "application/json")];
        (
            self.status,
            content_type,
            challenge,
            pause,
            format!("{body}\n"),
        )
            .into_response()
    }
}

//! Refusals, with Confluent's error codes.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::body::json;
use crate::client::{Error, ErrorKind};

/// Messages quote their callers, and a whole body is too much to send back.
const MAX_MESSAGE_BYTES: usize = 1024;

/// The first three digits are the HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    BadRequest = 40002,
    NotAuthenticated = 40101,
    NotAuthorized = 40301,
    NoTopic = 40401,
    NoPartition = 40402,
    NoInstance = 40403,
    WrongFormat = 40601,
    InstanceExists = 40902,
    IllegalState = 40903,
    BadSetting = 42204,
    TooMany = 42901,
    Kafka = 50002,
    Retriable = 50003,
}

#[derive(Debug, Serialize)]
pub struct Fault {
    #[serde(skip)]
    pub status: StatusCode,
    pub error_code: u16,
    pub message: String,
}

impl Fault {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let error_code = code as u16;
        let status = StatusCode::from_u16(error_code / 100).expect("a code starts with a status");
        Self {
            error_code,
            ..Self::plain(status, message)
        }
    }

    /// One whose code is its status.
    pub fn plain(status: StatusCode, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > MAX_MESSAGE_BYTES {
            // The cause is at the start, and its place at the end.
            let start = message.floor_char_boundary(MAX_MESSAGE_BYTES / 2);
            let end = message.ceil_char_boundary(message.len() - MAX_MESSAGE_BYTES / 2);
            message = format!("{}…{}", &message[..start], &message[end..]);
        }
        Self {
            status,
            error_code: status.as_u16(),
            message,
        }
    }

    /// The body is JSON, but not what the route takes.
    pub fn unprocessable(message: impl Into<String>) -> Self {
        Self::plain(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub fn no_partition(topic: &str, partition: impl std::fmt::Display, count: usize) -> Self {
        let message =
            format!("topic {topic} has no partition {partition}: it has {count}, numbered from 0");
        Self::new(Code::NoPartition, message)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let code = match error.kind() {
            ErrorKind::InvalidArgument => Code::BadRequest,
            ErrorKind::Authentication => Code::NotAuthenticated,
            ErrorKind::NotAuthorized => Code::NotAuthorized,
            ErrorKind::UnknownTopic => Code::NoTopic,
            ErrorKind::UnknownPartition => Code::NoPartition,
            ErrorKind::GroupInUse | ErrorKind::PartitionsLost | ErrorKind::NoCommittedOffset => {
                Code::IllegalState
            }
            _ if error.is_retriable() => Code::Retriable,
            _ => Code::Kafka,
        };
        Self::new(code, error.to_string())
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        (self.status, json(&self)).into_response()
    }
}

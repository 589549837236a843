//! Writing records. A request is checked whole before any of it is sent, so a refusal writes nothing.

use std::borrow::Cow;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::body::{List, parse, to_text};
use super::call::{Call, Segments};
use super::fault::{Code, Fault};
use super::format::{Format, V2};
use crate::client::{self, Acknowledgement, Producer, Record};

pub const MAX_BODY_BYTES: usize = 16 << 20;
/// What a record takes besides its text: its parsed form, its delivery and its part of the reply.
const RECORD_OVERHEAD_BYTES: usize = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with \"records\"")]
struct Batch<'a> {
    #[serde(borrow)]
    records: List<Embedded<'a>>,
    // Clients made from Confluent's classes send these as null.
    key_schema: Option<IgnoredAny>,
    key_schema_id: Option<IgnoredAny>,
    value_schema: Option<IgnoredAny>,
    value_schema_id: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a \"value\"")]
struct Embedded<'a> {
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    partition: Option<i32>,
}

struct Decoded<'a> {
    key: Option<Cow<'a, [u8]>>,
    value: Option<Cow<'a, [u8]>>,
    partition: Option<i32>,
}

#[derive(Serialize)]
struct Reply {
    offsets: Vec<Outcome>,
    key_schema_id: (),
    value_schema_id: (),
}

#[derive(Default, Serialize)]
struct Outcome {
    partition: Option<i32>,
    offset: Option<i64>,
    error_code: Option<u16>,
    error: Option<String>,
}

pub async fn to_topic(
    call: Call,
    Segments(topic): Segments<String>,
    request: Request,
) -> Result<Response, Fault> {
    produce(call, &topic, None, request).await
}

pub async fn to_partition(
    call: Call,
    Segments((topic, partition)): Segments<(String, i32)>,
    request: Request,
) -> Result<Response, Fault> {
    produce(call, &topic, Some(partition), request).await
}

async fn produce(
    mut call: Call,
    topic: &str,
    partition: Option<i32>,
    request: Request,
) -> Result<Response, Fault> {
    let format = Format::of_request(request.headers())?;
    let body = call.room.receive(request, MAX_BODY_BYTES).await?;
    let records = decode(&body, format, partition)?;
    (call.room).grow_to(body.len() + records.len() * RECORD_OVERHEAD_BYTES)?;

    let kept = call.proxy.producers.get(&call)?;
    let count = kept.partition_count(topic, &call.broker).await?;
    let mut named = records.iter().filter_map(|record| record.partition);
    if let Some(absent) = named.find(|partition| !(0..count).contains(partition)) {
        return Err(Fault::no_partition(topic, absent, count as usize));
    }
    let offsets = write(&kept.producer, topic, &records).await;

    let is_denied = |it: &Outcome| it.error_code == Some(Code::NotAuthorized as u16);
    let status = match offsets.iter().any(is_denied) {
        true => StatusCode::FORBIDDEN,
        false => StatusCode::OK,
    };
    let reply = to_text(&Reply {
        offsets,
        key_schema_id: (),
        value_schema_id: (),
    });
    Ok((status, call.room.reply(V2, reply, ())).into_response())
}

/// `partition` is for the records that name none.
fn decode(body: &[u8], format: Format, partition: Option<i32>) -> Result<Vec<Decoded<'_>>, Fault> {
    let batch: Batch<'_> = parse(body)?;
    let schema =
        (batch.key_schema.or(batch.key_schema_id)).or(batch.value_schema.or(batch.value_schema_id));
    if schema.is_some() {
        return Err(Fault::unprocessable(
            "schemas are not supported: serialize the records, and send them as binary",
        ));
    }
    if batch.records.0.is_empty() {
        return Err(Fault::unprocessable("\"records\" must not be empty"));
    }
    let mut records = Vec::with_capacity(batch.records.0.len());
    for (index, record) in batch.records.0.into_iter().enumerate() {
        let refuse = |field, problem| {
            let message = format!("records[{index}].{field} {problem}");
            Fault::plain(StatusCode::BAD_REQUEST, message)
        };
        let key = record.key.map(|key| format.decode(key)).transpose();
        let value = record.value.map(|value| format.decode(value)).transpose();
        records.push(Decoded {
            key: key.map_err(|problem| refuse("key", problem))?,
            value: value.map_err(|problem| refuse("value", problem))?,
            partition: record.partition.or(partition),
        });
    }
    Ok(records)
}

async fn write(producer: &Producer, topic: &str, records: &[Decoded<'_>]) -> Vec<Outcome> {
    let mut deliveries = Vec::with_capacity(records.len());
    for decoded in records {
        let mut record = Record::new(topic);
        if let Some(key) = &decoded.key {
            record = record.key(key);
        }
        if let Some(value) = &decoded.value {
            record = record.value(value);
        }
        if let Some(partition) = decoded.partition {
            record = record.partition(partition);
        }
        deliveries.push(producer.send(record).await);
    }
    let mut outcomes = Vec::with_capacity(records.len());
    for delivery in deliveries {
        outcomes.push(Outcome::of(async { delivery?.await }.await));
    }
    outcomes
}

impl Outcome {
    fn of(result: client::Result<Acknowledgement>) -> Self {
        let error = match result {
            Ok(acknowledgement) => {
                return Self {
                    partition: Some(acknowledgement.partition),
                    offset: acknowledgement.offset,
                    ..Self::default()
                };
            }
            Err(error) => error,
        };
        let code = match error.kind() {
            client::ErrorKind::NotAuthorized => Code::NotAuthorized,
            _ if error.is_retriable() => Code::Retriable,
            _ => Code::Kafka,
        };
        Self {
            error_code: Some(code as u16),
            error: Some(error.to_string()),
            ..Self::default()
        }
    }
}

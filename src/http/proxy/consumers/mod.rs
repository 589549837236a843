//! The routes of consumer instances.

mod commands;
mod instance;
mod page;
mod replies;
mod settings;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, Request};
use axum::http::header::HOST;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;

use self::commands::{Commit, Offset, Partition, Partitions, Seek, Subscribe};
use self::instance::Instance;
use self::page::Page;
use self::settings::{MAX_WAIT, Settings};
use super::Owner;
use super::allowance::Allowance;
use super::body::{command, json, optional_command};
use super::call::{Call, Segments};
use super::fault::{Code, Fault};
use super::leases::Leases;
use crate::client::Position;

const MAX_INSTANCES: usize = 256;
const MAX_INSTANCES_EACH: usize = 128;
const MAX_IDLE: Duration = Duration::from_secs(5 * 60);

/// An instance's group and name.
type Name = (String, String);

/// Each owner has its own names, so none can reach or learn of another's instances.
pub struct Instances {
    places: Arc<Allowance>,
    leases: Leases<(Owner, Name), Instance>,
}

impl Instances {
    pub fn new() -> Self {
        Self {
            places: Allowance::new("consumer instances", MAX_INSTANCES, MAX_INSTANCES_EACH),
            leases: Leases::new(MAX_IDLE),
        }
    }
}

fn find(call: &Call, name: Name) -> Result<Arc<Instance>, Fault> {
    let found = (call.proxy.instances.leases).get(&(call.owner.clone(), name));
    found.ok_or_else(not_found)
}

fn not_found() -> Fault {
    let message = format!(
        "Consumer instance not found. An instance lives on the node that made it, serves the user \
         and address that made it, and expires after {MAX_IDLE:?} without a request."
    );
    Fault::new(Code::NoInstance, message)
}

pub async fn create(
    mut call: Call,
    Segments(group): Segments<String>,
    request: Request,
) -> Result<Response, Fault> {
    let host = request.headers().get(HOST).and_then(|it| it.to_str().ok());
    let origin = host.map_or(String::new(), |host| format!("{}://{host}", call.scheme));
    let wanted = optional_command(&mut call, request).await?;
    let settings = Settings::check(wanted.unwrap_or_default())?;
    let name = settings.name.clone();
    let (group_segment, name_segment) = (escape(&group), escape(&name));

    let Instances { places, leases } = &call.proxy.instances;
    let key = (call.owner.clone(), (group.clone(), name.clone()));
    if leases.get(&key).is_some() {
        let message = format!("group {group:?} has an instance named {name:?} already");
        return Err(Fault::new(Code::InstanceExists, message));
    }
    let place = places.charge(&call.owner.principal, 1)?;
    leases.insert(key, Instance::start(&call.client, &group, settings, place)?);
    let uri = format!("{origin}/consumers/{group_segment}/instances/{name_segment}");
    Ok(json(&json!({ "instance_id": name, "base_uri": uri })))
}

/// As one segment of a path.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for byte in text.bytes() {
        match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            true => escaped.push(byte.into()),
            false => write!(escaped, "%{byte:02X}").expect("a string takes any text"),
        }
    }
    escaped
}

pub async fn delete(call: Call, Segments(name): Segments<Name>) -> Result<StatusCode, Fault> {
    let removed = (call.proxy.instances.leases).remove(&(call.owner.clone(), name));
    removed.ok_or_else(not_found)?.close().await;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn subscribe(
    mut call: Call,
    Segments(name): Segments<Name>,
    request: Request,
) -> Result<StatusCode, Fault> {
    let wanted: Subscribe = command(&mut call, request).await?;
    let instance = find(&call, name)?;
    match (wanted.topics.map(|list| list.0), wanted.topic_pattern) {
        (Some(topics), None) if topics.is_empty() => {
            instance.lock_to_finish().await?.unsubscribe().await;
        }
        (Some(topics), None) => instance
            .lock()
            .await?
            .subscribe(BTreeSet::from_iter(topics))?,
        (None, Some(pattern)) => instance.lock().await?.subscribe_matching(&pattern)?,
        (None, None) => return Err(Fault::unprocessable("give topics or topic_pattern")),
        (Some(_), Some(_)) => {
            let message = "give topics or topic_pattern, but not both";
            return Err(Fault::new(Code::IllegalState, message));
        }
    }
    Ok(StatusCode::NO_CONTENT)
}

pub async fn subscription(call: Call, Segments(name): Segments<Name>) -> Result<Response, Fault> {
    let topics = find(&call, name)?.lock().await?.subscription();
    Ok(json(&json!({ "topics": topics })))
}

pub async fn unsubscribe(call: Call, Segments(name): Segments<Name>) -> Result<StatusCode, Fault> {
    let instance = find(&call, name)?;
    instance.lock_to_finish().await?.unsubscribe().await;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn assign(
    mut call: Call,
    Segments(name): Segments<Name>,
    request: Request,
) -> Result<StatusCode, Fault> {
    let wanted: Partitions = command(&mut call, request).await?;
    let instance = find(&call, name)?;
    let mut member = instance.lock_to_finish().await?;
    member.assign(wanted.into_set()).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn assignment(call: Call, Segments(name): Segments<Name>) -> Result<Response, Fault> {
    let assigned = find(&call, name)?.lock().await?.assignment();
    let partitions: Vec<_> = assigned.iter().map(Partition::from).collect();
    Ok(json(&json!({ "partitions": partitions })))
}

pub async fn commit(
    mut call: Call,
    Segments(name): Segments<Name>,
    request: Request,
) -> Result<Response, Fault> {
    let wanted: Option<Commit> = optional_command(&mut call, request).await?;
    let offsets = wanted.unwrap_or_default().into_offsets()?;
    let instance = find(&call, name)?;
    let mut member = match offsets {
        Some(_) => instance.lock().await?,
        None => instance.lock_to_finish().await?,
    };
    member.commit(offsets).await?;
    // Confluent's reply is an array, and always empty.
    Ok(json(&json!([])))
}

pub async fn committed(
    mut call: Call,
    Segments(name): Segments<Name>,
    request: Request,
) -> Result<Response, Fault> {
    let wanted: Option<Partitions> = optional_command(&mut call, request).await?;
    let wanted: Option<BTreeSet<_>> = wanted.map(Partitions::into_set);
    let group = name.0.clone();
    find(&call, name)?;
    let mut offsets = call.client.admin().list_group_offsets(&group).await?;
    offsets.retain(|it| (wanted.as_ref()).is_none_or(|wanted| wanted.contains(&it.partition)));
    let offsets: Vec<_> = offsets.into_iter().map(Offset::from).collect();
    Ok(json(&json!({ "offsets": offsets })))
}

pub async fn seek(
    mut call: Call,
    Segments(name): Segments<Name>,
    request: Request,
) -> Result<StatusCode, Fault> {
    let positions = command::<Seek>(&mut call, request)
        .await?
        .into_positions()?;
    find(&call, name)?.lock().await?.seek(positions).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn seek_to_beginning(
    call: Call,
    Segments(name): Segments<Name>,
    request: Request,
) -> Result<StatusCode, Fault> {
    seek_all(call, name, request, Position::Earliest).await
}

pub async fn seek_to_end(
    call: Call,
    Segments(name): Segments<Name>,
    request: Request,
) -> Result<StatusCode, Fault> {
    seek_all(call, name, request, Position::Latest).await
}

async fn seek_all(
    mut call: Call,
    name: Name,
    request: Request,
    to: Position,
) -> Result<StatusCode, Fault> {
    let mut partitions = command::<Partitions>(&mut call, request).await?.into_set();
    let instance = find(&call, name)?;
    let mut member = instance.lock().await?;
    // As in the Java client, none stands for all.
    if partitions.is_empty() {
        partitions.extend(member.assignment());
    }
    let positions = partitions.into_iter().map(|partition| (partition, to));
    member.seek(positions.collect()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// As in Confluent's proxy, zero or less stands for the default.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    timeout: Option<i64>,
    max_bytes: Option<i64>,
}

pub async fn read(
    call: Call,
    Segments(name): Segments<Name>,
    limits: Result<Query<Limits>, QueryRejection>,
    headers: HeaderMap,
) -> Result<Response, Fault> {
    let limits = limits.map_err(|it| Fault::plain(StatusCode::BAD_REQUEST, it.body_text()))?;
    let positive = |number: Option<i64>| number.filter(|it| *it > 0).map(i64::unsigned_abs);
    let instance = find(&call, name)?;
    let Settings { format, wait, .. } = instance.settings;
    format.check_accepted(&headers)?;
    let wait = positive(limits.timeout).map_or(wait, Duration::from_millis);
    let mut page = Page::new(format, positive(limits.max_bytes), call.room);
    instance.read(&mut page, wait.min(MAX_WAIT)).await?;
    page.finish()
}

//! What the admin handlers share: taking a request's items to the controller and back.

use std::collections::BTreeSet;
use std::collections::hash_map::{Entry, HashMap};
use std::hash::Hash;
use std::time::Duration;

use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::controller::{
    Change, Edit, MAX_CHANGES_PER_REQUEST, Operation, Outcome, Reason, Refusal, Request, Target,
    Verdict,
};
use crate::metadata::quoted;
use crate::metadata::settings::Level;
use crate::protocol::{AclOperation, ErrorCode, Str};
use crate::security::acl::Resource;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TIMEOUT: Duration = Duration::from_secs(300);

/// A client's `timeout_ms`. Zero or less asks not to wait for other nodes, yet wants a verdict.
pub fn timeout(millis: i32) -> Duration {
    match u64::try_from(millis) {
        Ok(millis @ 1..) => Duration::from_millis(millis).min(MAX_TIMEOUT),
        _ => DEFAULT_TIMEOUT,
    }
}

/// Refuses a client that lacks this right on the cluster.
pub fn require(cluster: &Cluster, session: &Session, right: AclOperation) -> Result<(), Refusal> {
    session.check_admin(cluster, right, Resource::Cluster)
}

/// Turns each item into a change and has the controller judge them together.
///
/// Items that share a key are refused, and come back once: clients reject a reply that names
/// something twice.
pub async fn submit<Item, Key: Hash + Eq>(
    cluster: &Cluster,
    items: Vec<Item>,
    key: impl Fn(&Item) -> Key,
    to_change: impl Fn(&Item) -> Result<Change, Refusal>,
    validate_only: bool,
    timeout: Duration,
) -> Vec<(Item, Verdict)> {
    let items = distinct(items, key);
    let is_too_many = items.len() > MAX_CHANGES_PER_REQUEST;
    let mut changes = Vec::new();
    let mut refusals = Vec::with_capacity(items.len());
    for (item, is_repeated) in &items {
        let change = match (is_too_many, is_repeated) {
            (true, _) => Err(Refusal::too_many_changes()),
            (_, true) => Err(Refusal::repeated()),
            _ => to_change(item),
        };
        refusals.push(change.map(|change| changes.push(change)).err());
    }

    let notes: Vec<_> = changes.iter().map(Note::of).collect();
    let request = Request {
        changes,
        validate_only,
    };
    let verdicts = cluster.controller().ask(request, timeout).await;
    if !validate_only {
        log_accepted(notes, &verdicts);
    }

    let mut verdicts = verdicts.into_iter();
    let answered = items.into_iter().zip(refusals).map(|((item, _), refusal)| {
        let verdict = refusal.map(Err).or_else(|| verdicts.next());
        (item, verdict.expect("each change gets a verdict"))
    });
    answered.collect()
}

/// The verdict on a request's only change, unless this node has refused it already.
pub async fn submit_one(
    cluster: &Cluster,
    change: Result<Change, Refusal>,
    timeout: Duration,
) -> Verdict {
    let mut verdicts = cluster.controller().ask(change?.into(), timeout).await;
    verdicts.pop().expect("each change gets a verdict")
}

/// The first item with each key, and whether there were more.
pub fn distinct<Item, Key: Hash + Eq>(
    items: Vec<Item>,
    key: impl Fn(&Item) -> Key,
) -> Vec<(Item, bool)> {
    let mut positions = HashMap::new();
    let mut firsts: Vec<(Item, bool)> = Vec::new();
    for item in items {
        match positions.entry(key(&item)) {
            Entry::Vacant(position) => {
                position.insert(firsts.len());
                firsts.push((item, false));
            }
            Entry::Occupied(position) => firsts[*position.get()].1 = true,
        }
    }
    firsts
}

/// The error code and message that stand for a verdict on the wire.
pub fn status<T>(verdict: Result<T, Refusal>) -> (ErrorCode, Option<Str>) {
    match verdict {
        Ok(_) => (ErrorCode::NONE, None),
        Err(refusal) => (refusal.reason.code(), Some(refusal.message.into())),
    }
}

/// An edit that needs a value. Kafka's code for a null one depends on the API.
pub fn edit(
    name: &str,
    value: Option<&Str>,
    operation: fn(String) -> Operation,
    if_null: Reason,
) -> Result<Edit, Refusal> {
    let null = || if_null.because(format!("the setting {} has no value", quoted(name)));
    Ok(Edit {
        name: name.to_owned(),
        operation: operation(value.ok_or_else(null)?.to_string()),
    })
}

/// What to log of a change if it is accepted.
#[derive(Default)]
struct Note {
    created: Option<String>,
    remarks: Vec<String>,
}

impl Note {
    fn of(change: &Change) -> Self {
        let (created, level, edits) = match change {
            Change::CreateTopic(topic) => (Some(&topic.name), Level::Topic, &topic.settings),
            Change::Configure { target, edits, .. } => match target {
                Target::Cluster => (None, Level::Cluster, edits),
                Target::Topic(_) => (None, Level::Topic, edits),
            },
            _ => return Self::default(),
        };
        let given = edits.iter().filter(|it| it.operation != Operation::Delete);
        Self {
            created: created.cloned(),
            remarks: given.filter_map(|it| level.remark(&it.name)).collect(),
        }
    }
}

/// The names are safe to print: the controller accepts only plain ones.
fn log_accepted(notes: Vec<Note>, verdicts: &[Verdict]) {
    let mut remarks = BTreeSet::new();
    for (note, verdict) in notes.into_iter().zip(verdicts) {
        let Ok(outcome) = verdict else { continue };
        remarks.extend(note.remarks);
        match (outcome, note.created) {
            (Outcome::TopicCreated { partitions, .. }, Some(name)) => {
                tracing::info!(partitions, "created topic {name}");
            }
            (Outcome::TopicDeleted { name, .. }, _) => tracing::info!("deleted topic {name}"),
            _ => {}
        }
    }
    for remark in remarks {
        tracing::info!("{remark}");
    }
}

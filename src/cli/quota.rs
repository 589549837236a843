//! `ringwake quota`: how much each user or client id may take of a node.

use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use serde_json::{Value, json};

use super::command::{CommandError, block_on};
use super::failure::Failure;
use super::output::{remark, say, say_json};
use super::size::Size;
use super::table::Column::{Left, Right};
use super::table::Table;
use super::user::{SharedFlags, parse_user};
use crate::client::{QuotaEntity, QuotaKind, QuotaName};

const EXAMPLES: &str = "\
Examples:
  ringwake quota set --user billing --produce 10MB/s --fetch 20MB/s
  ringwake quota set --default-user --request-percentage 50
  ringwake quota list
  ringwake quota delete --user billing --only fetch

Each node applies a quota by itself.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show every quota, or those of a user or a client id
    #[command(visible_alias = "ls", alias = "describe", after_help = EXAMPLES)]
    List(Target),
    /// Set some limits of a user, a client id or a pair of them, and leave the others
    #[command(visible_alias = "alter", after_help = EXAMPLES)]
    #[command(mut_group("entity", |group| group.required(true)))]
    Set {
        #[command(flatten)]
        limits: Limits,

        #[command(flatten)]
        target: Target,
    },
    /// Remove the limits of exactly this user, client id or pair
    #[command(visible_alias = "rm", after_help = EXAMPLES)]
    #[command(mut_group("entity", |group| group.required(true)))]
    Delete {
        /// Remove these, and leave the others
        #[arg(
            long,
            value_name = "LIMIT,...",
            value_delimiter = ',',
            ignore_case = true
        )]
        only: Vec<Limit>,

        #[command(flatten)]
        target: Target,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("entity").multiple(true))]
struct Target {
    /// This user
    #[arg(short, long, value_name = "NAME", value_parser = parse_user, group = "entity")]
    user: Option<String>,

    /// Each user that has no quota of its own
    #[arg(long, conflicts_with = "user", group = "entity")]
    default_user: bool,

    /// This client id
    #[arg(long, value_name = "NAME", group = "entity")]
    client_id: Option<String>,

    /// Each client id that has no quota of its own
    #[arg(long, conflicts_with = "client_id", group = "entity")]
    default_client_id: bool,

    #[command(flatten)]
    shared: SharedFlags,
}

#[derive(Args)]
#[group(required = true, multiple = true)]
struct Limits {
    /// Bytes written to each node, such as 10MB/s
    #[arg(long, value_name = "RATE", value_parser = parse_rate)]
    produce: Option<f64>,

    /// Bytes read from each node
    #[arg(long, value_name = "RATE", value_parser = parse_rate, alias = "consume")]
    fetch: Option<f64>,

    /// Time spent on requests on each node, in percent of one core
    #[arg(long, value_name = "PERCENT", value_parser = parse_percentage)]
    request_percentage: Option<f64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Limit {
    Produce,
    Fetch,
    RequestPercentage,
}

impl Limit {
    fn kind(self) -> QuotaKind {
        match self {
            Self::Produce => QuotaKind::ProducerByteRate,
            Self::Fetch => QuotaKind::ConsumerByteRate,
            Self::RequestPercentage => QuotaKind::RequestPercentage,
        }
    }
}

/// An entity, one of its limits, and the value.
type Row = (QuotaEntity, QuotaKind, f64);

pub(super) fn run(flags: Flags) -> Result<(), Failure> {
    match flags.command {
        Command::List(target) => block_on(list(target)),
        Command::Set { limits, target } => block_on(set(target, limits)),
        Command::Delete { only, target } => block_on(delete(target, only)),
    }
}

async fn list(target: Target) -> Result<(), CommandError> {
    let wanted = target.entity();
    let fits = |wanted: &Option<QuotaName>, name: &_| wanted.is_none() || wanted == name;
    let mut quotas = target
        .shared
        .connection
        .admin()
        .await?
        .list_quotas()
        .await?;
    quotas.retain(|it| {
        fits(&wanted.user, &it.entity.user) && fits(&wanted.client_id, &it.entity.client_id)
    });
    let rows = quotas.into_iter().map(|it| (it.entity, it.kind, it.value));
    show(&rows.collect::<Vec<_>>(), &target.shared, "")
}

async fn set(target: Target, limits: Limits) -> Result<(), CommandError> {
    let given = [
        (Limit::Produce, limits.produce),
        (Limit::Fetch, limits.fetch),
        (Limit::RequestPercentage, limits.request_percentage),
    ];
    let rows = given.map(|(limit, value)| Some((target.entity(), limit.kind(), value?)));
    let rows: Vec<_> = rows.into_iter().flatten().collect();
    let admin = target.shared.connection.admin().await?;
    for (entity, kind, value) in &rows {
        admin.set_quota(entity, *kind, *value).await?;
    }
    show(&rows, &target.shared, "set these limits:\n")
}

async fn delete(target: Target, only: Vec<Limit>) -> Result<(), CommandError> {
    let entity = target.entity();
    let admin = target.shared.connection.admin().await?;
    let mut rows = Vec::new();
    for quota in admin.list_quotas().await? {
        let is_named = only.is_empty() || only.iter().any(|limit| limit.kind() == quota.kind);
        if quota.entity == entity && is_named {
            admin.remove_quota(&entity, quota.kind).await?;
            rows.push((quota.entity, quota.kind, quota.value));
        }
    }
    show(&rows, &target.shared, "deleted these limits:\n")
}

impl Target {
    fn entity(&self) -> QuotaEntity {
        let name = |named: &Option<String>, is_default: bool| {
            (named.clone().map(QuotaName::Named)).or(is_default.then_some(QuotaName::Default))
        };
        QuotaEntity {
            user: name(&self.user, self.default_user),
            client_id: name(&self.client_id, self.default_client_id),
        }
    }
}

/// `rows` are in order of entity.
fn show(rows: &[Row], shared: &SharedFlags, heading: &str) -> Result<(), CommandError> {
    let entities = rows.chunk_by(|one, other| one.0 == other.0);
    if shared.json {
        let quotas = Value::from_iter(entities.map(to_json));
        return Ok(say_json(&json!({ "quotas": quotas }))?);
    }
    let mut table = Table::new([
        Left("USER"),
        Left("CLIENT-ID"),
        Right("PRODUCE"),
        Right("FETCH"),
        Right("REQUEST-TIME"),
    ]);
    for limits in entities {
        let name = |name: &Option<QuotaName>| match name {
            Some(QuotaName::Named(name)) => name.clone(),
            Some(QuotaName::Default) => "<default>".to_owned(),
            None => String::new(),
        };
        let cell = |limit: Limit, format: fn(f64) -> String| {
            let row = limits.iter().find(|row| row.1 == limit.kind());
            row.map(|row| format(row.2)).unwrap_or_default()
        };
        table.push([
            &name(&limits[0].0.user),
            &name(&limits[0].0.client_id),
            &cell(Limit::Produce, format_rate),
            &cell(Limit::Fetch, format_rate),
            &cell(Limit::RequestPercentage, |percent| format!("{percent}%")),
        ]);
    }
    match table.is_empty() {
        true => remark("no quota matches"),
        false => say(format_args!("{heading}{table}"))?,
    }
    Ok(())
}

fn to_json(limits: &[Row]) -> Value {
    let entity = &limits[0].0;
    let mut object = json!({});
    for (field, name) in [("user", &entity.user), ("client_id", &entity.client_id)] {
        object[field] = match name {
            Some(QuotaName::Named(name)) => json!(name),
            _ => Value::Null,
        };
        object[format!("default_{field}")] = json!(*name == Some(QuotaName::Default));
    }
    for (_, kind, value) in limits {
        object[kind.key()] = match *value as u64 {
            whole if whole as f64 == *value => json!(whole),
            _ => json!(value),
        };
    }
    object
}

/// Whole bytes a second, as Kafka's quotas are.
fn parse_rate(text: &str) -> Result<f64, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    match text.strip_suffix("/s").unwrap_or(&text).parse() {
        Ok(Size(bytes @ 1..)) => Ok(bytes as f64),
        _ => Err("expected bytes a second above 0, such as 10MB/s"),
    }
}

fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().trim_end_matches('%').parse::<f64>().ok();
    (percent.filter(|percent| percent.is_finite() && *percent > 0.0))
        .ok_or("expected a percentage above 0, such as 50")
}

/// In the largest unit that gives it exactly, so that it reads as it was typed.
fn format_rate(bytes: f64) -> String {
    const KIB: f64 = 1024.0;
    let units = [
        (KIB * KIB * KIB, "GiB"),
        (1e9, "GB"),
        (KIB * KIB, "MiB"),
        (1e6, "MB"),
        (KIB, "KiB"),
        (1e3, "kB"),
    ];
    let exact = units.into_iter().find(|(scale, _)| bytes % scale == 0.0);
    let (scale, unit) = exact.unwrap_or((1.0, "B"));
    format!("{}{unit}/s", bytes / scale)
}

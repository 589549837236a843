//! `ringwake group seek`.

use std::collections::{BTreeMap, BTreeSet};

use clap::Args;
use serde_json::{Value, json};

use crate::cli::command::CommandError;
use crate::cli::connection::ConnectionFlags;
use crate::cli::output::{counted, remark, say, say_json};
use crate::cli::place::{self, Extent, Place, choose_partitions};
use crate::cli::table::Column::{Left, Right};
use crate::cli::table::{Table, optional};
use crate::client::{Admin, GroupOffset, OffsetQuery, TopicPartition};

const EXAMPLES: &str = "\
Stop the group's members first. A group that does not exist is created.

Examples:
  ringwake group seek billing --to start
  ringwake group seek billing --to @2026-03-01T09:30 --topic orders --dry-run
  ringwake group seek billing --by 1 --topic orders -p 3";

#[derive(Args)]
#[command(after_help = format!("{}\n\n{EXAMPLES}", place::HELP))]
pub(super) struct Flags {
    /// The group's name
    group: String,

    #[command(flatten)]
    target: Target,

    /// The topics, with commas between [default: those in which the group has a commit]
    #[arg(
        short,
        long = "topic",
        alias = "topics",
        value_name = "LIST",
        value_delimiter = ','
    )]
    topics: Vec<String>,

    /// Only in these partitions, with commas between
    #[arg(
        short,
        long,
        alias = "partition",
        value_name = "LIST",
        value_delimiter = ','
    )]
    partitions: Vec<i32>,

    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    connection: ConnectionFlags,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Target {
    /// Resume at this place
    #[arg(
        long,
        short_alias = 'o',
        value_name = "PLACE",
        allow_hyphen_values = true
    )]
    to: Option<Place>,

    /// Move each commit on by this many offsets, or back if it is negative
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    by: Option<i64>,
}

type Commits = BTreeMap<TopicPartition, i64>;

pub(super) async fn run(flags: Flags, as_json: bool) -> Result<(), CommandError> {
    let (admin, group) = (flags.connection.admin().await?, &flags.group);
    let old = admin.list_group_offsets(group).await?.into_iter();
    let old: Commits = old.map(|it| (it.partition, it.offset)).collect();
    let topics: BTreeSet<_> = match flags.topics.is_empty() {
        true => old.keys().map(TopicPartition::topic).collect(),
        false => flags.topics.iter().map(String::as_str).collect(),
    };
    let mut new = Vec::new();
    for topic in topics {
        new.extend(plan(&admin, &flags, topic, &old).await?);
    }
    if new.is_empty() {
        return Err(CommandError::Failed(format!(
            "group {group:?} has no commits to move\n  check its name, or give --to and --topic"
        )));
    }
    if !flags.dry_run {
        admin.alter_group_offsets(group, &new).await?;
    }
    if as_json {
        return Ok(say_json(&to_json(&flags, &old, &new))?);
    }
    say(to_table(&old, &new))?;
    if flags.dry_run {
        remark("nothing was changed: this is a dry run");
    }
    Ok(())
}

async fn plan(
    admin: &Admin,
    flags: &Flags,
    topic: &str,
    old: &Commits,
) -> Result<Vec<GroupOffset>, CommandError> {
    let partitions = choose_partitions(admin, topic, &flags.partitions).await?;
    let extents = Extent::of_each(admin, topic, &partitions, OffsetQuery::Latest).await?;
    let wanted: Vec<_> = match flags.target.to {
        Some(place) => {
            let offsets = place.locate(admin, topic, &extents).await?;
            offsets.into_iter().map(Some).collect()
        }
        None => {
            let shift = |extent: &Extent| {
                let commit = old.get(&TopicPartition::new(topic, extent.partition))?;
                Some(extent.nearest(*commit).saturating_add(flags.target.by?))
            };
            extents.iter().map(shift).collect()
        }
    };
    let (mut offsets, mut outside) = (Vec::new(), 0);
    for (extent, wanted) in extents.iter().zip(wanted) {
        let Some(wanted) = wanted else { continue };
        // The group's members would reset an offset that is not there, perhaps to the other end.
        let offset = extent.nearest(wanted);
        outside += usize::from(offset != wanted);
        offsets.push(GroupOffset::new(topic, extent.partition, offset));
    }
    if outside > 0 {
        let partitions = counted(outside, "partition");
        remark(format_args!(
            "warning: that is outside {partitions} of {topic}, so the nearest offset is used"
        ));
    }
    Ok(offsets)
}

fn to_table(old: &Commits, new: &[GroupOffset]) -> Table<4> {
    let mut table = Table::new([
        Left("TOPIC"),
        Right("PARTITION"),
        Right("OLD"),
        Right("NEW"),
    ]);
    for commit in new {
        let (at, old) = (&commit.partition, optional(old.get(&commit.partition)));
        table.push([&at.topic(), &at.partition(), &old, &commit.offset]);
    }
    table
}

fn to_json(flags: &Flags, old: &Commits, new: &[GroupOffset]) -> Value {
    let partitions = new.iter().map(|commit| {
        json!({
            "topic": commit.partition.topic(),
            "partition": commit.partition.partition(),
            "old_offset": old.get(&commit.partition),
            "offset": commit.offset,
        })
    });
    let partitions = Value::from_iter(partitions);
    json!({ "group": flags.group, "dry_run": flags.dry_run, "partitions": partitions })
}

//! `ringwake topic trim`.

use clap::Args;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::command::CommandError;
use crate::cli::connection::ConnectionFlags;
use crate::cli::output::{remark, say, say_json};
use crate::cli::place::{self, Extent, Place, choose_partitions};
use crate::cli::table::Column::Right;
use crate::cli::table::Table;
use crate::client::OffsetQuery;

const EXAMPLES: &str = "\
It asks no question, and cannot be undone.

Examples:
  ringwake topic trim orders --before @-7d --dry-run
  ringwake topic trim orders --before 1500 -p 3
  ringwake topic trim orders --before end";

#[derive(Args)]
#[command(after_help = format!("{}\n\n{EXAMPLES}", place::HELP))]
pub(super) struct Flags {
    /// The topic's name
    topic: String,

    /// Delete the records before this place
    #[arg(short = 'o', long, alias = "offset", value_name = "PLACE")]
    #[arg(allow_hyphen_values = true)]
    before: Place,

    /// Only in these partitions, with commas between
    #[arg(
        short,
        long,
        alias = "partition",
        value_name = "LIST",
        value_delimiter = ','
    )]
    partitions: Vec<i32>,

    /// Show what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    connection: ConnectionFlags,
}

pub(super) async fn run(flags: Flags, as_json: bool) -> Result<(), CommandError> {
    // A wrong year, zone or unit must not empty the topic.
    if matches!(flags.before, Place::Time(millis) if millis > Timestamp::now().as_millisecond()) {
        return Err(CommandError::usage(
            "--before is in the future, so nothing was deleted\n  a time is in UTC unless you add \
             an offset such as +01:00; --before end deletes every record",
        ));
    }
    let (admin, topic) = (flags.connection.admin().await?, &flags.topic);
    let partitions = choose_partitions(&admin, topic, &flags.partitions).await?;
    let extents = Extent::of_each(&admin, topic, &partitions, OffsetQuery::Latest).await?;
    let mut starts = flags.before.locate(&admin, topic, &extents).await?;
    for (extent, start) in extents.iter().zip(&mut starts) {
        // A slip of the finger must not empty the partition.
        if *start > extent.end {
            return Err(CommandError::Failed(format!(
                "partition {} of {topic:?} ends at {}, before {start}, so nothing was deleted\n  \
                 choose partitions with -p, or empty them with --before end",
                extent.partition, extent.end
            )));
        }
        *start = extent.nearest(*start);
    }
    if !flags.dry_run {
        let before = partitions.iter().copied().zip(starts);
        starts = admin.delete_records(topic, before).await?;
    }
    let rows = extents.iter().zip(starts);
    if as_json {
        let partitions = rows.map(|(old, start)| {
            json!({
                "partition": old.partition,
                "old_start_offset": old.start,
                "start_offset": start,
                "end_offset": old.end,
            })
        });
        let partitions = Value::from_iter(partitions);
        let trimmed = json!({ "topic": topic, "dry_run": flags.dry_run, "partitions": partitions });
        return Ok(say_json(&trimmed)?);
    }
    let mut table = Table::new(["PARTITION", "OLD-START", "START", "END"].map(Right));
    for (old, start) in rows {
        table.push([&old.partition, &old.start, &start, &old.end]);
    }
    say(table)?;
    if flags.dry_run {
        remark("nothing was deleted: this is a dry run");
    }
    Ok(())
}

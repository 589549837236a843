//! The arguments of `ringwake consume`.

use clap::Args;
use clap::builder::RangedU64ValueParser;

use super::format::{self, Format};
use crate::cli::command::CommandError;
use crate::cli::connection::ConnectionFlags;
use crate::cli::place::{self, Place};

const EXAMPLES: &str = r"Examples:
  ringwake consume orders                      everything, and then new records until Ctrl-C
  ringwake consume orders -o -10 -e            the last 10 of each partition
  ringwake consume orders -o @-1h --until @-30m --json
  ringwake consume orders -g billing -n 100 -f '%p:%o %k %v\n'";

#[derive(Args)]
#[command(after_help = format!("{}\n\n{}\n\n{EXAMPLES}", place::HELP, format::HELP))]
pub(in crate::cli) struct Flags {
    /// The topics to read
    #[arg(required = true, value_name = "TOPIC")]
    pub(super) topics: Vec<String>,

    /// Read as a member of this group, from its commits, and commit what is printed
    #[arg(short, long, conflicts_with_all = ["partitions", "until"])]
    pub(super) group: Option<String>,

    /// Only these partitions, with commas between
    #[arg(
        short,
        long,
        alias = "partition",
        value_name = "LIST",
        value_delimiter = ','
    )]
    pub(super) partitions: Vec<i32>,

    /// Where to begin. In a group: start or end, for partitions with no commit
    #[arg(short, long, value_name = "PLACE", default_value = "start")]
    #[arg(allow_hyphen_values = true)]
    pub(super) offset: Place,

    /// Stop before this place
    #[arg(long, value_name = "PLACE", allow_hyphen_values = true)]
    until: Option<Place>,

    /// Stop at the partitions' present ends, and wait for no new records
    #[arg(short, long, conflicts_with = "until")]
    exit: bool,

    /// Stop after this many records
    #[arg(short, long, short_alias = 'c', value_name = "COUNT")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub(super) num: Option<usize>,

    /// What to print of each record
    #[arg(short, long, default_value = r"%v\n")]
    format: Format,

    /// Print all of each record as a line of JSON, which `ringwake produce --json` reads
    #[arg(long, short_alias = 'J', conflicts_with = "format")]
    json: bool,

    /// Also print the records of aborted and open transactions
    #[arg(long)]
    pub(super) read_uncommitted: bool,

    #[command(flatten)]
    pub(super) connection: ConnectionFlags,
}

impl Flags {
    pub(super) fn check(&self) -> Result<(), CommandError> {
        if self.group.is_some() && ![Place::START, Place::END].contains(&self.offset) {
            return Err(CommandError::usage(
                "a group resumes at its commits, so --offset can only be start or end\n  move them \
                 first with `ringwake group seek`",
            ));
        }
        Ok(())
    }

    pub(super) fn until(&self) -> Option<Place> {
        self.until.or(self.exit.then_some(Place::END))
    }

    pub(super) fn format(&self) -> Format {
        match self.json {
            true => Format::Json,
            false => self.format.clone(),
        }
    }
}

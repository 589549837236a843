//! `ringwake topic add-partitions`.

use clap::{Args, value_parser};

use crate::cli::command::CommandError;
use crate::cli::connection::ConnectionFlags;
use crate::cli::each::change_each;
use crate::cli::output::counted;

const EXAMPLES: &str = "\
Keys then go to other partitions than before, and partitions cannot be taken away again.

Examples:
  ringwake topic add-partitions orders -n 4
  ringwake topic add-partitions orders payments --total 24";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// The topics to grow
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<String>,

    #[command(flatten)]
    amount: Amount,

    #[command(flatten)]
    connection: ConnectionFlags,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Amount {
    /// Add this many
    #[arg(short, long, value_name = "COUNT", value_parser = value_parser!(i32).range(1..))]
    num: Option<i32>,

    /// Add until there are this many, which is safe to repeat
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(i32).range(1..))]
    total: Option<i32>,
}

pub(super) async fn run(flags: Flags, as_json: bool) -> Result<(), CommandError> {
    let admin = flags.connection.admin().await?;
    let Amount { num, total } = flags.amount;
    let grow = async |name: &str| {
        let present = admin.describe_topic(name).await?.partitions.len() as i32;
        let wanted = total.unwrap_or(present.saturating_add(num.unwrap_or(0)));
        if wanted != present {
            admin.grow_topic(name, wanted).await?;
        }
        Ok(format!("has {}", counted(wanted as usize, "partition")))
    };
    change_each("topic", &flags.topics, as_json, grow).await
}

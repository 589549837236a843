//! `ringwake group list`.

use clap::Args;
use serde_json::{Value, json};

use super::protocol_name;
use crate::cli::command::CommandError;
use crate::cli::connection::ConnectionFlags;
use crate::cli::output::{remark, say, say_json};
use crate::cli::table::Column::Left;
use crate::cli::table::{Table, optional};

const EXAMPLES: &str = "\
Examples:
  ringwake group list
  ringwake group list --json | jq -r '.groups[] | select(.state == \"Empty\") | .name'";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    #[command(flatten)]
    connection: ConnectionFlags,
}

pub(super) async fn run(flags: Flags, as_json: bool) -> Result<(), CommandError> {
    let groups = flags.connection.admin().await?.list_groups().await?;
    if as_json {
        let groups = groups.iter().map(|group| {
            json!({
                "name": group.id,
                "state": group.state,
                "protocol": group.protocol.map(protocol_name),
                "type": group.protocol_type,
            })
        });
        return Ok(say_json(&json!({ "groups": Value::from_iter(groups) }))?);
    }
    if groups.is_empty() {
        remark("no groups");
        return Ok(());
    }
    let mut table = Table::new(["GROUP", "STATE", "PROTOCOL", "TYPE"].map(Left));
    for group in &groups {
        let protocol = optional(group.protocol.map(protocol_name));
        table.push([&group.id, &group.state, &protocol, &group.protocol_type]);
    }
    Ok(say(table)?)
}

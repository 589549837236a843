//! `ringwake group describe`.

use clap::Args;
use serde_json::{Value, json};

use super::protocol_name;
use crate::cli::command::CommandError;
use crate::cli::connection::ConnectionFlags;
use crate::cli::output::{counted, printable, remark, say, say_json};
use crate::cli::table::Column::{Left, Right};
use crate::cli::table::{Table, optional};
use crate::client::{GroupDescription, PartitionLag};

const EXAMPLES: &str = "\
LAG counts the offsets from the commit to the end. With no commit, it is all that the partition holds.

Examples:
  ringwake group describe billing
  ringwake group describe billing --json | jq .lag";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    /// The group's name
    group: String,

    #[command(flatten)]
    connection: ConnectionFlags,
}

pub(super) async fn run(flags: Flags, as_json: bool) -> Result<(), CommandError> {
    let admin = flags.connection.admin().await?;
    let group = admin.describe_group(&flags.group).await?;
    let lags = admin.group_lag(&flags.group).await?.into_iter();
    let (lags, offline): (Vec<_>, Vec<_>) = lags.partition(|it| it.lag.is_some());
    let offline: Vec<_> = offline.iter().map(|it| it.partition.to_string()).collect();
    if !offline.is_empty() {
        let names = printable(&offline.join(", "));
        remark(format_args!(
            "warning: offline partitions are left out: {names}"
        ));
    }
    if as_json {
        return Ok(say_json(&to_json(&group, &lags, &offline))?);
    }
    let mut parts = vec![summary(&group, &lags)];
    parts.extend((!group.members.is_empty()).then(|| members(&group)));
    parts.extend((!lags.is_empty()).then(|| partitions(&lags)));
    Ok(say(parts.join("\n\n"))?)
}

fn total(lags: &[PartitionLag]) -> i64 {
    lags.iter()
        .filter_map(|it| it.lag)
        .fold(0, i64::saturating_add)
}

fn summary(group: &GroupDescription, lags: &[PartitionLag]) -> String {
    let assignor = match &*group.assignor {
        "" => String::new(),
        name => format!(", {} assignor", printable(name)),
    };
    format!(
        "group {} is {}\n{}, {} protocol{assignor}; lag {} in {}",
        printable(&group.id),
        printable(&group.state),
        counted(group.members.len(), "member"),
        protocol_name(group.protocol),
        total(lags),
        counted(lags.len(), "partition"),
    )
}

fn members(group: &GroupDescription) -> String {
    let mut table = Table::new([
        Left("MEMBER"),
        Left("INSTANCE"),
        Left("CLIENT"),
        Left("HOST"),
        Right("PARTITIONS"),
    ]);
    for member in &group.members {
        table.push([
            &member.id,
            &optional(member.instance_id.as_ref()),
            &member.client_id,
            &member.client_host.trim_start_matches('/'),
            &member.assignment.len(),
        ]);
    }
    table.to_string()
}

fn partitions(lags: &[PartitionLag]) -> String {
    let mut table = Table::new([
        Left("TOPIC"),
        Right("PARTITION"),
        Right("COMMITTED"),
        Right("END"),
        Right("LAG"),
        Left("MEMBER"),
    ]);
    for lag in lags {
        table.push([
            &lag.partition.topic(),
            &lag.partition.partition(),
            &optional(lag.committed),
            &optional(lag.end),
            &optional(lag.lag),
            &optional(lag.member_id.as_ref()),
        ]);
    }
    table.to_string()
}

fn to_json(group: &GroupDescription, lags: &[PartitionLag], offline: &[String]) -> Value {
    let members = group.members.iter().map(|member| {
        json!({
            "id": member.id,
            "instance_id": member.instance_id,
            "client_id": member.client_id,
            "host": member.client_host.trim_start_matches('/'),
            "partitions": member.assignment.len(),
        })
    });
    let partitions = lags.iter().map(|lag| {
        json!({
            "topic": lag.partition.topic(),
            "partition": lag.partition.partition(),
            "committed_offset": lag.committed,
            "end_offset": lag.end,
            "lag": lag.lag,
            "member": lag.member_id,
        })
    });
    json!({
        "name": group.id,
        "state": group.state,
        "protocol": protocol_name(group.protocol),
        "type": group.protocol_type,
        "assignor": group.assignor,
        "lag": total(lags),
        "members": Value::from_iter(members),
        "partitions": Value::from_iter(partitions),
        "offline_partitions": offline,
    })
}

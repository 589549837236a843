//! `ringwake acl`: what each user may do.

mod selection;

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use self::selection::{Selection, dashed};
use super::command::{CommandError, block_on};
use super::failure::Failure;
use super::output::{counted, remark, say, say_json};
use super::table::Column::Left;
use super::table::Table;
use super::user::SharedFlags;
use crate::client::{Acl, AclFilter, Admin, PatternFilter};

const EXAMPLES: &str = "\
Examples:
  ringwake acl create --user billing --operation read,write --topic orders- --prefixed
  ringwake acl create --user billing --operation read --group billing
  ringwake acl create --user '*' --operation delete --topic payroll --deny
  ringwake acl list --topic orders-eu --matching
  ringwake acl delete --user billing --dry-run

A producer needs write on its topics. A consumer needs read on its topics and on its group.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the ACLs that match every flag given
    #[command(visible_alias = "ls", after_help = EXAMPLES)]
    List {
        /// Show the ACLs that apply to the resource, by a prefix or * too
        #[arg(long, requires = "resource", conflicts_with_all = ["prefixed", "literal"])]
        matching: bool,

        #[command(flatten)]
        target: Target,
    },
    /// Add an ACL for each user, operation and resource
    #[command(visible_alias = "add", after_help = EXAMPLES)]
    Create(Target),
    /// Remove the ACLs that `list` shows for the same flags. It needs a user or a resource
    #[command(visible_alias = "rm", after_help = EXAMPLES)]
    Delete {
        /// Only show what would be removed
        #[arg(long)]
        dry_run: bool,

        #[command(flatten)]
        target: Target,
    },
}

#[derive(Args)]
struct Target {
    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    shared: SharedFlags,
}

pub(super) fn run(flags: Flags) -> Result<(), Failure> {
    match flags.command {
        Command::List { matching, target } => block_on(list(target, matching)),
        Command::Create(target) => block_on(create(target)),
        Command::Delete { dry_run, target } => block_on(delete(target, dry_run)),
    }
}

async fn list(Target { selection, shared }: Target, matching: bool) -> Result<(), CommandError> {
    let mut filters = selection.filters()?;
    if matching {
        (filters.iter_mut()).for_each(|filter| filter.pattern = PatternFilter::Match);
    }
    let admin = shared.connection.admin().await?;
    show(find(&admin, &filters).await?, &shared, None)
}

async fn create(Target { selection, shared }: Target) -> Result<(), CommandError> {
    let acls = selection.acls()?;
    let admin = shared.connection.admin().await?;
    admin.create_acls(acls.clone()).await?;
    show(acls, &shared, Some("created"))
}

async fn delete(Target { selection, shared }: Target, dry_run: bool) -> Result<(), CommandError> {
    if !selection.names_user_or_resource() {
        return Err(CommandError::usage(
            "this would delete the ACLs of every user on every resource\n  add --user, --topic, \
             --group, --transactional-id or --cluster",
        ));
    }
    let filters = selection.filters()?;
    let admin = shared.connection.admin().await?;
    if dry_run {
        return show(find(&admin, &filters).await?, &shared, Some("would delete"));
    }
    let mut deleted = Vec::new();
    for filter in &filters {
        match admin.delete_acls(filter).await {
            Ok(acls) => deleted.extend(acls),
            Err(error) if deleted.is_empty() => return Err(error.into()),
            Err(error) => {
                show(deleted, &shared, Some("deleted only"))?;
                return Err(error.into());
            }
        }
    }
    show(deleted, &shared, Some("deleted"))
}

async fn find(admin: &Admin, filters: &[AclFilter]) -> Result<Vec<Acl>, CommandError> {
    let mut acls = Vec::new();
    for filter in filters {
        acls.extend(admin.list_acls(filter).await?);
    }
    Ok(acls)
}

fn show(mut acls: Vec<Acl>, shared: &SharedFlags, verb: Option<&str>) -> Result<(), CommandError> {
    acls.sort_by(|one, other| (&one.principal, one).cmp(&(&other.principal, other)));
    acls.dedup();
    if shared.json {
        let acls = Value::from_iter(acls.iter().map(to_json));
        return Ok(say_json(&json!({ "acls": acls }))?);
    }
    if acls.is_empty() {
        remark("no ACL matches");
        return Ok(());
    }
    let headings = [
        "PRINCIPAL",
        "PERMISSION",
        "OPERATION",
        "RESOURCE",
        "NAME",
        "PATTERN",
        "HOST",
    ];
    let mut table = Table::new(headings.map(Left));
    for acl in &acls {
        table.push([
            &acl.principal,
            &dashed(acl.permission),
            &dashed(acl.operation),
            &dashed(acl.resource_type),
            &acl.name,
            &dashed(acl.pattern_type),
            &acl.host,
        ]);
    }
    let heading = verb.map(|verb| format!("{verb} {}:\n", counted(acls.len(), "ACL")));
    Ok(say(format_args!("{}{table}", heading.unwrap_or_default()))?)
}

fn to_json(acl: &Acl) -> Value {
    json!({
        "principal": acl.principal,
        "permission": dashed(acl.permission),
        "operation": dashed(acl.operation),
        "resource": dashed(acl.resource_type),
        "name": acl.name,
        "pattern": dashed(acl.pattern_type),
        "host": acl.host,
    })
}

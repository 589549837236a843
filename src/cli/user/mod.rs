//! `ringwake user`: who can log in with a password.

mod prompt;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::command::{CommandError, block_on};
use super::connection::ConnectionFlags;
use super::failure::Failure;
use super::output::{printable, remark, say, say_json};
use super::table::Column::Left;
use super::table::Table;
use crate::client::{self, Admin, ErrorKind, Mechanism, UserDescription};

const EXAMPLES: &str = "\
Examples:
  ringwake user create billing                    # asks for the password
  ringwake user set billing --password-file billing.password
  ringwake user list
  ringwake user delete billing

A new user may do nothing until `ringwake acl create` allows it.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Flags {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show every user, with its mechanisms
    #[command(visible_alias = "ls", after_help = EXAMPLES)]
    List(SharedFlags),
    /// Create a user, unless it exists
    #[command(alias = "add", after_help = EXAMPLES)]
    Create(PasswordFlags),
    /// Change a user's password, or create the user
    #[command(visible_alias = "update", after_help = EXAMPLES)]
    Set(PasswordFlags),
    /// Remove a user and close its connections. Its ACLs and quotas stay
    #[command(visible_alias = "rm", after_help = EXAMPLES)]
    Delete {
        /// The user
        #[arg(value_parser = parse_user)]
        name: String,

        #[command(flatten)]
        shared: SharedFlags,
    },
}

#[derive(Args)]
struct PasswordFlags {
    /// The user
    #[arg(value_parser = parse_user)]
    name: String,

    /// A file with the new password [default: standard input, unseen on a terminal]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,

    #[command(flatten)]
    shared: SharedFlags,
}

/// What each of `user`, `acl` and `quota` takes.
#[derive(Args)]
pub(super) struct SharedFlags {
    /// Print JSON, for scripts
    #[arg(long)]
    pub(super) json: bool,

    #[command(flatten)]
    pub(super) connection: ConnectionFlags,
}

/// Takes a principal too. Kept whole, it would name a user that nobody logs in as.
pub(super) fn parse_user(text: &str) -> Result<String, &'static str> {
    match text.strip_prefix("User:").unwrap_or(text) {
        "" => Err("expected a user's name"),
        name => Ok(name.to_owned()),
    }
}

pub(super) fn run(flags: Flags) -> Result<(), Failure> {
    match flags.command {
        Command::List(shared) => block_on(list(shared)),
        Command::Create(flags) => block_on(set(flags, false)),
        Command::Set(flags) => block_on(set(flags, true)),
        Command::Delete { name, shared } => block_on(delete(name, shared)),
    }
}

async fn list(shared: SharedFlags) -> Result<(), CommandError> {
    let users = shared.connection.admin().await?.list_users().await?;
    let credentials = |user: &UserDescription| {
        let named = |&(mechanism, iterations)| (Mechanism::from(mechanism).to_string(), iterations);
        user.credentials
            .iter()
            .map(named)
            .collect::<Vec<(String, u32)>>()
    };
    if shared.json {
        let users = users.iter().map(|user| {
            let credentials = credentials(user).into_iter();
            let credentials = credentials.map(|it| json!({"mechanism": it.0, "iterations": it.1}));
            json!({"name": user.name, "credentials": credentials.collect::<Vec<_>>()})
        });
        return Ok(say_json(&json!({ "users": Value::from_iter(users) }))?);
    }
    let mut table = Table::new([Left("USER"), Left("MECHANISMS")]);
    for user in &users {
        let mechanisms: Vec<_> = credentials(user).into_iter().map(|it| it.0).collect();
        table.push([&user.name, &mechanisms.join(",")]);
    }
    match table.is_empty() {
        true => remark("there are no users; `ringwake user create` makes one"),
        false => say(table)?,
    }
    Ok(())
}

async fn set(flags: PasswordFlags, may_exist: bool) -> Result<(), CommandError> {
    let PasswordFlags { name, shared, .. } = &flags;
    let admin = shared.connection.admin().await?;
    let existed = exists(&admin, name).await?;
    if existed && !may_exist {
        return Err(CommandError::Failed(format!(
            "the user {name:?} exists\n  `ringwake user set` changes its password"
        )));
    }
    let password = prompt::new_password(flags.password_file.as_deref())?;
    admin.set_password(name, &password).await?;
    match existed {
        true => report(shared, name, "changed", "password changed"),
        false => report(shared, name, "created", "created"),
    }
}

async fn delete(name: String, shared: SharedFlags) -> Result<(), CommandError> {
    let admin = shared.connection.admin().await?;
    if !exists(&admin, &name).await? {
        return Err(CommandError::Failed(format!(
            "there is no user {name:?}\n  `ringwake user list` shows the users"
        )));
    }
    admin.delete_user(&name).await?;
    report(&shared, &name, "deleted", "deleted")
}

async fn exists(admin: &Admin, name: &str) -> client::Result<bool> {
    match admin.describe_user(name).await {
        Err(error) if error.kind() == ErrorKind::UnknownUser => Ok(false),
        described => described.map(|_| true),
    }
}

fn report(shared: &SharedFlags, name: &str, status: &str, words: &str) -> Result<(), CommandError> {
    Ok(match shared.json {
        true => say_json(&json!({"name": name, "status": status})),
        false => say(format_args!("user {}: {words}", printable(name))),
    }?)
}

//! The `admin` subcommand: users, ACLs and quotas, on any broker that speaks the Kafka protocol.

mod acls;
mod quotas;
mod users;

use std::convert::Infallible;
use std::time::Duration;

use clap::{Args, Subcommand};
use ringwake::client::{self, ErrorKind};

use crate::endpoint::ConnectionOptions;
use crate::error::{Error, Exit};
use crate::options::parse_timeout;
use crate::output;

const EXAMPLES: &str = "\
Examples, where $IN stands for the options that reach the cluster as a superuser:
  ringwake-loadgen admin $IN users set billing --password-file billing.password
  ringwake-loadgen admin $IN acls add --user billing --operation read,write --topic orders
  ringwake-loadgen admin $IN quotas set --user billing --produce 10MB/s
  ringwake-loadgen admin $IN acls list

Exit codes: 0 done, 2 bad options, 3 the broker was out of reach or refused.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct AdminOptions {
    /// Brokers to ask
    #[arg(
        long,
        short,
        value_name = "HOST:PORT,...",
        default_value = "127.0.0.1:9092"
    )]
    bootstrap: String,

    /// Give up when a broker has not answered for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_timeout)]
    timeout: Duration,

    #[command(flatten)]
    connection: ConnectionOptions,

    #[command(subcommand)]
    subject: Subject,
}

#[derive(Subcommand)]
enum Subject {
    /// Who can log in
    #[command(subcommand)]
    Users(users::Action),
    /// What each user may do
    #[command(subcommand)]
    Acls(acls::Action),
    /// How much each user or client id may take of a node
    #[command(subcommand)]
    Quotas(quotas::Action),
}

pub async fn admin(options: &AdminOptions) -> Result<Exit, Error> {
    let endpoint = options.connection.endpoint(&options.bootstrap)?;
    let admin = endpoint.connect(options.timeout).await?.admin();
    let lines = match &options.subject {
        Subject::Users(action) => action.perform(&admin).await?,
        Subject::Acls(action) => action.perform(&admin).await?,
        Subject::Quotas(action) => action.perform(&admin).await?,
    };
    for line in lines {
        output::print(&line);
    }
    Ok(Exit::Success)
}

/// Takes a principal too. Kept whole, it would name a user that nobody logs in as.
fn parse_user(text: &str) -> Result<String, Infallible> {
    Ok(text.strip_prefix("User:").unwrap_or(text).to_owned())
}

fn refused(action: &'static str) -> impl FnOnce(client::Error) -> Error {
    move |error| match error.kind() {
        ErrorKind::InvalidArgument => Error::Options(format!("cannot {action}: {error}")),
        _ => Error::client(action)(error),
    }
}

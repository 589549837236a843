//! How a command reaches a cluster. Flags beat variables, which beat a client.properties.
//!
//! No password is ever an argument, and none is shown in an error.

mod client_file;
mod jaas;
mod placement;
mod profile;
#[cfg(test)]
mod tests;
mod waiting;

use std::path::PathBuf;

use clap::{Args, ValueEnum};

pub(super) use self::placement::move_after_subcommand;
use self::profile::{Pem, Profile};
use super::config::environment::{self, parse_switch};
use super::origin::{Mistake, Origin, Source};
use super::output::remark;
use super::security::password::PasswordError;
use crate::client::{self, Admin, Client, ErrorKind};

/// It has a variable and no flag.
const PASSWORD: &str = "sasl-password";
/// The variables of `--tls-cert` and `--tls-key`. Those named after the flags are a node's, and a
/// command in the node's shell must not act as the node.
const CERTIFICATE: &str = "client-tls-cert";
const KEY: &str = "client-tls-key";

#[derive(Args, Clone)]
#[command(next_help_heading = "Connection (or variables, such as RINGWAKE_BOOTSTRAP)")]
pub(super) struct ConnectionFlags {
    /// The client addresses of one or more nodes, with commas between [default: 127.0.0.1:9092]
    #[arg(short, long, value_name = "HOST:PORT")]
    #[arg(aliases = ["brokers", "bootstrap-server"])]
    bootstrap: Option<String>,

    /// A Kafka client.properties, or a file for kcat. It gives what flags and variables do not
    #[arg(short = 'F', long, value_name = "FILE", alias = "command-config")]
    client_config: Option<PathBuf>,

    /// Use TLS, and trust the system's authorities. The other TLS flags imply it
    #[arg(long)]
    tls: bool,

    /// Trust the authorities in this PEM file instead
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// Present this PEM certificate, for mutual TLS [default: $RINGWAKE_CLIENT_TLS_CERT]
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// The certificate's PEM key, not encrypted [default: $RINGWAKE_CLIENT_TLS_KEY]
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,

    /// The name that the nodes' certificates must hold [default: each one's host]
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,

    /// Log in as this user
    #[arg(long, value_name = "NAME")]
    sasl_user: Option<String>,

    /// A file with the user's password [default: $RINGWAKE_SASL_PASSWORD]
    #[arg(long, value_name = "FILE")]
    sasl_password_file: Option<PathBuf>,

    /// How to log in [default: scram-sha-512]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    sasl_mechanism: Option<Mechanism>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Mechanism {
    #[value(name = "scram-sha-256")]
    ScramSha256,
    #[value(name = "scram-sha-512")]
    ScramSha512,
    Plain,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ConnectionError {
    #[error(
        "--sasl-user needs a password\n  give --sasl-password-file, or set RINGWAKE_SASL_PASSWORD"
    )]
    NoPassword,
    #[error("{0} needs {1}\n  give it as a flag or a variable, or in the --client-config file")]
    Needs(&'static str, &'static str),
    #[error(transparent)]
    Mistake(#[from] Mistake),
    #[error(
        "cannot read a password from {path:?}: {source}\n  give --sasl-password-file a file with \
         the password as its only line"
    )]
    Password {
        path: PathBuf,
        source: PasswordError,
    },
    #[error("{0}\n  correct --bootstrap, or the --tls and --sasl flags")]
    Unusable(client::Error),
    #[error("{0}\n  check the --tls and --sasl flags against the node's listener")]
    ShutOut(client::Error),
    #[error(
        "{0}\n  give --bootstrap the client address of a running node, and the --tls and --sasl \
         flags that it needs"
    )]
    Unreachable(client::Error),
}

impl ConnectionError {
    pub(super) fn is_in_arguments(&self) -> bool {
        !matches!(
            self,
            Self::Password { .. } | Self::ShutOut(_) | Self::Unreachable(_)
        )
    }
}

/// Whether the variable for `name` is one of these commands'.
pub(super) fn has_variable(name: &str) -> bool {
    [PASSWORD, CERTIFICATE, KEY].contains(&name)
        || placement::find_flag(&format!("--{name}")).is_some()
}

impl ConnectionFlags {
    pub(super) async fn admin(&self) -> Result<Admin, ConnectionError> {
        Ok(self.client().await?.admin())
    }

    pub(super) async fn client(&self) -> Result<Client, ConnectionError> {
        let (mut profile, file) = self.clone().over(environment::variable)?;
        if let Some(path) = file {
            let unused = client_file::fill(&mut profile, &Source::read(&path)?)?;
            unused.into_iter().for_each(remark);
        }
        let builder = profile.into_builder()?.on_delay(waiting::explain);
        let connected = builder.connect().await;
        connected.map_err(|error| match error.kind() {
            ErrorKind::InvalidArgument => ConnectionError::Unusable(error),
            ErrorKind::Tls | ErrorKind::Authentication => ConnectionError::ShutOut(error),
            _ => ConnectionError::Unreachable(error),
        })
    }

    /// What flags and variables say, and the file that may say more.
    fn over(
        self,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<(Profile, Option<PathBuf>), Mistake> {
        let path = |given: Option<PathBuf>, name| given.or_else(|| variable(name).map(Into::into));
        let wrong = |name, remedy| {
            Origin::Variable(environment::name_of(name)).mistake("it has an unknown value", remedy)
        };
        let tls = match variable("tls") {
            _ if self.tls => Some(true),
            Some(text) => Some(parse_switch(&text).map_err(|remedy| wrong("tls", remedy))?),
            None => None,
        };
        let mechanism = match variable("sasl-mechanism") {
            Some(text) if self.sasl_mechanism.is_none() => {
                let remedy = "expected scram-sha-256, scram-sha-512 or plain";
                let parsed = Mechanism::from_str(&text, true);
                Some(parsed.map_err(|_| wrong("sasl-mechanism", remedy))?)
            }
            _ => self.sasl_mechanism,
        };
        let profile = Profile {
            bootstrap: self.bootstrap.or_else(|| variable("bootstrap")),
            client_id: None,
            tls,
            authorities: path(self.tls_ca, "tls-ca").map(Pem::File),
            certificate: path(self.tls_cert, CERTIFICATE).map(Pem::File),
            key: path(self.tls_key, KEY).map(Pem::File),
            server_name: (self.tls_server_name).or_else(|| variable("tls-server-name")),
            user: self.sasl_user.or_else(|| variable("sasl-user")),
            password_file: path(self.sasl_password_file, "sasl-password-file"),
            password: variable(PASSWORD),
            mechanism,
        };
        Ok((profile, path(self.client_config, "client-config")))
    }
}

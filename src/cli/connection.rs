//! The flags of the commands that talk to a cluster. No password is ever an argument.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::security::password::{self, PasswordError};
use crate::client::{self, Admin, Client, ErrorKind, Sasl, Tls};

const PASSWORD_VARIABLE: &str = "RINGWAKE_SASL_PASSWORD";

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub(super) struct ConnectionFlags {
    /// The client addresses of one or more nodes, with commas between
    #[arg(
        short,
        long,
        value_name = "HOST:PORT",
        default_value = "127.0.0.1:9092"
    )]
    bootstrap: String,

    /// Use TLS, and trust the system's authorities. The other TLS flags imply it
    #[arg(long)]
    tls: bool,

    /// Trust the authorities in this PEM file instead
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// Present this PEM certificate, for mutual TLS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's PEM key, not encrypted
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// The name that the nodes' certificates must hold [default: each one's host]
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,

    /// Log in as this user
    #[arg(long, value_name = "NAME")]
    sasl_user: Option<String>,

    /// A file with the user's password [default: $RINGWAKE_SASL_PASSWORD]
    #[arg(long, value_name = "FILE", requires = "sasl_user")]
    sasl_password_file: Option<PathBuf>,

    /// How to log in [default: scram-sha-512]
    #[arg(long, value_name = "NAME", ignore_case = true, requires = "sasl_user")]
    sasl_mechanism: Option<Mechanism>,
}

#[derive(Clone, Copy, ValueEnum)]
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
        "--sasl-user needs a password\n  give --sasl-password-file, or set {PASSWORD_VARIABLE}"
    )]
    NoPassword,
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
        matches!(self, Self::NoPassword | Self::Unusable(_))
    }
}

impl ConnectionFlags {
    pub(super) async fn admin(&self) -> Result<Admin, ConnectionError> {
        Ok(self.client().await?.admin())
    }

    pub(super) async fn client(&self) -> Result<Client, ConnectionError> {
        let mut builder = Client::builder(&self.bootstrap).client_id("ringwake-cli");
        if let Some(tls) = self.encryption() {
            builder = builder.tls(tls);
        }
        if let Some(user) = &self.sasl_user {
            builder = builder.sasl(self.login(user)?);
        }
        builder.connect().await.map_err(|error| match error.kind() {
            ErrorKind::InvalidArgument => ConnectionError::Unusable(error),
            ErrorKind::Tls | ErrorKind::Authentication => ConnectionError::ShutOut(error),
            _ => ConnectionError::Unreachable(error),
        })
    }

    fn encryption(&self) -> Option<Tls> {
        let mut tls = self.tls.then(Tls::new);
        if let Some(ca) = &self.tls_ca {
            tls = Some(tls.unwrap_or_default().ca_file(ca));
        }
        if let (Some(chain), Some(key)) = (&self.tls_cert, &self.tls_key) {
            tls = Some(tls.unwrap_or_default().identity_files(chain, key));
        }
        if let Some(name) = &self.tls_server_name {
            tls = Some(tls.unwrap_or_default().server_name(name));
        }
        tls
    }

    fn login(&self, user: &str) -> Result<Sasl, ConnectionError> {
        let password = match self.sasl_password_file.clone() {
            Some(path) => password::read(&path)
                .map_err(|source| ConnectionError::Password { path, source })?,
            None => std::env::var(PASSWORD_VARIABLE).map_err(|_| ConnectionError::NoPassword)?,
        };
        Ok(match self.sasl_mechanism {
            Some(Mechanism::ScramSha256) => Sasl::scram_sha_256(user, password),
            Some(Mechanism::ScramSha512) | None => Sasl::scram_sha_512(user, password),
            Some(Mechanism::Plain) => Sasl::plain(user, password),
        })
    }
}

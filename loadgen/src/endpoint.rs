//! Where brokers are, and how to get in: TLS and a login. No password is ever an argument.
//!
//! The options have the names of the `ringwake` command's, and a password is read by its rules. Its
//! other variables are not read, so that one left in a shell cannot aim a load at a real cluster.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum};
use ringwake::client::{self, Client, ClientBuilder, ErrorKind, Sasl, Tls};
use ringwake::internals::cli;

use crate::error::Error;

#[derive(Clone)]
pub struct Endpoint {
    pub bootstrap: String,
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionOptions {
    /// Use TLS, and trust the system's authorities. The other TLS options imply it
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

    /// The name that the brokers' certificates must hold [default: each one's host]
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

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mechanism {
    #[value(name = "scram-sha-256")]
    ScramSha256,
    #[value(name = "scram-sha-512")]
    ScramSha512,
    Plain,
}

impl ConnectionOptions {
    /// `None` without `bootstrap`, when the brokers will be temporary ones.
    pub fn given_endpoint(&self, bootstrap: Option<&str>) -> Result<Option<Endpoint>, Error> {
        if bootstrap.is_none() && *self != Self::default() {
            return Err(Error::Options(
                "the --tls and --sasl options need --bootstrap\n  for temporary brokers with security, see `security` and `verify --secure`".into(),
            ));
        }
        bootstrap.map(|it| self.endpoint(it)).transpose()
    }

    pub fn endpoint(&self, bootstrap: &str) -> Result<Endpoint, Error> {
        let sasl = self.sasl_user.as_deref().map(|user| self.login(user));
        Ok(Endpoint {
            bootstrap: bootstrap.to_owned(),
            tls: self.encryption(),
            sasl: sasl.transpose()?,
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

    fn login(&self, user: &str) -> Result<Sasl, Error> {
        let password = match &self.sasl_password_file {
            Some(path) => read_password(path)?,
            None => cli::variable("sasl-password").ok_or_else(|| {
                Error::Options(
                    "--sasl-user needs a password\n  give --sasl-password-file, or set RINGWAKE_SASL_PASSWORD".into(),
                )
            })?,
        };
        let mechanism = match self.sasl_mechanism {
            Some(Mechanism::ScramSha256) => client::Mechanism::ScramSha256,
            Some(Mechanism::ScramSha512) | None => client::Mechanism::ScramSha512,
            Some(Mechanism::Plain) => client::Mechanism::Plain,
        };
        Ok(Sasl::new(mechanism, user, password))
    }
}

pub fn read_password(path: &Path) -> Result<String, Error> {
    cli::read_password(path).map_err(|cause| {
        Error::Options(format!(
            "cannot read a password from {}: {cause}\n  give --sasl-password-file a file with the password as its only line",
            path.display()
        ))
    })
}

impl Endpoint {
    pub fn plain(bootstrap: String) -> Self {
        Self {
            bootstrap,
            tls: None,
            sasl: None,
        }
    }

    pub fn builder(&self) -> ClientBuilder {
        let mut builder = Client::builder(&self.bootstrap).client_id("ringwake-loadgen");
        if let Some(tls) = &self.tls {
            builder = builder.tls(tls.clone());
        }
        if let Some(sasl) = &self.sasl {
            builder = builder.sasl(sasl.clone());
        }
        builder
    }

    /// `timeout` is for each request, and for each call with its retries.
    pub async fn connect(&self, timeout: Duration) -> Result<Client, Error> {
        let builder = self.builder().request_timeout(timeout);
        let connected = builder.operation_timeout(timeout).connect().await;
        connected.map_err(|error| match error.kind() {
            ErrorKind::InvalidArgument => Error::Options(format!(
                "cannot connect to --bootstrap {}: {error}",
                self.bootstrap
            )),
            ErrorKind::Tls | ErrorKind::Authentication => Error::ShutOut(error),
            _ => Error::Unreachable {
                bootstrap: self.bootstrap.clone(),
                source: error,
            },
        })
    }
}

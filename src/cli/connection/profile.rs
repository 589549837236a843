//! Connection settings from every source, and the client that they describe.

use std::path::PathBuf;

use super::{ConnectionError, Mechanism};
use crate::cli::origin::{Mistake, Source};
use crate::cli::security::password;
use crate::client::{Client, ClientBuilder, Sasl, Tls};

#[derive(Default)]
pub(super) struct Profile {
    pub(super) bootstrap: Option<String>,
    pub(super) client_id: Option<String>,
    pub(super) tls: Option<bool>,
    pub(super) authorities: Option<Pem>,
    pub(super) certificate: Option<Pem>,
    pub(super) key: Option<Pem>,
    pub(super) server_name: Option<String>,
    pub(super) user: Option<String>,
    /// It beats `password`.
    pub(super) password_file: Option<PathBuf>,
    pub(super) password: Option<String>,
    pub(super) mechanism: Option<Mechanism>,
}

#[cfg_attr(test, derive(Debug, PartialEq))]
pub(super) enum Pem {
    File(PathBuf),
    Text(String),
}

impl Profile {
    pub(super) fn uses_tls(&self) -> bool {
        let files = [&self.authorities, &self.certificate, &self.key];
        let is_implied = files.iter().any(|it| it.is_some()) || self.server_name.is_some();
        is_implied || self.tls == Some(true)
    }

    pub(super) fn into_builder(mut self) -> Result<ClientBuilder, ConnectionError> {
        let bootstrap = self.bootstrap.as_deref().unwrap_or("127.0.0.1:9092");
        let client_id = self.client_id.as_deref().unwrap_or("ringwake-cli");
        let mut builder = Client::builder(bootstrap).client_id(client_id);
        if self.uses_tls() {
            builder = builder.tls(self.encryption()?);
        }
        if let Some(login) = self.login()? {
            builder = builder.sasl(login);
        }
        Ok(builder)
    }

    fn encryption(&mut self) -> Result<Tls, ConnectionError> {
        let mut tls = match self.authorities.take() {
            Some(Pem::File(path)) => Tls::new().ca_file(path),
            Some(Pem::Text(text)) => Tls::new().ca_pem(text),
            None => Tls::new(),
        };
        if let Some(name) = &self.server_name {
            tls = tls.server_name(name);
        }
        match (self.certificate.take(), self.key.take()) {
            (Some(Pem::File(chain)), Some(Pem::File(key))) => Ok(tls.identity_files(chain, key)),
            (Some(chain), Some(key)) => Ok(tls.identity_pem(chain.text()?, key.text()?)),
            (Some(_), None) => Err(ConnectionError::Needs("--tls-cert", "--tls-key")),
            (None, Some(_)) => Err(ConnectionError::Needs("--tls-key", "--tls-cert")),
            (None, None) => Ok(tls),
        }
    }

    fn login(self) -> Result<Option<Sasl>, ConnectionError> {
        let Some(user) = self.user else {
            let needs_user = |flag| Err(ConnectionError::Needs(flag, "--sasl-user"));
            return match (self.password_file, self.mechanism) {
                (Some(_), _) => needs_user("--sasl-password-file"),
                (_, Some(_)) => needs_user("--sasl-mechanism"),
                (None, None) => Ok(None),
            };
        };
        let password = match self.password_file {
            Some(path) => password::read(&path)
                .map_err(|source| ConnectionError::Password { path, source })?,
            None => self.password.ok_or(ConnectionError::NoPassword)?,
        };
        Ok(Some(match self.mechanism {
            Some(Mechanism::ScramSha256) => Sasl::scram_sha_256(user, password),
            Some(Mechanism::ScramSha512) | None => Sasl::scram_sha_512(user, password),
            Some(Mechanism::Plain) => Sasl::plain(user, password),
        }))
    }
}

impl Pem {
    /// From a property, in which the lines of a PEM block are joined.
    pub(super) fn inline(value: &str) -> Self {
        let lines = value.split("-----").map(|part| {
            match part.starts_with("BEGIN ") || part.starts_with("END ") {
                true => format!("\n-----{part}-----\n"),
                false => part.split_whitespace().collect(),
            }
        });
        Self::Text(lines.collect())
    }

    fn text(self) -> Result<String, Mistake> {
        match self {
            Self::File(path) => Ok(Source::read(&path)?.text),
            Self::Text(text) => Ok(text),
        }
    }
}

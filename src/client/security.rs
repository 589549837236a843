//! How a client secures its connections: TLS, and a SASL login.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;

use super::limits::check_name;
use super::{Error, Mechanism, Result};
use crate::security::tls;

/// Far above a bundle of every public authority.
const MAX_PEM_BYTES: u64 = 16 << 20;

/// What a client trusts and presents over TLS. Given to [`tls`](super::ClientBuilder::tls).
///
/// Everything is PEM, and files are read once, by [`connect`](super::ClientBuilder::connect).
/// A broker's certificate is always checked, against the host that the broker is reached by.
///
/// ```
/// use ringwake::client::{Client, Sasl, Tls};
///
/// # let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
/// # let (authority, password) = (issued.cert.pem(), "correct horse");
/// # let pem = authority.clone() + &issued.signing_key.serialize_pem();
/// # ringwake::internals::with_secure_broker(&pem, ("billing", password), async |bootstrap| {
/// let client = Client::builder(bootstrap)
///     .tls(Tls::new().ca_pem(authority)) // or ca_file("ca.pem")
///     .sasl(Sasl::scram_sha_512("billing", password))
///     .connect()
///     .await?;
/// assert_eq!(client.admin().describe_cluster().await?.brokers.len(), 1);
/// # Ok(()) });
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Tls {
    ca: Option<Pem>,
    identity: Option<(Pem, Pem)>,
    server_name: Option<String>,
}

#[derive(Clone)]
enum Pem {
    File(PathBuf),
    Text(Vec<u8>),
}

/// A [`Tls`] that has been read and checked.
#[derive(Clone)]
pub(super) struct LoadedTls {
    pub config: Arc<ClientConfig>,
    pub server_name: Option<ServerName<'static>>,
}

impl Tls {
    /// Trusts the system's certificate authorities, and presents no certificate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts the authorities in this file, and no others.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.ca = Some(Pem::File(path.into()));
        self
    }

    /// Trusts these authorities, and no others.
    pub fn ca_pem(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.ca = Some(Pem::Text(pem.into()));
        self
    }

    /// For mutual TLS: the client's certificate with any intermediates, and its unencrypted key.
    pub fn identity_files(mut self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.identity = Some((Pem::File(chain.into()), Pem::File(key.into())));
        self
    }

    /// As [`identity_files`](Self::identity_files), from memory.
    pub fn identity_pem(mut self, chain: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        self.identity = Some((Pem::Text(chain.into()), Pem::Text(key.into())));
        self
    }

    /// The name that every broker's certificate must hold, in place of its host. This is for
    /// brokers behind a tunnel.
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        self.server_name = Some(name.into());
        self
    }

    pub(super) fn load(&self) -> Result<LoadedTls> {
        let ca = self.ca.as_ref().map(Pem::read).transpose()?;
        let identity = match &self.identity {
            Some((chain, key)) => Some((chain.read()?, key.read()?)),
            None => None,
        };
        let identity = identity.as_ref().map(|(chain, key)| (&**chain, &**key));
        let name = self.server_name.as_deref().map(tls::server_name);
        Ok(LoadedTls {
            config: tls::client_config(ca.as_deref(), identity).map_err(unusable)?,
            server_name: name.transpose().map_err(unusable)?,
        })
    }
}

fn unusable(cause: impl fmt::Display) -> Error {
    let cause = cause.to_string();
    let lines: Vec<_> = cause.lines().map(str::trim).collect();
    Error::invalid(lines.join("; "))
}

impl Pem {
    fn read(&self) -> Result<Vec<u8>> {
        let path = match self {
            Self::Text(text) => return Ok(text.clone()),
            Self::File(path) => path,
        };
        let mut text = Vec::new();
        let read = File::open(path).and_then(|it| it.take(MAX_PEM_BYTES).read_to_end(&mut text));
        let cause = match read {
            Ok(length) if (length as u64) < MAX_PEM_BYTES => return Ok(text),
            Ok(_) => "it is too large for a PEM file".to_owned(),
            Err(error) => error.to_string(),
        };
        Err(Error::invalid(format!("cannot read {path:?}: {cause}")))
    }
}

impl fmt::Debug for Pem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.fmt(formatter),
            Self::Text(text) => write!(formatter, "{} bytes of PEM", text.len()),
        }
    }
}

impl fmt::Debug for LoadedTls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tls").finish_non_exhaustive()
    }
}

/// A user and password to log in with. Given to [`sasl`](super::ClientBuilder::sasl).
///
/// Its `Debug` output leaves the password out.
#[derive(Clone)]
pub struct Sasl {
    pub(super) mechanism: Mechanism,
    pub(super) user: String,
    pub(super) password: String,
}

impl Sasl {
    /// With a mechanism that is chosen at run time.
    pub fn new(mechanism: Mechanism, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self {
            mechanism,
            user: user.into(),
            password: password.into(),
        }
    }

    /// With SCRAM-SHA-256, in which the broker also proves that it knows the user.
    pub fn scram_sha_256(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self::new(Mechanism::ScramSha256, user, password)
    }

    /// With SCRAM-SHA-512, in which the broker also proves that it knows the user.
    pub fn scram_sha_512(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self::new(Mechanism::ScramSha512, user, password)
    }

    /// With PLAIN, which sends the password itself. Use it only over TLS.
    pub fn plain(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self::new(Mechanism::Plain, user, password)
    }

    pub(super) fn check(&self) -> Result<()> {
        check_name("the SASL user", &self.user)?;
        check_name("the SASL password", &self.password)?;
        let has_separator = self.user.contains('\0') || self.password.contains('\0');
        if self.mechanism == Mechanism::Plain && has_separator {
            return Err(Error::invalid("PLAIN cannot carry a NUL character"));
        }
        Ok(())
    }
}

impl fmt::Debug for Sasl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Sasl")
            .field("mechanism", &self.mechanism)
            .field("user", &self.user)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::Client;

    #[test]
    fn a_builder_shows_neither_a_password_nor_a_key() {
        let builder = Client::builder("localhost:1")
            .tls(Tls::new().identity_pem("chain", [77; 3]))
            .sasl(Sasl::plain("ann", "hunter2"));
        let shown = format!("{builder:?}");
        assert!(shown.contains("ann"), "{shown}");
        for secret in ["hunter2", "77", "MMM"] {
            assert!(!shown.contains(secret), "{shown}");
        }
    }

    #[test]
    fn a_file_that_cannot_be_read_is_named() {
        let error = Tls::new().ca_file("no/such/ca.pem").load().unwrap_err();
        assert!(error.to_string().contains("no/such/ca.pem"), "{error}");
    }

    #[test]
    fn a_login_that_cannot_work_is_refused_before_connecting() {
        for (user, password) in [("", "secret"), ("ann", ""), ("ann\0bob", "secret")] {
            assert!(Sasl::plain(user, password).check().is_err());
        }
    }
}

//! The flags for TLS and logins, and the mistakes that can be made with them.
//!
//! A flag that would have no effect is refused: whoever gave it believes the node to be safer than
//! it is.

pub(super) mod password;
mod reload;
mod warnings;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tracing::warn;

use self::password::PasswordError;
use super::failure::Failure;
use super::listeners::{ListenerFlags, ListenerPlan, Protocol};
use crate::broker::{FirstUser, Policy};
use crate::peer::{PeerTls, PeerTlsMode};
use crate::security::tls::{ServerFiles, ServerTls};
use crate::storage::Printable;

const MAX_SUPERUSER_BYTES: usize = 1024;

#[derive(clap::Args)]
#[command(next_help_heading = "Security")]
pub(super) struct SecurityFlags {
    /// This node's PEM certificate, then any intermediate ones. It turns on TLS for --listen.
    /// Changed files are loaded without a restart
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// The certificate's PEM key, not encrypted
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,

    /// Require of TLS clients a certificate from one of these authorities. Its subject is the user
    #[arg(long, value_name = "FILE")]
    tls_client_ca: Option<PathBuf>,

    /// Use mutual TLS between nodes, whose certificates come from one of these authorities
    #[arg(long, value_name = "FILE")]
    tls_peer_ca: Option<PathBuf>,

    /// The step that a running cluster has reached in turning on TLS between its nodes: accept,
    /// prefer or require [default: require]
    #[arg(long, value_name = "MODE", hide_possible_values = true)]
    peer_tls: Option<PeerTlsMode>,

    /// Serve --http-listen over TLS. With --tls-client-ca, callers may show a certificate
    #[arg(long)]
    http_tls: bool,

    /// Require clients of --listen to log in, with SCRAM or PLAIN
    #[arg(long)]
    sasl: bool,

    /// A user that needs no ACLs: a SASL name, or a certificate's subject such as CN=admin. May be
    /// repeated
    #[arg(long, value_name = "NAME", value_parser = parse_superuser)]
    superuser: Vec<String>,

    /// Create the first --superuser with the password in this file, unless that user exists
    #[arg(long, value_name = "FILE")]
    superuser_password_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum SecurityError {
    #[error("{flag} needs {needed}\n  {remedy}")]
    Needs {
        flag: &'static str,
        needed: &'static str,
        remedy: &'static str,
    },
    #[error(
        "the listener {0} uses TLS, and there is no certificate\n  add --tls-cert and --tls-key"
    )]
    ListenerNeedsCertificate(String),
    #[error(
        "cannot use {} as the --superuser-password-file: {source}\n  put the password in it, as \
         one line of text",
        Printable(path)
    )]
    Password {
        path: PathBuf,
        source: PasswordError,
    },
}

/// How a node guards its ports, checked, and with its files read.
pub(super) struct Security {
    /// The default one first.
    pub(super) listeners: Vec<ListenerPlan>,
    pub(super) policy: Policy,
    pub(super) first_user: Option<FirstUser>,
    pub(super) http_tls: Option<ServerTls>,
    pub(super) peer_tls: Option<PeerTls>,
    tls: Option<ServerTls>,
}

/// Kafka's `super.users` has the prefix, and so do ACLs.
fn parse_superuser(text: &str) -> Result<String, String> {
    match text.strip_prefix("User:").unwrap_or(text) {
        "*" => Err("a superuser is one user; an ACL for User:* applies to all".to_owned()),
        name if name.contains(";User:") => Err("repeat --superuser for each user".to_owned()),
        name if (1..=MAX_SUPERUSER_BYTES).contains(&name.len()) => Ok(name.to_owned()),
        _ => Err(format!(
            "expected a name of 1 to {MAX_SUPERUSER_BYTES} bytes"
        )),
    }
}

impl SecurityFlags {
    pub(super) fn load(
        &self,
        listeners: &ListenerFlags,
        has_peer_port: bool,
    ) -> Result<Security, Failure> {
        let listeners = listeners.plans(Protocol {
            tls: self.tls_cert.is_some(),
            sasl: self.sasl,
        })?;
        self.check_tls(&listeners, has_peer_port)?;
        self.check_users(&listeners)?;

        let (mut tls, mut peer_tls) = (None, None);
        if let Some((certificate, key)) = self.tls_cert.clone().zip(self.tls_key.clone()) {
            if let Some(authority) = self.tls_peer_ca.clone() {
                let mode = self.peer_tls.unwrap_or(PeerTlsMode::Require);
                let loaded = PeerTls::load(mode, certificate.clone(), key.clone(), authority)?;
                peer_tls = Some(loaded);
            }
            tls = Some(ServerTls::load(ServerFiles {
                certificate,
                key,
                client_ca: self.tls_client_ca.clone(),
            })?);
        }
        let first_user = self.first_user()?;
        let secrets = [&self.tls_key, &self.superuser_password_file];
        (secrets.into_iter().flatten()).for_each(|path| warn_if_public(path));

        let superusers = self.superuser.iter().map(|name| format!("User:{name}"));
        let http_tls = tls.as_ref().filter(|_| self.http_tls);
        Ok(Security {
            policy: Policy {
                is_enforced: self.authenticates(&listeners),
                superusers: superusers.collect(),
            },
            listeners,
            first_user,
            http_tls: http_tls.map(ServerTls::with_optional_client_certificates),
            peer_tls,
            tls,
        })
    }

    fn check_tls(
        &self,
        listeners: &[ListenerPlan],
        has_peer_port: bool,
    ) -> Result<(), SecurityError> {
        let has_certificate = self.tls_cert.is_some();
        let has_peer_ca = self.tls_peer_ca.is_some();
        let has_client_ca = self.tls_client_ca.is_some();
        let encrypted = listeners.iter().find(|plan| plan.protocol.tls);
        for (flag, is_given) in [
            ("--tls-key", self.tls_key.is_some()),
            ("--tls-client-ca", has_client_ca),
            ("--tls-peer-ca", has_peer_ca),
            ("--http-tls", self.http_tls),
        ] {
            if is_given && !has_certificate {
                let remedy =
                    "give this node's certificate with --tls-cert, and its key with --tls-key";
                return needs(flag, "--tls-cert", remedy);
            }
        }
        if let Some(plan) = encrypted.filter(|_| !has_certificate) {
            return Err(SecurityError::ListenerNeedsCertificate(plan.name.clone()));
        }
        if has_certificate && self.tls_key.is_none() {
            let remedy = "give it the certificate's key, even if both are in one file";
            return needs("--tls-cert", "--tls-key", remedy);
        }
        if self.peer_tls.is_some() && !has_peer_ca {
            let remedy = "give it the authority that issued the nodes' certificates";
            return needs("--peer-tls", "--tls-peer-ca", remedy);
        }
        if has_peer_ca && !has_peer_port {
            let remedy = "it guards the port for other nodes; --tls-client-ca is for clients";
            return needs("--tls-peer-ca", "--peer-listen", remedy);
        }
        if has_certificate && encrypted.is_none() && !has_peer_ca && !self.http_tls {
            let remedy = "make a --listener SSL or SASL_SSL, or add --tls-peer-ca or --http-tls";
            return needs("--tls-cert", "a port that uses TLS", remedy);
        }
        if has_client_ca && !listeners.iter().any(|plan| self.asks_for_certificate(plan)) {
            let remedy = "make a --listener SSL or SASL_SSL, without client-cert=none";
            return needs(
                "--tls-client-ca",
                "a listener that asks for certificates",
                remedy,
            );
        }
        Ok(())
    }

    fn check_users(&self, listeners: &[ListenerPlan]) -> Result<(), SecurityError> {
        if self.superuser_password_file.is_some() {
            let flag = "--superuser-password-file";
            if self.superuser.is_empty() {
                return needs(
                    flag,
                    "--superuser",
                    "give it the name of the user to create",
                );
            }
            if !listeners.iter().any(|plan| plan.protocol.sasl) {
                let remedy = "add --sasl, or a --listener that is SASL_SSL";
                return needs(flag, "a listener that asks for passwords", remedy);
            }
        }
        if !self.superuser.is_empty() && !self.authenticates(listeners) {
            let remedy = "add --sasl or --tls-client-ca; without them anyone may do anything";
            return needs("--superuser", "a listener that authenticates", remedy);
        }
        Ok(())
    }

    fn asks_for_certificate(&self, plan: &ListenerPlan) -> bool {
        self.tls_client_ca.is_some() && plan.protocol.tls && !plan.waives_client_certificate
    }

    fn authenticates(&self, listeners: &[ListenerPlan]) -> bool {
        (listeners.iter()).any(|plan| plan.protocol.sasl || self.asks_for_certificate(plan))
    }

    fn first_user(&self) -> Result<Option<FirstUser>, SecurityError> {
        let (Some(name), Some(path)) = (self.superuser.first(), &self.superuser_password_file)
        else {
            return Ok(None);
        };
        let password = password::read(path).map_err(|source| SecurityError::Password {
            path: path.clone(),
            source,
        })?;
        let name = name.clone();
        Ok(Some(FirstUser { name, password }))
    }
}

fn needs(
    flag: &'static str,
    needed: &'static str,
    remedy: &'static str,
) -> Result<(), SecurityError> {
    Err(SecurityError::Needs {
        flag,
        needed,
        remedy,
    })
}

impl Security {
    pub(super) fn uses_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Whether clients use TLS, or are checked against the ACLs.
    pub(super) fn is_guarded(&self) -> bool {
        self.policy.is_enforced || self.uses_tls()
    }

    pub(super) fn tls_of(&self, plan: &ListenerPlan) -> Option<ServerTls> {
        let tls = self.tls.as_ref().filter(|_| plan.protocol.tls)?;
        Some(match plan.waives_client_certificate {
            true => tls.without_client_certificates(),
            false => tls.clone(),
        })
    }

    pub(super) fn asks_for_certificate(&self, plan: &ListenerPlan) -> bool {
        (self.tls_of(plan)).is_some_and(|tls| tls.requires_client_certificate())
    }
}

pub(super) fn warn_if_public(secret: &Path) {
    if fs::metadata(secret).is_ok_and(|file| file.permissions().mode() & 0o004 != 0) {
        warn!("any user may read {}; `chmod o-r` it", Printable(secret));
    }
}

//! The certificates and passwords of a local cluster. They are made for one run, and live and die
//! in its directory.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use ringwake::client::{Sasl, Tls};

use super::ports::HOST;
use crate::endpoint::{Endpoint, read_password};
use crate::error::Error;

pub const SUPERUSER: &str = "admin";
/// May do only what its ACLs allow.
pub const USER: &str = "load";

const CA: &str = "ca.pem";
const CLUSTER_SECRET: &str = "cluster";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protection {
    /// TLS for clients and between nodes, and so no ACLs.
    Tls,
    /// Logins and ACLs, in plain text.
    Sasl,
    /// Both, with client certificates too.
    Everything,
}

#[derive(Clone)]
pub struct Secrets {
    directory: PathBuf,
    protection: Protection,
}

impl Secrets {
    /// Those that the cluster in this directory has, or will have.
    pub fn of(cluster_directory: &Path, protection: Protection) -> Self {
        Self {
            directory: cluster_directory.join("secrets"),
            protection,
        }
    }

    pub(super) fn create(&self) -> Result<(), Error> {
        let create = || {
            DirBuilder::new().mode(0o700).create(&self.directory)?;
            for name in [SUPERUSER, USER, CLUSTER_SECRET] {
                let mut random = [0; 32];
                File::open("/dev/urandom")?.read_exact(&mut random)?;
                self.write(&format!("{name}.secret"), &STANDARD.encode(random))?;
            }
            let files = certificates().map_err(io::Error::other)?;
            (files.iter()).try_for_each(|(name, pem)| self.write(name, pem))
        };
        create().map_err(Error::io("make the temporary brokers' certificates"))
    }

    /// For `ringwake start`.
    pub(super) fn node_arguments(&self, has_peers: bool) -> Vec<String> {
        let file = |flag, name: &str| format!("--{flag}={}", self.directory.join(name).display());
        let mut arguments = Vec::new();
        if self.has_tls() {
            arguments.extend([file("tls-cert", "node.pem"), file("tls-key", "node.key")]);
            arguments.push("--http-tls".into());
        }
        if self.has_tls() && has_peers {
            arguments.push(file("tls-peer-ca", CA));
            arguments.push(file(
                "cluster-secret-file",
                &format!("{CLUSTER_SECRET}.secret"),
            ));
        }
        if self.has_sasl() {
            arguments.extend(["--sasl".into(), format!("--superuser={SUPERUSER}")]);
            arguments.push(file(
                "superuser-password-file",
                &format!("{SUPERUSER}.secret"),
            ));
        }
        if self.protection == Protection::Everything {
            arguments.push(file("tls-client-ca", CA));
        }
        arguments
    }

    /// The way in for [`SUPERUSER`] or [`USER`].
    pub fn endpoint(&self, bootstrap: String, user: &str) -> Result<Endpoint, Error> {
        let file = |name| self.directory.join(name);
        let mut tls = Tls::new().ca_file(file(CA));
        if self.protection == Protection::Everything {
            tls = tls.identity_files(file("client.pem"), file("client.key"));
        }
        let sasl = Sasl::scram_sha_512(user, self.password(user)?);
        Ok(Endpoint {
            bootstrap,
            tls: self.has_tls().then_some(tls),
            sasl: self.has_sasl().then_some(sasl),
        })
    }

    pub fn password(&self, user: &str) -> Result<String, Error> {
        read_password(&self.directory.join(format!("{user}.secret")))
    }

    fn has_tls(&self) -> bool {
        self.protection != Protection::Sasl
    }

    fn has_sasl(&self) -> bool {
        self.protection != Protection::Tls
    }

    fn write(&self, name: &str, text: &str) -> io::Result<()> {
        let mut options = File::options();
        options.write(true).create_new(true).mode(0o600);
        (options.open(self.directory.join(name))?).write_all(text.as_bytes())
    }
}

/// An authority, and a certificate and key from it for the nodes and for the clients, by file name.
fn certificates() -> Result<Vec<(String, String)>, rcgen::Error> {
    let named = |name: &str| {
        let mut parameters = CertificateParams::new([HOST.to_owned()])?;
        (parameters.distinguished_name).push(DnType::CommonName, name);
        Ok::<_, rcgen::Error>(parameters)
    };
    let mut authority = named("ringwake-loadgen")?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let mut files = vec![(CA.to_owned(), authority.pem())];
    for name in ["node", "client"] {
        let key = KeyPair::generate()?;
        let certificate = named(name)?.signed_by(&key, &authority)?;
        files.push((format!("{name}.pem"), certificate.pem()));
        files.push((format!("{name}.key"), key.serialize_pem()));
    }
    Ok(files)
}

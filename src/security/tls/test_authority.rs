//! Issues certificates for unit tests.
#![cfg_attr(not(feature = "broker"), allow(dead_code))]

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ClientConfig;
use tempfile::TempDir;

use super::client_config;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    directory: TempDir,
}

/// Both are PEM.
pub struct Issued {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self {
            issuer: CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(),
            directory: TempDir::new().unwrap(),
        }
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// For `CN=name`, on loopback.
    pub fn issue(&self, name: &str) -> Issued {
        self.issue_with(|params| params.distinguished_name.push(DnType::CommonName, name))
    }

    pub fn issue_with(&self, adjust: impl FnOnce(&mut CertificateParams)) -> Issued {
        let hosts = ["localhost", "127.0.0.1"].map(String::from);
        let (mut params, key) = (
            CertificateParams::new(hosts).unwrap(),
            KeyPair::generate().unwrap(),
        );
        adjust(&mut params);
        Issued {
            certificate: params.signed_by(&key, &self.issuer).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }

    /// A client that trusts this authority.
    pub fn client(&self, identity: Option<&Issued>) -> Arc<ClientConfig> {
        let identity = identity.map(|own| (own.certificate.as_bytes(), own.key.as_bytes()));
        client_config(Some(self.pem().as_bytes()), identity).unwrap()
    }

    /// The files of a server that shows `own`, and takes clients of this authority. Each call
    /// writes over the last.
    #[cfg(feature = "broker")]
    pub fn files(&self, own: &Issued) -> super::ServerFiles {
        super::ServerFiles {
            certificate: self.write("node.pem", &own.certificate),
            key: self.write("node.key", &own.key),
            client_ca: Some(self.write("ca.pem", &self.pem())),
        }
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.directory.path().join(name);
        fs::write(&path, text).unwrap();
        path
    }
}

//! A certificate authority for one test, with its PEM files in a directory of its own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, date_time_ymd,
};
use ringwake::internals::security::tls::client_config;
use rustls::ClientConfig;
use tempfile::TempDir;

use crate::harness::scratch_directory;

pub struct Authority {
    /// The path of its certificate.
    pub file: String,
    issuer: CertifiedIssuer<'static, KeyPair>,
    directory: TempDir,
}

/// The paths of a certificate and its key. They last as long as their [`Authority`].
#[derive(Clone)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    /// Each has a name of its own, so that another's certificate has an unknown issuer.
    pub fn create() -> Self {
        let name = format!("test authority {}", fastrand::u64(..));
        let mut parameters = parameters(&name, &[]);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap());
        let (issuer, directory) = (issuer.unwrap(), scratch_directory());
        Self {
            file: write(&directory.path().join("ca.pem"), &issuer.pem()),
            issuer,
            directory,
        }
    }

    pub fn pem(&self) -> Vec<u8> {
        fs::read(&self.file).unwrap()
    }

    /// For a client that trusts this authority, and may have a certificate of its own.
    pub fn client_config(&self, own: Option<&Identity>) -> Arc<ClientConfig> {
        let own = own.map(|own| (own.certificate_pem(), own.key_pem()));
        let own = own.as_ref().map(|(chain, key)| (&chain[..], &key[..]));
        client_config(Some(&self.pem()), own).unwrap()
    }

    /// `CN=node`, for `localhost` and `127.0.0.1`. It can dial other nodes too.
    pub fn server(&self) -> Identity {
        self.issue(server_parameters())
    }

    pub fn expired_server(&self) -> Identity {
        self.issue(expired(server_parameters()))
    }

    /// It has an hour left.
    pub fn expiring_server(&self) -> Identity {
        let mut parameters = server_parameters();
        parameters.not_after = (SystemTime::now() + Duration::from_secs(3600)).into();
        self.issue(parameters)
    }

    /// For `elsewhere.invalid` only.
    pub fn misnamed_server(&self) -> Identity {
        self.issue(parameters("node", &["elsewhere.invalid"]))
    }

    /// Its principal is `User:CN=` and the name.
    pub fn client(&self, name: &str) -> Identity {
        self.issue(client_parameters(name))
    }

    pub fn expired_client(&self, name: &str) -> Identity {
        self.issue(expired(client_parameters(name)))
    }

    pub fn issue(&self, parameters: CertificateParams) -> Identity {
        let key = KeyPair::generate().unwrap();
        let certificate = parameters.signed_by(&key, &self.issuer).unwrap();
        let stem = self.directory.path().join(fastrand::u64(..).to_string());
        Identity {
            certificate: write(&stem.with_extension("pem"), &certificate.pem()),
            key: write(&stem.with_extension("key"), &key.serialize_pem()),
        }
    }
}

impl Identity {
    pub fn certificate_pem(&self) -> Vec<u8> {
        fs::read(&self.certificate).unwrap()
    }

    pub fn key_pem(&self) -> Vec<u8> {
        fs::read(&self.key).unwrap()
    }

    /// Puts another's certificate and key in these files, as a renewal does.
    pub fn replace_with(&self, other: &Self) {
        fs::copy(&other.certificate, &self.certificate).unwrap();
        fs::copy(&other.key, &self.key).unwrap();
    }
}

fn parameters(common_name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<_> = hosts.iter().map(|host| host.to_string()).collect();
    let mut parameters = CertificateParams::new(hosts).unwrap();
    parameters.distinguished_name = DistinguishedName::new();
    (parameters.distinguished_name).push(DnType::CommonName, common_name);
    parameters
}

fn server_parameters() -> CertificateParams {
    parameters("node", &["localhost", "127.0.0.1"])
}

fn client_parameters(name: &str) -> CertificateParams {
    let mut parameters = parameters(name, &[]);
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    parameters
}

fn expired(mut parameters: CertificateParams) -> CertificateParams {
    parameters.not_before = date_time_ymd(2019, 1, 1);
    parameters.not_after = date_time_ymd(2020, 1, 1);
    parameters
}

fn write(path: &Path, pem: &str) -> String {
    fs::write(path, pem).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
    path.to_str().unwrap().to_owned()
}

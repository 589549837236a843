//! Turns PEM text into certificates, keys and trusted authorities, and checks them.

use std::sync::Arc;
use std::time::SystemTime;

use rustls::RootCertStore;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use x509_cert::der::Decode;
use x509_cert::{Certificate, Version};

use super::error::{Problem, TlsError};
use super::provider;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Of PKCS #8, and of OpenSSL's older format.
const ENCRYPTION_MARKS: [&[u8]; 2] = [b"BEGIN ENCRYPTED PRIVATE KEY", b"Proc-Type: 4,ENCRYPTED"];

/// Not `Debug`, since it may hold a key.
#[derive(PartialEq, Eq)]
pub(super) struct Pem {
    /// What an error calls it.
    what: String,
    text: Vec<u8>,
}

impl Pem {
    pub(super) fn new(what: impl Into<String>, text: &[u8]) -> Self {
        Self {
            what: what.into(),
            text: text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).to_vec(),
        }
    }

    pub(super) fn authorities(&self) -> Result<Arc<RootCertStore>, TlsError> {
        let mut roots = RootCertStore::empty();
        for certificate in self.certificates()? {
            roots
                .add(certificate)
                .map_err(|error| self.invalid(error))?;
        }
        Ok(Arc::new(roots))
    }

    /// This chain with its key, if they belong together and are valid now.
    pub(super) fn identity(&self, key: &Pem) -> Result<Arc<SingleCertAndKey>, TlsError> {
        let chain = self.current_chain()?;
        let signer = provider().key_provider.load_private_key(key.private_key()?);
        let signer = signer.map_err(|_| key.error(Problem::UnsupportedKey))?;
        let identity = CertifiedKey::new(chain, signer);
        match identity.keys_match() {
            Ok(()) => Ok(Arc::new(identity.into())),
            Err(rustls::Error::InconsistentKeys(_)) => {
                Err(key.error(Problem::KeyMismatch(self.what.clone())))
            }
            Err(error) => Err(self.invalid(error)),
        }
    }

    /// Only the first certificate's dates count: a verifier may find a way around the others.
    pub(super) fn current_chain(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let chain = self.certificates()?;
        let own = Certificate::from_der(&chain[0]).map_err(|error| self.invalid(error))?;
        let (validity, now) = (own.tbs_certificate().validity(), SystemTime::now());
        let problem = if now > validity.not_after.to_system_time() {
            Problem::Expired(validity.not_after.to_date_time().to_string())
        } else if now < validity.not_before.to_system_time() {
            Problem::NotYetValid(validity.not_before.to_date_time().to_string())
        } else if own.tbs_certificate().version() == Version::V1 {
            Problem::OldVersion
        } else {
            return Ok(chain);
        };
        Err(self.error(problem))
    }

    /// Of the first certificate.
    #[cfg(feature = "broker")]
    pub(super) fn validity(&self) -> Result<x509_cert::time::Validity, TlsError> {
        let own = Certificate::from_der(&self.certificates()?[0]);
        let own = own.map_err(|error| self.invalid(error))?;
        Ok(*own.tbs_certificate().validity())
    }

    /// At least one.
    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        match CertificateDer::pem_slice_iter(&self.text).collect::<Result<Vec<_>, _>>() {
            Ok(found) if found.is_empty() => Err(self.error(Problem::NoCertificate)),
            Ok(found) => Ok(found),
            Err(_) => Err(self.error(Problem::DamagedPem)),
        }
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>, TlsError> {
        let has = |mark: &[u8]| self.text.windows(mark.len()).any(|window| window == mark);
        // The parser's own errors quote the text.
        PrivateKeyDer::from_pem_slice(&self.text).map_err(|error| {
            self.error(match error {
                _ if ENCRYPTION_MARKS.into_iter().any(has) => Problem::EncryptedKey,
                pem::Error::NoItemsFound => Problem::NoKey,
                _ => Problem::DamagedPem,
            })
        })
    }

    fn invalid(&self, cause: impl ToString) -> TlsError {
        self.error(Problem::InvalidCertificate(cause.to_string()))
    }

    fn error(&self, problem: Problem) -> TlsError {
        let what = self.what.clone();
        TlsError { what, problem }
    }
}

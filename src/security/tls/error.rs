//! What can be wrong with one's own certificates and keys.

use std::io;

/// Shows as the file and the cause, and on a second line the remedy.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {what}: {problem}\n  {}", .problem.remedy())]
pub struct TlsError {
    /// Such as `the TLS key "node.key"`.
    pub what: String,
    pub problem: Problem,
}

/// None of these holds any part of a key.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    #[error("{0}")]
    Unreadable(io::Error),
    #[error("it has more than {0} bytes")]
    TooLarge(usize),
    #[error("it holds no PEM certificate")]
    NoCertificate,
    #[error("it holds no PEM private key")]
    NoKey,
    #[error("its PEM is damaged or cut short")]
    DamagedPem,
    #[error("the key is encrypted")]
    EncryptedKey,
    #[error("the key is damaged, or of a kind that is not supported")]
    UnsupportedKey,
    #[error("the key does not match {0}")]
    KeyMismatch(String),
    #[error("it is not a valid X.509 certificate ({0})")]
    InvalidCertificate(String),
    #[error("it is an X.509 version 1 certificate")]
    OldVersion,
    #[error("it expired at {0}")]
    Expired(String),
    #[error("it is not valid until {0}")]
    NotYetValid(String),
    #[error("none was found")]
    NoSystemRoots,
}

impl Problem {
    fn remedy(&self) -> &'static str {
        match self {
            Self::Unreadable(_) => "check the path, and that this user may read it",
            Self::TooLarge(_) | Self::NoCertificate => {
                "give a PEM file; `openssl x509 -inform der` and `openssl pkcs12` convert others"
            }
            Self::NoKey => "give the PEM file that has a line with BEGIN and PRIVATE KEY",
            Self::DamagedPem | Self::InvalidCertificate(_) => "copy the file again, whole",
            Self::EncryptedKey => "decrypt it with `openssl pkey -in ENCRYPTED -out PLAIN`",
            Self::UnsupportedKey => {
                "use RSA of 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519"
            }
            Self::KeyMismatch(_) => {
                "give the key that the certificate was issued for, and put that certificate first in its file"
            }
            Self::OldVersion => "issue it again with an extension, such as subjectAltName",
            Self::Expired(_) => "renew the certificate",
            Self::NotYetValid(_) => "check this host's clock, or wait until then",
            Self::NoSystemRoots => "give a CA certificate, or install the ca-certificates package",
        }
    }
}

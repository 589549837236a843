//! A node's certificate: read from files, shared by its threads, and replaced while it runs.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::SingleCertAndKey;
use rustls::version::TLS13;
use rustls::{ClientConfig, ServerConfig};
use x509_cert::time::Validity;

use super::error::{Problem, TlsError};
use super::pem::Pem;
use super::{client, provider};

/// A bundle of every public authority has a twentieth of this.
const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_EXPIRY_NOTICE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// A certificate is overdue in the last of this many parts of its life. Tools renew before that.
const PARTS_OF_LIFE: u32 = 5;

/// PEM files. The certificate and the key may be the same one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerFiles {
    /// The node's certificate, and then any intermediate ones.
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// If given, each client must show a certificate from one of these authorities.
    pub client_ca: Option<PathBuf>,
}

/// Clones share one certificate, so a reload through any reaches them all.
#[derive(Clone)]
pub struct ServerTls {
    shared: Arc<Shared>,
    client_certificate: ClientCertificate,
}

/// What a port wants of a client, if there is an authority to check it against.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ClientCertificate {
    Required,
    Optional,
    Unasked,
}

struct Shared {
    files: ServerFiles,
    loaded: Mutex<Arc<Loaded>>,
}

impl ServerTls {
    pub fn load(files: ServerFiles) -> Result<Self, TlsError> {
        let loaded = Mutex::new(Arc::new(Loaded::new(Contents::read(&files)?)?));
        Ok(Self {
            client_certificate: ClientCertificate::Required,
            shared: Arc::new(Shared { files, loaded }),
        })
    }

    /// For one handshake. Ask again for the next, so that it sees a reload.
    pub fn config(&self) -> Arc<ServerConfig> {
        let loaded = self.loaded();
        Arc::clone(match (&loaded.mutual, self.client_certificate) {
            (Some(mutual), ClientCertificate::Required) => &mutual.accepting,
            (Some(mutual), ClientCertificate::Optional) => &mutual.inviting,
            _ => &loaded.one_way,
        })
    }

    /// For dialling a node like this one: shows the same certificate, trusts `client_ca`, and
    /// speaks only TLS 1.3. `None` without a `client_ca`.
    pub fn dialling_config(&self) -> Option<Arc<ClientConfig>> {
        Some(Arc::clone(&self.loaded().mutual.as_ref()?.dialling))
    }

    pub fn requires_client_certificate(&self) -> bool {
        self.client_certificate == ClientCertificate::Required
            && self.shared.files.client_ca.is_some()
    }

    /// The same certificate, for a port that asks clients for none.
    pub fn without_client_certificates(&self) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            client_certificate: ClientCertificate::Unasked,
        }
    }

    /// The same certificate, for a port that checks a client's and takes clients without one too.
    pub fn with_optional_client_certificates(&self) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            client_certificate: ClientCertificate::Optional,
        }
    }

    /// Reads the files again, which blocks, and says whether they have changed. After an error the
    /// old ones stay in use. Unchanged files are an error too, once the certificate has expired.
    pub fn reload(&self) -> Result<bool, TlsError> {
        let contents = Contents::read(&self.shared.files)?;
        if contents == self.loaded().contents {
            return contents.certificate.current_chain().map(|_| false);
        }
        let loaded = Arc::new(Loaded::new(contents)?);
        *(self.shared.loaded.lock()).unwrap_or_else(PoisonError::into_inner) = loaded;
        Ok(true)
    }

    /// Says so, if at `now` the certificate in use is close to its end but not past it.
    pub fn expiry_notice(&self, now: SystemTime) -> Option<String> {
        let validity = self.loaded().validity;
        let end = validity.not_after.to_system_time();
        let life = end.duration_since(validity.not_before.to_system_time());
        let notice = (life.ok()? / PARTS_OF_LIFE).min(MAX_EXPIRY_NOTICE);
        (end.duration_since(now).ok()? <= notice).then(|| {
            let (path, date) = (
                &self.shared.files.certificate,
                validity.not_after.to_date_time(),
            );
            format!("the TLS certificate {path:?} expires at {date}; renew it before then")
        })
    }

    fn loaded(&self) -> Arc<Loaded> {
        Arc::clone(&(self.shared.loaded.lock()).unwrap_or_else(PoisonError::into_inner))
    }
}

impl fmt::Debug for ServerTls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_tuple("ServerTls").field(&self.shared.files)).finish()
    }
}

#[derive(PartialEq, Eq)]
struct Contents {
    certificate: Pem,
    key: Pem,
    client_ca: Option<Pem>,
}

impl Contents {
    fn read(files: &ServerFiles) -> Result<Self, TlsError> {
        let client_ca = files.client_ca.as_ref();
        Ok(Self {
            certificate: read("TLS certificate", &files.certificate)?,
            key: read("TLS key", &files.key)?,
            client_ca: (client_ca.map(|path| read("CA certificate", path))).transpose()?,
        })
    }
}

fn read(role: &str, path: &Path) -> Result<Pem, TlsError> {
    let what = format!("the {role} {path:?}");
    let mut text = Vec::new();
    let length = File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut text));
    let problem = match length {
        Ok(..=MAX_FILE_BYTES) => return Ok(Pem::new(what, &text)),
        Ok(_) => Problem::TooLarge(MAX_FILE_BYTES),
        Err(error) => Problem::Unreadable(error),
    };
    Err(TlsError { what, problem })
}

struct Loaded {
    contents: Contents,
    validity: Validity,
    one_way: Arc<ServerConfig>,
    mutual: Option<Mutual>,
}

struct Mutual {
    accepting: Arc<ServerConfig>,
    /// Also takes a client that shows no certificate.
    inviting: Arc<ServerConfig>,
    dialling: Arc<ClientConfig>,
}

impl Loaded {
    fn new(contents: Contents) -> Result<Self, TlsError> {
        let identity = contents.certificate.identity(&contents.key)?;
        let roots = contents.client_ca.as_ref().map(Pem::authorities);
        let mutual = roots.transpose()?.map(|roots| {
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider());
            let lenient = verifier.clone().allow_unauthenticated();
            let [accepting, inviting] = [verifier, lenient].map(|verifier| {
                let verifier = verifier.build().expect("there is at least one authority");
                configure(identity.clone(), verifier)
            });
            Mutual {
                accepting,
                inviting,
                dialling: client::configure(&[&TLS13], roots, Some(identity.clone())),
            }
        });
        Ok(Self {
            validity: contents.certificate.validity()?,
            contents,
            one_way: configure(identity, WebPkiClientVerifier::no_client_auth()),
            mutual,
        })
    }
}

fn configure(
    identity: Arc<SingleCertAndKey>,
    verifier: Arc<dyn ClientCertVerifier>,
) -> Arc<ServerConfig> {
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring has suites for every version")
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(identity);
    // A resumed session would skip the check of a certificate that has since expired.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Arc::new(config)
}

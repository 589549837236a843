//! The dialling end's configuration.

use std::io;
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};

use super::error::{Problem, TlsError};
use super::pem::Pem;
use super::provider;

/// Trusts the authorities in `ca`, or else the system's. `identity` is a certificate chain and its
/// key, for a server that asks for one. All are PEM.
pub fn client_config(
    ca: Option<&[u8]>,
    identity: Option<(&[u8], &[u8])>,
) -> Result<Arc<ClientConfig>, TlsError> {
    let roots = match ca {
        Some(ca) => Pem::new("the CA certificate", ca).authorities()?,
        None => system_roots()?,
    };
    let identity = identity.map(|(chain, key)| {
        Pem::new("the client certificate", chain).identity(&Pem::new("the client key", key))
    });
    let identity = identity.transpose()?;
    Ok(configure(rustls::DEFAULT_VERSIONS, roots, identity))
}

/// What the certificate of `host` must name. An IPv6 address may be in brackets.
pub fn server_name(host: &str) -> io::Result<ServerName<'static>> {
    let bare = host.trim_start_matches('[').trim_end_matches(']');
    ServerName::try_from(bare.to_owned()).map_err(|_| {
        let message = format!("{host:?} is not a name or address that a certificate can hold");
        io::Error::new(io::ErrorKind::InvalidInput, message)
    })
}

pub(super) fn configure(
    versions: &[&'static SupportedProtocolVersion],
    roots: Arc<RootCertStore>,
    identity: Option<Arc<SingleCertAndKey>>,
) -> Arc<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(versions)
        .expect("ring has suites for every version")
        .with_root_certificates(roots);
    let mut config = match identity {
        Some(identity) => builder.with_client_cert_resolver(identity),
        None => builder.with_no_client_auth(),
    };
    // Sessions are kept by host name, which brokers on one host share.
    config.resumption = Resumption::disabled();
    Arc::new(config)
}

fn system_roots() -> Result<Arc<RootCertStore>, TlsError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err(TlsError {
            what: "the system's CA certificates".to_owned(),
            problem: Problem::NoSystemRoots,
        });
    }
    Ok(Arc::new(roots))
}

//! Binds the HTTP port, and makes it as strict as the node's Kafka listeners are.

use tracing::warn;

use super::address::Address;
use super::banner::{ShownListener, http_url};
use super::failure::Failure;
use super::ports::{listen, listen_on_default_http_port};
use super::security::Security;
use crate::http::{self, Hosts, Terms};
use crate::peer::is_loopback;
use crate::runtime::net::Listener;

/// The files that every node needs include these.
const MIN_CONNECTIONS: u64 = 64;
const MAX_CONNECTIONS: u64 = 1024;
/// The port gets one of this many parts of the open-file limit.
const PARTS_OF_FILE_LIMIT: u64 = 16;

pub(super) struct HttpPort {
    /// Where a browser finds it.
    pub(super) url: String,
    listener: Listener,
    terms: Terms,
    options: http::Options,
}

pub(super) fn parse_host(text: &str) -> Result<String, &'static str> {
    let is_of_name =
        |character: char| character.is_ascii_alphanumeric() || "-._".contains(character);
    match !text.is_empty() && text.chars().all(is_of_name) {
        true => Ok(text.to_owned()),
        false => Err("expected a name such as console.example.com, with no scheme, port or `*`"),
    }
}

impl HttpPort {
    pub(super) fn open(
        address: Option<Address>,
        mut hosts: Vec<String>,
        listeners: &[ShownListener],
        security: &Security,
        max_open_files: u64,
    ) -> Result<Self, Failure> {
        let listener = match &address {
            Some(address) => listen("--http-listen", address)?,
            None => listen_on_default_http_port()?,
        };
        let bound = listener.local_addr();
        let address = address.unwrap_or_else(|| Address {
            host: bound.ip().to_string(),
            port: bound.port(),
        });
        let reached_at = address.advertised(bound, None);
        hosts.push(address.host);
        hosts.extend(listeners.iter().map(|it| it.advertised.host.clone()));
        hosts.extend(names_of_this_host());
        let connections = max_open_files / PARTS_OF_FILE_LIMIT;
        let port = Self {
            url: http_url(&reached_at, security),
            listener,
            terms: terms_of(security),
            options: http::Options {
                tls: security.http_tls.clone(),
                hosts: Hosts::new(hosts),
                max_connections: connections.clamp(MIN_CONNECTIONS, MAX_CONNECTIONS) as usize,
            },
        };
        port.warn_of_surprises();
        Ok(port)
    }

    /// How many files it may open beyond the share that every node sets aside for it.
    pub(super) fn extra_files(&self) -> u64 {
        self.options.max_connections as u64 - MIN_CONNECTIONS
    }

    /// Answers that the node is starting, until the [`http::Node`] is given a broker.
    pub(super) fn serve(self) -> Result<(http::Node, http::Server), Failure> {
        let node = http::Node::starting(self.terms);
        let server = http::Server::start(self.listener, http::routes(&node), self.options)
            .map_err(Failure::system("start the HTTP server"))?;
        Ok((node, server))
    }

    fn warn_of_surprises(&self) {
        let (bound, terms) = (self.listener.local_addr(), self.terms);
        let is_plain = self.options.tls.is_none();
        if is_plain && terms.needs_certificate() {
            warn!(
                "the console and the REST proxy admit nobody: clients of this node need a \
                 certificate, and plain HTTP carries none; see --http-tls"
            );
        } else if is_loopback(bound.ip()) {
            // Whoever can reach it is on this host.
        } else if is_plain && terms.needs_tls {
            warn!(
                "the console and the REST proxy on {bound} admit only this host: clients of this \
                 node use TLS, and that port does not; see --http-tls"
            );
        } else if terms.is_open() {
            warn!(
                "serving HTTP on {bound} without authentication: anyone who can reach it can read \
                 and write every topic; see --sasl and --tls-client-ca"
            );
        } else if is_plain {
            warn!(
                "serving HTTP on {bound} without TLS: passwords and records cross the network \
                 unencrypted; see --http-tls"
            );
        }
    }
}

fn terms_of(security: &Security) -> Terms {
    let has_listener = |sasl, certificate| {
        (security.listeners.iter()).any(|plan| {
            plan.protocol.sasl == sasl && security.asks_for_certificate(plan) == certificate
        })
    };
    Terms {
        needs_tls: security.listeners.iter().any(|plan| plan.protocol.tls),
        takes_password: has_listener(true, false) || has_listener(true, true),
        password_needs_certificate: has_listener(true, true),
        takes_certificate: has_listener(false, true),
    }
}

/// With its domain, if the kernel has one, and without.
fn names_of_this_host() -> [String; 2] {
    let name = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    [name.split('.').next().unwrap_or_default().to_owned(), name]
}

//! One blocking connection, to see what a port asks of a client and what it tells it.

use std::io::{self, Read, Write};

use ringwake::internals::protocol::messages::metadata::MetadataRequest;
use ringwake::internals::protocol::messages::sasl_authenticate::SaslAuthenticateRequest;
use ringwake::internals::protocol::messages::sasl_handshake::SaslHandshakeRequest;
use ringwake::internals::protocol::{ErrorCode, Request};
use ringwake::internals::security::sasl::{ClientLogin, Mechanism};
use ringwake::internals::security::tls::server_name;
use rustls::{ClientConnection, StreamOwned};

use crate::certificates::{Authority, Identity};
use crate::harness::frames;

trait Socket: Read + Write {}
impl<T: Read + Write> Socket for T {}

pub struct Probe(Box<dyn Socket>);

impl Probe {
    pub fn plain(address: &str) -> Self {
        Self(Box::new(frames::connect(address).unwrap()))
    }

    /// The handshake is part of the first exchange.
    pub fn tls(address: &str, trusted: &Authority, own: Option<&Identity>) -> Self {
        let config = trusted.client_config(own);
        let tls = ClientConnection::new(config, server_name("127.0.0.1").unwrap()).unwrap();
        Self(Box::new(StreamOwned::new(
            tls,
            frames::connect(address).unwrap(),
        )))
    }

    /// `None` if the password is refused.
    pub fn logged_in(mut self, user: &str, password: &str) -> Option<Self> {
        let mechanism = Mechanism::ScramSha256;
        let handshake = SaslHandshakeRequest {
            mechanism: mechanism.name().into(),
        };
        assert_eq!(
            self.call(1, &handshake).unwrap().error_code,
            ErrorCode::NONE
        );
        let (mut login, mut token) = ClientLogin::start(mechanism, user, password);
        loop {
            let auth_bytes = token.into();
            let reply = self
                .call(1, &SaslAuthenticateRequest { auth_bytes })
                .unwrap();
            if reply.error_code != ErrorCode::NONE {
                return None;
            }
            match login.step(&reply.auth_bytes).unwrap() {
                Some(next) => token = next,
                None => return Some(self),
            }
        }
    }

    /// Where Metadata sends this client, in order. `None` if it gets no answer.
    pub fn nodes(&mut self) -> Option<Vec<String>> {
        let brokers = self.call(9, &MetadataRequest::default()).ok()?.brokers;
        let addresses = brokers
            .iter()
            .map(|node| format!("{}:{}", node.host, node.port));
        let mut addresses: Vec<_> = addresses.collect();
        addresses.sort();
        Some(addresses)
    }

    fn call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        frames::ask(&mut self.0, version, request)
    }
}

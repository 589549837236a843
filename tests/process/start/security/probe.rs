//! One blocking connection, to see what a port asks of a client and what it tells it.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use ringwake::internals::protocol::messages::metadata::MetadataRequest;
use ringwake::internals::protocol::messages::sasl_authenticate::SaslAuthenticateRequest;
use ringwake::internals::protocol::messages::sasl_handshake::SaslHandshakeRequest;
use ringwake::internals::protocol::{ErrorCode, Request, decode_response, encode_request};
use ringwake::internals::security::sasl::{ClientLogin, Mechanism};
use ringwake::internals::security::tls::{client_config, server_name};
use rustls::{ClientConnection, StreamOwned};

use crate::certificates::{Authority, Identity};
use crate::harness::PATIENCE;

/// Far above any reply here, and below a TLS record's header read as a length.
const MAX_REPLY_BYTES: usize = 1 << 20;

trait Socket: Read + Write {}
impl<T: Read + Write> Socket for T {}

pub struct Probe(Box<dyn Socket>);

impl Probe {
    pub fn plain(address: &str) -> Self {
        Self(Box::new(connect(address)))
    }

    /// The handshake is part of the first exchange.
    pub fn tls(address: &str, trusted: &Authority, own: Option<&Identity>) -> Self {
        let own = own.map(|own| (own.certificate_pem(), own.key_pem()));
        let own = own.as_ref().map(|(chain, key)| (&chain[..], &key[..]));
        let config = client_config(Some(&trusted.pem()), own).unwrap();
        let tls = ClientConnection::new(config, server_name("127.0.0.1").unwrap()).unwrap();
        Self(Box::new(StreamOwned::new(tls, connect(address))))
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

    pub fn health(mut self) -> String {
        self.0.write_all(b"GET /health HTTP/1.1\r\n\r\n").unwrap();
        let mut answer = Vec::new();
        // What has arrived counts, however the connection ends.
        self.0.read_to_end(&mut answer).ok();
        String::from_utf8(answer).unwrap()
    }

    fn call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        let request = encode_request(1, version, "test", request);
        self.0.write_all(&request.to_bytes())?;
        let mut length = [0; 4];
        self.0.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > MAX_REPLY_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut frame = vec![0; length];
        self.0.read_exact(&mut frame)?;
        Ok(decode_response::<R>(version, frame.into()).unwrap().1)
    }
}

fn connect(address: &str) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

//! A caller of a node's HTTP port. Each request has a connection of its own, and is written out by
//! hand, so that a test can send what no HTTP library would.

use std::net::Ipv4Addr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ringwake::internals::security::tls::server_name;
use rustls::ClientConfig;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio_rustls::TlsConnector;

use super::{Broker, soon};
use crate::certificates::{Authority, Identity};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

#[derive(Clone)]
pub struct Caller {
    pub address: String,
    pub source: Ipv4Addr,
    pub tls: Option<Arc<ClientConfig>>,
    /// Lines that go with every request.
    pub headers: Vec<String>,
    /// What paths are relative to.
    pub base: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub content_type: String,
    /// The status line and the headers.
    pub head: String,
    pub text: String,
}

impl Caller {
    pub fn of(broker: &Broker) -> Self {
        Self::at(&broker.http_address())
    }

    pub fn at(address: &str) -> Self {
        Self {
            address: address.to_owned(),
            source: Ipv4Addr::LOCALHOST,
            tls: None,
            headers: vec![format!("Host: {address}"), "Connection: close".to_owned()],
            base: String::new(),
        }
    }

    /// The header replaces one of the same name.
    pub fn with(&self, header: &str) -> Self {
        let (name, _) = header.split_once(':').expect("a header");
        let mut caller = self.without(name);
        caller.headers.push(header.to_owned());
        caller
    }

    pub fn without(&self, header_name: &str) -> Self {
        let (mut caller, start) = (self.clone(), format!("{header_name}:"));
        caller.headers.retain(|line| !line.starts_with(&start));
        caller
    }

    pub fn login(&self, user: &str, password: &str) -> Self {
        let credentials = BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.with(&format!("Authorization: Basic {credentials}"))
    }

    pub fn with_tls(mut self, trusted: &Authority, own: Option<&Identity>) -> Self {
        self.tls = Some(trusted.client_config(own));
        self
    }

    /// Sends a request's head, with `headers` as its last lines.
    pub async fn begin(&self, method: &str, path: &str, headers: &str) -> Box<dyn Stream> {
        let (base, own) = (&self.base, self.headers.iter());
        let own: String = own.flat_map(|line| [line.as_str(), "\r\n"]).collect();
        let head = format!("{method} {base}{path} HTTP/1.1\r\n{own}{headers}\r\n");
        let mut stream = self.connect().await;
        stream.write_all(head.as_bytes()).await.unwrap();
        stream.flush().await.unwrap();
        stream
    }

    pub async fn send(&self, method: &str, path: &str, content_type: &str, body: &str) -> Reply {
        let length = body.len();
        let headers = format!("Content-Type: {content_type}\r\nContent-Length: {length}\r\n");
        let mut stream = self.begin(method, path, &headers).await;
        // A refusal may come before the body has been taken.
        stream.write_all(body.as_bytes()).await.ok();
        stream.flush().await.ok();
        Reply::read(stream).await
    }

    pub async fn ask(&self, method: &str, path: &str) -> Reply {
        Reply::read(self.begin(method, path, "").await).await
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.ask("GET", path).await
    }

    /// For code that cannot await. It works inside a runtime too.
    pub fn get_blocking(&self, path: &str) -> Reply {
        let get = || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_all().build().unwrap();
            runtime.block_on(self.get(path))
        };
        std::thread::scope(|scope| scope.spawn(get).join().unwrap())
    }

    /// Asks as the barest probe does, with no headers. The node has to close the connection.
    pub fn probe_health(&self) -> u16 {
        let bare = self.without("Host").without("Connection");
        bare.get_blocking("/health").status
    }

    async fn connect(&self) -> Box<dyn Stream> {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((self.source, 0).into()).unwrap();
        let socket = socket.connect(self.address.parse().unwrap()).await.unwrap();
        let Some(config) = self.tls.clone() else {
            return Box::new(socket);
        };
        let name = server_name("localhost").unwrap();
        let securing = TlsConnector::from(config).connect(name, socket);
        Box::new(soon(securing).await.unwrap())
    }
}

impl Reply {
    pub async fn read(mut stream: Box<dyn Stream>) -> Self {
        let mut bytes = Vec::new();
        // A reset may follow a refusal, and what has arrived by then counts.
        soon(stream.read_to_end(&mut bytes)).await.ok();
        let whole = String::from_utf8(bytes).unwrap();
        let (head, text) = whole.split_once("\r\n\r\n").expect("a reply");
        let status = head.strip_prefix("HTTP/1.1 ").expect(head);
        let content_type = (head.lines()).find_map(|it| it.strip_prefix("content-type: "));
        Self {
            status: status[..3].parse().unwrap(),
            content_type: content_type.unwrap_or_default().into(),
            head: head.into(),
            text: text.into(),
        }
    }

    /// The text may be in the head or in the body.
    pub fn has(&self, status: u16, text: &str) -> bool {
        self.status == status && (self.head.contains(text) || self.text.contains(text))
    }

    #[track_caller]
    pub fn expect(&self, status: u16, text: &str) {
        assert!(self.has(status, text), "no {text:?} in {self:?}");
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("{self:?}"))
    }

    /// The JSON of a reply that must have succeeded.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        self.json()
    }
}

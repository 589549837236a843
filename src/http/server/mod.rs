//! Serves HTTP/1, plain or over TLS, with a limit on everything.

mod backlog;
mod dispatch;
mod places;

use std::convert::Infallible;
use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::header::CONNECTION;
use axum::http::{Request, StatusCode};
use axum::response::IntoResponse;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;

pub(super) use self::backlog::Counted;
use self::dispatch::Dispatcher;
use self::places::{Place, Places};
use super::guard::{self, Hosts};
use super::lock;
use crate::runtime::LogLimit;
use crate::runtime::net::Listener;
use crate::security::tls::{self, ServerTls};

pub(super) const MAX_HEADER_BYTES: usize = 32 * 1024;
/// Accepting fails for as long as the process is out of files.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const PROBE_START: &[u8] = b"GET /health";

pub struct Options {
    /// With it the port speaks only HTTPS.
    pub tls: Option<ServerTls>,
    pub hosts: Hosts,
    pub max_connections: usize,
}

/// The other end of a connection.
#[derive(Clone)]
pub(super) struct Remote {
    pub address: SocketAddr,
    pub is_encrypted: bool,
    /// Of its certificate, which the handshake has checked.
    pub subject: Option<Arc<str>>,
}

impl Remote {
    fn plain(address: SocketAddr) -> Self {
        Self {
            address,
            is_encrypted: false,
            subject: None,
        }
    }
}

/// Serves until it is dropped.
pub struct Server {
    _threads: [Thread; 2],
}

impl Server {
    pub fn start(listener: Listener, routes: Router, options: Options) -> io::Result<Self> {
        let (sockets, worker) = (Thread::start("http")?, Thread::start("http-work")?);
        let listener = {
            let _context = sockets.runtime.enter();
            TcpListener::from_std(listener.into_std())?
        };
        let limit = options.max_connections;
        let port = Port {
            tls: options.tls,
            places: Places::new(limit),
            dispatcher: Dispatcher::new(routes, options.hosts, worker.runtime.clone(), limit),
            log_limit: Mutex::new(LogLimit::per_second(1)),
        };
        sockets.runtime.spawn(Arc::new(port).accept(listener));
        let _threads = [sockets, worker];
        Ok(Self { _threads })
    }
}

/// Runs tasks until it is dropped.
struct Thread {
    runtime: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Thread {
    fn start(name: &str) -> io::Result<Self> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let driver = builder.enable_all().build()?;
        let (runtime, (stop, stopped)) = (driver.handle().clone(), oneshot::channel());
        let run = move || drop(driver.block_on(stopped));
        let running = Some((stop, thread::Builder::new().name(name.into()).spawn(run)?));
        Ok(Self { runtime, running })
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

struct Port {
    tls: Option<ServerTls>,
    places: Places,
    dispatcher: Dispatcher,
    log_limit: Mutex<LogLimit>,
}

impl Port {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            let Ok((socket, address)) = listener.accept().await else {
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                continue;
            };
            if let Some(place) = self.places.take(address.ip()) {
                tokio::spawn(Arc::clone(&self).attend(socket, address, place));
            }
            // Or a flood would open files faster than the displaced close theirs.
            tokio::task::yield_now().await;
        }
    }

    async fn attend(self: Arc<Self>, socket: TcpStream, address: SocketAddr, place: Place) {
        let outcome = tokio::select! {
            outcome = self.admit(socket, address, &place) => outcome,
            () = place.lost() => return,
        };
        // A check that the port is open only leaves, which is not worth a line.
        if let Some(error) = outcome.err().filter(tls::is_refusal) {
            let cause = tls::explain(&error);
            lock(&self.log_limit).warn(format_args!(
                "refused the HTTPS connection from {address}: {cause}"
            ));
        }
    }

    /// Fails if the TLS handshake does.
    async fn admit(&self, socket: TcpStream, address: SocketAddr, place: &Place) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut start = [0; PROBE_START.len()];
        socket.peek(&mut start).await?;
        let Some(tls) = &self.tls else {
            let is_probe = start == PROBE_START;
            self.serve(socket, Remote::plain(address), place, is_probe)
                .await;
            return Ok(());
        };
        // Every HTTP method starts with a capital, and no TLS record does.
        if start[0].is_ascii_uppercase() {
            advise_tls(socket).await;
            return Ok(());
        }
        let socket = TlsAcceptor::from(tls.config()).accept(socket).await?;
        let certificate = (socket.get_ref().1.peer_certificates()).and_then(<[_]>::first);
        let remote = Remote {
            address,
            is_encrypted: true,
            subject: certificate.and_then(|it| tls::subject(it)).map(Arc::from),
        };
        self.serve(socket, remote, place, false).await;
        Ok(())
    }

    /// A caller that stops sending has left, and its long poll must take no records. Only a probe
    /// may still be listening, as netcat is.
    async fn serve(
        &self,
        socket: impl AsyncRead + AsyncWrite + Unpin,
        remote: Remote,
        place: &Place,
        is_probe: bool,
    ) {
        let service = service_fn(|request: Request<Incoming>| {
            let answering = (self.dispatcher).answer(request.map(Body::new), remote.clone());
            async move { Ok::<_, Infallible>(place.hold(answering).await) }
        });
        let connection = protocol()
            .half_close(is_probe)
            .serve_connection(TokioIo::new(socket), service);
        if let Err(error) = connection.await {
            tracing::debug!("closed an HTTP connection: {error}");
        }
    }
}

async fn advise_tls(socket: TcpStream) {
    let service = service_fn(|_: Request<Incoming>| {
        let advice = "this port speaks TLS; use https://\n";
        let mut response =
            (StatusCode::BAD_REQUEST, [(CONNECTION, "close")], advice).into_response();
        guard::protect(response.headers_mut());
        ready(Ok::<_, Infallible>(response))
    });
    let connection = protocol()
        .half_close(true)
        .serve_connection(TokioIo::new(socket), service);
    connection.await.ok();
}

/// It has no timer, since each connection's [`Place`] keeps the time.
fn protocol() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder
        .header_read_timeout(None)
        .max_header_size(MAX_HEADER_BYTES)
        .max_buf_size(2 * MAX_HEADER_BYTES);
    builder
}

//! Serves HTTP/1 on one thread, one request per connection, with a limit on everything.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, oneshot};
use tokio_rustls::TlsAcceptor;

use crate::runtime::LogLimit;
use crate::runtime::net::Listener;
use crate::security::tls::{self, ServerTls};

/// Connections past this are closed at once.
pub(super) const MAX_CONNECTIONS: usize = 64;
pub(super) const MAX_HEADER_BYTES: usize = 32 * 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
/// Accepting fails for as long as the process is out of files.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Serves until it is dropped.
pub struct Server {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// With `tls` the port speaks only HTTPS.
    pub fn start(listener: Listener, routes: Router, tls: Option<ServerTls>) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = {
            let _context = runtime.enter();
            TcpListener::from_std(listener.into_std())?
        };
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("http".into()).spawn(move || {
            runtime.spawn(accept(listener, routes, tls));
            runtime.block_on(stopped).ok();
        })?;
        Ok(Self {
            stop: Some(stop),
            thread: Some(thread),
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.take();
        self.thread.take().map(JoinHandle::join);
    }
}

async fn accept(listener: TcpListener, routes: Router, tls: Option<ServerTls>) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let log_limit = Arc::new(Mutex::new(LogLimit::per_second(1)));
    loop {
        let Ok((socket, peer)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            continue;
        };
        if let Ok(place) = Arc::clone(&places).try_acquire_owned() {
            let connection = admit(socket, routes.clone(), tls.clone());
            let log_limit = Arc::clone(&log_limit);
            tokio::spawn(async move {
                // A check that the port is open only leaves, which is not worth a line.
                if let Ok(Err(error)) = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await
                    && tls::is_refusal(&error)
                {
                    let cause = tls::explain(&error);
                    let log_limit = log_limit.lock().expect("a panic ends the process");
                    log_limit.warn(format_args!(
                        "refused the HTTPS connection from {peer}: {cause}"
                    ));
                }
                drop(place);
            });
        }
    }
}

/// Fails if the TLS handshake does.
async fn admit(socket: TcpStream, routes: Router, tls: Option<ServerTls>) -> io::Result<()> {
    let Some(tls) = tls else {
        serve(socket, routes).await;
        return Ok(());
    };
    let handshake = async {
        let mut first = [0];
        // Every HTTP method starts with a capital, and no TLS record does.
        if socket.peek(&mut first).await? == 1 && first[0].is_ascii_uppercase() {
            let advice = (
                StatusCode::BAD_REQUEST,
                "this port speaks TLS; use https://\n",
            );
            serve(socket, Router::new().fallback(advice)).await;
            return Ok(None);
        }
        TlsAcceptor::from(tls.config())
            .accept(socket)
            .await
            .map(Some)
    };
    if let Some(socket) = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await?? {
        serve(socket, routes).await;
    }
    Ok(())
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin, routes: Router) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_HEADER_BYTES)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes));
    if let Err(error) = connection.await {
        tracing::debug!("closed an HTTP connection: {error}");
    }
}

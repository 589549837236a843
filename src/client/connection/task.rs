//! The task behind a connection: TLS, the greeting, and then its callers' requests.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::Shared;
use super::greeting::{Greeter, Versions};
use super::socket::{self, Exchanges, Failure, Outgoing, Outlet};
use crate::client::security::LoadedTls;
use crate::client::{Error, ErrorKind};
use crate::security::tls;

const MAX_REQUESTS_PER_WRITE: usize = 64;

/// Its channels are dropped only after the cause of a failure has been published.
pub struct Task {
    shared: Arc<Shared>,
    requests: mpsc::UnboundedReceiver<Outgoing>,
    ready: Option<oneshot::Sender<Versions>>,
    taken: Vec<Outgoing>,
}

impl Task {
    pub fn new(
        shared: Arc<Shared>,
        requests: mpsc::UnboundedReceiver<Outgoing>,
        ready: oneshot::Sender<Versions>,
    ) -> Self {
        Self {
            shared,
            requests,
            ready: Some(ready),
            taken: Vec::new(),
        }
    }

    pub async fn run(mut self) {
        let exchanges = Exchanges::default();
        let error = match self.connect_and_serve(&exchanges).await {
            Ok(()) => return,
            Err(Failure::Refused(error)) => error,
            Err(Failure::Socket(error)) => self.describe(&error, exchanges.reply_count()),
        };
        let error = self.shared.fail(error);
        tracing::debug!(%error, "a connection ended");
    }

    async fn connect_and_serve(&mut self, exchanges: &Exchanges) -> Result<(), Failure> {
        let shared = self.shared.clone();
        #[cfg(feature = "broker")]
        if let Some(dialer) = &shared.settings.dialer {
            let mut stream = dialer.dial(&shared).await?;
            let (reader, writer) = stream.split();
            return self.serve(reader, writer, exchanges).await;
        }
        let mut stream = TcpStream::connect((&*shared.address.host, shared.address.port))
            .await
            .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
            .map_err(|error| shared.cannot_connect(ErrorKind::Connection, error))?;
        let Some(tls) = &shared.settings.tls else {
            let (reader, writer) = stream.split();
            return self.serve(reader, writer, exchanges).await;
        };
        let (reader, writer) = tokio::io::split(self.secure(stream, tls).await?);
        self.serve(reader, writer, exchanges).await
    }

    async fn secure(
        &self,
        stream: TcpStream,
        tls: &LoadedTls,
    ) -> Result<TlsStream<TcpStream>, Error> {
        let name = match &tls.server_name {
            Some(name) => name.clone(),
            None => tls::server_name(&self.shared.address.host)
                .map_err(|error| self.shared.cannot_connect(ErrorKind::Tls, error))?,
        };
        let connecting = TlsConnector::from(tls.config.clone()).connect(name, stream);
        connecting.await.map_err(|error| self.tls_failure(&error))
    }

    /// It reads while it writes, so a full socket cannot block both ends.
    async fn serve(
        &mut self,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
        exchanges: &Exchanges,
    ) -> Result<(), Failure> {
        let mut writing = pin!(self.write(Outlet::new(writer, exchanges)));
        let error = tokio::select! {
            biased;
            Err(error) = socket::read_replies(reader, exchanges) => error,
            outcome = &mut writing => return outcome,
        };
        // A broker hangs up right behind a refused login, and the refusal says more.
        match tokio::task::unconstrained(writing).now_or_never() {
            Some(Err(refusal @ Failure::Refused(_))) => Err(refusal),
            _ => Err(error.into()),
        }
    }

    async fn write(&mut self, outlet: Outlet<'_, impl AsyncWrite + Unpin>) -> Result<(), Failure> {
        let shared = &*self.shared;
        let mut greeter = Greeter { outlet, shared };
        let versions = greeter.agree_versions().await?;
        let mut renew_at = greeter.log_in(&versions).await?;
        if let Some(ready) = self.ready.take() {
            let _ = ready.send(versions.clone());
        }
        let taken = &mut self.taken;
        while self.requests.recv_many(taken, MAX_REQUESTS_PER_WRITE).await > 0 {
            while let Some(until) = shared.throttled_until(std::time::Instant::now()) {
                tokio::time::sleep_until(until.into()).await;
            }
            // A session that has run out is closed only at its next request, so an idle one waits.
            if renew_at.is_some_and(|at| at <= Instant::now()) {
                renew_at = greeter.log_in(&versions).await?;
            }
            greeter.outlet.write(taken.drain(..)).await?;
        }
        Ok(())
    }

    fn tls_failure(&self, error: &io::Error) -> Error {
        let kind = match tls::is_refusal(error) {
            true => ErrorKind::Tls,
            false => ErrorKind::Connection,
        };
        self.shared.cannot_connect(kind, tls::explain(error))
    }

    /// A broker that wants TLS or a login just hangs up, so how far it got is the only clue.
    fn describe(&self, error: &io::Error, reply_count: u64) -> Error {
        let Shared {
            address, settings, ..
        } = &*self.shared;
        // In TLS 1.3 the broker's verdict on our certificate comes in place of the first reply.
        if settings.tls.is_some() && reply_count == 0 && tls::is_refusal(error) {
            return self.tls_failure(error);
        }
        let what = match error.kind() {
            io::ErrorKind::Unsupported => return self.shared.cannot_connect(ErrorKind::Tls, error),
            io::ErrorKind::InvalidData if !tls::is_refusal(error) => {
                let message = format!("{address} does not speak the Kafka protocol: {error}");
                return Error::protocol(message);
            }
            io::ErrorKind::UnexpectedEof => format!("{address} closed the connection"),
            _ => format!("lost the connection to {address}: {error}"),
        };
        let hint = match (reply_count, &settings.tls, &settings.sasl) {
            #[cfg(feature = "broker")]
            _ if settings.dialer.is_some() => "",
            (0, None, _) => "; if that port requires TLS, turn TLS on",
            (0, Some(_), _) => "; if that port requires a client certificate, check this client's",
            (1, _, None) => "; if that port requires SASL, give a user and password",
            _ => "",
        };
        Error::new(ErrorKind::Connection, what + hint)
    }
}

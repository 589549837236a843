//! One connection to one broker, with its versions agreed.
//!
//! Requests are written in the order of the calls, and any number may be outstanding. The first
//! failure or time-out closes the connection and fails them all; so does dropping it.

mod address;
mod socket;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

pub(super) use self::address::Address;
use self::socket::{Exchanges, Outgoing, Reply};
use super::builder::Settings;
use super::{Error, ErrorKind, Result};
use crate::protocol::messages::api_versions::{ApiVersionsRequest, ApiVersionsResponse};
use crate::protocol::{ApiKey, ErrorCode, Request, decode_response, encode_request};

pub(super) struct Connection {
    shared: Arc<Shared>,
    requests: mpsc::UnboundedSender<Outgoing>,
    task: AbortHandle,
    settings: Arc<Settings>,
    /// The newest version that both ends know, of each API that has one.
    versions: HashMap<i16, i16>,
    last_correlation_id: i32,
}

struct Shared {
    address: Address,
    failure: OnceLock<Error>,
}

/// What to allow for a request's reply, beyond the usual.
#[derive(Clone, Copy, Default)]
pub(super) struct Allowance {
    pub wait: Duration,
    pub bytes: usize,
}

impl Connection {
    pub async fn open(address: Address, settings: Arc<Settings>) -> Result<Self> {
        let timeout = settings.connect_timeout;
        let failed = |cause: String| {
            let message = format!("cannot connect to {address}: {cause}");
            Error::new(ErrorKind::Connection, message)
        };
        let opening = async {
            let stream = TcpStream::connect((&*address.host, address.port))
                .await
                .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
                .map_err(|error| failed(error.to_string()))?;
            let mut connection = Self::start(stream, address.clone(), settings);
            connection.agree_versions().await?;
            Ok(connection)
        };
        tokio::time::timeout(timeout, opening)
            .await
            .unwrap_or_else(|_| Err(failed(format!("no answer within {timeout:?}"))))
    }

    fn start(mut stream: TcpStream, address: Address, settings: Arc<Settings>) -> Self {
        let shared = Arc::new(Shared {
            address,
            failure: OnceLock::new(),
        });
        let (requests, mut queued) = mpsc::unbounded_channel();
        let task = tokio::spawn({
            let shared = shared.clone();
            async move {
                let (reader, writer) = stream.split();
                let exchanges = Exchanges::default();
                if let Err(error) = socket::run(reader, writer, &mut queued, &exchanges).await {
                    let error = shared.fail(shared.describe(&error));
                    tracing::debug!(%error, "a connection ended");
                }
            }
        });
        Self {
            shared,
            requests,
            task: task.abort_handle(),
            settings,
            versions: HashMap::new(),
            last_correlation_id: 0,
        }
    }

    async fn agree_versions(&mut self) -> Result<()> {
        let request = ApiVersionsRequest {
            client_software_name: "ringwake".into(),
            client_software_version: env!("CARGO_PKG_VERSION").into(),
        };
        let mut version = 3;
        let mut reply = self
            .exchange(version, &request, Some(Allowance::default()))
            .await?;
        // The refusal comes in the layout of version 0, so only its code can be read as asked.
        if reply.frame.get(4..6) == Some(&ErrorCode::UNSUPPORTED_VERSION.0.to_be_bytes()) {
            version = 0;
            reply = self
                .exchange(version, &request, Some(Allowance::default()))
                .await?;
        }
        let response: ApiVersionsResponse =
            (self.shared).decode::<ApiVersionsRequest>(version, self.last_correlation_id, reply)?;
        Error::check(response.error_code, None)?;
        for api in response.api_keys {
            let Some(ours) = ApiKey::from_code(api.api_key).map(|key| key.versions()) else {
                continue;
            };
            let newest = api.max_version.min(*ours.end());
            if newest >= api.min_version.max(*ours.start()) {
                self.versions.insert(api.api_key, newest);
            }
        }
        Ok(())
    }

    pub fn is_open(&self) -> bool {
        self.shared.failure.get().is_none() && !self.requests.is_closed()
    }

    pub fn close(&self, cause: Error) {
        self.shared.fail(cause);
        self.task.abort();
    }

    /// The newest version of `R` that both ends know.
    pub fn version<R: Request>(&self) -> Result<i16> {
        self.versions.get(&R::KEY.code()).copied().ok_or_else(|| {
            let (address, api) = (&self.shared.address, R::KEY.name());
            let message = format!("{address} has no version of {api} that this client speaks");
            Error::new(ErrorKind::Unsupported, message)
        })
    }

    /// One request at the newest version, and its reply.
    pub async fn ask<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        let version = self.version::<R>()?;
        let (response, _) = self.send(version, request, Allowance::default()).await?;
        Ok(response)
    }

    /// Queues the request now. The future gives the reply and when it was read.
    pub fn send<R: Request>(
        &mut self,
        version: i16,
        request: &R,
        allowance: Allowance,
    ) -> impl Future<Output = Result<(R::Response, Instant)>> + use<R> {
        let reply = self.exchange(version, request, Some(allowance));
        let (shared, id) = (self.shared.clone(), self.last_correlation_id);
        async move {
            let reply = reply.await?;
            let received_at = reply.received_at;
            Ok((shared.decode::<R>(version, id, reply)?, received_at))
        }
    }

    /// Queues a request that gets no reply. The future tells when the socket took it.
    pub fn send_unanswered<R: Request>(
        &mut self,
        version: i16,
        request: &R,
    ) -> impl Future<Output = Result<Instant>> + use<R> {
        let written = self.exchange(version, request, None);
        async move { Ok(written.await?.received_at) }
    }

    fn exchange<R: Request>(
        &mut self,
        version: i16,
        request: &R,
        allowance: Option<Allowance>,
    ) -> impl Future<Output = Result<Reply>> + use<R> {
        self.last_correlation_id = self.last_correlation_id.wrapping_add(1) & i32::MAX;
        let id = self.last_correlation_id;
        let (reply, replied) = oneshot::channel();
        // If the task has ended, this drops `reply`, which is reported below.
        let _ = self.requests.send(Outgoing {
            frame: encode_request(id, version, &self.settings.client_id, request),
            reply_bytes: allowance.map(|allowance| allowance.bytes),
            reply,
        });
        let timeout = self.settings.request_timeout + allowance.unwrap_or_default().wait;
        let deadline = tokio::time::Instant::now() + timeout;
        let (shared, task) = (self.shared.clone(), self.task.clone());
        async move {
            let address = &shared.address;
            let message = match tokio::time::timeout_at(deadline, replied).await {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(_)) => format!("the connection to {address} was closed"),
                Err(_) => format!("{address} did not answer within {timeout:?}"),
            };
            let error = shared.fail(Error::new(ErrorKind::Connection, message));
            task.abort();
            Err(error)
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Shared {
    /// Returns the first failure, which is the cause of any later one.
    fn fail(&self, error: Error) -> Error {
        self.failure.get_or_init(|| error).clone()
    }

    fn describe(&self, error: &io::Error) -> Error {
        let address = &self.address;
        let message = match error.kind() {
            io::ErrorKind::InvalidData => {
                return Error::protocol(format!(
                    "{address} does not speak the Kafka protocol in plain text: {error}"
                ));
            }
            io::ErrorKind::UnexpectedEof => format!("{address} closed the connection"),
            _ => format!("lost the connection to {address}: {error}"),
        };
        Error::new(ErrorKind::Connection, message)
    }

    fn decode<R: Request>(&self, version: i16, id: i32, reply: Reply) -> Result<R::Response> {
        let fault = match decode_response::<R>(version, reply.frame) {
            Ok((answered, response)) if answered == id => return Ok(response),
            Ok(_) => "it answers another request".to_owned(),
            Err(error) => error.to_string(),
        };
        let (address, api) = (&self.address, R::KEY.name());
        let message = format!("cannot read the {api} reply from {address}: {fault}");
        Err(self.fail(Error::protocol(message)))
    }
}

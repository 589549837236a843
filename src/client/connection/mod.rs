//! One connection to one broker, secured and logged in, with its versions agreed.
//!
//! Requests are written in the order of the calls, and any number may be outstanding. The first
//! failure or time-out closes the connection and fails them all; so does dropping it. While the
//! broker throttles the client, nothing is written and no request runs out of time.

mod address;
#[cfg(feature = "broker")]
mod dialer;
mod greeting;
mod socket;
mod task;

use std::fmt::Display;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

pub(super) use self::address::Address;
#[cfg(feature = "broker")]
pub(crate) use self::dialer::Dialer;
use self::greeting::Versions;
use self::socket::{Outgoing, Reply};
use self::task::Task;
use super::builder::Settings;
use super::{Error, ErrorKind, Result, lock};
use crate::protocol::{ApiKey, Request, decode_response, encode_request};

/// A broker with this version of Produce answers at once and leaves the waiting to the client. An
/// older one has waited by the time it answers (KIP-219).
const PRODUCE_WITH_CLIENT_THROTTLING: i16 = 6;

pub(super) struct Connection {
    shared: Arc<Shared>,
    requests: mpsc::UnboundedSender<Outgoing>,
    task: AbortHandle,
    versions: Versions,
    waits_when_throttled: bool,
    last_correlation_id: i32,
}

struct Shared {
    address: Address,
    settings: Arc<Settings>,
    failure: OnceLock<Error>,
    /// When the latest pause that the broker asked for ends.
    throttle_end: Mutex<Option<Instant>>,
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
        let shared = Arc::new(Shared {
            address,
            settings,
            failure: OnceLock::new(),
            throttle_end: Mutex::default(),
        });
        let (requests, queued) = mpsc::unbounded_channel();
        let (ready, greeted) = oneshot::channel();
        let task = tokio::spawn(Task::new(shared.clone(), queued, ready).run());
        let mut connection = Self {
            shared,
            requests,
            task: task.abort_handle(),
            versions: Versions::new(),
            waits_when_throttled: false,
            last_correlation_id: 0,
        };
        let cause = match tokio::time::timeout(timeout, greeted).await {
            Ok(Ok(versions)) => {
                let produce = versions.get(&ApiKey::Produce.code());
                connection.waits_when_throttled = produce >= Some(&PRODUCE_WITH_CLIENT_THROTTLING);
                connection.versions = versions;
                return Ok(connection);
            }
            Ok(Err(_)) => "the runtime has stopped".to_owned(),
            Err(_) => format!("no answer within {timeout:?}"),
        };
        let shared = &connection.shared;
        Err(shared.fail(shared.cannot_connect(ErrorKind::Connection, cause)))
    }

    /// When the broker will take requests again, if it is throttling the client.
    pub fn throttled_until(&self, now: Instant) -> Option<Instant> {
        self.shared.throttled_until(now)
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
        let waits_when_throttled = self.waits_when_throttled;
        async move {
            let reply = reply.await?;
            let received_at = reply.received_at;
            let decoded = decode::<R>(&shared.address, version, id, reply);
            let mut response = decoded.map_err(|error| shared.fail(error))?;
            let millis = R::throttle_time_ms(&mut response).map_or(0, |millis| *millis);
            if waits_when_throttled && let Ok(millis @ 1..) = millis.try_into() {
                shared.throttle(received_at + Duration::from_millis(millis));
            }
            Ok((response, received_at))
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
        let (reply, mut replied) = oneshot::channel();
        // If the task has ended, this drops `reply`, which is reported below.
        let _ = self.requests.send(Outgoing {
            frame: encode_request(id, version, &self.shared.settings.client_id, request),
            reply_bytes: allowance.map(|allowance| allowance.bytes),
            reply,
        });
        let timeout = self.shared.settings.request_timeout + allowance.unwrap_or_default().wait;
        let mut deadline = tokio::time::Instant::now() + timeout;
        let (shared, task) = (self.shared.clone(), self.task.clone());
        async move {
            let address = &shared.address;
            let message = loop {
                match tokio::time::timeout_at(deadline, &mut replied).await {
                    Ok(Ok(reply)) => return Ok(reply),
                    Ok(Err(_)) => break format!("the connection to {address} was closed"),
                    Err(_) => {}
                }
                // The broker reads nothing while it throttles, so its time starts when that ends.
                let later = lock(&shared.throttle_end).map(|end| (end + timeout).into());
                match later.filter(|later| *later > deadline) {
                    Some(later) => deadline = later,
                    None => break format!("{address} did not answer within {timeout:?}"),
                }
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

    fn cannot_connect(&self, kind: ErrorKind, cause: impl Display) -> Error {
        Error::new(kind, format!("cannot connect to {}: {cause}", self.address))
    }

    fn throttle(&self, until: Instant) {
        let mut end = lock(&self.throttle_end);
        *end = Some(until).max(*end);
    }

    fn throttled_until(&self, now: Instant) -> Option<Instant> {
        lock(&self.throttle_end).filter(|end| *end > now)
    }
}

fn decode<R: Request>(
    address: &Address,
    version: i16,
    id: i32,
    reply: Reply,
) -> Result<R::Response> {
    let fault = match decode_response::<R>(version, reply.frame) {
        Ok((answered, response)) if answered == id => return Ok(response),
        Ok(_) => "it answers another request".to_owned(),
        Err(error) => error.to_string(),
    };
    let api = R::KEY.name();
    let message = format!("cannot read the {api} reply from {address}: {fault}");
    Err(Error::protocol(message))
}

//! Requests to the broker in charge of a group or a transactional id, which follow it as it moves.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Cluster;
use crate::client::connection::{Address, Allowance, Connection};
use crate::client::{Error, ErrorKind, Result, lock};
use crate::protocol::messages::find_coordinator::FindCoordinatorRequest;
use crate::protocol::{ErrorCode, Request, Str};

/// How often a coordinator that has not answered yet is checked to be in office still.
const RECHECK: Duration = Duration::from_secs(1);
/// One for a join that the broker holds, and one for what must get past it.
const MAX_IDLE_CONNECTIONS: usize = 2;

/// FindCoordinator's number for a kind of key.
#[derive(Clone, Copy, Debug)]
pub struct KeyType(i8);

impl KeyType {
    pub const GROUP: Self = Self(0);
    pub const TRANSACTION: Self = Self(1);
}

pub struct Coordinator {
    pub cluster: Arc<Cluster>,
    pub key: Str,
    key_type: KeyType,
    known: Mutex<Option<Known>>,
}

struct Known {
    address: Address,
    idle: Vec<Connection>,
}

impl Coordinator {
    pub fn new(cluster: Arc<Cluster>, key_type: KeyType, key: &str) -> Self {
        Self {
            cluster,
            key: Str::copy_from(key),
            key_type,
            known: Mutex::default(),
        }
    }

    /// Asks until `read` accepts the response or refuses it for good.
    pub async fn ask<R: Request + Clone, T>(
        &self,
        request: &R,
        read: impl Fn(R::Response) -> Result<T>,
    ) -> Result<T> {
        let attempt = || self.ask_once(Duration::ZERO, |_| request.clone(), &read);
        self.cluster.attempts().repeat(attempt).await
    }

    /// One attempt. `request` is given the version to be sent, and the broker may hold it for
    /// `wait`. `read` must fail with the response's code, which is how a move is noticed.
    pub async fn ask_once<R: Request, T>(
        &self,
        wait: Duration,
        request: impl FnOnce(i16) -> R,
        read: impl FnOnce(R::Response) -> Result<T>,
    ) -> Result<T> {
        self.ask_once_up_to(i16::MAX, wait, request, read).await
    }

    /// Likewise, at a version no later than `newest`.
    pub async fn ask_once_up_to<R: Request, T>(
        &self,
        newest: i16,
        wait: Duration,
        request: impl FnOnce(i16) -> R,
        read: impl FnOnce(R::Response) -> Result<T>,
    ) -> Result<T> {
        let known = lock(&self.known).as_ref().map(|it| it.address.clone());
        let address = match known {
            Some(address) => address,
            None => self.find().await?,
        };
        let outcome = tokio::select! {
            response = self.exchange(&address, newest, wait, request) => response.and_then(read),
            error = self.replaced(&address) => Err(error),
        };
        if outcome.as_ref().is_err_and(has_moved) {
            lock(&self.known).take_if(|known| known.address == address);
        }
        outcome
    }

    async fn exchange<R: Request>(
        &self,
        address: &Address,
        newest: i16,
        wait: Duration,
        request: impl FnOnce(i16) -> R,
    ) -> Result<R::Response> {
        let mut connection = match self.with_idle(address, Vec::pop).flatten() {
            Some(connection) if connection.is_open() => connection,
            _ => self.cluster.borrow_connection(address).await?,
        };
        let version = connection.version::<R>()?.min(newest);
        let reply = connection.send(version, &request(version), Allowance { wait, bytes: 0 });
        let (response, _) = reply.await?;
        self.with_idle(address, |idle| {
            idle.truncate(MAX_IDLE_CONNECTIONS - 1);
            idle.push(connection);
        });
        Ok(response)
    }

    fn with_idle<T>(
        &self,
        address: &Address,
        act: impl FnOnce(&mut Vec<Connection>) -> T,
    ) -> Option<T> {
        let mut known = lock(&self.known);
        let known = known.as_mut().filter(|known| known.address == *address)?;
        Some(act(&mut known.idle))
    }

    async fn replaced(&self, address: &Address) -> Error {
        loop {
            tokio::time::sleep(RECHECK).await;
            if self.find().await.is_ok_and(|found| found != *address) {
                let message = format!("{address} stopped answering and has been replaced");
                return Error::new(ErrorKind::Connection, message);
            }
        }
    }

    async fn find(&self) -> Result<Address> {
        let request = FindCoordinatorRequest {
            key: self.key.clone(),
            key_type: self.key_type.0,
            coordinator_keys: vec![self.key.clone()],
        };
        let response = self.cluster.ask_any(&request).await?;
        let (code, message, host, port) = match response.coordinators.into_iter().next() {
            Some(one) => (one.error_code, one.error_message, one.host, one.port),
            None => (
                response.error_code,
                response.error_message,
                response.host,
                response.port,
            ),
        };
        Error::check(code, message.as_deref())?;
        let port = port.try_into().ok().filter(|port| *port != 0);
        let address = Address {
            host: host.as_str().into(),
            port: port.ok_or_else(Error::left_out)?,
        };
        let mut known = lock(&self.known);
        known.take_if(|known| known.address != address);
        known.get_or_insert_with(|| Known {
            address: address.clone(),
            idle: Vec::new(),
        });
        Ok(address)
    }
}

fn has_moved(error: &Error) -> bool {
    error.kind() == ErrorKind::Connection
        || error.is_shut_out()
        || matches!(
            error.code(),
            Some(ErrorCode::NOT_COORDINATOR | ErrorCode::COORDINATOR_NOT_AVAILABLE)
        )
}

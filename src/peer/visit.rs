//! A link that becomes a client connection. The dialler says who the client is, the acceptor gives
//! its verdict, and from then on the stream carries the Kafka protocol and no frames.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use futures_lite::future::or;
use rkyv::{Archive, Deserialize, Serialize};

use super::link::write_all;
use super::{InFrame, Link, OutFrame, PeerError};
use crate::runtime::memory::BufferPool;
use crate::runtime::net::Stream;
use crate::runtime::timeout_at;
use crate::storage::archive;

const MESSAGE_TIMEOUT: Duration = Duration::from_secs(3);
/// For each direction.
const RELAY_BUFFER_BYTES: usize = 32 << 10;

/// A caller of a node's HTTP port, for whom that node vouches.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct Visitor {
    /// Such as `User:alice`.
    pub principal: String,
    pub host: IpAddr,
    pub proof: Proof,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub enum Proof {
    /// Its node authenticates nobody.
    None,
    Password,
    Certificate,
}

/// Why a node does not serve a visitor.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize, thiserror::Error)]
pub enum Denial {
    #[error("it is starting or stopping")]
    Closed,
    #[error("{0}")]
    Full(String),
    #[error("it requires a login, and the node that was called does not")]
    Anonymous,
    #[error("it does not know the user")]
    UnknownUser,
}

/// The dialler's part.
pub async fn announce(link: Link, visitor: &Visitor) -> Result<Result<Stream, Denial>, PeerError> {
    send(&link, archive::encode(visitor)).await?;
    let verdict: Result<(), Denial> = archive::decode(&receive(&link).await?).map_err(garbled)?;
    let stream = link.into_stream()?;
    Ok(verdict.map(|()| stream))
}

/// The acceptor's part begins with this, and ends with [`answer`].
pub async fn hear(link: &Link) -> Result<Visitor, PeerError> {
    archive::decode(&receive(link).await?).map_err(garbled)
}

pub async fn answer(link: Link, verdict: Result<(), Denial>) -> Result<Stream, PeerError> {
    send(&link, archive::encode(&verdict)).await?;
    link.into_stream()
}

/// Copies each stream to the other until one ends.
pub async fn relay(client: Stream, node: Stream) {
    let Err(end) = or(copy(&client, &node), copy(&node, &client)).await;
    tracing::debug!("a visit to {} has ended: {end}", node.peer_addr());
    node.shutdown();
}

async fn copy(from: &Stream, to: &Stream) -> io::Result<Infallible> {
    let mut buffer = vec![0; RELAY_BUFFER_BYTES];
    loop {
        match from.read(&mut buffer).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            length => write_all(to, &mut [IoSlice::new(&buffer[..length])]).await?,
        }
    }
}

async fn send(link: &Link, message: Vec<u8>) -> Result<(), PeerError> {
    in_time(link.send(vec![OutFrame::control(message.into())])).await
}

async fn receive(link: &Link) -> Result<bytes::Bytes, PeerError> {
    match in_time(link.receive(&BufferPool::new(0))).await? {
        InFrame::Control(message) => Ok(message),
        InFrame::Batches(_) | InFrame::Ping => Err(garbled("it is not a control frame")),
    }
}

async fn in_time<T>(step: impl Future<Output = Result<T, PeerError>>) -> Result<T, PeerError> {
    let outcome = timeout_at(Instant::now() + MESSAGE_TIMEOUT, step).await;
    outcome.unwrap_or(Err(PeerError::TimedOut))
}

fn garbled(cause: impl std::fmt::Display) -> PeerError {
    let message = format!("cannot read its message about a visit: {cause}");
    io::Error::new(io::ErrorKind::InvalidData, message).into()
}

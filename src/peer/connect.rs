//! Makes a link from either end: finds the peer, starts TLS, and runs the handshake.

use std::io::{self, IoSlice};
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use futures_channel::oneshot;

use super::credentials::Credentials;
use super::error::PeerError;
use super::handshake::{Agreement, Handshake, MAX_MESSAGE_BYTES, Purpose, Role, Versions};
use super::link::{Link, write_all};
use crate::protocol::NodeId;
use crate::runtime::net::{Accepted, Stream};
use crate::runtime::{spawn_unpinned, timeout_at};
use crate::security::tls;

/// Long enough for a resolver to give up on its first name server.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(8);
/// For each address. The kernel repeats a lost SYN after one second, and then ever more rarely.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// For that of TLS and our own together.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ADDRESSES_TRIED: usize = 4;

/// Connects to the node `expected` at `address`, which is `host:port`. Cancel-safe.
pub async fn dial(
    credentials: &Credentials,
    address: &str,
    expected: NodeId,
    purpose: Purpose,
) -> Result<Link, PeerError> {
    let stream = connect(credentials, resolve(address).await?).await?;
    let agreement = in_time(async {
        if let Some(tls) = &credentials.tls {
            tls.dial(&stream, address).await?;
        }
        shake_hands(credentials, &stream, Role::Dialler { expected, purpose }).await
    })
    .await?;
    Ok(Link::new(stream, agreement))
}

/// Finds out who has connected, within a few seconds. Cancel-safe.
pub async fn accept(credentials: &Credentials, connection: Accepted) -> Result<Link, PeerError> {
    if !credentials.may_talk_to(connection.peer_addr().ip()) {
        return Err(PeerError::NeedsSecret);
    }
    let stream = connection.attach();
    let agreement = in_time(async {
        if let Some(tls) = &credentials.tls {
            tls.accept(&stream).await?;
        }
        shake_hands(credentials, &stream, Role::Acceptor).await
    })
    .await?;
    Ok(Link::new(stream, agreement))
}

/// Looks a name up afresh, since a node that was replaced may have a new address.
async fn resolve(address: &str) -> Result<Vec<SocketAddr>, PeerError> {
    if let Ok(literal) = address.parse() {
        return Ok(vec![literal]);
    }
    let (sender, answer) = oneshot::channel();
    let name = address.to_owned();
    // Not on the shard's helper threads, where a dead name server would hold up the disk.
    spawn_unpinned("resolve", move || drop(sender.send(name.to_socket_addrs())))?;
    let answer = timeout_at(Instant::now() + RESOLVE_TIMEOUT, answer).await;
    let found = answer
        .and_then(Result::ok)
        .unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into()));
    let mut addresses: Vec<_> = found.map_err(PeerError::Resolve)?.collect();
    // As a node does when it is told to listen on a name.
    addresses.sort_by_key(SocketAddr::is_ipv6);
    addresses.truncate(MAX_ADDRESSES_TRIED);
    Ok(addresses)
}

/// Tries each address in turn. If all fail, the error is that of the first.
async fn connect(
    credentials: &Credentials,
    addresses: Vec<SocketAddr>,
) -> Result<Stream, PeerError> {
    let mut first_error = None;
    for address in addresses {
        let error = if credentials.may_talk_to(address.ip()) {
            match timeout_at(Instant::now() + CONNECT_TIMEOUT, Stream::connect(address)).await {
                Some(Ok(stream)) => return Ok(stream),
                Some(Err(error)) => error.into(),
                None => PeerError::TimedOut,
            }
        } else {
            PeerError::NeedsSecret
        };
        first_error.get_or_insert(error);
    }
    Err(first_error.unwrap_or_else(|| PeerError::Resolve(io::ErrorKind::NotFound.into())))
}

async fn in_time(
    handshake: impl Future<Output = Result<Agreement, PeerError>>,
) -> Result<Agreement, PeerError> {
    let agreement = timeout_at(Instant::now() + HANDSHAKE_TIMEOUT, handshake).await;
    agreement.unwrap_or(Err(PeerError::TimedOut))
}

async fn shake_hands(
    credentials: &Credentials,
    stream: &Stream,
    role: Role,
) -> Result<Agreement, PeerError> {
    let mut nonce = [0; _];
    getrandom::fill(&mut nonce).map_err(io::Error::other)?;
    let binding = stream.channel_binding();
    let binding = binding.as_slice().as_flattened();
    let handshake = Handshake::new(credentials, role, Versions::SUPPORTED, nonce, binding);
    drive(handshake, stream).await.map_err(|error| match error {
        // The verdict on a dialler's certificate comes after its half of TLS is done.
        PeerError::Io(error) if tls::is_refusal(&error) => PeerError::Tls(error),
        error => error,
    })
}

async fn drive(mut handshake: Handshake<'_>, stream: &Stream) -> Result<Agreement, PeerError> {
    let mut buffer = [0; MAX_MESSAGE_BYTES];
    let mut progress = Ok(None);
    loop {
        let output = handshake.take_output();
        let written = write_all(stream, &mut [IoSlice::new(&output)]).await;
        // A refusal says more than the failure to deliver it.
        let agreement = progress?;
        written?;
        if let Some(agreement) = agreement {
            return Ok(agreement);
        }
        progress = match stream.read(&mut buffer[..handshake.wanted_bytes()]).await? {
            0 if handshake.has_heard() => return Err(PeerError::HandshakeAbandoned),
            0 => return Err(PeerError::Closed),
            length => handshake.handle_input(&buffer[..length]),
        };
    }
}

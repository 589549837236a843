//! What `--join` does before there is a data directory: it finds the controller, and has it approve
//! this node's id or choose one. So a node that is refused leaves nothing behind.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use tracing::info;

use super::address::Address;
use super::membership::DEFAULT_PEER_PORT;
use super::service;
use crate::controller::{Admission, Application, Dismissal, MemberError, Message};
use crate::peer::{self, ANY_NODE, Credentials, InFrame, OutFrame, PeerError, Purpose, Refusal};
use crate::protocol::messages::api_versions::ApiVersionsRequest;
use crate::protocol::messages::describe_quorum::DescribeQuorumRequest;
use crate::protocol::{NodeId, Request, decode_response, encode_request};
use crate::runtime::{self, memory::BufferPool};
use crate::storage::archive;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A node that died a moment ago still passes for running.
const OBJECTION_TIME: Duration = Duration::from_secs(2);
const FIRST_NOTICE: Duration = Duration::from_secs(2);
const NOTICE_INTERVAL: Duration = Duration::from_secs(30);
const MAX_PROBE_REPLY_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum JoinError {
    #[error("{given} is a port for clients, and --join takes one for nodes\n  {remedy}")]
    ClientPort { given: Address, remedy: String },
    #[error(
        "cannot join through {address:?}: {source}\n  give --join a node's peer address, not its \
         port for clients, and this node the cluster's secret and TLS flags"
    )]
    Peer { address: String, source: PeerError },
    #[error(transparent)]
    Refused(#[from] MemberError),
}

/// Returns this node's id. It waits for as long as the cluster is down, or has no controller.
pub(super) fn apply(
    seeds: &[Address],
    credentials: &Credentials,
    node: Option<NodeId>,
) -> Result<NodeId, JoinError> {
    let mut notice_at = Instant::now() + FIRST_NOTICE;
    let mut objected_at = None;
    loop {
        let mut obstacles = Vec::new();
        for seed in seeds {
            let (address, answer) = on_a_shard(|| ask_controller(credentials, seed, node));
            let obstacle = match answer {
                Ok(Admission::Granted(node)) => return Ok(node),
                Ok(Admission::Refused(dismissal)) => {
                    let since = objected_at.get_or_insert_with(Instant::now);
                    if dismissal != Dismissal::IdTaken || since.elapsed() >= OBJECTION_TIME {
                        let node = node.unwrap_or(ANY_NODE);
                        return Err(MemberError::Dismissed(node, dismissal).into());
                    }
                    "this node's id is in use".to_owned()
                }
                Ok(Admission::Later | Admission::Ask(_)) => "it knows no controller".to_owned(),
                Err(error) => judge(seed, address.clone(), error)?,
            };
            obstacles.push(format!("{address:?} ({obstacle})"));
        }
        if Instant::now() >= notice_at {
            let notice = format!("waiting to join through {}", obstacles.join(" or "));
            info!("{notice}");
            service::starting(Some(&notice));
            notice_at = Instant::now() + NOTICE_INTERVAL;
        }
        thread::sleep(RETRY_PAUSE);
    }
}

/// On a thread of its own, so that this one is left as it was.
fn on_a_shard<F: Future<Output: Send>>(work: impl FnOnce() -> F + Send) -> F::Output {
    let done = thread::scope(|scope| scope.spawn(|| runtime::block_on(work())).join());
    done.expect("a panic ends the process")
}

/// Also returns who gave the answer.
async fn ask_controller(
    credentials: &Credentials,
    seed: &Address,
    node: Option<NodeId>,
) -> (String, Result<Admission, PeerError>) {
    match ask(credentials, &seed.to_string(), node).await {
        Ok(Admission::Ask(controller)) => {
            let answer = ask(credentials, &controller, node).await;
            (controller, answer)
        }
        answer => (seed.to_string(), answer),
    }
}

async fn ask(
    credentials: &Credentials,
    address: &str,
    node: Option<NodeId>,
) -> Result<Admission, PeerError> {
    let link = peer::dial(credentials, address, ANY_NODE, Purpose::Control).await?;
    let exchange = async {
        let application = archive::encode(&Message::Application(Application { node }));
        link.send(vec![OutFrame::control(application.into())])
            .await?;
        let pool = BufferPool::new(0);
        loop {
            if let InFrame::Control(payload) = link.receive(&pool).await?
                && let Ok(Message::Admission(admission)) = archive::decode(&payload)
            {
                return Ok(admission);
            }
        }
    };
    let answer = runtime::timeout_at(Instant::now() + ANSWER_TIMEOUT, exchange).await;
    answer.unwrap_or(Err(PeerError::TimedOut))
}

/// Describes an error that may pass, and fails on one that will not.
fn judge(seed: &Address, address: String, error: PeerError) -> Result<String, JoinError> {
    let has_hung_up = match &error {
        PeerError::Io(error) => error.kind() == std::io::ErrorKind::ConnectionReset,
        PeerError::Closed | PeerError::Handshake(Refusal::Garbage) => true,
        _ => false,
    };
    let is_kafka = || ask_as_client(seed, 0, &ApiVersionsRequest::default()).is_some();
    if has_hung_up && address == seed.to_string() && is_kafka() {
        let (given, remedy) = (seed.clone(), suggest_peer_address(seed));
        return Err(JoinError::ClientPort { given, remedy });
    }
    match error.is_misconfiguration() {
        true => Err(JoinError::Peer {
            address,
            source: error,
        }),
        false => Ok(error.to_string()),
    }
}

fn suggest_peer_address(client_port: &Address) -> String {
    let quorum = ask_as_client(client_port, 2, &DescribeQuorumRequest::default());
    let listeners = quorum.into_iter().flat_map(|quorum| quorum.nodes);
    let addresses = listeners
        .flat_map(|node| node.listeners)
        .map(|listener| Address {
            host: listener.host.escape_default().to_string(),
            port: listener.port,
        });
    let addresses: Vec<_> = addresses.take(3).map(|it| it.to_string()).collect();
    match addresses.is_empty() {
        false => format!("use --join {}", addresses.join(",")),
        true => format!(
            "give it that node's --peer-listen address, such as port {DEFAULT_PEER_PORT}; a node \
             whose banner shows none must be started with one"
        ),
    }
}

fn ask_as_client<R: Request>(address: &Address, version: i16, request: &R) -> Option<R::Response> {
    let mut socket = TcpStream::connect_timeout(&address.resolve().ok()?, ANSWER_TIMEOUT).ok()?;
    socket.set_read_timeout(Some(ANSWER_TIMEOUT)).ok()?;
    let request = encode_request(1, version, "ringwake-join", request);
    socket.write_all(&request.to_bytes()).ok()?;
    let mut length = [0; 4];
    socket.read_exact(&mut length).ok()?;
    let length = u32::from_be_bytes(length) as usize;
    let mut frame = (length <= MAX_PROBE_REPLY_BYTES).then(|| vec![0; length])?;
    socket.read_exact(&mut frame).ok()?;
    Some(decode_response::<R>(version, frame.into()).ok()?.1)
}

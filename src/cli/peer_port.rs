//! Binds the port on which a node serves the others, and works out what to tell them of it.

use std::fs;
use std::path::Path;

use tracing::{info, warn};

use super::address::{Address, is_wildcard};
use super::failure::Failure;
use super::membership::{ClusterError, DEFAULT_PEER_PORT, Membership};
use super::ports::listen;
use super::security::Security;
use crate::broker::PeerOptions;
use crate::runtime::{self, net::Listener};

/// In the data directory. It holds the port that the node chose for itself, as text.
const CHOSEN_PORT_FILE: &str = "peer-port";

/// `None` if the node has no peer port.
pub(super) fn open(
    membership: Membership,
    security: &Security,
    data_directory: &Path,
) -> Result<Option<PeerOptions>, Failure> {
    let bound = match &membership.listen {
        Some(address) => Some((address.clone(), listen("--peer-listen", address)?)),
        None if security.is_guarded() => None,
        None => choose(&membership, &data_directory.join(CHOSEN_PORT_FILE))?,
    };
    let Some((address, listener)) = bound else {
        return Ok(None);
    };
    let has_made_way = membership.listen.is_none() && address.port != DEFAULT_PEER_PORT;
    if membership.has_neighbours() || has_made_way {
        runtime::share_cores();
    }
    let listening = listener.local_addr();
    security.warn_of_peer_port(listening);
    let advertised = address.advertised(listening, membership.advertise.clone());
    if membership.advertise.is_none() && is_wildcard(listening.ip()) {
        info!("telling nodes to dial {advertised}; if they cannot, set --peer-advertise");
    }
    let voters = membership.voters.iter();
    Ok(Some(PeerOptions {
        listener,
        advertised: advertised.to_string(),
        voters: voters.map(|it| (it.id, it.address.to_string())).collect(),
        seeds: membership.seeds.iter().map(Address::to_string).collect(),
        secret: membership.secret,
        tls: security.peer_tls.clone(),
    }))
}

/// A port of loopback: the one of the last run if that is free, since the others know it.
fn choose(membership: &Membership, record: &Path) -> Result<Option<(Address, Listener)>, Failure> {
    let on_loopback = |port| Address {
        host: "127.0.0.1".to_owned(),
        port,
    };
    let bind = |port| Listener::bind(([127, 0, 0, 1], port).into()).ok();
    let last = fs::read_to_string(record).ok();
    let last = last.and_then(|text| text.trim().parse().ok());
    let last: Option<u16> = last.filter(|&port| port > 0);
    let is_needed = last.is_some() || !membership.seeds.is_empty() || membership.secret.is_some();
    let listener = match last.and_then(|port| on_loopback(port).listen().ok()) {
        Some(listener) => listener,
        // A port that nobody asked for is no reason to refuse to start a second broker.
        None if !is_needed => match bind(DEFAULT_PEER_PORT) {
            Some(listener) => listener,
            None => return Ok(None),
        },
        None => ((DEFAULT_PEER_PORT..=u16::MAX).find_map(bind)).ok_or(ClusterError::NoFreePort)?,
    };
    let port = listener.local_addr().port();
    if last != Some(port)
        && let Err(error) = fs::write(record, format!("{port}\n"))
    {
        warn!("cannot record the peer port, so the next start may choose another: {error}");
    }
    Ok(Some((on_loopback(port), listener)))
}

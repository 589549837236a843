//! Binds a node's ports, and works out what to tell clients of them.

use tracing::{info, warn};

use super::address::{Address, is_wildcard};
use super::banner::{Entry, ShownListener};
use super::failure::Failure;
use super::listeners::{ListenerError, ListenerPlan};
use super::security::Security;
use crate::broker::ClientListener;
use crate::runtime::net::Listener;

pub(super) const DEFAULT_HTTP_PORT: u16 = 9644;

/// Every listener for clients, in the order of `security.listeners`.
pub(super) fn listen_for_clients(
    security: &Security,
) -> Result<(Vec<ClientListener>, Vec<ShownListener>), Failure> {
    let (mut listeners, mut shown) = (Vec::new(), Vec::<ShownListener>::new());
    for plan in &security.listeners {
        let socket = listen(plan.flag, &plan.address)?;
        let listening = socket.local_addr();
        let advertised = plan.address.advertised(listening, plan.advertise.clone());
        if shown.iter().any(|other| other.advertised == advertised) {
            return Err(ListenerError::DuplicateAddress(advertised).into());
        }
        if plan.advertise.is_none() && is_wildcard(listening.ip()) {
            announce_guess(plan, &advertised);
        }
        listeners.push(ClientListener {
            name: plan.name.as_str().into(),
            socket,
            tls: security.tls_of(plan),
            requires_sasl: plan.protocol.sasl,
        });
        shown.push(ShownListener {
            name: plan.name.clone(),
            listening,
            advertised,
            entry: Entry::of(plan, security),
        });
    }
    Ok((listeners, shown))
}

fn announce_guess(plan: &ListenerPlan, advertised: &Address) {
    let remedy = match plan.flag {
        "--listen" => "set --advertise".to_owned(),
        _ => format!("add ,advertise=HOST to the --listener {}", plan.name),
    };
    info!("telling clients to connect to {advertised}; if they cannot, {remedy}");
}

pub(super) fn listen(flag: &'static str, address: &Address) -> Result<Listener, Failure> {
    address.listen().map_err(|source| Failure::Listen {
        flag,
        address: address.clone(),
        source,
    })
}

/// A port that nobody asked for is no reason to refuse to start a second broker.
pub(super) fn listen_on_default_http_port() -> Result<Listener, Failure> {
    if let Ok(listener) = Listener::bind(([127, 0, 0, 1], DEFAULT_HTTP_PORT).into()) {
        return Ok(listener);
    }
    let any_port = Address {
        host: "127.0.0.1".to_owned(),
        port: 0,
    };
    let listener = listen("--http-listen", &any_port)?;
    warn!(
        "port {DEFAULT_HTTP_PORT} is in use, so the console and the health check are on {}; --http-listen chooses",
        listener.local_addr()
    );
    Ok(listener)
}

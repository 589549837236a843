//! Loopback ports for the nodes. They lie below the range that the kernel gives to outgoing
//! connections, so that no client takes one while its node is down.

use std::net::TcpListener;
use std::ops::Range;

use crate::error::Error;

pub const HOST: &str = "127.0.0.1";

const LOWEST_PORT: u16 = 10_000;
const USUAL_FIRST_EPHEMERAL_PORT: u16 = 32_768;
const FEWEST_CANDIDATES: u16 = 1_000;
const MAX_TRIES: usize = 1_000;

#[derive(Clone, Copy)]
pub struct Ports {
    pub kafka: u16,
    pub peer: u16,
    pub http: u16,
}

/// Free ports for each node. They are drawn at random, so that runs side by side seldom meet.
pub fn choose(node_count: usize) -> Result<Vec<Ports>, Error> {
    let candidates = candidates();
    // Held until all are chosen, so that none is chosen twice.
    let mut probes = Vec::new();
    let mut next = || {
        for _ in 0..MAX_TRIES {
            let port = fastrand::u16(candidates.clone());
            if let Ok(probe) = TcpListener::bind((HOST, port)) {
                probes.push(probe);
                return Ok(port);
            }
        }
        let Range { start, end } = candidates;
        Err(Error::LocalBroker(format!(
            "finds no free port on {HOST} from {start} to {end}"
        )))
    };
    (0..node_count)
        .map(|_| {
            Ok(Ports {
                kafka: next()?,
                peer: next()?,
                http: next()?,
            })
        })
        .collect()
}

fn candidates() -> Range<u16> {
    let range = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range");
    let first_ephemeral = (range.ok())
        .and_then(|range| range.split_whitespace().next()?.parse().ok())
        // A host that gives out nearly every port leaves no safe ones.
        .filter(|first| *first >= LOWEST_PORT + FEWEST_CANDIDATES);
    LOWEST_PORT..first_ephemeral.unwrap_or(USUAL_FIRST_EPHEMERAL_PORT)
}

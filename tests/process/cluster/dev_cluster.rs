//! `ringwake start --dev-cluster`, used as its banner suggests.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::harness::{Port, eventually};
use crate::start::site::{Process, Site, assert_refused};

fn start(site: &Site, nodes: &str, first_port: &Port, first_http_port: &Port) -> Command {
    let (listen, http) = (first_port.address(), first_http_port.address());
    site.start(&[
        "--dev-cluster",
        nodes,
        "--listen",
        &listen,
        "--http-listen",
        &http,
    ])
}

fn node_pids(cluster: &Process) -> [Pid; 3] {
    [1, 2, 3].map(|id| {
        let pid = cluster.shown(&format!("node {id}  pid"));
        Pid::from_raw(pid.parse().unwrap()).unwrap()
    })
}

/// An orphan may stay a zombie, in a container whose first process reaps nothing.
fn has_ended(pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid()));
    !status.is_ok_and(|status| !status.contains("State:\tZ"))
}

#[tokio::test]
async fn it_survives_a_killed_node_brings_it_back_stops_cleanly_and_keeps_its_data() {
    let site = Site::new();
    let (ports, http_ports) = (Port::claim_run(3), Port::claim_run(3));
    let start = |nodes| start(&site, nodes, &ports[0], &http_ports[0]);
    let mut cluster = Process::serve(&mut start("3"));
    let bootstrap = cluster.shown("nodes on").to_owned();
    let addresses: Vec<_> = ports.iter().map(Port::address).collect();
    assert_eq!(bootstrap, addresses.join(","));

    write_numbers(&bootstrap, 0, 0..100).await;
    kill_process(node_pids(&cluster)[0], Signal::KILL).unwrap();
    write_numbers(&bootstrap, 0, 100..200).await;
    eventually("the node to return", || {
        cluster.log().contains("node 1 is back").then_some(())
    });
    assert!(cluster.stop(Signal::INT).success(), "{}", cluster.log());
    assert_eq!(cluster.log().matches("stopped cleanly").count(), 3);

    assert_refused(&mut start("2"), 1, "cluster of 3 nodes", "--dev-cluster 3");
    let mut cluster = Process::serve(&mut start("3"));
    expect_numbers(&bootstrap, 0, 0..200).await;

    let pids = node_pids(&cluster);
    kill_process(pids[1], Signal::STOP).unwrap();
    cluster.stop(Signal::KILL);
    eventually("the nodes to die with their parent", || {
        pids.into_iter().all(has_ended).then_some(())
    });

    // The default data directory still serves a single broker.
    assert!(Process::serve(&mut site.start(&[])).is_healthy());
}

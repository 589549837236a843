//! What a node tells systemd, with the test in systemd's place.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;

use crate::harness::{PATIENCE, Port};
use crate::start::site::{Process, Site};

/// Returns the node, and the socket on which it reports.
fn supervise(site: &Site, flags: &[&str]) -> (Process, UnixDatagram) {
    // A socket's path may be only 107 bytes long, which one under the build directory can exceed.
    let directory = File::open(site.path("")).unwrap();
    let descriptor = directory.as_raw_fd();
    let socket = UnixDatagram::bind(format!("/proc/self/fd/{descriptor}/notify")).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut command = site.start(flags);
    (
        Process::spawn(command.env("NOTIFY_SOCKET", "notify")),
        socket,
    )
}

fn next_message(socket: &UnixDatagram) -> String {
    let mut buffer = [0; 4096];
    let length = socket.recv(&mut buffer).unwrap();
    String::from_utf8(buffer[..length].to_vec()).unwrap()
}

#[test]
fn a_node_reports_that_it_starts_is_ready_and_stops() {
    let site = Site::new();
    let (mut node, socket) = supervise(&site, &[]);
    assert!(next_message(&socket).starts_with("STATUS=recovering"));
    assert_eq!(next_message(&socket), "READY=1\nSTATUS=serving\n");
    assert!(node.stop(Signal::TERM).success());
    assert!(next_message(&socket).starts_with("STOPPING=1\n"));
}

#[test]
fn a_node_that_waits_for_its_peers_says_so_and_is_not_ready() {
    let (site, own, absent) = (Site::new(), Port::claim(), Port::claim());
    let voters = format!("1@{},2@{}", own.address(), absent.address());
    let flags = [
        "--node-id",
        "1",
        "--peer-listen",
        &own.address(),
        "--voters",
        &voters,
    ];
    let (mut node, socket) = supervise(&site, &flags);
    assert!(next_message(&socket).contains(&absent.address()));
    assert!(node.stop(Signal::TERM).success());
    socket.set_nonblocking(true).unwrap();
    assert!(socket.recv(&mut [0; 64]).is_err());
}

#[test]
fn a_node_that_waits_to_join_says_through_whom() {
    let (site, absent) = (Site::new(), Port::claim());
    let (_node, socket) = supervise(&site, &["--join", &absent.address()]);
    let status = next_message(&socket);
    assert!(status.starts_with("STATUS=waiting to join"), "{status}");
    assert!(status.contains(&absent.address()), "{status}");
}

#[test]
fn a_development_cluster_reports_once_for_all_its_nodes() {
    let (site, ports, http_ports) = (Site::new(), Port::claim_run(2), Port::claim_run(2));
    let (listen, http) = (ports[0].address(), http_ports[0].address());
    let flags = [
        "--dev-cluster",
        "2",
        "--listen",
        &listen,
        "--http-listen",
        &http,
    ];
    let (mut cluster, socket) = supervise(&site, &flags);
    assert_eq!(next_message(&socket), "STATUS=waiting for its nodes\n");
    assert_eq!(next_message(&socket), "READY=1\nSTATUS=serving\n");
    assert!(cluster.stop(Signal::TERM).success());
    assert!(next_message(&socket).starts_with("STOPPING=1\n"));
    socket.set_nonblocking(true).unwrap();
    assert!(socket.recv(&mut [0; 64]).is_err());
}

#[test]
fn a_node_serves_even_if_nobody_listens() {
    let site = Site::new();
    let node = Process::serve(site.start(&[]).env("NOTIFY_SOCKET", "missing"));
    assert!(node.log().contains("cannot reach the service manager"));
}

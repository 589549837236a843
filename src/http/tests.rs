use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use axum::routing::get;
use axum::{Extension, Router};

use super::server::{MAX_HEADER_BYTES, Remote};
use super::{Hosts, Node, Options, Server, Terms, routes};
use crate::runtime::net::Listener;
use crate::security::tls::test_authority::Authority;
use crate::security::tls::{ServerTls, server_name};

const MAX_CONNECTIONS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(60);
const LIVENESS: &str = "GET /health/live HTTP/1.1\r\nHost: anything\r\n\r\n";

/// A node that is starting, with further routes.
fn serve(more: Router, tls: Option<ServerTls>) -> (Server, SocketAddr) {
    let listener = Listener::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = listener.local_addr();
    let options = Options {
        tls,
        hosts: Hosts::default(),
        max_connections: MAX_CONNECTIONS,
    };
    let routes = routes(&Node::starting(Terms::default())).nest("/test", more);
    (Server::start(listener, routes, options).unwrap(), address)
}

fn send(address: SocketAddr, request: &str) -> TcpStream {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(request.as_bytes()).ok();
    socket
}

/// Whatever arrives before the server closes or resets the connection.
fn read_to_close(mut socket: TcpStream) -> String {
    let mut answer = Vec::new();
    if let Err(error) = socket.read_to_end(&mut answer) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    String::from_utf8(answer).unwrap()
}

fn ask(address: SocketAddr, request: &str) -> String {
    read_to_close(send(address, request))
}

fn last_request(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nConnection: close\r\n\r\n")
}

#[track_caller]
fn expect(answer: &str, status: u16, ending: &str) {
    let is_right = answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.ends_with(ending);
    assert!(is_right, "{answer}");
}

#[test]
fn a_starting_node_is_live_and_not_ready() {
    let (_server, address) = serve(Router::new(), None);
    expect(&ask(address, LIVENESS), 200, "\r\n\r\nok\n");
    for path in ["/health", "/health/ready"] {
        expect(&ask(address, &last_request(path)), 503, "starting\n");
    }
}

#[test]
fn a_probe_that_has_stopped_sending_still_gets_its_answer() {
    let (_server, address) = serve(Router::new(), None);
    let socket = send(address, LIVENESS);
    socket.shutdown(Shutdown::Write).unwrap();
    expect(&read_to_close(socket), 200, "ok\n");
}

#[test]
fn every_reply_has_the_protective_headers_and_none_allows_another_origin() {
    let (_server, address) = serve(Router::new(), None);
    let foreign = "OPTIONS /topics HTTP/1.1\r\nOrigin: null\r\nConnection: close\r\n\r\n";
    for (request, status) in [
        (LIVENESS, 200),
        (&last_request("/absent"), 404),
        (foreign, 403),
    ] {
        let answer = ask(address, request);
        expect(&answer, status, "");
        assert!(answer.contains("frame-ancestors 'none'") && answer.contains("nosniff"));
        assert!(!answer.contains("access-control"), "{answer}");
    }
}

#[test]
fn one_connection_serves_many_requests() {
    let (_server, address) = serve(Router::new().route("/a", get("one\n")), None);
    let mut socket = BufReader::new(send(address, ""));
    for _ in 0..3 {
        (socket.get_mut().write_all(b"GET /test/a HTTP/1.1\r\n\r\n")).unwrap();
        assert!((&mut socket).lines().any(|line| line.unwrap() == "one"));
    }
}

#[test]
fn garbage_and_endless_headers_cost_only_their_own_connection() {
    let (_server, address) = serve(Router::new(), None);
    expect(&ask(address, "\0\0\0\x10garbage\r\n\r\n"), 400, "");
    let padded = |bytes| {
        format!(
            "GET /health/live HTTP/1.1\r\nA: {}\r\n\r\n",
            "x".repeat(bytes)
        )
    };
    expect(&ask(address, &padded(MAX_HEADER_BYTES - 100)), 200, "ok\n");
    for bytes in [MAX_HEADER_BYTES, 4 * MAX_HEADER_BYTES] {
        assert!(!ask(address, &padded(bytes)).starts_with("HTTP/1.1 200"));
    }
    expect(&ask(address, LIVENESS), 200, "ok\n");
}

#[test]
fn the_oldest_silent_connection_makes_way_for_a_probe() {
    let (_server, address) = serve(Router::new(), None);
    let mut silent: Vec<_> = (0..MAX_CONNECTIONS).map(|_| send(address, "")).collect();
    expect(&ask(address, LIVENESS), 200, "ok\n");
    assert_eq!(read_to_close(silent.remove(0)), "");
    silent[0].write_all(LIVENESS.as_bytes()).unwrap();
    expect(&read_to_close(silent.remove(0)), 200, "ok\n");
}

#[test]
fn long_polls_leave_room_for_probes_and_end_when_their_callers_leave() {
    let (began, beginnings) = mpsc::channel();
    let poll = move || {
        let (running, end) = mpsc::channel::<()>();
        began.send(end).unwrap();
        async move {
            let _running = running;
            std::future::pending::<()>().await;
        }
    };
    let (_server, address) = serve(Router::new().route("/poll", get(poll)), None);
    let request = last_request("/test/poll");
    let polls: Vec<_> = (0..12).map(|_| send(address, &request)).collect();
    let ends: Vec<_> = (polls.iter())
        .map(|_| beginnings.recv_timeout(PATIENCE).unwrap())
        .collect();

    let refusal = ask(address, &request);
    expect(&refusal, 503, "12 requests are in progress; try again\"}\n");
    assert!(refusal.contains("retry-after: 1"), "{refusal}");
    expect(&ask(address, LIVENESS), 200, "ok\n");
    assert!(!ask(address, &last_request("/metrics")).contains("in progress"));

    drop(polls);
    for end in ends {
        assert_eq!(
            end.recv_timeout(PATIENCE),
            Err(mpsc::RecvTimeoutError::Disconnected)
        );
    }
}

#[test]
fn a_route_that_holds_its_thread_does_not_hold_up_a_probe() {
    let barrier = Arc::new(Barrier::new(2));
    let held = Arc::clone(&barrier);
    let hold = async move || {
        held.wait();
        held.wait();
    };
    let (_server, address) = serve(Router::new().route("/hold", get(hold)), None);
    let slow = send(address, &last_request("/test/hold"));
    barrier.wait();
    let answer = ask(address, LIVENESS);
    barrier.wait();
    expect(&answer, 200, "ok\n");
    expect(&read_to_close(slow), 200, "");
}

#[test]
fn a_tls_port_checks_a_certificate_if_there_is_one_and_tells_plain_http_what_to_use() {
    let (authority, other) = (Authority::new("ca"), Authority::new("other"));
    let tls = ServerTls::load(authority.files(&authority.issue("node"))).unwrap();
    let subject = async |Extension(remote): Extension<Remote>| format!("{:?}", remote.subject);
    let more = Router::new().route("/subject", get(subject));
    let (_server, address) = serve(more, Some(tls.with_optional_client_certificates()));
    let ask_securely = |config| {
        let client = rustls::ClientConnection::new(config, server_name("localhost")?).unwrap();
        let mut socket = rustls::StreamOwned::new(client, send(address, ""));
        socket.write_all(last_request("/test/subject").as_bytes())?;
        std::io::read_to_string(socket)
    };

    let answer = ask_securely(authority.client(Some(&authority.issue("probe")))).unwrap();
    expect(&answer, 200, "Some(\"CN=probe\")");
    expect(&ask_securely(authority.client(None)).unwrap(), 200, "None");
    assert!(ask_securely(authority.client(Some(&other.issue("probe")))).is_err());
    expect(&ask(address, LIVENESS), 400, "use https://\n");
}

#[test]
fn dropping_the_server_frees_its_port() {
    let (server, address) = serve(Router::new(), None);
    drop(server);
    Listener::bind(address).unwrap();
}

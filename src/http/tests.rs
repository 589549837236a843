use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use super::Server;
use super::health::routes;
use super::server::{MAX_CONNECTIONS, MAX_HEADER_BYTES};
use crate::runtime::net::Listener;
use crate::security::tls::test_authority::Authority;
use crate::security::tls::{ServerTls, server_name};

const HEALTH: &str = "GET /health HTTP/1.1\r\nHost: test\r\n\r\n";

fn serve<F>(check: impl Fn() -> F + Clone + Send + Sync + 'static) -> (Server, SocketAddr)
where
    F: Future<Output = Result<(), String>> + Send + 'static,
{
    let listener = Listener::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = listener.local_addr();
    (
        Server::start(listener, routes(check), None).unwrap(),
        address,
    )
}

/// Whatever arrives before the server closes or resets the connection.
fn read_to_close(mut socket: TcpStream) -> String {
    socket
        .set_read_timeout(Some(Duration::from_secs(20)))
        .unwrap();
    let mut answer = Vec::new();
    if let Err(error) = socket.read_to_end(&mut answer) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    String::from_utf8(answer).unwrap()
}

fn ask(address: SocketAddr, request: &str) -> String {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.write_all(request.as_bytes()).ok();
    read_to_close(socket)
}

#[test]
fn a_healthy_node_answers_200_and_other_paths_404() {
    let (_server, address) = serve(|| async { Ok(()) });
    let answer = ask(address, HEALTH);
    assert!(answer.starts_with("HTTP/1.1 200") && answer.ends_with("\r\n\r\nok\n"));
    assert!(ask(address, "GET / HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 404"));
}

#[test]
fn an_unhealthy_node_answers_503_with_the_reason() {
    let (_server, address) = serve(|| async { Err("the disk failed".to_owned()) });
    let answer = ask(address, HEALTH);
    assert!(answer.starts_with("HTTP/1.1 503") && answer.ends_with("the disk failed\n"));
}

#[test]
fn a_stuck_node_answers_503() {
    let (_server, address) = serve(std::future::pending);
    assert!(ask(address, HEALTH).starts_with("HTTP/1.1 503"));
}

#[test]
fn garbage_and_endless_headers_cost_only_their_own_connection() {
    let (_server, address) = serve(|| async { Ok(()) });
    assert!(ask(address, "\0\0\0\x10garbage\r\n\r\n").starts_with("HTTP/1.1 400"));
    let padding = "x".repeat(4 * MAX_HEADER_BYTES);
    let answer = ask(
        address,
        &format!("GET /health HTTP/1.1\r\nA: {padding}\r\n\r\n"),
    );
    assert!(!answer.starts_with("HTTP/1.1 200"));
    assert!(ask(address, HEALTH).starts_with("HTTP/1.1 200"));
}

#[test]
fn silent_connections_are_limited_and_then_closed() {
    let (_server, address) = serve(|| async { Ok(()) });
    let silent: Vec<_> = (0..MAX_CONNECTIONS)
        .map(|_| TcpStream::connect(address).unwrap())
        .collect();
    assert_eq!(ask(address, HEALTH), "");
    silent.into_iter().map(read_to_close).for_each(drop);
    assert!(ask(address, HEALTH).starts_with("HTTP/1.1 200"));
}

#[test]
fn a_tls_port_answers_https_and_tells_plain_http_what_to_use() {
    let authority = Authority::new("ca");
    let tls = ServerTls::load(authority.files(&authority.issue("node"))).unwrap();
    let listener = Listener::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = listener.local_addr();
    let _server = Server::start(listener, routes(|| async { Ok(()) }), Some(tls)).unwrap();
    let ask_securely = |config| {
        let client = rustls::ClientConnection::new(config, server_name("localhost")?).unwrap();
        let mut socket = rustls::StreamOwned::new(client, TcpStream::connect(address)?);
        socket.write_all(HEALTH.as_bytes())?;
        std::io::read_to_string(socket)
    };

    let answer = ask_securely(authority.client(Some(&authority.issue("probe")))).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200"));
    assert!(ask_securely(authority.client(None)).is_err());
    let answer = ask(address, HEALTH);
    assert!(answer.starts_with("HTTP/1.1 400") && answer.ends_with("use https://\n"));
}

#[test]
fn dropping_the_server_frees_its_port() {
    let (server, address) = serve(|| async { Ok(()) });
    drop(server);
    Listener::bind(address).unwrap();
}

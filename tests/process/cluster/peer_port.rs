//! Whatever does not belong on the peer port is turned away with one log line.

use std::io::{ErrorKind, Read, Write};

use ringwake::internals::peer::{self, Credentials, PeerError, Purpose, Refusal, Secret};
use ringwake::internals::protocol::NodeId;
use ringwake::internals::runtime::block_on;

use super::trio::Trio;
use super::*;
use crate::harness::frames;

#[track_caller]
fn assert_logged_once(trio: &Trio, cause: &str) {
    trio[1].wait_until_logged(cause);
    assert_eq!(trio[1].log().matches(cause).count(), 1);
}

#[tokio::test]
async fn garbage_a_wrong_secret_and_a_wrong_cluster_are_refused_and_the_cluster_goes_on() {
    let trio = Trio::start();
    let address = trio.peer_address(1);

    let mut socket = frames::connect(&address).unwrap();
    socket.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    let answer = socket.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(answer, Ok(0) | Err(ErrorKind::ConnectionReset)));
    assert_logged_once(&trio, "does not speak ringwake's peer protocol");

    let refusal = |secret, cluster, expected| {
        let credentials = Credentials::new(NodeId(2), secret);
        credentials.set_cluster_id(cluster);
        let dial = async || {
            let dial = peer::dial(&credentials, &address, NodeId(expected), Purpose::Control);
            dial.await.err()
        };
        match std::thread::scope(|scope| scope.spawn(|| block_on(dial())).join().unwrap()) {
            Some(PeerError::Handshake(refusal)) => refusal,
            other => panic!("expected a refusal, not {other:?}"),
        }
    };
    let cluster = wire::metadata(&trio[1]).cluster_id.unwrap();
    let secret = Secret::read(trio.secret_file()).ok();
    let guess = Secret::parse(b"incorrect horse battery").ok();

    assert_eq!(refusal(guess, &cluster, 1), Refusal::WrongSecret);
    assert_logged_once(&trio, "wrong secret");
    assert_eq!(refusal(None, &cluster, 1), Refusal::WeLackSecret);
    assert_logged_once(&trio, "it has no cluster secret");
    assert!(matches!(
        refusal(secret.clone(), "other", 1),
        Refusal::WrongCluster { .. }
    ));
    assert_logged_once(&trio, "wrong cluster: it belongs to other");
    assert!(matches!(
        refusal(secret, &cluster, 3),
        Refusal::WrongNode { .. }
    ));
    assert_logged_once(&trio, "node 2 dialled node 3 and reached node 1");

    create_topic(&trio.bootstrap(), NewTopic::new(TOPIC)).await;
    write_numbers(&trio.bootstrap(), 0, 0..10).await;
    assert!(!trio[1].log().contains("horse"));
}

#[test]
fn a_node_that_is_turned_away_says_why_in_its_own_log() {
    let mut trio = Trio::start();
    let mut other = Trio::start();

    // The data directory of another cluster's node 3, in the place of this one's.
    trio[3].kill();
    other[3].kill();
    other[3].flags = trio.flags_of(3);
    other[3].spawn();
    other[3].wait_until_logged("wrong cluster");
    assert_eq!(other[3].stdout(), "");
    other[3].kill();

    std::fs::write(trio.secret_file(), "incorrect horse battery").unwrap();
    trio[3].spawn();
    trio[3].wait_until_logged("wrong secret");
    assert_eq!(trio[3].stdout(), "");
}

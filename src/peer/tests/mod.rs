//! Links over real sockets on loopback.

mod tls;

use std::io::IoSlice;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use bytes::Bytes;
use futures_lite::future::{poll_once, zip};

use super::*;
use crate::protocol::NodeId;
use crate::runtime::memory::BufferPool;
use crate::runtime::net::{Listener, Stream};
use crate::runtime::{block_on, mailbox, spawn};

fn node(id: i32) -> Credentials {
    Credentials::new(NodeId(id), Secret::parse(b"correct horse battery").ok())
}

fn listen() -> (Listener, String) {
    let listener = Listener::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = listener.local_addr().to_string();
    (listener, address)
}

async fn dial_node_2(address: &str) -> Result<Link, PeerError> {
    dial(&node(1), address, NodeId(2), Purpose::Control).await
}

/// The dialler's end, and the acceptor's.
async fn pair() -> (Link, Link) {
    let (listener, address) = listen();
    let acceptor = listener.into_acceptor();
    let accepted = async { accept(&node(2), acceptor.accept().await.unwrap()).await };
    let by_name = address.replace("127.0.0.1", "localhost");
    let (dialled, accepted) = zip(dial_node_2(&by_name), accepted).await;
    (dialled.unwrap(), accepted.unwrap())
}

#[test]
fn frames_of_every_size_arrive_whole_and_in_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = vec![0; 6 << 20];
    random.fill(&mut noise);
    let noise = Bytes::from(noise);
    let sizes = (0..3000).map(|_| {
        let bits = random.usize(0..=16);
        random.usize(0..1 << bits)
    });
    let frames = (sizes.chain([6 << 20, 0, 1]).enumerate()).map(|(index, size)| {
        let payload = noise.slice(noise.len() - size..);
        let chunks = vec![
            payload.slice(..size / 2),
            Bytes::new(),
            payload.slice(size / 2..),
        ];
        match index % 3 {
            0 => (OutFrame::batches(chunks), InFrame::Batches(payload)),
            1 => (
                OutFrame::control(payload.clone()),
                InFrame::Control(payload),
            ),
            _ => (OutFrame::ping(), InFrame::Ping),
        }
    });
    let (sent, expected): (Vec<_>, Vec<_>) = frames.unzip();

    block_on(async {
        let (dialler, acceptor) = pair().await;
        assert_eq!((dialler.peer(), acceptor.peer()), (NodeId(2), NodeId(1)));
        let pool = BufferPool::new(1 << 20);
        let before = Instant::now();
        // Both ways at once, with more than the sockets hold.
        let exchange = async |link: &Link| {
            let receiving = async {
                for frame in &expected {
                    assert!(link.receive(&pool).await.unwrap() == *frame);
                }
            };
            zip(link.send(sent.clone()), receiving).await.0.unwrap();
        };
        zip(exchange(&dialler), exchange(&acceptor)).await;
        assert!(acceptor.last_heard() > before);

        dialler.shutdown();
        assert!(matches!(
            acceptor.receive(&pool).await,
            Err(PeerError::Closed)
        ));
    });
}

#[test]
fn a_link_moves_to_another_shard_with_what_it_had_read_ahead() {
    let pool = BufferPool::new(0);
    let control = |text: &'static str| OutFrame::control(text.into());
    let (dialler, acceptor) = block_on(async {
        let (dialler, acceptor) = pair().await;
        dialler
            .send(vec![OutFrame::ping(), control("ahead")])
            .await
            .unwrap();
        assert_eq!(acceptor.receive(&pool).await.unwrap(), InFrame::Ping);
        (dialler.detach(), acceptor.detach())
    });
    let elsewhere = async move || {
        let (dialler, acceptor) = (dialler.attach(), acceptor.attach());
        dialler.send(vec![control("later")]).await.unwrap();
        for text in ["ahead", "later"] {
            let frame = acceptor.receive(&pool).await.unwrap();
            assert_eq!(frame, InFrame::Control(text.into()));
        }
    };
    thread::spawn(|| block_on(elsewhere())).join().unwrap();
}

#[test]
fn a_cancelled_transfer_fails_the_next_instead_of_garbling_it() {
    block_on(async {
        let (link, _silent) = pair().await;
        let pool = BufferPool::new(0);
        assert!(poll_once(link.receive(&pool)).await.is_none());
        assert!(matches!(
            link.receive(&pool).await,
            Err(PeerError::Unfinished)
        ));

        let huge = OutFrame::batches(vec![vec![0; 1 << 20].into(); 128]);
        assert!(poll_once(link.send(vec![huge])).await.is_none());
        let next = link.send(vec![OutFrame::ping()]).await;
        assert!(matches!(next, Err(PeerError::Unfinished)));
    });
}

#[test]
fn a_port_that_nobody_listens_on_is_told_from_other_failures() {
    block_on(async {
        // Bound, so that no other test takes the port, but not listening.
        let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None);
        let (socket, any_port) = (socket.unwrap(), SocketAddr::from(([127, 0, 0, 1], 0)));
        socket.bind(&any_port.into()).unwrap();
        let address = socket.local_addr().unwrap().as_socket().unwrap();
        assert!(
            dial_node_2(&address.to_string())
                .await
                .unwrap_err()
                .is_refused()
        );

        let (_silent, address) = listen();
        assert!(matches!(
            dial_node_2(&address).await,
            Err(PeerError::TimedOut)
        ));
    });
}

#[test]
fn idle_connections_and_garbage_do_not_keep_a_node_out() {
    block_on(async {
        let (listener, address) = listen();
        let (sender, links) = mailbox();
        let on_link = move |link: Link| {
            sender.send(link.detach());
        };
        spawn(serve(listener, Arc::new(node(2)), on_link));

        let connect = async || Stream::connect(address.parse().unwrap()).await.unwrap();
        let garbage = connect().await;
        garbage
            .write_vectored(&[IoSlice::new(b"GET")])
            .await
            .unwrap();
        assert_eq!(garbage.read(&mut [0]).await.unwrap(), 0);
        let mut idle = Vec::new();
        for _ in 0..100 {
            idle.push(connect().await);
        }
        let _link = dial_node_2(&address).await.unwrap();
        assert_eq!(links.recv().await.unwrap().attach().peer(), NodeId(1));
        assert_eq!(idle[0].read(&mut [0]).await.unwrap(), 0);
    });
}

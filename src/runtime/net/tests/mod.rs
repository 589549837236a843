mod tls;

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::future::{poll_once, zip};

use super::*;
use crate::runtime::tests::within_a_minute;
use crate::runtime::{block_on, mailbox, timeout_at};

fn listen() -> (Listener, SocketAddr) {
    let listener = Listener::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = listener.local_addr();
    (listener, address)
}

async fn pair() -> (Stream, Stream) {
    let (listener, address) = listen();
    let client = Stream::connect(address).await.unwrap();
    let accepted = listener.into_acceptor().accept().await.unwrap();
    assert_eq!(accepted.peer_addr(), client.local_addr().unwrap());
    (client, accepted.attach())
}

async fn write_all(stream: &Stream, bytes: &[u8]) {
    let mut slices: Vec<_> = bytes.chunks(1000).map(IoSlice::new).collect();
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        let written = stream.write_vectored(rest).await.unwrap();
        IoSlice::advance_slices(&mut rest, written);
    }
}

async fn read_exactly(stream: &Stream, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let mut filled = 0;
    while filled < length {
        let read = stream.read(&mut bytes[filled..]).await.unwrap();
        assert_ne!(read, 0);
        filled += read;
    }
    bytes
}

fn soon() -> Instant {
    Instant::now() + Duration::from_millis(10)
}

/// glommio's listener sets SO_REUSEPORT.
#[test]
fn a_port_in_use_is_not_shared() {
    let (_listener, address) = listen();
    assert_eq!(
        Listener::bind(address).unwrap_err().kind(),
        io::ErrorKind::AddrInUse
    );
}

#[test]
fn both_ends_send_without_delay() {
    block_on(async {
        let (client, server) = pair().await;
        assert!(client.socket.get_ref().nodelay().unwrap());
        assert!(server.socket.get_ref().nodelay().unwrap());
    });
}

#[test]
fn another_shard_echoes_more_than_the_socket_buffers_hold() {
    within_a_minute(|| {
        let (hand_over, connections) = mailbox::<Accepted>();
        thread::spawn(move || {
            block_on(async {
                let stream = connections.recv().await.unwrap().attach();
                let mut buffer = vec![0; 65_536];
                while let Ok(length @ 1..) = stream.read(&mut buffer).await {
                    write_all(&stream, &buffer[..length]).await;
                }
            });
        });
        block_on(async {
            let (listener, address) = listen();
            let client = Stream::connect(address).await.unwrap();
            hand_over.send(listener.into_acceptor().accept().await.unwrap());
            let sent = (0..251).collect::<Vec<u8>>().repeat(100_000);
            let ((), echoed) =
                zip(write_all(&client, &sent), read_exactly(&client, sent.len())).await;
            assert!(echoed == sent);
        });
    });
}

#[test]
fn cancelled_accepts_and_reads_lose_nothing() {
    block_on(async {
        let (listener, address) = listen();
        let acceptor = listener.into_acceptor();
        assert!(timeout_at(soon(), acceptor.accept()).await.is_none());
        let client = Stream::connect(address).await.unwrap();
        let server = acceptor.accept().await.unwrap().attach();

        assert!(timeout_at(soon(), server.read(&mut [0; 8])).await.is_none());
        write_all(&client, b"hello").await;
        assert_eq!(read_exactly(&server, 5).await, b"hello");
    });
}

#[test]
fn a_stream_is_readable_only_while_it_has_something_to_report() {
    block_on(async {
        let (client, server) = pair().await;
        write_all(&client, b"ab").await;
        for byte in [b"a", b"b"] {
            server.readable().await;
            assert_eq!(read_exactly(&server, 1).await, byte);
        }
        assert_eq!(timeout_at(soon(), server.readable()).await, None);
        drop(client);
        server.readable().await;
        assert_eq!(server.read(&mut [0]).await.unwrap(), 0);
    });
}

/// glommio keeps a waker for every poll of a pending wait.
#[test]
fn polling_an_idle_stream_over_and_over_keeps_one_waker() {
    struct Task;
    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            unreachable!("the stream is idle");
        }
    }
    block_on(async {
        let (_client, server) = pair().await;
        let task = Arc::new(Task);
        let waker = Waker::from(Arc::clone(&task));
        let mut wait = pin!(server.readable());
        for _ in 0..1000 {
            assert!(
                wait.as_mut()
                    .poll(&mut Context::from_waker(&waker))
                    .is_pending()
            );
        }
        assert_eq!(Arc::strong_count(&task), 3);
        assert_eq!(server.reading.registered_wakers(), 1);
    });
}

#[test]
fn shutting_down_wakes_the_reader_and_fails_the_writer() {
    block_on(async {
        let (_client, server) = pair().await;
        let mut buffer = [0];
        let mut read = pin!(server.read(&mut buffer));
        assert!(poll_once(&mut read).await.is_none());
        server.shutdown();
        assert_eq!(read.await.unwrap(), 0);
        let error = server.write_vectored(&[IoSlice::new(b"x")]).await;
        assert_eq!(error.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    });
}

#[test]
fn dropping_a_stream_that_was_waiting_closes_the_connection() {
    within_a_minute(|| {
        block_on(async {
            let (client, server) = pair().await;
            assert_eq!(timeout_at(soon(), server.readable()).await, None);
            drop(server);
            assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
        });
    });
}

#[test]
fn connecting_to_a_port_that_is_not_listening_is_refused() {
    let address = SocketAddr::from(([127, 0, 0, 1], 0));
    let bound = open_socket(address).unwrap();
    bound.bind(&address.into()).unwrap();
    let address = bound.local_addr().unwrap().as_socket().unwrap();
    let error = block_on(async { Stream::connect(address).await.err() });
    assert_eq!(error.unwrap().kind(), io::ErrorKind::ConnectionRefused);
}

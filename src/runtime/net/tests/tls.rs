use rustls::ClientConfig;

use super::*;
use crate::security::tls::test_authority::Authority;
use crate::security::tls::{ServerTls, explain, is_refusal, server_name};

fn server_tls(authority: &Authority) -> ServerTls {
    ServerTls::load(authority.files(&authority.issue("node"))).unwrap()
}

async fn connect(client: &Stream, config: Arc<ClientConfig>) -> io::Result<()> {
    client.connect_tls(config, server_name("localhost")?).await
}

async fn tls_pair() -> (Stream, Stream) {
    let authority = Authority::new("ca");
    let (client, server) = pair().await;
    let connecting = connect(&client, authority.client(Some(&authority.issue("alice"))));
    let accepting = server.accept_tls(server_tls(&authority).config());
    let (connected, accepted) = zip(connecting, accepting).await;
    connected.and(accepted).unwrap();
    (client, server)
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

/// What `from` puts on the wire for `text`, taken off it before `to` can read it.
async fn intercept(from: &Stream, to: &Stream, text: &[u8]) -> Vec<u8> {
    write_all(from, text).await;
    let mut wire = vec![0; 1024];
    let length = to.read_plain(&mut wire).await.unwrap();
    wire.truncate(length);
    wire
}

fn inject(from: &Stream, wire: &[u8]) {
    let sent = send(from.socket.get_ref(), &[IoSlice::new(wire)]);
    assert_eq!(sent.unwrap(), wire.len());
}

#[test]
fn each_end_knows_the_other_and_both_share_a_binding_of_their_own() {
    block_on(async {
        let ((client, server), (other, _)) = (tls_pair().await, tls_pair().await);
        assert_eq!(client.peer_subject().unwrap(), "CN=node");
        assert_eq!(server.peer_subject().unwrap(), "CN=alice");
        assert_eq!(client.channel_binding(), server.channel_binding());
        assert_ne!(client.channel_binding(), other.channel_binding());
    });
}

#[test]
fn reads_of_every_size_get_more_than_the_socket_buffers_hold_both_ways_at_once() {
    let sent = noise(12 << 20);
    block_on(async {
        let (client, server) = tls_pair().await;
        let exchange = async |stream: &Stream, seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let reading = async {
                let mut rest = &sent[..];
                while !rest.is_empty() {
                    let bits = random.usize(0..=19);
                    let mut buffer = vec![0; random.usize(1..=1 << bits)];
                    let middle = random.usize(..=buffer.len());
                    let (front, back) = buffer.split_at_mut(middle);
                    let mut buffers = [front, back].map(IoSliceMut::new);
                    let length = stream.read_vectored(&mut buffers).await.unwrap();
                    assert!(length > 0 && buffer[..length] == rest[..length]);
                    rest = &rest[length..];
                }
            };
            zip(write_all(stream, &sent), reading).await;
        };
        zip(exchange(&client, 1), exchange(&server, 2)).await;
    });
}

#[test]
fn a_write_cancelled_on_a_full_socket_is_finished_from_a_copy_and_sent_once() {
    let sent = noise(24 << 20);
    block_on(async {
        let (client, server) = tls_pair().await;
        let mut rest = &sent[..];
        while let Some(length) =
            timeout_at(soon(), server.write_vectored(&[IoSlice::new(rest)])).await
        {
            rest = &rest[length.unwrap()..];
            assert!(!rest.is_empty(), "the socket never filled");
        }
        let finishing = async {
            let copy = rest[..200_000].to_vec();
            // Less than the cancelled call took.
            write_all(&server, &copy[..10]).await;
            write_all(&server, &copy[10..]).await;
            drop(server);
        };
        let length = sent.len() - rest.len() + 200_000;
        let ((), received) = zip(finishing, read_exactly(&client, length)).await;
        assert!(received == sent[..length]);
        assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
    });
}

#[test]
fn what_is_decrypted_or_read_ahead_moves_to_another_shard() {
    let sent = noise(40_000);
    let (client, server) = block_on(async {
        let (client, server) = tls_pair().await;
        write_all(&client, &sent).await;
        assert_eq!(read_exactly(&server, 1).await, sent[..1]);
        (client.detach(), server.detach())
    });
    let elsewhere = async move || {
        let (client, server) = (client.attach(), server.attach());
        assert_eq!(server.peer_subject().unwrap(), "CN=alice");
        assert!(read_exactly(&server, sent.len() - 1).await == sent[1..]);
        write_all(&server, b"reply").await;
        assert_eq!(read_exactly(&client, 5).await, b"reply");
    };
    thread::spawn(|| block_on(elsewhere())).join().unwrap();
}

#[test]
fn half_a_record_is_not_readable_and_a_cancelled_read_keeps_it() {
    block_on(async {
        let (client, server) = tls_pair().await;
        let wire = intercept(&client, &server, b"secret").await;
        assert!(!wire.windows(6).any(|window| window == b"secret"));
        inject(&client, &wire[..9]);
        assert_eq!(timeout_at(soon(), server.readable()).await, None);
        assert!(timeout_at(soon(), server.read(&mut [0])).await.is_none());
        inject(&client, &wire[9..]);
        for part in [b"sec", b"ret"] {
            server.readable().await;
            assert_eq!(read_exactly(&server, 3).await, part);
        }
        assert_eq!(timeout_at(soon(), server.readable()).await, None);
    });
}

#[test]
fn a_damaged_record_fails_every_read_after_those_before_it() {
    block_on(async {
        let (client, server) = tls_pair().await;
        let mut wire = intercept(&client, &server, b"good").await;
        wire.extend(intercept(&client, &server, b"bad").await);
        *wire.last_mut().unwrap() ^= 1;
        inject(&client, &wire);
        let mut buffer = [0; 100];
        assert_eq!(server.read(&mut buffer).await.unwrap(), 4);
        for _ in 0..2 {
            assert!(is_refusal(&server.read(&mut buffer).await.unwrap_err()));
        }
    });
}

#[test]
fn shutting_down_delivers_what_was_written_and_ends_both_directions() {
    block_on(async {
        let (client, server) = tls_pair().await;
        let mut buffer = [0];
        let mut read = pin!(server.read(&mut buffer));
        assert!(poll_once(&mut read).await.is_none());
        write_all(&server, b"bye").await;
        server.shutdown();
        assert_eq!(read.await.unwrap(), 0);
        assert!(server.write_vectored(&[IoSlice::new(b"x")]).await.is_err());
        assert_eq!(read_exactly(&client, 3).await, b"bye");
        assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
    });
}

#[test]
fn plain_text_on_a_tls_port_and_tls_on_a_plain_one_are_named() {
    let authority = Authority::new("ca");
    block_on(async {
        let (client, server) = pair().await;
        write_all(&client, b"\0\0\0\x0a\0\x12\0\0\0\0\0\x01\0\0").await;
        let refused = server.accept_tls(server_tls(&authority).config()).await;
        assert!(explain(&refused.unwrap_err()).contains("plain text"));

        let (client, server) = pair().await;
        let hang_up = async move { server.readable().await };
        let (refused, ()) = zip(connect(&client, authority.client(None)), hang_up).await;
        assert!(explain(&refused.unwrap_err()).contains("both ends use TLS"));
    });
}

#[test]
fn a_client_that_writes_before_it_reads_still_hears_why_it_was_refused() {
    let authority = Authority::new("ca");
    block_on(async {
        let (client, server) = pair().await;
        let config = server_tls(&authority).config();
        let accepting = async move { server.accept_tls(config).await };
        let asking = async move {
            connect(&client, authority.client(None)).await.unwrap();
            write_all(&client, &[0; 20_000]).await;
            client.read(&mut [0]).await
        };
        let (asked, accepted) = zip(asking, accepting).await;
        assert!(explain(&asked.unwrap_err()).contains("requires a client certificate"));
        assert!(explain(&accepted.unwrap_err()).contains("no client certificate"));
    });
}

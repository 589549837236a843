//! A TCP relay in front of a broker, which can lose requests and replies.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::harness::Port;

/// CreateTopics, DeleteTopics, CreatePartitions and EndTxn.
const CHANGES: [u16; 4] = [19, 20, 37, 26];
const PRODUCE: u16 = 0;
const SASL_HANDSHAKE: u16 = 17;

pub struct Relay {
    /// While true, the connections that were open when it became so get no replies. When it turns
    /// false again they are cut.
    deaf: watch::Sender<bool>,
    marks: Arc<Marks>,
}

#[derive(Default)]
struct Marks {
    /// While true, the next request that changes a topic or ends a transaction has its connection cut
    /// at the reply.
    armed: AtomicBool,
    /// While true, every such request has its connection cut instead of being passed on.
    loses_changes: AtomicBool,
    has_lost_change: AtomicBool,
    has_written_after_renewal: AtomicBool,
    /// While true, the next login names a mechanism that the broker refuses.
    spoils_login: AtomicBool,
}

impl Relay {
    pub async fn start(port: &Port, broker: String) -> Self {
        let listener = TcpListener::bind(port.address()).await.unwrap();
        let deaf = watch::Sender::new(false);
        let switch = deaf.clone();
        let marks = Arc::<Marks>::default();
        let shared = marks.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let broker = TcpStream::connect(&broker).await.unwrap();
                tokio::spawn(carry(client, broker, switch.subscribe(), shared.clone()));
            }
        });
        Self { deaf, marks }
    }

    pub fn lose_replies(&self) {
        self.deaf.send_replace(true);
    }

    pub fn lose_answer_to_next_change(&self) {
        self.marks.armed.store(true, SeqCst);
    }

    pub fn has_lost_answer(&self) -> bool {
        !self.marks.armed.load(SeqCst)
    }

    pub fn lose_changes(&self) {
        self.marks.loses_changes.store(true, SeqCst);
    }

    pub fn has_lost_change(&self) -> bool {
        self.marks.has_lost_change.load(SeqCst)
    }

    /// Whether one connection has carried two logins and then a Produce request.
    pub fn has_seen_write_after_renewal(&self) -> bool {
        self.marks.has_written_after_renewal.load(SeqCst)
    }

    pub fn spoil_next_login(&self) {
        self.marks.spoils_login.store(true, SeqCst);
    }

    pub fn has_spoiled_login(&self) -> bool {
        !self.marks.spoils_login.load(SeqCst)
    }

    pub fn cut(&self) {
        self.deaf.send_replace(false);
    }
}

async fn carry(
    mut client: TcpStream,
    mut broker: TcpStream,
    mut deaf: watch::Receiver<bool>,
    marks: Arc<Marks>,
) {
    let ((mut from_client, mut to_client), (mut from_broker, mut to_broker)) =
        (client.split(), broker.split());
    let is_doomed = AtomicBool::new(false);
    let requests = async {
        let mut logins = 0;
        while let Ok(length) = from_client.read_u32().await {
            let mut frame = length.to_be_bytes().to_vec();
            frame.resize(4 + length as usize, 0);
            from_client.read_exact(&mut frame[4..]).await?;
            let key = u16::from_be_bytes([frame[4], frame[5]]);
            logins += u32::from(key == SASL_HANDSHAKE);
            if key == SASL_HANDSHAKE && marks.spoils_login.swap(false, SeqCst) {
                *frame.last_mut().unwrap() = b'?';
            }
            if key == PRODUCE && logins > 1 {
                marks.has_written_after_renewal.store(true, SeqCst);
            }
            if CHANGES.contains(&key) && marks.loses_changes.load(SeqCst) {
                marks.has_lost_change.store(true, SeqCst);
                break;
            }
            if CHANGES.contains(&key) && marks.armed.swap(false, SeqCst) {
                is_doomed.store(true, SeqCst);
            }
            to_broker.write_all(&frame).await?;
        }
        std::io::Result::Ok(())
    };
    let replies = async {
        let mut buffer = vec![0; 1 << 16];
        loop {
            tokio::select! {
                biased;
                _ = deaf.changed() => break,
                read = from_broker.read(&mut buffer) => match read {
                    _ if is_doomed.load(SeqCst) => return,
                    Ok(length @ 1..) if to_client.write_all(&buffer[..length]).await.is_ok() => {}
                    _ => return,
                },
            }
        }
        let _ = deaf.wait_for(|deaf| !deaf).await;
    };
    tokio::select! {
        _ = requests => {}
        () = replies => {}
    }
}

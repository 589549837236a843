//! A TCP relay in front of a broker, which can lose the broker's replies.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::harness::Port;

/// CreateTopics, DeleteTopics, CreatePartitions and EndTxn.
const CHANGES: [u16; 4] = [19, 20, 37, 26];

pub struct Relay {
    /// While true, the connections that were open when it became so get no replies. When it turns
    /// false again they are cut.
    deaf: watch::Sender<bool>,
    /// While true, the next request that changes a topic or ends a transaction has its connection cut
    /// at the reply.
    armed: Arc<AtomicBool>,
}

impl Relay {
    pub async fn start(port: &Port, broker: String) -> Self {
        let listener = TcpListener::bind(port.address()).await.unwrap();
        let deaf = watch::Sender::new(false);
        let switch = deaf.clone();
        let armed = Arc::new(AtomicBool::new(false));
        let trigger = armed.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let broker = TcpStream::connect(&broker).await.unwrap();
                tokio::spawn(carry(client, broker, switch.subscribe(), trigger.clone()));
            }
        });
        Self { deaf, armed }
    }

    pub fn lose_replies(&self) {
        self.deaf.send_replace(true);
    }

    pub fn lose_answer_to_next_change(&self) {
        self.armed.store(true, SeqCst);
    }

    pub fn has_lost_answer(&self) -> bool {
        !self.armed.load(SeqCst)
    }

    pub fn cut(&self) {
        self.deaf.send_replace(false);
    }
}

async fn carry(
    mut client: TcpStream,
    mut broker: TcpStream,
    mut deaf: watch::Receiver<bool>,
    armed: Arc<AtomicBool>,
) {
    let ((mut from_client, mut to_client), (mut from_broker, mut to_broker)) =
        (client.split(), broker.split());
    let is_doomed = AtomicBool::new(false);
    let requests = async {
        while let Ok(length) = from_client.read_u32().await {
            let mut frame = length.to_be_bytes().to_vec();
            frame.resize(4 + length as usize, 0);
            from_client.read_exact(&mut frame[4..]).await?;
            let key = u16::from_be_bytes([frame[4], frame[5]]);
            if CHANGES.contains(&key) && armed.swap(false, SeqCst) {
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

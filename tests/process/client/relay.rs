//! A TCP relay in front of a broker, which can lose the broker's replies.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::harness::Port;

pub struct Relay {
    /// While true, the connections that were open when it became so get no replies. When it turns
    /// false again they are cut.
    deaf: watch::Sender<bool>,
}

impl Relay {
    pub async fn start(port: &Port, broker: String) -> Self {
        let listener = TcpListener::bind(port.address()).await.unwrap();
        let deaf = watch::Sender::new(false);
        let switch = deaf.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let broker = TcpStream::connect(&broker).await.unwrap();
                tokio::spawn(carry(client, broker, switch.subscribe()));
            }
        });
        Self { deaf }
    }

    pub fn lose_replies(&self) {
        self.deaf.send_replace(true);
    }

    pub fn cut(&self) {
        self.deaf.send_replace(false);
    }
}

async fn carry(mut client: TcpStream, mut broker: TcpStream, mut deaf: watch::Receiver<bool>) {
    let ((mut from_client, mut to_client), (mut from_broker, mut to_broker)) =
        (client.split(), broker.split());
    let replies = async {
        let mut buffer = vec![0; 1 << 16];
        loop {
            tokio::select! {
                biased;
                _ = deaf.changed() => break,
                read = from_broker.read(&mut buffer) => match read {
                    Ok(length @ 1..) if to_client.write_all(&buffer[..length]).await.is_ok() => {}
                    _ => return,
                },
            }
        }
        let _ = deaf.wait_for(|deaf| !deaf).await;
    };
    tokio::select! {
        _ = tokio::io::copy(&mut from_client, &mut to_broker) => {}
        () = replies => {}
    }
}

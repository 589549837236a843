//! A plain record at the end of each partition. A `read_committed` consumer gets it only once
//! every transaction before it is decided, so it shows that the consumer has seen all there is.

use ringwake::client::{Client, Record};

use crate::error::Error;

pub const VALUE: &[u8] = b"closed";

pub async fn write(client: &Client, topic: &str, partitions: u32) -> Result<(), Error> {
    let writing = async {
        let producer = client.producer().auto_create_topics(false).build()?;
        let mut deliveries = Vec::new();
        for partition in 0..partitions as i32 {
            let record = Record::new(topic).partition(partition).value(VALUE);
            deliveries.push(producer.send(record).await?);
        }
        for delivery in deliveries {
            delivery.await?;
        }
        producer.close().await
    };
    (writing.await).map_err(Error::client("write the closing records"))
}

//! The audit's reading of the whole topic, as a `read_committed` consumer sees it.

use ringwake::client::Position;
use tokio::time::timeout;

use super::write::{Course, DOOMED};
use crate::audit::ReceivedLedger;
use crate::closing;
use crate::error::Error;
use crate::runner::Runner;

const RECORDS_AT_ONCE: usize = 1024;

pub struct Read {
    pub ledger: ReceivedLedger,
    pub aborted_records: u64,
    /// Whether the closing record came, by partition.
    pub closed: Vec<bool>,
}

/// Reads up to the closing records, or until nothing has come for the timeout.
pub async fn read_committed(runner: &Runner, course: &Course) -> Result<Read, Error> {
    let workload = &course.plan.workload;
    closing::write(runner.client(), &course.topic, workload.partitions).await?;
    let starting = async {
        let mut consumer = runner.client().consumer().read_committed(true).build()?;
        (consumer.assign_topic(&course.topic, Position::Earliest)).await?;
        Ok(consumer)
    };
    let mut consumer = starting.await.map_err(Error::client("start a consumer"))?;
    let mut read = Read {
        ledger: ReceivedLedger::new(workload),
        aborted_records: 0,
        closed: vec![false; workload.partitions as usize],
    };
    let mut records = Vec::new();
    while read.closed.contains(&false) {
        let receiving = consumer.recv_many(&mut records, RECORDS_AT_ONCE);
        let Ok(received) = timeout(runner.timeout(), receiving).await else {
            break;
        };
        received.map_err(Error::consuming)?;
        for record in records.drain(..) {
            let (partition, value) = (record.partition() as u32, record.value());
            match course.payloads.read(partition, record.key(), value) {
                Some(stamp) if stamp.due_nanos == DOOMED => read.aborted_records += 1,
                Some(stamp) => _ = read.ledger.handle_record(stamp),
                None if value == Some(closing::VALUE) => read.closed[partition as usize] = true,
                None => read.ledger.handle_damaged(),
            }
        }
    }
    Ok(read)
}

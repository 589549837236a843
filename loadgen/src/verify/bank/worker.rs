//! This program as a worker: it reads orders in a group, and books them in transactions that
//! carry its offsets. It has no way to stop in order, and ends only if it is fenced or must give up.
//!
//! Each line on its standard output is one of the words below, or the text of an error.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};
use ringwake::client::{self, Consumer, ErrorKind, Record, Remedy, TransactionalProducer};
use rustix::process::{Pid, Signal, getppid, set_parent_process_death_signal};

use super::entry::{Accounts, OrderId, Origin};
use super::{GROUP, LEDGER};
use crate::endpoint::Endpoint;
use crate::error::{Error, Exit};
use crate::local_cluster::{Protection, Secrets, USER};
use crate::output;
use crate::verify::state::TOPIC;
use crate::workload::GroupProtocol;

pub const BEGAN: &str = "began";
pub const COMMITTED: &str = "committed";
pub const ABORTED: &str = "aborted";

/// Both are short, since the group and the ledger wait this long for a worker that is gone.
pub const SESSION_TIMEOUT: Duration = Duration::from_secs(2);
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(4);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);
const ORDERS_AT_ONCE: usize = 1_000;
/// One transaction in so many is aborted on purpose.
const ABORT_PERIOD: u64 = 8;

#[derive(Args)]
pub struct WorkerOptions {
    bootstrap: String,
    transactional_id: String,
    /// No other worker of the run has it.
    number: u32,
    #[arg(value_parser = value_parser!(u32).range(2..))]
    ledger_partitions: u32,
    group_protocol: GroupProtocol,
    parent_process: i32,
    /// The cluster's directory, if it has secrets.
    secure_cluster: Option<PathBuf>,
}

struct Worker {
    accounts: Accounts,
    consumer: Consumer,
    producer: TransactionalProducer,
    next_transaction: u64,
}

pub async fn work(options: &WorkerOptions) -> Result<Exit, Error> {
    // It fails only for an invalid signal. The parent may have died before it took effect.
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
    if Pid::as_raw(getppid()) != options.parent_process {
        return Ok(Exit::RunFailed);
    }
    let bootstrap = options.bootstrap.clone();
    let endpoint = match &options.secure_cluster {
        Some(cluster) => Secrets::of(cluster, Protection::Everything).endpoint(bootstrap, USER)?,
        None => Endpoint::plain(bootstrap),
    };
    let Err(error) = keep_booking(options, &endpoint).await;
    output::print(&error.to_string());
    Ok(match error.kind() {
        ErrorKind::Fenced => Exit::Success,
        _ => Exit::RunFailed,
    })
}

async fn keep_booking(options: &WorkerOptions, endpoint: &Endpoint) -> client::Result<Infallible> {
    let mut worker = loop {
        match Worker::start(options, endpoint).await {
            Ok(worker) => break worker,
            Err(error) => pause_after(error).await?,
        }
    };
    loop {
        if let Err(error) = worker.book().await {
            pause_after(error).await?;
        }
    }
}

async fn pause_after(error: client::Error) -> client::Result<()> {
    if error.remedy() == Remedy::GiveUp {
        return Err(error);
    }
    output::print(&error.to_string());
    tokio::time::sleep(RETRY_INTERVAL).await;
    Ok(())
}

impl Worker {
    async fn start(options: &WorkerOptions, endpoint: &Endpoint) -> client::Result<Self> {
        let client = endpoint.builder().connect().await?;
        let producer = (client.producer().auto_create_topics(false))
            .transactional(options.transactional_id.as_str())
            .timeout(TRANSACTION_TIMEOUT);
        let producer = producer.start().await?;
        let mut consumer = (options.group_protocol.choose(client.consumer()))
            .group(GROUP)
            .session_timeout(SESSION_TIMEOUT)
            .rebalance_timeout(2 * TRANSACTION_TIMEOUT)
            .auto_commit(None)
            .read_committed(true)
            .build()?;
        consumer.subscribe([TOPIC])?;
        Ok(Self {
            accounts: Accounts::new(options.ledger_partitions),
            consumer,
            producer,
            next_transaction: u64::from(options.number) << 32,
        })
    }

    /// One transaction. Unless it commits, the consumer goes back to the same orders.
    async fn book(&mut self) -> client::Result<()> {
        let mut orders = Vec::new();
        self.consumer.recv_many(&mut orders, ORDERS_AT_ONCE).await?;
        let origin = Origin {
            transaction: self.next_transaction,
            is_doomed: self.next_transaction % ABORT_PERIOD == 1,
        };
        self.next_transaction += 1;
        let transaction = self.producer.begin_with(&mut self.consumer).await?;
        output::print(BEGAN);
        for order in &orders {
            let id = OrderId {
                partition: order.partition() as u64,
                offset: order.offset() as u64,
            };
            for entry in (self.accounts).entries(id, order.value().unwrap_or_default(), origin) {
                let partition = self.accounts.partition_of(entry.account) as i32;
                let (record, value) = (Record::new(LEDGER).partition(partition), entry.to_bytes());
                transaction.send(record.value(&value)).await?;
            }
        }
        if origin.is_doomed {
            // Otherwise its entries might never leave, and there would be nothing to hide.
            transaction.flush().await?;
            transaction.abort().await?;
            output::print(ABORTED);
        } else {
            transaction.commit().await?;
            output::print(COMMITTED);
        }
        Ok(())
    }
}

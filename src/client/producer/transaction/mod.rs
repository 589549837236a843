//! Writing records and offsets that take effect together or not at all.
//!
//! The calls here only tell the [`machine`] what is wanted and wait for it. The producer's task
//! sends the requests, so a call that is cancelled leaves nothing half done.

mod coordinators;
mod machine;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(super) use self::coordinators::Coordinators;
use self::machine::Offsets;
pub(super) use self::machine::{Machine, Question};
use super::{Delivery, Producer, ProducerBuilder, Record};
use crate::client::consumer::Intake;
use crate::client::group::check_group_id;
use crate::client::limits::{TIMEOUTS, check_name, check_range, check_string};
use crate::client::{Consumer, Error, GroupMetadata, GroupOffset, Remedy, Result, lock};

/// How a producer and its brokers run transactions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TransactionProtocol {
    /// KIP-890's if the cluster has `transaction.version` 2, and otherwise the classic one.
    #[default]
    Newest,
    /// That of Kafka 3, which takes a round trip more before a partition's first write.
    Classic,
}

/// Sets up a [`TransactionalProducer`]. Made by [`ProducerBuilder::transactional`].
#[derive(Clone, Debug)]
#[must_use]
pub struct TransactionalBuilder {
    producer: ProducerBuilder,
    id: String,
    timeout: Duration,
    protocol: TransactionProtocol,
}

impl TransactionalBuilder {
    pub(super) fn new(producer: ProducerBuilder, id: String) -> Self {
        Self {
            producer,
            id,
            timeout: Duration::from_secs(60),
            protocol: TransactionProtocol::default(),
        }
    }

    /// How long after its first write the broker aborts a transaction. An open one holds up
    /// `read_committed` consumers, so this is also how long a crash can. Default: 60 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Which protocol to speak. Default: [`TransactionProtocol::Newest`].
    pub fn protocol(mut self, protocol: TransactionProtocol) -> Self {
        self.protocol = protocol;
        self
    }

    /// Checks the settings and takes the id over: every earlier producer that had it is fenced, and
    /// a transaction that one left open is ended.
    pub async fn start(self) -> Result<TransactionalProducer> {
        check_name("the transactional id", &self.id)?;
        check_range("the transaction timeout", self.timeout, TIMEOUTS)?;
        let (cluster, settings) = self.producer.checked()?;
        if !settings.is_idempotent() {
            return Err(Error::invalid(
                "transactions need idempotence and Acks::All",
            ));
        }
        let may_be_implicit = self.protocol == TransactionProtocol::Newest;
        let found = Coordinators::find(cluster.clone(), &self.id, self.timeout, may_be_implicit);
        let coordinators = (found.await).map_err(|error| error.in_transaction(&self.id))?;
        let producer = TransactionalProducer {
            inner: Producer::start(cluster, settings, Some(Arc::new(coordinators))),
            id: self.id,
        };
        producer.until(Machine::poll_ready).await?;
        Ok(producer)
    }
}

/// Writes records in transactions, one at a time. Every error has a [`remedy`](Error::remedy).
///
/// ```
/// use ringwake::client::Record;
///
/// # ringwake::internals::with_broker(async |bootstrap| {
/// # let client = ringwake::client::Client::connect(bootstrap).await?;
/// let mut producer = client.producer().transactional("teller-1").start().await?;
/// let transaction = producer.begin().await?;
/// transaction.send(Record::new("debits").key("ann").value("5")).await?;
/// transaction.send(Record::new("credits").key("bob").value("5")).await?;
/// transaction.commit().await?;
/// # Ok(()) });
/// ```
#[derive(Debug)]
pub struct TransactionalProducer {
    inner: Producer,
    id: String,
}

impl TransactionalProducer {
    /// Begins a transaction, once the one before has ended. The broker hears of it with its first
    /// record or offset.
    pub async fn begin(&mut self) -> Result<Transaction<'_>> {
        // In case its guard was leaked.
        self.tell(Machine::abort);
        self.until(Machine::poll_begin).await?;
        Ok(Transaction {
            producer: self,
            intake: None,
        })
    }

    /// Begins a transaction that also consumes every record that `consumer` has received since its
    /// last one. The consumer needs a group and [`auto_commit(None)`](crate::client::ConsumerBuilder::auto_commit).
    ///
    /// A commit includes their offsets. After anything else, a failure to begin too, the consumer
    /// receives them again. A rebalance waits for the transaction before it takes their
    /// partitions; if it has taken one even so, the transaction cannot commit.
    ///
    /// A consumer that has no group, commits automatically or reads by streams is refused with
    /// [`InvalidArgument`](crate::client::ErrorKind::InvalidArgument). It is left where it was, and
    /// does not receive its records again.
    ///
    /// ```
    /// use ringwake::client::Record;
    ///
    /// # ringwake::internals::with_broker(async |bootstrap| {
    /// # let client = ringwake::client::Client::connect(bootstrap).await?;
    /// # client.producer().build()?.send(Record::new("words").value("hey")).await?.await?;
    /// let consumer = client.consumer().group("shouters").read_committed(true);
    /// let mut consumer = consumer.auto_commit(None).build()?;
    /// consumer.subscribe(["words"])?;
    /// let mut producer = client.producer().transactional("shouter-1").start().await?;
    ///
    /// let word = consumer.recv().await?;
    /// let shout = word.value().unwrap_or_default().to_ascii_uppercase();
    /// let transaction = producer.begin_with(&mut consumer).await?;
    /// transaction.send(Record::new("shouts").value(&shout)).await?;
    /// transaction.commit().await?;
    /// # Ok(()) });
    /// ```
    pub async fn begin_with<'a>(
        &'a mut self,
        consumer: &'a mut Consumer,
    ) -> Result<Transaction<'a>> {
        let intake = Intake::of(consumer).await.map_err(start_over)?;
        let mut transaction = self.begin().await.map_err(start_over)?;
        let offsets = intake.offsets();
        transaction.intake = Some(intake);
        transaction.guard(offsets)?;
        Ok(transaction)
    }

    /// Waits for the last transaction to end, and says whether it committed. This is for after a
    /// [`commit`](Transaction::commit) that was cancelled or could not tell.
    pub async fn last_committed(&mut self) -> Result<bool> {
        self.tell(Machine::abort);
        self.until(Machine::poll_ended).await
    }

    /// How many partitions the producer knows the topic to have.
    pub async fn partition_count(&self, topic: &str) -> Result<i32> {
        self.inner.partition_count(topic).await
    }

    /// Waits for the last transaction to end, as that of a dropped [`Transaction`] may not have,
    /// and stops the producer. Dropping it does the same in the background.
    pub async fn close(mut self) -> Result<()> {
        self.last_committed().await?;
        self.inner.close().await
    }

    fn tell<T>(&self, change: impl FnOnce(&mut Machine) -> T) -> T {
        let outcome = self.with_machine(change);
        self.inner.0.shared.wake_sender.notify_one();
        outcome
    }

    fn with_machine<T>(&self, act: impl FnOnce(&mut Machine) -> T) -> T {
        let mut state = lock(&self.inner.0.shared.state);
        act(state.transaction.as_mut().expect("it was started with one"))
    }

    async fn until<T>(&self, poll: impl Fn(&mut Machine) -> Option<Result<T>>) -> Result<T> {
        loop {
            let moved = self.inner.0.shared.transaction_moved.notified();
            if let Some(outcome) = self.with_machine(&poll) {
                return outcome.map_err(|error| error.in_transaction(&self.id));
            }
            moved.await;
        }
    }
}

/// An open transaction. Dropping it aborts it, in the background.
///
/// After any error from its methods it can no longer commit.
#[must_use = "a transaction that is dropped is aborted"]
pub struct Transaction<'a> {
    producer: &'a TransactionalProducer,
    intake: Option<Intake<'a>>,
}

impl Transaction<'_> {
    /// As [`Producer::send`]. There is no need to await the delivery, since a commit does.
    /// A call that is cancelled does not keep the transaction from committing without its record.
    pub async fn send(&self, record: Record<'_>) -> Result<Delivery> {
        self.guard(self.producer.inner.send(record).await)
    }

    /// Makes these the group's offsets if the transaction commits. The coordinator refuses them if
    /// `member`, from [`Consumer::group_metadata`], is out of date.
    ///
    /// Read `member` no later than the records, and after an abort seek back to them.
    /// [`begin_with`](TransactionalProducer::begin_with) does all this by itself.
    pub async fn send_offsets(
        &self,
        offsets: &[GroupOffset],
        member: &GroupMetadata,
    ) -> Result<()> {
        self.add_offsets(offsets.to_vec(), member.clone())?;
        (self.producer.until(|it| it.poll_offsets_sent())).await
    }

    /// Waits until every record sent so far is written, or one has failed.
    pub async fn flush(&self) -> Result<()> {
        self.producer.inner.flush().await;
        self.check()
    }

    /// Sends what is lingering, waits for every record, and commits. If anything has failed, it
    /// aborts and returns that failure.
    ///
    /// An error means that nothing was committed, unless it
    /// [`may_have_been_written`](Error::may_have_been_written). Cancelling this aborts the
    /// transaction, unless the request to commit has left. In both of those cases the producer goes
    /// on asking, and [`last_committed`](TransactionalProducer::last_committed) gives the outcome.
    pub async fn commit(self) -> Result<()> {
        if let Some(intake) = &self.intake
            && let Ok((offsets, member)) = self.guard(intake.offsets())
        {
            // A failure stays with the machine, which aborts for it.
            let _ = self.add_offsets(offsets, member);
        }
        lock(&self.producer.inner.0.shared.state)
            .accumulator
            .end_linger();
        self.producer.tell(Machine::commit);
        self.producer.until(Machine::poll_committed).await
    }

    /// Aborts, and waits until the coordinator has recorded that. Records that have not left yet
    /// are never sent. Whatever this returns, the transaction does not commit.
    pub async fn abort(self) -> Result<()> {
        self.producer.tell(Machine::abort);
        let ended = self.producer.until(Machine::poll_ended).await;
        ended.map(drop).map_err(start_over)
    }

    fn add_offsets(&self, mut offsets: Vec<GroupOffset>, member: GroupMetadata) -> Result<()> {
        let instance_id = member.instance_id.as_deref().unwrap_or_default();
        let checked = (offsets.iter().try_for_each(GroupOffset::check))
            .and(check_group_id(&member.group_id))
            .and(check_string("the member id", &member.member_id))
            .and(check_string("the instance id", instance_id));
        self.guard(checked)?;
        offsets.sort_by(|one, other| one.partition.cmp(&other.partition));
        (self.producer).tell(|it| it.add_offsets(Offsets { member, offsets }));
        Ok(())
    }

    /// Makes an error the transaction's.
    #[inline]
    fn guard<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| {
            self.producer.tell(|it| it.fail(error.clone()));
            self.check().err().unwrap_or(error)
        })
    }

    fn check(&self) -> Result<()> {
        let checked = self.producer.with_machine(|it| it.check());
        checked.map_err(|error| error.in_transaction(&self.producer.id))
    }
}

/// For a call that cannot just be repeated, as its transaction is gone and its consumer rewound.
fn start_over(error: Error) -> Error {
    match error.remedy() {
        Remedy::Retry => error.with_remedy(Remedy::Abort),
        _ => error,
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        let verdict = self.producer.tell(|machine| {
            machine.abort();
            machine.verdict()
        });
        if let Some(intake) = &mut self.intake {
            intake.has_committed = verdict;
        }
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = &self.producer.id;
        formatter.debug_tuple("Transaction").field(id).finish()
    }
}

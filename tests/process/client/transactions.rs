//! Transactions and `read_committed`, under both protocols.

use std::time::Duration;

use futures_util::FutureExt;
use ringwake::client::{
    Acks, ErrorKind, Remedy, TopicPartition, Transaction, TransactionProtocol,
    TransactionalBuilder, TransactionalProducer,
};

use super::scene::*;
use super::*;

pub const PROTOCOLS: [TransactionProtocol; 2] =
    [TransactionProtocol::Newest, TransactionProtocol::Classic];

/// A scene whose name is also a transactional id.
struct Desk {
    scene: Scene,
    protocol: TransactionProtocol,
}

async fn under_both_protocols(test: impl AsyncFn(Desk)) {
    let broker = Broker::start_with(&BRISK_GROUPS);
    for protocol in PROTOCOLS {
        let scene = Scene::new(broker.client().await, Style::Eager).await;
        soon(test(Desk { scene, protocol })).await;
    }
}

impl Desk {
    fn builder(&self) -> TransactionalBuilder {
        // Only a commit or a flush can end this linger in time.
        let builder = self.scene.client.producer().linger(PATIENCE);
        (builder.transactional(&self.scene.name)).protocol(self.protocol)
    }

    async fn start(&self) -> TransactionalProducer {
        self.builder().start().await.unwrap()
    }

    /// Begins a transaction, and spreads the numbers over the partitions.
    async fn open<'a>(
        &self,
        producer: &'a mut TransactionalProducer,
        numbers: Range<i64>,
    ) -> Transaction<'a> {
        let transaction = producer.begin().await.unwrap();
        for number in numbers {
            let value = number.to_string();
            let record = Record::new(&self.scene.name).value(&value);
            let sending = transaction.send(record.partition(number as i32 % PARTITIONS));
            sending.await.unwrap();
        }
        transaction
    }

    async fn commit(&self, producer: &mut TransactionalProducer, numbers: Range<i64>) {
        self.open(producer, numbers).await.commit().await.unwrap();
    }

    async fn read(&self, read_committed: bool) -> Vec<i64> {
        read_numbers(&self.scene.client, &self.scene.name, read_committed).await
    }
}

/// All in the topic, in ascending order, once no transaction hides any.
pub async fn read_numbers(client: &Client, topic: &str, read_committed: bool) -> Vec<i64> {
    let builder = client.consumer().read_committed(read_committed);
    let (mut consumer, mut numbers) = (builder.build().unwrap(), Vec::new());
    (consumer.assign_topic(topic, Position::Earliest).await).unwrap();
    let reading = consumer.catch_up(|record| numbers.push(number_in(&record)));
    reading.await.unwrap();
    numbers.sort();
    numbers
}

#[tokio::test]
async fn only_committed_transactions_are_read_however_the_others_ended() {
    under_both_protocols(async |desk| {
        let mut producer = desk.start().await;
        desk.commit(&mut producer, 0..6).await;
        desk.commit(&mut producer, 6..6).await;

        let aborted = desk.open(&mut producer, 6..12).await;
        aborted.flush().await.unwrap();
        aborted.abort().await.unwrap();
        desk.commit(&mut producer, 12..18).await;

        let dropped = desk.open(&mut producer, 18..24).await;
        dropped.flush().await.unwrap();
        drop(dropped);
        let cancelled = desk.open(&mut producer, 24..30).await;
        assert!(cancelled.commit().now_or_never().is_none());
        assert!(!producer.last_committed().await.unwrap());
        desk.commit(&mut producer, 30..36).await;
        producer.close().await.unwrap();

        let committed: Vec<_> = (0..6).chain(12..18).chain(30..36).collect();
        assert_eq!(desk.read(true).await, committed);
        let written: Vec<_> = (0..24).chain(30..36).collect();
        assert_eq!(desk.read(false).await, written);
    })
    .await;
}

#[tokio::test]
async fn a_record_that_the_broker_refuses_fails_the_commit_and_not_the_producer() {
    under_both_protocols(async |desk| {
        let mut producer = desk.start().await;
        let transaction = desk.open(&mut producer, 0..6).await;
        let large = vec![0; 2 << 20];
        let record = Record::new(&desk.scene.name).partition(0).value(&large);
        transaction.send(record).await.unwrap();
        let error = transaction.commit().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::RecordTooLarge, "{error}");
        assert!(!error.may_have_been_written());

        desk.commit(&mut producer, 6..12).await;
        assert!(desk.read(true).await.into_iter().eq(6..12));
    })
    .await;
}

#[tokio::test]
async fn a_new_instance_fences_the_old_and_aborts_what_it_left_open() {
    under_both_protocols(async |desk| {
        let mut old = desk.start().await;
        let left_open = desk.open(&mut old, 0..6).await;
        left_open.flush().await.unwrap();
        let mut new = desk.start().await;
        let newer = desk.open(&mut new, 6..12).await;
        newer.flush().await.unwrap();

        let error = left_open.commit().await.unwrap_err();
        let told = (error.kind(), error.remedy(), error.may_have_been_written());
        assert_eq!(told, (ErrorKind::Fenced, Remedy::GiveUp, false), "{error}");
        assert_eq!(old.begin().await.unwrap_err().kind(), ErrorKind::Fenced);
        newer.commit().await.unwrap();
        assert!(desk.read(true).await.into_iter().eq(6..12));
    })
    .await;
}

#[tokio::test]
async fn a_transaction_that_outlasts_its_timeout_cannot_commit() {
    under_both_protocols(async |desk| {
        let builder = desk.builder().timeout(Duration::from_millis(500));
        let mut producer = builder.start().await.unwrap();
        let transaction = desk.open(&mut producer, 0..1).await;
        // On a slow machine even this may be too late.
        let _ = transaction.flush().await;
        assert_eq!(desk.read(true).await, [0; 0]);
        let error = transaction.commit().await.unwrap_err();
        assert!(!error.may_have_been_written(), "{error}");

        desk.commit(&mut desk.start().await, 1..6).await;
        assert!(desk.read(true).await.into_iter().eq(1..6));
    })
    .await;
}

#[tokio::test]
async fn an_open_transaction_ends_the_partition_for_read_committed_and_is_described() {
    under_both_protocols(async |desk| {
        let (scene, name) = (&desk.scene, &desk.scene.name);
        let admin = scene.client.admin();
        scene.write(0..1, 3).await;
        let mut producer = desk.start().await;
        let transaction = desk.open(&mut producer, 4..5).await;
        transaction.flush().await.unwrap();

        let described = admin.describe_transaction(name).await.unwrap();
        assert_eq!(described.state, "Ongoing");
        assert_eq!(described.partitions, [TopicPartition::new(&**name, 0)]);
        let listed = admin.list_transactions().await.unwrap();
        let listed = listed.iter().find(|it| it.transactional_id == *name);
        assert_eq!(listed.unwrap().producer_id, described.producer_id);
        let producers = admin.describe_producers(name, 0).await.unwrap();
        let open = (producers.iter()).find(|it| it.producer_id == described.producer_id);
        assert_eq!(open.unwrap().transaction_start, Some(3));

        let mut consumer = scene.builder().read_committed(true).build().unwrap();
        consumer.assign(name, [0], Position::Latest).await.unwrap();
        assert_eq!(consumer.position(name, 0), Some(3));
        consumer.commit().await.unwrap();
        let lag = &admin.group_lag(name).await.unwrap()[0];
        assert_eq!((lag.lag, lag.stable_lag), (Some(1), Some(0)));

        transaction.commit().await.unwrap();
        expect_numbers(&mut consumer, 4..5).await;
        consumer.commit().await.unwrap();
        assert_eq!(scene.committed(0).await, Some(5), "past the marker");
    })
    .await;
}

#[tokio::test]
async fn settings_that_rule_out_transactions_are_refused_by_name() {
    let broker = Broker::start_with(&BRISK_GROUPS);
    let client = broker.client().await;
    let builder = |id| client.producer().transactional(id);
    for (builder, named) in [
        (builder(""), "transactional id"),
        (builder("id").timeout(Duration::ZERO), "timeout"),
        (
            builder("id").timeout(PATIENCE * 1000),
            "transaction.max.timeout.ms",
        ),
        (
            client.producer().acks(Acks::Leader).transactional("id"),
            "Acks::All",
        ),
    ] {
        let error = builder.start().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.to_string().contains(named), "{error}");
    }
    let error = client.admin().describe_transaction("other").await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::UnknownTransactionalId);

    let mut producer = builder("id").start().await.unwrap();
    let mut consumer = client.consumer().group("group").build().unwrap();
    let error = producer.begin_with(&mut consumer).await.unwrap_err();
    assert!(error.to_string().contains("auto_commit(None)"), "{error}");
}

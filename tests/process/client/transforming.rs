//! Consuming and producing in one transaction: offsets, rewinding, rebalances and failures.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ringwake::client::{
    ConsumerBuilder, ErrorKind, GroupOffset, RebalanceKind, Remedy, Result, Transaction,
    TransactionProtocol, TransactionalProducer,
};

use super::relay::Relay;
use super::scene::*;
use super::transactions::{PROTOCOLS, read_numbers};
use super::*;
use crate::harness::Port;

/// Copies the offsets of the scene's partition 0, as numbers, to a topic of its own.
struct Copier {
    scene: Scene,
    output: String,
    consumer: Consumer,
    producer: TransactionalProducer,
}

impl Copier {
    /// With ten records to copy.
    async fn start(scene: Scene, protocol: TransactionProtocol) -> Self {
        let consumer = scene.builder();
        Self::start_with(scene, protocol, consumer).await
    }

    async fn start_with(
        scene: Scene,
        protocol: TransactionProtocol,
        consumer: ConsumerBuilder,
    ) -> Self {
        let output = format!("{}-out", scene.name);
        let topic = NewTopic::new(&output).partitions(1);
        scene.client.admin().create_topic(topic).await.unwrap();
        scene.write(0..1, 10).await;
        let builder = scene.client.producer().transactional(&scene.name);
        Self {
            producer: builder.protocol(protocol).start().await.unwrap(),
            consumer: scene.join(consumer.auto_commit(None).read_committed(true)),
            scene,
            output,
        }
    }

    /// Receives exactly these offsets, and copies them in a transaction that is left open.
    async fn copy(&mut self, offsets: Range<i64>) -> Result<Transaction<'_>> {
        let records = receive(&mut self.consumer, offsets.clone().count()).await;
        assert!(records.iter().map(|it| it.offset()).eq(offsets.clone()));
        let transaction = self.producer.begin_with(&mut self.consumer).await?;
        for value in offsets.map(|offset| offset.to_string()) {
            (transaction.send(Record::new(&self.output).value(&value))).await?;
        }
        transaction.flush().await?;
        Ok(transaction)
    }

    async fn commit(&mut self, offsets: Range<i64>) {
        self.copy(offsets).await.unwrap().commit().await.unwrap();
    }

    async fn expect_copied(&self, count: i64) {
        let committed = self.consumer.committed(&self.scene.name, 0).await;
        assert_eq!(committed.unwrap().unwrap().offset, count);
        let copied = read_numbers(&self.scene.client, &self.output, true).await;
        assert_eq!(copied, Vec::from_iter(0..count));
    }
}

#[tokio::test]
async fn a_commit_moves_the_group_on_and_anything_else_rewinds_the_consumer() {
    let broker = Broker::start_with(&BRISK_GROUPS);
    for (style, protocol) in STYLES.into_iter().zip(PROTOCOLS.into_iter().cycle()) {
        let scene = Scene::new(broker.client().await, style).await;
        let mut copier = Copier::start(scene, protocol).await;
        copier.copy(0..2).await.unwrap().abort().await.unwrap();
        copier.commit(0..4).await;
        drop(copier.copy(4..10).await.unwrap());
        soon(copier.expect_copied(4)).await;
        copier.commit(4..10).await;
        soon(copier.expect_copied(10)).await;
    }
}

#[tokio::test]
async fn a_rebalance_waits_for_the_transaction_and_the_next_member_starts_after_it() {
    in_every_style(async |scene| {
        let mut copier = Copier::start(scene, TransactionProtocol::Newest).await;
        let (admin, name) = (copier.scene.client.admin(), copier.scene.name.clone());
        let mut second = copier.scene.builder().build().unwrap();
        let transaction = copier.copy(0..4).await.unwrap();
        second.subscribe([&name]).unwrap();
        until(async || admin.describe_group(&name).await.unwrap().members.len() == 2).await;
        // If the partition stays, the group need not wait, and a new generation refuses the offsets.
        let committed = transaction.commit().await;
        let next = match (committed, copier.scene.style) {
            (Ok(()), _) => 4,
            (Err(error), Style::Eager) => panic!("{error}"),
            (Err(error), _) => {
                assert_eq!(error.remedy(), Remedy::Abort, "{error}");
                0
            }
        };
        copier.consumer.close().await.unwrap();
        assert_eq!(receive(&mut second, 1).await[0].offset(), next);
        let copied = read_numbers(&copier.scene.client, &copier.output, true).await;
        assert!(copied.into_iter().eq(0..next));
    })
    .await;
}

#[tokio::test]
async fn records_whose_partition_has_changed_hands_cannot_be_committed() {
    let broker = Broker::start_with(&BRISK_GROUPS);
    let scene = Scene::new(broker.client().await, Style::Eager).await;
    let mut copier = Copier::start(scene, TransactionProtocol::Newest).await;
    receive(&mut copier.consumer, 4).await;
    let stale = copier.consumer.group_metadata().unwrap();
    copier.consumer.mark_done();
    let second = copier.scene.join(copier.scene.builder().auto_commit(None));
    soon(settle(&[&copier.consumer, &second])).await;

    let begun = copier.producer.begin_with(&mut copier.consumer).await;
    let error = begun.map(drop).unwrap_err();
    let lost = (ErrorKind::PartitionsLost, Remedy::Abort);
    assert_eq!((error.kind(), error.remedy()), lost, "{error}");
    let transaction = copier.producer.begin().await.unwrap();
    let offsets = [GroupOffset::new(&copier.scene.name, 0, 4)];
    let error = transaction
        .send_offsets(&offsets, &stale)
        .await
        .unwrap_err();
    assert_eq!((error.kind(), error.remedy()), lost, "{error}");
    assert!(transaction.commit().await.is_err());

    second.close().await.unwrap();
    soon(settle(&[&copier.consumer])).await;
    copier.commit(0..10).await;
    soon(copier.expect_copied(10)).await;
}

#[tokio::test]
async fn a_member_that_lost_its_partitions_reads_no_new_start_while_its_transaction_is_open() {
    let broker = Broker::start_with(&BRISK_GROUPS);
    let scene = Scene::new(broker.client().await, Style::Eager).await;
    scene.write(0..1, 1).await;
    let is_assigned = Arc::new(AtomicBool::new(false));
    let told = is_assigned.clone();
    let builder = scene.builder().auto_commit(None).on_rebalance(move |it| {
        told.store(it.kind() == RebalanceKind::Assigned, SeqCst);
        async {}
    });
    let mut consumer = scene.join(builder.rebalance_timeout(25 * TICK));
    let starting = scene.client.producer().transactional(&scene.name).start();
    let mut producer = starting.await.unwrap();
    receive(&mut consumer, 1).await;
    let transaction = producer.begin_with(&mut consumer).await.unwrap();

    let second = scene.join(scene.builder().auto_commit(None));
    until(async || second.assignment().len() == 2).await;
    tokio::time::sleep(5 * TICK).await;
    assert!(!is_assigned.load(SeqCst));
    let error = transaction.commit().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PartitionsLost, "{error}");
    soon(settle(&[&consumer, &second])).await;
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_counts_once_even_if_it_is_cancelled_then() {
    let port = Port::claim();
    let address = port.address();
    let broker = Broker::start_with(&[&BRISK_GROUPS[..], &["--advertise", &address]].concat());
    let relay = Relay::start(&port, broker.address()).await;
    for protocol in PROTOCOLS {
        let scene = Scene::new(Client::connect(&address).await.unwrap(), Style::Eager).await;
        let mut copier = Copier::start(scene, protocol).await;
        relay.lose_answer_to_next_change();
        soon(copier.commit(0..3)).await;
        assert!(relay.has_lost_answer());

        let transaction = copier.copy(3..6).await.unwrap();
        relay.lose_answer_to_next_change();
        let asked = async {
            while !relay.has_lost_answer() {
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            biased;
            () = soon(asked) => {}
            ended = transaction.commit() => panic!("it ended unanswered: {ended:?}"),
        }
        soon(copier.commit(6..10)).await;
        soon(copier.expect_copied(10)).await;
    }
}

#[tokio::test]
async fn a_plain_commit_does_not_pass_the_records_of_a_transaction_in_doubt_that_aborted() {
    let port = Port::claim();
    let address = port.address();
    let broker = Broker::start_with(&[&BRISK_GROUPS[..], &["--advertise", &address]].concat());
    let relay = Relay::start(&port, broker.address()).await;
    let scene = Scene::new(Client::connect(&address).await.unwrap(), Style::Eager).await;
    let mut copier = Copier::start(scene, TransactionProtocol::Newest).await;
    soon(copier.commit(0..3)).await;

    let transaction = copier.copy(3..6).await.unwrap();
    relay.lose_changes();
    tokio::select! {
        () = until(async || relay.has_lost_change()) => {}
        ended = transaction.commit() => panic!("it ended unanswered: {ended:?}"),
    }
    let successor = copier.scene.client.producer();
    let starting = successor.transactional(&copier.scene.name).start();
    soon(starting).await.unwrap();

    soon(copier.consumer.commit()).await.unwrap();
    assert_eq!(copier.scene.committed(0).await, Some(3));
    assert_eq!(receive(&mut copier.consumer, 1).await[0].offset(), 3);
}

#[tokio::test]
async fn a_commit_in_a_rebalance_leaves_out_the_records_of_a_transaction_in_doubt() {
    let port = Port::claim();
    let address = port.address();
    let broker = Broker::start_with(&[&BRISK_GROUPS[..], &["--advertise", &address]].concat());
    let relay = Relay::start(&port, broker.address()).await;
    let scene = Scene::new(Client::connect(&address).await.unwrap(), Style::Eager).await;
    let (report, mut commits) = tokio::sync::mpsc::unbounded_channel();
    let consumer = scene.builder().on_rebalance(move |rebalance| {
        let report = report.clone();
        async move {
            if rebalance.kind() == RebalanceKind::Revoked {
                let _ = report.send(rebalance.commit().await);
            }
        }
    });
    let mut copier = Copier::start_with(scene, TransactionProtocol::Newest, consumer).await;
    soon(copier.commit(0..3)).await;

    let transaction = copier.copy(3..6).await.unwrap();
    relay.lose_changes();
    tokio::select! {
        () = until(async || relay.has_lost_change()) => {}
        ended = transaction.commit() => panic!("it ended unanswered: {ended:?}"),
    }
    let successor = copier.scene.client.producer();
    let starting = successor.transactional(&copier.scene.name).start();
    soon(starting).await.unwrap();

    drop(copier.consumer);
    soon(commits.recv()).await.unwrap().unwrap();
    assert_eq!(copier.scene.committed(0).await, Some(3));
}

#[tokio::test]
async fn an_open_transaction_commits_after_its_coordinator_has_died() {
    let mut trio = brisk_trio();
    let client = Client::connect(&trio.bootstrap()).await.unwrap();
    for protocol in PROTOCOLS {
        let scene = Scene::new(client.clone(), Style::Eager).await;
        let mut copier = Copier::start(scene, protocol).await;
        copier.commit(0..3).await;
        let transaction = copier.copy(3..6).await.unwrap();
        let log = client.admin().describe_topic("__transaction_state").await;
        trio[log.unwrap().partitions[0].leader.unwrap()].kill();
        soon(transaction.commit()).await.unwrap();
        soon(copier.commit(6..10)).await;
        soon(copier.expect_copied(10)).await;
        trio.heal();
    }
}

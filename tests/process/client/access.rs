//! Managing users, ACLs and quotas, and being held to them.

use std::time::{Duration, Instant};

use ringwake::client::AclOperation::{Describe, Read, Write};
use ringwake::client::ResourceType::{Group, Topic, TransactionalId};
use ringwake::client::{
    Acl, AclFilter, Admin, Error, ErrorKind, PatternFilter, QuotaEntity, QuotaKind, QuotaName,
    Remedy, Sasl, ScramMechanism,
};

use super::logins::as_superuser;
use super::mock::Mock;
use super::scene::BRISK_GROUPS;
use super::*;

const ANN: &str = "User:ann";

/// A broker with [`TOPIC`], its superuser, and a client of a user who may do nothing yet.
async fn locked_broker() -> (Broker, Admin, Client) {
    let broker = Broker::stopped(&BRISK_GROUPS).with_sasl().started();
    let admin = as_superuser(broker.address()).connect().await;
    let admin = admin.unwrap().admin();
    let topic = NewTopic::new(TOPIC).partitions(1);
    admin.create_topic(topic).await.unwrap();
    admin.set_password("ann", "secret").await.unwrap();
    let ann = Client::builder(broker.address()).sasl(Sasl::scram_sha_512("ann", "secret"));
    let ann = ann.connect().await.unwrap();
    (broker, admin, ann)
}

#[track_caller]
fn expect_denial(error: Error, subject: &str) {
    let denied = (ErrorKind::NotAuthorized, Remedy::GiveUp);
    assert_eq!((error.kind(), error.remedy()), denied, "{error}");
    assert!(error.to_string().contains(subject), "{error}");
}

#[tokio::test]
async fn users_are_created_described_and_deleted() {
    use ScramMechanism::{Sha256, Sha512};
    let (broker, admin, ann) = locked_broker().await;
    expect_denial(ann.admin().list_users().await.unwrap_err(), "CLUSTER");
    (admin.set_credential("ann", "other", Sha256, 5000).await).unwrap();
    let users = admin.list_users().await.unwrap();
    assert!(users.iter().map(|it| &it.name).eq(["ann", "root"]));
    assert_eq!(users[0].credentials, [(Sha256, 5000), (Sha512, 4096)]);
    let login = Client::builder(broker.address()).sasl(Sasl::scram_sha_256("ann", "other"));
    login.clone().connect().await.unwrap();

    let weak = admin.set_credential("ann", "other", Sha256, 1).await;
    assert_eq!(weak.unwrap_err().kind(), ErrorKind::InvalidArgument);
    admin.delete_user("ann").await.unwrap();
    let again = admin.delete_user("ann").await;
    assert_eq!(again.unwrap_err().kind(), ErrorKind::UnknownUser);
    let refused = login.connect().await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Authentication);
}

#[tokio::test]
async fn acls_are_created_picked_by_filters_and_deleted() {
    let (_broker, admin, _) = locked_broker().await;
    let acls = [
        Acl::deny(ANN, Write, Topic, TOPIC).at_host("127.0.0.2"),
        Acl::allow(ANN, Read, Topic, "ord").prefixed(),
        Acl::allow("User:*", Read, Group, "*"),
    ];
    admin.create_acls(acls.clone()).await.unwrap();
    let all = AclFilter::default();
    assert_eq!(admin.list_acls(&all).await.unwrap(), acls);
    let on_topic = AclFilter::default()
        .with_resource_type(Topic)
        .with_pattern(PatternFilter::Match)
        .with_name(TOPIC);
    assert_eq!(admin.list_acls(&on_topic).await.unwrap(), acls[..2]);
    let exact = (AclFilter::default()
        .with_resource_type(Group)
        .with_name("*"))
    .with_pattern(PatternFilter::Literal)
    .with_principal("User:*")
    .with_host("*")
    .with_operation(Read)
    .with_permission(acls[2].permission);
    assert_eq!(exact, acls[2].clone().into());
    let deleted = admin.delete_acls(&acls[0].clone().into()).await;
    assert_eq!(deleted.unwrap(), acls[..1]);
    assert_eq!(admin.list_acls(&all).await.unwrap(), acls[1..]);

    let bad = admin.create_acls([Acl::allow("ann", Read, Topic, TOPIC)]);
    let error = bad.await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
}

#[tokio::test]
async fn quotas_are_set_listed_and_removed_where_acls_are_off() {
    use QuotaKind::{ConsumerByteRate, RequestPercentage};
    let broker = Broker::start();
    let admin = broker.client().await.admin();
    let error = admin.list_acls(&AclFilter::default()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");

    let tool = QuotaEntity::for_client_id("tool");
    let ann = QuotaEntity::for_user("ann").with_client_id(QuotaName::Default);
    admin.set_quota(&ann, ConsumerByteRate, 1e6).await.unwrap();
    (admin.set_quota(&tool, RequestPercentage, 12.5).await).unwrap();
    let list = async || {
        let quotas = admin.list_quotas().await.unwrap().into_iter();
        Vec::from_iter(quotas.map(|it| (it.entity, it.kind, it.value)))
    };
    let expected = [
        (tool.clone(), RequestPercentage, 12.5),
        (ann.clone(), ConsumerByteRate, 1e6),
    ];
    assert_eq!(list().await, expected);
    admin.remove_quota(&tool, RequestPercentage).await.unwrap();
    assert_eq!(list().await, expected[1..]);
    let endless = admin.set_quota(&ann, ConsumerByteRate, f64::NAN).await;
    assert_eq!(endless.unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[tokio::test]
async fn a_producer_fails_at_once_while_it_is_denied_and_goes_on_when_it_is_allowed() {
    let (_broker, admin, ann) = locked_broker().await;
    let producer = ann.producer().build().unwrap();
    let sent = producer.send(Record::new(TOPIC).value("0")).await;
    expect_denial(sent.unwrap_err(), TOPIC);

    let grant = Acl::allow(ANN, Write, Topic, TOPIC);
    for round in 0..2 {
        admin.create_acls([grant.clone()]).await.unwrap();
        let deliveries = send_numbers(&producer, 0..1).await;
        assert_eq!(offsets_of(deliveries).await, [round]);
        admin.delete_acls(&grant.clone().into()).await.unwrap();
        // The leader refuses the first. By the last, the metadata hides the leader.
        for _ in 0..3 {
            let delivery = send_numbers(&producer, 0..1).await.remove(0);
            let error = soon(delivery).await.unwrap_err();
            assert!(!error.may_have_been_written(), "{error}");
            expect_denial(error, TOPIC);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

#[tokio::test]
async fn a_consumer_hears_of_a_denied_group_a_hidden_topic_and_a_revocation() {
    let (broker, admin, ann) = locked_broker().await;
    let root = as_superuser(broker.address()).connect().await.unwrap();
    write_numbers(&root, 0..2).await;
    let read = Acl::allow(ANN, Read, Topic, TOPIC);
    let describe = Acl::allow(ANN, Describe, Topic, TOPIC);
    admin.create_acls([read.clone(), describe]).await.unwrap();
    let mut consumer = ann
        .consumer()
        .group("billing")
        .auto_commit(None)
        .build()
        .unwrap();
    consumer.subscribe([TOPIC]).unwrap();
    expect_denial(soon(consumer.recv()).await.unwrap_err(), "GROUP_AUTH");

    let join = Acl::allow(ANN, Read, Group, "billing");
    admin.create_acls([join]).await.unwrap();
    consumer.subscribe([TOPIC, "hidden"]).unwrap();
    let hidden = async || soon(consumer.recv()).await.unwrap_err().topic() == Some("hidden");
    until(hidden).await;
    expect_numbers(&mut consumer, 0..2).await;

    admin.delete_acls(&read.clone().into()).await.unwrap();
    expect_denial(soon(consumer.recv()).await.unwrap_err(), TOPIC);
    expect_denial(consumer.commit().await.unwrap_err(), TOPIC);
    write_numbers(&root, 2..3).await;
    admin.create_acls([read]).await.unwrap();
    expect_numbers(&mut consumer, 2..3).await;
}

#[tokio::test]
async fn a_transaction_needs_its_id_and_its_topics_and_the_producer_outlives_a_denial() {
    let (_broker, admin, ann) = locked_broker().await;
    let start = || soon(ann.producer().transactional("teller").start());
    expect_denial(start().await.unwrap_err(), "teller");

    let acls = [
        Acl::allow(ANN, Write, TransactionalId, "teller"),
        Acl::allow(ANN, Describe, Topic, TOPIC),
    ];
    admin.create_acls(acls).await.unwrap();
    let mut producer = start().await.unwrap();
    let mut transact = async || {
        let transaction = producer.begin().await?;
        transaction.send(Record::new(TOPIC).value("1")).await?;
        transaction.commit().await
    };
    expect_denial(soon(transact()).await.unwrap_err(), TOPIC);
    let write = Acl::allow(ANN, Write, Topic, TOPIC);
    admin.create_acls([write]).await.unwrap();
    soon(transact()).await.unwrap();
}

#[tokio::test]
async fn a_throttled_producer_sends_nothing_until_its_time_is_up() {
    let mock = Mock::start().await;
    let producer = mock.client().await.producer().build().unwrap();
    mock.script().produce_throttle_ms = 300;
    let started = Instant::now();
    for number in 0..2 {
        offsets_of(send_numbers(&producer, number..number + 1).await).await;
    }
    assert!(started.elapsed() >= Duration::from_millis(300));
}

#[tokio::test]
async fn a_record_that_times_out_behind_a_quota_says_so_and_was_never_sent() {
    let mock = Mock::start().await;
    mock.script().produce_throttle_ms = i32::MAX;
    let builder = mock.client().await.producer();
    let producer = builder.delivery_timeout(Duration::from_millis(200));
    let producer = producer.build().unwrap();
    until(async || {
        let outcome = send_numbers(&producer, 0..1).await.remove(0).await;
        outcome.is_err_and(|it| it.to_string().contains("quota") && !it.may_have_been_written())
    })
    .await;
}

//! The admin calls.

use ringwake::client::{ConfigChange, ConfigResource, ConfigSource, ErrorKind};

use super::*;

#[tokio::test]
async fn a_topic_is_created_grown_described_and_deleted() {
    let (broker, client) = broker_with_topic(2).await;
    let admin = client.admin();
    // In a task, which shows that the calls' futures are `Send`.
    let story = tokio::spawn(async move {
        let again = admin.create_topic(NewTopic::new(TOPIC)).await;
        assert_eq!(again.unwrap_err().kind(), ErrorKind::TopicExists);
        let too_wide = admin
            .create_topic(NewTopic::new("wide").replication_factor(2))
            .await;
        assert_eq!(too_wide.unwrap_err().kind(), ErrorKind::InvalidArgument);

        admin.grow_topic(TOPIC, 3).await.unwrap();
        assert_eq!(
            admin.grow_topic(TOPIC, 1).await.unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );
        let topic = admin.describe_topic(TOPIC).await.unwrap();
        let last = &topic.partitions[2];
        assert_eq!((last.partition, last.leader), (2, Some(1)));
        assert_eq!([&last.replicas[..], &last.in_sync_replicas[..]], [[1], [1]]);
        assert!(topic.id.is_some() && !topic.is_internal);
        assert_eq!(admin.list_topics().await.unwrap(), [topic]);

        admin.delete_topic(TOPIC).await.unwrap();
        assert_eq!(
            admin.delete_topic(TOPIC).await.unwrap_err().kind(),
            ErrorKind::UnknownTopic
        );
        assert_eq!(
            admin.describe_topic(TOPIC).await.unwrap_err().kind(),
            ErrorKind::UnknownTopic
        );
        assert_eq!(admin.list_topics().await.unwrap(), []);
        let quorum = admin.describe_quorum().await.unwrap();
        assert_eq!((quorum.leader, quorum.voters), (1, vec![1]));
        admin.describe_cluster().await.unwrap()
    });
    let cluster = story.await.unwrap();
    let node = &cluster.brokers[0];
    assert_eq!(
        (node.id, format!("{}:{}", node.host, node.port)),
        (1, broker.address())
    );
    assert!(cluster.id.is_some() && cluster.controller == Some(1));
}

#[tokio::test]
async fn settings_are_changed_and_reset_and_show_their_source() {
    let (_broker, client) = broker_with_topic(1).await;
    let admin = client.admin();
    let read = async |resource, name: &str| {
        let entries = admin.describe_configs(resource).await.unwrap();
        let entry = entries
            .into_iter()
            .find(|entry| entry.name == name)
            .unwrap();
        (entry.value.unwrap(), entry.source)
    };
    let (topic, name) = (ConfigResource::Topic(TOPIC), "max.message.bytes");
    assert_eq!(read(topic, name).await.1, ConfigSource::Default);

    admin
        .alter_configs(topic, [ConfigChange::set(name, "5000")])
        .await
        .unwrap();
    let everywhere = ConfigChange::set("message.max.bytes", "6000");
    admin
        .alter_configs(ConfigResource::Cluster, [everywhere])
        .await
        .unwrap();
    assert_eq!(
        read(topic, name).await,
        ("5000".into(), ConfigSource::Topic)
    );

    admin
        .alter_configs(topic, [ConfigChange::reset(name)])
        .await
        .unwrap();
    assert_eq!(
        read(topic, name).await,
        ("6000".into(), ConfigSource::Cluster)
    );
    assert_eq!(
        read(ConfigResource::Broker(1), "message.max.bytes").await.0,
        "6000"
    );

    let typo = ConfigChange::set("max.mesage.bytes", "1");
    let error = admin.alter_configs(topic, [typo]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert!(error.to_string().contains(name), "{error}");
}

#[tokio::test]
async fn offsets_are_listed_and_records_deleted_in_the_order_asked() {
    let (_broker, client) = broker_with_topic(2).await;
    let producer = client.producer().build().unwrap();
    for time in [100, 300, 200] {
        producer
            .send(Record::new(TOPIC).partition(0).timestamp(time))
            .await
            .unwrap();
    }
    producer.close().await.unwrap();
    let admin = client.admin();
    let list = async |query| {
        let listed = admin.list_offsets(TOPIC, [1, 0], query).await.unwrap();
        listed
            .iter()
            .map(|listed| listed.offset)
            .collect::<Vec<_>>()
    };
    assert_eq!(list(OffsetQuery::Latest).await, [Some(0), Some(3)]);
    assert_eq!(list(OffsetQuery::Timestamp(150)).await, [None, Some(1)]);
    assert_eq!(list(OffsetQuery::MaxTimestamp).await, [None, Some(1)]);

    assert_eq!(
        admin.delete_records(TOPIC, [(1, 0), (0, 2)]).await.unwrap(),
        [0, 2]
    );
    assert_eq!(list(OffsetQuery::Earliest).await, [Some(0), Some(2)]);
    for (offset, kind) in [
        (9, ErrorKind::OffsetOutOfRange),
        (-1, ErrorKind::InvalidArgument),
    ] {
        assert_eq!(
            admin
                .delete_records(TOPIC, [(0, offset)])
                .await
                .unwrap_err()
                .kind(),
            kind
        );
    }
}

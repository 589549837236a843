//! Clients that have some of the rights that a request touches.

use ringwake::internals::protocol::messages::{
    add_partitions_to_txn::*, consumer_group_describe::ConsumerGroupDescribeRequest,
    consumer_group_heartbeat::ConsumerGroupHeartbeatRequest, delete_topics::DeleteTopicState,
    describe_cluster::DescribeClusterRequest,
    describe_topic_partitions::DescribeTopicPartitionsRequest,
    describe_transactions::DescribeTransactionsRequest, offset_fetch::OffsetFetchRequest,
};

use super::*;
use crate::harness::Port;

const HIDDEN: &str = "topic-hidden";

fn codes(response: MetadataResponse) -> Vec<ErrorCode> {
    response.topics.iter().map(|it| it.error_code).collect()
}

#[test]
fn a_hidden_topic_is_in_no_list_and_its_id_does_not_give_its_name() {
    let mut scene = Scene::new(&[]);
    let topic_id = create_topic(&mut scene.root, HIDDEN);
    scene.grant(&[(Read, Topic, TOPIC)]);
    let all = MetadataRequest {
        topics: None,
        include_topic_authorized_operations: true,
        include_cluster_authorized_operations: true,
        ..Default::default()
    };
    let listed = scene.alice.ask(10, &all);
    assert_eq!(
        (listed.topics.len(), listed.cluster_authorized_operations),
        (1, 0)
    );
    let operations = listed.topics[0].topic_authorized_operations;
    assert_eq!(operations, 1 << Read.code() | 1 << Describe.code());
    let page = scene
        .alice
        .ask(0, &DescribeTopicPartitionsRequest::default());
    assert_eq!((page.topics.len(), page.next_cursor), (1, None));

    let mut both = look_up(&[HIDDEN]);
    let by_id = MetadataRequestTopic {
        topic_id,
        name: None,
    };
    both.topics.as_mut().unwrap().push(by_id);
    let found = scene.alice.ask(12, &both).topics.into_iter();
    let found: Vec<_> = found
        .map(|it| (it.error_code, it.name, it.topic_id))
        .collect();
    assert_eq!(
        found,
        [
            (DENIED, Some(HIDDEN.into()), TopicId::NONE),
            (DENIED, None, topic_id)
        ]
    );

    let deletion = DeleteTopicsRequest {
        topics: vec![DeleteTopicState {
            name: None,
            topic_id,
        }],
        ..Default::default()
    };
    let refused = scene.alice.ask(6, &deletion).responses.remove(0);
    assert_eq!(refused.error_code, DENIED);
    assert!(!format!("{refused:?}").contains(HIDDEN));
}

#[test]
fn creating_a_topic_in_either_way_takes_create_on_it_or_on_the_cluster() {
    let mut scene = Scene::new(&[]);
    let on_cluster = (Create, Cluster, "kafka-cluster");
    scene.grant(&[(Describe, Topic, "*"), (Create, Topic, "a")]);
    assert_eq!(
        codes(scene.alice.ask(12, &look_up(&["a", "b"]))),
        [OK, DENIED]
    );
    scene.grant(&[(Describe, Topic, "b"), on_cluster]);
    assert_eq!(
        codes(scene.alice.ask(12, &look_up(&["b", "c"]))),
        [OK, DENIED]
    );

    let created = scene.alice.ask(7, &topic_creation("c")).topics.remove(0);
    assert_eq!(
        (created.error_code, created.topic_config_error_code),
        (OK, DENIED)
    );
    assert_eq!(created.configs, None);
}

#[test]
fn offsets_are_committed_and_listed_only_for_topics_that_are_allowed() {
    let mut scene = Scene::new(&[]);
    scene.start_coordinators();
    create_topic(&mut scene.root, "mine");
    create_topic(&mut scene.root, HIDDEN);
    scene.grant(&[(Read, Group, GROUP), (Read, Topic, "mine")]);
    let committed = scene.alice.ask(8, &commit(&[HIDDEN, "mine"])).topics;
    let outcomes = committed
        .iter()
        .map(|it| (&*it.name, it.partitions[0].error_code));
    assert_eq!(
        outcomes.collect::<Vec<_>>(),
        [("mine", OK), (HIDDEN, DENIED)]
    );

    let all = OffsetFetchRequest {
        group_id: GROUP.into(),
        topics: None,
        ..Default::default()
    };
    let names = |socket: &mut Socket| -> Vec<_> {
        socket
            .ask(7, &all)
            .topics
            .into_iter()
            .map(|it| it.name)
            .collect()
    };
    assert_eq!(names(&mut scene.alice), ["mine"]);
    assert_eq!(names(&mut scene.root), ["mine", TOPIC]);
}

#[test]
fn an_idempotent_producer_needs_some_topic_to_write_to_or_idempotent_write() {
    let mut scene = Scene::new(&[]);
    for (right, expected) in [
        ((Read, Topic, "*"), ErrorCode::CLUSTER_AUTHORIZATION_FAILED),
        ((Write, Topic, "any"), OK),
        ((IdempotentWrite, Cluster, "kafka-cluster"), OK),
    ] {
        scene.grant(&[right]);
        let response = scene.alice.ask(4, &InitProducerIdRequest::default());
        assert_eq!(response.error_code, expected, "{right:?}");
    }
}

#[test]
fn an_open_transaction_is_closed_to_those_without_rights_on_its_id() {
    let mut scene = Scene::new(&[]);
    let producer = scene.start_coordinators();
    let (producer_id, producer_epoch) = (producer.producer_id, producer.producer_epoch);
    let write = |socket: &mut Socket, id: Option<&'static str>, sequence| {
        let mut builder = BatchBuilder::new();
        builder.append(0, None, None, []);
        let mut batch = builder.finish(Compression::None);
        batch.set_producer(producer_id, producer_epoch, sequence);
        batch.set_transactional();
        let mut request = produce_request(0, batch.to_bytes());
        request.transactional_id = id.map(Str::from);
        socket.ask(BY_NAME, &request).responses[0].partition_responses[0].error_code
    };
    assert_eq!(write(&mut scene.root, Some(TRANSACTIONAL_ID), 0), OK);
    scene.grant(&[(Write, Topic, TOPIC)]);
    for id in [Some(TRANSACTIONAL_ID), None] {
        let code = write(&mut scene.alice, id, 1);
        assert_eq!(code, ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
    }

    scene.grant(&[
        (Write, TransactionalId, TRANSACTIONAL_ID),
        (Write, Topic, "mine"),
    ]);
    let topics = ["mine", TOPIC].map(|name| AddPartitionsToTxnTopic {
        name: name.into(),
        partitions: vec![0],
    });
    let adding = AddPartitionsToTxnRequest {
        transactional_id: TRANSACTIONAL_ID.into(),
        producer_id,
        producer_epoch,
        topics: topics.into(),
    };
    let added = scene.alice.ask(3, &adding).results_by_topic;
    let added = added
        .iter()
        .map(|it| it.results_by_partition[0].partition_error_code);
    assert_eq!(
        added.collect::<Vec<_>>(),
        [ErrorCode::OPERATION_NOT_ATTEMPTED, DENIED]
    );
    let describing = DescribeTransactionsRequest {
        transactional_ids: vec![TRANSACTIONAL_ID.into()],
    };
    for (socket, count) in [(&mut scene.root, 1), (&mut scene.alice, 0)] {
        assert_eq!(
            socket.ask(0, &describing).transaction_states[0]
                .topics
                .len(),
            count
        );
    }
}

#[test]
fn a_regular_expression_gets_no_hidden_topic_and_a_group_that_reads_one_is_not_described() {
    let mut scene = Scene::new(&[]);
    scene.start_coordinators();
    create_topic(&mut scene.root, HIDDEN);
    scene.grant(&[(Read, Group, "*"), (Read, Topic, TOPIC)]);
    let join = |socket: &mut Socket, group: &'static str| -> Vec<_> {
        let beat = ConsumerGroupHeartbeatRequest {
            group_id: group.into(),
            member_id: "member".into(),
            rebalance_timeout_ms: 60_000,
            subscribed_topic_regex: Some("topic.*".into()),
            topic_partitions: Some(Vec::new()),
            ..Default::default()
        };
        let assigned = socket.ask(1, &beat).assignment.unwrap().topic_partitions;
        assigned.iter().map(|it| it.topic_id).collect()
    };
    assert_eq!(join(&mut scene.alice, "hers"), [scene.topic_id]);
    assert_eq!(join(&mut scene.root, "his").len(), 2);
    let request = ConsumerGroupDescribeRequest {
        group_ids: vec!["hers".into(), "his".into()],
        include_authorized_operations: true,
    };
    let groups = scene.alice.ask(1, &request).groups;
    assert_eq!(
        groups[0].authorized_operations,
        1 << Read.code() | 1 << Describe.code()
    );
    assert_eq!((groups[1].error_code, groups[1].members.len()), (DENIED, 0));
}

#[test]
fn a_listener_without_logins_is_under_the_acls_and_gives_out_its_own_address() {
    let port = Port::claim();
    let listener = format!(
        "open=PLAINTEXT://{},advertise=localhost:{}",
        port.address(),
        port.number
    );
    let mut scene = Scene::new(&["--listener", &listener]);
    scene.start_coordinators();
    let mut anonymous = Socket(frames::connect(&port.address()).unwrap());
    assert_eq!(anonymous.produce(0, batch(&[0], 10)), DENIED);
    scene.create_acls(vec![AclCreation {
        principal: "User:ANONYMOUS".into(),
        ..creation((Describe, Group, GROUP))
    }]);

    let finding = FindCoordinatorRequest {
        key: GROUP.into(),
        ..Default::default()
    };
    let own = format!("localhost:{}", port.number);
    for (socket, expected) in [
        (&mut anonymous, own),
        (&mut scene.root, scene.broker.address()),
    ] {
        let listed = socket.ask(12, &look_up(&[])).brokers.remove(0);
        let described = socket
            .ask(2, &DescribeClusterRequest::default())
            .brokers
            .remove(0);
        let found = socket.ask(3, &finding);
        for (host, port) in [
            (listed.host, listed.port),
            (described.host, described.port),
            (found.host, found.port),
        ] {
            assert_eq!(format!("{host}:{port}"), expected);
        }
    }
}

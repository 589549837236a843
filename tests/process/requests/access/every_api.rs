//! Walks the table of served APIs. A new one does not compile until [`probe`] says what guards it.

use std::fmt::Debug;
use std::io::{ErrorKind, Read as _, Write as _};

use ringwake::internals::protocol::ApiKey;
use ringwake::internals::protocol::messages as m;

use super::*;

const DENIAL: &str = "_AUTHORIZATION_FAILED";

enum Guard {
    /// It is part of logging in.
    BeforeLogin,
    /// It tells anyone who has logged in where the nodes are, as Metadata does.
    Login,
    /// It is refused unless the client has each of these.
    Rights(Vec<Right>),
    /// It leaves out the name of this right's resource, unless the client has the right.
    Listing(Right),
}

type Ask = dyn Fn(&mut Socket, i16) -> String;

/// A sound request, and what it takes to have it served.
struct Probe {
    guard: Guard,
    encode: Box<dyn Fn(i16) -> Bytes>,
    /// Gives the reply as text, in which error codes have their names.
    ask: Box<Ask>,
}

impl Guard {
    fn on<R: Request<Response: Debug> + Clone + 'static>(self, request: R) -> Probe {
        let copy = request.clone();
        Probe {
            guard: self,
            encode: Box::new(move |version| encode_request(0, version, "test", &copy).to_bytes()),
            ask: Box::new(move |socket, version| format!("{:?}", socket.ask(version, &request))),
        }
    }
}

/// A structure with these fields, each converted, and defaults for the rest.
macro_rules! with {
    ($($path:ident)::+ { $($field:ident: $value:expr),* }) => {{
        let mut structure = $($path)::+::default();
        $(structure.$field = $value.into();)*
        structure
    }};
}

#[rustfmt::skip]
fn probe(key: ApiKey, topic_id: TopicId) -> Probe {
    let topic = |operation| (operation, Topic, TOPIC);
    let group = |operation| (operation, Group, GROUP);
    let transactor = |operation| (operation, TransactionalId, TRANSACTIONAL_ID);
    let cluster = |operation| (operation, Cluster, "kafka-cluster");
    let needs = |rights: &[Right]| Guard::Rights(rights.to_vec());
    let groups = || vec![Str::from(GROUP)];
    match key {
        ApiKey::ApiVersions => Guard::BeforeLogin.on(m::api_versions::ApiVersionsRequest::default()),
        ApiKey::SaslHandshake => Guard::BeforeLogin.on(SaslHandshakeRequest::default()),
        ApiKey::SaslAuthenticate => Guard::BeforeLogin.on(SaslAuthenticateRequest::default()),
        ApiKey::DescribeCluster => Guard::Login.on(m::describe_cluster::DescribeClusterRequest::default()),

        ApiKey::Produce => {
            let mut request = produce_request(0, batch(&[0], 10));
            request.topic_data[0].topic_id = topic_id;
            needs(&[topic(Write)]).on(request)
        }
        ApiKey::Fetch => {
            let mut request = fetch_request(&[0]);
            request.topics[0].topic_id = topic_id;
            needs(&[topic(Read)]).on(request)
        }
        ApiKey::ListOffsets => {
            use m::list_offsets::*;
            let asked = with!(ListOffsetsTopic { name: TOPIC, partitions: [Default::default()] });
            needs(&[topic(Describe)]).on(with!(ListOffsetsRequest { topics: [asked] }))
        }
        ApiKey::OffsetForLeaderEpoch => {
            use m::offset_for_leader_epoch::*;
            let asked = with!(OffsetForLeaderTopic { topic: TOPIC, partitions: [Default::default()] });
            needs(&[topic(Describe)]).on(with!(OffsetForLeaderEpochRequest { topics: [asked] }))
        }
        ApiKey::DeleteRecords => {
            let asked = with!(DeleteRecordsTopic { name: TOPIC, partitions: [Default::default()] });
            needs(&[topic(Delete)]).on(with!(DeleteRecordsRequest { topics: [asked] }))
        }
        ApiKey::DescribeProducers => {
            use m::describe_producers::*;
            let asked = with!(TopicRequest { name: TOPIC, partition_indexes: [0] });
            needs(&[topic(Read)]).on(with!(DescribeProducersRequest { topics: [asked] }))
        }

        ApiKey::Metadata => needs(&[topic(Describe)]).on(look_up(&[TOPIC])),
        ApiKey::DescribeTopicPartitions => {
            use m::describe_topic_partitions::*;
            let asked = with!(TopicRequest { name: TOPIC });
            needs(&[topic(Describe)]).on(with!(DescribeTopicPartitionsRequest { topics: [asked] }))
        }
        ApiKey::CreateTopics => needs(&[(Create, Topic, "new")]).on(with!(CreateTopicsRequest {
            topics: [with!(CreatableTopic { name: "new" })]
        })),
        ApiKey::DeleteTopics => needs(&[(Delete, Topic, "old")]).on(with!(DeleteTopicsRequest {
            topic_names: ["old".into()],
            topics: [with!(m::delete_topics::DeleteTopicState { name: Str::from("old") })]
        })),
        ApiKey::CreatePartitions => {
            use m::create_partitions::*;
            let asked = with!(CreatePartitionsTopic { name: TOPIC, count: 2 });
            needs(&[topic(Alter)]).on(with!(CreatePartitionsRequest { topics: [asked] }))
        }
        ApiKey::DescribeConfigs => {
            use m::describe_configs::*;
            let resources = [(2i8, TOPIC), (4, "")]
                .map(|(kind, name)| with!(DescribeConfigsResource { resource_type: kind, resource_name: name }));
            needs(&[topic(DescribeConfigs), cluster(DescribeConfigs)])
                .on(with!(DescribeConfigsRequest { resources: resources }))
        }
        ApiKey::AlterConfigs => {
            use m::alter_configs::*;
            let resources = [(2i8, TOPIC), (4, "")]
                .map(|(kind, name)| with!(AlterConfigsResource { resource_type: kind, resource_name: name }));
            needs(&[topic(AlterConfigs), cluster(AlterConfigs)])
                .on(with!(AlterConfigsRequest { resources: resources }))
        }
        ApiKey::IncrementalAlterConfigs => {
            use m::incremental_alter_configs::*;
            let resources = [(2i8, TOPIC), (4, "")]
                .map(|(kind, name)| with!(AlterConfigsResource { resource_type: kind, resource_name: name }));
            needs(&[topic(AlterConfigs), cluster(AlterConfigs)])
                .on(with!(IncrementalAlterConfigsRequest { resources: resources }))
        }
        ApiKey::ElectLeaders => {
            use m::elect_leaders::*;
            let asked = with!(TopicPartitions { topic: TOPIC, partitions: [0] });
            needs(&[cluster(Alter)]).on(with!(ElectLeadersRequest { topic_partitions: vec![asked] }))
        }
        ApiKey::DescribeQuorum => needs(&[cluster(Describe)]).on(m::describe_quorum::DescribeQuorumRequest::default()),
        ApiKey::AlterPartitionReassignments => needs(&[cluster(Alter)])
            .on(m::alter_partition_reassignments::AlterPartitionReassignmentsRequest::default()),
        ApiKey::ListPartitionReassignments => needs(&[cluster(Describe)])
            .on(m::list_partition_reassignments::ListPartitionReassignmentsRequest::default()),
        ApiKey::DescribeLogDirs => needs(&[cluster(Describe)]).on(m::describe_log_dirs::DescribeLogDirsRequest::default()),
        ApiKey::DescribeClusterStatus => needs(&[cluster(Describe)])
            .on(m::describe_cluster_status::DescribeClusterStatusRequest::default()),
        ApiKey::DescribeBalancePlan => needs(&[cluster(Describe)]).on(m::describe_balance_plan::DescribeBalancePlanRequest::default()),
        ApiKey::AlterNodeDuty => needs(&[cluster(Alter)]).on(m::alter_node_duty::AlterNodeDutyRequest::default()),
        ApiKey::AlterReplicationFactor => needs(&[cluster(Alter)])
            .on(with!(m::alter_replication_factor::AlterReplicationFactorRequest { topic: TOPIC, replication_factor: 1i16 })),
        ApiKey::UnpinTopic => needs(&[cluster(Alter)]).on(with!(m::unpin_topic::UnpinTopicRequest { topic: TOPIC })),

        ApiKey::FindCoordinator => needs(&[group(Describe)]).on(with!(FindCoordinatorRequest { key: GROUP, coordinator_keys: groups() })),
        ApiKey::JoinGroup => needs(&[group(Read)]).on(with!(m::join_group::JoinGroupRequest { group_id: GROUP })),
        ApiKey::SyncGroup => needs(&[group(Read)]).on(with!(m::sync_group::SyncGroupRequest { group_id: GROUP })),
        ApiKey::Heartbeat => needs(&[group(Read)]).on(with!(m::heartbeat::HeartbeatRequest { group_id: GROUP })),
        ApiKey::LeaveGroup => needs(&[group(Read)]).on(with!(m::leave_group::LeaveGroupRequest { group_id: GROUP })),
        ApiKey::ConsumerGroupHeartbeat => needs(&[group(Read), topic(Describe)]).on(with!(
            m::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest {
                group_id: GROUP, subscribed_topic_names: vec![Str::from(TOPIC)]
            }
        )),
        ApiKey::DescribeGroups => needs(&[group(Describe)]).on(with!(m::describe_groups::DescribeGroupsRequest { groups: groups() })),
        ApiKey::ConsumerGroupDescribe => needs(&[group(Describe)])
            .on(with!(m::consumer_group_describe::ConsumerGroupDescribeRequest { group_ids: groups() })),
        ApiKey::ListGroups => Guard::Listing(group(Describe)).on(m::list_groups::ListGroupsRequest::default()),
        ApiKey::DeleteGroups => needs(&[group(Delete)]).on(with!(m::delete_groups::DeleteGroupsRequest { groups_names: groups() })),
        ApiKey::OffsetCommit => needs(&[group(Read), topic(Read)]).on(commit(&[TOPIC])),
        ApiKey::OffsetFetch => {
            use m::offset_fetch::*;
            let topics = vec![with!(OffsetFetchRequestTopic { name: TOPIC, partition_indexes: [0] })];
            let asked = with!(OffsetFetchRequestGroup { group_id: GROUP, topics: topics.clone() });
            needs(&[group(Describe), topic(Describe)])
                .on(with!(OffsetFetchRequest { group_id: GROUP, topics: topics, groups: [asked] }))
        }
        ApiKey::OffsetDelete => {
            use m::offset_delete::*;
            let asked = with!(OffsetDeleteRequestTopic { name: TOPIC, partitions: [Default::default()] });
            needs(&[group(Delete), topic(Read)]).on(with!(OffsetDeleteRequest { group_id: GROUP, topics: [asked] }))
        }

        ApiKey::InitProducerId => needs(&[transactor(Write)]).on(init_transactions()),
        ApiKey::AddPartitionsToTxn => {
            use m::add_partitions_to_txn::*;
            let asked = with!(AddPartitionsToTxnTopic { name: TOPIC, partitions: [0] });
            needs(&[transactor(Write), topic(Write)])
                .on(with!(AddPartitionsToTxnRequest { transactional_id: TRANSACTIONAL_ID, topics: [asked] }))
        }
        ApiKey::AddOffsetsToTxn => needs(&[transactor(Write), group(Read)])
            .on(with!(m::add_offsets_to_txn::AddOffsetsToTxnRequest { transactional_id: TRANSACTIONAL_ID, group_id: GROUP })),
        ApiKey::TxnOffsetCommit => {
            use m::txn_offset_commit::*;
            let asked = with!(TxnOffsetCommitRequestTopic { name: TOPIC, partitions: [Default::default()] });
            needs(&[transactor(Write), group(Read), topic(Read)])
                .on(with!(TxnOffsetCommitRequest { transactional_id: TRANSACTIONAL_ID, group_id: GROUP, topics: [asked] }))
        }
        ApiKey::EndTxn => needs(&[transactor(Write)]).on(with!(m::end_txn::EndTxnRequest { transactional_id: TRANSACTIONAL_ID })),
        ApiKey::DescribeTransactions => needs(&[transactor(Describe)])
            .on(with!(m::describe_transactions::DescribeTransactionsRequest { transactional_ids: [TRANSACTIONAL_ID.into()] })),
        ApiKey::ListTransactions => Guard::Listing(transactor(Describe)).on(m::list_transactions::ListTransactionsRequest::default()),

        ApiKey::DescribeAcls => needs(&[cluster(Describe)]).on(m::describe_acls::DescribeAclsRequest::default()),
        ApiKey::CreateAcls => needs(&[cluster(Alter)]).on(with!(CreateAclsRequest { creations: [creation(topic(Read))] })),
        ApiKey::DeleteAcls => needs(&[cluster(Alter)]).on(deletion("User:bob")),
        ApiKey::DescribeUserScramCredentials => needs(&[cluster(Describe)])
            .on(m::describe_user_scram_credentials::DescribeUserScramCredentialsRequest::default()),
        ApiKey::AlterUserScramCredentials => needs(&[cluster(Alter)]).on(upsertion("bob")),
        ApiKey::DescribeClientQuotas => needs(&[cluster(DescribeConfigs)])
            .on(m::describe_client_quotas::DescribeClientQuotasRequest::default()),
        ApiKey::AlterClientQuotas => needs(&[cluster(AlterConfigs)])
            .on(with!(m::alter_client_quotas::AlterClientQuotasRequest { entries: [Default::default()] })),
    }
}

fn probes(topic_id: TopicId) -> impl Iterator<Item = (ApiKey, Probe)> {
    (ApiKey::ALL.iter()).map(move |&key| (key, probe(key, topic_id)))
}

#[test]
fn no_api_answers_a_client_that_has_not_logged_in() {
    let mut scene = Scene::new(&["--set", "allow.everyone.if.no.acl.found=true"]);
    for (key, probe) in probes(scene.topic_id) {
        if matches!(probe.guard, Guard::BeforeLogin) {
            continue;
        }
        for version in key.versions() {
            let mut stranger = Socket::to(&scene.broker).0;
            stranger.write_all(&(probe.encode)(version)).unwrap();
            let read = stranger.read(&mut [0]).map_err(|error| error.kind());
            let is_closed = matches!(read, Ok(0) | Err(ErrorKind::ConnectionReset));
            assert!(is_closed, "{key} {version}: {read:?}");
        }
    }
    assert_eq!(batch_count(&scene.root.fetch(&fetch_request(&[0]))[0]), 1);
}

#[test]
fn no_version_of_any_api_serves_a_user_without_acls() {
    let mut scene = Scene::new(&[]);
    scene.start_coordinators();
    for (key, probe) in probes(scene.topic_id) {
        if matches!(probe.guard, Guard::BeforeLogin | Guard::Login) {
            continue;
        }
        for version in key.versions() {
            let reply = (probe.ask)(&mut scene.alice, version);
            let is_guarded = match probe.guard {
                Guard::Listing((_, _, name)) => !reply.contains(&format!("{name:?}")),
                // These versions have no place for an error.
                _ if key == ApiKey::DescribeLogDirs && version < 3 => reply.contains("results: []"),
                _ => reply.contains(DENIAL),
            };
            assert!(is_guarded, "{key} {version}: {reply}");
        }
    }
    assert_eq!(batch_count(&scene.root.fetch(&fetch_request(&[0]))[0]), 1);
}

#[test]
fn each_api_needs_exactly_the_rights_that_it_does_in_kafka() {
    let mut scene = Scene::new(&[]);
    create_topic(&mut scene.root, "old");
    for (key, probe) in probes(scene.topic_id) {
        // An earlier probe may have deleted the group.
        scene.start_coordinators();
        let mut ask_with = |rights: &[Right]| {
            scene.grant(rights);
            (probe.ask)(&mut scene.alice, *key.versions().end())
        };
        match &probe.guard {
            Guard::BeforeLogin => {}
            Guard::Login => assert!(!ask_with(&[]).contains(DENIAL)),
            Guard::Listing(right) => {
                assert!(
                    ask_with(&[*right]).contains(&format!("{:?}", right.2)),
                    "{key}"
                );
            }
            Guard::Rights(rights) => {
                for lacking in 0..rights.len() {
                    let mut others = rights.clone();
                    let (operation, resource_type, name) = others.remove(lacking);
                    others.extend(no_substitutes(operation).map(|it| (it, resource_type, name)));
                    let reply = ask_with(&others);
                    assert!(
                        reply.contains(DENIAL),
                        "{key} without {operation:?}: {reply}"
                    );
                }
                let reply = ask_with(rights);
                assert!(!reply.contains(DENIAL), "{key}: {reply}");
            }
        }
    }
}

/// Every operation that does not bring `needed` with it.
fn no_substitutes(needed: AclOperation) -> impl Iterator<Item = AclOperation> {
    let implying: &[_] = match needed {
        Describe => &[Read, Write, Delete, Alter],
        DescribeConfigs => &[AlterConfigs],
        _ => &[],
    };
    let all = AclOperation::VALUES.iter().copied();
    all.filter(move |it| ![All, needed].contains(it) && !implying.contains(it))
}

//! Managing ACLs.

use ringwake::internals::protocol::messages::metadata::{MetadataRequest, MetadataRequestTopic};
use ringwake::internals::protocol::messages::{create_acls::*, delete_acls::*, describe_acls::*};

use super::login::{logged_in, set_password, superuser};
use super::quotas::{alter, entry};
use super::*;
use crate::cluster::trio::{IDS, Trio};
use crate::harness::eventually;

const ANY: i8 = 1;

/// Allows it on a topic.
fn creation(topic: &'static str, operation: i8) -> AclCreation {
    AclCreation {
        resource_type: 2,
        resource_name: topic.into(),
        principal: "User:alice".into(),
        host: "*".into(),
        operation,
        permission_type: 3,
        ..Default::default()
    }
}

fn create(socket: &mut Socket, creations: Vec<AclCreation>) -> Vec<ErrorCode> {
    let results = socket.ask(3, &CreateAclsRequest { creations }).results;
    results.iter().map(|it| it.error_code).collect()
}

fn describe_all(socket: &mut Socket) -> DescribeAclsResponse {
    let request = DescribeAclsRequest {
        resource_type_filter: ANY,
        pattern_type_filter: ANY,
        operation: ANY,
        permission_type: ANY,
        ..Default::default()
    };
    socket.ask(3, &request)
}

#[test]
fn acls_are_created_listed_by_resource_and_deleted_by_filter() {
    let mut broker = Broker::stopped(&[]).with_sasl().started();
    let creations = [("b", 3), ("a", 3), ("b", 4), ("b", 4), ("c", ANY)];
    let creations = creations.map(|(topic, operation)| creation(topic, operation));
    let codes = create(&mut superuser(&broker), creations.into());
    assert_eq!(codes[..4], [ErrorCode::NONE; 4]);
    assert_eq!(codes[4..], [ErrorCode::INVALID_REQUEST]);

    broker.restart();
    let mut admin = superuser(&broker);
    let listed = |admin: &mut Socket| -> Vec<_> {
        let resources = describe_all(admin).resources.into_iter();
        resources
            .map(|it| (it.resource_name, it.acls.len()))
            .collect()
    };
    assert_eq!(listed(&mut admin), [("a".into(), 1), ("b".into(), 2)]);

    let filters = [3, 0].map(|operation| DeleteAclsFilter {
        resource_type_filter: ANY,
        operation,
        permission_type: ANY,
        ..Default::default()
    });
    let filters = filters.into();
    let results = admin.ask(3, &DeleteAclsRequest { filters }).filter_results;
    let results: Vec<_> = results
        .iter()
        .map(|it| (it.error_code, it.matching_acls.len()))
        .collect();
    assert_eq!(
        results,
        [(ErrorCode::NONE, 2), (ErrorCode::INVALID_REQUEST, 0)]
    );
    assert_eq!(listed(&mut admin), [("b".into(), 1)]);
    let line = r#""User:root" deleted an ACL that allows Read on Topic "a" to "User:alice" at *"#;
    assert!(broker.log().contains(line));

    create(&mut admin, vec![creation("many", 3); 1000]);
    assert_eq!(broker.log().matches("\"many\"").count(), 20);
    assert!(broker.log().contains("created 980 more"));
}

#[test]
fn users_acls_and_quotas_hold_on_every_node_and_come_back_from_a_snapshot() {
    let mut trio = Trio::stopped();
    for id in IDS {
        trio[id].require_sasl();
        trio[id].spawn();
    }
    for id in IDS {
        trio[id].wait_until_serving();
    }
    set_password(&mut superuser(&trio[1]), "alice", Some("secret"));
    let codes = create(&mut superuser(&trio[2]), vec![creation("open", 3)]);
    assert_eq!(codes, [ErrorCode::NONE]);
    let quota = entry(&[("user", Some("alice"))], "producer_byte_rate", Some(1.0));
    let codes = alter(&mut superuser(&trio[3]), vec![quota], false);
    assert_eq!(codes, [ErrorCode::NONE]);

    // A node with no log is sent a snapshot, and then starts from its own copy of that.
    trio[3].kill();
    std::fs::remove_dir_all(trio[3].data_directory()).unwrap();
    trio[3].restart();
    trio[3].restart();

    let codes = |alice: &mut Socket| {
        let topics = ["open", "closed"].map(|name| MetadataRequestTopic {
            name: Some(name.into()),
            ..Default::default()
        });
        let request = MetadataRequest {
            topics: Some(topics.into()),
            allow_auto_topic_creation: false,
            ..Default::default()
        };
        let topics = alice.ask(12, &request).topics;
        [0, 1].map(|at| topics[at].error_code)
    };
    let denied = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
    let connections = IDS.map(|id| {
        let mut alice = logged_in(&trio[id], "alice", "secret");
        let throttled = alice.ask(BY_NAME, &produce_request(0, batch(&[1], 1000)));
        assert!(throttled.throttle_time_ms > 900_000, "node {id}");
        let mut alice = logged_in(&trio[id], "alice", "secret");
        let expected = [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, denied];
        assert_eq!(codes(&mut alice), expected, "node {id}");
        alice
    });

    let filters = vec![DeleteAclsFilter {
        resource_type_filter: ANY,
        operation: ANY,
        permission_type: ANY,
        ..Default::default()
    }];
    superuser(&trio[3]).ask(3, &DeleteAclsRequest { filters });
    for mut alice in connections {
        eventually("the revocation", || {
            (codes(&mut alice) == [denied; 2]).then_some(())
        });
    }
}

#[test]
fn without_authentication_there_are_no_acls() {
    let broker = Broker::start();
    let mut socket = Socket::to(&broker);
    assert_eq!(
        create(&mut socket, vec![creation("a", 3)]),
        [ErrorCode::SECURITY_DISABLED]
    );
    assert_eq!(
        describe_all(&mut socket).error_code,
        ErrorCode::SECURITY_DISABLED
    );
}

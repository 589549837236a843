//! Managing ACLs.

use ringwake::internals::protocol::messages::{create_acls::*, delete_acls::*, describe_acls::*};

use super::login::superuser;
use super::*;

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
    assert!(broker.log().contains("\"User:root\" deleted"));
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

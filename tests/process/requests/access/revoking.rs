//! ACLs that change under an open connection.

use super::*;

const READ: Right = (Read, Topic, TOPIC);

fn waiting_fetch() -> FetchRequest {
    let mut request = fetch_request(&[0]);
    request.topics[0].partitions[0].fetch_offset = Offset(1);
    (request.min_bytes, request.max_wait_ms) = (1, 60_000);
    request
}

#[test]
fn a_fetch_that_waits_gets_nothing_that_was_written_after_a_revocation() {
    for session_epoch in [-1, 0] {
        let mut scene = Scene::new(&[]);
        scene.grant(&[READ]);
        let request = FetchRequest {
            session_epoch,
            ..waiting_fetch()
        };
        scene.alice.send(BY_NAME, &request);
        scene.grant(&[]);
        assert_eq!(scene.root.produce(0, batch(&[0], 10)), OK);
        let response = scene.alice.receive::<FetchRequest>(BY_NAME);
        let data = &response.responses[0].partitions[0];
        assert_eq!((data.error_code, batch_count(data)), (DENIED, 0));
    }
}

#[test]
fn an_idle_partition_of_a_fetch_session_follows_the_acls() {
    let mut scene = Scene::new(&[]);
    scene.grant(&[READ]);
    let opening = FetchRequest {
        session_epoch: 0,
        max_wait_ms: 0,
        ..waiting_fetch()
    };
    let session_id = scene.alice.ask(BY_NAME, &opening).session_id;
    let next = |session_epoch| FetchRequest {
        session_id,
        session_epoch,
        ..Default::default()
    };
    assert_eq!(scene.alice.ask(BY_NAME, &next(1)).responses, []);

    scene.grant(&[]);
    assert_eq!(scene.alice.fetch(&next(2))[0].error_code, DENIED);
    assert_eq!(scene.root.produce(0, batch(&[0], 10)), OK);
    assert_eq!(scene.alice.fetch(&next(3))[0].error_code, DENIED);
    scene.grant(&[READ]);
    assert_eq!(batch_count(&scene.alice.fetch(&next(4))[0]), 1);
}

#[test]
fn a_deny_for_her_address_stops_a_writer_and_is_logged() {
    let mut scene = Scene::new(&[]);
    let write = (Write, Topic, TOPIC);
    scene.grant(&[write]);
    for (host, expected) in [("127.0.0.2", OK), ("127.0.0.1", DENIED)] {
        scene.create_acls(vec![AclCreation {
            host: host.into(),
            permission_type: Permission::Deny.code(),
            ..creation(write)
        }]);
        assert_eq!(scene.alice.produce(0, batch(&[0], 10)), expected);
    }
    let line = r#"denied Write on topic "topic" to "User:alice" at 127.0.0.1"#;
    scene.broker.wait_until_logged(line);
}

#[test]
fn a_topic_that_is_open_by_default_closes_with_its_first_acl() {
    let mut scene = Scene::new(&["--set", "allow.everyone.if.no.acl.found=true"]);
    assert_eq!(scene.alice.produce(0, batch(&[0], 10)), OK);
    scene.create_acls(vec![AclCreation {
        principal: "User:bob".into(),
        ..creation(READ)
    }]);
    assert_eq!(scene.alice.produce(0, batch(&[0], 10)), DENIED);
}

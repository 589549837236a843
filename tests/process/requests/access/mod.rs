//! What ACLs keep from a client.

mod every_api;
mod partial;
mod revoking;

use ringwake::internals::protocol::AclOperation::{self, *};
use ringwake::internals::protocol::ResourceType::{self, *};
use ringwake::internals::protocol::messages::{
    alter_user_scram_credentials::*, create_acls::*, delete_acls::*, find_coordinator::*,
    init_producer_id::*, metadata::*, offset_commit::*, sasl_authenticate::*, sasl_handshake::*,
};
use ringwake::internals::protocol::{PatternType, Permission, ScramMechanism, Str, TopicId};
use ringwake::internals::security::sasl::salt_password;

use super::*;
use crate::harness::{SUPERUSER, SUPERUSER_PASSWORD, eventually};

const PASSWORD: &str = "alice-password";
const GROUP: &str = "group";
const TRANSACTIONAL_ID: &str = "transactor";
const OK: ErrorCode = ErrorCode::NONE;
const DENIED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;

/// A literal ACL that allows alice something.
type Right = (AclOperation, ResourceType, &'static str);

/// A broker that requires a login, with one batch in `TOPIC`. Alice has no rights at first.
struct Scene {
    broker: Broker,
    root: Socket,
    alice: Socket,
    topic_id: TopicId,
}

impl Scene {
    fn new(flags: &[&str]) -> Self {
        let broker = Broker::stopped(flags)
            .with_flags(&["--set", "offsets.topic.num.partitions=1"])
            .with_flags(&["--set", "transaction.state.log.num.partitions=1"])
            .with_sasl()
            .started();
        let mut root = logged_in(&broker, SUPERUSER, SUPERUSER_PASSWORD);
        assert_eq!(root.ask(0, &upsertion("alice")).results[0].error_code, OK);
        let topic_id = create_topic(&mut root, TOPIC);
        assert_eq!(root.produce(0, batch(&[0], 10)), OK);
        let alice = logged_in(&broker, "alice", PASSWORD);
        Self {
            broker,
            root,
            alice,
            topic_id,
        }
    }

    /// Commits an offset of `GROUP` in `TOPIC`, and gives `TRANSACTIONAL_ID` a producer.
    fn start_coordinators(&mut self) -> InitProducerIdResponse {
        for key_type in [0, 1] {
            self.root.ask(
                3,
                &FindCoordinatorRequest {
                    key_type,
                    ..Default::default()
                },
            );
        }
        eventually("the group's coordinator", || {
            let response = self.root.ask(8, &commit(&[TOPIC]));
            (response.topics[0].partitions[0].error_code == OK).then_some(())
        });
        eventually("the transaction's coordinator", || {
            Some(self.root.ask(4, &init_transactions())).filter(|it| it.error_code == OK)
        })
    }

    /// Takes all of alice's rights and gives her these, while her connection stays open.
    fn grant(&mut self, rights: &[Right]) {
        let deleted = self.root.ask(3, &deletion("User:alice"));
        assert_eq!(deleted.filter_results[0].error_code, OK);
        self.create_acls(rights.iter().map(|&right| creation(right)).collect());
    }

    fn create_acls(&mut self, creations: Vec<AclCreation>) {
        let created = self.root.ask(3, &CreateAclsRequest { creations });
        assert!(created.results.iter().all(|it| it.error_code == OK));
    }
}

fn logged_in(broker: &Broker, user: &str, password: &str) -> Socket {
    let mut socket = Socket::to(broker);
    let mechanism = "PLAIN".into();
    assert_eq!(
        socket
            .ask(1, &SaslHandshakeRequest { mechanism })
            .error_code,
        OK
    );
    let auth_bytes = format!("\0{user}\0{password}").into();
    assert_eq!(
        socket
            .ask(2, &SaslAuthenticateRequest { auth_bytes })
            .error_code,
        OK
    );
    socket
}

fn upsertion(name: &'static str) -> AlterUserScramCredentialsRequest {
    let (mechanism, salt) = (ScramMechanism::Sha256, b"sixteen bytes...");
    AlterUserScramCredentialsRequest {
        upsertions: vec![ScramCredentialUpsertion {
            name: name.into(),
            mechanism: mechanism.code(),
            iterations: 4096,
            salt: Bytes::from_static(salt),
            salted_password: salt_password(mechanism, PASSWORD, salt, 4096).into(),
        }],
        ..Default::default()
    }
}

fn creation((operation, resource_type, name): Right) -> AclCreation {
    AclCreation {
        resource_type: resource_type.code(),
        resource_name: name.into(),
        resource_pattern_type: PatternType::Literal.code(),
        principal: "User:alice".into(),
        host: "*".into(),
        operation: operation.code(),
        permission_type: Permission::Allow.code(),
    }
}

fn deletion(principal: &'static str) -> DeleteAclsRequest {
    const ANY: i8 = 1;
    let filter = DeleteAclsFilter {
        resource_type_filter: ANY,
        pattern_type_filter: ANY,
        principal_filter: Some(principal.into()),
        operation: ANY,
        permission_type: ANY,
        ..Default::default()
    };
    DeleteAclsRequest {
        filters: vec![filter],
    }
}

fn topic_creation(name: &'static str) -> CreateTopicsRequest {
    let topic = CreatableTopic {
        name: name.into(),
        num_partitions: 1,
        replication_factor: 1,
        ..Default::default()
    };
    CreateTopicsRequest {
        topics: vec![topic],
        ..Default::default()
    }
}

fn create_topic(socket: &mut Socket, name: &'static str) -> TopicId {
    let created = socket.ask(7, &topic_creation(name)).topics.remove(0);
    assert_eq!(created.error_code, OK);
    created.topic_id
}

/// It creates those that are missing.
fn look_up(names: &[&'static str]) -> MetadataRequest {
    let topics = names.iter().map(|&name| MetadataRequestTopic {
        name: Some(name.into()),
        ..Default::default()
    });
    MetadataRequest {
        topics: Some(topics.collect()),
        ..Default::default()
    }
}

/// Of `GROUP`, in partition 0 of each.
fn commit(topics: &[&'static str]) -> OffsetCommitRequest {
    let topics = topics.iter().map(|&name| OffsetCommitRequestTopic {
        name: name.into(),
        partitions: vec![Default::default()],
    });
    OffsetCommitRequest {
        group_id: GROUP.into(),
        topics: topics.collect(),
        ..Default::default()
    }
}

fn init_transactions() -> InitProducerIdRequest {
    InitProducerIdRequest {
        transactional_id: Some(TRANSACTIONAL_ID.into()),
        transaction_timeout_ms: 60_000,
        ..Default::default()
    }
}

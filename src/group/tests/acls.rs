//! Regular expressions of members that ACLs hold for.

use super::requests::*;
use super::*;
use crate::metadata::AclChanges;
use crate::protocol::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest as Beat;
use crate::protocol::{Acl, AclOperation, PatternType, Permission, ResourceType};

fn alice_at(host: u8) -> Option<Subject> {
    Some(Subject {
        principal: "User:alice".into(),
        host: Ipv4Addr::new(10, 0, 0, host).into(),
        is_allowed_by_default: false,
    })
}

fn read(prefix: &str) -> Vec<Acl> {
    vec![Acl {
        resource_type: ResourceType::Topic,
        pattern_type: PatternType::Prefixed,
        name: prefix.into(),
        principal: "User:alice".into(),
        host: "*".into(),
        operation: AclOperation::Read,
        permission: Permission::Allow,
    }]
}

impl Host {
    fn change_acls(&mut self, added: Vec<Acl>, removed: Vec<Acl>) {
        (self
            .image
            .apply(Record::Acls(AclChanges { added, removed })))
        .unwrap();
        self.publish();
    }

    fn subscribe_to_all(&mut self, id: &str) -> ErrorCode {
        let beat = Beat {
            subscribed_topic_names: None,
            subscribed_topic_regex: Some(".*".into()),
            ..first_beat(id)
        };
        self.beat(beat).error_code
    }

    /// Of the only member, after its next heartbeat.
    fn targets(&mut self) -> Vec<String> {
        let epoch = self.describe_consumers().members[0].member_epoch;
        assert_eq!(self.beat(beat("a", epoch)).error_code, OK);
        let target = self
            .describe_consumers()
            .members
            .remove(0)
            .target_assignment;
        (target
            .topic_partitions
            .iter()
            .map(|it| it.topic_name.to_string()))
        .collect()
    }
}

#[test]
fn a_pattern_matches_what_its_member_may_describe_as_acls_topics_and_coordinators_change() {
    let mut host = Host::new(1);
    host.grow("log-a", 1);
    host.subject = alice_at(1);
    host.change_acls(read("log-"), vec![]);
    host.subscribe_to_all("a");
    assert_eq!(host.targets(), ["log-a"]);

    let written = host.log.len();
    host.grow("secret", 1);
    host.change_acls(read("log-a"), vec![]);
    host.fail_over();
    assert_eq!(host.targets(), ["log-a"]);
    assert_eq!(host.log.len(), written, "nothing has changed for the group");

    host.grow("log-b", 1);
    assert_eq!(host.targets(), ["log-a", "log-b"]);
    host.change_acls(read("sec"), read("log-"));
    assert_eq!(host.targets(), ["log-a", "secret"]);
    host.stop();
    host.change_acls(vec![], read("sec"));
    host.fail_over();
    assert_eq!(host.targets(), ["log-a"]);
}

#[test]
fn a_member_that_joined_before_acls_held_loses_what_they_hide() {
    let mut host = Host::new(1);
    host.subscribe_to_all("a");
    assert_eq!(host.targets(), [TOPIC]);
    host.subject = alice_at(1);
    assert_eq!(host.targets(), [""; 0]);
}

#[test]
fn one_pattern_may_be_used_from_more_hosts_than_a_group_may_have_patterns() {
    let mut host = Host::new(1);
    for number in 0..100 {
        host.subject = alice_at(number);
        assert_eq!(host.subscribe_to_all(&number.to_string()), OK);
    }
}

use fastrand::Rng;

use super::*;
use crate::protocol::AclOperation::*;

fn alice() -> Subject {
    Subject {
        principal: "User:alice".into(),
        host: "10.0.0.1".parse().unwrap(),
        is_allowed_by_default: false,
    }
}

/// For alice, on a topic. A name that ends in `..` is a prefix.
fn allow(operation: AclOperation, name: &str) -> Acl {
    let prefix = name.strip_suffix("..");
    Acl {
        resource_type: ResourceType::Topic,
        pattern_type: prefix.map_or(PatternType::Literal, |_| PatternType::Prefixed),
        name: prefix.unwrap_or(name).into(),
        principal: "User:alice".into(),
        host: WILDCARD.into(),
        operation,
        permission: Permission::Allow,
    }
}

fn deny(operation: AclOperation, name: &str) -> Acl {
    Acl {
        permission: Permission::Deny,
        ..allow(operation, name)
    }
}

fn on_orders(subject: &Subject, acls: &[Acl]) -> Operations {
    subject.operations(&acls.iter().cloned().collect(), Resource::Topic("orders"))
}

#[test]
fn a_name_is_matched_whole_by_its_start_or_by_the_wildcard() {
    for (name, matches) in [
        ("orders", true),
        ("order", false),
        ("*", true),
        ("o..", true),
        ("orders..", true),
        ("orders-..", false),
        ("*..", false),
    ] {
        let operations = on_orders(&alice(), &[allow(Read, name)]);
        assert_eq!(operations.contains(Read), matches, "{name}");
    }
}

#[test]
fn an_allow_implies_describing_but_a_deny_implies_nothing() {
    for (acls, expected) in [
        (vec![], &[][..]),
        (vec![allow(Write, "*")], &[Write, Describe]),
        (vec![allow(Create, "*")], &[Create]),
        (
            vec![allow(AlterConfigs, "*")],
            &[AlterConfigs, DescribeConfigs],
        ),
        (vec![allow(Read, "orders"), deny(Read, "o..")], &[Describe]),
        (vec![allow(Read, "o.."), deny(Describe, "orders")], &[Read]),
        (vec![allow(All, "orders"), deny(All, "*")], &[]),
    ] {
        assert_eq!(
            on_orders(&alice(), &acls),
            Operations::of(expected),
            "{acls:?}"
        );
    }
}

#[test]
fn a_host_is_matched_however_it_is_spelled() {
    for (own, named, matches) in [
        ("10.0.0.1", "10.0.0.1", true),
        ("10.0.0.1", "::ffff:10.0.0.1", true),
        ("10.0.0.1", "10.0.0.10", false),
        ("::1", "0:0:0:0:0:0:0:1", true),
        ("127.0.0.1", "localhost", false),
    ] {
        let (mut subject, mut acl) = (alice(), allow(Read, "orders"));
        (subject.host, acl.host) = (own.parse().unwrap(), named.into());
        assert_eq!(
            on_orders(&subject, &[acl]).contains(Read),
            matches,
            "{named}"
        );
    }
}

#[test]
fn anyones_acl_closes_a_resource_that_is_open_by_default() {
    let (mut subject, mut bobs) = (alice(), allow(Describe, "ord.."));
    (subject.is_allowed_by_default, bobs.principal) = (true, "User:bob".into());
    assert_eq!(on_orders(&subject, &[deny(All, "other")]), Operations::ALL);
    assert_eq!(on_orders(&subject, &[bobs]), Operations::NONE);
}

#[test]
fn a_writer_is_one_with_a_grant_that_no_deny_covers_whole() {
    for (acls, expected) in [
        (vec![allow(Read, "*")], false),
        (vec![allow(All, "a")], true),
        (vec![allow(Write, "a"), deny(Write, "a")], false),
        (vec![allow(Write, "a.."), deny(Write, "a")], true),
        (vec![allow(Write, "a.."), deny(Write, "ab..")], true),
        (vec![allow(Write, "ab.."), deny(All, "a..")], false),
        (vec![allow(Write, "*"), deny(Write, "a..")], true),
        (vec![allow(Write, "a.."), deny(Write, "*")], false),
    ] {
        let set = acls.iter().cloned().collect();
        assert_eq!(alice().may_write_somewhere(&set), expected, "{acls:?}");
    }
}

#[test]
fn searching_gives_what_reading_every_acl_would() {
    fn name(rng: &mut Rng) -> String {
        let letters = ['a', 'b', 'é', 'è', '*', '\0'];
        (0..rng.usize(..5))
            .map(|_| rng.choice(letters).unwrap())
            .collect()
    }
    let rng = &mut Rng::with_seed(7);
    for round in 0..150 {
        let acls = (0..round * 4).map(|_| Acl {
            resource_type: *rng.choice(ResourceType::VALUES).unwrap(),
            pattern_type: *rng.choice(PatternType::VALUES).unwrap(),
            name: name(rng),
            principal: (rng
                .choice(["User:alice", "User:alice2", "User:al", EVERYONE])
                .unwrap())
            .into(),
            host: rng.choice(["*", "10.0.0.1", "10.0.0.2"]).unwrap().into(),
            operation: *rng.choice(AclOperation::VALUES).unwrap(),
            permission: *rng.choice(Permission::VALUES).unwrap(),
        });
        let acls: OrdSet<Acl> = acls.collect();
        for _ in 0..30 {
            let (name, mut subject) = (name(rng), alice());
            subject.is_allowed_by_default = rng.bool();
            let resource = rng
                .choice([Resource::Topic(&name), Resource::Group(&name)])
                .unwrap();
            let (mut allowed, mut denied) = (Operations::NONE, Operations::NONE);
            let about: Vec<_> = acls.iter().filter(|acl| resource.is_under(acl)).collect();
            if about.is_empty() && subject.is_allowed_by_default {
                allowed = Operations::ALL;
            }
            for acl in about {
                let is_hers = ["User:alice", EVERYONE].contains(&&*acl.principal);
                match acl.permission {
                    _ if !is_hers || acl.host == "10.0.0.2" => {}
                    Permission::Allow => allowed |= Operations::implied_by(acl.operation),
                    Permission::Deny => denied |= Operations::named_by(acl.operation),
                }
            }
            let found = subject.operations(&acls, resource);
            assert_eq!(
                found,
                allowed.without(denied),
                "{resource} in round {round}"
            );
        }
    }
}

//! Users, ACLs and quotas.

use super::*;
use crate::controller::Limit;
use crate::controller::decide::acls::{MAX_ACLS, MAX_DELETED_PER_REQUEST, MAX_VISITED_PER_REQUEST};
use crate::controller::decide::quotas::MAX_QUOTA_ENTITIES;
use crate::controller::decide::users::MAX_USERS;
use crate::metadata::{AclChanges, Quota, ScramCredential};
use crate::protocol::PatternType::{Literal, Prefixed};
use crate::protocol::QuotaKind::{ConsumerByteRate, ProducerByteRate, RequestPercentage};
use crate::protocol::ScramMechanism::{Sha256, Sha512};
use crate::protocol::{
    Acl, AclFilter, AclOperation, PatternFilter, PatternType, Permission, QuotaEntity, QuotaKind,
    QuotaName, ResourceType, ScramMechanism,
};

fn credential(mechanism: ScramMechanism, iterations: u32) -> ScramCredential {
    ScramCredential {
        mechanism,
        iterations,
        salt: vec![1; 16],
        stored_key: vec![2; 32],
        server_key: vec![3; 32],
    }
}

fn alter_user(name: &str, set: &[(ScramMechanism, u32)], removed: &[ScramMechanism]) -> Change {
    Change::AlterUser {
        name: name.into(),
        set: set.iter().map(|it| credential(it.0, it.1)).collect(),
        removed: removed.to_vec(),
    }
}

fn acl(pattern_type: PatternType, name: &str) -> Acl {
    Acl {
        resource_type: ResourceType::Topic,
        pattern_type,
        name: name.into(),
        principal: "User:alice".into(),
        host: "*".into(),
        operation: AclOperation::Read,
        permission: Permission::Allow,
    }
}

fn filter(pattern: PatternFilter, name: Option<&str>) -> AclFilter {
    AclFilter {
        pattern,
        name: name.map(str::to_owned),
        ..AclFilter::default()
    }
}

fn of_user(name: &str) -> QuotaEntity {
    QuotaEntity {
        user: Some(QuotaName::Named(name.into())),
        client_id: None,
    }
}

fn alter_quotas(user: &str, limits: &[(QuotaKind, Option<f64>)]) -> Change {
    Change::AlterQuotas {
        entity: of_user(user),
        limits: limits.iter().map(|it| (it.0, it.1.map(Limit))).collect(),
    }
}

impl Controller {
    fn with_records(records: impl IntoIterator<Item = Record>) -> Self {
        let mut controller = Self::with_nodes(1);
        let records: Vec<_> = records.into_iter().collect();
        controller.image = controller.image.advanced(0, records).unwrap();
        controller
    }

    fn with_acls(acls: impl IntoIterator<Item = Acl>) -> Self {
        let (added, removed) = (acls.into_iter().collect(), Vec::new());
        Self::with_records([Record::Acls(AclChanges { added, removed })])
    }
}

#[test]
fn a_user_lasts_as_long_as_one_of_its_credentials() {
    let mut controller = Controller::with_nodes(1);
    controller.accept(alter_user("a", &[(Sha512, 4096), (Sha256, 4096)], &[]));
    controller.accept(alter_user("a", &[(Sha256, 16_384)], &[]));
    let expected = [credential(Sha256, 16_384), credential(Sha512, 4096)];
    assert_eq!(controller.image.access().users["a"], expected);
    controller.accept(alter_user("a", &[], &[Sha256]));
    controller.refuse(alter_user("a", &[], &[Sha512, Sha256]), Reason::UnknownUser);
    controller.accept(alter_user("a", &[], &[Sha512]));
    assert!(controller.image.access().users.is_empty());
}

#[test]
fn weak_costly_and_contradictory_credentials_are_refused() {
    let mut controller = Controller::with_nodes(1);
    for (name, iterations) in [
        ("a", 4095),
        ("a", 16_385),
        ("", 4096),
        (&"x".repeat(513), 4096),
    ] {
        let change = alter_user(name, &[(Sha256, iterations)], &[]);
        controller.refuse(change, Reason::UnacceptableCredential);
    }
    let both = alter_user("a", &[(Sha256, 4096)], &[Sha256]);
    controller.refuse(both, Reason::UserRepeated);
}

#[test]
fn the_first_user_never_replaces_a_password() {
    let mut controller = Controller::with_nodes(1);
    for iterations in [4096, 8192] {
        controller.accept(Change::CreateFirstUser {
            name: "root".into(),
            credentials: vec![credential(Sha256, iterations)],
        });
        assert_eq!(controller.image.access().users["root"][0].iterations, 4096);
    }
}

#[test]
fn an_acl_that_could_never_apply_is_refused() {
    let mut controller = Controller::with_nodes(1);
    let flaws: [fn(&mut Acl); 6] = [
        |acl| acl.name.clear(),
        |acl| acl.resource_type = ResourceType::Cluster,
        |acl| acl.principal = "alice".into(),
        |acl| acl.principal = "User:".into(),
        |acl| acl.host = "example.com".into(),
        |acl| acl.host = "10.0.0.0/8".into(),
    ];
    for flaw in flaws {
        let mut acl = acl(Literal, "t");
        flaw(&mut acl);
        controller.refuse(Change::CreateAcl(acl), Reason::InvalidRequest);
    }
    for host in ["*", "*", "10.0.0.1", "0:0:0:0:0:0:0:1"] {
        let host = host.into();
        controller.accept(Change::CreateAcl(Acl {
            host,
            ..acl(Literal, "t")
        }));
    }
    assert_eq!(controller.image.access().acls.len(), 3);
}

#[test]
fn an_acl_can_name_the_longest_group_id_and_user_and_nothing_longer() {
    let mut controller = Controller::with_nodes(1);
    let create = |id_bytes, user_bytes| {
        Change::CreateAcl(Acl {
            resource_type: ResourceType::Group,
            principal: format!("User:{}", "u".repeat(user_bytes)),
            ..acl(Literal, &"g".repeat(id_bytes))
        })
    };
    controller.accept(create(1024, 512));
    controller.refuse(create(1025, 512), Reason::InvalidRequest);
    controller.refuse(create(1024, 513), Reason::InvalidRequest);
}

#[test]
fn filters_pick_by_pattern_and_each_lists_all_that_it_matches() {
    let acls = [
        (Literal, "*"),
        (Literal, "a"),
        (Literal, "ab"),
        (Prefixed, "a"),
        (Prefixed, "ab"),
        (Prefixed, "abc"),
    ];
    let acls = acls.map(|(pattern, name)| acl(pattern, name));
    let cases: [(_, &[usize]); 6] = [
        (filter(PatternFilter::Literal, Some("*")), &[0]),
        (filter(PatternFilter::Prefixed, Some("ab")), &[4]),
        (filter(PatternFilter::Any, Some("a")), &[1, 3]),
        (filter(PatternFilter::Match, Some("ab")), &[0, 2, 3, 4]),
        (filter(PatternFilter::Literal, None), &[0, 1, 2]),
        (
            AclFilter {
                permission: Some(Permission::Deny),
                ..AclFilter::default()
            },
            &[],
        ),
    ];
    let mut controller = Controller::with_acls(acls.clone());
    let request = Request {
        changes: cases
            .iter()
            .map(|it| Change::DeleteAcls(it.0.clone()))
            .collect(),
        validate_only: false,
    };
    let decision = decide(&controller.image, &request, &mut controller.random);
    for ((filter, picked), verdict) in cases.iter().zip(decision.verdicts) {
        let picked = picked.iter().map(|&index| acls[index].clone()).collect();
        assert_eq!(verdict, Ok(Outcome::AclsDeleted(picked)), "{filter:?}");
    }
    assert!(decision.image.access().acls.iter().eq(&acls[5..]));
}

#[test]
fn acls_and_the_work_of_deleting_them_are_limited() {
    let numbered = |number: usize| acl(Literal, &number.to_string());
    let mut controller = Controller::with_acls((0..MAX_ACLS).map(numbered));
    controller.accept(Change::CreateAcl(numbered(0)));
    controller.refuse(Change::CreateAcl(numbered(MAX_ACLS)), Reason::OverLimit);
    const { assert!(MAX_ACLS > MAX_DELETED_PER_REQUEST) };
    controller.refuse(Change::DeleteAcls(AclFilter::default()), Reason::OverLimit);

    let allowed = MAX_VISITED_PER_REQUEST / MAX_ACLS;
    let broad = Change::DeleteAcls(filter(PatternFilter::Prefixed, None));
    let reasons = controller.ask(vec![broad; allowed + 1], false);
    assert_eq!(reasons[allowed - 1..], [None, Some(Reason::OverLimit)]);
    let exact = Change::DeleteAcls(filter(PatternFilter::Any, Some("0")));
    assert_eq!(
        controller.ask(vec![exact; 2 * allowed], false),
        vec![None; 2 * allowed]
    );
}

#[test]
fn an_entitys_quotas_change_together_or_not_at_all() {
    let mut controller = Controller::with_nodes(1);
    let good = (RequestPercentage, Some(0.5));
    for bad in [0.0, -1.0, 1.5, 1e19, f64::NAN, f64::INFINITY] {
        let change = alter_quotas("a", &[good, (ProducerByteRate, Some(bad))]);
        controller.refuse(change, Reason::InvalidRequest);
    }
    controller.refuse(alter_quotas("a", &[good, good]), Reason::InvalidRequest);
    controller.refuse(alter_quotas("", &[good]), Reason::InvalidRequest);

    controller.accept(alter_quotas("a", &[good, (ProducerByteRate, Some(1.0))]));
    controller.accept(alter_quotas(
        "a",
        &[(RequestPercentage, None), (ConsumerByteRate, None)],
    ));
    let (kind, limit) = (ProducerByteRate, 1.0);
    assert_eq!(
        controller.image.access().quotas[&of_user("a")],
        [Quota { kind, limit }]
    );
    controller.accept(alter_quotas("a", &[(ProducerByteRate, None)]));
    assert!(controller.image.access().quotas.is_empty());
}

#[test]
fn at_the_limit_users_and_quotas_can_be_changed_but_not_added() {
    let (kind, limit) = (ProducerByteRate, 1.0);
    let user = |number: usize| Record::User((number.to_string(), vec![credential(Sha256, 4096)]));
    let quotas =
        |number: usize| Record::Quotas((of_user(&number.to_string()), vec![Quota { kind, limit }]));
    let records = (0..MAX_USERS)
        .map(user)
        .chain((0..MAX_QUOTA_ENTITIES).map(quotas));
    let mut controller = Controller::with_records(records);
    controller.accept(alter_user("0", &[(Sha512, 4096)], &[]));
    controller.refuse(alter_user("new", &[(Sha512, 4096)], &[]), Reason::OverLimit);
    controller.accept(alter_quotas("0", &[(kind, Some(2.0))]));
    controller.refuse(alter_quotas("new", &[(kind, Some(2.0))]), Reason::OverLimit);
}

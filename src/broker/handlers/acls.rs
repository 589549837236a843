//! DescribeAcls, CreateAcls, DeleteAcls.

use std::borrow::Borrow;

use super::admin::{DEFAULT_TIMEOUT, require, status, submit};
use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::controller::{Change, Outcome, Reason, Refusal, Verdict};
use crate::metadata::quoted;
use crate::protocol::messages::{create_acls::*, delete_acls::*, describe_acls::*};
use crate::protocol::{
    Acl, AclFilter, AclOperation, PatternFilter, PatternType, Permission, ResourceType, Str,
};

/// In a filter, the code that matches every value.
const ANY: i8 = 1;
/// Of one request, which may change thousands. The rest are only counted.
const MAX_LOGGED_ACLS: usize = 20;

pub async fn describe_acls(
    cluster: &Cluster,
    session: &Session,
    request: DescribeAclsRequest,
) -> DescribeAclsResponse {
    let wanted = DeleteAclsFilter {
        resource_type_filter: request.resource_type_filter,
        resource_name_filter: request.resource_name_filter,
        pattern_type_filter: request.pattern_type_filter,
        principal_filter: request.principal_filter,
        host_filter: request.host_filter,
        operation: request.operation,
        permission_type: request.permission_type,
    };
    let filter = admit(cluster, session, AclOperation::Describe).and_then(|()| to_filter(&wanted));
    let resources = filter.as_ref().map(|filter| {
        let image = cluster.image();
        let candidates = image.access().acl_candidates(filter);
        let found: Vec<_> = candidates.filter(|acl| filter.matches(acl)).collect();
        let by_resource = found.chunk_by(|a, b| {
            (a.resource_type, a.pattern_type, &a.name) == (b.resource_type, b.pattern_type, &b.name)
        });
        by_resource.map(describe_resource).collect()
    });
    let resources = resources.unwrap_or_default();
    let (error_code, error_message) = status(filter);
    DescribeAclsResponse {
        error_code,
        error_message,
        resources,
        ..Default::default()
    }
}

pub async fn create_acls(
    cluster: &Cluster,
    session: &Session,
    request: CreateAclsRequest,
) -> CreateAclsResponse {
    let to_change = |creation: &AclCreation| to_acl(creation).map(Change::CreateAcl);
    let verdicts = alter(cluster, session, request.creations, to_change).await;
    let created = verdicts.iter().filter(|(_, verdict)| verdict.is_ok());
    log_changes(session, "created", created.flat_map(|(it, _)| to_acl(it)));
    let results = verdicts.into_iter().map(|(_, verdict)| {
        let (error_code, error_message) = status(verdict);
        AclCreationResult {
            error_code,
            error_message,
        }
    });
    CreateAclsResponse {
        results: results.collect(),
        ..Default::default()
    }
}

pub async fn delete_acls(
    cluster: &Cluster,
    session: &Session,
    request: DeleteAclsRequest,
) -> DeleteAclsResponse {
    let to_change = |filter: &DeleteAclsFilter| to_filter(filter).map(Change::DeleteAcls);
    let verdicts = alter(cluster, session, request.filters, to_change).await;
    let all = verdicts.iter().flat_map(|(_, verdict)| deleted(verdict));
    log_changes(session, "deleted", all);
    let results = verdicts.into_iter().map(|(_, verdict)| {
        let matching_acls = deleted(&verdict).iter().map(describe_deleted).collect();
        let (error_code, error_message) = status(verdict);
        DeleteAclsFilterResult {
            error_code,
            error_message,
            matching_acls,
        }
    });
    DeleteAclsResponse {
        filter_results: results.collect(),
        ..Default::default()
    }
}

fn deleted(verdict: &Verdict) -> &[Acl] {
    match verdict {
        Ok(Outcome::AclsDeleted(acls)) => acls,
        _ => &[],
    }
}

fn log_changes(session: &Session, verb: &str, mut acls: impl Iterator<Item = impl Borrow<Acl>>) {
    let by = quoted(&session.principal);
    for acl in acls.by_ref().take(MAX_LOGGED_ACLS) {
        tracing::info!("{by} {verb} an ACL that {}", in_words(acl.borrow()));
    }
    if let more @ 1.. = acls.count() {
        tracing::info!("{by} {verb} {more} more with the same request");
    }
}

fn in_words(acl: &Acl) -> String {
    let verb = match acl.permission {
        Permission::Allow => "allows",
        Permission::Deny => "denies",
    };
    let pattern = match acl.pattern_type {
        PatternType::Literal => "",
        PatternType::Prefixed => " prefix",
    };
    let (operation, kind, host) = (acl.operation, acl.resource_type, &acl.host);
    let (name, principal) = (quoted(&acl.name), quoted(&acl.principal));
    format!("{verb} {operation:?} on {kind:?}{pattern} {name} to {principal} at {host}")
}

fn admit(cluster: &Cluster, session: &Session, right: AclOperation) -> Result<(), Refusal> {
    match cluster.policy().is_enforced {
        true => require(cluster, session, right),
        false => Err(Reason::SecurityDisabled
            .because("ACLs need authentication; start the nodes with --sasl or --tls-client-ca")),
    }
}

/// A verdict for every item, repeated or not: clients tell the results apart by position.
async fn alter<Item>(
    cluster: &Cluster,
    session: &Session,
    items: Vec<Item>,
    to_change: impl Fn(&Item) -> Result<Change, Refusal>,
) -> Vec<(Item, Verdict)> {
    let admitted = admit(cluster, session, AclOperation::Alter);
    let verdicts = submit(
        cluster,
        items.into_iter().enumerate().collect(),
        |(position, _)| *position,
        |(_, item)| admitted.clone().and_then(|()| to_change(item)),
        false,
        DEFAULT_TIMEOUT,
    );
    (verdicts.await.into_iter())
        .map(|((_, item), verdict)| (item, verdict))
        .collect()
}

fn term<T>(what: &str, code: i8, from_code: fn(i8) -> Option<T>) -> Result<T, Refusal> {
    let invalid = || Reason::InvalidRequest.because(format!("{code} is not a valid {what} here"));
    from_code(code).ok_or_else(invalid)
}

fn term_or_any<T>(
    what: &str,
    code: i8,
    from_code: fn(i8) -> Option<T>,
) -> Result<Option<T>, Refusal> {
    (code != ANY)
        .then(|| term(what, code, from_code))
        .transpose()
}

fn to_acl(it: &AclCreation) -> Result<Acl, Refusal> {
    Ok(Acl {
        resource_type: term("resource type", it.resource_type, ResourceType::from_code)?,
        pattern_type: term(
            "pattern type",
            it.resource_pattern_type,
            PatternType::from_code,
        )?,
        name: it.resource_name.to_string(),
        principal: it.principal.to_string(),
        host: it.host.to_string(),
        operation: term("operation", it.operation, AclOperation::from_code)?,
        permission: term("permission", it.permission_type, Permission::from_code)?,
    })
}

fn to_filter(it: &DeleteAclsFilter) -> Result<AclFilter, Refusal> {
    let text = |text: &Option<Str>| text.as_deref().map(str::to_owned);
    Ok(AclFilter {
        resource_type: term_or_any(
            "resource type",
            it.resource_type_filter,
            ResourceType::from_code,
        )?,
        pattern: term(
            "pattern type",
            it.pattern_type_filter,
            PatternFilter::from_code,
        )?,
        name: text(&it.resource_name_filter),
        principal: text(&it.principal_filter),
        host: text(&it.host_filter),
        operation: term_or_any("operation", it.operation, AclOperation::from_code)?,
        permission: term_or_any("permission", it.permission_type, Permission::from_code)?,
    })
}

/// `acls` are all of one resource pattern.
fn describe_resource(acls: &[&Acl]) -> DescribeAclsResource {
    let describe = |acl: &&Acl| AclDescription {
        principal: Str::copy_from(&acl.principal),
        host: Str::copy_from(&acl.host),
        operation: acl.operation.code(),
        permission_type: acl.permission.code(),
    };
    DescribeAclsResource {
        resource_type: acls[0].resource_type.code(),
        resource_name: Str::copy_from(&acls[0].name),
        pattern_type: acls[0].pattern_type.code(),
        acls: acls.iter().map(describe).collect(),
    }
}

fn describe_deleted(acl: &Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl {
        resource_type: acl.resource_type.code(),
        resource_name: Str::copy_from(&acl.name),
        pattern_type: acl.pattern_type.code(),
        principal: Str::copy_from(&acl.principal),
        host: Str::copy_from(&acl.host),
        operation: acl.operation.code(),
        permission_type: acl.permission.code(),
        ..Default::default()
    }
}

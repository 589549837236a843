//! Granting and revoking what principals may do.

use super::{Admin, only};
use crate::client::limits::{check_name, check_string};
use crate::client::{Error, ErrorKind, Result};
use crate::protocol::messages::create_acls::{AclCreation, CreateAclsRequest};
use crate::protocol::messages::delete_acls::{
    DeleteAclsFilter, DeleteAclsMatchingAcl, DeleteAclsRequest,
};
use crate::protocol::messages::describe_acls::{DescribeAclsRequest, DescribeAclsResponse};
use crate::protocol::{
    Acl, AclFilter, AclOperation, PatternFilter, PatternType, Permission, ResourceType, Str,
};

/// A filter's code for every resource type, operation or permission.
const ANY: i8 = 1;
/// Kafka's controller writes at most 10,000 records for a request, and an ACL is one.
const ACLS_AT_ONCE: usize = 1000;

impl Acl {
    /// Lets a principal, such as `User:alice`, do this to the resource of this name, from any host.
    pub fn allow(
        principal: impl Into<String>,
        operation: AclOperation,
        resource_type: ResourceType,
        name: impl Into<String>,
    ) -> Self {
        Self {
            resource_type,
            pattern_type: PatternType::Literal,
            name: name.into(),
            principal: principal.into(),
            host: "*".into(),
            operation,
            permission: Permission::Allow,
        }
    }

    /// Forbids it, whatever other ACLs allow.
    pub fn deny(
        principal: impl Into<String>,
        operation: AclOperation,
        resource_type: ResourceType,
        name: impl Into<String>,
    ) -> Self {
        Self {
            permission: Permission::Deny,
            ..Self::allow(principal, operation, resource_type, name)
        }
    }

    /// Makes it cover every resource whose name starts with the ACL's.
    #[must_use]
    pub fn prefixed(mut self) -> Self {
        self.pattern_type = PatternType::Prefixed;
        self
    }

    /// Limits it to clients at this IP address.
    #[must_use]
    pub fn at_host(mut self, host: impl Into<String>) -> Self {
        self.host = host.into();
        self
    }
}

impl AclFilter {
    /// Picks only ACLs on this kind of resource.
    #[must_use]
    pub fn with_resource_type(mut self, resource_type: ResourceType) -> Self {
        self.resource_type = Some(resource_type);
        self
    }

    /// Picks only ACLs with this resource name, as the filter's pattern reads it.
    #[must_use]
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets how the name is held against an ACL's. Default: [`PatternFilter::Any`].
    #[must_use]
    pub fn with_pattern(mut self, pattern: PatternFilter) -> Self {
        self.pattern = pattern;
        self
    }

    /// Picks only ACLs for exactly this principal.
    #[must_use]
    pub fn with_principal(mut self, principal: impl Into<String>) -> Self {
        self.principal = Some(principal.into());
        self
    }

    /// Picks only ACLs for exactly this host.
    #[must_use]
    pub fn with_host(mut self, host: impl Into<String>) -> Self {
        self.host = Some(host.into());
        self
    }

    /// Picks only ACLs for exactly this operation.
    #[must_use]
    pub fn with_operation(mut self, operation: AclOperation) -> Self {
        self.operation = Some(operation);
        self
    }

    /// Picks only ACLs that allow, or only those that deny.
    #[must_use]
    pub fn with_permission(mut self, permission: Permission) -> Self {
        self.permission = Some(permission);
        self
    }
}

/// Picks that ACL and no other.
impl From<Acl> for AclFilter {
    fn from(acl: Acl) -> Self {
        Self {
            resource_type: Some(acl.resource_type),
            pattern: match acl.pattern_type {
                PatternType::Literal => PatternFilter::Literal,
                PatternType::Prefixed => PatternFilter::Prefixed,
            },
            name: Some(acl.name),
            principal: Some(acl.principal),
            host: Some(acl.host),
            operation: Some(acl.operation),
            permission: Some(acl.permission),
        }
    }
}

impl Admin {
    /// Adds these ACLs. One that exists already is no error, so after a failure, which may leave
    /// some of them added, the call can be repeated.
    ///
    /// ```
    /// use ringwake::client::{Acl, AclFilter, AclOperation, ResourceType};
    ///
    /// # ringwake::internals::with_broker(async |bootstrap| {
    /// # let client = ringwake::client::Client::connect(bootstrap).await?;
    /// let read = |kind, name| Acl::allow("User:billing", AclOperation::Read, kind, name);
    /// client.admin().create_acls([
    ///     read(ResourceType::Topic, "orders-").prefixed(),
    ///     read(ResourceType::Group, "billing"),
    /// ]).await?;
    ///
    /// let on_groups = AclFilter::default().with_resource_type(ResourceType::Group);
    /// let listed = client.admin().list_acls(&on_groups).await?;
    /// assert_eq!(listed, [read(ResourceType::Group, "billing")]);
    /// # Ok(()) });
    /// ```
    pub async fn create_acls(&self, acls: impl IntoIterator<Item = Acl>) -> Result<()> {
        let creations: Vec<_> = acls.into_iter().map(creation).collect::<Result<_>>()?;
        for some in creations.chunks(ACLS_AT_ONCE) {
            let creations = some.to_vec();
            let request = CreateAclsRequest { creations };
            let created = self.ask(self.cluster.attempts(), None, &request, |response| {
                if response.results.len() != some.len() {
                    return Err(Error::left_out());
                }
                (response.results.iter().zip(some)).try_for_each(|(result, acl)| {
                    Error::check(result.error_code, result.error_message.as_deref()).map_err(|it| {
                        let (principal, name) =
                            (acl.principal.as_str(), acl.resource_name.as_str());
                        it.within(format!("the ACL for {principal:?} on {name:?}"))
                    })
                })
            });
            created.await?;
        }
        Ok(())
    }

    /// The ACLs that the filter picks, in order.
    pub async fn list_acls(&self, filter: &AclFilter) -> Result<Vec<Acl>> {
        let filter = on_the_wire(filter)?;
        let request = DescribeAclsRequest {
            resource_type_filter: filter.resource_type_filter,
            resource_name_filter: filter.resource_name_filter,
            pattern_type_filter: filter.pattern_type_filter,
            principal_filter: filter.principal_filter,
            host_filter: filter.host_filter,
            operation: filter.operation,
            permission_type: filter.permission_type,
        };
        let asking = self.ask(self.cluster.attempts(), None, &request, described);
        asking.await
    }

    /// Removes the ACLs that the filter picks, and returns them in order. The default filter picks
    /// all. If an answer is lost, those that its request removed are missing from the list.
    pub async fn delete_acls(&self, filter: &AclFilter) -> Result<Vec<Acl>> {
        let filters = vec![on_the_wire(filter)?];
        let request = DeleteAclsRequest { filters };
        let asking = self.ask(self.cluster.attempts(), None, &request, |response| {
            let result = only(response.filter_results)?;
            Error::check(result.error_code, result.error_message.as_deref())?;
            read_acls(result.matching_acls)
        });
        asking.await
    }
}

fn creation(acl: Acl) -> Result<AclCreation> {
    check_name("an ACL's resource name", &acl.name)?;
    check_name("an ACL's principal", &acl.principal)?;
    check_name("an ACL's host", &acl.host)?;
    Ok(AclCreation {
        resource_type: acl.resource_type.code(),
        resource_name: acl.name.into(),
        resource_pattern_type: acl.pattern_type.code(),
        principal: acl.principal.into(),
        host: acl.host.into(),
        operation: acl.operation.code(),
        permission_type: acl.permission.code(),
    })
}

fn on_the_wire(filter: &AclFilter) -> Result<DeleteAclsFilter> {
    let text = |what, text: &Option<String>| {
        check_string(what, text.as_deref().unwrap_or_default())?;
        Ok(text.as_deref().map(Str::copy_from))
    };
    Ok(DeleteAclsFilter {
        resource_type_filter: filter.resource_type.map_or(ANY, ResourceType::code),
        resource_name_filter: text("the filter's name", &filter.name)?,
        pattern_type_filter: filter.pattern.code(),
        principal_filter: text("the filter's principal", &filter.principal)?,
        host_filter: text("the filter's host", &filter.host)?,
        operation: filter.operation.map_or(ANY, AclOperation::code),
        permission_type: filter.permission.map_or(ANY, Permission::code),
    })
}

fn described(response: DescribeAclsResponse) -> Result<Vec<Acl>> {
    Error::check(response.error_code, response.error_message.as_deref())?;
    read_acls(response.resources.iter().flat_map(|resource| {
        resource.acls.iter().map(|acl| DeleteAclsMatchingAcl {
            resource_type: resource.resource_type,
            resource_name: resource.resource_name.clone(),
            pattern_type: resource.pattern_type,
            principal: acl.principal.clone(),
            host: acl.host.clone(),
            operation: acl.operation,
            permission_type: acl.permission_type,
            ..Default::default()
        })
    }))
}

/// One that cannot be read fails the call: a list that hid it would misstate who may do what.
fn read_acls(listed: impl IntoIterator<Item = DeleteAclsMatchingAcl>) -> Result<Vec<Acl>> {
    let read = |acl: &DeleteAclsMatchingAcl| {
        Some(Acl {
            resource_type: ResourceType::from_code(acl.resource_type)?,
            pattern_type: PatternType::from_code(acl.pattern_type)?,
            name: acl.resource_name.to_string(),
            principal: acl.principal.to_string(),
            host: acl.host.to_string(),
            operation: AclOperation::from_code(acl.operation)?,
            permission: Permission::from_code(acl.permission_type)?,
        })
    };
    let mut acls = Vec::new();
    for acl in listed {
        Error::check(acl.error_code, acl.error_message.as_deref())?;
        acls.push(read(&acl).ok_or_else(|| {
            let message = "the broker has an ACL of a kind that this client does not know";
            Error::new(ErrorKind::Unsupported, message)
        })?);
    }
    acls.sort();
    Ok(acls)
}

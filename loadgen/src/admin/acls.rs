//! `admin acls`. The same options describe the ACLs to add, and pick those to list or delete.

use clap::{Args, Subcommand};
use ringwake::client::{
    Acl, AclFilter, AclOperation, Admin, PatternFilter, PatternType, Permission, ResourceType,
};

use super::{parse_user, refused};
use crate::error::Error;

#[derive(Subcommand)]
pub enum Action {
    /// Show the ACLs that match every option given
    List(AclOptions),
    /// Add an ACL for each operation. It needs a user, an operation and a resource
    Add(AclOptions),
    /// Remove the ACLs that `list` shows for the same options. It needs a user or a resource
    Delete(AclOptions),
}

#[derive(Args)]
pub struct AclOptions {
    /// A SASL name, a certificate's subject such as CN=billing, or * for everyone
    #[arg(long, value_name = "NAME", value_parser = parse_user)]
    user: Option<String>,

    /// read, write, create, delete, alter, describe, describe-configs, alter-configs,
    /// idempotent-write, cluster-action or all
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = parse_operation)]
    operation: Vec<AclOperation>,

    /// A topic, or * for all
    #[arg(long, value_name = "NAME", group = "resource")]
    topic: Option<String>,

    /// A consumer group, or * for all
    #[arg(long, value_name = "NAME", group = "resource")]
    group: Option<String>,

    /// A transactional id, or * for all
    #[arg(long, value_name = "NAME", group = "resource")]
    transactional_id: Option<String>,

    /// The cluster itself
    #[arg(long, group = "resource")]
    cluster: bool,

    /// Cover every resource whose name starts with the one given
    #[arg(long, requires = "resource", conflicts_with = "cluster")]
    prefixed: bool,

    /// The clients' IP address [default: any]
    #[arg(long, value_name = "ADDRESS")]
    host: Option<String>,

    /// Forbid it, whatever other ACLs allow
    #[arg(long)]
    deny: bool,
}

impl Action {
    /// Returns the lines to print.
    pub async fn perform(&self, admin: &Admin) -> Result<Vec<String>, Error> {
        let (mut acls, mut verb) = (Vec::new(), "");
        match self {
            Self::List(options) => {
                for filter in options.filters() {
                    acls.extend(
                        admin
                            .list_acls(&filter)
                            .await
                            .map_err(refused("list ACLs"))?,
                    );
                }
            }
            Self::Add(options) => {
                (acls, verb) = (options.acls()?, "added: ");
                (admin.create_acls(acls.clone()).await).map_err(refused("add the ACLs"))?;
            }
            Self::Delete(options) if options.user.is_none() && options.resource().is_none() => {
                let message = "`acls delete` needs --user or a resource, or it would remove all";
                return Err(Error::Options(message.into()));
            }
            Self::Delete(options) => {
                verb = "deleted: ";
                for filter in options.filters() {
                    let deleted = admin.delete_acls(&filter).await;
                    acls.extend(deleted.map_err(refused("delete the ACLs"))?);
                }
            }
        }
        if acls.is_empty() {
            crate::output::note("no ACL matches");
        }
        Ok(acls
            .iter()
            .map(|it| format!("{verb}{}", describe(it)))
            .collect())
    }
}

impl AclOptions {
    fn resource(&self) -> Option<(ResourceType, &str)> {
        let names = [
            (ResourceType::Topic, self.topic.as_deref()),
            (ResourceType::Group, self.group.as_deref()),
            (
                ResourceType::TransactionalId,
                self.transactional_id.as_deref(),
            ),
            (ResourceType::Cluster, self.cluster.then_some(Acl::CLUSTER)),
        ];
        (names.into_iter()).find_map(|(kind, name)| Some((kind, name?)))
    }

    fn principal(&self) -> Option<String> {
        self.user.as_ref().map(|user| format!("User:{user}"))
    }

    fn acls(&self) -> Result<Vec<Acl>, Error> {
        let (Some(principal), Some((kind, name)), [_, ..]) =
            (self.principal(), self.resource(), &self.operation[..])
        else {
            return Err(Error::Options(
                "`acls add` needs --user, --operation and one of --topic, --group, --transactional-id and --cluster".into(),
            ));
        };
        let acl = |&operation| {
            let acl = match self.deny {
                true => Acl::deny(&principal, operation, kind, name),
                false => Acl::allow(&principal, operation, kind, name),
            };
            let acl = acl.at_host(self.host.as_deref().unwrap_or("*"));
            if self.prefixed { acl.prefixed() } else { acl }
        };
        Ok(self.operation.iter().map(acl).collect())
    }

    fn filters(&self) -> Vec<AclFilter> {
        let filter = |operation| AclFilter {
            resource_type: self.resource().map(|(kind, _)| kind),
            pattern: match self.prefixed {
                true => PatternFilter::Prefixed,
                false => PatternFilter::Any,
            },
            name: self.resource().map(|(_, name)| name.to_owned()),
            principal: self.principal(),
            host: self.host.clone(),
            operation,
            permission: self.deny.then_some(Permission::Deny),
        };
        match &self.operation[..] {
            [] => vec![filter(None)],
            operations => operations.iter().map(|it| filter(Some(*it))).collect(),
        }
    }
}

/// Takes Kafka's spellings too, such as `DescribeConfigs` and `DESCRIBE_CONFIGS`.
fn parse_operation(text: &str) -> Result<AclOperation, &'static str> {
    let name = text.replace(['-', '_'], "");
    let is_named = |operation: &AclOperation| format!("{operation:?}").eq_ignore_ascii_case(&name);
    (AclOperation::VALUES.iter().copied().find(is_named))
        .ok_or("expected an operation such as read, write, describe or all; --help lists them")
}

fn describe(acl: &Acl) -> String {
    let Acl {
        permission,
        principal,
        operation,
        resource_type,
        name,
        host,
        ..
    } = acl;
    let pattern = match acl.pattern_type {
        PatternType::Literal => "",
        PatternType::Prefixed => " prefix",
    };
    format!(
        "{permission:?} {principal:?} to {operation:?} {resource_type:?}{pattern} {name:?} from {host:?}"
    )
}

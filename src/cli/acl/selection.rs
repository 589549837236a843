//! The flags that describe the ACLs to create, and pick those to list or delete.

use std::fmt::Debug;

use clap::{ArgGroup, Args};

use crate::cli::command::CommandError;
use crate::cli::user::parse_user;
use crate::client::{Acl, AclFilter, AclOperation, PatternFilter, Permission, ResourceType};

const MAX_COMBINATIONS: usize = 10_000;

#[derive(Args)]
#[command(group = ArgGroup::new("resource").multiple(true))]
pub(super) struct Selection {
    /// A SASL name, a certificate's subject such as CN=billing, or * for everyone. May be repeated
    #[arg(short, long, value_name = "NAME", value_parser = parse_user)]
    user: Vec<String>,

    /// Like --user, with the type before the name, as in User:billing
    #[arg(long, value_name = "TYPE:NAME", value_parser = parse_principal)]
    principal: Vec<String>,

    /// read, write, create, delete, alter, describe, describe-configs, alter-configs,
    /// idempotent-write, cluster-action or all
    #[arg(short, long, value_name = "NAME,...", value_delimiter = ',')]
    #[arg(value_parser = parse_operation)]
    operation: Vec<AclOperation>,

    /// Topics, or * for all
    #[arg(
        short,
        long,
        value_name = "NAME,...",
        value_delimiter = ',',
        group = "resource"
    )]
    topic: Vec<String>,

    /// A consumer group, or * for all. May be repeated
    #[arg(short, long, value_name = "NAME", group = "resource")]
    group: Vec<String>,

    /// A transactional id, or * for all. May be repeated
    #[arg(long, value_name = "NAME", group = "resource")]
    transactional_id: Vec<String>,

    /// The cluster itself
    #[arg(long, group = "resource")]
    cluster: bool,

    /// The names are prefixes: an ACL covers every resource that starts with one
    #[arg(long, requires = "resource", conflicts_with = "cluster")]
    prefixed: bool,

    /// The names are whole, which is what `create` makes by default
    #[arg(long, requires = "resource", conflicts_with = "prefixed")]
    literal: bool,

    /// The clients' IP address [default: any]
    #[arg(long, value_name = "ADDRESS")]
    host: Option<String>,

    /// ACLs that allow, which is what `create` makes by default
    #[arg(long)]
    allow: bool,

    /// ACLs that forbid, whatever others allow
    #[arg(long, conflicts_with = "allow")]
    deny: bool,
}

impl Selection {
    pub(super) fn names_user_or_resource(&self) -> bool {
        !self.principals().is_empty() || !self.resources().is_empty()
    }

    pub(super) fn acls(&self) -> Result<Vec<Acl>, CommandError> {
        let acl = |filter: AclFilter| {
            let new = if self.deny { Acl::deny } else { Acl::allow };
            let (kind, name) = filter.resource_type.zip(filter.name)?;
            let acl = new(filter.principal?, filter.operation?, kind, name);
            let acl = acl.at_host(self.host.as_deref().unwrap_or("*"));
            Some(if self.prefixed { acl.prefixed() } else { acl })
        };
        let acls: Option<_> = self.filters()?.into_iter().map(acl).collect();
        acls.ok_or_else(|| {
            CommandError::usage(
                "an ACL needs a user, an operation and a resource\n  give --user, --operation, \
                 and --topic, --group, --transactional-id or --cluster",
            )
        })
    }

    /// One for each combination of the values given.
    pub(super) fn filters(&self) -> Result<Vec<AclFilter>, CommandError> {
        let (principals, resources) = (or_any(self.principals()), or_any(self.resources()));
        let operations = or_any(self.operation.clone());
        let count = (principals.len() * resources.len()).saturating_mul(operations.len());
        if count > MAX_COMBINATIONS {
            return Err(CommandError::usage(format!(
                "the flags make {count} combinations\n  give up to {MAX_COMBINATIONS} at once"
            )));
        }
        let allow = self.allow.then_some(Permission::Allow);
        let mut filters = Vec::new();
        for principal in &principals {
            for resource in &resources {
                filters.extend(operations.iter().map(|&operation| AclFilter {
                    resource_type: resource.map(|(kind, _)| kind),
                    pattern: match (self.prefixed, self.literal) {
                        (true, _) => PatternFilter::Prefixed,
                        (_, true) => PatternFilter::Literal,
                        _ => PatternFilter::Any,
                    },
                    name: resource.map(|(_, name)| name.to_owned()),
                    principal: principal.clone(),
                    host: self.host.clone(),
                    operation,
                    permission: self.deny.then_some(Permission::Deny).or(allow),
                }));
            }
        }
        Ok(filters)
    }

    fn principals(&self) -> Vec<String> {
        let users = self.user.iter().map(|user| format!("User:{user}"));
        users.chain(self.principal.clone()).collect()
    }

    fn resources(&self) -> Vec<(ResourceType, &str)> {
        // No topic's name has a space, so one after a comma is no part of it.
        let topics = self.topic.iter().map(|it| (ResourceType::Topic, it.trim()));
        let groups = self.group.iter().map(|it| (ResourceType::Group, &**it));
        let ids = (self.transactional_id.iter()).map(|it| (ResourceType::TransactionalId, &**it));
        let cluster = (self.cluster).then_some((ResourceType::Cluster, Acl::CLUSTER));
        topics.chain(groups).chain(ids).chain(cluster).collect()
    }
}

/// In a filter, `None` matches any value.
fn or_any<T>(values: Vec<T>) -> Vec<Option<T>> {
    match values.is_empty() {
        true => vec![None],
        false => values.into_iter().map(Some).collect(),
    }
}

fn parse_principal(text: &str) -> Result<String, &'static str> {
    (text.contains(':').then(|| text.to_owned())).ok_or("expected TYPE:NAME, such as User:billing")
}

/// Takes Kafka's spellings too, such as `DescribeConfigs` and `DESCRIBE_CONFIGS`.
fn parse_operation(text: &str) -> Result<AclOperation, &'static str> {
    let name = text.trim().replace(['-', '_'], "");
    let is_named = |operation: &AclOperation| format!("{operation:?}").eq_ignore_ascii_case(&name);
    (AclOperation::VALUES.iter().copied().find(is_named))
        .ok_or("expected an operation such as read, write, describe or all; --help lists them")
}

/// `DescribeConfigs` as it is typed: `describe-configs`.
pub(super) fn dashed(variant: impl Debug) -> String {
    let mut text = String::new();
    for character in format!("{variant:?}").chars() {
        if character.is_ascii_uppercase() && !text.is_empty() {
            text.push('-');
        }
        text.push(character.to_ascii_lowercase());
    }
    text
}

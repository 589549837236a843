//! Who may log in, what each may do, and how much. All but [`Access`] are stored, so their layouts
//! are fixed.

use std::fmt;

use imbl::{OrdMap, OrdSet};
use rkyv::{Archive, Deserialize, Serialize};

use crate::protocol::{
    Acl, AclFilter, AclOperation, PatternFilter, PatternType, Permission, QuotaEntity, QuotaKind,
    ResourceType, ScramMechanism,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Access {
    /// Each has one or two credentials, in order of mechanism.
    pub users: OrdMap<String, Vec<ScramCredential>>,
    pub acls: OrdSet<Acl>,
    /// Each has at least one, in order of kind.
    pub quotas: OrdMap<QuotaEntity, Vec<Quota>>,
}

/// What is kept of a password (RFC 5802). Logging in takes more than this.
#[derive(Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct ScramCredential {
    pub mechanism: ScramMechanism,
    pub iterations: u32,
    pub salt: Vec<u8>,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl fmt::Debug for ScramCredential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "ScramCredential({:?}, ..)", self.mechanism)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Quota {
    pub kind: QuotaKind,
    /// Finite and above zero.
    pub limit: f64,
}

impl Eq for Quota {}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct AclChanges {
    pub added: Vec<Acl>,
    pub removed: Vec<Acl>,
}

impl Acl {
    /// It sorts before or with every ACL of this resource pattern.
    pub(crate) fn least(
        resource_type: ResourceType,
        pattern_type: PatternType,
        name: String,
    ) -> Self {
        Self {
            resource_type,
            pattern_type,
            name,
            principal: String::new(),
            host: String::new(),
            operation: AclOperation::All,
            permission: Permission::Deny,
        }
    }
}

impl AclFilter {
    pub fn matches(&self, acl: &Acl) -> bool {
        fn agrees<T: PartialEq>(wanted: &Option<T>, found: &T) -> bool {
            wanted.as_ref().is_none_or(|wanted| wanted == found)
        }
        let is_named = match (self.pattern, acl.pattern_type, &self.name) {
            (PatternFilter::Literal, PatternType::Prefixed, _)
            | (PatternFilter::Prefixed, PatternType::Literal, _) => false,
            (_, _, None) => true,
            (PatternFilter::Match, PatternType::Prefixed, Some(name)) => {
                name.starts_with(&acl.name)
            }
            (PatternFilter::Match, PatternType::Literal, _) if acl.name == "*" => true,
            (_, _, Some(name)) => *name == acl.name,
        };
        is_named
            && agrees(&self.resource_type, &acl.resource_type)
            && agrees(&self.principal, &acl.principal)
            && agrees(&self.host, &acl.host)
            && agrees(&self.operation, &acl.operation)
            && agrees(&self.permission, &acl.permission)
    }
}

impl Access {
    /// In order, every ACL that `filter` may match. They are few if it names a resource exactly.
    pub fn acl_candidates<'a>(
        &'a self,
        filter: &'a AclFilter,
    ) -> Box<dyn Iterator<Item = &'a Acl> + 'a> {
        let Some(name) = filter
            .name
            .as_ref()
            .filter(|_| filter.pattern != PatternFilter::Match)
        else {
            return Box::new(self.acls.iter());
        };
        let of_pattern = move |resource_type, pattern_type| {
            let least = Acl::least(resource_type, pattern_type, name.clone());
            self.acls.range(least..).take_while(move |acl| {
                (acl.resource_type, acl.pattern_type, &acl.name)
                    == (resource_type, pattern_type, name)
            })
        };
        Box::new(ResourceType::VALUES.iter().flat_map(move |&resource_type| {
            (PatternType::VALUES.iter())
                .flat_map(move |&pattern| of_pattern(resource_type, pattern))
        }))
    }

    pub(super) fn set_user(&mut self, name: String, credentials: Vec<ScramCredential>) {
        match credentials.is_empty() {
            true => self.users.remove(&name),
            false => self.users.insert(name, credentials),
        };
    }

    pub(super) fn change_acls(&mut self, changes: AclChanges) {
        for acl in &changes.removed {
            self.acls.remove(acl);
        }
        self.acls.extend(changes.added);
    }

    pub(super) fn set_quotas(&mut self, entity: QuotaEntity, quotas: Vec<Quota>) {
        match quotas.is_empty() {
            true => self.quotas.remove(&entity),
            false => self.quotas.insert(entity, quotas),
        };
    }
}

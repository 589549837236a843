//! Who may log in, what each may do, and how much. All but [`Access`] are stored, so their layouts
//! are fixed.

use std::fmt;

use imbl::{OrdMap, OrdSet};
use rkyv::{Archive, Deserialize, Serialize};

use crate::protocol::{Acl, QuotaEntity, QuotaKind, ScramMechanism};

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

impl Access {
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

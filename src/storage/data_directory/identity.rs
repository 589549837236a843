//! The `identity` file: whose data a directory holds. It is text, so that an operator can read it.

use std::fmt;

use super::DirectoryFault;
use crate::protocol::NodeId;

/// The version of the directory's layout as a whole.
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Identity {
    pub(super) node: NodeId,
    pub(super) directory_id: u64,
    pub(super) cluster_id: Option<String>,
}

impl Identity {
    pub(super) fn parse(text: &str) -> Result<Self, DirectoryFault> {
        let value = |name: &str| {
            text.lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
        };
        let version = value("ringwake.format").and_then(|version| version.parse().ok());
        let fields = || {
            Some(Self {
                node: NodeId(value("node.id")?.parse().ok()?),
                directory_id: u64::from_str_radix(value("directory.id")?, 16).ok()?,
                cluster_id: value("cluster.id").map(str::to_owned),
            })
        };
        match version {
            Some(found) if found > FORMAT_VERSION => Err(DirectoryFault::NewerFormat {
                found,
                known: FORMAT_VERSION,
            }),
            Some(FORMAT_VERSION) => fields()
                .filter(|identity| identity.directory_id != 0 && text.ends_with('\n'))
                .ok_or(DirectoryFault::DamagedIdentity),
            _ => Err(DirectoryFault::DamagedIdentity),
        }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "ringwake.format={FORMAT_VERSION}")?;
        writeln!(formatter, "node.id={}", self.node)?;
        writeln!(formatter, "directory.id={:016x}", self.directory_id)?;
        match &self.cluster_id {
            Some(cluster_id) => writeln!(formatter, "cluster.id={cluster_id}"),
            None => Ok(()),
        }
    }
}

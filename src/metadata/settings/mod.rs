//! Settings: one table of them, the checks it drives, and the value in force.
//!
//! A value comes from the first of these that has one: the topic, the cluster, this node's
//! `--set` flags, the default. Only checked values, in their canonical spelling, are kept.

mod definition;
mod layers;
mod reference;
mod table;
#[cfg(test)]
mod tests;
mod typed;
mod units;
mod validate;

use std::collections::BTreeMap;

pub use definition::{BrokerName, Fallback, Kind, Scope, Setting};
pub use layers::{Assignment, Layers, Source};
pub use reference::reference;
pub use table::TABLE;
pub use typed::{
    BalancerSettings, BrokerSettings, ElectionSettings, GroupSettings, InternalTopicSettings,
    TopicSettings, TransactionSettings,
};
pub use units::{parse_bytes, without_unit};
pub use validate::{Level, SettingError};

/// Values by name, as given at one level.
pub type Overrides = BTreeMap<String, String>;

/// The values of a node's `--set` flags.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSettings {
    overrides: Overrides,
}

impl NodeSettings {
    /// Checks each name and value. Of two values for one name, the later holds.
    pub fn parse(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, SettingError> {
        let mut overrides = Overrides::new();
        for (name, value) in pairs {
            let name = name.as_ref();
            let value = Level::Node.check(name, value.as_ref())?;
            overrides.insert(name.to_owned(), value);
        }
        Ok(Self { overrides })
    }

    /// The values that the node registers, because all nodes must agree on them.
    pub fn shared(&self) -> Vec<(String, String)> {
        let names = table::SHARED.iter().map(|setting| setting.broker_name());
        let given = names.filter_map(|name| self.overrides.get_key_value(name));
        given
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    /// A line to log for each of these settings that is not needed.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let names = self.overrides.keys();
        names.filter_map(|name| Level::Node.remark(name))
    }
}

//! Reading and changing the settings of topics and brokers.

use super::{Admin, only};
use crate::client::limits::{check_string, check_topic_name};
use crate::client::{Error, Result};
use crate::protocol::messages::describe_configs::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult,
};
use crate::protocol::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};
use crate::protocol::{NodeId, Str};

const TOPIC_RESOURCE: i8 = 2;
const BROKER_RESOURCE: i8 = 4;
const SET: i8 = 0;
const DELETE: i8 = 1;

/// Something that has settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfigResource<'a> {
    /// The topic of this name.
    Topic(&'a str),
    /// The broker of this id.
    Broker(i32),
    /// The values that have been set for all brokers at once.
    Cluster,
}

/// One setting and its present value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigEntry {
    /// Its name.
    pub name: String,
    /// `None` if it has none, or is sensitive.
    pub value: Option<String>,
    /// Where the value comes from.
    pub source: ConfigSource,
    /// Whether it cannot be changed while the broker runs.
    pub is_read_only: bool,
    /// Whether it is a secret, which brokers do not show.
    pub is_sensitive: bool,
}

/// Where a setting's value comes from. Earlier variants override later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConfigSource {
    /// It was set on the topic.
    Topic,
    /// It was set for this broker while it ran.
    Broker,
    /// It was set for all brokers.
    Cluster,
    /// The broker was started with it.
    Startup,
    /// Nobody has set it.
    Default,
    /// The broker did not say.
    Unknown,
}

/// A change to one setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigChange {
    name: String,
    value: Option<String>,
}

impl ConfigChange {
    /// Gives the setting this value.
    pub fn set(name: impl Into<String>, value: impl Into<String>) -> Self {
        let (name, value) = (name.into(), Some(value.into()));
        Self { name, value }
    }

    /// Removes the resource's own value, so that the next [source](ConfigSource) applies.
    pub fn reset(name: impl Into<String>) -> Self {
        let name = name.into();
        Self { name, value: None }
    }
}

impl ConfigResource<'_> {
    /// Its type and name on the wire, and the broker that must be asked, if one must.
    fn locate(self) -> Result<(i8, Str, Option<NodeId>)> {
        Ok(match self {
            Self::Topic(name) => {
                check_topic_name(name)?;
                (TOPIC_RESOURCE, Str::copy_from(name), None)
            }
            Self::Broker(id) => (BROKER_RESOURCE, id.to_string().into(), Some(NodeId(id))),
            Self::Cluster => (BROKER_RESOURCE, Str::default(), None),
        })
    }

    fn blame(self, error: Error) -> Error {
        match self {
            Self::Topic(name) => error.in_topic(name),
            Self::Broker(_) | Self::Cluster => error,
        }
    }
}

impl Admin {
    /// The resource's settings, in order of name.
    pub async fn describe_configs(&self, resource: ConfigResource<'_>) -> Result<Vec<ConfigEntry>> {
        let (resource_type, name, node) = resource.locate()?;
        let request = DescribeConfigsRequest {
            resources: vec![DescribeConfigsResource {
                resource_type,
                resource_name: name,
                configuration_keys: None,
            }],
            ..Default::default()
        };
        let described = self.ask(self.cluster.attempts(), node, &request, |response| {
            let result = only(response.results)?;
            Error::check(result.error_code, result.error_message.as_deref())?;
            Ok(result.configs.into_iter().map(entry).collect::<Vec<_>>())
        });
        let mut entries = described.await.map_err(|error| resource.blame(error))?;
        entries.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(entries)
    }

    /// Makes all of these changes or none, and leaves the other settings as they are.
    pub async fn alter_configs(
        &self,
        resource: ConfigResource<'_>,
        changes: impl IntoIterator<Item = ConfigChange>,
    ) -> Result<()> {
        let (resource_type, name, node) = resource.locate()?;
        let configs = changes
            .into_iter()
            .map(alterable)
            .collect::<Result<Vec<_>>>()?;
        let request = IncrementalAlterConfigsRequest {
            resources: vec![AlterConfigsResource {
                resource_type,
                resource_name: name,
                configs,
            }],
            validate_only: false,
        };
        let altered = self.ask(self.cluster.attempts(), node, &request, |response| {
            let result = only(response.responses)?;
            Error::check(result.error_code, result.error_message.as_deref())
        });
        altered.await.map_err(|error| resource.blame(error))
    }
}

fn alterable(change: ConfigChange) -> Result<AlterableConfig> {
    check_string("a setting's name", &change.name)?;
    check_string(
        "a setting's value",
        change.value.as_deref().unwrap_or_default(),
    )?;
    Ok(AlterableConfig {
        name: change.name.into(),
        config_operation: if change.value.is_some() { SET } else { DELETE },
        value: change.value.map(Str::from),
    })
}

fn entry(config: DescribeConfigsResourceResult) -> ConfigEntry {
    ConfigEntry {
        name: config.name.to_string(),
        value: config.value.as_deref().map(String::from),
        source: match config.config_source {
            1 => ConfigSource::Topic,
            2 => ConfigSource::Broker,
            3 => ConfigSource::Cluster,
            4 => ConfigSource::Startup,
            5 => ConfigSource::Default,
            _ if config.is_default => ConfigSource::Default,
            _ => ConfigSource::Unknown,
        },
        is_read_only: config.read_only,
        is_sensitive: config.is_sensitive,
    }
}

//! DescribeConfigs: the settings table, with the values in force for a topic, this node or the
//! cluster.

use super::admin::{distinct, status};
use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::controller::{Reason, Refusal, check_topic_name};
use crate::metadata::settings::{Assignment, Kind, Layers, Setting, Source, TABLE};
use crate::metadata::{Image, quoted};
use crate::protocol::AclOperation;
use crate::protocol::messages::describe_configs::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult,
    DescribeConfigsResponse, DescribeConfigsResult, DescribeConfigsSynonym,
};
use crate::protocol::{NodeId, Str};
use crate::runtime;
use crate::security::acl;

/// A reply describes this many settings, which is all of over 10,000 topics. The resources past
/// that are refused.
const MAX_DESCRIBED_SETTINGS: usize = 400_000;
/// The same where each brings its documentation.
const MAX_DOCUMENTED_SETTINGS: usize = 200_000;
/// The types of resource that have settings.
const TOPIC: i8 = 2;
const BROKER: i8 = 4;

/// What a resource's type and name stand for.
pub enum Resource {
    Topic,
    /// A broker with an empty name.
    Cluster,
    Node(NodeId),
}

impl Resource {
    pub fn parse(resource_type: i8, name: &str) -> Result<Self, Refusal> {
        let invalid = |message| Reason::InvalidRequest.because(message);
        match resource_type {
            TOPIC => Ok(Self::Topic),
            BROKER if name.is_empty() => Ok(Self::Cluster),
            BROKER => match name.parse() {
                Ok(id) => Ok(Self::Node(NodeId(id))),
                Err(_) => Err(invalid(format!("{} is not a node id", quoted(name)))),
            },
            _ => Err(invalid("only topics and brokers have settings".to_owned())),
        }
    }

    /// What the ACLs know it as.
    pub fn guarded<'a>(&self, name: &'a str) -> acl::Resource<'a> {
        match self {
            Self::Topic => acl::Resource::Topic(name),
            Self::Cluster | Self::Node(_) => acl::Resource::Cluster,
        }
    }
}

/// Kafka's `ConfigSource`.
pub fn source_code(source: Source) -> i8 {
    match source {
        Source::Topic => 1,
        Source::Cluster => 3,
        Source::Node => 4,
        Source::Default => 5,
    }
}

/// Kafka's `ConfigType`.
fn type_code(kind: Kind) -> i8 {
    match kind {
        Kind::Boolean | Kind::Off(_) => 1,
        Kind::OneOf(_) | Kind::Text => 2,
        Kind::Int(..) => 3,
        Kind::Long(..) => 5,
        Kind::Ratio => 6,
        Kind::ListOf(_) => 7,
    }
}

pub async fn describe_configs(
    cluster: &Cluster,
    session: &Session,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let image = cluster.image();
    let describer = Describer {
        cluster,
        session,
        image: &image,
        with_synonyms: request.include_synonyms,
        with_documentation: request.include_documentation,
    };
    let mut allowance = match request.include_documentation {
        true => MAX_DOCUMENTED_SETTINGS,
        false => MAX_DESCRIBED_SETTINGS,
    };
    let key = |it: &DescribeConfigsResource| (it.resource_type, it.resource_name.clone());
    let mut response = DescribeConfigsResponse::default();
    for (resource, _) in distinct(request.resources, key) {
        let mut described = match allowance {
            0 => Err(Reason::OverLimit.because("the reply is full; ask for fewer resources")),
            _ => describer.describe(&resource),
        };
        let configs = described.as_mut().map(std::mem::take).unwrap_or_default();
        allowance = allowance.saturating_sub(configs.len());
        let (error_code, error_message) = status(described);
        response.results.push(DescribeConfigsResult {
            error_code,
            error_message,
            resource_type: resource.resource_type,
            resource_name: resource.resource_name,
            configs,
        });
        runtime::yield_if_needed().await;
    }
    response
}

struct Describer<'a> {
    cluster: &'a Cluster,
    session: &'a Session,
    image: &'a Image,
    with_synonyms: bool,
    with_documentation: bool,
}

impl Describer<'_> {
    fn describe(
        &self,
        resource: &DescribeConfigsResource,
    ) -> Result<Vec<DescribeConfigsResourceResult>, Refusal> {
        let name = &resource.resource_name;
        let kind = Resource::parse(resource.resource_type, name)?;
        let operation = AclOperation::DescribeConfigs;
        (self.session).check_admin(self.cluster, operation, kind.guarded(name))?;
        let mut layers = Layers {
            node: self.cluster.node_settings(),
            image: self.image,
            topic: None,
        };
        let mut entries = match kind {
            Resource::Topic => {
                check_topic_name(name)?;
                let topic = self.image.topic(name);
                layers.topic = Some(topic.ok_or_else(|| Refusal::unknown_topic(name))?);
                self.of_topic(layers)
            }
            Resource::Cluster => self.of_cluster(layers),
            Resource::Node(id) if id == self.cluster.node_id() => self.of_node(layers),
            Resource::Node(id) => {
                let own = self.cluster.node_id();
                let message = format!("this is node {own}; ask node {id} for its settings");
                return Err(Reason::InvalidRequest.because(message));
            }
        };
        // As in Kafka, an empty list asks for everything too.
        if let Some(keys @ [_, ..]) = resource.configuration_keys.as_deref() {
            entries.retain(|entry| keys.contains(&entry.name));
            entries.shrink_to_fit();
        }
        Ok(entries)
    }

    fn of_topic(&self, layers: Layers<'_>) -> Vec<DescribeConfigsResourceResult> {
        let settings = TABLE.iter().filter(|setting| setting.is_per_topic());
        settings
            .map(|setting| self.in_force(layers, setting, setting.name))
            .collect()
    }

    /// Every setting under its first broker-level name, and under any other that is set.
    fn of_node(&self, layers: Layers<'_>) -> Vec<DescribeConfigsResourceResult> {
        let mut entries = Vec::new();
        for setting in TABLE.iter().filter(|it| it.broker_names().next().is_some()) {
            entries.push(self.in_force(layers, setting, setting.broker_name()));
            for synonym in setting.broker_names().skip(1) {
                let given = (layers.assignments(setting)).find(|it| it.name == synonym.name);
                entries.extend(given.map(|given| self.as_given(layers, setting, &given)));
            }
        }
        entries
    }

    /// Only what has been set cluster-wide, as in Kafka.
    fn of_cluster(&self, layers: Layers<'_>) -> Vec<DescribeConfigsResourceResult> {
        let entries = TABLE.iter().flat_map(|setting| {
            let given = (layers.assignments(setting)).filter(|it| it.source == Source::Cluster);
            given.map(move |given| self.as_given(layers, setting, &given))
        });
        entries.collect()
    }

    fn in_force(
        &self,
        layers: Layers<'_>,
        setting: &'static Setting,
        name: &'static str,
    ) -> DescribeConfigsResourceResult {
        let in_force = layers.in_force(setting);
        DescribeConfigsResourceResult {
            name: name.into(),
            value: Some(Str::copy_from(&in_force.scaled_value())),
            ..self.as_given(layers, setting, &in_force)
        }
    }

    fn as_given(
        &self,
        layers: Layers<'_>,
        setting: &'static Setting,
        given: &Assignment<'_>,
    ) -> DescribeConfigsResourceResult {
        let synonyms = layers
            .assignments(setting)
            .map(|it| DescribeConfigsSynonym {
                name: it.name.into(),
                value: Some(Str::copy_from(&it.value)),
                source: source_code(it.source),
            });
        DescribeConfigsResourceResult {
            name: given.name.into(),
            value: Some(Str::copy_from(&given.value)),
            read_only: !setting.is_live(),
            is_default: given.source == Source::Default,
            config_source: source_code(given.source),
            is_sensitive: false,
            synonyms: match self.with_synonyms {
                true => synonyms.collect(),
                false => Vec::new(),
            },
            config_type: type_code(setting.kind),
            documentation: (self.with_documentation).then(|| setting.documentation().into()),
        }
    }
}

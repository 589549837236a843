//! CreateTopics, CreatePartitions and DeleteTopics.

use super::admin::{self, status, submit};
use super::describe_configs::source_code;
use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::controller::{
    Change, Layout, NewTopic, Operation, Outcome, Reason, Refusal, TopicSelector,
};
use crate::metadata::settings::{Layers, Level, TABLE};
use crate::metadata::{BrokerSettings, Topic};
use crate::protocol::AclOperation::{Alter, Create, Delete, Describe, DescribeConfigs};
use crate::protocol::messages::create_partitions::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreatePartitionsTopic,
    CreatePartitionsTopicResult,
};
use crate::protocol::messages::create_topics::{
    CreatableTopic, CreatableTopicConfigs, CreatableTopicResult, CreateTopicsRequest,
    CreateTopicsResponse,
};
use crate::protocol::messages::delete_topics::{
    DeletableTopicResult, DeleteTopicState, DeleteTopicsRequest, DeleteTopicsResponse,
};
use crate::protocol::{ErrorCode, Str, TopicId};
use crate::security::acl::Resource;

const FIRST_VERSION_WITH_SETTINGS: i16 = 5;

pub async fn create_topics(
    cluster: &Cluster,
    session: &Session,
    version: i16,
    request: CreateTopicsRequest,
) -> CreateTopicsResponse {
    let defaults = cluster.settings();
    let may_create_any = session.may(cluster, Create, Resource::Cluster);
    let creation = |topic: &CreatableTopic| {
        if !may_create_any {
            session.check_admin(cluster, Create, Resource::Topic(&topic.name))?;
        }
        new_topic(topic, &defaults).map(Change::CreateTopic)
    };
    let verdicts = submit(
        cluster,
        request.topics,
        |topic| topic.name.clone(),
        creation,
        request.validate_only,
        admin::timeout(request.timeout_ms),
    );
    let topics = verdicts.await.into_iter().map(|(topic, verdict)| {
        let mut result = CreatableTopicResult::default();
        if let Ok(Outcome::TopicCreated {
            id,
            partitions,
            replicas,
        }) = verdict
        {
            result.topic_id = id;
            if session.may(cluster, DescribeConfigs, Resource::Topic(&topic.name)) {
                result.num_partitions = partitions;
                result.replication_factor = replicas;
                result.configs = (version >= FIRST_VERSION_WITH_SETTINGS)
                    .then(|| settings_of(cluster, id, &topic));
            } else {
                result.topic_config_error_code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
            }
        }
        (result.error_code, result.error_message) = status(verdict);
        result.name = topic.name;
        result
    });
    CreateTopicsResponse {
        topics: topics.collect(),
        ..Default::default()
    }
}

fn new_topic(topic: &CreatableTopic, defaults: &BrokerSettings) -> Result<NewTopic, Refusal> {
    let layout = match (topic.num_partitions, topic.replication_factor) {
        (partitions, replicas) if topic.assignments.is_empty() => Layout::Even {
            partitions: match partitions {
                -1 => defaults.num_partitions,
                given => given,
            },
            replicas: match replicas {
                -1 => defaults.default_replication_factor,
                given => given,
            },
        },
        (-1, -1) => {
            let assignments = topic.assignments.iter();
            let indexed = assignments.map(|it| (it.partition_index, it.broker_ids.clone()));
            Layout::Assigned(indexed.collect())
        }
        _ => {
            let message = "with assignments, the partition count and replication factor must be -1";
            return Err(Reason::InvalidRequest.because(message));
        }
    };
    let settings = topic.configs.iter().map(|config| {
        let value = config.value.as_ref();
        admin::edit(&config.name, value, Operation::Set, Reason::InvalidConfig)
    });
    Ok(NewTopic {
        name: topic.name.to_string(),
        layout,
        settings: settings.collect::<Result<_, _>>()?,
    })
}

/// The settings of an accepted topic, or those it would have if it was only validated.
fn settings_of(
    cluster: &Cluster,
    id: TopicId,
    asked: &CreatableTopic,
) -> Vec<CreatableTopicConfigs> {
    let image = cluster.image();
    let topic = image.topic_by_id(id).cloned().unwrap_or_else(|| {
        let overrides = asked.configs.iter().filter_map(|config| {
            let value = Level::Topic.check(&config.name, config.value.as_ref()?);
            Some((config.name.to_string(), value.ok()?))
        });
        let topic = Topic {
            id,
            name: asked.name.as_str().into(),
            overrides: overrides.collect(),
            partitions: Default::default(),
        };
        topic.into()
    });
    let layers = Layers {
        node: cluster.node_settings(),
        image: &image,
        topic: Some(&topic),
    };
    let settings = TABLE.iter().filter(|setting| setting.is_per_topic());
    settings
        .map(|setting| {
            let in_force = layers.in_force(setting);
            CreatableTopicConfigs {
                name: setting.name.into(),
                value: Some(Str::copy_from(&in_force.scaled_value())),
                config_source: source_code(in_force.source),
                ..Default::default()
            }
        })
        .collect()
}

pub async fn create_partitions(
    cluster: &Cluster,
    session: &Session,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let growth = |topic: &CreatePartitionsTopic| {
        session.check_admin(cluster, Alter, Resource::Topic(&topic.name))?;
        let given = topic.assignments.as_ref();
        Ok(Change::GrowTopic {
            name: topic.name.to_string(),
            partitions: topic.count,
            assignments: given.map(|all| all.iter().map(|it| it.broker_ids.clone()).collect()),
        })
    };
    let verdicts = submit(
        cluster,
        request.topics,
        |topic| topic.name.clone(),
        growth,
        request.validate_only,
        admin::timeout(request.timeout_ms),
    );
    let results = verdicts.await.into_iter().map(|(topic, verdict)| {
        let (error_code, error_message) = status(verdict);
        CreatePartitionsTopicResult {
            name: topic.name,
            error_code,
            error_message,
        }
    });
    CreatePartitionsResponse {
        results: results.collect(),
        ..Default::default()
    }
}

pub async fn delete_topics(
    cluster: &Cluster,
    session: &Session,
    request: DeleteTopicsRequest,
) -> DeleteTopicsResponse {
    let mut topics = request.topics;
    topics.extend(
        request
            .topic_names
            .into_iter()
            .map(|name| DeleteTopicState {
                name: Some(name),
                topic_id: TopicId::NONE,
            }),
    );
    let may_delete_any = session.may(cluster, Delete, Resource::Cluster);
    let deletion = |topic: &DeleteTopicState| {
        let selector = match (&topic.name, topic.topic_id) {
            (Some(name), TopicId::NONE) => TopicSelector::Name(name.to_string()),
            (None, id) if id != TopicId::NONE => TopicSelector::Id(id),
            _ => return Err(Reason::InvalidRequest.because("give either a topic's name or its id")),
        };
        if !may_delete_any {
            check_deletion(cluster, session, &selector)?;
        }
        Ok(Change::DeleteTopic(selector))
    };
    let verdicts = submit(
        cluster,
        topics,
        |topic| (topic.name.clone(), topic.topic_id),
        deletion,
        false,
        admin::timeout(request.timeout_ms),
    );
    let responses = verdicts.await.into_iter().map(|(topic, verdict)| {
        let (name, topic_id) = match &verdict {
            Ok(Outcome::TopicDeleted { id, name }) => (Some(Str::copy_from(name)), *id),
            _ => (topic.name, topic.topic_id),
        };
        let (error_code, error_message) = status(verdict);
        DeletableTopicResult {
            name,
            topic_id,
            error_code,
            error_message,
        }
    });
    DeleteTopicsResponse {
        responses: responses.collect(),
        ..Default::default()
    }
}

/// Only a client that may describe a name learns whether a topic has it.
fn check_deletion(
    cluster: &Cluster,
    session: &Session,
    selector: &TopicSelector,
) -> Result<(), Refusal> {
    let image = cluster.image();
    let name: &str = match selector {
        TopicSelector::Name(name) => {
            let may = |operation| session.may(cluster, operation, Resource::Topic(name));
            if may(Describe) && !may(Delete) && image.topic(name).is_none() {
                return Err(Refusal::unknown_topic(name));
            }
            name
        }
        TopicSelector::Id(id) => {
            let unknown = || Reason::UnknownTopicId.because(format!("there is no topic {id}"));
            &image.topic_by_id(*id).ok_or_else(unknown)?.name
        }
    };
    session.check_admin(cluster, Delete, Resource::Topic(name))?;
    session.check_admin(cluster, Describe, Resource::Topic(name))
}

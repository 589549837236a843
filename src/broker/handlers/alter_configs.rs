//! AlterConfigs and IncrementalAlterConfigs, for topics and for the cluster.

use super::admin::{self, DEFAULT_TIMEOUT, status, submit};
use super::describe_configs::Resource;
use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::controller::{Change, Edit, Operation, Reason, Refusal, Target, Verdict};
use crate::metadata::settings::{Level, Setting};
use crate::protocol::messages::alter_configs::{
    self as whole, AlterConfigsRequest, AlterConfigsResourceResponse, AlterConfigsResponse,
};
use crate::protocol::messages::incremental_alter_configs::{
    self as incremental, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
};
use crate::protocol::{AclOperation, Str};

/// The operations of IncrementalAlterConfigs.
const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

pub async fn alter_configs(
    cluster: &Cluster,
    session: &Session,
    request: AlterConfigsRequest,
) -> AlterConfigsResponse {
    let replacement = |resource: &whole::AlterConfigsResource| {
        let edits = resource.configs.iter().map(|config| {
            let value = config.value.as_ref();
            admin::edit(&config.name, value, Operation::Set, Reason::InvalidRequest)
        });
        Ok(Change::Configure {
            target: target(
                cluster,
                session,
                resource.resource_type,
                &resource.resource_name,
                false,
            )?,
            edits: edits.collect::<Result<_, _>>()?,
            replace: true,
        })
    };
    let verdicts = submit(
        cluster,
        request.resources,
        |resource| (resource.resource_type, resource.resource_name.clone()),
        replacement,
        request.validate_only,
        DEFAULT_TIMEOUT,
    );
    let responses = (verdicts.await.into_iter())
        .map(|(it, verdict)| response(it.resource_type, it.resource_name, verdict));
    AlterConfigsResponse {
        responses: responses.collect(),
        ..Default::default()
    }
}

pub async fn incremental_alter_configs(
    cluster: &Cluster,
    session: &Session,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let change = |resource: &incremental::AlterConfigsResource| {
        let edits = resource.configs.iter().map(incremental_edit);
        Ok(Change::Configure {
            target: target(
                cluster,
                session,
                resource.resource_type,
                &resource.resource_name,
                is_throttling(resource),
            )?,
            edits: edits.collect::<Result<_, _>>()?,
            replace: false,
        })
    };
    let verdicts = submit(
        cluster,
        request.resources,
        |resource| (resource.resource_type, resource.resource_name.clone()),
        change,
        request.validate_only,
        DEFAULT_TIMEOUT,
    );
    let responses = (verdicts.await.into_iter())
        .map(|(it, verdict)| response(it.resource_type, it.resource_name, verdict));
    IncrementalAlterConfigsResponse {
        responses: responses.collect(),
        ..Default::default()
    }
}

fn target(
    cluster: &Cluster,
    session: &Session,
    resource_type: i8,
    name: &str,
    is_throttling: bool,
) -> Result<Target, Refusal> {
    let resource = Resource::parse(resource_type, name)?;
    session.check_admin(cluster, AclOperation::AlterConfigs, resource.guarded(name))?;
    match resource {
        Resource::Topic => Ok(Target::Topic(name.to_owned())),
        Resource::Cluster => Ok(Target::Cluster),
        Resource::Node(_) if is_throttling => Ok(Target::Cluster),
        Resource::Node(_) => Err(Reason::InvalidRequest.because(
            "one node's settings change only with --set; \
             to change the cluster's, leave the broker's name empty (--entity-default)",
        )),
    }
}

/// Whether it edits nothing but the limits that Kafka's reassignment tool sets on each node.
fn is_throttling(resource: &incremental::AlterConfigsResource) -> bool {
    let is_throttle = |name| Level::Cluster.find(name).is_ok_and(Setting::is_throttle);
    !resource.configs.is_empty() && resource.configs.iter().all(|it| is_throttle(&it.name))
}

fn incremental_edit(config: &incremental::AlterableConfig) -> Result<Edit, Refusal> {
    let operation = match config.config_operation {
        SET => Operation::Set,
        DELETE => {
            return Ok(Edit {
                name: config.name.to_string(),
                operation: Operation::Delete,
            });
        }
        APPEND => Operation::Append,
        SUBTRACT => Operation::Subtract,
        other => {
            let message = format!("there is no operation {other} on settings");
            return Err(Reason::InvalidRequest.because(message));
        }
    };
    let value = config.value.as_ref();
    admin::edit(&config.name, value, operation, Reason::InvalidRequest)
}

fn response(
    resource_type: i8,
    resource_name: Str,
    verdict: Verdict,
) -> AlterConfigsResourceResponse {
    let (error_code, error_message) = status(verdict);
    AlterConfigsResourceResponse {
        error_code,
        error_message,
        resource_type,
        resource_name,
    }
}

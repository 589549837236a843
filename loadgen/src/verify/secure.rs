//! `verify --secure`: the load runs as a user with the fewest rights that it needs, under a quota.

use ringwake::client::AclOperation::{Create, Delete, Describe, Read, Write};
use ringwake::client::ResourceType::{Cluster, Group, Topic, TransactionalId};
use ringwake::client::{Acl, ErrorKind, NewTopic, QuotaKind};

use super::bank::{GROUP, LEDGER, TRANSACTIONAL_ID_PREFIX};
use super::options::Plan;
use super::state::TOPIC;
use crate::error::Error;
use crate::local_cluster::{LocalCluster, allow};
use crate::workload::Workload;

/// The quota, in multiples of the load: it slows catching up and reading back, but not the load.
const HEADROOM: f64 = 4.0;
/// About what a record's framing and its two entries in the ledger add to it.
const OVERHEAD_BYTES: u64 = 256;
const LOWEST_QUOTA: f64 = 1e6;
const FLAT_OUT_QUOTA: f64 = 50e6;

/// For writing and for reading, on each node.
pub fn quota_bytes_per_second(workload: &Workload) -> f64 {
    let record_bytes = (workload.record_bytes() + OVERHEAD_BYTES) as f64;
    let for_rate = |records: f64| {
        (HEADROOM * records * record_bytes)
            .round()
            .max(LOWEST_QUOTA)
    };
    workload.records_per_second.map_or(FLAT_OUT_QUOTA, for_rate)
}

/// Creates the user, and makes sure that it is held to its ACLs.
pub async fn lock_down(cluster: &LocalCluster, plan: &Plan) -> Result<(), Error> {
    let quota = quota_bytes_per_second(&plan.workload);
    let quotas = [QuotaKind::ProducerByteRate, QuotaKind::ConsumerByteRate].map(|it| (it, quota));
    cluster.admit_user(acls(), &quotas, plan.timeout).await?;

    let admin = cluster.endpoint()?.connect(plan.timeout).await?.admin();
    match admin.create_topic(NewTopic::new("forbidden")).await {
        Err(error) if error.kind() == ErrorKind::NotAuthorized => Ok(()),
        Err(error) => Err(Error::client("check the ACLs")(error)),
        Ok(()) => Err(Error::AclsIgnored),
    }
}

fn acls() -> Vec<Acl> {
    let mut acls = vec![
        // For the quorum, and the coordinators' topics, which are part of a whole cluster.
        allow(Describe, Cluster, Acl::CLUSTER),
        allow(Describe, Topic, "__").prefixed(),
        allow(Read, Group, GROUP),
        allow(Write, TransactionalId, TRANSACTIONAL_ID_PREFIX).prefixed(),
    ];
    for topic in [TOPIC, LEDGER] {
        acls.extend([Create, Write, Read, Delete].map(|operation| allow(operation, Topic, topic)));
    }
    acls
}

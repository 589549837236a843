//! The nodes and their health.

use serde_json::{Value, json};

use super::gaps::Gaps;
use super::reply::{Outcome, answer, refusal};
use crate::client::ClusterStatus;
use crate::http::caller::Caller;

/// Anyone may know the live brokers. The rest takes Describe on the cluster.
pub async fn describe(caller: Caller) -> Outcome {
    let (admin, gaps) = (caller.client().admin(), Gaps::new());
    let work = async {
        let cluster = admin.describe_cluster().await.map_err(refusal)?;
        let status = gaps
            .allow("the cluster's health", admin.cluster_status())
            .await;
        let brokers = cluster.brokers.iter().map(|broker| {
            let address = match broker.host.contains(':') {
                true => format!("[{}]:{}", broker.host, broker.port),
                false => format!("{}:{}", broker.host, broker.port),
            };
            json!({ "id": broker.id, "address": address, "rack": broker.rack })
        });
        Ok(json!({
            "id": cluster.id,
            "brokers": Value::from_iter(brokers),
            "status": status.as_ref().map(ClusterStatus::to_json),
        }))
    };
    answer(&gaps, work).await
}

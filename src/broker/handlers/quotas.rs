//! DescribeClientQuotas, AlterClientQuotas.

use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::protocol::messages::{alter_client_quotas::*, describe_client_quotas::*};

pub async fn describe_client_quotas(
    _: &Cluster,
    _: &Session,
    _: DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    Default::default()
}

pub async fn alter_client_quotas(
    _: &Cluster,
    _: &Session,
    _: AlterClientQuotasRequest,
) -> AlterClientQuotasResponse {
    Default::default()
}

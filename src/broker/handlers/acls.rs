//! DescribeAcls, CreateAcls, DeleteAcls.

use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::protocol::messages::{create_acls::*, delete_acls::*, describe_acls::*};

pub async fn describe_acls(
    _: &Cluster,
    _: &Session,
    _: DescribeAclsRequest,
) -> DescribeAclsResponse {
    Default::default()
}

pub async fn create_acls(_: &Cluster, _: &Session, _: CreateAclsRequest) -> CreateAclsResponse {
    Default::default()
}

pub async fn delete_acls(_: &Cluster, _: &Session, _: DeleteAclsRequest) -> DeleteAclsResponse {
    Default::default()
}

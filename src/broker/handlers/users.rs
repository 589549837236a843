//! DescribeUserScramCredentials, AlterUserScramCredentials.

use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::protocol::messages::{
    alter_user_scram_credentials::*, describe_user_scram_credentials::*,
};

pub async fn describe_user_scram_credentials(
    _: &Cluster,
    _: &Session,
    _: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    Default::default()
}

pub async fn alter_user_scram_credentials(
    _: &Cluster,
    _: &Session,
    _: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    Default::default()
}

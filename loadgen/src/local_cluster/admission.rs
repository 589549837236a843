//! Letting the load's user into a local cluster that requires logins.

use std::time::{Duration, Instant};

use ringwake::client::{Acl, AclOperation, Admin, Client, QuotaEntity, QuotaKind, ResourceType};

use super::LocalCluster;
use super::secrets::{SUPERUSER, USER};
use crate::endpoint::Endpoint;
use crate::error::Error;

const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// An ACL for the load's user.
pub fn allow(operation: AclOperation, resource_type: ResourceType, name: &str) -> Acl {
    Acl::allow(format!("User:{USER}"), operation, resource_type, name)
}

impl LocalCluster {
    /// A client of its own that may do anything.
    pub async fn operator(&self, timeout: Duration) -> Result<Admin, Error> {
        let endpoint = match &self.secrets {
            Some(secrets) => secrets.endpoint(self.bootstrap(), SUPERUSER)?,
            None => Endpoint::plain(self.bootstrap()),
        };
        Ok(endpoint.connect(timeout).await?.admin())
    }

    /// Creates the load's user with these rights and limits, and returns once every node knows
    /// them. Gives the superuser's client.
    pub async fn admit_user(
        &self,
        acls: Vec<Acl>,
        quotas: &[(QuotaKind, f64)],
        timeout: Duration,
    ) -> Result<Client, Error> {
        let secrets = self.secrets.as_ref().expect("the cluster has logins");
        let superuser = secrets.endpoint(self.bootstrap(), SUPERUSER)?;
        let client = superuser.connect(timeout).await?;
        let (admin, password) = (client.admin(), secrets.password(USER)?);
        let admitting = async {
            admin.create_acls(acls).await?;
            for &(kind, value) in quotas {
                (admin.set_quota(&QuotaEntity::for_user(USER), kind, value)).await?;
            }
            // Last, so that a node that takes the login has all the rest.
            admin.set_password(USER, &password).await
        };
        (admitting.await).map_err(Error::client("create the load's user"))?;

        let started = Instant::now();
        for node in &self.nodes {
            let endpoint = secrets.endpoint(node.address(), USER)?;
            while let Err(error) = endpoint.connect(timeout).await {
                if started.elapsed() > timeout {
                    return Err(error);
                }
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
        }
        Ok(client)
    }
}

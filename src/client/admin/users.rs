//! Users and their passwords (KIP-554). A password is salted here, and never sent.

use super::{Admin, only};
use crate::client::limits::{check_name, check_range};
use crate::client::{Error, ErrorKind, Result};
use crate::protocol::messages::alter_user_scram_credentials::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse, ScramCredentialDeletion,
    ScramCredentialUpsertion,
};
use crate::protocol::messages::describe_user_scram_credentials::{
    CredentialInfo, DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResult,
    UserName,
};
use crate::protocol::{ScramMechanism, Str};
use crate::security::sasl::{ITERATIONS, random_salt, salt_password};

/// A user, and how its password is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UserDescription {
    /// Its name. Its principal is `User:` and this.
    pub name: String,
    /// Each mechanism that it has a password for, with the iterations, in order.
    pub credentials: Vec<(ScramMechanism, u32)>,
}

impl Admin {
    /// Creates the user or changes its password, for both SCRAM mechanisms with 4,096 iterations.
    ///
    /// That takes a request each, so after a failure the old password may still work with one.
    pub async fn set_password(&self, user: &str, password: &str) -> Result<()> {
        for &mechanism in ScramMechanism::VALUES {
            (self.set_credential(user, password, mechanism, *ITERATIONS.start())).await?;
        }
        Ok(())
    }

    /// Sets the user's password for one mechanism, with 4,096 to 16,384 iterations.
    pub async fn set_credential(
        &self,
        user: &str,
        password: &str,
        mechanism: ScramMechanism,
        iterations: u32,
    ) -> Result<()> {
        check_name("the user's name", user)?;
        check_name("the password", password)?;
        check_range("iterations", iterations, ITERATIONS)?;
        let (name, password) = (Str::copy_from(user), password.to_owned());
        let salting = self.cluster.runtime.spawn_blocking(move || {
            let salt = random_salt();
            ScramCredentialUpsertion {
                name,
                mechanism: mechanism.code(),
                iterations: iterations as i32,
                salted_password: salt_password(mechanism, password, &salt, iterations).into(),
                salt: salt.into(),
            }
        });
        let stopped = |_| Error::new(ErrorKind::Closed, "the runtime has stopped");
        let request = AlterUserScramCredentialsRequest {
            deletions: Vec::new(),
            upsertions: vec![salting.await.map_err(stopped)?],
        };
        let asking = self.ask(self.cluster.attempts(), None, &request, altered);
        asking.await.map_err(|error| of_user(user, error))
    }

    /// Removes every password of the user. Its ACLs and quotas stay.
    pub async fn delete_user(&self, user: &str) -> Result<()> {
        for (mechanism, _) in self.describe_user(user).await?.credentials {
            self.delete_credential(user, mechanism).await?;
        }
        Ok(())
    }

    /// Removes the user's password for one mechanism. With its last, the user is gone.
    pub async fn delete_credential(&self, user: &str, mechanism: ScramMechanism) -> Result<()> {
        check_name("the user's name", user)?;
        let request = AlterUserScramCredentialsRequest {
            deletions: vec![ScramCredentialDeletion {
                name: Str::copy_from(user),
                mechanism: mechanism.code(),
            }],
            upsertions: Vec::new(),
        };
        let asking = self.ask_for_change(self.cluster.attempts(), None, &request, altered);
        match asking.await {
            Err(refusal) if !refusal.may_be_echo(ErrorKind::UnknownUser) => {
                Err(of_user(user, refusal.error))
            }
            _ => Ok(()),
        }
    }

    /// Every user, in order of name.
    pub async fn list_users(&self) -> Result<Vec<UserDescription>> {
        let mut users = self.describe_users(Vec::new()).await?;
        users.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(users)
    }

    /// One user. Fails with [`ErrorKind::UnknownUser`] if there is none of that name.
    pub async fn describe_user(&self, user: &str) -> Result<UserDescription> {
        check_name("the user's name", user)?;
        let name = Str::copy_from(user);
        let described = self.describe_users(vec![UserName { name }]).await;
        described.and_then(only).map_err(|it| of_user(user, it))
    }

    /// An empty list asks for all. So does null, but Kafka 3.9 hangs up when it has to refuse that.
    async fn describe_users(&self, users: Vec<UserName>) -> Result<Vec<UserDescription>> {
        let request = DescribeUserScramCredentialsRequest { users: Some(users) };
        let asking = self.ask(self.cluster.attempts(), None, &request, |response| {
            Error::check(response.error_code, response.error_message.as_deref())?;
            response.results.into_iter().map(description).collect()
        });
        asking.await
    }
}

fn of_user(user: &str, error: Error) -> Error {
    error.within(format!("user {user:?}"))
}

fn altered(response: AlterUserScramCredentialsResponse) -> Result<()> {
    let result = only(response.results)?;
    Error::check(result.error_code, result.error_message.as_deref())
}

fn description(result: DescribeUserScramCredentialsResult) -> Result<UserDescription> {
    Error::check(result.error_code, result.error_message.as_deref())?;
    let read = |info: &CredentialInfo| {
        let mechanism = ScramMechanism::from_code(info.mechanism)?;
        Some((mechanism, info.iterations.try_into().ok()?))
    };
    let credentials: Option<Vec<_>> = result.credential_infos.iter().map(read).collect();
    let mut credentials = credentials.ok_or_else(|| {
        let message = "the broker has a credential of a kind that this client does not know";
        Error::new(ErrorKind::Unsupported, message)
    })?;
    credentials.sort();
    let name = result.user.to_string();
    Ok(UserDescription { name, credentials })
}

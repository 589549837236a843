//! Checks the passwords of the HTTP port's callers, as a listener checks a PLAIN login: with the
//! same decoys, queue, delay and log.

use std::net::SocketAddr;
use std::rc::Rc;

use super::connection::{REFUSAL_DELAY, enabled_mechanisms};
use super::handle::Handle;
use super::shard::Shard;
use crate::metadata::ScramCredential;
use crate::protocol::ScramMechanism;
use crate::runtime::{self, ShardId};
use crate::security::sasl::{Mechanism, PlainClaim, Refusal};

/// What a user's password is checked against. While they stay the same, so does the verdict.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials(Vec<ScramCredential>);

#[derive(Debug, thiserror::Error)]
pub enum LoginFailure {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("too many logins are waiting to be checked")]
    Busy,
    #[error("the node is stopping")]
    Stopping,
}

impl Handle {
    /// Takes milliseconds. Gives the credentials that the password has matched.
    pub async fn check_password(
        &self,
        user: &str,
        password: &[u8],
        from: SocketAddr,
    ) -> Result<Credentials, LoginFailure> {
        let (token, user) = ([b"", user.as_bytes(), password].join(&0), user.to_owned());
        let check = async move |shard: Rc<Shard>| {
            let verdict = verify(&shard, &user, &token).await;
            if let Err(failure) = &verdict {
                if matches!(failure, LoginFailure::Refused(_)) {
                    shard.metrics.count_refused_login();
                }
                shard.complain(format_args!("refused the HTTP login of {from}: {failure}"));
                runtime::sleep(REFUSAL_DELAY).await;
            }
            verdict
        };
        let verdict = self.mailboxes.ask(ShardId(0), check).await;
        verdict.ok_or(LoginFailure::Stopping)?
    }

    /// As they are now. `None` if the node has stopped.
    pub async fn credentials(&self, user: &str) -> Option<Credentials> {
        let user = user.to_owned();
        let look_up = async move |shard: Rc<Shard>| credentials(&shard, &user);
        self.mailboxes.ask(ShardId(0), look_up).await
    }
}

async fn verify(shard: &Shard, user: &str, token: &[u8]) -> Result<Credentials, LoginFailure> {
    let logins = &shard.connections.logins;
    // From the same image as the claim, so that a change during the check counts as one.
    let checked_against = credentials(shard, user);
    let mut claim = PlainClaim::parse(token, logins.users(&shard.cluster.access()))?;
    claim.restrict(usable_mechanisms(shard));
    logins.verify(claim).await.or(Err(LoginFailure::Busy))??;
    Ok(checked_against)
}

fn credentials(shard: &Shard, user: &str) -> Credentials {
    let (access, is_usable) = (shard.cluster.access(), usable_mechanisms(shard));
    let all = access.users.get(user).into_iter().flatten();
    Credentials(all.filter(|it| is_usable(it.mechanism)).cloned().collect())
}

/// A credential counts only if a Kafka client could log in with it.
fn usable_mechanisms(shard: &Shard) -> impl Fn(ScramMechanism) -> bool {
    let enabled = enabled_mechanisms(&shard.cluster.settings());
    move |mechanism| enabled.contains(&Mechanism::Plain) || enabled.contains(&mechanism.into())
}

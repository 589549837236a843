//! DescribeUserScramCredentials, AlterUserScramCredentials, and the first user.

use std::collections::BTreeMap;

use super::admin::{DEFAULT_TIMEOUT, distinct, require, status, submit, submit_one};
use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::controller::{Change, Outcome, Reason, Refusal};
use crate::metadata::{ScramCredential, quoted};
use crate::protocol::messages::{
    alter_user_scram_credentials::*, describe_user_scram_credentials::*,
};
use crate::protocol::{AclOperation, ScramMechanism, Str};
use crate::runtime;
use crate::security::sasl;

pub async fn describe_user_scram_credentials(
    cluster: &Cluster,
    session: &Session,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let admitted = require(cluster, session, AclOperation::Describe);
    let image = cluster.image();
    let users = &image.access().users;
    let names = match request.users.unwrap_or_default() {
        _ if admitted.is_err() => Vec::new(),
        named if named.is_empty() => users.keys().map(|name| Str::copy_from(name)).collect(),
        named => named.into_iter().map(|user| user.name).collect(),
    };
    let results = distinct(names, Str::clone).into_iter();
    let results = results.map(|(user, is_repeated)| {
        let found = match users.get(user.as_str()) {
            _ if is_repeated => Err(repeated()),
            Some(credentials) => Ok(credentials),
            None => Err(Reason::UnknownUser.because(format!("there is no user {}", quoted(&user)))),
        };
        let credential_infos = found.iter().copied().flatten().map(describe).collect();
        let (error_code, error_message) = status(found);
        DescribeUserScramCredentialsResult {
            user,
            error_code,
            error_message,
            credential_infos,
        }
    });
    let (error_code, error_message) = status(admitted);
    DescribeUserScramCredentialsResponse {
        error_code,
        error_message,
        results: results.collect(),
        ..Default::default()
    }
}

pub async fn alter_user_scram_credentials(
    cluster: &Cluster,
    session: &Session,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let admitted = require(cluster, session, AclOperation::Alter);
    let mut by_user = BTreeMap::<Str, Alterations>::new();
    for deletion in request.deletions {
        let alterations = by_user.entry(deletion.name).or_default();
        alterations.removed.push(deletion.mechanism);
    }
    for upsertion in request.upsertions {
        let alterations = by_user.entry(upsertion.name.clone()).or_default();
        alterations.set.push(upsertion);
    }
    let verdicts = submit(
        cluster,
        by_user.into_iter().collect(),
        |(user, _)| user.clone(),
        |(user, alterations)| admitted.clone().and_then(|()| alterations.to_change(user)),
        false,
        DEFAULT_TIMEOUT,
    );
    let results = verdicts.await.into_iter().map(|((user, it), verdict)| {
        if verdict.is_ok() {
            let (set, removed) = (it.set.len(), it.removed.len());
            let (by, whom) = (quoted(&session.principal), quoted(&user));
            tracing::info!(set, removed, "{by} altered the credentials of {whom}");
        }
        let (error_code, error_message) = status(verdict);
        AlterUserScramCredentialsResult {
            user,
            error_code,
            error_message,
        }
    });
    AlterUserScramCredentialsResponse {
        results: results.collect(),
        ..Default::default()
    }
}

/// Gives `name` this password for every mechanism, unless the user exists. True if it did not.
pub async fn create_first_user(
    cluster: &Cluster,
    name: &str,
    password: &str,
) -> Result<bool, Refusal> {
    let password = password.to_owned();
    let credentials = runtime::compute(move || {
        let derive = |&mechanism| {
            let (salt, iterations) = (sasl::random_salt(), *sasl::ITERATIONS.start());
            let salted = sasl::salt_password(mechanism, &password, &salt, iterations);
            sasl::credential(mechanism, iterations, salt, &salted)
        };
        ScramMechanism::VALUES.iter().map(derive).collect()
    });
    let change = Change::CreateFirstUser {
        name: name.to_owned(),
        credentials: credentials.await,
    };
    Ok(submit_one(cluster, Ok(change), DEFAULT_TIMEOUT).await? == Outcome::UserCreated)
}

/// What a request does to one user. It takes effect as a whole or not at all.
#[derive(Default)]
struct Alterations {
    set: Vec<ScramCredentialUpsertion>,
    removed: Vec<i8>,
}

impl Alterations {
    fn to_change(&self, user: &str) -> Result<Change, Refusal> {
        // The controller would say the same, but only after every key had been derived.
        if self.set.len() + self.removed.len() > ScramMechanism::VALUES.len() {
            return Err(repeated());
        }
        let removed = self.removed.iter().copied().map(to_mechanism);
        Ok(Change::AlterUser {
            name: user.to_owned(),
            set: self
                .set
                .iter()
                .map(to_credential)
                .collect::<Result<_, _>>()?,
            removed: removed.collect::<Result<_, _>>()?,
        })
    }
}

fn repeated() -> Refusal {
    Reason::UserRepeated.because("the request names this user too often")
}

fn to_mechanism(code: i8) -> Result<ScramMechanism, Refusal> {
    let unknown = || format!("there is no mechanism {code}; 1 is SCRAM-SHA-256, 2 SCRAM-SHA-512");
    ScramMechanism::from_code(code).ok_or_else(|| Reason::UnknownMechanism.because(unknown()))
}

fn to_credential(it: &ScramCredentialUpsertion) -> Result<ScramCredential, Refusal> {
    let mechanism = to_mechanism(it.mechanism)?;
    let bytes = sasl::key_bytes(mechanism);
    if it.salted_password.len() != bytes {
        let message = format!("a salted password of this mechanism must have {bytes} bytes");
        return Err(Reason::UnacceptableCredential.because(message));
    }
    let iterations = it.iterations.try_into().unwrap_or(0);
    let (salt, salted) = (it.salt.to_vec(), &it.salted_password);
    Ok(sasl::credential(mechanism, iterations, salt, salted))
}

fn describe(credential: &ScramCredential) -> CredentialInfo {
    CredentialInfo {
        mechanism: credential.mechanism.code(),
        iterations: credential.iterations.cast_signed(),
    }
}

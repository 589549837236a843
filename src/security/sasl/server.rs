//! The broker's end of a login.

use subtle::ConstantTimeEq;

use super::keys::{hash, key_bytes, salt_password, sign, stored_keys, xor};
use super::syntax::{attributes, decode, encode, random_nonce, unescape_name};
use super::users::{Candidate, Users};
use crate::protocol::ScramMechanism;

/// Why a login fails. This is for the log: the client gets [`for_client`](Self::for_client).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(&'static str),
    #[error("the password of user {0:?} is wrong")]
    WrongPassword(String),
    #[error("user {0:?} has no credential for this mechanism")]
    NoCredential(String),
    /// The name is left out, since it may be a password typed into the wrong field.
    #[error("there is no such user")]
    UnknownUser,
}

impl Refusal {
    pub fn for_client(&self) -> &'static str {
        match self {
            Self::Invalid(reason) => reason,
            Self::WrongPassword(_) | Self::NoCredential(_) | Self::UnknownUser => {
                "invalid user name or password"
            }
        }
    }
}

const MALFORMED: Refusal = Refusal::Invalid("the SASL message is malformed");
const IMPERSONATES: Refusal = Refusal::Invalid("the authorization id differs from the user name");

/// A login that has succeeded.
#[derive(Debug, PartialEq, Eq)]
pub struct Proven {
    pub user: String,
    /// The last token for the client.
    pub token: Vec<u8>,
}

/// A SCRAM login between its two rounds. Neither hashes for long.
pub struct ScramChallenge {
    mechanism: ScramMechanism,
    user: String,
    header: String,
    client_nonce: String,
    nonce: String,
    /// The first message without its header, then the challenge.
    transcript: String,
}

impl ScramChallenge {
    /// Takes the client's first token, and gives the one to answer it with.
    pub fn issue(
        mechanism: ScramMechanism,
        token: &[u8],
        users: Users<'_>,
    ) -> Result<(Self, Vec<u8>), Refusal> {
        Self::with_nonce(mechanism, token, users, &random_nonce())
    }

    pub(super) fn with_nonce(
        mechanism: ScramMechanism,
        token: &[u8],
        users: Users<'_>,
        server_nonce: &str,
    ) -> Result<(Self, Vec<u8>), Refusal> {
        let message = str::from_utf8(token).map_err(|_| MALFORMED)?;
        let (binding, rest) = message.split_once(',').ok_or(MALFORMED)?;
        let (acting_as, bare) = rest.split_once(',').ok_or(MALFORMED)?;
        let [name, client_nonce] = attributes(bare, ["n", "r"]).ok_or(MALFORMED)?;
        let user = unescape_name(name).ok_or(MALFORMED)?;
        if binding.starts_with("p=") {
            return Err(Refusal::Invalid("channel binding is not supported"));
        }
        if !matches!(binding, "n" | "y") || user.is_empty() || client_nonce.is_empty() {
            return Err(MALFORMED);
        }
        if !acting_as.is_empty() && acting_as.strip_prefix("a=") != Some(name) {
            return Err(IMPERSONATES);
        }

        let credential = users.candidate(&user, mechanism).credential;
        let nonce = format!("{client_nonce}{server_nonce}");
        let (salt, iterations) = (encode(&credential.salt), credential.iterations);
        let challenge = format!("r={nonce},s={salt},i={iterations}");
        let login = Self {
            mechanism,
            user,
            header: format!("{binding},{acting_as},"),
            client_nonce: client_nonce.to_owned(),
            nonce,
            transcript: format!("{bare},{challenge}"),
        };
        Ok((login, challenge.into()))
    }

    /// Takes the client's second token. A password that has changed meanwhile no longer counts.
    pub fn verify(self, token: &[u8], users: Users<'_>) -> Result<Proven, Refusal> {
        let mechanism = self.mechanism;
        let message = str::from_utf8(token).map_err(|_| MALFORMED)?;
        let (answer, proof) = message.rsplit_once(",p=").ok_or(MALFORMED)?;
        let [header, nonce] = attributes(answer, ["c", "r"]).ok_or(MALFORMED)?;
        let proof = decode(proof).filter(|proof| proof.len() == key_bytes(mechanism));
        let proof = proof.ok_or(MALFORMED)?;
        // Older librdkafka puts its own nonce in front once more.
        let extra = nonce.strip_suffix(&self.nonce);
        let is_ours = extra.is_some_and(|extra| extra.is_empty() || extra == self.client_nonce);
        if !is_ours || header != encode(&self.header) {
            return Err(Refusal::Invalid("the proof belongs to another login"));
        }

        let Candidate {
            credential,
            is_real,
        } = users.candidate(&self.user, mechanism);
        let transcript = format!("{},{answer}", self.transcript);
        let mask = sign(mechanism, &credential.stored_key, transcript.as_bytes());
        let stored_key = hash(mechanism, &xor(&proof, &mask));
        if !(bool::from(stored_key.ct_eq(&credential.stored_key)) && is_real) {
            return Err(users.refusal(&self.user, is_real));
        }
        let signature = sign(mechanism, &credential.server_key, transcript.as_bytes());
        Ok(Proven {
            user: self.user,
            token: format!("v={}", encode(signature)).into(),
        })
    }
}

/// A PLAIN login that has yet to be checked. It owns all it needs, so any thread can do that.
pub struct PlainClaim {
    user: String,
    password: Vec<u8>,
    /// One for each hash, so that the time taken does not tell which the user has.
    candidates: [Candidate; 2],
    refusal: Refusal,
}

impl PlainClaim {
    pub fn parse(token: &[u8], users: Users<'_>) -> Result<Self, Refusal> {
        let parts: Vec<_> = token.splitn(4, |&byte| byte == 0).collect();
        let [acting_as, name, password] = parts[..] else {
            return Err(MALFORMED);
        };
        let user = str::from_utf8(name).map_err(|_| MALFORMED)?;
        if user.is_empty() || password.is_empty() {
            return Err(Refusal::Invalid("the user name or the password is empty"));
        }
        if !acting_as.is_empty() && acting_as != name {
            return Err(IMPERSONATES);
        }
        let candidates = [ScramMechanism::Sha256, ScramMechanism::Sha512]
            .map(|mechanism| users.candidate(user, mechanism));
        Ok(Self {
            user: user.to_owned(),
            password: password.to_vec(),
            refusal: users.refusal(user, candidates.iter().any(|it| it.is_real)),
            candidates,
        })
    }

    /// Lets only the credentials that `counts` picks match. The check takes as long as before.
    pub fn restrict(&mut self, counts: impl Fn(ScramMechanism) -> bool) {
        for candidate in &mut self.candidates {
            candidate.is_real &= counts(candidate.credential.mechanism);
        }
        if self.refusal != Refusal::UnknownUser && !self.candidates.iter().any(|it| it.is_real) {
            self.refusal = Refusal::NoCredential(self.user.clone());
        }
    }

    /// Takes milliseconds, so it must not run on a shard.
    pub fn verify(self) -> Result<Proven, Refusal> {
        let matches = |candidate: &Candidate| {
            let credential = &candidate.credential;
            let (mechanism, iterations) = (credential.mechanism, credential.iterations);
            let salted = salt_password(mechanism, &self.password, &credential.salt, iterations);
            let (stored_key, _) = stored_keys(mechanism, &salted);
            bool::from(stored_key.ct_eq(&credential.stored_key)) && candidate.is_real
        };
        if !self.candidates.iter().any(matches) {
            return Err(self.refusal);
        }
        Ok(Proven {
            user: self.user,
            token: Vec::new(),
        })
    }
}

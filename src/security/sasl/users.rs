//! Finds what a login is checked against, without giving away who exists.
//!
//! A name without a credential gets a decoy, whose challenge looks like a real user's and is the
//! same each time. Its check takes as long, and fails.

use std::collections::BTreeSet;

use super::Refusal;
use super::keys::{ITERATIONS, SALT_BYTES, key_bytes, sign, stored_keys};
use crate::metadata::{Access, ScramCredential};
use crate::protocol::ScramMechanism;

/// How many users a decoy may be modelled on.
const MAX_MODELS: usize = 64;
const BASE_36: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";

/// What is stored for a user. The salted password is enough to log in with, so it goes no further.
pub fn credential(
    mechanism: ScramMechanism,
    iterations: u32,
    salt: Vec<u8>,
    salted: &[u8],
) -> ScramCredential {
    let (stored_key, server_key) = stored_keys(mechanism, salted);
    ScramCredential {
        mechanism,
        iterations,
        salt,
        stored_key,
        server_key,
    }
}

/// Keeps strangers from computing a decoy's salt and so recognising it.
pub struct DecoyKey(Vec<u8>);

impl DecoyKey {
    /// `secret` should outlast a restart and be the same on all nodes, as real salts are.
    pub fn new(secret: &[u8], cluster_id: &str) -> Self {
        let purpose = format!("ringwake decoy credentials {cluster_id}");
        Self(sign(ScramMechanism::Sha512, secret, purpose.as_bytes()))
    }

    fn derive(&self, purpose: [u8; 2], message: &[u8]) -> Vec<u8> {
        let message = [&purpose[..], message].concat();
        sign(ScramMechanism::Sha512, &self.0, &message)
    }
}

#[derive(Clone, Copy)]
pub struct Users<'a> {
    pub access: &'a Access,
    pub decoy_key: &'a DecoyKey,
}

pub(super) struct Candidate {
    pub credential: ScramCredential,
    pub is_real: bool,
}

/// What a challenge shows of the tool that made a credential.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    iterations: u32,
    salt_bytes: usize,
    /// As the salts of Kafka's own tools are.
    is_base_36: bool,
}

impl Shape {
    const DEFAULT: Self = Self {
        iterations: *ITERATIONS.start(),
        salt_bytes: SALT_BYTES,
        is_base_36: false,
    };

    fn of(credential: &ScramCredential) -> Self {
        Self {
            iterations: credential.iterations,
            salt_bytes: credential.salt.len(),
            is_base_36: credential.salt.iter().all(|byte| BASE_36.contains(byte)),
        }
    }
}

impl Users<'_> {
    pub(super) fn candidate(self, user: &str, mechanism: ScramMechanism) -> Candidate {
        // Made for real users too, so that both take the same time.
        let decoy = self.decoy(user, mechanism);
        let mut credentials = self.access.users.get(user).into_iter().flatten();
        let real = credentials.find(|it| it.mechanism == mechanism);
        Candidate {
            is_real: real.is_some(),
            credential: real.cloned().unwrap_or(decoy),
        }
    }

    /// Why a check against `user`'s candidate has failed.
    pub(super) fn refusal(self, user: &str, is_real: bool) -> Refusal {
        match (is_real, self.access.users.contains_key(user)) {
            (true, _) => Refusal::WrongPassword(user.to_owned()),
            (false, true) => Refusal::NoCredential(user.to_owned()),
            (false, false) => Refusal::UnknownUser,
        }
    }

    fn decoy(self, user: &str, mechanism: ScramMechanism) -> ScramCredential {
        let seed = self.decoy_key.derive([0, 0], user.as_bytes());
        let shape = self.pick_shape(&seed, mechanism);
        let block = |index: usize| {
            let message = [&seed[..], &index.to_be_bytes()].concat();
            self.decoy_key.derive([1, mechanism.code() as u8], &message)
        };
        let spell = |byte| match shape.is_base_36 {
            true => BASE_36[usize::from(byte) % BASE_36.len()],
            false => byte,
        };
        let salt = (0..).flat_map(block).take(shape.salt_bytes).map(spell);
        ScramCredential {
            mechanism,
            iterations: shape.iterations,
            salt: salt.collect(),
            stored_key: vec![0; key_bytes(mechanism)],
            server_key: vec![0; key_bytes(mechanism)],
        }
    }

    /// One that real users have. Rendezvous hashing keeps the pick while users come and go.
    fn pick_shape(self, seed: &[u8], mechanism: ScramMechanism) -> Shape {
        let models = self.access.users.values().take(MAX_MODELS).flatten();
        let models = models.filter(|credential| credential.mechanism == mechanism);
        let shapes: BTreeSet<_> = models.map(Shape::of).collect();
        let weight = |shape: &Shape| {
            let numbers = [shape.iterations, shape.salt_bytes as u32].map(u32::to_be_bytes);
            let message = [seed, numbers.as_flattened()].concat();
            self.decoy_key
                .derive([2, shape.is_base_36.into()], &message)
        };
        let picked = shapes.into_iter().max_by_key(weight);
        picked.unwrap_or(Shape::DEFAULT)
    }
}

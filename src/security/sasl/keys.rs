//! The keys that SCRAM derives from a password.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use ring::rand::{SecureRandom, SystemRandom};
use ring::{digest, hmac, pbkdf2};

use crate::protocol::ScramMechanism;

/// How often a password may be hashed, as in Kafka.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;
pub(super) const SALT_BYTES: usize = 32;

/// The length of a salted password, and of each key made from it.
pub fn key_bytes(mechanism: ScramMechanism) -> usize {
    hmac_of(mechanism).digest_algorithm().output_len()
}

pub fn random_salt() -> Vec<u8> {
    let mut salt = vec![0; SALT_BYTES];
    SystemRandom::new()
        .fill(&mut salt)
        .expect("the system has random bytes");
    salt
}

/// Takes milliseconds, so it must not run on a shard. Its result is as good as the password.
pub fn salt_password(
    mechanism: ScramMechanism,
    password: impl AsRef<[u8]>,
    salt: &[u8],
    iterations: u32,
) -> Vec<u8> {
    let algorithm = match mechanism {
        ScramMechanism::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
        ScramMechanism::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
    };
    let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
    let mut salted = vec![0; key_bytes(mechanism)];
    pbkdf2::derive(algorithm, iterations, salt, password.as_ref(), &mut salted);
    salted
}

/// The stored key and the server key: all that a server keeps of a salted password.
pub fn stored_keys(mechanism: ScramMechanism, salted: &[u8]) -> (Vec<u8>, Vec<u8>) {
    (
        hash(mechanism, &client_key(mechanism, salted)),
        sign(mechanism, salted, b"Server Key"),
    )
}

pub(super) fn client_key(mechanism: ScramMechanism, salted: &[u8]) -> Vec<u8> {
    sign(mechanism, salted, b"Client Key")
}

pub(super) fn sign(mechanism: ScramMechanism, key: &[u8], message: &[u8]) -> Vec<u8> {
    let key = hmac::Key::new(hmac_of(mechanism), key);
    hmac::sign(&key, message).as_ref().to_vec()
}

pub(super) fn hash(mechanism: ScramMechanism, bytes: &[u8]) -> Vec<u8> {
    let algorithm = hmac_of(mechanism).digest_algorithm();
    digest::digest(algorithm, bytes).as_ref().to_vec()
}

pub(super) fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(a, b)| a ^ b).collect()
}

fn hmac_of(mechanism: ScramMechanism) -> hmac::Algorithm {
    match mechanism {
        ScramMechanism::Sha256 => hmac::HMAC_SHA256,
        ScramMechanism::Sha512 => hmac::HMAC_SHA512,
    }
}

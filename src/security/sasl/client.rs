//! The client's end of a login.

use subtle::ConstantTimeEq;

use super::Mechanism;
use super::keys::{ITERATIONS, client_key, salt_password, sign, stored_keys, xor};
use super::syntax::{attributes, decode, encode, escape_name, random_nonce};
use crate::protocol::ScramMechanism;

/// No channel binding, and no other user to act as.
const HEADER: &str = "n,,";

/// Why a client does not go on with a login.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoginError {
    #[error("the broker's SASL message is malformed")]
    Malformed,
    #[error("the broker's SCRAM challenge belongs to another login")]
    WrongNonce,
    #[error(
        "the broker asks for {0} SCRAM iterations, and only {min} to {max} are accepted",
        min = ITERATIONS.start(),
        max = ITERATIONS.end()
    )]
    Iterations(u32),
    #[error("the broker refused the login: {0:?}")]
    Refused(String),
    #[error("the broker could not prove that it knows this user's password")]
    WrongSignature,
}

/// One login. It holds secrets, so it has no `Debug`.
pub struct ClientLogin(Awaiting);

enum Awaiting {
    Challenge(Hello),
    Signature(Vec<u8>),
    PlainVerdict,
    Nothing,
}

struct Hello {
    mechanism: ScramMechanism,
    password: String,
    nonce: String,
    /// The first message, without its header.
    bare: String,
}

impl ClientLogin {
    /// The login, and the first token to send.
    pub fn start(mechanism: Mechanism, user: &str, password: &str) -> (Self, Vec<u8>) {
        Self::with_nonce(mechanism, user, password, random_nonce())
    }

    pub(super) fn with_nonce(
        mechanism: Mechanism,
        user: &str,
        password: &str,
        nonce: String,
    ) -> (Self, Vec<u8>) {
        let Some(mechanism) = mechanism.scram() else {
            let token = format!("\0{user}\0{password}");
            return (Self(Awaiting::PlainVerdict), token.into());
        };
        let bare = format!("n={},r={nonce}", escape_name(user));
        let token = format!("{HEADER}{bare}");
        let hello = Hello {
            mechanism,
            password: password.to_owned(),
            nonce,
            bare,
        };
        (Self(Awaiting::Challenge(hello)), token.into())
    }

    /// Takes the broker's token. Gives the next one to send, or `None` once the login is complete.
    /// The first step of SCRAM hashes for some milliseconds.
    pub fn step(&mut self, token: &[u8]) -> Result<Option<Vec<u8>>, LoginError> {
        let awaited = std::mem::replace(&mut self.0, Awaiting::Nothing);
        let message = str::from_utf8(token).map_err(|_| LoginError::Malformed)?;
        if let Some([reason]) = attributes(message, ["e"]) {
            return Err(LoginError::Refused(reason.to_owned()));
        }
        match awaited {
            Awaiting::Challenge(hello) => {
                let (answer, signature) = hello.answer(message)?;
                self.0 = Awaiting::Signature(signature);
                Ok(Some(answer.into()))
            }
            Awaiting::Signature(expected) => {
                let signature = attributes(message, ["v"]).and_then(|[it]| decode(it));
                let signature = signature.ok_or(LoginError::Malformed)?;
                match signature.ct_eq(&expected).into() {
                    true => Ok(None),
                    false => Err(LoginError::WrongSignature),
                }
            }
            Awaiting::PlainVerdict => Ok(None),
            Awaiting::Nothing => Err(LoginError::Malformed),
        }
    }
}

impl Hello {
    /// The final message, and the signature that the broker must answer it with.
    fn answer(self, challenge: &str) -> Result<(String, Vec<u8>), LoginError> {
        let [nonce, salt, iterations] =
            attributes(challenge, ["r", "s", "i"]).ok_or(LoginError::Malformed)?;
        let salt = decode(salt).ok_or(LoginError::Malformed)?;
        let iterations = iterations.parse().map_err(|_| LoginError::Malformed)?;
        if nonce.strip_prefix(&self.nonce).is_none_or(str::is_empty) {
            return Err(LoginError::WrongNonce);
        }
        // Fewer would let an impostor guess the password cheaply, and more would let it stall us.
        if !ITERATIONS.contains(&iterations) {
            return Err(LoginError::Iterations(iterations));
        }

        let mechanism = self.mechanism;
        let salted = salt_password(mechanism, &self.password, &salt, iterations);
        let (stored_key, server_key) = stored_keys(mechanism, &salted);
        let answer = format!("c={},r={nonce}", encode(HEADER));
        let transcript = format!("{},{challenge},{answer}", self.bare);
        let mask = sign(mechanism, &stored_key, transcript.as_bytes());
        let proof = xor(&client_key(mechanism, &salted), &mask);
        Ok((
            format!("{answer},p={}", encode(proof)),
            sign(mechanism, &server_key, transcript.as_bytes()),
        ))
    }
}

//! The handshake, as a pure state machine: bytes in, bytes out, then an agreement or a refusal.
//!
//! The dialler speaks first in each of two rounds. Greetings settle the version and exchange
//! challenges; introductions say who is who, each with a proof over everything said so far. The
//! acceptor answers even what it refuses, so that both ends reach the same verdict, but it proves
//! and reveals nothing until the dialler has proved the secret.

mod message;
#[cfg(test)]
mod tests;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use zerocopy::{FromBytes, IntoBytes};

use self::message::{Greeting, Introduction, Nonce, Proof};
pub use self::message::{Purpose, Versions};
use super::credentials::{Credentials, Secret};
use super::tls::{ALERT_RECORD, HANDSHAKE_RECORD};
use crate::protocol::NodeId;

/// For a dialler that takes whichever node answers, or that has no id yet.
pub const ANY_NODE: NodeId = NodeId(-1);

const GREETING_BYTES: usize = size_of::<Greeting>();
const INTRODUCTION_BYTES: usize = size_of::<Introduction>() + size_of::<Proof>();
pub(super) const MAX_MESSAGE_BYTES: usize = INTRODUCTION_BYTES;

// They differ, so that nothing one end says can be played back to it as the other's.
const DIALLER_MAGIC: [u8; 8] = *b"RNGWAKE?";
const ACCEPTOR_MAGIC: [u8; 8] = *b"RNGWAKE!";

/// Why two ends will not talk. "It" is the other end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it does not speak ringwake's peer protocol")]
    Garbage,
    #[error("it dialled with TLS, and this node has no --peer-tls")]
    WeLackTls,
    #[error("it requires TLS; start this node with --peer-tls require")]
    TheyRequireTls,
    #[error("no protocol version in common: it speaks {theirs}, and this node {ours}")]
    NoCommonVersion { ours: Versions, theirs: Versions },
    #[error("it has no cluster secret, and this node has one")]
    TheyLackSecret,
    #[error("it has a cluster secret, and this node has no --cluster-secret-file")]
    WeLackSecret,
    #[error("wrong secret: its --cluster-secret-file differs from this node's")]
    WrongSecret,
    #[error(
        "wrong node: node {dialler} dialled node {expected} and reached node {reached}; check the addresses"
    )]
    WrongNode {
        dialler: NodeId,
        expected: NodeId,
        reached: NodeId,
    },
    #[error("it has this node's own id, {0}; check --node-id")]
    SameNode(NodeId),
    #[error("wrong cluster: it belongs to {theirs}, and this node to {ours}")]
    WrongCluster { ours: String, theirs: String },
}

/// What a finished handshake has established.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Agreement {
    pub(super) peer: NodeId,
    pub(super) purpose: Purpose,
    pub(super) version: u16,
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Dialler { expected: NodeId, purpose: Purpose },
    Acceptor,
}

impl Role {
    fn own_magic(self) -> [u8; 8] {
        match self {
            Self::Dialler { .. } => DIALLER_MAGIC,
            Self::Acceptor => ACCEPTOR_MAGIC,
        }
    }

    fn other_magic(self) -> [u8; 8] {
        match self {
            Self::Dialler { .. } => ACCEPTOR_MAGIC,
            Self::Acceptor => DIALLER_MAGIC,
        }
    }
}

pub(super) struct Handshake<'a> {
    credentials: &'a Credentials,
    role: Role,
    greeting: Greeting,
    /// Known once the greetings are over.
    version: Option<u16>,
    /// Has been fed the channel binding, both greetings, and each introduction so far.
    transcript: Hmac<Sha256>,
    /// What has arrived of the next message.
    input: Vec<u8>,
    output: Vec<u8>,
}

impl<'a> Handshake<'a> {
    /// `nonce` must be unpredictable, and new for each handshake. `binding` is that of the TLS
    /// connection, or empty: with it, whoever sits between two connections cannot pass proofs on.
    pub(super) fn new(
        credentials: &'a Credentials,
        role: Role,
        versions: Versions,
        nonce: Nonce,
        binding: &[u8],
    ) -> Self {
        let key = credentials.secret.as_ref().map_or(&[][..], Secret::key);
        let mut handshake = Self {
            credentials,
            role,
            greeting: Greeting {
                magic: role.own_magic(),
                oldest_version: versions.oldest.into(),
                newest_version: versions.newest.into(),
                has_secret: credentials.secret.is_some().into(),
                nonce,
            },
            version: None,
            transcript: Hmac::new_from_slice(key).expect("HMAC takes a key of any length"),
            input: Vec::with_capacity(MAX_MESSAGE_BYTES),
            output: Vec::new(),
        };
        handshake.transcript.update(binding);
        if let Role::Dialler { .. } = role {
            handshake.greet();
        }
        handshake
    }

    /// The most that `handle_input` takes now. What follows the handshake is never asked for.
    pub(super) fn wanted_bytes(&self) -> usize {
        let message_bytes = self.version.map_or(GREETING_BYTES, |_| INTRODUCTION_BYTES);
        message_bytes - self.input.len()
    }

    /// Whether the other end has said anything at all.
    pub(super) fn has_heard(&self) -> bool {
        self.version.is_some() || !self.input.is_empty()
    }

    /// What to send. Call it after each input, even one that ended the handshake.
    pub(super) fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output)
    }

    pub(super) fn handle_input(&mut self, bytes: &[u8]) -> Result<Option<Agreement>, Refusal> {
        assert!(bytes.len() <= self.wanted_bytes());
        self.input.extend_from_slice(bytes);
        // At the first wrong byte: a stray client may send little, and then wait.
        let mut magic = self.input.iter().zip(self.role.other_magic());
        if self.version.is_none() && magic.any(|(byte, expected)| *byte != expected) {
            return Err(match (self.role, self.input[0]) {
                (Role::Acceptor, HANDSHAKE_RECORD) => Refusal::WeLackTls,
                (Role::Dialler { .. }, ALERT_RECORD) => Refusal::TheyRequireTls,
                _ => Refusal::Garbage,
            });
        }
        if self.wanted_bytes() > 0 {
            return Ok(None);
        }
        let input = std::mem::take(&mut self.input);
        match self.version {
            None => {
                let greeting = Greeting::ref_from_bytes(&input).expect("it is whole");
                self.handle_greeting(greeting).map(|()| None)
            }
            Some(version) => {
                let (theirs, proof) = Introduction::ref_from_prefix(&input).expect("it is whole");
                self.handle_introduction(theirs, proof, version).map(Some)
            }
        }
    }

    fn handle_greeting(&mut self, greeting: &Greeting) -> Result<(), Refusal> {
        self.transcript.update(greeting.as_bytes());
        if let Role::Acceptor = self.role {
            self.greet();
        }
        let (ours, theirs) = (self.greeting.versions(), greeting.versions());
        let version = ours.newest_in_common(theirs);
        self.version = Some(version.ok_or(Refusal::NoCommonVersion { ours, theirs })?);
        match (self.credentials.secret.is_some(), greeting.has_secret != 0) {
            (true, false) => return Err(Refusal::TheyLackSecret),
            (false, true) => return Err(Refusal::WeLackSecret),
            _ => {}
        }
        if let Role::Dialler { expected, purpose } = self.role {
            self.introduce(expected, purpose);
        }
        Ok(())
    }

    fn handle_introduction(
        &mut self,
        theirs: &Introduction,
        proof: &[u8],
        version: u16,
    ) -> Result<Agreement, Refusal> {
        self.check_proof(theirs, proof)?;
        let (own, peer) = (self.credentials.node, theirs.sender());
        let purpose = theirs.purpose().ok_or(Refusal::Garbage)?;
        let (dialler, expected, reached) = match self.role {
            Role::Dialler { expected, .. } => (own, expected, peer),
            Role::Acceptor => {
                self.introduce(peer, purpose);
                (peer, theirs.addressee(), own)
            }
        };
        let ours = Introduction::new(own, peer, purpose, self.credentials.cluster_id());
        if let (Some(ours), Some(theirs)) = (ours.cluster_id(), theirs.cluster_id())
            && ours != theirs
        {
            return Err(Refusal::WrongCluster { ours, theirs });
        }
        if reached != expected && expected != ANY_NODE {
            return Err(Refusal::WrongNode {
                dialler,
                expected,
                reached,
            });
        }
        if peer == own {
            return Err(Refusal::SameNode(own));
        }
        Ok(Agreement {
            peer,
            purpose,
            version,
        })
    }

    fn check_proof(&mut self, theirs: &Introduction, proof: &[u8]) -> Result<(), Refusal> {
        self.transcript.update(theirs.as_bytes());
        let expected = self
            .transcript
            .clone()
            .chain_update(self.role.other_magic());
        // Compares in constant time.
        if expected.verify_slice(proof).is_ok() {
            return Ok(());
        }
        if let Role::Acceptor = self.role {
            // The dialler finds this proof wrong in turn, and learns nothing else.
            self.output.extend([0; INTRODUCTION_BYTES]);
        }
        Err(match self.credentials.secret {
            Some(_) => Refusal::WrongSecret,
            None => Refusal::Garbage,
        })
    }

    fn greet(&mut self) {
        self.transcript.update(self.greeting.as_bytes());
        self.output.extend(self.greeting.as_bytes());
    }

    fn introduce(&mut self, to: NodeId, purpose: Purpose) {
        let credentials = self.credentials;
        let message = Introduction::new(credentials.node, to, purpose, credentials.cluster_id());
        self.transcript.update(message.as_bytes());
        let proof = self.transcript.clone().chain_update(self.role.own_magic());
        self.output.extend(message.as_bytes());
        self.output.extend(proof.finalize().into_bytes());
    }
}

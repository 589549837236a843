//! Steps both ends of a login in memory.

use std::collections::BTreeSet;

use super::syntax::{attributes, decode, encode};
use super::*;
use crate::metadata::{Access, ScramCredential};
use crate::protocol::ScramMechanism::{Sha256, Sha512};

struct Server {
    access: Access,
    decoy_key: DecoyKey,
}

impl Server {
    fn new() -> Self {
        Self {
            access: Access::default(),
            decoy_key: DecoyKey::new(b"secret", "cluster"),
        }
    }

    fn with(self, user: &str, mechanism: ScramMechanism, password: &str) -> Self {
        self.with_credential(user, credential(mechanism, password, random_salt(), 4096))
    }

    fn with_credential(mut self, user: &str, credential: ScramCredential) -> Self {
        let credentials = self.access.users.entry(user.to_owned()).or_default();
        credentials.push(credential);
        self
    }

    fn users(&self) -> Users<'_> {
        Users {
            access: &self.access,
            decoy_key: &self.decoy_key,
        }
    }

    /// Runs SCRAM-SHA-256 up to the client's proof.
    fn proof(&self, user: &str, password: &str) -> (ClientLogin, ScramChallenge, Vec<u8>) {
        let (mut client, hello) = ClientLogin::start(Mechanism::ScramSha256, user, password);
        let (login, challenge) = ScramChallenge::issue(Sha256, &hello, self.users()).unwrap();
        let proof = client.step(&challenge).unwrap().unwrap();
        (client, login, proof)
    }

    fn log_in(&self, mechanism: Mechanism, user: &str, password: &str) -> Result<String, Refusal> {
        let (mut client, token) = ClientLogin::start(mechanism, user, password);
        let proven = match mechanism.scram() {
            None => PlainClaim::parse(&token, self.users())?.verify()?,
            Some(scram) => {
                let (login, challenge) = ScramChallenge::issue(scram, &token, self.users())?;
                login.verify(&client.step(&challenge).unwrap().unwrap(), self.users())?
            }
        };
        assert_eq!(client.step(&proven.token), Ok(None));
        Ok(proven.user)
    }

    /// The salt and the iterations that a stranger is shown.
    fn shown(&self, mechanism: ScramMechanism, user: &str) -> (Vec<u8>, u32) {
        let hello = format!("n,,n={user},r=nonce");
        let issued = ScramChallenge::issue(mechanism, hello.as_bytes(), self.users());
        let challenge = String::from_utf8(issued.unwrap().1).unwrap();
        let [_, salt, iterations] = attributes(&challenge, ["r", "s", "i"]).unwrap();
        (decode(salt).unwrap(), iterations.parse().unwrap())
    }
}

fn credential(
    mechanism: ScramMechanism,
    password: &str,
    salt: Vec<u8>,
    iterations: u32,
) -> ScramCredential {
    let salted = salt_password(mechanism, password, &salt, iterations);
    super::credential(mechanism, iterations, salt, &salted)
}

#[test]
fn both_ends_say_what_the_example_of_rfc_7677_says() {
    let salt = decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
    let server = Server::new().with_credential("user", credential(Sha256, "pencil", salt, 4096));
    let (ours, theirs) = ("rOprNGfwEbeRWgbNEkqO", "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");

    let (mut client, hello) =
        ClientLogin::with_nonce(Mechanism::ScramSha256, "user", "pencil", ours.into());
    assert_eq!(hello, format!("n,,n=user,r={ours}").as_bytes());
    let (login, challenge) =
        ScramChallenge::with_nonce(Sha256, &hello, server.users(), theirs).unwrap();
    let expected = format!("r={ours}{theirs},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096");
    assert_eq!(challenge, expected.as_bytes());
    let proof = client.step(&challenge).unwrap().unwrap();
    let expected =
        format!("c=biws,r={ours}{theirs},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
    assert_eq!(proof, expected.as_bytes());
    let signature = login.verify(&proof, server.users()).unwrap().token;
    assert_eq!(signature, b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    assert_eq!(client.step(&signature), Ok(None));
}

#[test]
fn every_mechanism_takes_the_right_password_and_hides_why_it_takes_no_other() {
    let (user, password) = ("zoë,=2C=", "pä,ss=");
    let server = Server::new()
        .with(user, Sha256, password)
        .with(user, Sha512, password);
    for &mechanism in Mechanism::VALUES {
        assert_eq!(server.log_in(mechanism, user, password).unwrap(), user);
        let wrong = server.log_in(mechanism, user, "other").unwrap_err();
        let unknown = server.log_in(mechanism, "nobody", password).unwrap_err();
        assert_eq!(wrong, Refusal::WrongPassword(user.into()));
        assert_eq!(unknown, Refusal::UnknownUser);
        assert_eq!(wrong.for_client(), unknown.for_client());
    }
}

#[test]
fn plain_takes_the_password_of_either_credential_and_scram_only_its_own() {
    let server = Server::new()
        .with("both", Sha256, "one")
        .with("both", Sha512, "two")
        .with("long", Sha512, "three");
    for (user, password) in [("both", "one"), ("both", "two"), ("long", "three")] {
        assert!(server.log_in(Mechanism::Plain, user, password).is_ok());
    }
    assert_eq!(
        server.log_in(Mechanism::ScramSha256, "long", "three"),
        Err(Refusal::NoCredential("long".into()))
    );
}

#[test]
fn an_unknown_user_keeps_a_salt_of_its_own_that_only_the_cluster_can_compute() {
    let server = Server::new().with("alice", Sha256, "password");
    let decoy = server.shown(Sha256, "nobody");
    assert_ne!(server.shown(Sha256, "no-one"), decoy);
    assert_ne!(server.shown(Sha512, "nobody"), decoy);

    let mut server = server.with("aaron", Sha256, "password");
    assert_eq!(server.shown(Sha256, "nobody"), decoy);
    server.decoy_key = DecoyKey::new(b"another secret", "cluster");
    assert_ne!(server.shown(Sha256, "nobody"), decoy);
}

#[test]
fn unknown_users_look_like_each_kind_of_real_one() {
    let server = Server::new()
        .with_credential("java", credential(Sha256, "x", vec![b'k'; 26], 8192))
        .with_credential("c", credential(Sha256, "x", vec![0xfe; 100], 4096));
    let look = |user: &str| {
        let (salt, iterations) = server.shown(Sha256, user);
        (salt.len(), salt.is_ascii(), iterations)
    };
    let decoys: BTreeSet<_> = (0..32).map(|n| look(&format!("nobody-{n}"))).collect();
    assert_eq!(decoys, BTreeSet::from([look("java"), look("c")]));
}

#[test]
fn a_proof_counts_only_for_its_own_challenge_and_the_current_password() {
    let server = Server::new().with("alice", Sha256, "old");
    let (_, first, proof) = server.proof("alice", "old");
    let (_, second, _) = server.proof("alice", "old");
    assert_eq!(
        second.verify(&proof, server.users()),
        Err(Refusal::Invalid("the proof belongs to another login"))
    );
    let changed = Server::new().with("alice", Sha256, "new");
    assert_eq!(
        first.verify(&proof, changed.users()),
        Err(Refusal::WrongPassword("alice".into()))
    );
}

#[test]
fn a_proof_may_repeat_the_clients_nonce_but_not_change_its_header() {
    let server = Server::new().with("alice", Sha256, "password");
    let verdict = |header: &str, nonce: &str| {
        let hello = b"y,a=alice,n=alice,r=ours,tokenauth=false";
        let (login, challenge) =
            ScramChallenge::with_nonce(Sha256, hello, server.users(), "theirs").unwrap();
        let (salt, iterations) = server.shown(Sha256, "alice");
        let salted = salt_password(Sha256, "password", &salt, iterations);
        let answer = format!("c={},r={nonce}", encode(header));
        let transcript = [&hello[10..], &challenge[..], answer.as_bytes()].join(&b',');
        let mask = keys::sign(Sha256, &stored_keys(Sha256, &salted).0, &transcript);
        let proof = encode(keys::xor(&keys::client_key(Sha256, &salted), &mask));
        login.verify(format!("{answer},p={proof}").as_bytes(), server.users())
    };
    assert!(verdict("y,a=alice,", "ourstheirs").is_ok());
    assert!(verdict("y,a=alice,", "oursourstheirs").is_ok());
    assert!(verdict("y,a=alice,", "otherourstheirs").is_err());
    assert!(verdict("n,,", "ourstheirs").is_err());
}

#[test]
fn malformed_tokens_and_acting_as_another_user_are_refused() {
    let server = Server::new().with("alice", Sha256, "password");
    for hello in [
        &b""[..],
        b"n,,",
        b"n,,n=alice",
        b"n,,n=,r=x",
        b"n,,n=alice,r=",
        b"n,,n=a=b,r=x",
        b"n,,m=must,n=alice,r=x",
        b"x,,n=alice,r=x",
        b"p=tls-unique,,n=alice,r=x",
        b"n,a=root,n=alice,r=x",
        b"n,,n=\xff,r=x",
    ] {
        let refusal = ScramChallenge::issue(Sha256, hello, server.users()).err();
        assert!(matches!(refusal, Some(Refusal::Invalid(_))), "{hello:?}");
    }
    for answer in [
        "",
        "c=biws,r=xy",
        "c=biws,r=xy,p=",
        "c=biws,r=xy,p=!",
        ",p=",
    ] {
        let issued = ScramChallenge::with_nonce(Sha256, b"n,,n=alice,r=x", server.users(), "y");
        let verdict = issued.unwrap().0.verify(answer.as_bytes(), server.users());
        assert!(matches!(verdict, Err(Refusal::Invalid(_))), "{answer}");
    }
    for token in [
        &b""[..],
        b"alice\0password",
        b"\0alice\0",
        b"\0\0password",
        b"\0alice\0password\0",
        b"root\0alice\0password",
        b"\0\xff\0password",
    ] {
        let refusal = PlainClaim::parse(token, server.users()).err();
        assert!(matches!(refusal, Some(Refusal::Invalid(_))), "{token:?}");
    }
    let as_herself = PlainClaim::parse(b"alice\0alice\0password", server.users());
    assert!(as_herself.unwrap().verify().is_ok());
}

#[test]
fn a_client_does_not_trust_a_broker_that_cannot_sign() {
    let (mut client, ..) = Server::new().proof("alice", "password");
    let forged = format!("v={}", encode([0; 32]));
    assert_eq!(
        client.step(forged.as_bytes()),
        Err(LoginError::WrongSignature)
    );
    assert_eq!(client.step(b""), Err(LoginError::Malformed));
}

#[test]
fn a_client_answers_only_a_sound_challenge() {
    for (challenge, error) in [
        ("r=xy,s=AA==,i=1", LoginError::Iterations(1)),
        ("r=xy,s=AA==,i=16385", LoginError::Iterations(16_385)),
        ("r=zy,s=AA==,i=4096", LoginError::WrongNonce),
        ("r=x,s=AA==,i=4096", LoginError::WrongNonce),
        ("r=xy,s=!,i=4096", LoginError::Malformed),
        ("", LoginError::Malformed),
        ("e=other-error", LoginError::Refused("other-error".into())),
    ] {
        let (mut client, _) =
            ClientLogin::with_nonce(Mechanism::ScramSha512, "alice", "password", "x".into());
        assert_eq!(client.step(challenge.as_bytes()), Err(error));
    }
}

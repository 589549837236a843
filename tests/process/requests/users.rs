//! Managing users.

use std::os::unix::fs::PermissionsExt;

use ringwake::internals::protocol::messages::alter_user_scram_credentials::*;
use ringwake::internals::protocol::messages::describe_user_scram_credentials::*;

use super::*;

fn upsertion(name: &'static str, mechanism: i8, key_bytes: usize) -> ScramCredentialUpsertion {
    ScramCredentialUpsertion {
        name: name.into(),
        mechanism,
        iterations: 8192,
        salt: Bytes::from_static(b"salt"),
        salted_password: vec![b'~'; key_bytes].into(),
    }
}

/// Each user's name, error code and number of credentials.
fn describe(socket: &mut Socket, names: &[&'static str]) -> Vec<(String, ErrorCode, usize)> {
    let users = names.iter().map(|&name| UserName { name: name.into() });
    let users = Some(users.collect());
    let response = socket.ask(0, &DescribeUserScramCredentialsRequest { users });
    let results = response.results.iter();
    results
        .map(|it| {
            (
                it.user.to_string(),
                it.error_code,
                it.credential_infos.len(),
            )
        })
        .collect()
}

#[test]
fn each_user_gets_its_own_verdict_and_outlasts_a_crash() {
    let mut broker = Broker::start();
    let request = AlterUserScramCredentialsRequest {
        deletions: vec![ScramCredentialDeletion {
            name: "absent".into(),
            mechanism: 1,
        }],
        upsertions: vec![
            upsertion("both", 1, 32),
            upsertion("both", 2, 64),
            upsertion("mechanism", 3, 32),
            upsertion("short", 2, 32),
            upsertion("twice", 1, 32),
            upsertion("twice", 1, 32),
        ],
    };
    let results = Socket::to(&broker).ask(0, &request).results;
    let verdicts: Vec<_> = results
        .iter()
        .map(|it| (&*it.user, it.error_code))
        .collect();
    let expected = [
        ("absent", ErrorCode::RESOURCE_NOT_FOUND),
        ("both", ErrorCode::NONE),
        ("mechanism", ErrorCode::UNSUPPORTED_SASL_MECHANISM),
        ("short", ErrorCode::UNACCEPTABLE_CREDENTIAL),
        ("twice", ErrorCode::DUPLICATE_RESOURCE),
    ];
    assert_eq!(verdicts, expected);

    broker.restart();
    let mut socket = Socket::to(&broker);
    assert_eq!(
        describe(&mut socket, &[]),
        [("both".into(), ErrorCode::NONE, 2)]
    );
    let expected = [
        ("both".into(), ErrorCode::DUPLICATE_RESOURCE, 0),
        ("twice".into(), ErrorCode::RESOURCE_NOT_FOUND, 0),
    ];
    assert_eq!(describe(&mut socket, &["both", "twice", "both"]), expected);

    let directory = broker.data_directory().join("controller");
    assert_eq!(
        directory.metadata().unwrap().permissions().mode() & 0o077,
        0
    );
    let log = std::fs::read(directory.join("log")).unwrap();
    assert!(
        !log.windows(32).any(|it| it == [b'~'; 32]),
        "a salted password is stored"
    );
}

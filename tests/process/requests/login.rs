//! Logging in, and what a connection may do before that and after it has run out.

use std::time::Duration;

use ringwake::internals::protocol::ScramMechanism;
use ringwake::internals::protocol::messages::alter_user_scram_credentials::{
    AlterUserScramCredentialsRequest, ScramCredentialDeletion, ScramCredentialUpsertion,
};
use ringwake::internals::protocol::messages::api_versions::ApiVersionsRequest;
use ringwake::internals::protocol::messages::metadata::MetadataRequest;
use ringwake::internals::protocol::messages::sasl_authenticate::{
    SaslAuthenticateRequest, SaslAuthenticateResponse,
};
use ringwake::internals::protocol::messages::sasl_handshake::SaslHandshakeRequest;
use ringwake::internals::security::sasl::{ClientLogin, Mechanism, salt_password};

use super::*;
use crate::harness::{SUPERUSER, SUPERUSER_PASSWORD, eventually};

const SCRAM: Mechanism = Mechanism::ScramSha256;
const PASSWORD: &str = "a-password";

fn broker_with(flags: &[&str]) -> Broker {
    Broker::stopped(flags).with_sasl().started()
}

fn handshake(mechanism: &'static str) -> SaslHandshakeRequest {
    SaslHandshakeRequest {
        mechanism: mechanism.into(),
    }
}

fn carrying(token: impl Into<Bytes>) -> SaslAuthenticateRequest {
    SaslAuthenticateRequest {
        auth_bytes: token.into(),
    }
}

/// Gives the last reply.
fn try_login(
    socket: &mut Socket,
    mechanism: Mechanism,
    user: &str,
    password: &str,
) -> SaslAuthenticateResponse {
    let agreed = socket.ask(1, &handshake(mechanism.name()));
    assert_eq!(agreed.error_code, ErrorCode::NONE);
    let (mut login, mut token) = ClientLogin::start(mechanism, user, password);
    loop {
        let response = socket.ask(2, &carrying(token));
        if response.error_code.is_error() {
            return response;
        }
        match login.step(&response.auth_bytes).unwrap() {
            Some(next) => token = next,
            None => return response,
        }
    }
}

pub(super) fn logged_in(broker: &Broker, user: &str, password: &str) -> Socket {
    let mut socket = Socket::to(broker);
    let response = try_login(&mut socket, SCRAM, user, password);
    assert_eq!(response.error_code, ErrorCode::NONE);
    socket
}

pub(super) fn superuser(broker: &Broker) -> Socket {
    logged_in(broker, SUPERUSER, SUPERUSER_PASSWORD)
}

pub(super) fn set_password(admin: &mut Socket, user: &'static str, password: Option<&str>) {
    let (name, mechanism) = (user.into(), ScramMechanism::Sha256);
    let mut request = AlterUserScramCredentialsRequest::default();
    match password {
        None => request.deletions.push(ScramCredentialDeletion {
            name,
            mechanism: mechanism.code(),
        }),
        Some(password) => request.upsertions.push(ScramCredentialUpsertion {
            name,
            mechanism: mechanism.code(),
            iterations: 4096,
            salt: Bytes::from_static(&[7; 32]),
            salted_password: salt_password(mechanism, password, &[7; 32], 4096).into(),
        }),
    }
    let response = admin.ask(0, &request);
    assert_eq!(response.results[0].error_code, ErrorCode::NONE);
}

#[track_caller]
fn assert_served(socket: &mut Socket) {
    let response = socket.ask(12, &MetadataRequest::default());
    assert_eq!(response.brokers.len(), 1);
}

/// The broker hangs up, with nothing more said.
#[track_caller]
fn assert_closed(mut socket: Socket) {
    let ended = socket.0.read(&mut [0]).map_err(|error| error.kind());
    let is_closed = matches!(ended, Ok(0) | Err(std::io::ErrorKind::ConnectionReset));
    assert!(is_closed, "{ended:?}");
}

fn send_bare(socket: &mut Socket, token: &[u8]) {
    let length = (token.len() as u32).to_be_bytes();
    socket.0.write_all(&[&length, token].concat()).unwrap();
}

#[test]
fn every_mechanism_logs_in_with_either_version_of_the_handshake() {
    let broker = broker_with(&[]);
    for &mechanism in Mechanism::VALUES {
        let mut socket = Socket::to(&broker);
        let versions = socket.ask(3, &ApiVersionsRequest::default());
        assert_eq!(versions.error_code, ErrorCode::NONE);
        let response = try_login(&mut socket, mechanism, SUPERUSER, SUPERUSER_PASSWORD);
        assert_eq!(response.error_code, ErrorCode::NONE);
        assert_eq!(response.session_lifetime_ms, 0);
        let again = socket.ask(1, &handshake(mechanism.name()));
        assert_eq!(again.error_code, ErrorCode::ILLEGAL_SASL_STATE);
        assert_served(&mut socket);

        let mut old = Socket::to(&broker);
        old.ask(0, &handshake(mechanism.name()));
        let (mut login, first) = ClientLogin::start(mechanism, SUPERUSER, SUPERUSER_PASSWORD);
        let mut next = Some(first);
        while let Some(token) = next {
            send_bare(&mut old, &token);
            next = login
                .step(&frames::receive_bytes(&mut old.0).unwrap())
                .unwrap();
        }
        assert_served(&mut old);
    }
}

#[test]
fn a_wrong_password_and_an_unknown_user_get_one_answer_and_the_log_gets_no_secret() {
    let broker = broker_with(&[]);
    for &mechanism in Mechanism::VALUES {
        let attempts = [(SUPERUSER, "wrong-secret"), (SUPERUSER_PASSWORD, SUPERUSER)];
        let [wrong, unknown] = attempts.map(|(user, password)| {
            let mut socket = Socket::to(&broker);
            let response = try_login(&mut socket, mechanism, user, password);
            assert_closed(socket);
            response
        });
        assert_eq!(wrong.error_code, ErrorCode::SASL_AUTHENTICATION_FAILED);
        assert_eq!(wrong, unknown);
        let failed = format!("its {mechanism} login failed:");
        broker.wait_until_logged(&format!("{failed} the password of user \"root\""));
        broker.wait_until_logged(&format!("{failed} there is no such user"));
    }
    let mut old = Socket::to(&broker);
    old.ask(0, &handshake("PLAIN"));
    send_bare(&mut old, b"\0root\0wrong-secret");
    assert_closed(old);
    assert!(!broker.log().contains("wrong-secret"));
    assert!(!broker.log().contains(SUPERUSER_PASSWORD));
}

#[test]
fn an_unknown_users_salt_is_the_same_on_each_shard_and_after_a_restart() {
    let mut broker = broker_with(&[]);
    let salt_and_iterations = |broker: &Broker| {
        let mut socket = Socket::to(broker);
        socket.ask(1, &handshake(SCRAM.name()));
        let challenge = socket.ask(2, &carrying("n,,n=nobody,r=x")).auth_bytes;
        let challenge = str::from_utf8(&challenge).unwrap();
        challenge.split_once(",s=").unwrap().1.to_owned()
    };
    let first = salt_and_iterations(&broker);
    assert_eq!(salt_and_iterations(&broker), first);
    broker.restart();
    assert_eq!(salt_and_iterations(&broker), first);
}

#[test]
fn a_stranger_gets_only_the_steps_of_a_login_in_order_and_in_small_frames() {
    let broker = broker_with(&["--set", "sasl.enabled.mechanisms=SCRAM-SHA-512"]);

    let mut socket = Socket::to(&broker);
    let response = socket.ask(1, &handshake("PLAIN"));
    assert_eq!(response.error_code, ErrorCode::UNSUPPORTED_SASL_MECHANISM);
    assert_eq!(response.mechanisms, ["SCRAM-SHA-512"]);
    assert_closed(socket);

    let mut socket = Socket::to(&broker);
    let response = socket.ask(2, &carrying("\0root\0root-password"));
    assert_eq!(response.error_code, ErrorCode::ILLEGAL_SASL_STATE);
    assert_closed(socket);

    let mut socket = Socket::to(&broker);
    socket.ask(1, &handshake("SCRAM-SHA-512"));
    socket.send(12, &MetadataRequest::default());
    assert_closed(socket);
    broker.wait_until_logged("it sent Metadata where a step of a SASL login");

    let mut socket = Socket::to(&broker);
    socket.0.write_all(&8193_u32.to_be_bytes()).unwrap();
    assert_closed(socket);
    broker.wait_until_logged("the limit is 8192 until it has logged in");
}

#[test]
fn a_stranger_is_sent_away_after_a_few_seconds_and_a_user_is_not() {
    let broker = broker_with(&[]);
    let mut user = superuser(&broker);
    let (silent, mut slow) = (Socket::to(&broker), Socket::to(&broker));
    slow.ask(1, &handshake("PLAIN"));
    assert_closed(silent);
    assert_closed(slow);
    broker.wait_until_logged("it did not authenticate within 10s");
    assert_served(&mut user);
}

#[test]
fn a_listener_without_sasl_declines_a_login_and_goes_on() {
    let broker = Broker::start();
    let mut socket = Socket::to(&broker);
    let response = socket.ask(1, &handshake("PLAIN"));
    assert_eq!(response.error_code, ErrorCode::ILLEGAL_SASL_STATE);
    let response = socket.ask(2, &carrying("token"));
    assert_eq!(response.error_code, ErrorCode::ILLEGAL_SASL_STATE);
    assert_served(&mut socket);
    broker.wait_until_logged("which does not use SASL");
}

#[test]
fn a_login_that_has_run_out_must_be_repeated() {
    let broker = broker_with(&["--set", "connections.max.reauth.ms=1000"]);
    let (mut lapsed, mut renewed) = (superuser(&broker), superuser(&broker));
    std::thread::sleep(Duration::from_millis(1500));
    lapsed.send(12, &MetadataRequest::default());
    assert_closed(lapsed);
    broker.wait_until_logged("not repeated within connections.max.reauth.ms");

    let response = try_login(&mut renewed, SCRAM, SUPERUSER, SUPERUSER_PASSWORD);
    assert_served(&mut renewed);
    assert_eq!(response.session_lifetime_ms, 1000);
}

#[test]
fn a_login_is_repeated_amid_pipelined_requests_and_follows_its_connection_between_shards() {
    let broker = broker_with(&["--set", "connections.max.reauth.ms=3600000"]);
    let mut socket = superuser(&broker);
    let topic = CreatableTopic {
        name: TOPIC.into(),
        num_partitions: 2,
        replication_factor: 1,
        ..Default::default()
    };
    let create = CreateTopicsRequest {
        topics: vec![topic],
        timeout_ms: 60_000,
        ..Default::default()
    };
    socket.ask(7, &create);

    for partition in [0, 1] {
        for _ in 0..100 {
            socket.send(BY_NAME, &produce_request(partition, batch(&[1], 10)));
        }
        socket.send(1, &handshake("PLAIN"));
        socket.send(2, &carrying("\0root\0root-password"));
        for offset in 0..100 {
            let response = socket.receive::<ProduceRequest>(BY_NAME);
            let produced = &response.responses[0].partition_responses[0];
            assert_eq!(produced.base_offset, Offset(offset));
        }
        socket.receive::<SaslHandshakeRequest>(1);
        let response = socket.receive::<SaslAuthenticateRequest>(2);
        assert_eq!(response.session_lifetime_ms, 3_600_000);
    }

    set_password(&mut socket, "alice", Some(PASSWORD));
    let response = try_login(&mut socket, SCRAM, "alice", PASSWORD);
    assert_eq!(response.error_code, ErrorCode::SASL_AUTHENTICATION_FAILED);
    assert_closed(socket);
    broker.wait_until_logged("a connection cannot change its user");
}

#[test]
fn open_connections_outlast_a_new_password_but_not_their_user() {
    let broker = broker_with(&[]);
    let mut admin = superuser(&broker);
    set_password(&mut admin, "alice", Some(PASSWORD));
    let mut on_each_shard = [(); 2].map(|()| logged_in(&broker, "alice", PASSWORD));
    set_password(&mut admin, "alice", Some("another"));
    on_each_shard.iter_mut().for_each(assert_served);

    set_password(&mut admin, "alice", None);
    on_each_shard.into_iter().for_each(assert_closed);
    broker.wait_until_logged("its user \"alice\" has been deleted");
    assert_served(&mut admin);
}

#[test]
fn an_idle_connection_is_closed_but_not_while_its_fetch_waits() {
    let broker = Broker::start_with(&["--set", "connections.max.idle.ms=1000"]);
    let (silent, mut halfway) = (Socket::to(&broker), Socket::to(&broker));
    halfway.0.write_all(&[0, 0, 0, 100, 0]).unwrap();
    let mut socket = Socket::with_topic(&broker, 1);
    let waiting = FetchRequest {
        max_wait_ms: 2000,
        min_bytes: 1,
        ..fetch_request(&[0])
    };
    assert_eq!(socket.fetch(&waiting)[0].error_code, ErrorCode::NONE);
    for socket in [silent, halfway, socket] {
        assert_closed(socket);
    }
}

#[test]
fn silent_strangers_make_way_for_users_on_a_full_node() {
    let broker = broker_with(&["--set", "max.connections=3"]);
    let mut first = superuser(&broker);
    assert_served(&mut first);
    let silent = [(); 20].map(|()| Socket::to(&broker));
    let mut later = [(); 2].map(|()| superuser(&broker));
    silent.into_iter().for_each(assert_closed);
    broker.wait_until_logged("a newer connection needed its place");

    assert_served(&mut first);
    later.iter_mut().for_each(assert_served);
    assert_closed(Socket::to(&broker));
    later.iter_mut().for_each(assert_served);
}

#[test]
fn an_address_gets_only_so_many_connections_at_once() {
    let broker = Broker::start_with(&["--set", "max.connections.per.ip=2"]);
    let mut open = [(); 2].map(|()| Socket::to(&broker));
    open.iter_mut().for_each(assert_served);
    assert_closed(Socket::to(&broker));
    broker.wait_until_logged("raise max.connections.per.ip");

    drop(open);
    eventually("a free place", || {
        let mut socket = Socket::to(&broker);
        let request = encode_request(0, 0, "test", &ApiVersionsRequest::default());
        socket.0.write_all(&request.to_bytes()).ok()?;
        socket.0.read_exact(&mut [0; 4]).ok()
    });
}

//! Getting in: TLS, client certificates and SASL, and what the client says when it cannot.

use std::time::Duration;

use ringwake::client::{ClientBuilder, ErrorKind, Mechanism, Remedy, Sasl, ScramMechanism, Tls};

use super::relay::Relay;
use super::scene::TICK;
use super::*;
use crate::certificates::{Authority, Identity};
use crate::harness::{Port, SUPERUSER, SUPERUSER_PASSWORD};

pub fn as_superuser(address: String) -> ClientBuilder {
    Client::builder(address).sasl(Sasl::scram_sha_256(SUPERUSER, SUPERUSER_PASSWORD))
}

fn trusting(authority: &Authority) -> Tls {
    Tls::new().ca_file(&authority.file)
}

async fn expect_round_trip(builder: ClientBuilder) {
    let client = soon(builder.connect()).await.unwrap();
    // Many TLS records, and more than a socket's buffer.
    let value: Vec<_> = (0..900_000).map(|index| (index % 251) as u8).collect();
    let producer = client.producer().build().unwrap();
    let record = Record::new(TOPIC).partition(0).value(&value);
    let offsets = offsets_of(vec![producer.send(record).await.unwrap()]).await;
    let mut consumer = consumer_from(&client, Position::Offset(offsets[0])).await;
    assert!(receive(&mut consumer, 1).await[0].value() == Some(&value[..]));
}

async fn expect_refusal(builder: ClientBuilder, kind: ErrorKind, cause: &str) {
    let error = soon(builder.connect()).await.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(cause), "{error}");
}

#[tokio::test]
async fn records_travel_over_tls_after_a_login_with_each_mechanism() {
    let authority = Authority::create();
    let broker = Broker::stopped(&[]).with_tls(&authority.server());
    let broker = broker.with_sasl().started();
    for &mechanism in Mechanism::VALUES {
        let builder = Client::builder(broker.address()).tls(Tls::new().ca_pem(authority.pem()));
        let login = |password| Sasl::new(mechanism, SUPERUSER, password);
        expect_round_trip(builder.clone().sasl(login(SUPERUSER_PASSWORD))).await;
        let wrong = builder.sasl(login("guess")).wait_for_brokers(true);
        expect_refusal(wrong, ErrorKind::Authentication, "as \"root\"").await;
    }
}

#[tokio::test]
async fn a_client_certificate_gets_in_and_a_bad_one_is_explained() {
    let authority = Authority::create();
    let broker = Broker::stopped(&[]).with_mutual_tls(&authority).started();
    let over = |tls| Client::builder(broker.address()).tls(tls);
    let with = |it: Identity| over(trusting(&authority).identity_files(it.certificate, it.key));
    expect_round_trip(with(authority.client(SUPERUSER))).await;

    let (stranger, tls) = (Authority::create(), ErrorKind::Tls);
    expect_refusal(over(trusting(&authority)), tls, "client certificate").await;
    expect_refusal(with(stranger.client(SUPERUSER)), tls, "does not trust").await;
    let mismatched = Identity {
        key: authority.client("other").key,
        ..authority.client(SUPERUSER)
    };
    expect_refusal(with(mismatched), ErrorKind::InvalidArgument, "key").await;
}

#[tokio::test]
async fn a_brokers_certificate_must_be_trusted_and_hold_its_name() {
    let authority = Authority::create();
    let broker = Broker::stopped(&[]).with_tls(&authority.misnamed_server());
    let broker = broker.started();
    let plain = Client::builder(broker.address());
    let (over, tls) = (|tls| plain.clone().tls(tls), ErrorKind::Tls);
    expect_refusal(over(trusting(&authority)), tls, "not valid for the name").await;
    expect_refusal(over(trusting(&Authority::create())), tls, "unknown CA").await;
    expect_refusal(plain.clone(), tls, "requires TLS").await;
    expect_round_trip(over(trusting(&authority).server_name("elsewhere.invalid"))).await;
}

#[tokio::test]
async fn a_client_that_is_set_up_for_another_port_is_told_what_differs() {
    let open = Broker::start();
    let cause = "takes no SASL login";
    expect_refusal(
        as_superuser(open.address()),
        ErrorKind::Authentication,
        cause,
    )
    .await;
    let over_tls =
        Client::builder(open.address()).tls(Tls::new().ca_pem(Authority::create().pem()));
    let error = soon(over_tls.connect()).await.unwrap_err();
    assert!(error.to_string().contains("both ends"), "{error}");

    let locked = Broker::stopped(&["--set=sasl.enabled.mechanisms=SCRAM-SHA-512"]);
    let locked = locked.with_sasl().started();
    let anonymous = Client::builder(locked.address());
    expect_refusal(anonymous, ErrorKind::Connection, "requires SASL").await;
    // The port that is down must not hide the refusal.
    let down = Port::claim();
    let both = as_superuser(format!("{},{}", locked.address(), down.address()));
    expect_refusal(both, ErrorKind::Authentication, "offers [SCRAM-SHA-512]").await;
}

#[tokio::test]
async fn a_refusal_that_passes_stops_only_a_first_connect_that_does_not_wait() {
    let port = Port::claim();
    let broker = Broker::stopped(&["--advertise", &port.address()]);
    let broker = broker.with_sasl().started();
    let relay = Relay::start(&port, broker.address()).await;
    let builder = as_superuser(port.address());
    relay.spoil_next_login();
    expect_refusal(builder.clone(), ErrorKind::Authentication, "log in").await;
    relay.spoil_next_login();
    let waiting = builder.clone().wait_for_brokers(true);
    soon(waiting.connect()).await.unwrap();

    let client = soon(builder.connect()).await.unwrap();
    relay.spoil_next_login();
    relay.lose_replies();
    relay.cut();
    let starting = client.producer().transactional("id").start();
    soon(starting).await.unwrap();
    assert!(relay.has_spoiled_login());
}

#[tokio::test]
async fn a_session_is_renewed_on_its_connection_until_the_password_changes() {
    let port = Port::claim();
    let flags = [
        "--advertise",
        &port.address(),
        "--set=connections.max.reauth.ms=400",
    ];
    let broker = Broker::stopped(&flags).with_sasl().started();
    let relay = Relay::start(&port, broker.address()).await;
    let client = as_superuser(port.address()).connect().await.unwrap();
    let producer = client.producer().build().unwrap();
    let mut count = 0;
    until(async || {
        offsets_of(send_numbers(&producer, count..count + 1).await).await;
        count += 1;
        relay.has_seen_write_after_renewal()
    })
    .await;
    let builder = client.consumer().max_wait(TICK);
    let mut consumer = builder.build().unwrap();
    (consumer.assign_topic(TOPIC, Position::Earliest).await).unwrap();
    expect_numbers(&mut consumer, 0..count).await;

    let admin = client.admin();
    let changing = admin.set_credential(SUPERUSER, "new", ScramMechanism::Sha256, 4096);
    changing.await.unwrap();
    let error = soon(consumer.recv()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Authentication, "{error}");

    // The first fails at the renewal, and the second for want of a new connection.
    tokio::time::sleep(Duration::from_millis(400)).await;
    for _ in 0..2 {
        let delivery = send_numbers(&producer, 0..1).await.remove(0);
        let error = soon(delivery).await.unwrap_err();
        let refused = (ErrorKind::Authentication, Remedy::GiveUp);
        assert_eq!((error.kind(), error.remedy()), refused, "{error}");
    }
}

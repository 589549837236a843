//! Who gets in by the HTTP port, and as whom they reach the nodes.

use std::net::Ipv4Addr;

use ringwake::client::AclOperation::Write;
use ringwake::client::ResourceType::Topic;
use ringwake::client::{Acl, Client, NewTopic, Sasl, ScramMechanism, Tls};
use serde_json::json;

use crate::certificates::Authority;
use crate::cluster::trio::{IDS, Trio};
use crate::harness::http::{Caller, Reply};
use crate::harness::{Broker, Port, SUPERUSER, SUPERUSER_PASSWORD, ringwake, until};

impl Caller {
    async fn order(&self, partition: i32, value: &str) -> Reply {
        let body = json!({ "records": [{ "value": value }] }).to_string();
        let path = format!("/topics/orders/partitions/{partition}");
        let content_type = "application/vnd.kafka.json.v2+json";
        self.send("POST", &path, content_type, &body).await
    }
}

/// Keeps calling until the node has logged `text`.
async fn call_until_logged(caller: &Caller, path: &str, node: &Broker, text: &str) {
    let calling = until(async || {
        caller.get(path).await;
        false
    });
    tokio::select! {
        () = calling => {}
        () = until(async || node.log().contains(text)) => {}
    }
}

#[tokio::test]
async fn an_open_node_serves_anyone_but_other_sites() {
    let flags = ["--http-host=Console.test", "--advertise=broker.test"];
    let broker = Broker::start_with(&flags);
    let anyone = Caller::of(&broker);
    let banner = format!("console     http://{}\n", broker.http_address());
    assert!(broker.stdout().contains(&banner), "{}", broker.stdout());

    let rebound = anyone.with("Host: other.test:9644");
    for path in ["/health", "/health/live", "/health/ready"] {
        rebound.get(path).await.expect(200, "ok\n");
    }
    rebound.get("/topics").await.expect(403, "--http-host");
    for host in ["console.test", "broker.test:9644", "localhost"] {
        let named = anyone.with(&format!("Host: {host}"));
        named.get("/brokers").await.expect(200, "[1]");
    }

    let page = anyone
        .with("Host: localhost")
        .with("Origin: http://other.test");
    page.order(0, "forged").await.expect(403, "other sites");
    anyone.get("/topics").await.expect(200, "[]");
    let nameless = anyone.without("Host");
    nameless.get("/topics").await.expect(200, "[]");
    let ignored = anyone.login("nobody", "nothing");
    ignored.get("/topics").await.expect(200, "[]");
    anyone
        .get("/absent")
        .await
        .expect(404, r#""error_code":404"#);
    for path in [
        "/health",
        "/health/live",
        "/metrics",
        "/",
        "/console/api/topics",
        "/brokers",
    ] {
        let refusal = anyone.ask("POST", path).await;
        refusal.expect(405, r#""error_code":405"#);
        refusal.expect(405, "allow: GET,HEAD");
    }
}

#[test]
fn a_host_that_could_never_match_is_a_mistake() {
    for host in ["http://console.test", "console.test:9644", "*"] {
        let mut command = ringwake();
        let output = command
            .args(["start", "--http-host", host])
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains("no scheme, port"));
    }
}

#[tokio::test]
async fn a_password_counts_for_as_long_as_a_listener_would_take_it() {
    let flags = [
        "--set=sasl.enabled.mechanisms=SCRAM-SHA-512",
        "--listener=open=PLAINTEXT://127.0.0.1:0",
    ];
    let broker = Broker::stopped(&flags).with_sasl().started();
    let login = Sasl::scram_sha_512(SUPERUSER, SUPERUSER_PASSWORD);
    let root = Client::builder(broker.address())
        .sasl(login)
        .connect()
        .await;
    let (admin, stranger) = (root.unwrap().admin(), Caller::of(&broker));
    let topics = async |user, password| stranger.login(user, password).get("/topics").await;
    let refused = "invalid user name or password";

    stranger.get("/health").await.expect(200, "ok");
    (stranger.get("/topics").await).expect(401, "www-authenticate: Basic");
    let bearer = stranger.with("Authorization: Bearer abc");
    bearer.get("/topics").await.expect(401, "must be Basic");
    topics("typed-a-password", "x").await.expect(401, refused);

    admin.set_password("zoë", "one:two").await.unwrap();
    topics("zoë", "one:two").await.expect(200, "[]");
    topics("zoë", "one:two").await.expect(200, "[]");
    topics("zoë", "one").await.expect(401, refused);
    topics("zoë", "").await.expect(401, "empty");

    admin.set_password("zoë", "three").await.unwrap();
    topics("zoë", "one:two").await.expect(401, refused);
    topics("zoë", "three").await.expect(200, "[]");
    admin.delete_user("zoë").await.unwrap();
    topics("zoë", "three").await.expect(401, refused);

    let disabled = ScramMechanism::Sha256;
    (admin.set_credential("bob", "four", disabled, 4096).await).unwrap();
    topics("bob", "four").await.expect(401, refused);

    let log = broker.log();
    assert!(log.contains("refused the HTTP login of 127.0.0.1:"));
    assert!(log.contains("the password of user \"zoë\" is wrong"));
    assert!(log.contains("user \"bob\" has no credential"));
    assert!(!log.contains("typed-a-password"));
}

#[tokio::test]
async fn plain_http_admits_nobody_where_clients_need_a_certificate() {
    let authority = Authority::create();
    let broker = Broker::stopped(&[])
        .with_sasl()
        .with_mutual_tls(&authority)
        .started();
    let root = Caller::of(&broker).login(SUPERUSER, SUPERUSER_PASSWORD);
    root.get("/topics").await.expect(403, "client certificate");
    assert!(broker.log().contains("admit nobody"));
}

#[tokio::test]
async fn a_caller_is_itself_at_its_own_address_on_nodes_that_only_peers_can_reach() {
    let (authority, mut trio) = (Authority::create(), Trio::stopped());
    let (server, admin_ports) = (authority.server(), IDS.map(|_| Port::claim()));
    for (id, port) in IDS.into_iter().zip(&admin_ports) {
        trio[id].shards = 1;
        trio[id].flags.extend([
            format!("--advertise=node-{id}.invalid"),
            format!("--listener=admin=SSL://{}", port.address()),
            "--listener=users=SASL_SSL://127.0.0.1:0,client-cert=none".to_owned(),
            format!("--tls-cert={}", server.certificate),
            format!("--tls-key={}", server.key),
            format!("--tls-client-ca={}", authority.file),
            format!("--tls-peer-ca={}", authority.file),
            "--http-tls".to_owned(),
            "--superuser=CN=root".to_owned(),
        ]);
        trio[id].spawn();
    }
    IDS.into_iter().for_each(|id| trio[id].wait_until_serving());
    let root = authority.client("root");
    let tls = (Tls::new().ca_file(&authority.file)).identity_files(root.certificate, root.key);
    let root = Client::builder(admin_ports[0].address())
        .tls(tls)
        .connect()
        .await;
    let admin = root.unwrap().admin();
    let stranger = Caller::of(&trio[1]).with_tls(&authority, None);
    let shop = Caller::of(&trio[1]).with_tls(&authority, Some(&authority.client("shop")));
    until(async || shop.get("/brokers").await.has(200, "[1,2,3]")).await;
    stranger.get("/health").await.expect(200, "ok");
    stranger
        .get("/brokers")
        .await
        .expect(401, "requires a login");

    let orders = NewTopic::new("orders").partitions(3).replication_factor(1);
    admin.create_topic(orders).await.unwrap();
    admin.set_password("ann", "secret").await.unwrap();
    let allow = |principal| Acl::allow(principal, Write, Topic, "orders");
    let deny = Acl::deny("User:*", Write, Topic, "orders").at_host("127.0.0.2");
    (admin
        .create_acls([deny, allow("User:CN=shop"), allow("User:ann")])
        .await)
        .unwrap();

    let ann = stranger.login("ann", "secret");
    let mut elsewhere = shop.clone();
    elsewhere.source = Ipv4Addr::new(127, 0, 0, 2);
    // Many times what the relay or a socket holds at once.
    let large = "x".repeat(600_000);
    // Each node has one partition.
    for partition in 0..3 {
        until(async || shop.order(partition, "a").await.has(200, r#""offset":0"#)).await;
        (ann.order(partition, &large).await).expect(200, r#""offset":1"#);
        elsewhere.order(partition, "b").await.expect(403, "40301");
    }
    for id in IDS {
        let denial = "to \"User:CN=shop\" at 127.0.0.2";
        assert!(trio[id].log().contains(denial), "node {id}");
    }
}

#[tokio::test]
async fn a_caller_counts_towards_the_connections_of_its_address() {
    let broker = Broker::start_with(&["--set=max.connections.per.ip=1"]);
    let (client, caller) = (broker.client().await, Caller::of(&broker));
    let refusal = "HTTP caller at 127.0.0.1: 1 connections are open from its address";
    call_until_logged(&caller, "/brokers", &broker, refusal).await;
    drop(client);
    caller.get("/brokers").await.expect(200, "[1]");
}

#[tokio::test]
async fn an_open_node_is_no_way_into_one_that_requires_a_login() {
    let mut trio = Trio::stopped();
    trio[2].require_sasl();
    for id in IDS {
        trio[id].shards = 1;
        trio[id].spawn();
    }
    IDS.into_iter().for_each(|id| trio[id].wait_until_serving());
    // Each node is asked for its own groups.
    let (caller, groups) = (Caller::of(&trio[1]), "/console/api/groups");
    let refusal = "HTTP caller at 127.0.0.1: it requires a login";
    call_until_logged(&caller, groups, &trio[2], refusal).await;
}

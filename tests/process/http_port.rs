//! Who gets in by the HTTP port, and as whom they reach the nodes.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ringwake::client::AclOperation::Write;
use ringwake::client::ResourceType::Topic;
use ringwake::client::{Acl, Client, NewTopic, Sasl, ScramMechanism, Tls};
use ringwake::internals::security::tls::{client_config, server_name};
use rustls::ClientConfig;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio_rustls::TlsConnector;

use crate::certificates::{Authority, Identity};
use crate::cluster::trio::{IDS, Trio};
use crate::harness::{Broker, PATIENCE, Port, SUPERUSER, SUPERUSER_PASSWORD, ringwake};

#[derive(Clone)]
struct Caller {
    address: String,
    source: Ipv4Addr,
    tls: Option<Arc<ClientConfig>>,
    headers: String,
}

/// With its status line and headers.
#[derive(Debug)]
struct Reply(String);

impl Caller {
    fn of(broker: &Broker) -> Self {
        Self {
            address: broker.http_address(),
            source: Ipv4Addr::LOCALHOST,
            tls: None,
            headers: String::new(),
        }
    }

    fn with(&self, header: &str) -> Self {
        let mut caller = self.clone();
        caller.headers += &format!("{header}\r\n");
        caller
    }

    fn with_password(&self, user: &str, password: &str) -> Self {
        let pair = STANDARD.encode(format!("{user}:{password}"));
        self.with(&format!("Authorization: Basic {pair}"))
    }

    fn with_tls(mut self, trusted: &Authority, own: Option<&Identity>) -> Self {
        let own = own.map(|own| (own.certificate_pem(), own.key_pem()));
        let own = own.as_ref().map(|(chain, key)| (&chain[..], &key[..]));
        self.tls = Some(client_config(Some(&trusted.pem()), own).unwrap());
        self
    }

    async fn get(&self, path: &str) -> Reply {
        self.send(&format!("GET {path}"), "").await
    }

    async fn produce(&self, partition: i32, value: &str) -> Reply {
        let body = json!({ "records": [{ "value": value }] }).to_string();
        let line = format!("POST /topics/orders/partitions/{partition}");
        let caller = self.with("Content-Type: application/vnd.kafka.json.v2+json");
        caller.send(&line, &body).await
    }

    async fn send(&self, line: &str, body: &str) -> Reply {
        let (headers, length) = (&self.headers, body.len());
        let request = format!(
            "{line} HTTP/1.1\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n{body}"
        );
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((self.source, 0).into()).unwrap();
        let socket = socket.connect(self.address.parse().unwrap()).await.unwrap();
        let Some(config) = self.tls.clone() else {
            return exchange(socket, &request).await;
        };
        let securing =
            TlsConnector::from(config).connect(server_name("localhost").unwrap(), socket);
        exchange(securing.await.unwrap(), &request).await
    }
}

async fn exchange(mut socket: impl AsyncRead + AsyncWrite + Unpin, request: &str) -> Reply {
    let mut bytes = Vec::new();
    // A refusal may come with a reset, and what has arrived by then counts.
    socket.write_all(request.as_bytes()).await.ok();
    socket.flush().await.ok();
    let reading = tokio::time::timeout(PATIENCE, socket.read_to_end(&mut bytes));
    reading.await.expect("a reply").ok();
    Reply(String::from_utf8(bytes).unwrap())
}

impl Reply {
    fn has(&self, status: u16, text: &str) -> bool {
        self.0.starts_with(&format!("HTTP/1.1 {status}")) && self.0.contains(text)
    }

    #[track_caller]
    fn expect(&self, status: u16, text: &str) {
        assert!(self.has(status, text), "{}", self.0);
    }
}

/// For what holds once a change has reached every node.
async fn until(status: u16, text: &str, ask: impl AsyncFn() -> Reply) {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    loop {
        match ask().await {
            reply if reply.has(status, text) => return,
            reply => assert!(tokio::time::Instant::now() < deadline, "{}", reply.0),
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Keeps calling until the node has logged `text`.
async fn call_until_logged(caller: &Caller, path: &str, node: &Broker, text: &str) {
    let pause = || tokio::time::sleep(Duration::from_millis(20));
    let calling = async {
        loop {
            caller.get(path).await;
            pause().await;
        }
    };
    let logged = async {
        while !node.log().contains(text) {
            pause().await;
        }
    };
    tokio::select! {
        () = calling => {}
        outcome = tokio::time::timeout(PATIENCE, logged) => outcome.expect(text),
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
    page.produce(0, "forged").await.expect(403, "other sites");
    anyone.get("/topics").await.expect(200, "[]");
    let ignored = anyone.with_password("nobody", "nothing");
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
        let refusal = anyone.send(&format!("POST {path}"), "").await;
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
    let topics = async |user, password| stranger.with_password(user, password).get("/topics").await;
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
    let root = Caller::of(&broker).with_password(SUPERUSER, SUPERUSER_PASSWORD);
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
    until(200, "[1,2,3]", async || shop.get("/brokers").await).await;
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

    let ann = stranger.with_password("ann", "secret");
    let mut elsewhere = shop.clone();
    elsewhere.source = Ipv4Addr::new(127, 0, 0, 2);
    // Many times what the relay or a socket holds at once.
    let large = "x".repeat(600_000);
    // Each node has one partition.
    for partition in 0..3 {
        until(200, r#""offset":0"#, async || {
            shop.produce(partition, "a").await
        })
        .await;
        (ann.produce(partition, &large).await).expect(200, r#""offset":1"#);
        elsewhere.produce(partition, "b").await.expect(403, "40301");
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

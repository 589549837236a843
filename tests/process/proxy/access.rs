//! ACLs and quotas hold through the proxy, on every node.

use std::time::Instant;

use ringwake::client::AclOperation::{Read, Write};
use ringwake::client::ResourceType::{Group, Topic};
use ringwake::client::{Acl, Admin, QuotaEntity, QuotaKind, Sasl};

use super::*;
use crate::cluster::trio::{IDS, Trio};
use crate::harness::{SUPERUSER, SUPERUSER_PASSWORD};

const ANN: &str = "User:ann";

async fn superuser(broker: &Broker) -> Client {
    let login = Sasl::scram_sha_512(SUPERUSER, SUPERUSER_PASSWORD);
    let builder = Client::builder(broker.address()).sasl(login);
    builder.wait_for_brokers(true).connect().await.unwrap()
}

async fn allow(admin: &Admin, acl: Acl) {
    admin.create_acls([acl]).await.unwrap();
}

#[tokio::test]
async fn callers_are_held_to_their_acls_and_quotas() {
    let broker = Broker::stopped(&BRISK_GROUPS).with_sasl().started();
    let (nobody, client) = (Rest::of(&broker), superuser(&broker).await);
    let admin = client.admin();
    for topic in ["open", "secret"] {
        create_topic(&client, topic, 1).await;
    }
    admin.set_password("ann", "first").await.unwrap();
    let root = nobody.login(SUPERUSER, SUPERUSER_PASSWORD);
    let ann = nobody.login("ann", "first");

    every_route_needs_a_login(&nobody).await;
    writing_needs_the_topic(&admin, &root, &ann).await;
    reading_needs_the_group_and_the_topic(&admin, &ann).await;
    an_instance_serves_only_its_maker(&admin, &root, &ann).await;

    admin.set_password("ann", "second").await.unwrap();
    until(async || ann.get("/topics").await.status == 401).await;
    let ann = nobody.login("ann", "second");
    ann.produce_numbers("open", 0, 0..1).await;
    quotas_slow_the_caller(&admin, &ann).await;
}

async fn every_route_needs_a_login(nobody: &Rest) {
    let reads = ["/brokers", "/topics", "/topics/open/partitions/0/offsets"];
    let instance = "/consumers/g/instances/a";
    let of_instance = ["records", "offsets", "subscription", "assignments"];
    let of_instance = of_instance.map(|rest| format!("{instance}/{rest}"));
    for path in reads.into_iter().chain(of_instance.iter().map(|it| &**it)) {
        assert_eq!(nobody.get(path).await.status, 401, "{path}");
    }
    assert_eq!(nobody.ask("DELETE", instance).await.status, 401);
    assert_eq!(nobody.ask("POST", "/consumers/g").await.status, 401);
    assert_eq!(nobody.produce("open", json!([{}])).await.status, 401);
}

async fn writing_needs_the_topic(admin: &Admin, root: &Rest, ann: &Rest) {
    root.produce_numbers("secret", 0, 0..1).await;
    assert_eq!(ann.get("/topics").await.ok(), json!([]));
    for topic in ["secret", "absent"] {
        (ann.get(&format!("/topics/{topic}")).await).refused(40301, "ACLs");
        (ann.produce(topic, json!([{}])).await).refused(40301, "ACLs");
    }
    allow(admin, Acl::allow(ANN, Read, Topic, "open")).await;
    assert_eq!(ann.get("/topics").await.ok(), json!(["open"]));
    let denied = ann.produce("open", json!([{}])).await;
    assert_eq!(denied.status, 403);
    assert_eq!(denied.json()["offsets"][0]["error_code"], 40301);
    allow(admin, Acl::allow(ANN, Write, Topic, "open")).await;
    ann.produce_numbers("open", 0, 0..1).await;

    let elsewhere = Rest {
        source: Ipv4Addr::new(127, 0, 0, 2),
        ..ann.clone()
    };
    let denial = Acl::deny(ANN, Write, Topic, "open").at_host("127.0.0.2");
    allow(admin, denial).await;
    assert_eq!(elsewhere.produce("open", json!([{}])).await.status, 403);
    ann.produce_numbers("open", 0, 1..2).await;
}

async fn reading_needs_the_group_and_the_topic(admin: &Admin, ann: &Rest) {
    let instance = ann.instance("anns", json!({})).await;
    instance.subscribe("open").await;
    (instance.get("/records?timeout=30000").await).refused(40301, "group");
    instance.get("/offsets").await.refused(40301, "group");
    allow(admin, Acl::allow(ANN, Read, Group, "anns")).await;
    instance.subscribe("open").await;
    assert_eq!(instance.read("").await, [0, 1]);
    instance.ask("DELETE", "/subscription").await.done();
    let assigning = instance.post("/assignments", partitions("secret", &[0]));
    assigning.await.refused(40301, "secret");
    instance.subscribe("secret").await;
    (instance.get("/records?timeout=30000").await).refused(40301, "secret");
    instance.ask("DELETE", "").await.done();
}

async fn an_instance_serves_only_its_maker(admin: &Admin, root: &Rest, ann: &Rest) {
    let roots = root.instance("anns", json!({ "name": "a" })).await;
    roots.subscribe("secret").await;
    let as_ann = Rest {
        base: roots.base.clone(),
        ..ann.clone()
    };
    let elsewhere = Rest {
        source: Ipv4Addr::new(127, 0, 0, 2),
        ..roots.clone()
    };
    for other in [as_ann, elsewhere] {
        other.get("/records").await.refused(40403, "not found");
        other.ask("DELETE", "").await.refused(40403, "not found");
    }
    let anns = ann.instance("anns", json!({ "name": "a" })).await;
    assert_eq!(anns.get("/subscription").await.ok(), json!({"topics": []}));
    assert_eq!(roots.read("").await, [0]);
    roots.ask("DELETE", "").await.done();
    let group = admin.describe_group("anns").await.unwrap();
    assert!(group.members.is_empty());
}

/// A quota sets the least time that bytes can take, which no machine's speed can change.
async fn quotas_slow_the_caller(admin: &Admin, ann: &Rest) {
    let (user, least) = (QuotaEntity::for_user("ann"), Duration::from_millis(400));
    for kind in [QuotaKind::ProducerByteRate, QuotaKind::ConsumerByteRate] {
        admin.set_quota(&user, kind, 100_000.0).await.unwrap();
    }
    // Half a second's worth more than may run ahead.
    let large = "x".repeat(150_000);
    let instance = ann.instance("anns", json!({ "auto.offset.reset": "latest" }));
    let instance = instance.await;
    let began = Instant::now();
    ann.produce("open", json!([{ "value": large }])).await.ok();
    ann.produce_numbers("open", 0, 0..1).await;
    assert!(began.elapsed() >= least);

    let began = Instant::now();
    let assigning = instance.post("/assignments", partitions("open", &[0]));
    assigning.await.done();
    let mut values = Vec::new();
    while values.len() < 3 {
        values.extend(instance.read("").await);
    }
    assert_eq!(values, [json!(0), json!(large), json!(0)]);
    assert!(began.elapsed() >= least);
}

#[tokio::test]
async fn one_node_acts_for_its_caller_on_every_node() {
    let mut trio = Trio::stopped();
    for id in IDS {
        trio[id].flags.extend(BRISK_GROUPS.map(String::from));
        trio[id].require_sasl();
        trio[id].spawn();
    }
    IDS.into_iter().for_each(|id| trio[id].wait_until_serving());
    let client = superuser(&trio[1]).await;
    let admin = client.admin();
    admin.set_password("ann", "secret").await.unwrap();
    allow(&admin, Acl::allow(ANN, Read, Group, "anns")).await;
    allow(&admin, Acl::allow(ANN, Read, Topic, "spread")).await;
    create_topic(&client, "spread", 3).await;
    let nobody = Rest::of(&trio[1]);
    let ann = nobody.login("ann", "secret");
    let described = ann.get("/topics/spread/partitions").await.ok();
    let mut leaders = [0, 1, 2].map(|index| described[index]["leader"].as_i64().unwrap());
    leaders.sort();
    assert_eq!(leaders, [1, 2, 3]);

    let records = json!([0, 1, 2].map(|it| json!({ "partition": it, "value": it })));
    let denied = ann.produce("spread", records).await.json();
    let codes = [0, 1, 2].map(|index| &denied["offsets"][index]["error_code"]);
    assert_eq!(codes, [40301; 3]);
    let root = nobody.login(SUPERUSER, SUPERUSER_PASSWORD);
    for number in 0..3 {
        let numbers = number.into()..(number + 1).into();
        root.produce_numbers("spread", number, numbers).await;
    }
    let instance = ann.instance("anns", json!({})).await;
    instance.subscribe("spread").await;
    let mut values = Vec::new();
    while values.len() < 3 {
        values.extend(instance.read("").await);
    }
    values.sort_by_key(Value::as_i64);
    assert_eq!(values, [0, 1, 2]);
    instance.ask("POST", "/offsets").await.ok();
    assert_eq!(instance.committed().await, [1, 1, 1]);
}

//! Looking at topics, and writing to them.

use ringwake::client::Position;

use super::*;

#[tokio::test]
async fn topics_are_described_and_written_to() {
    let broker = Broker::start();
    let (rest, client) = (Rest::of(&broker), broker.client().await);
    topics_and_partitions_are_described(&rest, &client).await;
    records_are_stored_byte_for_byte(&rest, &client).await;
    a_refused_request_writes_nothing(&rest, &client).await;
    each_record_has_its_own_outcome(&rest, &client).await;
    a_topic_may_be_new_grown_or_made_again(&rest, &client).await;
}

async fn topics_and_partitions_are_described(rest: &Rest, client: &Client) {
    let topic = NewTopic::new("shown").partitions(2);
    let topic = topic.config("retention.ms", "86400000");
    client.admin().create_topic(topic).await.unwrap();
    let node = client.admin().describe_cluster().await.unwrap().brokers[0].id;
    assert_eq!(rest.get("/brokers").await.ok(), json!({"brokers": [node]}));
    let listed = rest.get("/topics/").await;
    assert_eq!((listed.ok(), &*listed.content_type), (json!(["shown"]), V2));

    let replicas = json!([{ "broker": node, "leader": true, "in_sync": true }]);
    let [first, second] =
        [0, 1].map(|index| json!({ "partition": index, "leader": node, "replicas": replicas }));
    assert_eq!(rest.get("/topics/shown/partitions/1").await.ok(), second);
    let both = json!([first, second]);
    assert_eq!(rest.get("/topics/shown/partitions").await.ok(), both);
    let topic = rest.get("/topics/shown").await.ok();
    assert_eq!(topic["name"], "shown");
    assert_eq!(topic["partitions"], both);
    assert_eq!(topic["configs"]["retention.ms"], "86400000");

    rest.produce_numbers("shown", 1, 0..3).await;
    (client.admin().delete_records("shown", [(1, 1)]).await).unwrap();
    let offsets = rest.get("/topics/shown/partitions/1/offsets").await.ok();
    assert_eq!(offsets, json!({ "beginning_offset": 1, "end_offset": 3 }));

    rest.get("/topics/absent").await.refused(40401, "absent");
    rest.get("/topics/a%20b").await.refused(40002, "topic name");
    for path in ["2", "-1", "2/offsets"] {
        let reply = rest.get(&format!("/topics/shown/partitions/{path}")).await;
        reply.refused(40402, "has 2");
    }
    let reply = rest.get("/topics/shown/partitions/first").await;
    reply.refused(404, "first");
    let reply = rest.ask("DELETE", "/topics/shown").await;
    reply.refused(405, "method");
}

async fn records_are_stored_byte_for_byte(rest: &Rest, client: &Client) {
    create_topic(client, "exact", 2).await;
    let value = r#"{"z": 12345678901234567890.10, "a": "\u00e9é"}"#;
    let body = format!("\u{feff}{{\"records\":\r\n[{{\"key\":\"k\",\"value\": {value} }},{{}}]}}");
    let content_type = "Application/vnd.kafka.JSON.v2+json; charset=utf-8";
    let path = "/topics/exact/partitions/1";
    let outcome = |at| json!({ "partition": 1, "offset": at, "error_code": null, "error": null });
    assert_eq!(
        rest.send("POST", path, content_type, &body).await.ok(),
        json!({"offsets": [outcome(0), outcome(1)], "key_schema_id": null, "value_schema_id": null})
    );
    let body = r#"{"key_schema":null,"records":[{"key":"","value":"AP\/+"},{"value":"YQ"}]}"#;
    rest.send("POST", path, BINARY, body).await.ok();

    let mut consumer = client.consumer().build().unwrap();
    (consumer.assign("exact", [1], Position::Earliest).await).unwrap();
    let expected: [[Option<&[u8]>; 2]; 4] = [
        [Some(b"\"k\""), Some(value.as_bytes())],
        [None, None],
        [Some(b""), Some(b"\x00\xff\xfe")],
        [None, Some(b"a")],
    ];
    for parts in expected {
        let record = consumer.recv().await.unwrap();
        assert_eq!([record.key(), record.value()], parts);
    }
}

async fn a_refused_request_writes_nothing(rest: &Rest, client: &Client) {
    create_topic(client, "empty", 1).await;
    let path = "/topics/empty";
    let after_a_good_one = |record| format!(r#"{{"records":[{{"value":"YQ=="}},{record}]}}"#);
    for (content_type, record, code, cause) in [
        (V2, "{}", 415, JSON),
        ("text/plain", "{}", 415, BINARY),
        ("application/vnd.kafka.avro.v2+json", "{}", 415, "avro"),
        (JSON, "{", 400, "line 1"),
        (JSON, "7", 422, "an object"),
        (JSON, r#"{"vaule":1}"#, 422, "vaule"),
        (JSON, r#"{"partition":1}"#, 40402, "no partition 1"),
        (JSON, r#"{"partition":-1}"#, 40402, "no partition -1"),
        (BINARY, r#"{"key":7}"#, 400, "records[1].key"),
        (BINARY, r#"{"value":"a b"}"#, 400, "records[1].value"),
    ] {
        let body = after_a_good_one(record);
        (rest.send("POST", path, content_type, &body).await).refused(code, cause);
    }
    for (body, cause) in [
        ("", "needs a body"),
        ("{}", "records"),
        (r#"{"records":[]}"#, "empty"),
        (r#"{"records":[{}],"value_schema_id":1}"#, "schemas"),
    ] {
        (rest.send("POST", path, JSON, body).await).refused(422, cause);
    }
    let compressed = rest.with("Content-Encoding: gzip");
    (compressed.produce("empty", json!([{}])).await).refused(415, "uncompressed");
    let offsets = rest.get("/topics/empty/partitions/0/offsets").await.ok();
    assert_eq!(offsets["end_offset"], 0);
}

async fn each_record_has_its_own_outcome(rest: &Rest, client: &Client) {
    create_topic(client, "mixed", 1).await;
    let records = json!([{ "value": 1 }, { "value": "x".repeat(2 << 20) }, { "value": 2 }]);
    let outcomes = rest.produce("mixed", records).await.ok()["offsets"].take();
    assert_eq!([0, 2].map(|it| &outcomes[it]["offset"]), [0, 1]);
    assert_eq!(outcomes[1]["error_code"], 50002);
    assert!(outcomes[1]["offset"].is_null());
    let error = outcomes[1]["error"].as_str().unwrap();
    assert!(error.contains("max.message.bytes"), "{error}");
}

async fn a_topic_may_be_new_grown_or_made_again(rest: &Rest, client: &Client) {
    rest.produce_numbers("new", 0, 0..1).await;
    client.admin().grow_topic("new", 3).await.unwrap();
    rest.produce_numbers("new", 2, 0..1).await;
    client.admin().delete_topic("new").await.unwrap();
    // These keys would be spread over three partitions, and the new topic has one.
    let keyed = (0..10).map(|key| json!({ "key": key })).collect();
    let reply = rest.produce("new", keyed).await.ok();
    assert_eq!(reply["offsets"][9]["offset"], 9, "{reply}");

    for _ in 0..2 {
        client.admin().delete_topic("new").await.unwrap();
        create_topic(client, "new", 1).await;
        let reply = rest.produce("new", json!([{}])).await.ok();
        assert_eq!(reply["offsets"][0]["offset"], 0, "{reply}");
    }
}

#[tokio::test]
async fn a_topic_that_has_not_changed_is_looked_up_only_once() {
    const METADATA_REQUESTS: &str = r#"ringwake_request_duration_seconds_count{api="Metadata"}"#;
    let broker = Broker::start();
    let rest = Rest::of(&broker);
    create_topic(&broker.client().await, "steady", 1).await;
    let lookups = async || -> u64 {
        let metrics = rest.get("/metrics").await.text;
        let line = metrics.lines().find(|it| it.starts_with(METADATA_REQUESTS));
        line.unwrap()[METADATA_REQUESTS.len()..]
            .trim()
            .parse()
            .unwrap()
    };
    rest.produce_numbers("steady", 0, 0..1).await;
    let before = lookups().await;
    for _ in 0..20 {
        rest.produce("steady", json!([{ "key": 1 }])).await.ok();
    }
    // The first request's may have been counted late.
    assert!(lookups().await - before < 5);
}

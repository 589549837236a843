//! Consumer instances.

use ringwake::client::{Compression, Record};

use super::*;

#[tokio::test]
async fn instances_read_commit_and_seek() {
    let broker = Broker::start_with(&BRISK_GROUPS);
    let (rest, client) = (Rest::of(&broker), broker.client().await);
    an_instance_is_made_read_from_and_deleted(&rest).await;
    mistakes_are_named(&rest).await;
    only_what_was_delivered_is_committed(&rest).await;
    a_record_that_is_not_json_is_neither_skipped_nor_committed(&rest, &client).await;
    assigned_partitions_are_moved_in(&rest, &client).await;
    a_read_that_nobody_waits_for_takes_nothing(&rest, &client).await;
    a_request_that_waited_behind_a_read_finishes_nothing(&rest, &client).await;
    a_reply_that_is_still_on_its_way_is_not_committed(&rest, &client).await;
    aborted_records_are_left_out_on_request(&rest, &client).await;
}

async fn an_instance_is_made_read_from_and_deleted(rest: &Rest) {
    let value = r#"{"z":1.10, "a":[]}"#;
    let body = format!(r#"{{"records":[{{"key":"k","value":{value}}},{{}}]}}"#);
    rest.send("POST", "/topics/first", JSON, &body).await.ok();
    let instance = rest.instance("g%2F1", json!({ "name": "é ?" })).await;
    assert_eq!(instance.base, "/consumers/g%2F1/instances/%C3%A9%20%3F");
    instance.subscribe("first").await;
    let subscription = instance.get("/subscription").await.ok();
    assert_eq!(subscription, json!({ "topics": ["first"] }));

    let accepting = |media_type| instance.with(&format!("Accept: {media_type}"));
    (accepting(BINARY).get("/records").await).refused(40601, JSON);
    assert_eq!(instance.ask("HEAD", "/records").await.status, 405);
    let records = accepting(JSON).get("/records?timeout=30000").await;
    let first =
        format!(r#"{{"topic":"first","key":"k","value":{value},"partition":0,"offset":0}}"#);
    let second = r#"{"topic":"first","key":null,"value":null,"partition":0,"offset":1}"#;
    assert_eq!(records.text, format!("[{first},{second}]"));
    assert_eq!(records.content_type, JSON);
    assert_eq!(instance.get("/records?timeout=1").await.ok(), json!([]));
    let assigned = instance.get("/assignments").await.ok();
    assert_eq!(assigned, partitions("first", &[0]));

    let waiting = instance.begin("GET", "/records?timeout=30000", "").await;
    instance.ask("DELETE", "").await.done();
    Reply::read(waiting).await.refused(40403, "not found");
    instance.ask("DELETE", "").await.refused(40403, "not found");

    let binary = rest.instance("g%2F1", json!({ "format": "BINARY" })).await;
    assert_eq!(binary.committed().await, [2]);
    let pattern = json!({ "topic_pattern": "fir.*" });
    binary.post("/subscription", pattern).await.done();
    rest.produce_numbers("first", 0, 7..8).await;
    assert_eq!(binary.read("").await, ["Nw=="]);
    assert_eq!(binary.get("/subscription").await.ok(), subscription);
    binary.ask("DELETE", "/subscription").await.done();
    assert_eq!(
        binary.get("/subscription").await.ok(),
        json!({"topics": []})
    );
    assert_eq!(binary.committed().await, [3]);
}

async fn mistakes_are_named(rest: &Rest) {
    for (settings, code, cause) in [
        (json!({ "format": "avro" }), 42204, "binary or json"),
        (json!({ "auto.offset.reset": "first" }), 42204, "earliest"),
        (json!({ "auto.commit.enable": 1 }), 42204, "true or false"),
        (json!({ "fetch.min.bytes": -2 }), 42204, "fetch.min.bytes"),
        (json!({ "name": ".." }), 42204, "name"),
        (json!({ "max.poll.records": 1 }), 422, "max.poll.records"),
    ] {
        (rest.post("/consumers/g", settings).await).refused(code, cause);
    }
    let form = "application/x-www-form-urlencoded";
    (rest.send("POST", "/consumers/g", form, "{}").await).refused(415, V2);
    let unnamed = rest.ask("POST", "/consumers/g/").await.ok();
    assert!((unnamed["instance_id"].as_str().unwrap()).starts_with("rest-consumer-"));

    let settings = json!({ "name": "a", "consumer.request.timeout.ms": "1" });
    let instance = rest.instance("g", settings.clone()).await;
    (rest.post("/consumers/g", settings).await).refused(40902, "already");
    instance.get("/records").await.refused(40903, "subscribe");
    instance.subscribe("later").await;
    assert_eq!(instance.get("/records").await.ok(), json!([]));
    (instance.get("/records?timeout=1s").await).refused(400, "timeout");
    let both = json!({ "topics": ["a"], "topic_pattern": "a" });
    let millis = json!([{ "topic": "a", "partition": 0, "timestamp": 1_700_000_000_000_i64 }]);
    for (path, body, code, cause) in [
        ("/subscription", json!({}), 422, "topics"),
        ("/subscription", both, 40903, "not both"),
        ("/subscription", json!({"topic_pattern": "("}), 40002, "("),
        ("/assignments", partitions("a", &[0]), 40903, "subscription"),
        ("/positions", offset("a", 0, 0), 40903, "not assigned"),
        ("/positions", offset("a", 0, -1), 422, "not an offset"),
        ("/positions", json!({"timestamps": millis}), 422, "seconds"),
        ("/offsets", offset("a", 0, i64::MAX), 422, "not an offset"),
        ("/offsets", offset("a", 0, 0), 40903, "cannot commit"),
    ] {
        instance.post(path, body).await.refused(code, cause);
    }
}

async fn only_what_was_delivered_is_committed(rest: &Rest) {
    rest.produce_numbers("paged", 0, 10..20).await;
    let automatic = rest.instance("pages", json!({})).await;
    automatic.subscribe("paged").await;
    assert_eq!(automatic.read("&max_bytes=5").await, [10, 11]);
    assert_eq!(automatic.read("&max_bytes=1").await, [12]);
    automatic.ask("DELETE", "").await.done();

    let settings = json!({ "auto.commit.enable": "false" });
    let manual = rest.instance("pages", settings.clone()).await;
    manual.subscribe("paged").await;
    assert_eq!(manual.read("&max_bytes=4").await, [13, 14]);
    assert_eq!(manual.committed().await, [3]);
    assert_eq!(manual.ask("POST", "/offsets").await.ok(), json!([]));
    assert_eq!(manual.committed().await, [5]);
    assert_eq!(manual.read("").await, [15, 16, 17, 18, 19]);

    let mut commit = offset("paged", 0, 6);
    commit["offsets"][0]["metadata"] = "a note".into();
    manual.post("/offsets", commit.clone()).await.ok();
    let asked = partitions("paged", &[0, 1]).to_string();
    commit["offsets"][0]["offset"] = 7.into();
    assert_eq!(
        manual.send("GET", "/offsets", V2, &asked).await.ok(),
        commit
    );
    manual.ask("DELETE", "").await.done();
    let next = rest.instance("pages", settings).await;
    assert_eq!(next.committed().await, [7]);
}

async fn a_record_that_is_not_json_is_neither_skipped_nor_committed(rest: &Rest, client: &Client) {
    let producer = client.producer().build().unwrap();
    for value in ["1", "2} , {", "3"] {
        let record = Record::new("odd").value(value);
        producer.send(record).await.unwrap();
    }
    producer.close().await.unwrap();
    let instance = rest.instance("odd", json!({})).await;
    instance.subscribe("odd").await;
    assert_eq!(instance.read("").await, [1]);
    for _ in 0..2 {
        let reply = instance.get("/records?timeout=30000").await;
        reply.refused(50002, "offset 1 of partition 0 of topic odd: its value");
    }
    instance.ask("POST", "/offsets").await.ok();
    assert_eq!(instance.committed().await, [1]);
    instance
        .post("/positions", offset("odd", 0, 2))
        .await
        .done();
    assert_eq!(instance.read("").await, [3]);
}

async fn assigned_partitions_are_moved_in(rest: &Rest, client: &Client) {
    create_topic(client, "timed", 2).await;
    let producer = client.producer().build().unwrap();
    for (value, millis) in [("0", 1000), ("1", 2500), ("2", 3000)] {
        let record = Record::new("timed").partition(0).timestamp(millis);
        producer.send(record.value(value)).await.unwrap();
    }
    producer.close().await.unwrap();
    let instance = rest.instance("timed", json!({})).await;
    let [first, both] = [&[0][..], &[0, 1]].map(|indexes| partitions("timed", indexes));
    instance.post("/assignments", first.clone()).await.done();
    assert_eq!(instance.read("&max_bytes=1").await, [0]);
    let absent = instance.post("/assignments", partitions("timed", &[1, 2]));
    absent.await.refused(40402, "has 2");
    assert_eq!(instance.get("/assignments").await.ok(), first);
    instance.post("/assignments", both).await.done();
    assert_eq!(instance.read("").await, [1, 2]);
    let subscribing = instance.post("/subscription", json!({ "topics": ["timed"] }));
    subscribing.await.refused(40903, "assigned");

    for time in [json!("1970-01-01T01:00:02+01:00"), json!(2.5)] {
        let times = json!({"timestamps": [{"topic": "timed", "partition": 0, "timestamp": time}]});
        instance.post("/positions", times).await.done();
        assert_eq!(instance.read("").await, [1, 2]);
    }
    let rewind = instance.post("/positions/beginning", first.clone());
    rewind.await.done();
    assert_eq!(instance.read("&max_bytes=1").await, [0]);
    instance.post("/positions/end", first).await.done();
    rest.produce_numbers("timed", 0, 3..4).await;
    assert_eq!(instance.read("").await, [3]);

    let second = partitions("timed", &[1]);
    instance.post("/assignments", second.clone()).await.done();
    assert_eq!(instance.get("/assignments").await.ok(), second);
    assert_eq!(instance.committed().await, [4, 0]);
}

async fn a_read_that_nobody_waits_for_takes_nothing(rest: &Rest, client: &Client) {
    create_topic(client, "quiet", 1).await;
    let instance = rest.instance("quiet", json!({})).await;
    instance.subscribe("quiet").await;
    let mut abandoned = instance.begin("GET", "/records?timeout=30000", "").await;
    assert_eq!(instance.get("/records?timeout=50").await.ok(), json!([]));
    abandoned.shutdown().await.unwrap();
    // The node closes its end once it has dropped the request.
    assert_eq!(abandoned.read(&mut [0]).await.unwrap_or(0), 0);
    rest.produce_numbers("quiet", 0, 0..1).await;
    assert_eq!(instance.read("").await, [0]);
}

async fn a_request_that_waited_behind_a_read_finishes_nothing(rest: &Rest, client: &Client) {
    create_topic(client, "queued", 1).await;
    let instance = rest.instance("queued", json!({})).await;
    let assigned = partitions("queued", &[0]);
    instance.post("/assignments", assigned).await.done();
    let line_up = async |method, path| {
        let socket = instance.begin(method, path, "").await;
        // Requests are taken up in order, so that one waits by the time this one has.
        assert_eq!(instance.get("/records?timeout=50").await.ok(), json!([]));
        socket
    };
    let first = line_up("GET", "/records?timeout=30000&max_bytes=1").await;
    let second = line_up("GET", "/records?timeout=30000").await;
    let commit = line_up("POST", "/offsets").await;
    let unsubscribe = line_up("DELETE", "/subscription").await;

    rest.produce_numbers("queued", 0, 0..2).await;
    assert_eq!(Reply::read(first).await.ok()[0]["value"], 0);
    assert_eq!(Reply::read(second).await.ok(), json!([]));
    for overlapping in [commit, unsubscribe] {
        Reply::read(overlapping).await.refused(40903, "overlapped");
    }
    assert!(instance.committed().await.iter().all(|it| it == 0));
    instance.ask("POST", "/offsets").await.ok();
    assert_eq!(instance.committed().await, [1]);
    assert_eq!(instance.read("").await, [1]);
}

async fn a_reply_that_is_still_on_its_way_is_not_committed(rest: &Rest, client: &Client) {
    /// More than the sockets' buffers hold while nothing is read.
    const VALUE_BYTES: usize = 16 << 20;
    let producer = (client.producer().compression(Compression::Zstd))
        .max_request_bytes(2 * VALUE_BYTES)
        .build()
        .unwrap();
    let value = vec![0; VALUE_BYTES];
    let delivery = producer.send(Record::new("slow").value(&value)).await;
    delivery.unwrap().await.unwrap();
    let instance = rest.instance("slow", json!({ "format": "binary" })).await;
    instance.subscribe("slow").await;

    let mut unread = instance.begin("GET", "/records?timeout=30000", "").await;
    unread.read_exact(&mut [0]).await.unwrap();
    assert_eq!(instance.get("/records?timeout=50").await.ok(), json!([]));
    (instance.ask("POST", "/offsets").await).refused(40903, "overlapped");
    instance.ask("DELETE", "").await.done();
    let next = rest.instance("slow", json!({})).await;
    assert!(next.committed().await.iter().all(|it| it == 0));
}

async fn aborted_records_are_left_out_on_request(rest: &Rest, client: &Client) {
    let starting = client.producer().transactional("teller").start();
    let mut producer = starting.await.unwrap();
    let transaction = producer.begin().await.unwrap();
    let delivery = transaction.send(Record::new("books").value("0")).await;
    delivery.unwrap().await.unwrap();
    transaction.abort().await.unwrap();
    rest.produce_numbers("books", 0, 1..2).await;
    for (level, first) in [("read_uncommitted", 0), ("read_committed", 1)] {
        let instance = rest
            .instance(level, json!({"isolation.level": level}))
            .await;
        instance.subscribe("books").await;
        assert_eq!(instance.read("&max_bytes=1").await, [first]);
    }
}

#[tokio::test]
async fn a_group_is_shared_out_with_no_record_lost_or_repeated() {
    let broker = Broker::start_with(&BRISK_GROUPS);
    let rest = Rest::of(&broker);
    create_topic(&broker.client().await, "shared", 2).await;
    rest.produce_numbers("shared", 0, 100..110).await;
    rest.produce_numbers("shared", 1, 110..120).await;
    let first = rest.instance("team", json!({})).await;
    first.subscribe("shared").await;
    let mut values = first.read("&max_bytes=9").await;
    let second = rest.instance("team", json!({})).await;
    second.subscribe("shared").await;

    let has_one = async |instance: &Rest| {
        let assigned = instance.get("/assignments").await.ok();
        assigned["partitions"].as_array().unwrap().len() == 1
    };
    // A commit finishes the last reply and takes no more records, so the rest are left to share.
    first.ask("POST", "/offsets").await.ok();
    until(async || has_one(&first).await && has_one(&second).await).await;
    values.extend(first.read("").await);
    values.extend(second.read("").await);
    values.sort_by_key(Value::as_i64);
    assert_eq!(values, (100..120).collect::<Vec<_>>());
}

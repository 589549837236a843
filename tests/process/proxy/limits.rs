//! What the proxy refuses for its size or number, and that it serves again afterwards.

use futures_util::future::{join_all, select_all};
use ringwake::client::{Compression, Record};

use super::*;

const MAX_BODY_BYTES: usize = 16 << 20;

#[tokio::test]
async fn bodies_records_and_instances_have_limits() {
    let broker = Broker::start_with(&BRISK_GROUPS);
    let rest = Rest::of(&broker);
    bodies_are_limited(&rest).await;
    memory_is_limited_and_small_requests_still_pass(&rest).await;
    commands_count_while_they_wait_for_their_instance(&rest).await;
    subscriptions_are_limited(&rest).await;
    instances_are_limited(&rest).await;
}

fn announcing(length: usize) -> String {
    format!("Content-Type: {JSON}\r\nContent-Length: {length}\r\n")
}

async fn bodies_are_limited(rest: &Rest) {
    let headers = announcing(MAX_BODY_BYTES + 1);
    let announced = rest.begin("POST", "/topics/big", &headers).await;
    Reply::read(announced).await.refused(413, "16777216");

    let headers = format!("Content-Type: {V2}\r\nTransfer-Encoding: chunked\r\n");
    let mut chunked = rest.begin("POST", "/consumers/g", &headers).await;
    let chunk = format!("100001\r\n{}", " ".repeat(0x100001));
    chunked.write_all(chunk.as_bytes()).await.unwrap();
    Reply::read(chunked).await.refused(413, "1048576");

    let many = format!(r#"{{"records":[{}{{}}]}}"#, "{},".repeat(100_000));
    (rest.send("POST", "/topics/big", JSON, &many).await).refused(422, "100000");
    let long_name = format!(r#"{{"{}":1}}"#, "é".repeat(50_000));
    let reply = rest.send("POST", "/topics/big", JSON, &long_name).await;
    reply.refused(422, "expected one of");
    assert!(reply.text.len() < 2000);

    let deep = "[".repeat(50_000) + &"]".repeat(50_000);
    let body = format!(r#"{{"records":[{{"value":{deep}}}]}}"#);
    rest.send("POST", "/topics/big", JSON, &body).await.ok();
}

async fn memory_is_limited_and_small_requests_still_pass(rest: &Rest) {
    let (headers, most) = (announcing(MAX_BODY_BYTES), vec![b' '; 15 << 20]);
    let mut unfinished = Vec::new();
    for _ in 0..4 {
        let mut socket = rest.begin("POST", "/topics/big", &headers).await;
        socket.write_all(&most).await.unwrap();
        unfinished.push(socket);
    }
    // The node may still be reading them. Whatever waited while holding the last room would have one
    // of them refused, so the probe is a bad command, which gives its room back without waiting.
    let probe = "?".repeat(300_000);
    let is_full = async || rest.send("POST", "/consumers/g", V2, &probe).await.status == 429;
    until(is_full).await;
    // Its records need more room than the probe. If they fit, the bad name has them refused.
    let large = async || rest.produce("a%20b", vec![json!({}); 20_000].into()).await;
    large().await.refused(42901, "bytes of requests");
    rest.produce_numbers("big", 0, 0..1).await;
    drop(unfinished);
    until(async || large().await.status == 400).await;
}

async fn commands_count_while_they_wait_for_their_instance(rest: &Rest) {
    let latest = json!({ "auto.offset.reset": "latest" });
    let instance = rest.instance("busy", latest).await;
    let all = partitions("big", &[0]);
    instance.post("/assignments", all.clone()).await.done();
    let long_poll = instance.begin("GET", "/records?timeout=30000", "").await;

    let padded = all.to_string() + &" ".repeat(1_000_000);
    let seek = |_| Box::pin(instance.send("POST", "/positions/end", V2, &padded));
    let (first, _, waiting) = select_all((0..5).map(seek)).await;
    first.refused(42901, "bytes of requests");
    drop(long_poll);
    for reply in join_all(waiting).await {
        // The earlier cases' sockets may have been giving back their room meanwhile.
        assert!([204, 429].contains(&reply.status), "{reply:?}");
    }
    seek(0).await.done();
    instance.ask("DELETE", "").await.done();
}

async fn subscriptions_are_limited(rest: &Rest) {
    let instance = rest.instance("wide", json!({})).await;
    let subscribe = async |body| instance.post("/subscription", body).await;
    let names = |count| Vec::from_iter((0..count).map(|number| format!("topic-{number}")));
    (subscribe(json!({ "topics": names(1001) })).await).refused(422, "at most 1000");
    (subscribe(json!({ "topic_pattern": "(.*){20000}" })).await).refused(40002, "size limit");
    (subscribe(json!({ "topic_pattern": "(a)".repeat(33) })).await).refused(40002, "32 capturing");
    (subscribe(json!({ "topic_pattern": names(100).join("|") })).await).done();
    instance.ask("DELETE", "").await.done();
}

async fn instances_are_limited(rest: &Rest) {
    let first = rest.instance("many", json!({})).await;
    for _ in 1..128 {
        rest.instance("many", json!({})).await;
    }
    let reply = rest.post("/consumers/other", json!({})).await;
    reply.refused(42901, "128 consumer instances for User:ANONYMOUS");
    first.ask("DELETE", "").await.done();
    rest.instance("other", json!({})).await;
}

#[tokio::test]
async fn instances_do_not_keep_a_batch_that_is_huge_once_decompressed() {
    const BATCH_BYTES: usize = 30 << 20;
    let broker = Broker::start_with(&BRISK_GROUPS);
    let (rest, client) = (Rest::of(&broker), broker.client().await);
    create_topic(&client, "dense", 1).await;
    let producer = (client.producer().compression(Compression::Zstd))
        .batch_bytes(2 * BATCH_BYTES)
        .max_request_bytes(2 * BATCH_BYTES)
        .buffer_bytes(4 * BATCH_BYTES)
        .linger(Duration::from_secs(20))
        .build()
        .unwrap();
    let mut deliveries = Vec::new();
    for value in [b"0".to_vec(), b"1".to_vec(), vec![0; BATCH_BYTES]] {
        let record = Record::new("dense").value(&value);
        deliveries.push(producer.send(record).await.unwrap());
    }
    producer.flush().await;
    for delivery in deliveries {
        delivery.await.unwrap();
    }

    let stop_in_the_batch = async |group: &str| {
        let instance = rest.instance(group, json!({})).await;
        let assigned = partitions("dense", &[0]);
        instance.post("/assignments", assigned).await.done();
        assert_eq!(instance.read("&max_bytes=1").await, [0]);
        instance
    };
    let first = stop_in_the_batch("first").await;
    first.ask("POST", "/offsets").await.ok();
    assert_eq!(first.committed().await, [1]);
    assert_eq!(first.read("&max_bytes=1").await, [1]);

    let memory = async || {
        let summary = rest.get("/metrics/summary").await.ok();
        summary["memory_bytes"].as_u64().unwrap() as usize
    };
    let before = memory().await;
    for _ in 0..12 {
        stop_in_the_batch("others").await;
    }
    let growth = memory().await.saturating_sub(before);
    assert!(growth < 8 * BATCH_BYTES, "{growth}");
}

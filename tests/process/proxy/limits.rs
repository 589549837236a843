//! What the proxy refuses for its size or number, and that it serves again afterwards.

use super::*;

const MAX_BODY_BYTES: usize = 16 << 20;

#[tokio::test]
async fn bodies_records_and_instances_have_limits() {
    let broker = Broker::start_with(&BRISK_GROUPS);
    let rest = Rest::of(&broker);
    bodies_are_limited(&rest).await;
    memory_is_limited_and_small_requests_still_pass(&rest).await;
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
    // Its records need more than is left. While they fit, the bad name has them refused at once,
    // so they never hold room that the bodies above are still to take.
    let large = async || rest.produce("a%20b", vec![json!({}); 20_000].into()).await;
    until(async || large().await.status != 400).await;
    large().await.refused(42901, "bytes of requests");
    rest.produce_numbers("big", 0, 0..1).await;
    drop(unfinished);
    until(async || large().await.status == 400).await;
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

//! A connection that writes to one shard moves there, and its client cannot tell.

use super::*;

#[test]
fn pipelined_requests_keep_their_order_while_the_connection_moves() {
    let broker = Broker::start();
    assert_eq!(broker.shards, 2);
    let mut socket = Socket::with_topic(&broker, 2);
    let mut ends = [0; 2];
    for partition in [0, 1, 0, 1] {
        // Small requests are read many at a time, so some move along unread.
        let requests = (0..200).flat_map(|turn| {
            let value_bytes = if turn % 50 == 49 { 20_000 } else { 10 };
            let request = produce_request(partition, batch(&[1], value_bytes));
            encode_request(0, BY_NAME, "test", &request).to_bytes()
        });
        socket.0.write_all(&requests.collect::<Vec<_>>()).unwrap();
        for _ in 0..200 {
            let response = socket.receive::<ProduceRequest>(BY_NAME);
            let end = &mut ends[partition as usize];
            let offset = response.responses[0].partition_responses[0].base_offset;
            assert_eq!(offset, Offset(*end));
            *end += 1;
        }
    }
    let fetched = socket.fetch(&fetch_request(&[0, 1]));
    assert!(
        fetched
            .iter()
            .all(|data| data.high_watermark == Offset(400))
    );
}

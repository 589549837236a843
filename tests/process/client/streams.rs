//! Partitions of a group, processed side by side.

use std::collections::BTreeMap;

use ringwake::client::{ErrorKind, PartitionStream, PendingRecord};

use super::scene::*;
use super::*;

async fn streams_of(consumer: &mut Consumer) -> BTreeMap<i32, PartitionStream> {
    let mut streams = BTreeMap::new();
    while streams.len() < PARTITIONS as usize {
        let stream = consumer.next_partition().await.unwrap();
        streams.insert(stream.partition().partition(), stream);
    }
    streams
}

async fn next(stream: &mut PartitionStream) -> PendingRecord {
    stream.recv().await.unwrap().unwrap()
}

#[tokio::test]
async fn a_commit_stops_at_the_first_unfinished_record_which_comes_again_if_dropped() {
    in_every_style(async |scene| {
        scene.write(0..1, 5).await;
        let mut consumer = scene.join(scene.builder().max_unfinished(3));
        let mut streams = streams_of(&mut consumer).await;
        let refused = consumer.seek(&scene.name, 0, Position::Latest).await;
        assert!(refused.unwrap_err().to_string().contains("on the stream"));
        let mut stream = streams.remove(&0).unwrap();
        let (first, second) = (next(&mut stream).await, next(&mut stream).await);
        next(&mut stream).await.done();
        assert!(tokio::time::timeout(TICK, stream.recv()).await.is_err());
        first.done();
        next(&mut stream).await.done();
        stream.commit().await.unwrap();
        assert_eq!(scene.committed(0).await, Some(1));

        drop(second);
        let error = stream.recv().await.unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Abandoned);
        drop(stream);
        let mut again = consumer.next_partition().await.unwrap();
        assert_eq!(next(&mut again).await.offset(), 1);
    })
    .await;
}

#[tokio::test]
async fn streams_that_are_not_read_hold_up_no_other() {
    in_every_style(async |scene| {
        scene.write(0..PARTITIONS, 1000).await;
        let small = scene
            .builder()
            .partition_fetch_bytes(1024)
            .prefetch_bytes(4096);
        let mut consumer = scene.join(small);
        for mut stream in streams_of(&mut consumer).await.into_values() {
            let reading = tokio::spawn(async move {
                for offset in 0..1000 {
                    let record = next(&mut stream).await;
                    assert_eq!(record.offset(), offset);
                    record.done();
                }
            });
            reading.await.unwrap();
        }
        consumer.close().await.unwrap();
        assert_eq!(scene.committed(3).await, Some(1000));
    })
    .await;
}

#[tokio::test]
async fn a_partition_is_handed_over_only_after_its_work_is_done_and_committed() {
    in_every_style(async |scene| {
        scene.write(0..PARTITIONS, 2).await;
        let mut first = scene.member();
        for mut stream in streams_of(&mut first).await.into_values() {
            let record = next(&mut stream).await;
            tokio::spawn(async move {
                stream.revoked().await;
                assert!(stream.recv().await.is_none());
                tokio::time::sleep(15 * TICK).await;
                record.done();
            });
        }
        let mut second = scene.member();
        let records = receive(&mut second, 2).await;
        assert!(records.iter().all(|record| record.offset() == 1));
    })
    .await;
}

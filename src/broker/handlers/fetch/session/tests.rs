use super::*;
use crate::broker::handlers::fetch::read::Fetched;
use crate::protocol::messages::fetch::{FetchTopic, ForgottenTopic};
use crate::protocol::{BatchBuilder, Compression, PartitionId};
use crate::runtime::ShardId;

/// Wants each partition from an offset, and forgets others.
fn request(wanted: &[(i32, i64)], forgotten: &[i32]) -> FetchRequest {
    let partitions = wanted.iter().map(|&(partition, offset)| FetchPartition {
        partition,
        fetch_offset: Offset(offset),
        ..Default::default()
    });
    FetchRequest {
        topics: vec![FetchTopic {
            topic: "topic".into(),
            partitions: partitions.collect(),
            ..Default::default()
        }],
        forgotten_topics_data: vec![ForgottenTopic {
            topic: "topic".into(),
            partitions: forgotten.to_vec(),
            ..Default::default()
        }],
        ..Default::default()
    }
}

fn nothing(high_watermark: i64) -> Fetched {
    Fetched {
        high_watermark: Offset(high_watermark),
        ..Default::default()
    }
}

fn records(high_watermark: i64) -> Fetched {
    let mut builder = BatchBuilder::new();
    builder.append(0, None, None, []);
    Fetched {
        batches: vec![builder.finish(Compression::None)],
        ..nothing(high_watermark)
    }
}

/// Runs one fetch. Returns the partitions that were read, and those in the reply.
fn fetch(
    session: &mut Session,
    wanted: &[(i32, i64)],
    read: impl Fn(i32) -> Outcome,
) -> (Vec<i32>, Vec<i32>) {
    let forgotten = session.handle_request(&request(wanted, &[]), usize::MAX);
    assert_eq!(forgotten, Some(vec![]));
    let (mut visited, mut told) = (Vec::new(), Vec::new());
    for slot in session.take_due() {
        let index = session.entry(slot).unwrap().wanted.partition;
        let topic = TopicId::NONE;
        let route = Route {
            id: PartitionId { topic, index },
            shard: ShardId(0),
        };
        visited.push(index);
        let topic = session.handle_outcome(slot, Some(route), &read(index));
        told.extend(topic.map(|_| index));
    }
    (visited, told)
}

/// Three empty partitions, each in the slot of its number.
fn idle_session() -> Session {
    let mut session = Session::new(1, false);
    let (_, told) = fetch(&mut session, &[(0, 0), (1, 0), (2, 0)], |_| Ok(nothing(0)));
    assert_eq!(told, [0, 1, 2]);
    session
}

#[test]
fn only_partitions_that_changed_are_read_and_only_news_is_told() {
    let mut session = idle_session();
    assert_eq!(fetch(&mut session, &[], |_| panic!()), (vec![], vec![]));
    session.handle_change(2);
    session.handle_change(1);
    let read = |index| Ok(if index == 2 { records(1) } else { nothing(0) });
    assert_eq!(fetch(&mut session, &[], read), (vec![1, 2], vec![2]));
}

#[test]
fn records_are_sent_again_until_the_client_moves_on_and_catching_up_costs_no_read() {
    let mut session = idle_session();
    session.handle_change(0);
    for _ in 0..2 {
        assert_eq!(fetch(&mut session, &[], |_| Ok(records(2))).1, [0]);
    }
    assert_eq!(fetch(&mut session, &[(0, 1)], |_| Ok(records(2))).1, [0]);
    assert!(fetch(&mut session, &[(0, 2)], |_| panic!()).0.is_empty());
}

#[test]
fn a_new_last_stable_offset_is_news_and_a_new_isolation_level_has_all_read_again() {
    let mut session = idle_session();
    session.handle_change(1);
    let stable = Fetched {
        last_stable_offset: Some(Offset(0)),
        ..nothing(0)
    };
    assert_eq!(fetch(&mut session, &[], |_| Ok(stable.clone())).1, [1]);
    let mut request = request(&[], &[]);
    request.isolation_level = 1;
    session.handle_request(&request, usize::MAX).unwrap();
    assert_eq!(session.take_due(), [0, 1, 2]);
}

#[test]
fn a_new_leader_epoch_is_checked_even_at_the_end_of_the_log() {
    let mut session = idle_session();
    let mut request = request(&[(1, 0)], &[]);
    request.topics[0].partitions[0].current_leader_epoch = LeaderEpoch(4);
    session.handle_request(&request, usize::MAX).unwrap();
    assert_eq!(session.take_due(), [1]);
}

#[test]
fn an_error_is_repeated_and_so_is_the_partition_once_it_has_passed() {
    let mut session = idle_session();
    session.handle_change(1);
    for _ in 0..2 {
        let failed = |_| Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        assert_eq!(fetch(&mut session, &[], failed).1, [1]);
        assert!(session.entry(1).unwrap().watched_at.is_none());
    }
    assert_eq!(fetch(&mut session, &[], |_| Ok(nothing(0))).1, [1]);
    assert!(fetch(&mut session, &[], |_| panic!()).0.is_empty());
}

#[test]
fn a_partition_that_got_records_goes_behind_those_that_the_limit_left_out() {
    let mut session = idle_session();
    (0..3).for_each(|slot| session.handle_change(slot));
    for order in [[0, 1, 2], [1, 2, 0], [2, 0, 1]] {
        let read = |index| match index == order[0] {
            true => Ok(records(9)),
            false => Ok(Fetched {
                has_more: true,
                ..nothing(9)
            }),
        };
        assert_eq!(fetch(&mut session, &[], read).0, order);
    }
}

#[test]
fn a_forgotten_partition_is_not_read_and_its_slot_is_used_again() {
    let mut session = idle_session();
    let bytes = session.bytes();
    let forgotten = session.handle_request(&request(&[(1, 5)], &[1, 7]), bytes);
    assert_eq!(forgotten, Some(vec![1]));
    assert!(session.take_due().is_empty());
    assert_eq!(fetch(&mut session, &[(8, 0)], |_| Ok(nothing(0))).1, [8]);
    assert_eq!(session.bytes(), bytes);
    assert_eq!(
        session.handle_request(&request(&[(9, 0)], &[]), bytes),
        None
    );
}

#[test]
fn a_request_must_have_the_next_epoch_and_name_topics_as_the_first_did() {
    let mut session = idle_session();
    assert_eq!(session.check(1, false), Ok(()));
    let wrong = [(2, false), (1, true)].map(|(epoch, by_id)| session.check(epoch, by_id));
    let codes = [
        ErrorCode::INVALID_FETCH_SESSION_EPOCH,
        ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR,
    ];
    assert_eq!(wrong, codes.map(Err));
    session.epoch = i32::MAX;
    fetch(&mut session, &[], |_| panic!());
    assert_eq!(session.check(1, false), Ok(()));
}

//! Incremental fetch sessions.

use ringwake::internals::protocol::messages::fetch::{FetchResponse, ForgottenTopic};

use super::*;
use crate::harness::eventually;

struct Session {
    socket: Socket,
    id: i32,
    epoch: i32,
}

impl Session {
    /// The id is 0 if the broker declines.
    fn open(broker: &Broker, partitions: &[i32]) -> Self {
        let mut session = Self {
            socket: Socket::to(broker),
            id: 0,
            epoch: 0,
        };
        session.send(fetch_request(partitions));
        let response = session.socket.receive::<FetchRequest>(BY_NAME);
        assert_eq!(response.responses[0].partitions.len(), partitions.len());
        session.id = response.session_id;
        session
    }

    fn send(&mut self, mut request: FetchRequest) {
        (request.session_id, request.session_epoch) = (self.id, self.epoch);
        self.epoch += 1;
        self.socket.send(BY_NAME, &request);
    }

    fn receive(&mut self) -> Vec<PartitionData> {
        let response = self.socket.receive::<FetchRequest>(BY_NAME);
        assert_eq!(response.error_code, ErrorCode::NONE);
        assert_eq!(response.session_id, self.id);
        let topics = response.responses.into_iter();
        topics.flat_map(|topic| topic.partitions).collect()
    }

    /// The partitions in the reply, with the number of batches of each.
    fn fetch(&mut self, request: FetchRequest) -> Vec<(i32, usize)> {
        self.send(request);
        counts(&self.receive())
    }

    fn answer(&mut self, request: FetchRequest) -> FetchResponse {
        self.send(request);
        self.socket.receive::<FetchRequest>(BY_NAME)
    }
}

fn counts(partitions: &[PartitionData]) -> Vec<(i32, usize)> {
    let count = |data: &PartitionData| (data.partition_index, batch_count(data));
    partitions.iter().map(count).collect()
}

fn unchanged() -> FetchRequest {
    FetchRequest::default()
}

fn moving(partition: i32, offset: i64) -> FetchRequest {
    let mut request = fetch_request(&[partition]);
    request.topics[0].partitions[0].fetch_offset = Offset(offset);
    request
}

fn forgetting(partitions: &[i32]) -> FetchRequest {
    FetchRequest {
        forgotten_topics_data: vec![ForgottenTopic {
            topic: TOPIC.into(),
            partitions: partitions.to_vec(),
            ..Default::default()
        }],
        ..unchanged()
    }
}

fn waiting(min_bytes: i32, request: FetchRequest) -> FetchRequest {
    FetchRequest {
        max_wait_ms: 600_000,
        min_bytes,
        ..request
    }
}

#[test]
fn a_session_is_told_only_of_the_partitions_that_have_records_for_it() {
    let broker = Broker::start();
    let mut writer = Socket::with_topic(&broker, 4);
    let mut session = Session::open(&broker, &[0, 1, 2, 3]);
    assert_eq!(session.fetch(unchanged()), []);
    writer.produce(2, batch(&[0], 1));
    assert_eq!(session.fetch(unchanged()), [(2, 1)]);
    assert_eq!(session.fetch(unchanged()), [(2, 1)]);

    session.send(waiting(2500, moving(2, 1)));
    for partition in [3, 0, 3] {
        writer.produce(partition, batch(&[0], 1000));
    }
    assert_eq!(counts(&session.receive()), [(0, 1), (3, 2)]);

    assert_eq!(session.fetch(forgetting(&[0, 3])), []);
    writer.produce(0, batch(&[0], 1));
    assert_eq!(session.fetch(unchanged()), []);
    assert_eq!(session.fetch(moving(0, 2)), [(0, 0)]);
    writer.produce(0, batch(&[0], 1));
    assert_eq!(session.fetch(unchanged()), [(0, 1)]);
}

#[test]
fn partitions_take_turns_when_the_limit_has_room_for_one() {
    let broker = Broker::start();
    let mut writer = Socket::with_topic(&broker, 3);
    let mut session = Session::open(&broker, &[0, 1, 2]);
    for partition in 0..3 {
        writer.produce(partition, batch(&[0], 100));
    }
    let mut fetch_one = || {
        session.fetch(FetchRequest {
            max_bytes: 1,
            ..unchanged()
        })
    };
    assert_eq!(fetch_one(), [(0, 1), (1, 0), (2, 0)]);
    for partition in [1, 2, 0] {
        assert_eq!(fetch_one(), [(partition, 1)]);
    }
}

#[test]
fn an_idle_session_hears_of_a_new_log_start_a_deletion_and_a_new_topic_of_that_name() {
    let broker = Broker::start();
    let mut admin = Socket::with_topic(&broker, 1);
    admin.produce(0, batch(&[0], 1));
    let mut session = Session::open(&broker, &[0]);
    assert_eq!(session.fetch(moving(0, 1)), []);
    admin.delete_records(1);
    session.send(unchanged());
    assert_eq!(session.receive()[0].log_start_offset, Offset(1));

    session.send(waiting(1, unchanged()));
    admin.delete_topic();
    assert!(session.receive()[0].error_code.is_error());
    let mut writer = Socket::with_topic(&broker, 1);
    assert_eq!(session.fetch(moving(0, 0)), [(0, 0)]);
    session.send(waiting(1, unchanged()));
    writer.produce(0, batch(&[0], 1));
    assert_eq!(counts(&session.receive()), [(0, 1)]);
}

#[test]
fn a_request_that_does_not_fit_its_session_is_refused_and_leaves_it_open() {
    let broker = Broker::start();
    let mut stranger = Socket::with_topic(&broker, 1);
    let mut session = Session::open(&broker, &[0]);
    let id = session.id;
    let code = |socket: &mut Socket, version, session_id, session_epoch| {
        let request = FetchRequest {
            session_id,
            session_epoch,
            ..unchanged()
        };
        socket.ask(version, &request).error_code
    };
    let (own, not_found) = (&mut session.socket, ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
    assert_eq!(code(&mut stranger, BY_NAME, id, 1), not_found);
    assert_eq!(code(own, BY_NAME, id ^ 1, 1), not_found);
    assert_eq!(
        code(own, BY_NAME, id, 2),
        ErrorCode::INVALID_FETCH_SESSION_EPOCH
    );
    assert_eq!(
        code(own, 13, id, 1),
        ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR
    );
    assert_eq!(code(own, BY_NAME, 0, -1), ErrorCode::NONE);
    assert_eq!(session.fetch(unchanged()), []);

    assert_eq!(code(&mut session.socket, BY_NAME, id, -1), ErrorCode::NONE);
    assert_eq!(session.answer(unchanged()).error_code, not_found);
    let mut emptied = Session::open(&broker, &[0]);
    assert_eq!(emptied.answer(waiting(1, forgetting(&[0]))).session_id, 0);
    assert_eq!(emptied.answer(unchanged()).error_code, not_found);
}

#[test]
fn past_the_memory_for_sessions_a_fetch_is_served_without_one_until_a_connection_closes() {
    // Half a MiB for sessions, which holds one of these and not two.
    let broker = super::pressure::small_broker(&[]);
    Socket::with_topic(&broker, 1);
    let partitions: Vec<_> = (0..1000).collect();
    let first = Session::open(&broker, &partitions);
    assert_ne!(first.id, 0);
    assert_eq!(Session::open(&broker, &partitions).id, 0);
    assert_eq!(
        Session::open(&broker, &[0])
            .answer(fetch_request(&partitions))
            .error_code,
        ErrorCode::FETCH_SESSION_ID_NOT_FOUND
    );
    drop(first);
    eventually("room for a session", || {
        (Session::open(&broker, &partitions).id != 0).then_some(())
    });
}

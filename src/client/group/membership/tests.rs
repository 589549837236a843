use super::*;
use crate::client::{Assignor, TopicPartition};
use crate::protocol::consumer_protocol::{self as wire, encode};
use crate::protocol::messages::consumer_group_heartbeat::{Assignment, TopicPartitions};

const ID: TopicId = TopicId([1; 16]);

struct Scene {
    membership: Membership,
    now: Instant,
}

fn partitions(indexes: &[i32]) -> Partitions {
    TopicPartition::each("t", indexes.to_vec()).collect()
}

impl Scene {
    /// It has looked its topic up.
    fn new(protocol: GroupProtocol, assignor: Assignor) -> Self {
        let settings = Arc::new(GroupSettings {
            protocol,
            assignors: Some(vec![assignor]),
            ..Default::default()
        });
        let (now, topics) = (Instant::now(), Subscription::names(["t"]).unwrap());
        let membership =
            Membership::new("g".into(), settings, topics, Duration::from_secs(600), now);
        let mut scene = Self { membership, now };
        assert!(matches!(scene.poll(&[]), Some(Request::LookUp(_))));
        let topic = TopicInfo {
            id: ID,
            partitions: 2,
            is_internal: false,
        };
        scene.reply(Reply::Topics([("t".into(), topic)].into()));
        scene
    }

    /// A classic follower that has both partitions.
    fn stable(assignor: Assignor) -> Self {
        let mut scene = Self::new(GroupProtocol::Classic, assignor);
        scene.rebalance(&[], &[0, 1]);
        scene
    }

    /// Five seconds pass first.
    fn poll(&mut self, held: &[i32]) -> Option<Request> {
        self.now += Duration::from_secs(5);
        self.membership.handle_time(self.now);
        let held = Held {
            partitions: &partitions(held),
            is_changing: false,
        };
        self.membership.poll_request(held, self.now)
    }

    fn reply(&mut self, reply: Reply) {
        self.membership.handle_reply(Ok(reply), self.now);
    }

    fn refuse_heartbeat(&mut self, held: &[i32], code: ErrorCode) {
        let request = self.poll(held);
        assert!(matches!(
            request,
            Some(Request::Heartbeat(_) | Request::ConsumerHeartbeat(_))
        ));
        (self.membership).handle_reply(Err(Error::from_code(code, None)), self.now);
    }

    fn rebalance(&mut self, held: &[i32], assigned: &[i32]) {
        assert!(matches!(self.poll(held), Some(Request::Join(_))));
        self.reply(Reply::Joined(JoinGroupResponse {
            member_id: "me".into(),
            generation_id: 1,
            ..Default::default()
        }));
        assert!(matches!(self.poll(held), Some(Request::Sync(_))));
        self.reply(Reply::Synced(encode(&wire::Assignment {
            assigned_partitions: vec![wire::TopicPartitions {
                topic: "t".into(),
                partitions: assigned.to_vec(),
            }],
            user_data: None,
        })));
        assert_eq!(*self.membership.target(), partitions(assigned));
    }

    fn instruct(&mut self, held: &[i32], assigned: &[i32]) -> ConsumerGroupHeartbeatRequest {
        let Some(Request::ConsumerHeartbeat(request)) = self.poll(held) else {
            panic!("a heartbeat is due");
        };
        self.reply(Reply::Instructed(ConsumerGroupHeartbeatResponse {
            member_epoch: 1,
            assignment: Some(Assignment {
                topic_partitions: vec![TopicPartitions {
                    topic_id: ID,
                    partitions: assigned.to_vec(),
                }],
            }),
            ..Default::default()
        }));
        request
    }
}

#[test]
fn an_eager_member_sends_heartbeats_until_it_has_let_go_and_only_then_joins() {
    let mut scene = Scene::stable(Assignor::Range);
    for _ in 0..20 {
        scene.refuse_heartbeat(&[0, 1], ErrorCode::REBALANCE_IN_PROGRESS);
    }
    assert!(scene.membership.target().is_empty() && !scene.membership.has_news());
    scene.rebalance(&[], &[1]);
}

#[test]
fn a_cooperative_member_joins_with_its_partitions_and_again_once_it_has_given_some_up() {
    let mut scene = Scene::stable(Assignor::CooperativeSticky);
    scene.refuse_heartbeat(&[0, 1], ErrorCode::REBALANCE_IN_PROGRESS);
    scene.rebalance(&[0, 1], &[1]);
    assert!(matches!(scene.poll(&[0, 1]), Some(Request::Heartbeat(_))));
    scene.reply(Reply::Accepted);
    scene.rebalance(&[1], &[1]);
    assert!(matches!(scene.poll(&[1]), Some(Request::Heartbeat(_))));
}

#[test]
fn a_missing_coordinator_costs_the_partitions_only_after_the_session_timeout() {
    let mut scene = Scene::stable(Assignor::Range);
    for _ in 0..8 {
        scene.refuse_heartbeat(&[0, 1], ErrorCode::NOT_COORDINATOR);
    }
    assert!(!scene.membership.has_news());
    assert!(scene.poll(&[0, 1]).is_none());
    assert!(scene.membership.take_news().loss.is_some());
    scene.rebalance(&[], &[0]);
}

#[test]
fn a_server_assigned_member_reports_what_it_holds_and_starts_afresh_when_fenced() {
    let mut scene = Scene::new(GroupProtocol::Consumer, Assignor::Range);
    let owned = |request: ConsumerGroupHeartbeatRequest| {
        (request.topic_partitions).map(|it| it.into_iter().flat_map(|it| it.partitions).collect())
    };
    let joining = scene.instruct(&[], &[0, 1]);
    assert_eq!(owned(scene.instruct(&[0, 1], &[1])), Some(vec![0, 1]));
    assert_eq!(*scene.membership.target(), partitions(&[1]));
    assert_eq!(owned(scene.instruct(&[0, 1], &[1])), None);
    assert_eq!(owned(scene.instruct(&[1], &[1])), Some(vec![1]));
    scene.refuse_heartbeat(&[1], ErrorCode::FENCED_MEMBER_EPOCH);
    assert!(scene.membership.take_news().loss.is_some());
    assert_eq!(scene.instruct(&[], &[]), joining);
}

//! Which replicas consumers are sent to, and which serve them.

use super::*;
use crate::metadata::{Ailment, DEFAULT_LISTENER, Duty, Image, Node, NodeStatus, Record};

fn nodes_in(racks: [&str; 3]) -> Image {
    let node = |(id, rack): (i32, &str)| {
        Record::Node(Node {
            id: NodeId(id),
            directory_id: 0,
            incarnation: 1,
            start_id: 0,
            host: "localhost".into(),
            port: 9092,
            peer_address: None,
            rack: Some(rack.into()),
            shards: 1,
            status: NodeStatus::Active,
            cluster_versions: (1, 1),
            shared_settings: Vec::new(),
        })
    };
    (Image::default().advanced(1, (0..).zip(racks).map(node))).unwrap()
}

fn sent_to(replicas: &Replicas, image: &Image, rack: &str, offset: i64) -> Option<i32> {
    let consumer = Whereabouts {
        rack: rack.into(),
        listener: DEFAULT_LISTENER.into(),
    };
    let is_ready = |node| replicas.leader.can_read_from(node, Offset(offset));
    Some(consumer.nearer_replica(image, &replicas.state, is_ready)?.0)
}

#[test]
fn a_consumer_stays_with_the_leader_unless_only_a_follower_shares_its_rack() {
    let replicas = Replicas::in_sync(POLICY);
    let image = nodes_in(["a", "a", "b"]);
    let chosen = ["a", "b", "c"].map(|rack| sent_to(&replicas, &image, rack, 0));
    assert_eq!(chosen, [None, Some(2), None]);
}

#[test]
fn a_follower_is_passed_over_while_anything_is_wrong_with_it() {
    let troubles: [fn(&mut Replicas, &mut Image); 5] = [
        |replicas, _| replicas.decide(&[0, 2], None),
        |replicas, _| replicas.leader.handle_lost_link(NodeId(1), replicas.now),
        |replicas, _| replicas.state.ailing.push((NodeId(1), Ailment::Full)),
        |_, image| (image.apply(Record::Duty((NodeId(1), Duty::Maintenance)))).unwrap(),
        |replicas, _| {
            replicas.logs[1].start = Offset(1);
            replicas.write(&[1]);
        },
    ];
    for trouble in troubles {
        let (mut replicas, mut image) = (Replicas::in_sync(POLICY), nodes_in(["a", "b", "b"]));
        replicas.produce(Acks::All);
        replicas.sync(&[0, 1, 2]);
        assert_eq!(sent_to(&replicas, &image, "b", 0), Some(1));
        trouble(&mut replicas, &mut image);
        assert_eq!(sent_to(&replicas, &image, "b", 0), Some(2));
    }
}

#[test]
fn only_a_follower_with_readers_hears_of_a_commit_at_once() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.leader.handle_redirect(NodeId(2));
    replicas.produce(Acks::All);
    replicas.sync(&[0, 1, 2]);
    let expected = [Urgency::Soon, Urgency::Now].map(Some);
    assert_eq!(replicas.urgencies[1..], expected);
}

#[test]
fn a_follower_serves_only_while_it_is_in_sync_and_in_touch() {
    let mut replicas = Replicas::in_sync(POLICY);
    let serves = |replicas: &Replicas| replicas.followers[0].serves_consumers();
    assert!(!serves(&replicas));
    replicas.followers[0].handle_membership(true);
    assert!(serves(&replicas));
    replicas.followers[0].handle_lost_link();
    assert!(!serves(&replicas));
    replicas.followers[0].handle_new_link();
    assert!(!serves(&replicas));
    replicas.exchange();
    assert!(serves(&replicas));
}

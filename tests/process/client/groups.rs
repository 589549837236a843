//! Consumers in a group: commits, rebalances and what goes wrong.

use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ringwake::client::{ErrorKind, GroupOffset, GroupProtocol, OffsetReset, RebalanceKind};

use super::scene::*;
use super::*;
use crate::cluster::trio::{IDS, Trio};

#[tokio::test]
async fn only_finished_records_are_committed_and_the_next_member_resumes_there() {
    in_every_style(async |scene| {
        scene.write(0..1, 10).await;
        let mut first = scene.join(scene.builder().auto_commit(TICK));
        receive(&mut first, 3).await;
        assert_eq!(first.recv().await.unwrap().offset(), 3);
        until(async || scene.committed(0).await == Some(3)).await;
        first.close().await.unwrap();

        let mut second = scene.join(scene.builder().auto_commit(None));
        let record = second.recv().await.unwrap();
        assert_eq!(record.offset(), 3);
        second.commit().await.unwrap();
        let commit = second.committed(&scene.name, 0).await.unwrap().unwrap();
        assert_eq!(commit.offset, 4);
        assert_eq!(commit.leader_epoch, record.leader_epoch());
        receive(&mut second, 2).await;
        second.unsubscribe().await.unwrap();
        assert_eq!(scene.committed(0).await, Some(4));
    })
    .await;
}

#[tokio::test]
async fn chosen_offsets_outlast_an_automatic_commit_but_not_one_that_is_asked_for() {
    in_every_style(async |scene| {
        scene.write(0..1, 10).await;
        let chosen = |offset| [GroupOffset::new(&scene.name, 0, offset)];
        let mut consumer = scene.member();
        receive(&mut consumer, 3).await;
        consumer.commit().await.unwrap();
        consumer.commit_offsets(&chosen(1)).await.unwrap();
        consumer.commit().await.unwrap();
        assert_eq!(scene.committed(0).await, Some(3));

        receive(&mut consumer, 2).await;
        consumer.mark_done();
        consumer.commit_offsets(&chosen(2)).await.unwrap();
        consumer.close().await.unwrap();
        assert_eq!(scene.committed(0).await, Some(2));
    })
    .await;
}

#[tokio::test]
async fn a_partition_with_no_leader_does_not_delay_those_assigned_with_it() {
    let mut trio = brisk_trio();
    let client = Client::connect(&trio.bootstrap()).await.unwrap();
    let (scene, admin) = (
        Scene::new(client.clone(), Style::Eager).await,
        client.admin(),
    );
    scene.write(0..1, 1).await;
    assert_eq!(scene.committed(0).await, None);
    let lone = NewTopic::new("lone").partitions(1).replication_factor(1);
    admin.create_topic(lone).await.unwrap();
    trio.heal();
    let leader = async || admin.describe_topic("lone").await.unwrap().partitions[0].leader;
    trio[leader().await.unwrap()].kill();
    until(async || leader().await.is_none()).await;
    let mut consumer = scene.builder().build().unwrap();
    consumer.subscribe([&scene.name, "lone"]).unwrap();
    assert_eq!(receive(&mut consumer, 1).await[0].offset(), 0);
}

#[tokio::test]
async fn members_come_and_go_with_nothing_lost_or_repeated() {
    in_every_style(async |scene| {
        scene.write(0..PARTITIONS, 500).await;
        let next = Mutex::new([0; PARTITIONS as usize]);
        let total = || next.lock().unwrap().iter().sum::<i64>();
        let work = async |consumer: &mut Consumer| {
            let Ok(record) = tokio::time::timeout(TICK, consumer.recv()).await else {
                return;
            };
            let record = record.unwrap();
            let expected = &mut next.lock().unwrap()[record.partition() as usize];
            assert_eq!(record.offset(), *expected);
            *expected += 1;
        };
        let mut first = scene.member();
        while total() < 100 {
            work(&mut first).await;
        }
        let mut second = scene.member();
        while second.assignment().is_empty() {
            work(&mut first).await;
            work(&mut second).await;
        }
        work(&mut second).await;
        first.mark_done();
        first.close().await.unwrap();
        while total() < 2000 {
            work(&mut second).await;
        }
    })
    .await;
}

#[tokio::test]
async fn callbacks_come_without_polling_and_can_commit_and_choose_the_start() {
    in_every_style(async |scene| {
        scene.write(0..1, 10).await;
        let calls = Arc::new(Mutex::new(Vec::new()));
        let log = calls.clone();
        let builder = scene
            .builder()
            .auto_commit(None)
            .on_rebalance(move |change| {
                log.lock()
                    .unwrap()
                    .push((change.kind(), change.partitions().len()));
                async move {
                    match change.kind() {
                        RebalanceKind::Assigned => {
                            change.start_at(change.partitions().next().unwrap(), 7)
                        }
                        _ => change.commit().await,
                    }
                    .unwrap();
                }
            });
        let mut consumer = scene.join(builder);
        settle(&[&consumer]).await;
        assert_eq!(consumer.recv().await.unwrap().offset(), 7);
        consumer.unsubscribe().await.unwrap();
        assert_eq!(scene.committed(0).await, Some(8));
        let expected = [(RebalanceKind::Assigned, 4), (RebalanceKind::Revoked, 4)];
        assert_eq!(*calls.lock().unwrap(), expected);
    })
    .await;
}

#[tokio::test]
async fn a_callback_that_never_finishes_does_not_keep_the_consumer_from_closing() {
    let broker = Broker::start_with(&BRISK_GROUPS);
    let scene = Scene::new(broker.client().await, Style::Eager).await;
    let (called, mut calls) = tokio::sync::mpsc::unbounded_channel();
    let builder = scene.builder().rebalance_timeout(Duration::from_secs(1));
    let consumer = scene.join(builder.on_rebalance(move |change| {
        called.send(()).unwrap();
        async move {
            if change.kind() == RebalanceKind::Assigned {
                std::future::pending::<()>().await;
            }
        }
    }));
    soon(calls.recv()).await;
    let error = soon(consumer.close()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
}

#[tokio::test]
async fn a_member_that_does_not_poll_outlives_its_session_timeout() {
    let broker = Broker::start_with(&BRISK_GROUPS);
    let scene = Scene::new(broker.client().await, Style::Eager).await;
    scene.write(0..1, 2).await;
    let timeout = Duration::from_secs(2);
    let mut consumer = scene.join(scene.builder().session_timeout(timeout));
    receive(&mut consumer, 1).await;
    let before = consumer.group_metadata();
    tokio::time::sleep(timeout * 3 / 2).await;
    soon(consumer.commit()).await.unwrap();
    assert_eq!(consumer.group_metadata(), before);
}

#[tokio::test]
async fn a_member_stuck_on_a_record_is_overtaken_and_the_record_is_read_again() {
    in_every_style(async |scene| {
        scene.write(0..PARTITIONS, 2).await;
        let mut stuck = scene.join(scene.builder().rebalance_timeout(Duration::from_secs(1)));
        settle(&[&stuck]).await;
        // One call takes every partition's records, once all of them have been fetched.
        while stuck.recv_many(&mut Vec::new(), 8).await.unwrap() < 8 {
            for partition in 0..PARTITIONS {
                stuck
                    .seek(&scene.name, partition, Position::Earliest)
                    .await
                    .unwrap();
            }
            tokio::time::sleep(5 * TICK).await;
        }
        let mut other = scene.member();
        assert_eq!(other.recv().await.unwrap().offset(), 0);
        let error = loop {
            if let Err(error) = stuck.recv().await {
                break error;
            }
        };
        assert_eq!(error.kind(), ErrorKind::PartitionsLost, "{error}");
    })
    .await;
}

#[tokio::test]
async fn a_paused_partition_waits_where_it_was() {
    in_every_style(async |scene| {
        scene.write(0..1, 5).await;
        let mut consumer = scene.member();
        receive(&mut consumer, 2).await;
        consumer.pause(&scene.name, 0);
        scene.write(1..2, 3).await;
        let others = receive(&mut consumer, 3).await;
        assert!(others.iter().all(|record| record.partition() == 1));
        consumer.resume(&scene.name, 0);
        let record = consumer.recv().await.unwrap();
        assert_eq!((record.partition(), record.offset()), (0, 2));
    })
    .await;
}

#[tokio::test]
async fn a_pattern_picks_up_new_topics_and_new_partitions() {
    let broker = Broker::start_with(&BRISK_GROUPS);
    for style in STYLES {
        let client = Client::builder(broker.address()).metadata_max_age(5 * TICK);
        let scene = Scene::new(client.connect().await.unwrap(), style).await;
        let (admin, later) = (scene.client.admin(), format!("{}-later", scene.name));
        let mut consumer = scene.builder().build().unwrap();
        consumer
            .subscribe_matching(&format!("{}-.+", scene.name))
            .unwrap();
        let topic = NewTopic::new(&later).partitions(1);
        admin.create_topic(topic).await.unwrap();
        until(async || consumer.assignment().len() == 1).await;
        admin.grow_topic(&later, 3).await.unwrap();
        until(async || consumer.assignment().len() == 3).await;
        assert!(consumer.assignment().iter().all(|it| it.topic() == later));

        consumer.subscribe([&scene.name]).unwrap();
        let has_moved = |it: &Consumer| it.assignment().iter().all(|it| it.topic() == scene.name);
        until(async || has_moved(&consumer) && consumer.assignment().len() == 4).await;
    }
}

#[tokio::test]
async fn a_static_member_returns_to_its_partitions_without_disturbing_the_others() {
    in_every_style(async |scene| {
        let fixed = || scene.join(scene.builder().instance_id("fixed"));
        let other = scene.member();
        settle(&[&other]).await;
        let first = fixed();
        settle(&[&first, &other]).await;
        let (share, others) = (first.assignment(), other.assignment());
        first.close().await.unwrap();
        let second = fixed();
        settle(&[&second, &other]).await;
        assert_eq!((second.assignment(), other.assignment()), (share, others));
        if scene.style != Style::ServerAssigned {
            let (mut second, _usurper) = (second, fixed());
            while second.recv().await.unwrap_err().kind() != ErrorKind::Fenced {}
        }
    })
    .await;
}

#[tokio::test]
async fn a_partition_that_goes_offline_has_no_lag_and_the_others_keep_theirs() {
    let mut trio = Trio::stopped();
    for id in IDS {
        let one_coordinator = "--set=offsets.topic.num.partitions=1";
        trio[id].flags.push(one_coordinator.into());
    }
    trio.heal();
    let client = Client::connect(&trio.bootstrap()).await.unwrap();
    let (admin, producer) = (client.admin(), client.producer().build().unwrap());
    let topic = NewTopic::new(TOPIC).partitions(3).replication_factor(1);
    admin.create_topic(topic).await.unwrap();
    offsets_of(send_numbers(&producer, 0..5).await).await;
    let commits = [(0, 2), (1, 0), (2, 0)].map(|(index, at)| GroupOffset::new(TOPIC, index, at));
    (admin.alter_group_offsets("billing", &commits).await).unwrap();
    trio.heal();

    let partitions = admin.describe_topic(TOPIC).await.unwrap().partitions;
    trio[partitions[1].leader.unwrap()].kill();
    let lags = admin.group_lag("billing").await.unwrap();
    let told: Vec<_> = (lags.iter())
        .map(|it| (it.committed, it.end, it.lag, it.stable_lag))
        .collect();
    let expected = [
        (Some(2), Some(5), Some(3), Some(3)),
        (Some(0), None, None, None),
        (Some(0), Some(0), Some(0), Some(0)),
    ];
    assert_eq!(told, expected);
}

#[tokio::test]
async fn the_admin_client_sees_and_changes_groups() {
    in_every_style(async |scene| {
        let (admin, name) = (scene.client.admin(), &*scene.name);
        let kind = |error: ringwake::client::Error| error.kind();
        let unknown = admin.describe_group(name).await.unwrap_err();
        assert_eq!(unknown.kind(), ErrorKind::UnknownGroup);
        scene.write(0..1, 10).await;
        let mut consumer = scene.join(scene.builder().offset_reset(OffsetReset::Latest));
        settle(&[&consumer]).await;
        scene.write(0..1, 5).await;
        assert_eq!(consumer.recv().await.unwrap().offset(), 10);
        consumer.commit().await.unwrap();

        let group = admin.describe_group(name).await.unwrap();
        let is_classic = scene.style != Style::ServerAssigned;
        assert_eq!(group.protocol == GroupProtocol::Classic, is_classic);
        assert_eq!(group.members[0].assignment, consumer.assignment());
        let listed = admin.list_groups().await.unwrap();
        let listed = listed.iter().find(|it| it.id == name).unwrap();
        assert_eq!(listed.protocol, Some(group.protocol));
        let lag = admin.group_lag(name).await.unwrap().remove(0);
        assert_eq!(
            (lag.committed, lag.end, lag.lag),
            (Some(11), Some(15), Some(4))
        );
        let rewind = [GroupOffset::new(name, 0, 2)];
        let in_use = Err(ErrorKind::GroupInUse);
        assert_eq!(
            admin.alter_group_offsets(name, &rewind).await.map_err(kind),
            in_use
        );
        assert_eq!(admin.delete_group(name).await.map_err(kind), in_use);

        consumer.close().await.unwrap();
        admin.alter_group_offsets(name, &rewind).await.unwrap();
        admin.delete_group_offsets(name, name, [1]).await.unwrap();
        let mut alone = scene
            .builder()
            .offset_reset(OffsetReset::Fail)
            .build()
            .unwrap();
        let refused = alone.assign(name, [1], Position::Committed).await;
        assert_eq!(refused.map_err(kind), Err(ErrorKind::NoCommittedOffset));
        alone.assign(name, [0], Position::Committed).await.unwrap();
        assert_eq!(alone.recv().await.unwrap().offset(), 2);
        alone.mark_done();
        alone.close().await.unwrap();
        assert_eq!(scene.committed(0).await, Some(3));
        admin.delete_group(name).await.unwrap();
        assert_eq!(scene.committed(0).await, None);
    })
    .await;
}

#[tokio::test]
async fn members_keep_their_partitions_when_the_coordinator_dies() {
    let mut trio = brisk_trio();
    let client = Client::connect(&trio.bootstrap()).await.unwrap();
    let mut members = Vec::new();
    for style in STYLES {
        let scene = Scene::new(client.clone(), style).await;
        scene.write(0..1, 2).await;
        let mut consumer = scene.member();
        receive(&mut consumer, 1).await;
        soon(consumer.commit()).await.unwrap();
        members.push((scene, consumer.group_metadata(), consumer));
    }
    trio.heal();
    let offsets = client.admin().describe_topic("__consumer_offsets").await;
    trio[offsets.unwrap().partitions[0].leader.unwrap()].kill();
    for (scene, before, mut consumer) in members {
        assert_eq!(receive(&mut consumer, 1).await[0].offset(), 1);
        soon(consumer.commit()).await.unwrap();
        assert_eq!(scene.committed(0).await, Some(2));
        assert_eq!(consumer.group_metadata(), before);
    }
}

#[tokio::test]
async fn a_group_is_shared_with_kcat_whichever_of_them_leads() {
    if Command::new("kcat").arg("-V").output().is_err() {
        return eprintln!("skipped: kcat is not installed");
    }
    struct Kcat(std::process::Child);
    impl Drop for Kcat {
        fn drop(&mut self) {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
    let broker = Broker::start_with(&BRISK_GROUPS);
    for style in [Style::Eager, Style::Cooperative] {
        let scene = Scene::new(broker.client().await, style).await;
        let leader = scene.member();
        soon(settle(&[&leader])).await;
        let mut kcat = Command::new("kcat");
        kcat.args(["-b", &broker.address(), "-X", "heartbeat.interval.ms=100"]);
        if style == Style::Cooperative {
            kcat.args(["-X", "partition.assignment.strategy=cooperative-sticky"]);
        }
        kcat.args(["-q", "-G", &scene.name, &scene.name]);
        let _kcat = Kcat(kcat.stdout(Stdio::null()).spawn().unwrap());
        let have = async |shares: &[usize]| {
            let group = scene.client.admin().describe_group(&scene.name).await;
            let members = group.unwrap().members.into_iter();
            members
                .map(|it| it.assignment.len())
                .eq(shares.iter().copied())
        };
        until(async || have(&[2, 2]).await).await;
        soon(leader.close()).await.unwrap();
        until(async || have(&[4]).await).await;
        let follower = scene.member();
        until(async || have(&[2, 2]).await && follower.assignment().len() == 2).await;
    }
}

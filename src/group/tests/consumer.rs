//! KIP-848 groups.

use fastrand::Rng;

use super::clients::{Client, Kind};
use super::requests::*;
use super::*;
use crate::protocol::ErrorCode as Code;
use crate::protocol::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest as Beat;

/// `a` has all four partitions in epoch 2, and `b` has joined in epoch 3.
fn second_member_joins() -> Host {
    let mut host = Host::new(4);
    let a = host.beat(first_beat("a"));
    assert_eq!((a.member_epoch, told(&a)), (2, vec![0, 1, 2, 3]));
    let b = host.beat(first_beat("b"));
    assert_eq!((b.member_epoch, told(&b)), (3, vec![]));
    host
}

fn by_pattern(pattern: &str) -> Beat {
    Beat {
        subscribed_topic_names: None,
        subscribed_topic_regex: Some(pattern.to_owned().into()),
        ..first_beat("a")
    }
}

fn assigned_topics(host: &mut Host) -> Vec<String> {
    let topics = host.describe_consumers().members.remove(0).assignment;
    let names = topics.topic_partitions.into_iter();
    names.map(|it| it.topic_name.to_string()).collect()
}

#[test]
fn a_partition_moves_only_after_its_owner_has_given_it_up() {
    let mut host = second_member_joins();
    let a = host.beat(beat("a", 2));
    assert_eq!((a.member_epoch, told(&a)), (2, vec![0, 1]));
    assert_eq!(host.report("a", 2, &[0, 1, 2]).member_epoch, 2);
    host.fail_over();
    let b = host.beat(beat("b", 3));
    assert_eq!((b.assignment, b.heartbeat_interval_ms), (None, 500));
    assert_eq!(host.state(), "consumer Reconciling");

    assert_eq!(host.report("a", 2, &[0, 1]).member_epoch, 3);
    let b = host.beat(beat("b", 3));
    assert_eq!((told(&b), b.heartbeat_interval_ms), (vec![2, 3], 5000));
    assert_eq!(host.state(), "consumer Stable");
}

#[test]
fn a_settled_group_writes_nothing_for_heartbeats_failovers_or_other_topics() {
    let mut host = Host::new(2);
    host.beat(first_beat("a"));
    let written = host.log.len();
    host.fail_over();
    host.grow("unrelated", 1);
    let full = host.beat(Beat {
        member_epoch: 2,
        ..first_beat("a")
    });
    assert_eq!((full.member_epoch, told(&full)), (2, vec![0, 1]));
    assert_eq!(host.beat(beat("a", 2)).assignment, None);
    assert_eq!(host.log.len(), written);
}

#[test]
fn a_member_that_missed_a_reply_is_told_again_unless_it_reads_what_it_must_not() {
    let mut host = second_member_joins();
    host.beat(beat("a", 2));
    host.report("a", 2, &[0, 1]);
    let again = host.report("a", 2, &[0, 1]);
    assert_eq!((again.member_epoch, told(&again)), (3, vec![0, 1]));
    for (epoch, owned) in [(2, [0, 2]), (1, [0, 1]), (4, [0, 1])] {
        let code = host.report("a", epoch, &owned).error_code;
        assert_eq!(code, Code::FENCED_MEMBER_EPOCH);
    }
    assert_eq!(host.beat(beat("c", 3)).error_code, Code::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_delayed_report_from_the_previous_epoch_frees_no_partition() {
    let mut host = Host::new(1);
    host.beat(first_beat("a"));
    host.grow(TOPIC, 1);
    assert_eq!(told(&host.beat(beat("a", 2))), [0, 1]);
    let epoch = host.beat(first_beat("b")).member_epoch;
    host.report("a", 2, &[0]);
    assert_eq!(host.beat(beat("b", epoch)).assignment, None);
}

#[test]
fn a_member_that_beats_but_never_gives_up_its_partitions_is_removed() {
    let mut host = second_member_joins();
    for _ in 0..REBALANCE.as_secs() {
        assert_eq!(host.beat(beat("a", 2)).error_code, OK);
        host.beat(beat("b", 3));
        host.pass(SECOND);
    }
    assert_eq!(host.beat(beat("a", 2)).error_code, Code::UNKNOWN_MEMBER_ID);
    assert_eq!(told(&host.beat(beat("b", 3))), [0, 1, 2, 3]);
}

#[test]
fn leaving_hands_over_at_once_and_an_abandoned_group_goes_away() {
    let mut host = second_member_joins();
    assert_eq!(host.beat(beat("a", -1)).member_epoch, -1);
    assert_eq!(host.state(), "consumer Assigning");
    assert_eq!(told(&host.beat(beat("b", 3))), [0, 1, 2, 3]);
    host.pass(host.settings.consumer_session_timeout);
    assert_eq!(host.state(), "consumer Empty");
    host.pass(host.settings.offsets_retention_check_interval);
    host.assert_blank();
    assert_eq!(host.beat(beat("b", 4)).error_code, Code::UNKNOWN_MEMBER_ID);
}

#[test]
fn in_version_0_the_coordinator_names_the_member() {
    let mut host = Host::new(1);
    let reply = host.ask(Request::ConsumerHeartbeat(first_beat("")), 0);
    let id = unpack!(ConsumerHeartbeat, reply).member_id.unwrap();
    assert_eq!(host.beat(beat(&id, 2)).error_code, OK);
    assert_eq!(host.beat(first_beat("")).error_code, Code::INVALID_REQUEST);
}

#[test]
fn a_topic_that_changed_while_no_coordinator_ran_is_noticed() {
    let mut host = Host::new(1);
    host.beat(first_beat("a"));
    host.stop();
    host.grow(TOPIC, 1);
    host.fail_over();
    assert_eq!(told(&host.beat(beat("a", 2))), [0, 1]);

    host.stop();
    host.delete_topic(TOPIC);
    host.grow(TOPIC, 2);
    host.fail_over();
    assert_eq!(told(&host.beat(beat("a", 3))), [0; 0]);
    assert_eq!(told(&host.report("a", 3, &[])), [0, 1]);
}

#[test]
fn a_pattern_follows_the_topics_whose_whole_names_it_matches() {
    let mut host = Host::new(1);
    host.grow("log-a", 1);
    host.grow("backlog-b", 1);
    host.grow("log-c.old", 1);
    host.beat(by_pattern("log|log-[a-z]"));
    assert_eq!(assigned_topics(&mut host), ["log-a"]);

    host.fail_over();
    host.grow("log-d", 1);
    host.delete_topic("log-a");
    let epoch = host.report("a", 2, &[]).member_epoch;
    assert_eq!(assigned_topics(&mut host), ["log-d"]);

    host.beat(Beat {
        member_epoch: epoch,
        subscribed_topic_regex: Some("".into()),
        ..first_beat("a")
    });
    assert_eq!(assigned_topics(&mut host), [TOPIC]);
}

#[test]
fn patterns_have_the_syntax_of_re2_and_a_bounded_size() {
    let mut host = Host::new(1);
    host.grow("a.b-1", 1);
    host.grow("axb-1", 1);
    for pattern in [
        r"\Qa.b\E-\d+",
        r"(?i)^A\.B\b.*?$",
        r"[[:alpha:]][.]\w-1{1,3}",
        r"a\.[\w-.]+",
        r"a[\d-.]b[\s-x]1",
    ] {
        assert_eq!(host.beat(by_pattern(pattern)).error_code, OK);
        assert_eq!(assigned_topics(&mut host), ["a.b-1"]);
    }
    let long = "a".repeat(5000);
    for pattern in [
        "[",
        "a)(b",
        "a\\",
        r"(a)\1",
        "(?=a)",
        ".*a.{30}",
        "(a{999}){999}",
        &long,
    ] {
        let code = host.beat(by_pattern(pattern)).error_code;
        assert_eq!(code, Code::INVALID_REGULAR_EXPRESSION, "{pattern}");
    }
}

#[test]
fn the_assignor_is_the_one_that_most_members_ask_for() {
    let mut host = Host::new(1);
    let asking = |id, name: &'static str| Beat {
        server_assignor: Some(name.into()),
        ..first_beat(id)
    };
    host.beat(first_beat("a"));
    assert_eq!(host.describe_consumers().assignor_name, "uniform");
    host.beat(asking("b", "range"));
    assert_eq!(host.describe_consumers().assignor_name, "range");
    let code = host.beat(asking("c", "sticky")).error_code;
    assert_eq!(code, Code::UNSUPPORTED_ASSIGNOR);
}

#[test]
fn a_hundred_members_over_a_thousand_partitions_settle_within_two_intervals() {
    let mut host = Host::new(1000);
    let interval = host.settings.consumer_heartbeat_interval;
    let mut rng = Rng::with_seed(1);
    let mut members = Vec::new();
    for size in [100_usize, 101, 50, 100] {
        for (mut member, _) in members.drain(size.min(members.len())..) {
            Client::stop(&mut member, &mut host);
        }
        members.resize_with(size, || {
            let start = host.now.instant + interval.mul_f64(rng.f64() / 2.0);
            (Client::new(Kind::Modern, None, &[TOPIC], &mut host), start)
        });
        for _ in 0..200 {
            for (member, due) in &mut members {
                if *due <= host.now.instant {
                    member.step(&mut host, false);
                    // A member reports at once when it has given something up.
                    let pause = if member.catch_up() {
                        Duration::ZERO
                    } else {
                        member.interval
                    };
                    *due = host.now.instant + pause;
                }
            }
            host.pass(interval / 100);
        }
        assert_eq!(host.state(), "consumer Stable");
        let counts = members.iter().map(|(member, _)| member.owned.len());
        assert_eq!(counts.clone().sum::<usize>(), 1000);
        assert_eq!(counts.max(), Some(1000_usize.div_ceil(size)));
    }
}

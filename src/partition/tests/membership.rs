use super::*;

#[test]
fn a_lagging_follower_is_waited_for_until_the_controller_has_removed_it() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.produce(Acks::All);
    replicas.sync(&[0, 1]);
    replicas.wait(9 * SECOND);
    assert_eq!(replicas.proposals, []);
    replicas.wait(2 * SECOND);
    assert_eq!(
        (replicas.proposed_isr(), replicas.high_watermark()),
        (Some(vec![0, 1]), 0)
    );
    assert!(
        replicas.proposals.len() > 1,
        "it is repeated until it is decided"
    );
    replicas.decide(&[0, 1], None);
    assert_eq!(replicas.answers, [(0, DONE)]);
}

#[test]
fn a_follower_without_a_link_is_given_up_sooner_but_not_while_nothing_is_written() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.leader.handle_lost_link(NodeId(2), replicas.now);
    replicas.wait(60 * SECOND);
    assert_eq!(replicas.proposals, []);
    replicas.produce(Acks::All);
    replicas.sync(&[0, 1]);
    replicas.wait(2 * SECOND);
    assert_eq!(replicas.proposed_isr(), Some(vec![0, 1]));
}

#[test]
fn below_the_minimum_nothing_is_committed_and_acks_all_is_refused() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.is_cut_off = [false, true, true];
    replicas.produce(Acks::All);
    replicas.decide(&[0], None);
    assert_eq!(
        replicas.answers,
        [(0, ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND)]
    );
    assert_eq!(
        replicas.leader.check_append(Acks::All),
        Err(ErrorCode::NOT_ENOUGH_REPLICAS)
    );
    replicas.produce(Acks::Leader);
    replicas.sync(&[0]);
    assert_eq!((replicas.answers.len(), replicas.high_watermark()), (2, 0));
}

#[test]
fn a_follower_joins_with_what_it_has_synced_and_is_waited_for_from_the_proposal_on() {
    let mut replicas = Replicas::in_sync(Policy {
        write_caching: true,
        ..POLICY
    });
    replicas.produce(Acks::All);
    replicas.write(&[0, 1]);
    replicas.decide(&[0, 1], None);
    replicas.wait(SECOND);
    replicas.write(&[2]);
    assert_eq!(replicas.proposals, []);
    replicas.sync(&[2]);
    assert_eq!(
        replicas.proposals,
        [Proposal::Isr(vec![
            (NodeId(0), 0),
            (NodeId(1), 1),
            (NodeId(2), 1)
        ])]
    );

    replicas.produce(Acks::All);
    replicas.write(&[0, 1]);
    replicas.wait(5 * SECOND);
    assert_eq!(replicas.high_watermark(), 1);
    replicas.decide(&[0, 1], None);
    assert_eq!(replicas.high_watermark(), 2);
}

#[test]
fn a_follower_that_is_always_one_step_behind_is_waited_for_until_it_draws_level() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.produce(Acks::All);
    replicas.sync(&[0, 1]);
    replicas.decide(&[0, 1], None);
    for _ in 0..3 {
        replicas.is_cut_off[2] = true;
        replicas.produce(Acks::All);
        replicas.sync(&[0, 1]);
        replicas.sync(&[2]);
        replicas.is_cut_off[2] = false;
        replicas.exchange();
    }
    assert_eq!(replicas.proposed_isr(), Some(vec![0, 1, 2]));
}

#[test]
fn a_hand_over_pauses_appends_until_the_successor_has_even_the_acks_1_records() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.produce(Acks::Leader);
    replicas.write(&[0]);
    replicas.decide(&[0, 1, 2], Some(1));
    assert_eq!(
        replicas.leader.check_append(Acks::Leader),
        Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)
    );
    assert_eq!(replicas.proposals, []);
    replicas.write(&[1]);
    assert_eq!(
        replicas.proposals,
        [Proposal::HandOver { is_caught_up: true }]
    );
}

#[test]
fn a_hand_over_waits_only_so_long_and_appends_resume_if_it_is_called_off() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.produce(Acks::Leader);
    replicas.decide(&[0, 1, 2], Some(1));
    replicas.wait(SECOND);
    assert_eq!(
        replicas.proposals,
        [Proposal::HandOver {
            is_caught_up: false
        }]
    );
    replicas.decide(&[0, 1, 2], None);
    assert_eq!(replicas.leader.check_append(Acks::All), Ok(()));
}

#[test]
fn a_report_of_another_epoch_or_stream_counts_for_nothing() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.produce(Acks::All);
    replicas.sync(&[0, 1]);
    for (epoch, serial) in [(8, 1), (9, 0)] {
        let subscription = Subscription {
            epoch: LeaderEpoch(epoch),
            serial,
        };
        let report = Report {
            subscription,
            start: Offset(0),
            progress: Progress::at(Offset(1)),
        };
        replicas
            .leader
            .handle_report(NodeId(2), &report, replicas.now);
    }
    replicas.exchange();
    assert_eq!(replicas.answers, []);
}

#[test]
fn below_the_minimum_a_retry_waits_a_little_for_the_isr_to_grow() {
    for (pause, outcome) in [(SECOND, DONE), (5 * SECOND, ErrorCode::REQUEST_TIMED_OUT)] {
        let mut replicas = Replicas::in_sync(POLICY);
        replicas.produce(Acks::All);
        replicas.decide(&[0], None);
        replicas.sync(&[0, 1]);
        replicas.answers.clear();

        let header = Sample::at(Offset(0)).producer(1, 0, 0).batch().header;
        let mut history = History::default();
        assert_eq!(
            replicas.leader.admit(&header, Acks::All, None, &history),
            Err(ErrorCode::NOT_ENOUGH_REPLICAS)
        );
        history.observe(&header, None, 0);
        assert!(
            replicas
                .leader
                .admit(&header, Acks::All, None, &history)
                .unwrap()
                .is_some()
        );
        replicas.await_batch(0, Acks::All);
        replicas.wait(pause);
        replicas.decide(&[0, 1], None);
        assert_eq!(replicas.answers, [(0, outcome)]);
    }
}

#[test]
fn a_refused_follower_is_proposed_ever_more_rarely_and_holds_nobody_else_back() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.decide(&[0, 1], None);
    let mut refusals = 0;
    for _ in 0..100 {
        if replicas.proposed_isr() == Some(vec![0, 1, 2]) {
            replicas.decide(&[0, 1], None);
            refusals += 1;
        }
        replicas.wait(SECOND / 10);
    }
    assert!((4..10).contains(&refusals), "{refusals}");
    replicas.decide(&[0], None);
    assert_eq!(replicas.proposed_isr(), Some(vec![0, 1]));
}

#[test]
fn a_follower_that_has_restarted_is_not_taken_for_its_old_self() {
    let mut replicas = Replicas::in_sync(POLICY);
    let Some(ToLeader::Subscribe(subscribe)) =
        Follower::new(LeaderEpoch(9)).poll_message(replicas.logs[2].view())
    else {
        panic!("a new follower subscribes");
    };
    let verdicts = [1, 2].map(|registered| {
        (replicas.leader).handle_subscribe(
            (NodeId(2), 2),
            Some(registered),
            &subscribe,
            &History::default(),
            replicas.now,
        )
    });
    assert_eq!(verdicts, [Err(Rejection::NotLeader), Ok(())]);
}

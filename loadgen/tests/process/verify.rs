//! Load under faults, on a local cluster.

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Loadgen, is_running, signal, wait_until};

#[test]
fn a_cluster_loses_nothing_to_a_fault_and_leaves_nothing_behind() {
    // The backlog is small, so that records are also read back and trimmed during the run.
    let mut loadgen = Loadgen::verify(
        "--faults kill --seed 1 --duration 1h --rate 500 --partitions 3 --max-backlog 1MiB",
    );
    loadgen.wait_for("recovered in");
    loadgen.signal(Signal::INT);
    let outcome = loadgen.expect_exit(130);

    let report = &outcome.json;
    assert_eq!(report["passed"], true);
    assert_eq!(report["faults"][0]["kind"], "kill");
    assert!(report["faults"][0]["recovery_seconds"].is_f64());
    assert!(report["longest_pause_seconds"]["by_kind"]["kill"].is_f64());
    let records = &report["records"];
    assert!(records["acknowledged"].as_u64().unwrap() > 0);
    assert_eq!(records["seen"], records["acknowledged"]);
    assert_eq!(records["read_back"], records["acknowledged"]);
    assert!(outcome.stdout.contains("with seed 1"), "{}", outcome.stdout);
    assert!(loadgen.broker_files().is_empty());
}

#[test]
fn one_node_grows_to_four_replaces_a_dead_one_and_shrinks_to_three_with_nothing_lost() {
    let mut loadgen = Loadgen::verify(
        "--grow --seed 1 --duration 1s --rate 500 --partitions 7 --max-backlog 2MiB \
         --broker-set leader.imbalance.check.interval.seconds=1 \
         --broker-set balancer.interval.ms=100",
    );
    let report = loadgen.expect_exit(0).json;

    let records = &report["records"];
    assert!(records["acknowledged"].as_u64().unwrap() > 0);
    assert_eq!(records["read_back"], records["acknowledged"]);
    let counts = |what: &str| -> Vec<Vec<u64>> {
        let of_step = |step: &Value| {
            let shares = step["shares"].as_array().unwrap().iter();
            let mut counts: Vec<u64> = shares.map(|it| it[what].as_u64().unwrap()).collect();
            counts.sort_unstable();
            counts
        };
        report["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(of_step)
            .collect()
    };
    let (three, four) = (&[7, 7, 7][..], &[5, 5, 5, 6][..]);
    assert_eq!(
        counts("replicas"),
        [&[3, 4], &[2, 2, 3][..], three, four, four, three]
    );
    let (three, four) = (&[2, 2, 3][..], &[1, 2, 2, 2][..]);
    assert_eq!(
        counts("leaders"),
        [&[3, 4], three, three, four, four, three]
    );
    assert!(loadgen.broker_files().is_empty());
}

#[test]
fn the_books_balance_though_a_node_and_workers_are_killed() {
    // The backlog is small, so that the ledger is also read again and trimmed during the run.
    let mut loadgen = Loadgen::verify(
        "--transactions --faults kill --seed 1 --duration 1h --rate 200 --partitions 3 \
         --max-backlog 1MiB --broker-set offsets.topic.num.partitions=3 \
         --broker-set transaction.state.log.num.partitions=3",
    );
    loadgen.wait_for_all(&["recovered in", "kill worker", "freeze worker"]);
    loadgen.signal(Signal::INT);
    let report = loadgen.expect_exit(130).json;

    assert_eq!(report["passed"], true);
    let transactions = &report["transactions"];
    for count in ["committed", "aborted", "workers_killed", "workers_frozen"] {
        assert!(transactions[count].as_u64().unwrap() > 0, "{count}");
    }
    let booked = &transactions["books"]["booked"];
    assert_eq!(*booked, report["records"]["acknowledged"]);
}

#[test]
fn a_locked_down_cluster_loses_nothing_to_a_wiped_disk() {
    let mut loadgen = Loadgen::verify(
        "--secure --transactions --faults wipe --seed 1 --duration 1h --rate 200 --partitions 3 \
         --max-backlog 1MiB --broker-set offsets.topic.num.partitions=3 \
         --broker-set transaction.state.log.num.partitions=3",
    );
    loadgen.wait_for("recovered in");
    loadgen.signal(Signal::INT);
    let report = loadgen.expect_exit(130).json;

    assert_eq!(
        (&report["secure"], &report["passed"]),
        (&true.into(), &true.into())
    );
    let booked = &report["transactions"]["books"]["booked"];
    assert_eq!(*booked, report["records"]["acknowledged"]);
    assert!(loadgen.broker_files().is_empty());
}

#[test]
fn a_node_that_dies_by_itself_fails_the_run_and_its_log_is_kept() {
    let mut loadgen = Loadgen::verify("--nodes 1 --faults none --duration 1h --rate 100");
    signal(loadgen.wait_for_broker_process(), Signal::KILL);
    let outcome = loadgen.expect_exit(3);

    assert!(
        outcome.stdout.contains("ended with signal: 9"),
        "{}",
        outcome.stdout
    );
    assert_eq!(outcome.json["passed"], false);
    let files = loadgen.broker_files();
    assert_eq!(files.len(), 1);
    assert!(files[0].join("node-1.log").exists());
}

#[test]
fn the_data_goes_when_the_load_generator_is_killed_while_every_node_is_down() {
    let mut loadgen =
        Loadgen::verify("--nodes 1 --faults kill-all --seed 1 --duration 1h --rate 100");
    let node = loadgen.wait_for_broker_process();
    wait_until("the node is killed", || !is_running(node));
    loadgen.signal(Signal::KILL);
    wait_until("the data is removed", || loadgen.broker_files().is_empty());
}

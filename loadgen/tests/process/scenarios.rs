//! The named scenarios, and what temporary brokers cost.

use rustix::process::Signal;

use crate::harness::{Broker, Loadgen};

#[test]
fn many_partitions_all_get_records_and_the_brokers_cost_is_reported() {
    let options = "--scenario many-partitions --rate 1000 --warm-up 0 --duration 1s";
    let outcome = Loadgen::local(options).expect_exit(0);

    assert_eq!(outcome.json["scenario"], "many-partitions");
    assert_eq!(outcome.number("/workload/partitions"), 1000.0);
    assert_eq!(outcome.number("/audit/received"), 1000.0);
    assert!(outcome.number("/broker_usage/cores") > 0.0);
    assert!(outcome.number("/broker_usage/peak_resident_bytes") > 1e6);
    assert!(outcome.stdout.contains("MB per CPU-second"));
}

#[test]
fn many_producers_each_wait_for_their_one_record() {
    let options = "--scenario many-producers --producers 20 --warm-up 0 --duration 1s";
    let outcome = Loadgen::local(options).expect_exit(0);

    assert_eq!(outcome.run()["audit"]["verdict"], "passed");
    // Whatever was sent in the measured time, but not acknowledged in it, was then in flight.
    let in_flight_at_end = outcome.number("/audit/sent") - outcome.number("/produced/records");
    assert!(in_flight_at_end <= 20.0, "{in_flight_at_end}");
}

#[test]
fn a_backlog_is_drained_alone_and_beside_live_traffic_then_removed() {
    let broker = Broker::start();
    let options = "--scenario backlog --backlog-size 2MB --backlog-readers 3 --record-size 1kB \
                   --rate 200 --warm-up 0 --duration 1s";
    let outcome = Loadgen::against(&broker, options).expect_exit(0);

    assert_eq!(outcome.json["backlog"]["drain_alone"]["records"], 2000);
    let [alone, beside] = [0, 1].map(|index| &outcome.json["runs"][index]);
    assert!(alone["drained"].is_null() && alone["broker_usage"].is_null());
    assert!(beside["drained"]["records"].is_u64());
    assert_eq!(beside["audit"]["received"], 200);
    assert!(outcome.stdout.contains("together"), "{}", outcome.stdout);
    assert!(broker.topics().is_empty());
}

#[test]
fn an_interrupt_while_the_backlog_fills_removes_it() {
    let broker = Broker::start();
    let mut loadgen = Loadgen::against(&broker, "--scenario backlog");
    loadgen.wait_for("Filling a backlog of 4 GiB");
    loadgen.signal(Signal::INT);
    loadgen.expect_exit(130);
    assert!(broker.topics().is_empty());
}

//! Runs on a temporary broker.

use std::time::Duration;

use base64::Engine;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::Deserializer;
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Loadgen, is_running, signal, wait_until};

fn histogram(latency: &Value) -> Histogram<u64> {
    let text = latency["histogram"].as_str().unwrap();
    let bytes = base64::engine::general_purpose::STANDARD
        .decode(text)
        .unwrap();
    Deserializer::new()
        .deserialize(&mut bytes.as_slice())
        .unwrap()
}

#[test]
fn a_run_reports_verifies_and_leaves_nothing_behind() {
    let mut loadgen = Loadgen::local(
        "--rate 1000 --warm-up 500ms --duration 1s --producers 3 --consumers 2 --partitions 5 \
         --keys 100 --record-size 92 --compression lz4",
    );
    let broker = loadgen.wait_for_broker_process();
    let outcome = loadgen.expect_exit(0);

    let verdict = "Audit passed: 1,500 acknowledged records came back once, intact and in order";
    for expected in ["MB/s", "records/s", "p99.99", "end to end", verdict] {
        assert!(outcome.stdout.contains(expected), "{}", outcome.stdout);
    }
    assert!(!outcome.stderr.contains('\x1b'));
    assert!(!is_running(broker));
    assert!(loadgen.broker_files().is_empty());
}

#[test]
fn the_json_holds_the_figures_and_their_histograms() {
    let options = "--rate 100kB/s --record-size 100 --warm-up 500ms --duration 1s --acks 1";
    let outcome = Loadgen::local(options).expect_exit(0);

    assert_eq!(outcome.json["format"], "ringwake-loadgen-results");
    assert_eq!(outcome.json["version"], 1);
    assert_eq!(outcome.json["target"]["brokers"], 1);
    let run = outcome.run();
    assert_eq!(run["workload"]["acks"], "1");
    assert_eq!(run["workload"]["records_per_second"], 1000.0);
    assert_eq!(run["replication_factor"], 1);
    assert_eq!(run["audit"]["verdict"], "passed");
    assert_eq!(run["audit"]["received"], 1500);
    assert_eq!(
        outcome.number("/produced/bytes_per_second"),
        outcome.number("/produced/records") * 100.0
    );
    for name in ["send_lag", "acknowledgement", "end_to_end"] {
        let latency = &run["latency"][name];
        let histogram = histogram(latency);
        assert_eq!(histogram.len(), 1000, "{name} leaves out the warm-up");
        assert_eq!(latency["p99_us"], histogram.value_at_quantile(0.99));
    }
    let timeline = run["timeline"].as_array().unwrap().iter();
    let counts = timeline.filter_map(|interval| interval["consumed"]["records"].as_u64());
    assert_eq!(counts.sum::<u64>(), 1500);
}

#[test]
fn acks_0_reports_what_arrived() {
    let outcome =
        Loadgen::local("--acks 0 --rate 1000 --warm-up 0 --duration 500ms").expect_exit(0);
    assert_eq!(outcome.run()["audit"]["sent"], 500);
    assert_eq!(outcome.run()["audit"]["acknowledged"], 0);
    assert!(outcome.run()["latency"]["acknowledgement"].is_null());
    let arrived = format!(
        "{} of 500 records arrived",
        outcome.number("/audit/received")
    );
    assert!(outcome.stdout.contains(&arrived), "{}", outcome.stdout);
}

#[test]
fn a_frozen_broker_shows_its_whole_pause_in_the_histogram() {
    // The buffer holds a few records only. A generator that timed each from when it was sent
    // would see the pause in those few.
    let mut loadgen = Loadgen::local(
        "--rate 200 --warm-up 0 --duration 1h --partitions 1 --batch-size 2KiB --buffer-size 8KiB",
    );
    let broker = loadgen.wait_for_broker_process();
    loadgen.wait_for("measuring");
    signal(broker, Signal::STOP);
    wait_until("every thread of the broker has stopped", || {
        let mut threads = std::fs::read_dir(format!("/proc/{broker}/task")).unwrap();
        threads.all(|thread| {
            let status = std::fs::read_to_string(thread.unwrap().path().join("status"));
            status.map_or(true, |status| status.contains("(stopped)"))
        })
    });
    std::thread::sleep(Duration::from_secs(2));
    signal(broker, Signal::CONT);
    for _ in 0..4 {
        loadgen.wait_for("measuring");
    }
    loadgen.signal(Signal::INT);
    let outcome = loadgen.expect_exit(130);

    // A record is due every 5 ms. One was due in the pause's first 5 ms, and 200 in its first
    // second; none could be acknowledged before it ended.
    for name in ["acknowledgement", "end_to_end"] {
        let histogram = histogram(&outcome.run()["latency"][name]);
        assert!(histogram.max() >= 1_995_000, "{name}: {}", histogram.max());
        let over_a_second = histogram.count_between(1_000_000, u64::MAX);
        assert!(over_a_second >= 199, "{name}: {over_a_second}");
    }
    assert_eq!(outcome.run()["audit"]["verdict"], "passed");
}

#[test]
fn an_interrupted_run_is_still_audited_and_cleaned_up() {
    let mut loadgen = Loadgen::local("--rate 500 --warm-up 0 --duration 1h");
    let broker = loadgen.wait_for_broker_process();
    loadgen.wait_for("measuring");
    loadgen.signal(Signal::INT);
    let outcome = loadgen.expect_exit(130);

    assert_eq!(outcome.run()["interrupted"], true);
    assert_eq!(outcome.run()["audit"]["verdict"], "passed");
    assert!(outcome.number("/audit/received") >= 250.0);
    assert!(!is_running(broker));
    assert!(loadgen.broker_files().is_empty());
}

#[test]
fn a_second_interrupt_does_not_wait_for_a_frozen_broker() {
    let mut loadgen = Loadgen::local("--rate 500 --warm-up 0 --duration 1h --timeout 1h");
    let broker = loadgen.wait_for_broker_process();
    loadgen.wait_for("measuring");
    signal(broker, Signal::STOP);
    loadgen.wait_for("measuring");
    loadgen.signal(Signal::INT);
    loadgen.wait_for("interrupt again");
    loadgen.signal(Signal::INT);
    loadgen.expect_exit(130);
    assert!(!is_running(broker));
    assert!(loadgen.broker_files().is_empty());
}

#[test]
fn the_broker_and_its_data_go_when_the_load_generator_is_killed() {
    let mut loadgen = Loadgen::local("--rate 500 --duration 1h");
    let broker = loadgen.wait_for_broker_process();
    loadgen.wait_for("Running");
    loadgen.signal(Signal::KILL);
    wait_until("the data is removed", || loadgen.broker_files().is_empty());
    wait_until("the broker ends", || !is_running(broker));
}

#[test]
fn a_broker_that_dies_fails_the_run() {
    let mut loadgen = Loadgen::local("--rate 500 --duration 1h");
    let broker = loadgen.wait_for_broker_process();
    loadgen.wait_for("Running");
    signal(broker, Signal::KILL);
    let outcome = loadgen.expect_exit(3);
    assert!(
        outcome
            .stderr
            .contains("the temporary broker ended with signal: 9")
    );
    assert!(outcome.json.is_null());
    assert!(loadgen.broker_files().is_empty());
}

#[test]
fn a_setting_that_the_broker_refuses_is_named() {
    for option in ["--broker-set", "--topic-set"] {
        let mut loadgen = Loadgen::local(&format!("{option} no.such.setting=1"));
        let outcome = loadgen.expect_exit(2);
        assert!(
            outcome.stderr.contains("no.such.setting"),
            "{}",
            outcome.stderr
        );
        assert!(loadgen.broker_files().is_empty());
    }
}

#[test]
fn bad_options_are_refused_before_anything_starts() {
    for options in [
        "--record-size 1",
        "--duration 10",
        "--replication-factor 3 --nodes 2",
    ] {
        let outcome = Loadgen::local(options).expect_exit(2);
        let (option, _) = options.split_once(' ').unwrap();
        assert!(outcome.stderr.contains(option), "{}", outcome.stderr);
        assert!(!outcome.stderr.contains("Started"));
    }
}

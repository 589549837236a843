//! Runs with `--bootstrap`, where the test can look at the broker and interfere.

use ringwake::client::{ConfigResource, NewTopic, OffsetQuery, Record};
use rustix::process::Signal;

use crate::harness::{Broker, Loadgen, signal, wait_until};

impl Broker {
    pub fn topics(&self) -> Vec<String> {
        let topics = self.runtime.block_on(self.client.admin().list_topics());
        topics
            .unwrap()
            .into_iter()
            .map(|topic| topic.name)
            .collect()
    }

    fn offset(&self, topic: &str, query: OffsetQuery) -> i64 {
        let admin = self.client.admin();
        let listed = self.runtime.block_on(admin.list_offsets(topic, [0], query));
        listed.unwrap()[0].offset.unwrap()
    }

    fn append(&self, topic: &str, value: &str) {
        self.runtime.block_on(async {
            let producer = self.client.producer().build().unwrap();
            let record = Record::new(topic).partition(0).value(value);
            producer.send(record).await.unwrap().await.unwrap();
        });
    }
}

#[test]
fn the_topic_has_its_settings_and_is_trimmed_then_removed() {
    let broker = Broker::start();
    let options = "--topic load --topic-set write.caching=true --rate 500 --duration 1h";
    let mut loadgen = Loadgen::against(&broker, options);
    loadgen.wait_for("Running on topic load");

    let admin = broker.client.admin();
    let describing = admin.describe_configs(ConfigResource::Topic("load"));
    let settings = broker.runtime.block_on(describing).unwrap();
    let caching = settings.iter().find(|entry| entry.name == "write.caching");
    assert_eq!(caching.unwrap().value.as_deref(), Some("true"));
    wait_until("the topic is trimmed", || {
        broker.offset("load", OffsetQuery::Earliest) > 0
    });

    loadgen.signal(Signal::TERM);
    let outcome = loadgen.expect_exit(130);
    assert_eq!(outcome.run()["audit"]["verdict"], "passed");
    assert!(broker.topics().is_empty());
}

#[test]
fn flat_out_the_topic_stays_within_its_backlog_with_or_without_consumers() {
    let broker = Broker::start();
    for (consumers, verdict) in [(1, "passed"), (0, "unchecked")] {
        let options = format!(
            "--topic load{consumers} --consumers {consumers} --partitions 1 --warm-up 0 --duration 1h \
             --record-size 1KiB --batch-size 16KiB --buffer-size 64KiB --max-backlog 256KiB"
        );
        let mut loadgen = Loadgen::against(&broker, &options);
        let topic = loadgen.wait_for("Running on topic ");
        wait_until("the backlog has turned over many times", || {
            let end = broker.offset(&topic, OffsetQuery::Latest);
            let held = end - broker.offset(&topic, OffsetQuery::Earliest);
            // The backlog, the producer's buffer and one draw on the allowance.
            assert!(held <= 256 + 64 + 64, "{held} records");
            end > 5000
        });
        loadgen.signal(Signal::INT);
        let outcome = loadgen.expect_exit(130);
        assert_eq!(outcome.run()["audit"]["verdict"], verdict);
        assert!(outcome.number("/trimmed_records") > 4000.0);
    }
}

#[test]
fn a_topic_that_already_exists_is_left_alone() {
    let broker = Broker::start();
    let admin = broker.client.admin();
    let creating = admin.create_topic(NewTopic::new("orders").partitions(1));
    broker.runtime.block_on(creating).unwrap();
    broker.append("orders", "precious");

    let outcome = Loadgen::against(&broker, "--topic orders").expect_exit(2);
    assert!(outcome.stderr.contains("topic orders already exists"));
    assert_eq!(broker.offset("orders", OffsetQuery::Earliest), 0);
    assert_eq!(broker.offset("orders", OffsetQuery::Latest), 1);
}

#[test]
fn a_record_that_the_run_did_not_write_fails_the_audit() {
    let broker = Broker::start();
    let mut loadgen = Loadgen::against(&broker, "--topic load --rate 100 --duration 1h");
    loadgen.wait_for("Running");
    broker.append("load", "not what the load generator wrote");
    loadgen.signal(Signal::INT);
    let outcome = loadgen.expect_exit(1);
    assert_eq!(outcome.run()["audit"]["damaged"], 1);
    assert!(
        outcome.stdout.contains("Audit FAILED"),
        "{}",
        outcome.stdout
    );
    assert!(broker.topics().is_empty());
}

#[test]
fn records_that_the_broker_refuses_fail_the_run_and_the_topic_is_removed() {
    let broker = Broker::start();
    let options = "--topic-set max.message.bytes=1000 --record-size 2000 --rate 100 --duration 1h";
    let outcome = Loadgen::against(&broker, options).expect_exit(3);
    assert!(
        outcome.stderr.contains("cannot produce"),
        "{}",
        outcome.stderr
    );
    assert!(broker.topics().is_empty());
}

#[test]
fn a_broker_that_stays_away_ends_the_run_and_the_topic_is_named() {
    let broker = Broker::start();
    let options = "--topic load --rate 100 --duration 1h --timeout 5s";
    let mut loadgen = Loadgen::against(&broker, options);
    loadgen.wait_for("Running");
    signal(broker.process_id(), Signal::STOP);
    let outcome = loadgen.expect_exit(3);
    assert!(
        outcome.stderr.contains("topic load may be left behind"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn an_address_where_no_broker_answers_is_named() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let outcome = Loadgen::start(&format!("--bootstrap {address} --timeout 1s")).expect_exit(3);
    assert!(outcome.stderr.contains(&address), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("leave out --bootstrap"));
}

#[test]
fn a_member_that_joins_the_group_and_leaves_again_does_not_upset_the_audit() {
    let broker = Broker::start();
    let options = "--topic load --rate 500 --duration 1h --consumers 2 --group readers";
    let mut loadgen = Loadgen::against(&broker, options);
    loadgen.wait_for("Running on topic load");
    broker.runtime.block_on(async {
        // It reads nothing, so what is written to its share waits for the others.
        let mut visitor = broker.client.consumer().group("readers").build().unwrap();
        visitor.subscribe(["load"]).unwrap();
        while visitor.assignment().is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        visitor.close().await.unwrap();
    });
    loadgen.signal(Signal::TERM);
    let outcome = loadgen.expect_exit(130);
    assert_eq!(outcome.run()["audit"]["verdict"], "passed");
}

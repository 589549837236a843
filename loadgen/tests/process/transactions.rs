//! The benchmark of transactions.

use crate::harness::{Broker, Loadgen};

#[test]
fn what_was_committed_is_measured_and_read_back_and_the_topic_is_removed() {
    let broker = Broker::start();
    // 300 kB make the run end after about 30 transactions, however slow they are.
    let options = "--producers 2 --records 10 --record-size 1kB --spread 3 --abort 25% \
                   --warm-up 0s --duration 1h --max-backlog 300kB";
    let report = Loadgen::transactions(&broker, options).expect_exit(0).json;

    let number = |path| report.pointer(path).unwrap().as_u64().unwrap();
    let committed = number("/audit/committed_transactions");
    assert_eq!(report["audit"]["verdict"], "passed");
    assert_eq!(number("/audit/received"), 10 * committed);
    assert!(number("/audit/aborted_transactions") > 0);
    assert!((1..=committed).contains(&number("/commits")));
    assert!(number("/commit_latency/p50_us") > 0);
    let topics = broker.runtime.block_on(broker.client.admin().list_topics());
    assert!(topics.unwrap().iter().all(|topic| topic.is_internal));
}

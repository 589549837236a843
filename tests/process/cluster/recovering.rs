//! `ringwake cluster recover` brings a cluster back from the loss of its majority.

use std::fs;

use super::joining::Node;
use super::*;
use crate::harness::ringwake;

/// Whether it succeeded, and all that it printed.
fn recover(node: &Node, flags: &[&str]) -> (bool, String) {
    let mut command = ringwake();
    command.args(["cluster", "recover", "--data-dir"]);
    let output = command
        .arg(node.broker.data_directory())
        .args(flags)
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.success(), text)
}

#[tokio::test]
async fn a_survivor_serves_again_another_rejoins_and_a_forgotten_topics_files_are_kept() {
    let [mut first, mut second, mut third] = [(); 3].map(|()| Node::new());
    first.start(&[]);
    second.start(&[&first.join_flag()]);
    third.start(&[&first.join_flag()]);
    first.expect_voters(3).await;
    let address = first.broker.address();
    create_topic(&address, NewTopic::new(TOPIC)).await;
    create_topic(
        &address,
        NewTopic::new("single").partitions(3).replication_factor(1),
    )
    .await;
    write_numbers(&address, 0, 0..100).await;
    let (is_done, text) = recover(&first, &["--yes"]);
    assert!(!is_done && text.contains("is using it"), "{text}");

    first.broker.kill();
    let late = NewTopic::new("late").replication_factor(2);
    create_topic(&second.broker.address(), late).await;
    let producer = second.broker.client().await.producer().build().unwrap();
    let delivery = producer.send(Record::new("late").value("forgotten")).await;
    soon(delivery.unwrap()).await.unwrap();
    drop(third);
    assert!(second.broker.stop().success());

    let log = first.broker.data_directory().join("controller/log");
    let old_log = fs::read(&log).unwrap();
    let (is_done, text) = recover(&first, &[]);
    assert!(
        is_done && text.contains("2 of single") && text.contains("Nothing was changed"),
        "{text}"
    );
    assert_eq!(fs::read(&log).unwrap(), old_log);
    assert!(recover(&first, &["--yes"]).0);
    assert_eq!(
        fs::read(log.with_extension("before-recovery-1")).unwrap(),
        old_log
    );
    assert!(recover(&first, &["--yes"]).1.contains("nothing to rebuild"));

    first.start(&[]);
    second.start(&[]);
    first.expect_nodes(&[1, 2]);
    write_numbers(&address, 0, 100..200).await;
    expect_numbers(&second.broker.address(), 0, 0..200).await;

    let entries = |path| {
        fs::read_dir(path)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let mut in_root = entries(second.broker.data_directory());
    let orphans = in_root.find(|path| path.to_string_lossy().contains("/orphans-1-"));
    let topic = entries(orphans.unwrap().join("topics")).next().unwrap();
    let mut files = entries(topic.join("0")).map(|path| fs::read(path).unwrap());
    assert!(files.any(|bytes| bytes.windows(9).any(|it| it == b"forgotten")));
}

//! `ringwake group`, and `ringwake consume` in a group.

use std::fs::File;

use serde_json::{Value, json};

use super::records::Follower;
use super::{Cli, expect_output};
use crate::harness::Broker;

/// With the numbers 0 to 9 in the one partition of `jobs`.
fn broker_with_jobs() -> (Broker, Cli) {
    let broker = Broker::start_with(&[
        "--set=group.initial.rebalance.delay.ms=0",
        "--set=offsets.topic.num.partitions=1",
    ]);
    let cli = Cli::of(&broker);
    cli.stdout("topic create jobs -p 1");
    let numbers = b"0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n";
    expect_output(cli.feed("produce jobs", numbers), 0, "wrote 10 records");
    (broker, cli)
}

fn commit(cli: &Cli, group: &str) -> Value {
    cli.json(&format!("group describe {group}"))["partitions"][0]["committed_offset"].clone()
}

#[test]
fn a_group_commits_exactly_what_was_printed() {
    let (_broker, cli) = broker_with_jobs();
    assert_eq!(cli.stdout("consume jobs -g work -n 3"), "0\n1\n2\n");
    assert_eq!(commit(&cli, "work"), 3);

    let mut command = cli.command("consume jobs -g work -e");
    let full = File::options().write(true).open("/dev/full").unwrap();
    expect_output(
        command.stdout(full).output().unwrap(),
        1,
        "cannot write the output",
    );
    assert_eq!(commit(&cli, "work"), 3);

    assert_eq!(cli.stdout("consume jobs -g work -e -f %v"), "3456789");
    assert_eq!(cli.stdout("consume jobs -g work -e"), "");
    assert_eq!(cli.stdout("consume jobs -g late -o end -e"), "");
    assert_eq!([commit(&cli, "work"), commit(&cli, "late")], [10, 10]);
    cli.expect("consume jobs -g work -o 5", 2, "ringwake group seek");
}

#[test]
fn a_group_is_described_moved_and_deleted_once_its_members_have_left() {
    let (_broker, cli) = broker_with_jobs();
    cli.expect("group list", 0, "no groups");
    let mut member = Follower::start(&cli, "consume jobs -g work");
    (0..10).for_each(|number| assert_eq!(member.line(), number.to_string()));
    cli.expect("group ls", 0, "work   Stable  classic   consumer");
    let described = cli.json("group describe work");
    assert_eq!(described["members"][0]["partitions"], 1);
    assert_eq!(
        described["partitions"][0]["member"],
        described["members"][0]["id"]
    );
    for refused in [
        "seek work --to start -t jobs",
        "delete work",
        "delete work -t jobs",
    ] {
        cli.expect(&format!("group {refused}"), 1, "stop its members first");
    }
    assert_eq!(member.interrupt(), Some(0));
    assert_eq!(cli.json("group list")["groups"][0]["state"], "Empty");

    cli.expect(
        "group seek work --to start --dry-run",
        0,
        "nothing was changed",
    );
    assert_eq!(commit(&cli, "work"), 10);
    for (target, offset) in [
        ("--to -4", 6),
        ("--by -2", 4),
        ("--to @-1h", 0),
        ("--by 3", 3),
    ] {
        let moved = cli.json(&format!("group seek work {target}"));
        assert_eq!(moved["partitions"][0]["offset"], offset, "{target}");
    }
    let described = "\
group work is Empty
0 members, classic protocol; lag 7 in 1 partition

TOPIC  PARTITION  COMMITTED  END  LAG  MEMBER
jobs           0          3   10    7  -
";
    assert_eq!(cli.stdout("group describe work"), described);
    assert_eq!(cli.stdout("consume jobs -g work -n 1"), "3\n");

    cli.expect("group seek new --to start", 1, "has no commits to move");
    cli.expect("group seek new --to 99 -t jobs", 0, "nearest offset");
    assert_eq!(commit(&cli, "new"), 10);
    cli.expect("group delete new -t jobs", 0, "has no commits in jobs");
    cli.expect("group seek new --by 1 -t jobs", 1, "has no commits to move");

    cli.expect("group delete work", 0, "group work: deleted");
    cli.expect("group describe work", 1, "`ringwake group list`");
    cli.expect("group describe work", 1, "there is no such group");
    let again = &cli.json("group rm work --if-exists")["groups"][0];
    assert_eq!(again["result"], json!("does not exist"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_member_that_is_given_no_partition_does_not_wait_for_ever() {
    let (broker, cli) = broker_with_jobs();
    let builder = broker.client().await.consumer().group("work");
    // The assignor serves static members first.
    let builder = builder.instance_id("first");
    let interval = std::time::Duration::from_millis(50);
    let mut first = builder.heartbeat_interval(interval).build().unwrap();
    first.subscribe(["jobs"]).unwrap();
    first.recv().await.unwrap();
    first.mark_done();
    assert_eq!(cli.stdout("consume jobs -g work -e"), "");
}

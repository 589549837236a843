//! `ringwake topic`.

use serde_json::{Value, json};

use super::{Cli, expect_output};
use crate::harness::Broker;

fn column(cli: &Cli, topic: &str, field: &str) -> Value {
    let described = cli.json(&format!("topic describe {topic}"));
    let partitions = described["partitions"].as_array().unwrap();
    partitions.iter().map(|it| it[field].clone()).collect()
}

#[test]
fn topics_are_created_listed_altered_grown_and_deleted() {
    let broker = Broker::start();
    let cli = Cli::of(&broker);
    cli.expect("topic list", 0, "no topics");
    assert_eq!(cli.json("topic ls"), json!({ "topics": [] }));

    let create = "topic create orders prices -p 2 -r 1 -c retention.ms=60000";
    assert_eq!(
        cli.stdout(create),
        "topic orders: created\ntopic prices: created\n"
    );
    cli.expect("topic create orders", 1, "add --if-not-exists");
    cli.expect("topic create orders --if-not-exists", 0, "exists already");
    cli.expect("topic create wide -r 2", 1, "INVALID_REPLICATION_FACTOR");
    cli.expect("topic create odd -c colour=red", 1, "colour");
    cli.expect("topic create odd -c colour", 2, "NAME=VALUE");
    cli.expect("topic create none -p 0", 2, "--partitions");
    let listed = "\
TOPIC   PARTITIONS  REPLICAS  UNDER-REPLICATED  OFFLINE
orders           2         1                 0        0
prices           2         1                 0        0
";
    assert_eq!(cli.expect_soon("topic list", 0, "prices"), listed);

    cli.expect("topic describe orders", 0, "retention.ms  60000  topic");
    cli.expect("topic alter orders", 2, "--set");
    cli.stdout("topic alter orders --set cleanup.policy=compact --reset retention.ms");
    cli.expect_soon("topic describe orders", 0, "compact");
    let settings = json!([{ "name": "cleanup.policy", "value": "compact", "source": "topic" }]);
    assert_eq!(cli.json("topic describe orders")["settings"], settings);
    cli.expect("topic describe orders --all", 0, "retention.ms");

    cli.expect("topic add-partitions orders -n 1", 0, "has 3 partitions");
    for _ in 0..2 {
        cli.expect(
            "topic add-partitions orders --total 4",
            0,
            "has 4 partitions",
        );
    }
    cli.expect(
        "topic add-partitions orders --total 2",
        1,
        "INVALID_PARTITIONS",
    );
    assert_eq!(column(&cli, "orders", "partition"), json!([0, 1, 2, 3]));

    // A refusal does not stop the rest.
    let output = cli
        .command("topic delete no/name orders --json")
        .output()
        .unwrap();
    let results = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["topics"];
    assert!(
        results[0]["error"]
            .as_str()
            .unwrap()
            .contains("not a topic name")
    );
    assert_eq!(
        results[1],
        json!({ "name": "orders", "result": "deleted", "error": null })
    );
    expect_output(output, 1, "1 of 2 topics failed");
    cli.expect("topic delete orders", 1, "`ringwake topic list`");
    cli.expect("topic rm orders --if-exists", 0, "does not exist");
    assert_eq!(cli.json("topic list")["topics"][0]["name"], "prices");
}

#[test]
fn a_trim_deletes_only_what_it_is_asked_to() {
    let broker = Broker::start();
    let cli = Cli::of(&broker);
    cli.stdout("topic create log -p 2 -c retention.ms=-1");
    for (partition, count) in [(0, 10), (1, 4)] {
        let line = |number| format!("{{\"value\":{number},\"timestamp\":{}}}\n", number * 100);
        let lines: String = (0..count).map(line).collect();
        let produce = format!("produce log --json -p {partition}");
        expect_output(cli.feed(&produce, lines.as_bytes()), 0, "wrote");
    }
    let starts = || column(&cli, "log", "start_offset");

    cli.expect(
        "topic trim log --before end --dry-run",
        0,
        "nothing was deleted",
    );
    cli.expect("topic trim log --before 5", 1, "ends at 4, before 5");
    for time in ["@9026-03-01", "@1772357400000000"] {
        cli.expect(&format!("topic trim log --before {time}"), 2, "future");
    }
    cli.expect("topic trim log --before 1 -p 0,2", 1, "has no partition 2");
    assert_eq!(starts(), json!([0, 0]));

    cli.stdout("topic trim log --before @150");
    assert_eq!(starts(), json!([2, 2]));
    let trimmed = cli.json("topic trim log --before -3 -p 0");
    let expected =
        json!({ "partition": 0, "old_start_offset": 2, "start_offset": 7, "end_offset": 10 });
    assert_eq!(trimmed["partitions"], json!([expected]));
    cli.stdout("topic trim log --before 3");
    assert_eq!(starts(), json!([7, 3]));
    assert_eq!(cli.stdout("consume log -p 0 -e"), "7\n8\n9\n");
}

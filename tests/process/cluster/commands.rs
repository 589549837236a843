//! `ringwake cluster`, as an operator or a script runs it.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use ringwake::client::{ConfigChange, ConfigResource, NewTopic};
use ringwake::internals::protocol::messages::alter_node_duty::LEAVING;
use ringwake::internals::protocol::messages::describe_cluster_status::DescribeClusterStatusRequest;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::trio::{IDS, Trio};
use super::{TOPIC, create_topic, expect_numbers, wire, write_numbers};
use crate::certificates::Authority;
use crate::commands::{Cli, expect_output, is_about_a_wait};
use crate::harness::{Broker, Port, SUPERUSER, SUPERUSER_PASSWORD, eventually, scratch_directory};

/// A [`Cli`] whose lines follow `ringwake cluster`.
struct Operator {
    bootstrap: String,
}

impl Operator {
    fn cli(&self) -> Cli {
        Cli::at(&self.bootstrap)
    }

    fn command(&self, line: &str) -> Command {
        self.cli().command(&format!("cluster {line}"))
    }

    #[track_caller]
    fn expect(&self, line: &str, code: i32, text: &str) -> String {
        self.cli().expect(&format!("cluster {line}"), code, text)
    }

    #[track_caller]
    fn expect_soon(&self, line: &str, code: i32, text: &str) -> String {
        self.cli()
            .expect_soon(&format!("cluster {line}"), code, text)
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        self.cli().json(&format!("cluster {line}"))
    }

    #[track_caller]
    fn expect_of_nodes(&self, field: &str, expected: &[i32]) {
        eventually(&format!("each node's {field} to be {expected:?}"), || {
            let status = self.json("status");
            let found = status["nodes"].as_array()?.iter().map(|node| &node[field]);
            found.eq(expected.iter().copied()).then_some(())
        });
    }

    /// Presses Ctrl-C once the command shows progress. Gives what it said after that.
    fn interrupt(&self, line: &str) -> String {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut command = self.command(line);
        command.stdout(Stdio::null()).stderr(writer);
        let mut child = command.spawn().unwrap();
        drop(command);
        let (mut reader, mut said) = (BufReader::new(reader), String::new());
        while reader.read_line(&mut said).unwrap() > 0 && is_about_a_wait(&said) {
            said.clear();
        }
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        reader.read_to_string(&mut said).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(130), "{said}");
        said
    }
}

fn trio_without_balancer() -> Trio {
    let mut trio = Trio::stopped();
    for id in IDS {
        trio[id].flags.push("--set=balancer.enable=false".into());
        trio[id].flags.push("--set=balancer.interval.ms=100".into());
    }
    trio.heal();
    trio
}

#[tokio::test]
async fn an_operator_moves_a_partition_restarts_a_node_and_shrinks_the_cluster() {
    let mut trio = trio_without_balancer();
    let bootstrap = trio[1].address();
    let topic = NewTopic::new(TOPIC).partitions(1).replication_factor(1);
    create_topic(&bootstrap, topic).await;
    let operator = Operator { bootstrap };
    operator.expect("reassign orders -p 0 --to 1", 0, "every move has finished");
    write_numbers(&operator.bootstrap, 0, 0..5_000).await;

    // So slow a move is as good as stuck.
    let crawl = "reassign orders -p 0 --to 2";
    operator.expect(
        &format!("{crawl} --throttle 1KiB --timeout 0"),
        3,
        "goes on",
    );
    assert!(operator.interrupt(crawl).contains("the job goes on"));
    let listed = &operator.json("reassign --list")["moves"][0];
    assert_eq!(
        [&listed["adding"], &listed["removing"]],
        [&json!([2]), &json!([1])]
    );
    assert!(listed["bytes_left"].as_u64().unwrap() > 0);
    operator.expect_soon("reassign orders --list", 0, "orders          0  2,1");
    operator.expect_soon("status --check", 0, "0 under-replicated, 1 moving");
    operator.expect_soon("reassign orders --cancel", 0, "cancelled 1 move");
    operator.expect("reassign odrers --cancel", 1, "no such topic");
    operator.expect("reassign --throttle 0", 0, "no longer limits");
    operator.expect_soon("reassign --list", 0, "nothing is moving");

    operator.expect("reassign orders --replication-factor 3", 0, "finished");
    operator.expect("decommission 3", 1, TOPIC);
    let directory = scratch_directory();
    let file = directory.path().join("moves.json");
    let moves = json!({"partitions": [{"topic": TOPIC, "partition": 0, "replicas": [3, 2]}]});
    fs::write(&file, moves.to_string()).unwrap();
    operator.expect(
        &format!("reassign --file {}", file.display()),
        0,
        "finished",
    );
    operator.expect_of_nodes("replicas", &[0, 1, 1]);

    let leader = trio.partition(1).leader_id.0;
    operator.expect(&format!("maintenance on {leader}"), 0, "leads 0 partitions");
    assert!(trio[leader].stop().success());
    operator.expect_soon("status --check", 3, "1 under-replicated");
    trio[leader].spawn();
    operator.expect(&format!("maintenance off {leader}"), 0, "is up and in sync");

    // Its replica takes so long to move that there is time to think again.
    operator.expect("reassign --throttle 1KiB", 0, "at most 1KiB");
    operator.expect("decommission 3 --no-wait", 0, "is leaving");
    for id in IDS {
        eventually("every node to know the duty", || {
            let request = DescribeClusterStatusRequest::default();
            let status = wire::ask(&trio[id].address(), 0, &request)?;
            (status.nodes[2].duty == LEAVING).then_some(())
        });
    }
    operator.expect("maintenance off 3", 1, "call that off first");
    operator.expect("decommission 3 --cancel", 0, "regular duty");
    operator.expect("reassign --throttle 0", 0, "");
    operator.expect("decommission 3", 0, "node 3 has been removed");
    operator.expect("reassign orders --unpin", 0, "the balancer may move");
    operator.expect("plan --wait", 0, "no moves planned");
    operator.expect_of_nodes("id", &[1, 2]);
    expect_numbers(&operator.bootstrap, 0, 0..5_000).await;
}

#[tokio::test]
async fn the_plan_is_carried_out_and_a_dead_nodes_only_copy_goes_only_by_force() {
    let mut trio = trio_without_balancer();
    let bootstrap = trio[1].address();
    let topic = NewTopic::new(TOPIC).partitions(3).replication_factor(1);
    create_topic(&bootstrap, topic).await;
    let operator = Operator { bootstrap };
    for partition in 0..3 {
        operator.expect(
            &format!("reassign orders -p {partition} --to 1"),
            0,
            "finished",
        );
    }
    operator.expect_soon("plan", 0, "no moves planned");
    operator.expect("reassign orders --unpin", 0, "");
    let shown = operator.expect_soon("plan", 0, "2 moves planned");
    assert!(shown.contains("3->1") && shown.contains("balancer.enable is false"));

    eventually("the plan as JSON", || {
        (operator.json("plan")["steps"][1]["from"] == json!([1])).then_some(())
    });

    let admin = trio[1].client().await.admin();
    let enable = ConfigChange::set("balancer.enable", "true");
    admin
        .alter_configs(ConfigResource::Cluster, [enable])
        .await
        .unwrap();
    operator.expect("plan --wait", 0, "no moves planned");
    operator.expect_of_nodes("replicas", &[1, 1, 1]);

    // Node 3 dies with the only copy of a partition.
    trio[3].kill();
    operator.expect_soon("status", 0, "1 offline");
    let flags = vec!["--bootstrap".to_owned(), operator.bootstrap.clone()];
    Cli { flags }.expect_soon("topic describe orders", 0, "1 offline, 0 under-replicated");
    let refusal = operator.expect("decommission 3", 1, "force");
    assert!(!refusal.contains("within"), "it was retried: {refusal}");
    operator.expect("decommission 3 --force", 0, "has been removed");
    operator.expect_soon("status --check", 0, "2 of 2 nodes up");
}

#[test]
fn each_connection_flag_is_needed_to_get_in_and_its_lack_is_explained() {
    let authority = Authority::create();
    let node = Broker::stopped(&[])
        .with_tls(&authority.server())
        .with_sasl()
        .started();
    let operator = Operator {
        bootstrap: node.address(),
    };
    let directory = scratch_directory();
    let file = directory.path().join("password");
    let login = format!("status --tls-ca {} --sasl-user {SUPERUSER}", authority.file);
    let with_file = format!("{login} --sasl-password-file {}", file.display());

    operator.expect(&login, 2, "needs a password");
    operator.expect(&with_file, 1, "cannot read a password");
    fs::write(&file, "wrong\n").unwrap();
    operator.expect(&with_file, 1, "cannot log in");
    fs::write(&file, format!("{SUPERUSER_PASSWORD}\n")).unwrap();
    operator.expect(&with_file, 0, "is healthy");
    operator.expect("status", 1, "--tls and --sasl");

    // The password may come from the environment, and the reader may have left.
    let (_, closed) = std::io::pipe().unwrap();
    let mut command = operator.command(&login);
    command.env("RINGWAKE_SASL_PASSWORD", SUPERUSER_PASSWORD);
    let output = command.stdout(closed).output().unwrap();
    assert_eq!(expect_output(output, 0, ""), "");
}

#[test]
fn mistakes_are_refused_before_anything_is_asked() {
    let unused = Port::claim();
    let operator = Operator {
        bootstrap: unused.address(),
    };
    for (line, complaint) in [
        ("reassign", "nothing to do"),
        ("reassign orders --throttle 1M", "nothing to do"),
        ("reassign orders -p 0", "nothing to do"),
        ("reassign orders --to 1", "--partition"),
        ("reassign --list --throttle 0", "cannot be used with"),
        ("reassign --cancel", "give a topic"),
        ("reassign orders --cancel --unpin", "cannot be used with"),
        ("reassign orders --unpin --json", "only --list"),
        ("reassign orders --replication-factor 0", "not in 1.."),
        ("reassign --file no/such.json", "no/such.json"),
        ("decommission one", "invalid value"),
        ("decommission 1 --cancel --force", "cannot be used with"),
        ("maintenance maybe 1", "on, off"),
    ] {
        operator.expect(line, 2, complaint);
    }
    operator.expect("status", 1, "give --bootstrap the client address");
}

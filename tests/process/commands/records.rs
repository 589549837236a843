//! `ringwake produce` and `ringwake consume`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use ringwake::client::Record;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{Cli, expect_output};
use crate::harness::{Broker, eventually};

/// A command that runs on while the test writes to it and reads from it.
pub struct Follower {
    child: Child,
    output: Option<BufReader<ChildStdout>>,
    remarks: NamedTempFile,
}

impl Follower {
    pub fn start(cli: &Cli, line: &str) -> Self {
        let mut command = cli.command(line);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let remarks = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut child = command.stderr(remarks.reopen().unwrap()).spawn().unwrap();
        let output = child.stdout.take().map(BufReader::new);
        Self {
            child,
            output,
            remarks,
        }
    }

    /// Waits until standard error has `text`.
    #[track_caller]
    pub fn await_remark(&self, text: &str) {
        eventually(&format!("the command to say {text:?}"), || {
            let said = std::fs::read_to_string(&self.remarks).ok()?;
            said.contains(text).then_some(())
        });
    }

    pub fn line(&mut self) -> String {
        let mut lines = self.output.as_mut().unwrap().lines();
        lines.next().unwrap().unwrap()
    }

    /// Presses Ctrl-C, and gives the exit code.
    pub fn interrupt(&mut self) -> Option<i32> {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
        self.exit_code()
    }

    fn exit_code(&mut self) -> Option<i32> {
        eventually("the command to exit", || self.child.try_wait().unwrap()).code()
    }

    pub fn feed(&mut self, text: &str) {
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(text.as_bytes()).unwrap();
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[test]
fn lines_become_records_with_keys_and_headers_and_are_printed_as_asked() {
    let broker = Broker::start();
    let cli = Cli::of(&broker);
    for (flags, input) in [
        (
            r"-K \t -Z -H a=1=2 -H b:3 -H c -z zstd",
            &b"k\tv\tw\r\ngone\t\n"[..],
        ),
        ("-k é --acks 1 -z GZIP", b"\n"),
        (r"-D \0 --acks -1 -z lz4", b"a\n\0b"),
        ("--whole -z snappy", b"\xff\r\n"),
    ] {
        expect_output(
            cli.feed(&format!("produce notes {flags}"), input),
            0,
            "wrote",
        );
    }
    let expected = "\
notes/0@0|1|k|3|760977|a=1=2,b=3,c
notes/0@1|4|gone|-1||a=1=2,b=3,c
notes/0@2|2|é|0||
notes/0@3|-1||2|610a|
notes/0@4|-1||1|62|
notes/0@5|-1||3|ff0d0a|
";
    assert_eq!(
        cli.stdout(r"consume notes -e -f %t/%p@%o|%K|%k|%V|%v{hex}|%h\n"),
        expected
    );
    assert_eq!(
        cli.feed("consume notes -o 5 -n 1 -f %v", b"").stdout,
        b"\xff\r\n"
    );
    assert_eq!(
        cli.stdout("consume notes -o 5 -n 1 -f %v{base64}%%"),
        "/w0K%"
    );
    cli.expect("consume notes -f %z", 2, "%z is not a field");
    cli.expect("produce notes --keep-partitions", 2, "--json");
    cli.expect(
        "produce notes --keep-partitions -k a",
        2,
        "--keep-partitions",
    );
    cli.expect("produce", 2, "<TOPIC>");
}

#[test]
fn reading_begins_and_ends_at_an_offset_a_distance_or_a_time() {
    let broker = Broker::start();
    let cli = Cli::of(&broker);
    cli.stdout("topic create times empty -p 2 -c retention.ms=-1");
    let line = |n: i64| {
        format!(
            "{{\"value\":{n},\"timestamp\":{}}}\n",
            1_700_000_000_000 + n * 1000
        )
    };
    let lines: String = (0..10).map(line).collect();
    expect_output(
        cli.feed("produce times --json -p 1", lines.as_bytes()),
        0,
        "10",
    );
    for (flags, printed) in [
        ("empty times -e", "0123456789"),
        ("-p 0 -e", ""),
        ("-o end -e", ""),
        ("-o -3 -e", "789"),
        ("-o -30 -n 2", "01"),
        ("-p 1 -o 4 --until 6", "45"),
        ("-o +8 -e", "89"),
        ("--until -8", "01"),
        ("-o @2023-11-14T22:13:22 --until @1700000004500", "234"),
        ("-o @-1m -e", ""),
    ] {
        assert_eq!(
            cli.stdout(&format!("consume times {flags} -f %v")),
            printed,
            "{flags}"
        );
    }
    let times = cli.stdout("consume times -n 1 -f %T,%T{iso}");
    assert_eq!(times, "1700000000000,2023-11-14T22:13:20.000Z");
    let warning =
        "warning: --offset is outside 2 partitions of times, so the nearest offset is used\n";
    assert_eq!(cli.expect("consume times -o 99 -e", 0, ""), warning);
    cli.expect("consume times -p 2", 1, "has no partition 2");
    cli.expect("consume times -o soon", 2, "expected start, end");
}

#[test]
fn producing_stops_at_the_first_failure_and_says_how_far_it_got() {
    let broker = Broker::start();
    let cli = Cli::of(&broker);
    cli.stdout("topic create small -c max.message.bytes=2000");
    let input = b"{\"value\":1}\n\n{\"value\":2}\n{\"valu\":3}\n{\"value\":4}\n";
    let said = expect_output(
        cli.feed("produce small --json", input),
        1,
        "line 4: unknown field",
    );
    assert!(said.ends_with("wrote 2 records before it\n"), "{said}");
    for (line, input, cause) in [
        (
            "produce small",
            &[b'x'; 3000][..],
            "wrote 0 records of the first 1",
        ),
        (
            "produce small --max-message-bytes 1KiB",
            &[b'x'; 1000],
            "raise --max-message-bytes",
        ),
        (
            "produce small --max-message-bytes 1KiB",
            &[b'x'; 3000],
            "line 1: it is longer than 1KiB",
        ),
        ("produce small -p 1", b"x", "no such partition"),
        ("produce --json", br#"{"value":1}"#, "it has no \"topic\""),
        (
            "produce small --json --keep-partitions",
            br#"{"value":1}"#,
            "no \"partition\"",
        ),
    ] {
        expect_output(cli.feed(line, input), 1, cause);
    }
    assert_eq!(cli.stdout("consume small -e"), "1\n2\n");
}

#[test]
fn records_flow_as_they_are_typed_until_ctrl_c_or_a_closed_pipe() {
    let broker = Broker::start();
    let cli = Cli::of(&broker);
    cli.stdout("topic create chat");
    let mut producer = Follower::start(&cli, "produce chat");
    let mut consumers =
        ["", " -n 9", ""].map(|it| Follower::start(&cli, &format!("consume chat{it}")));
    for (typed, line) in [("one\ntw", "one"), ("o\n", "two")] {
        producer.feed(typed);
        consumers
            .iter_mut()
            .for_each(|it| assert_eq!(it.line(), line));
    }
    assert_eq!(producer.interrupt(), Some(130));
    assert_eq!(consumers[0].interrupt(), Some(0));
    assert_eq!(consumers[1].interrupt(), Some(130));
    consumers[2].output = None;
    assert_eq!(consumers[2].exit_code(), Some(0));

    for line in ["consume chat", "topic list", "topic describe chat --json"] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = cli.command(line).stdout(closed).output().unwrap();
        assert_eq!(expect_output(output, 0, ""), "", "{line}");
    }
}

#[test]
fn produce_says_why_it_waits_after_its_input_and_one_ctrl_c_ends_that() {
    let broker = Broker::start();
    let cli = Cli::of(&broker);
    cli.stdout("topic create chat");
    let mut producer = Follower::start(&cli, "produce chat");
    producer.feed("one\n");
    assert_eq!(cli.stdout("consume chat -n 1"), "one\n");

    broker.freeze();
    producer.feed("two\n");
    producer.child.stdin = None;
    producer.await_remark("waiting for the cluster to acknowledge the last records");
    assert_eq!(producer.interrupt(), Some(130));
    producer.await_remark("of 2; the rest may or may not");
}

#[tokio::test(flavor = "multi_thread")]
async fn aborted_and_open_transactions_are_left_out_unless_asked_for() {
    let broker = Broker::start_with(&["--set=transaction.state.log.num.partitions=1"]);
    let cli = Cli::of(&broker);
    let builder = broker.client().await.producer().transactional("bank");
    let mut producer = builder.start().await.unwrap();
    for value in ["kept", "aborted", "open"] {
        let transaction = producer.begin().await.unwrap();
        transaction
            .send(Record::new("ledger").value(value))
            .await
            .unwrap();
        transaction.flush().await.unwrap();
        match value {
            "kept" => transaction.commit().await.unwrap(),
            "aborted" => transaction.abort().await.unwrap(),
            _ => {
                assert_eq!(cli.stdout("consume ledger -e"), "kept\n");
                let all = cli.stdout("consume ledger -e --read-uncommitted");
                assert_eq!(all, "kept\naborted\nopen\n");
            }
        }
    }
}

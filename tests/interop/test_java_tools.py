"""The command-line tools of the Apache Kafka at KAFKA_HOME, and with them its Java client."""

import json
import os
import re
import subprocess
from contextlib import contextmanager

import pytest

from clients import CODECS, WAIT, batches, bounds, committed, fetch, numbered, write
from cluster import Cluster, eventually
from membership import assignments
from transacting import RawProducer

pytestmark = pytest.mark.skipif(
    not os.environ.get("KAFKA_HOME"), reason="KAFKA_HOME does not name an Apache Kafka"
)

PROTOCOLS = ["classic", "consumer"]
OFFSETS_FORMATTER = "org.apache.kafka.tools.consumer.OffsetsMessageFormatter"


class Tools:
    """Arguments are given as one line, and split at its spaces."""

    def __init__(self, broker, logs):
        self.bootstrap = broker.bootstrap
        self.environment = os.environ | {
            "LOG_DIR": str(logs),
            # These JVMs live for a second or two.
            "KAFKA_JVM_PERFORMANCE_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            # In place of the script's own value, which opens a port for JMX.
            "KAFKA_JMX_OPTS": "-Djava.net.preferIPv4Stack=true",
        }

    def command(self, tool, arguments):
        address = ["--bootstrap-server", self.bootstrap]
        if tool == "producer-perf-test":
            address = ["--producer-props", f"bootstrap.servers={self.bootstrap}"]
        return [f"{os.environ['KAFKA_HOME']}/bin/kafka-{tool}.sh", *address, *arguments.split()]

    def run(self, tool, arguments, lines=(), succeeds=True):
        done = subprocess.run(
            self.command(tool, arguments),
            input="".join(f"{line}\n" for line in lines),
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=2 * WAIT,
            check=False,
        )
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout

    @contextmanager
    def running(self, tool, arguments, output=subprocess.DEVNULL):
        """Ends the tool as Ctrl-C would."""
        command = self.command(tool, arguments)
        with subprocess.Popen(command, env=self.environment, stdout=output) as process:
            try:
                yield
                process.terminate()
                process.wait(WAIT)
            finally:
                process.kill()


@pytest.fixture
def tools(broker, tmp_path):
    return Tools(broker, tmp_path)


def table(output, *columns):
    """Some columns of a table that a tool printed, in sorted rows."""
    lines = [line.split() for line in output.splitlines()]
    start = next(at for at, line in enumerate(lines) if set(columns) <= set(line))
    places = [lines[start].index(column) for column in columns]
    return sorted(tuple(row[place] for place in places) for row in lines[start + 1 :] if row)


def member_of(group, topic, protocol):
    choice = f"--consumer-property group.protocol={protocol}"
    return f"--topic {topic} --group {group} --from-beginning {choice}"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_console_consumer_resumes_what_the_console_producer_wrote(
    broker, tools, name, protocol
):
    broker.create_topic(name)
    lines = [f"key-{n}\tvalue-{n}" for n in range(10)]
    tools.run("console-producer", f"--topic {name} --property parse.key=true", lines)
    reading = f"{member_of(name, name, protocol)} --property print.key=true --max-messages"
    assert tools.run("console-consumer", f"{reading} 3").splitlines() == lines[:3]
    assert committed(broker, name) == {(name, 0): 3}
    assert tools.run("console-consumer", f"{reading} 7").splitlines() == lines[3:]


def test_the_console_consumer_reads_what_the_broker_compressed(broker, tools, name):
    # Past a block of either snappy or lz4, whose framing Java is strict about.
    lines = {codec: [codec * 30_000] * 2 for codec in CODECS[1:]}
    for codec, some in lines.items():
        topic = broker.create_topic(f"{name}-{codec}", config={"compression.type": codec})
        write(broker, topic, [line.encode() for line in some])
        assert {CODECS[batch.compression_type] for batch in batches(fetch(broker, topic))} == {
            codec
        }
    read = tools.run("console-consumer", f"--include {name}-.* --from-beginning --max-messages 8")
    assert sorted(read.split()) == sorted(line for some in lines.values() for line in some)


@pytest.fixture
def fresh(tmp_path):
    """The formatter of Kafka 3.9 dies on the records of KIP-848 groups, even on Kafka's own."""
    with Cluster(tmp_path) as cluster:
        yield cluster


def test_the_offsets_formatter_reads_commits_from_the_internal_topic(fresh, name, tmp_path):
    tools = Tools(fresh, tmp_path)
    write(fresh, fresh.create_topic(name), numbered(0, 5))
    tools.run("console-consumer", f"{member_of(name, name, 'classic')} --max-messages 5")
    output = tmp_path / "formatted"

    def values_for_the_group():
        # The formatter puts nothing between its JSON documents.
        text, found = output.read_text().lstrip(), []
        while text:
            try:
                record, end = json.JSONDecoder().raw_decode(text)
            except json.JSONDecodeError:
                break
            if record["key"]["data"] == {"group": name, "topic": name, "partition": 0}:
                found.append(record["value"] and record["value"]["data"]["offset"])
            text = text[end:].lstrip()
        return found

    reading = f"--topic __consumer_offsets --from-beginning --formatter {OFFSETS_FORMATTER}"
    with output.open("w") as sink, tools.running("console-consumer", reading, sink):
        eventually(lambda: values_for_the_group()[-1:] == [5], what="the commit being shown")
        tools.run("consumer-groups", f"--delete --group {name}")
        eventually(lambda: values_for_the_group()[-2:] == [5, None], what="its tombstone")


def test_topics_creates_grows_describes_and_deletes(broker, tools, name):
    create = f"--create --topic {name} --partitions 2 --config cleanup.policy=compact"
    tools.run("topics", create)
    assert "already exists" in tools.run("topics", create, succeeds=False)
    tools.run("topics", f"--alter --topic {name} --partitions 3")
    summary, *partitions = tools.run("topics", f"--describe --topic {name}").splitlines()
    assert "PartitionCount: 3" in summary and "cleanup.policy=compact" in summary
    layout = r"Partition: (\d)\s+Leader: 1\s+Replicas: 1\s+Isr: 1"
    assert re.findall(layout, "\n".join(partitions)) == ["0", "1", "2"]
    assert name in tools.run("topics", "--list").split()
    tools.run("topics", f"--delete --topic {name}")
    eventually(lambda: not broker.partitions(name), what="the topic going")


def test_configs_adds_shows_and_removes_settings(broker, tools, name):
    topic = f"--entity-type topics --entity-name {broker.create_topic(name)}"

    def overrides():
        shown = tools.run("configs", f"{topic} --describe")
        return dict(re.findall(r"^  (\S+)=(\S+) sensitive", shown, re.MULTILINE))

    adding = "retention.ms=3600000,cleanup.policy=[compact,delete]"
    tools.run("configs", f"{topic} --alter --add-config {adding}")
    assert overrides() == {"retention.ms": "3600000", "cleanup.policy": "compact,delete"}
    tools.run("configs", f"{topic} --alter --add-config retention.ms=soon", succeeds=False)
    tools.run("configs", f"{topic} --alter --delete-config cleanup.policy")
    assert overrides() == {"retention.ms": "3600000"}
    of_broker = tools.run("configs", "--entity-type brokers --entity-name 1 --describe --all")
    assert "  group.initial.rebalance.delay.ms=0 " in of_broker


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_consumer_groups_lists_describes_rewinds_and_deletes(broker, tools, name, protocol):
    broker.create_topic(name, 2)
    for partition, count in enumerate((4, 6)):
        write(broker, name, numbered(0, count), partition)

    def groups(arguments):
        return tools.run("consumer-groups", arguments)

    def progress():
        described = groups(f"--describe --group {name}")
        return table(described, "PARTITION", "CURRENT-OFFSET", "LAG", "CLIENT-ID")

    eager = "--consumer-property client.id=java --consumer-property auto.commit.interval.ms=100"
    with tools.running("console-consumer", f"{member_of(name, name, protocol)} {eager}"):
        ends = {(name, 0): 4, (name, 1): 6}
        eventually(lambda: committed(broker, name) == ends, what="the consumer catching up")
        eventually(lambda: assignments(broker, name), what="a stable group")
        listed = table(groups("--list --type --state"), "GROUP", "TYPE", "STATE")
        assert (name, protocol.capitalize(), "Stable") in listed
        assert progress() == [("0", "4", "0", "java"), ("1", "6", "0", "java")]
        assert "GroupNotEmptyException" in groups(f"--delete --group {name}")

    groups(f"--reset-offsets --group {name} --all-topics --shift-by -3 --execute")
    assert progress() == [("0", "1", "3", "-"), ("1", "3", "3", "-")]
    groups(f"--delete-offsets --group {name} --topic {name}:0")
    assert committed(broker, name) == {(name, 1): 3}
    assert "was successful" in groups(f"--delete --group {name}")
    assert name not in groups("--list").split()


def test_the_perf_tests_move_every_record(broker, tools, name):
    broker.create_topic(name, 3)
    load = f"--topic {name} --num-records 20000 --record-size 100 --throughput -1"
    assert "20000 records sent" in tools.run("producer-perf-test", f"compression.type=lz4 {load}")
    assert sum(bounds(broker, name, partition)[1] for partition in range(3)) == 20_000

    reading = f"--topic {name} --group {name} --messages 20000 --timeout {WAIT * 1000}"
    headings, figures = tools.run("consumer-perf-test", reading).splitlines()
    assert dict(zip(headings.split(", "), figures.split(", ")))["data.consumed.in.nMsg"] == "20000"


def test_transactions_shows_an_open_transaction_and_finds_none_hanging(broker, tools, name):
    writer = RawProducer(broker, broker.create_topic(name))
    writer.begin(name, b"open")
    producer_id = str(writer.id)

    def shown(arguments, *columns):
        return table(tools.run("transactions", arguments), *columns)

    listed = shown("list", "TransactionalId", "ProducerId", "TransactionState")
    assert (name, producer_id, "Ongoing") in listed
    described = shown(f"describe --transactional-id {name}", "TransactionState", "TopicPartitions")
    assert described == [("Ongoing", f"{name}-0")]
    partition = f"--topic {name} --partition 0"
    producers = shown(
        f"describe-producers {partition}", "ProducerId", "CurrentTransactionStartOffset"
    )
    assert producers == [(producer_id, "0")]
    # With no patience it suspects every open transaction, and asks the coordinator about it.
    assert shown(f"find-hanging {partition} --max-transaction-timeout 0", "ProducerId") == []
    writer.finish(commit=False)


def test_the_console_consumer_reads_only_what_the_perf_test_committed(broker, tools, name):
    writer = RawProducer(broker, broker.create_topic(name))
    writer.begin(name, b"left open for the perf test to fence")
    load = f"--topic {name} --num-records 200 --payload-monotonic --throughput 200"
    transactions = f"--transactional-id {name} --transaction-duration-ms 100"
    assert "200 records sent" in tools.run("producer-perf-test", f"{load} {transactions}")
    reading = f"--topic {name} --from-beginning --isolation-level read_committed --max-messages 200"
    assert tools.run("console-consumer", reading).split() == [str(n) for n in range(200)]

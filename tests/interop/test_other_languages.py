"""kafkajs, Sarama and kafka-go, each through a small program with the same two commands.

`produce ADDRESS TOPIC CODEC` sends the lines of its input, each a partition and a value.
`consume ADDRESS TOPIC GROUP CLIENT_ID` prints such lines until its input ends, then leaves.
kafkajs also has `transact ADDRESS TOPIC TRANSACTIONAL_ID commit|abort`, which is like `produce`.
"""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from clients import CODECS, WAIT, batches, committed, fetch
from cluster import eventually
from membership import assignments, coordinator
from transacting import transaction_coordinator

PARTITIONS = range(4)
PROGRAMS = Path(os.environ["INTEROP_CLIENTS"])
CLIENTS = {
    "kafkajs": (["node", PROGRAMS / "kafkajs/client.js"], ["none", "gzip"]),
    # Debian's Sarama puts zstd in a version of Produce that must refuse it.
    "sarama": ([PROGRAMS / "sarama"], ["none", "gzip", "snappy", "lz4"]),
    "kafka-go": ([PROGRAMS / "kafka-go"], CODECS),
}


class Member:
    def __init__(self, command, output):
        self.output = output
        with output.open("w") as lines:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=lines)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def records(self):
        """In the order of their partitions, and within each as they arrived."""
        return sorted(self.output.read_text().splitlines(), key=lambda line: line.split()[0])

    def wait_for(self, records):
        eventually(lambda: len(self.records()) >= len(records), what="the records arriving")

    def leave(self):
        self.process.communicate(timeout=WAIT)
        assert self.process.returncode == 0


def installed(client):
    program, codecs = CLIENTS[client]
    if not program[-1].exists():
        pytest.skip(f"{client} is not installed; tests/interop/run --prepare says why")
    return program, codecs


def lines(partitions, labels):
    """Long and repetitive, so that no client finds compression not worth while."""
    return [f"{p} {label * 50}-{n}" for p in partitions for label in labels for n in range(5)]


@pytest.mark.parametrize("client", CLIENTS)
def test_two_members_split_a_topic_in_every_codec_and_a_third_carries_on_from_their_commits(
    broker, name, tmp_path, client
):
    program, codecs = installed(client)
    broker.create_topic(name, len(PARTITIONS))
    coordinator(broker, name)

    def produce(codec, label):
        command = [*program, "produce", broker.bootstrap, name, codec]
        records = "".join(f"{line}\n" for line in lines(PARTITIONS, [label]))
        subprocess.run(command, input=records, text=True, timeout=WAIT, check=True)

    def wait_for_commits(labels):
        ends = {(name, partition): len(lines([partition], labels)) for partition in PARTITIONS}
        eventually(lambda: committed(broker, name) == ends, what="everything being committed")

    with ExitStack() as running:

        def join(client_id):
            command = [*program, "consume", broker.bootstrap, name, name, client_id]
            return running.enter_context(Member(command, tmp_path / client_id))

        def halves():
            found = assignments(broker, name)
            return [len(share) for share in found.values()] == [2, 2] and found

        pair = {client_id: join(client_id) for client_id in ("left", "right")}
        shares = eventually(halves, what="each member having half")
        assert sorted(shares["left"] + shares["right"]) == list(PARTITIONS)
        for codec in codecs:
            produce(codec, label=codec)
        stored = [CODECS[batch.compression_type] for batch in batches(fetch(broker, name))]
        assert list(dict.fromkeys(stored)) == codecs

        for client_id, member in pair.items():
            member.wait_for(lines(shares[client_id], codecs))
        wait_for_commits(codecs)
        for client_id, member in pair.items():
            member.leave()
            assert member.records() == lines(shares[client_id], codecs)

        produce("none", label="later")
        successor = join("successor")
        successor.wait_for(lines(PARTITIONS, ["later"]))
        successor.leave()
        assert successor.records() == lines(PARTITIONS, ["later"])
        wait_for_commits([*codecs, "later"])


@pytest.mark.parametrize("client", ["kafkajs", "sarama"])
def test_a_member_reads_only_the_transactions_that_kafkajs_committed(
    broker, name, tmp_path, client
):
    reader, writer = installed(client)[0], installed("kafkajs")[0]
    broker.create_topic(name, len(PARTITIONS))
    coordinator(broker, name)
    transaction_coordinator(broker, name)
    for label, outcome in (("first", "commit"), ("second", "abort"), ("third", "commit")):
        command = [*writer, "transact", broker.bootstrap, name, name, outcome]
        records = "\n".join(lines(PARTITIONS, [label]))
        subprocess.run(command, input=records, text=True, timeout=WAIT, check=True)

    expected = lines(PARTITIONS, ["first", "third"])
    command = [*reader, "consume", broker.bootstrap, name, name, client]
    with Member(command, tmp_path / client) as member:
        member.wait_for(expected)
        member.leave()
        assert member.records() == expected

"""A stateful exactly-once job of Quix Streams, whose state lives in a changelog topic."""

import os
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from clients import committed, producer, read, send
from cluster import Cluster, eventually
from transacting import described, producers_of, transaction_coordinator
from wire import heal, leader

JOB = [os.environ["QUIX_PYTHON"], Path(__file__).parent / "quix/running_totals.py"]
PARTITIONS = range(3)
KEYS = [b"key-%d" % number for number in range(12)]


class Books:
    """Feeds the job, and knows every total that it should write."""

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        self.amounts, self.totals = f"{name}-amounts", f"{name}-totals"
        for topic in (self.amounts, self.totals):
            cluster.create_topic(topic, len(PARTITIONS), 3, {"min.insync.replicas": "2"})
        self.producer = producer(cluster, enable_idempotence=True)
        self.expected = defaultdict(list)
        self.fed = 0

    def feed(self):
        records = []
        for key in KEYS * 10:
            self.fed += 1
            totals = self.expected[key]
            totals.append(self.fed + (totals[-1] if totals else 0))
            partition = KEYS.index(key) % len(PARTITIONS)
            records.append({"key": key, "value": b"%d" % self.fed, "partition": partition})
        send(self.producer, self.amounts, records)

    def catch_up(self, job):
        def all_committed():
            assert job.poll() is None, "the job ended"
            return sum(committed(self.cluster, self.name).values()) == self.fed

        self.feed()
        eventually(all_committed, 90, "the job committing all its input")

    def has_undecided_totals(self):
        node = transaction_coordinator(self.cluster, self.name)
        return described(node, self.name).transaction_state == "Ongoing" and any(
            one.current_txn_start_offset >= 0
            for at in PARTITIONS
            for one in producers_of(
                leader(self.cluster, self.totals, at), self.totals, at
            ).active_producers
        )

    def freeze_within_a_transaction(self, job):
        def caught():
            job.send_signal(signal.SIGCONT)
            self.feed()
            time.sleep(0.1)
            job.send_signal(signal.SIGSTOP)
            return self.has_undecided_totals()

        eventually(caught, 60, "the job being caught within a transaction")

    def written(self):
        totals = defaultdict(list)
        for partition in PARTITIONS:
            for record in read(
                self.cluster, self.totals, partition, isolation_level="read_committed"
            ):
                totals[record.key()].append(int(record.value()))
        return totals


@contextmanager
def running_job(cluster, name, state_directory):
    # An empty environment, because Quix's variables can point it at its cloud.
    command = [*JOB, cluster.bootstrap, name, state_directory]
    with subprocess.Popen(command, env={}, stdin=subprocess.DEVNULL) as job:
        try:
            yield job
        finally:
            job.kill()


def test_totals_are_exact_across_the_death_of_the_coordinator_and_of_the_job(tmp_path, name):
    with Cluster(tmp_path, 3) as cluster:
        books = Books(cluster, name)
        with running_job(cluster, name, tmp_path / "first-state") as job:
            books.catch_up(job)
            heal(cluster)
            books.freeze_within_a_transaction(job)
            transaction_coordinator(cluster, name).kill()
            job.send_signal(signal.SIGCONT)
            books.catch_up(job)
            books.freeze_within_a_transaction(job)

        # With no state of its own, it can only get the totals from the changelog.
        with running_job(cluster, name, tmp_path / "second-state") as job:
            books.catch_up(job)
            eventually(
                lambda: sum(map(len, books.written().values())) >= books.fed,
                what="every total being readable",
            )
        assert books.written() == books.expected

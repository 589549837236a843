"""Commits for many groups of one coordinator, which then has to load them all."""

import time
from contextlib import ExitStack
from functools import partial

from .. import machine
from ..cluster import Cluster
from ..connection import Connection, Reply, read_exactly
from ..process import Failure
from ..results import Figures
from .group_requests import commit, committed, has_loaded

GROUPS = 1000
PARTITIONS = 100
CONNECTIONS = 50

Offsets = dict[str, dict[int, int]]


def plan(commits: int, in_request: int) -> tuple[list[bytes], Offsets]:
    """The requests, which go round the groups and their partitions, and what they leave behind.
    No two commits have the same offset."""
    requests = []
    latest: Offsets = {}
    for number, first in enumerate(range(0, commits, in_request)):
        turn, member = divmod(number, GROUPS)
        group = f"group-{member}"
        offsets = {
            (turn * in_request + at) % PARTITIONS: first + at
            for at in range(min(in_request, commits - first))
        }
        requests.append(commit(group, offsets))
        latest.setdefault(group, {}).update(offsets)
    return requests, latest


def send_all(connections: list[Connection], requests: list[bytes]) -> None:
    """Each group has one request in flight, always on the same connection."""
    accepted: set[bytes] = set()
    unanswered = [0] * len(connections)
    # One more round than there are requests for collects the last replies.
    for first in range(0, len(requests) + GROUPS, GROUPS):
        for at, connection in enumerate(connections):
            for _ in range(unanswered[at]):
                length = int.from_bytes(read_exactly(connection.replies, 4))
                # Successes look alike, and parsing each would make this the bottleneck.
                if (reply := read_exactly(connection.replies, length)) not in accepted:
                    list(Reply(reply).partitions())
                    accepted.add(reply)
            burst = requests[first + at : first + GROUPS : len(connections)]
            connection.socket.sendall(b"".join(burst))
            unanswered[at] = len(burst)


def answers(cluster: Cluster) -> bool:
    with cluster.connect() as connection:
        connection.metadata()
    return True


def measure(commits: int, in_request: int, cluster: Cluster) -> Figures:
    cluster.create_topic(PARTITIONS, "synced")
    requests, latest = plan(commits, in_request)
    with ExitStack() as stack:
        connections = [stack.enter_context(cluster.connect()) for _ in range(CONNECTIONS)]
        start = time.monotonic()
        send_all(connections, requests)
        writing_seconds = time.monotonic() - start

    cluster.processes.close()
    restarted = time.monotonic()
    cluster.spawn()
    cluster.wait_until("the node answers", partial(answers, cluster))
    answered = time.monotonic()
    cluster.wait_until("the commits are loaded", partial(has_loaded, cluster))
    loaded = time.monotonic()

    with cluster.connect() as connection:
        for group, offsets in latest.items():
            if committed(connection, group) != offsets:
                raise Failure(f"{group} has other offsets than it last committed")
    return {
        "commits/s": commits / writing_seconds,
        "seconds to load, from the first answer": loaded - answered,
        "seconds to load, from the start": loaded - restarted,
        "peak resident MB since the start": machine.resident_megabytes(cluster.process_id, True),
    }

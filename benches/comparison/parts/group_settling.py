"""KIP-848 members that read nothing. Like a real client, each heartbeats when its last reply said
to, and at once to acknowledge a new assignment. One thread serves them all in turn."""

import random
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from ..cluster import Cluster
from ..connection import Connection
from ..process import Failure
from ..results import Figures
from ..wire import PATIENCE_SECONDS
from .group_requests import JOINING, LEAVING, Assignment, heartbeat

GROUP = "settling"
PARTITIONS_EACH = 10
ROUNDS = 5


@dataclass
class Member:
    connection: Connection
    due: float
    id: str = ""
    epoch: int = JOINING
    owned: Assignment = frozenset()
    has_news: bool = True


class Group:
    def __init__(self, connect: Callable[[], Connection], partitions: int) -> None:
        self.connect = connect
        self.partitions = partitions
        self.members: list[Member] = []
        self.taken: set[tuple[bytes, int]] = set()
        self.interval_seconds = 0.0
        self.last_change = 0.0
        self.moves = 0

    def add(self, due: float) -> None:
        self.members.append(Member(self.connect(), due))

    def remove(self, member: Member) -> None:
        self.members.remove(member)
        self.taken -= member.owned
        heartbeat(member.connection, GROUP, member.id, LEAVING, None)

    def beat(self) -> None:
        member = min(self.members, key=lambda member: member.due)
        time.sleep(max(member.due - time.monotonic(), 0))
        news = member.owned if member.has_news else None
        reply = heartbeat(member.connection, GROUP, member.id, member.epoch, news)
        now = time.monotonic()
        member.id, member.epoch = reply.member_id, reply.epoch
        # A coordinator may ask a member that is waiting for partitions to come back sooner.
        self.interval_seconds = max(self.interval_seconds, reply.interval_seconds)
        assigned = member.owned if reply.assignment is None else reply.assignment
        member.has_news = assigned != member.owned
        member.due = now if member.has_news else now + reply.interval_seconds
        if member.has_news:
            self.hand_over(member, assigned)
            self.last_change = now

    def hand_over(self, member: Member, assigned: Assignment) -> None:
        gained = assigned - member.owned
        if contested := gained & self.taken:
            raise Failure(f"partition {min(contested)[1]} has two owners")
        self.taken -= member.owned - assigned
        self.taken |= gained
        self.moves += len(gained)
        member.owned = assigned

    def is_settled(self) -> bool:
        sizes = [len(member.owned) for member in self.members]
        agreed = len({member.epoch for member in self.members}) == 1
        return agreed and sum(sizes) == self.partitions and max(sizes) - min(sizes) <= 1

    def settle(self, start: float) -> float:
        """The heartbeat intervals from `start` until the last partition reached its new owner."""
        while not self.is_settled():
            if time.monotonic() - start > PATIENCE_SECONDS:
                raise Failure(f"not settled: {len(self.taken):,} partitions have an owner")
            self.beat()
        return (self.last_change - start) / self.interval_seconds

    def scatter(self, chance: random.Random) -> float:
        """Spreads the next heartbeats over an interval from now, and returns that time. A change
        leaves members in step with each other, which would make the next one look quicker."""
        while any(member.has_news for member in self.members):
            self.beat()
        now = time.monotonic()
        for member in self.members:
            member.due = now + chance.random() * self.interval_seconds
        return now


def measure(members: int, cluster: Cluster) -> Figures:
    if members < 2:
        raise Failure("a member can leave only a group of two or more")
    cluster.create_topic(members * PARTITIONS_EACH, "synced")
    chance = random.Random(848)
    leaves, joins = [], []
    with ExitStack() as connections:
        group = Group(
            lambda: connections.enter_context(cluster.connect()), members * PARTITIONS_EACH
        )
        start = time.monotonic()
        for _ in range(members):
            group.add(start)
        group.settle(start)
        group.moves = 0

        for _ in range(ROUNDS):
            start = group.scatter(chance)
            group.remove(chance.choice(group.members))
            leaves.append(group.settle(start))
            start = group.scatter(chance)
            group.add(start)
            joins.append(group.settle(start))
    return {
        "heartbeat interval, seconds": group.interval_seconds,
        "intervals after a join, median": statistics.median(joins),
        "intervals after a join, most": max(joins),
        "intervals after a leave, median": statistics.median(leaves),
        "intervals after a leave, most": max(leaves),
        "partitions moved by a change": group.moves / (2 * ROUNDS),
    }

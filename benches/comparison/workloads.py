"""The loads that ready-made Produce requests put on a cluster."""

from dataclasses import dataclass

MODES = ["synced", "cached"]


@dataclass(frozen=True)
class Workload:
    """A node's connections divide its partitions, and a request has a batch for each of its own."""

    partitions: int
    batch_records: int = 1
    record_bytes: int = 1000
    node_connections: int = 4
    requests_in_flight: int = 5
    nodes: int = 1

    @property
    def is_lone(self) -> bool:
        return self.partitions == self.requests_in_flight == 1


WORKLOADS = {
    "bulk": Workload(4, batch_records=256),
    "small": Workload(16, batch_records=150, record_bytes=100),
    "spread": Workload(1000),
    "chatty": Workload(64, node_connections=64, requests_in_flight=1),
    "bulk-rf3": Workload(6, batch_records=256, node_connections=2, nodes=3),
    "spread-rf3": Workload(1000, node_connections=1, nodes=3),
    "lone": Workload(1, node_connections=1, requests_in_flight=1),
    "lone-rf3": Workload(1, node_connections=1, requests_in_flight=1, nodes=3),
}

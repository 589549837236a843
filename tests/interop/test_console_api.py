"""The JSON behind the console's pages."""

import json

import pytest

from clients import producer, send, transact, transactional
from cluster import Cluster, eventually
from console import EPOCH_MS, ORDERS, call, commit, get, stock


@pytest.fixture(scope="module")
def node(request, tmp_path_factory):
    if request.config.getoption("--kafka"):
        pytest.skip("Kafka has no console")
    with Cluster(tmp_path_factory.mktemp("console-api")) as cluster:
        stock(cluster)
        yield cluster


def browse(node, topic, start="newest", **parameters):
    """The records of every page."""
    parameters |= {"topic": topic, "from": start}
    while True:
        reply = get(node, "records", **parameters)
        assert reply["gaps"] == []
        yield from reply["records"]
        if reply["next"] is None:
            return
        parameters["cursor"] = reply["next"]


def orders(node, start, **parameters):
    records = browse(node, "orders", start, **parameters)
    return [json.loads(record["value"]["text"])["number"] for record in records]


def test_paging_gives_each_record_once_from_any_start(node):
    everything = list(range(ORDERS))
    assert orders(node, "oldest", limit=40) == everything
    assert orders(node, "newest", limit=17) == everything[::-1]
    assert orders(node, "newest", partition=2, limit=30) == everything[::-3]
    assert orders(node, "offset", at=35, limit=4) == everything[105:]
    assert orders(node, "time", at=EPOCH_MS + 100_500) == everything[100:]
    assert orders(node, "offset", at=2**63 - 1) == orders(node, "time", at=2**62) == []


def test_the_newest_records_are_found_behind_aborted_ones(node, name):
    node.create_topic(name)
    client = transactional(node, name)
    transact(client, name, [b"kept"], commit=True)
    client.begin_transaction()
    send(client, name, [b"aborted"] * 300, partition=0)
    client.abort_transaction()

    def newest(**parameters):
        reply = get(node, "records", topic=name, limit=2, **parameters)
        assert reply["gaps"] == []
        return [record["value"]["text"] for record in reply["records"]]

    assert newest(committed="true") == ["kept"]
    assert newest() == ["aborted"] * 2


def test_a_record_is_cut_to_its_share_of_a_page(node, name):
    node.create_topic(name)
    large = {"key": b"\0\xff", "value": "é" * 400_000, "headers": [("h", None)] * 1000}
    send(producer(node), name, [large])
    (cut,), (whole,) = browse(node, name, limit=500), browse(node, name, limit=1)
    assert cut["key"] == {"bytes": 2, "shown_bytes": 2, "hex": "00ff"}
    assert (cut["value"]["bytes"], cut["header_count"]) == (800_000, 1000)
    assert 1000 < len(cut["value"]["text"]) < 2100 and 10 < len(cut["headers"]) < 50
    assert whole["value"]["text"] == large["value"]
    assert whole["headers"] == [{"name": "h", "value": None}] * 1000


def test_many_partitions_are_paged_searched_and_browsed(node, name):
    node.create_topic(name, 130)
    send(producer(node), name, [{"value": b"x", "partition": index} for index in range(130)])

    def listed(**parameters):
        page = get(node, "partitions", topic=name, **parameters)["partitions"]
        return [(row["partition"], row["end"]) for row in page["items"]]

    assert listed(page=3) == [(index, 1) for index in range(100, 130)]
    assert listed(search=12) == [(index, 1) for index in [12, *range(120, 130)]]
    assert listed(show="unhealthy") == []
    assert sorted(record["partition"] for record in browse(node, name)) == list(range(130))
    assert get(node, "topics", sort="partitions")["topics"]["items"][0]["name"] == name


def test_a_topic_has_figures_settings_and_groups(node):
    (listed,) = get(node, "topics", search=" ORDERS")["topics"]["items"]
    assert listed == get(node, "topic", topic="orders")["topic"]
    assert (listed["partitions"], listed["records"]) == (3, ORDERS) and listed["bytes"] > 0
    assert get(node, "topics", search="__consumer")["topics"]["total"] == 0
    assert get(node, "topics", search="__consumer", show="all")["topics"]["total"] == 1
    own = {"name": "retention.ms", "value": "86400000", "source": "topic"}
    assert own in get(node, "settings", topic="orders")["settings"]
    (group,) = get(node, "groups", topic="orders")["groups"]["items"]
    assert (group["id"], group["members"], group["lag"]) == ("billing", 0, 45)
    assert get(node, "groups", topic="another")["groups"]["total"] == 0


@pytest.mark.parametrize(
    ("path", "parameters", "status", "cause"),
    [
        ("topic", {}, 400, "missing field `topic`"),
        ("topic", {"topic": "a/b"}, 400, "name"),
        ("topics", {"page": -1}, 400, "page"),
        ("topics", {"serach": "x"}, 400, "unknown field `serach`"),
        ("group", {"group": "nobody"}, 404, "nobody"),
        ("records", {"topic": "absent"}, 404, "no such topic"),
        ("records", {"topic": "orders", "partition": 3}, 400, "the topic has 3"),
        ("records", {"topic": "orders", "limit": 0}, 400, "from 1 to 500"),
        ("records", {"topic": "orders", "from": "time", "at": -1}, 400, "0 or more"),
        ("records", {"topic": "orders", "at": 1}, 400, "from=offset"),
        ("records", {"topic": "orders", "cursor": "0"}, 400, "cursor"),
    ],
)
def test_a_mistake_is_named(node, path, parameters, status, cause):
    answered, reply = call(node, path, **parameters)
    assert answered == status and cause in reply["message"], reply


@pytest.mark.usefixtures("node")
def test_what_a_dead_node_does_not_hold_is_still_shown(tmp_path):
    with Cluster(tmp_path, 3) as cluster:
        cluster.create_topic("single", 3)
        send(producer(cluster), "single", [{"value": b"x", "partition": at} for at in range(3)])
        commit(cluster, "readers", *[("single", at, 0) for at in range(3)])
        assert get(cluster, "group", group="readers")["lag"] == 3
        cluster.node(3).kill()

        def status():
            return get(cluster, "cluster")["status"]

        eventually(lambda: status()["offline_partitions"] == 1, what="the node being missed")
        assert [node["state"] for node in status()["nodes"]] == ["up", "up", "down"]
        assert not status()["healthy"]
        eventually(lambda: get(cluster, "topics", show="unhealthy")["topics"]["total"] == 2)
        records = get(cluster, "records", topic="single")
        assert len(records["records"]) == 2
        assert [gap["what"] for gap in records["gaps"]] == ["offline partitions"]
        group = get(cluster, "group", group="readers")
        lags = [row["lag"] for row in group["partitions"]["items"]]
        assert (group["lag"], lags.count(1), lags.count(None)) == (None, 2, 1)

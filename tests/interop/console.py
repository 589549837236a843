"""A cluster with something for the console to show, and a caller of its API."""

import base64
import json
import urllib.error
import urllib.parse
import urllib.request

from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from clients import WAIT, now_ms, producer, result, send
from cluster import eventually

ROOT = ("root", "root-password")
ALICE = ("alice", "alice-password")
ORDERS = 120
# A second before the first order. The others follow a second apart.
EPOCH_MS = now_ms() // 1000 * 1000 - 1_000_000


def address(cluster):
    node = cluster.nodes[0]
    return f"http://{node.host}:{node.http_port}"


def call(cluster, path, login=None, **parameters):
    """The status and the JSON of a reply from the console's API."""
    url = f"{address(cluster)}/console/api/{path}?{urllib.parse.urlencode(parameters)}"
    request = urllib.request.Request(url)
    if login:
        secret = base64.b64encode(":".join(login).encode()).decode()
        request.add_header("Authorization", f"Basic {secret}")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request, timeout=WAIT) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as refusal:
        return refusal.code, json.load(refusal)


def get(cluster, path, login=None, **parameters):
    status, reply = call(cluster, path, login, **parameters)
    assert status == 200, reply
    return reply


def commit(cluster, group, *offsets):
    """Each offset is a topic, a partition and the number to commit there."""
    admin = cluster.admin()
    commits = ConsumerGroupTopicPartitions(group, [TopicPartition(*it) for it in offsets])
    result(admin.alter_consumer_group_offsets([commits]))


def stock(cluster):
    """Numbered `orders`, dealt over three partitions, of which `billing` has 45 left to read."""
    cluster.create_topic("orders", 3, config={"retention.ms": "86400000"})
    orders = [
        {
            "key": f"order-{number}",
            "value": json.dumps({"number": number}),
            "partition": number % 3,
            "timestamp": EPOCH_MS + 1000 * (number + 1),
        }
        for number in range(ORDERS)
    ]
    send(producer(cluster), "orders", orders)
    commit(cluster, "billing", ("orders", 0, 40), ("orders", 1, 35), ("orders", 2, 0))


def admit_alice(cluster):
    """She may read `orders` and describe `listed` and `billing`. `secrets` is hidden from her."""
    for topic in ("listed", "secrets"):
        cluster.create_topic(topic)
        send(producer(cluster), topic, [b"hush"])
    commit(cluster, "billing", ("secrets", 0, 0))
    commit(cluster, "spies", ("orders", 0, 0))
    admin = cluster.admin()
    for kind, name, operation in [
        ("topic", "orders", "read"),
        ("topic", "listed", "describe"),
        ("group", "billing", "describe"),
    ]:
        acl = AclBinding(kind, name, "literal", "User:alice", "*", operation, "allow")
        result(admin.create_acls([acl]))
    info = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096)
    change = UserScramCredentialUpsertion(ALICE[0], info, ALICE[1].encode())
    result(admin.alter_user_scram_credentials([change]))
    eventually(lambda: call(cluster, "session", ALICE)[0] == 200, what="alice logging in")

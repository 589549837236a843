"""ringwake's own commands agree with kcat. With --kafka and RINGWAKE_BIN, they run against Kafka."""

import json
import os
import subprocess

import pytest

from clients import WAIT, kcat
from cluster import Cluster, eventually

pytestmark = pytest.mark.skipif("RINGWAKE_BIN" not in os.environ, reason="needs RINGWAKE_BIN")

LINES = [b"key-%d:\xff%d" % (number, number) for number in range(20)]


def attempt(broker, arguments, lines=()):
    command = [os.environ["RINGWAKE_BIN"], *arguments.split(), "-b", broker.bootstrap]
    stdin = b"".join(line + b"\n" for line in lines)
    return subprocess.run(command, input=stdin, capture_output=True, timeout=WAIT, check=False)


def ringwake(broker, arguments, lines=()):
    done = attempt(broker, arguments, lines)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def test_the_same_flags_write_and_print_the_same_records_as_kcat(broker, name):
    ours, theirs = f"{name}-ours", f"{name}-theirs"
    ringwake(broker, f"topic create {ours} {theirs} -p 3")
    flags = "-K : -H a=1 -H b=2 -z zstd"
    ringwake(broker, f"produce {ours} {flags}", LINES)
    kcat(broker, "-P", "-t", theirs, "-Xpartitioner=murmur2", *flags.split(), lines=LINES)

    flags = r"-o -3 -e -f %p|%o|%K|%k|%S|%s|%h\n"
    read_by_us = ringwake(broker, f"consume {theirs} {flags}").splitlines()
    read_by_kcat = kcat(broker, "-C", "-t", ours, *flags.split())
    assert len(read_by_us) == 9
    assert sorted(read_by_us) == sorted(read_by_kcat)


def test_kcat_resumes_where_a_group_was_left_moved_or_trimmed(broker, name):
    def described(noun):
        return json.loads(ringwake(broker, f"{noun} describe {name} --json"))

    ringwake(broker, f"topic create {name} -p 1")
    ringwake(broker, f"produce {name}", LINES)
    assert ringwake(broker, f"consume {name} -g {name} -n 5").splitlines() == LINES[:5]
    ringwake(broker, f"group seek {name} --by 2")
    assert described("group")["lag"] == 13
    assert kcat(broker, "-G", name, "-e", name) == LINES[7:]
    assert name.encode() in ringwake(broker, "group list")
    ringwake(broker, f"group delete {name}")

    ringwake(broker, f"topic trim {name} --before -2")
    assert kcat(broker, "-C", "-t", name, "-e") == LINES[-2:]
    ringwake(broker, f"topic alter {name} --set retention.ms=60000")
    ringwake(broker, f"topic add-partitions {name} -n 1")
    setting = {"name": "retention.ms", "value": "60000", "source": "topic"}
    eventually(lambda: setting in described("topic")["settings"])
    assert len(described("topic")["partitions"]) == 2
    ringwake(broker, f"topic delete {name}")


def test_an_offline_partition_does_not_hide_the_others(tmp_path, name):
    def described(noun):
        return json.loads(ringwake(cluster, f"{noun} describe {name} --json"))

    with Cluster(tmp_path, 3, {"offsets.topic.num.partitions": 1}) as cluster:
        ringwake(cluster, f"topic create {name} -p 3 -r 1")
        ringwake(cluster, f"produce {name} -p 0", LINES)
        ringwake(cluster, f"group seek {name} --to start -t {name}")
        cluster.node(cluster.partitions(name)[2].leader).stop()
        eventually(lambda: cluster.partitions(name)[2].leader < 0)

        assert [it["end_offset"] for it in described("topic")["partitions"]] == [20, 0, None]
        group = described("group")
        assert [it["lag"] for it in group["partitions"]] == [20, 0]
        assert group["offline_partitions"] == [f"{name}-2"]


def test_status_follows_a_move_from_a_file_and_the_loss_of_a_node(tmp_path, name):
    def status():
        return json.loads(ringwake(cluster, "cluster status --json"))

    def of_nodes(field):
        return [node[field] for node in status()["nodes"]]

    with Cluster(tmp_path, 3) as cluster:
        ringwake(cluster, f"topic create {name} -p 1 -r 1")
        ringwake(cluster, f"produce {name}", LINES)
        moves = tmp_path / "moves.json"
        move = {"topic": name, "partition": 0, "replicas": [2, 3]}
        moves.write_text(json.dumps({"version": 1, "partitions": [move]}))
        assert b"has finished" in ringwake(cluster, f"cluster reassign --file {moves}")
        eventually(lambda: of_nodes("replicas") == [0, 1, 1])
        eventually(lambda: b"is healthy\n3 of 3" in ringwake(cluster, "cluster status --check"))
        assert of_nodes("address") == [node.address for node in cluster.nodes]
        assert all(drives[0]["usable_bytes"] > 0 for drives in of_nodes("drives"))

        cluster.node(3).stop()
        eventually(lambda: of_nodes("state") == ["up", "up", "down"])
        eventually(lambda: of_nodes("lagging_replicas") == [0, 0, 1])
        eventually(lambda: status()["controller"] in (1, 2))
        checked = attempt(cluster, "cluster status --check")
        assert checked.returncode == 3
        assert b"2 of 3 nodes up; 1 partition: 0 offline, 1 under-replicated" in checked.stdout


def test_users_acls_and_quotas_are_shown_only_to_those_who_may_look(tmp_path, monkeypatch):
    monkeypatch.setenv("RINGWAKE_SASL_PASSWORD", "secret")
    monkeypatch.setenv("RINGWAKE_SASL_MECHANISM", "scram-sha-256")
    with Cluster(tmp_path, superuser=("root", "secret")) as cluster:
        ringwake(cluster, "user create ann --sasl-user root", [b"secret"])
        ringwake(cluster, "acl create -u ann -o read -t orders --sasl-user root")
        ringwake(cluster, "quota set -u ann --fetch 1MB --sasl-user root")
        eventually(lambda: b"ann" in ringwake(cluster, "quota list --sasl-user root"))
        for noun in ("user", "acl", "quota"):
            assert b"ann" in ringwake(cluster, f"{noun} list --sasl-user root")
            refused = attempt(cluster, f"{noun} list --sasl-user ann")
            assert b"CLUSTER_AUTHORIZATION_FAILED" in refused.stderr


def test_kafka_is_not_asked_for_what_it_cannot_do(broker, pytestconfig):
    if not pytestconfig.getoption("--kafka"):
        pytest.skip("needs --kafka")
    for command, lack in {
        "plan": "has no balancer",
        "plan --wait": "has no balancer",
        "maintenance on 1": "has no maintenance mode",
        "decommission 1": "cannot decommission",
        "reassign --throttle 1MiB": "has no limit",
        "reassign a --replication-factor 1": "does not pick nodes",
        "reassign a --unpin": "has no balancer",
    }.items():
        refused = attempt(broker, f"cluster {command}")
        assert refused.returncode == 1
        assert f"needs a Ringwake cluster: Apache Kafka {lack}" in refused.stderr.decode()

"""A real Prometheus scrapes a cluster, and evaluates the dashboard and the alerts of tuning/."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from confluent_kafka import TopicPartition

from clients import consumer, numbered, take, write
from cluster import HOST, Cluster, eventually, free_ports

REPOSITORY = Path(__file__).resolve().parents[2]
TUNING = REPOSITORY / "tuning"
RULES = (TUNING / "alerts.yml").read_text()
VARIABLES = {"$job": "ringwake", "$instance": ".+", "$__rate_interval": "1m"}
GROUP = 'billing "é"\n\\'


def get(port, path):
    with build_opener(ProxyHandler({})).open(f"http://{HOST}:{port}{path}", timeout=30) as reply:
        return reply.read().decode()


def promtool(*arguments, text=""):
    command = ["promtool", *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


class Prometheus:
    def __init__(self):
        [self.port] = free_ports(1)

    @contextmanager
    def scraping(self, cluster):
        # The alerts' patience is for the rule tests to check.
        (cluster.root / "alerts.yml").write_text(re.sub(r"for: \d+m", "for: 0s", RULES))
        targets = [f"{node.host}:{node.http_port}" for node in cluster.nodes]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
            "rule_files": ["alerts.yml"],
            "scrape_configs": [{"job_name": "ringwake", "static_configs": [{"targets": targets}]}],
        }
        (cluster.root / "prometheus.yml").write_text(json.dumps(config))
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=series"]
        command += [f"--web.listen-address={HOST}:{self.port}", "--log.level=warn"]
        with subprocess.Popen(command, cwd=cluster.root) as process:
            try:
                yield self
            finally:
                process.kill()

    def ask(self, path):
        return json.loads(get(self.port, f"/api/v1/{path}"))["data"]

    def query(self, expression):
        found = self.ask("query?" + urlencode({"query": expression}))["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def values(self, expression):
        return [value for _, value in self.query(expression)]

    def firing(self):
        alerts = self.ask("alerts")["alerts"]
        return {alert["labels"]["alertname"] for alert in alerts if alert["state"] == "firing"}


@pytest.fixture(autouse=True)
def only_ringwake(request):
    if request.config.getoption("--kafka"):
        pytest.skip("Kafka has other metrics")


def dashboard_expressions():
    panels = json.loads((TUNING / "grafana-dashboard.json").read_text())["panels"]
    for target in (target for panel in panels for target in panel.get("targets", [])):
        yield re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], target["expr"])


def test_each_alert_fires_when_its_rule_tests_say():
    promtool("test", "rules", TUNING / "alerts.test.yml")
    tested = re.findall(r"alertname: (\w+)", (TUNING / "alerts.test.yml").read_text())
    assert set(tested) == set(re.findall(r"alert: (\w+)", RULES))


def test_prometheus_follows_a_cluster_into_trouble(tmp_path):
    settings = {"offsets.topic.num.partitions": 1, "balancer.enable": "false"}
    with Cluster(tmp_path, 3, settings) as cluster, Prometheus().scraping(cluster) as prometheus:
        cluster.create_topic("orders", 3, replicas=3, config={"min.insync.replicas": "3"})
        cluster.create_topic("lone", 3)
        for partition in range(3):
            write(cluster, "orders", numbered(0, 10), partition)
        with consumer(cluster, GROUP) as client:
            client.assign([TopicPartition("orders", partition, 0) for partition in range(3)])
            take(client, 30)
            offsets = [TopicPartition("orders", partition, 4) for partition in range(3)]
            client.commit(offsets=offsets, asynchronous=False)
            # An error for the dashboard to show. The consumer then starts over.
            client.assign([TopicPartition("orders", 0, 99)])
            take(client, 10)

        check_figures(prometheus)
        # A rate needs requests that follow the first scrape.
        write(cluster, "orders", numbered(10, 11))
        pages = [get(node.http_port, "/metrics") for node in cluster.nodes]
        check_names(pages)
        for expression in dashboard_expressions():
            eventually(lambda it=expression: prometheus.query(it), what=expression)
        # How full and how quick this machine's disk is does not matter here.
        assert prometheus.firing() <= {"RingwakeDiskFilling", "RingwakeProduceSlow"}

        cluster.nodes[2].stop()
        troubles = ["NodeDown", "PartitionsOffline", "PartitionsUnderMinIsr"]
        expected = {f"Ringwake{name}" for name in [*troubles, "PartitionsUnderReplicated"]}
        eventually(lambda: prometheus.firing() >= expected, what="the alerts firing")
        [group] = prometheus.ask("rules")["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}


def check_figures(prometheus):
    for expression, expected in {
        "up": [1, 1, 1],
        "sum(ringwake_controller_active)": [1],
        "sum(ringwake_produced_records_total)": [30],
        'sum(ringwake_topic_fetched_records_total{topic="orders"})': [40],
        'ringwake_partition_high_watermark{topic="orders"}': [10, 10, 10],
        "ringwake_group_partition_lag": [6, 6, 6],
        "sum(ringwake_under_replicated_partitions)": [0],
    }.items():
        eventually(lambda a=expression, b=expected: prometheus.values(a) == b, what=expression)
    [(labels, lag)] = prometheus.query("ringwake_group_lag")
    assert (labels["group"], labels["topic"], lag) == (GROUP, "orders", 18)


def check_names(pages):
    """The pages are well formed, the manual lists what they have, and the rules use no other."""
    for page in pages:
        promtool("check", "metrics", text=page)
    served = set(re.findall(r"^# TYPE ringwake_(\w+)", pages[0], re.MULTILINE))
    manual = (REPOSITORY / "docs/metrics.md").read_text().split("## Series")[1].split("\n## ")[0]
    first_cells = re.findall(r"^\| (`.*?) \|", manual, re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == served
    assert {name.removesuffix("_bucket") for name in re.findall(r"ringwake_(\w+)", RULES)} <= served

"""kcat, confluent-kafka and kafka-python over TLS, mutual TLS and SASL_SSL."""

import subprocess
from dataclasses import dataclass

import kafka
import pytest
from confluent_kafka import KafkaError
from confluent_kafka.admin import (
    AclBinding,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from certificates import Authority, Identity
from clients import (
    WAIT,
    consumer,
    kcat,
    numbered,
    python_consumer,
    python_producer,
    refused,
    result,
    take,
    values,
    write,
)
from cluster import HOST, Cluster, Node, eventually, free_ports

CLIENTS = ["kcat", "confluent-kafka", "kafka-python"]
MECHANISMS = ["SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN"]
ROOT = ("root", "root-password")
ALICE = ("alice", "pässword of alice")
# Not for kafka-python, which does not escape a name as SCRAM requires.
ESCAPED = ("a=b,c", "password")


@dataclass
class Way:
    """One listener of a cluster, and what a client shows it. It can stand in for the cluster."""

    bootstrap: str
    ca: str
    identity: Identity | None = None
    mechanism: str | None = None
    login: tuple[str, str] = (None, None)

    def settings(self):
        """Each as its librdkafka name, its kafka-python name and its value."""
        protocol = "SASL_SSL" if self.mechanism else "SSL"
        yield "security.protocol", "security_protocol", protocol
        yield "ssl.ca.location", "ssl_cafile", self.ca
        if self.identity:
            yield "ssl.certificate.location", "ssl_certfile", self.identity.certificate
            yield "ssl.key.location", "ssl_keyfile", self.identity.key
        if self.mechanism:
            yield "sasl.mechanism", "sasl_mechanism", self.mechanism
            yield "sasl.username", "sasl_plain_username", self.login[0]
            yield "sasl.password", "sasl_plain_password", self.login[1]

    def client_config(self, overrides=None):
        config = {"bootstrap.servers": self.bootstrap, "log_level": 0}
        return config | {name: value for name, _, value in self.settings()} | (overrides or {})

    def python_settings(self):
        return {name: value for _, name, value in self.settings()}

    def kcat_arguments(self):
        return [f"-X{name}={value}" for name, _, value in self.settings()]


class SecuredNode(Node):
    def command(self):
        return super().command() + self.cluster.flags_of(self)


class Encrypted(Cluster):
    """TLS and nothing else."""

    node_class = SecuredNode

    def __init__(self, root, **options):
        super().__init__(root, **options)
        self.authority = Authority(self.root / "authority")
        self.server = self.authority.server()

    def flags_of(self, _):
        return ["--tls-cert", self.server.certificate, "--tls-key", self.server.key]

    def way(self):
        return Way(self.bootstrap, self.authority.file)

    def client_config(self, overrides=None):
        return self.way().client_config(overrides)


class Locked(Encrypted):
    """Three nodes with TLS between them, a listener for certificates and one for passwords."""

    def __init__(self, root):
        super().__init__(root, size=3)
        taken = {port for n in self.nodes for port in (n.port, n.peer_port, n.http_port)}
        ports = [port for port in free_ports(12) if port not in taken]
        self.sasl_addresses = [f"{HOST}:{port}" for port in ports[:3]]
        self.operator = self.authority.client("operator")
        self.password_file = self.root / "password"
        self.password_file.write_text(ROOT[1])

    def flags_of(self, node):
        listener = f"logins=SASL_SSL://{self.sasl_addresses[node.id - 1]},client-cert=none"
        return [
            *super().flags_of(node),
            *["--tls-client-ca", self.authority.file, "--tls-peer-ca", self.authority.file],
            *["--listener", listener, "--superuser-password-file", str(self.password_file)],
            *["--superuser", ROOT[0], "--superuser", "CN=operator,O=Example"],
        ]

    def way(self):
        return self.by_certificate(self.operator)

    def by_certificate(self, identity):
        return Way(self.bootstrap, self.authority.file, identity)

    def by_password(self, login, mechanism="SCRAM-SHA-512"):
        return Way(",".join(self.sasl_addresses), self.authority.file, None, mechanism, login)

    def add_user(self, user, password):
        admin = self.admin()
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            info = ScramCredentialInfo(mechanism, 4096)
            change = UserScramCredentialUpsertion(user, info, password.encode())
            result(admin.alter_user_scram_credentials([change]))

    def allow(self, user, prefix):
        admin = self.admin()
        for kind, operation in [("topic", "write"), ("topic", "read"), ("group", "read")]:
            acl = AclBinding(kind, prefix, "prefixed", f"User:{user}", "*", operation, "allow")
            result(admin.create_acls([acl]))


@pytest.fixture(scope="module", autouse=True)
def only_ringwake(request):
    if request.config.getoption("--kafka"):
        pytest.skip("these start nodes with ringwake's own flags")


@pytest.fixture(scope="module")
def encrypted(tmp_path_factory):
    with Encrypted(tmp_path_factory.mktemp("encrypted")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """Alice and Bob may use the topics and groups that the fixture `name` names."""
    with Locked(tmp_path_factory.mktemp("locked")) as cluster:
        cluster.add_user(*ALICE)
        cluster.add_user(*ESCAPED)
        for user in (ALICE[0], "CN=bob,O=Example"):
            cluster.allow(user, "t-")
        # A node that answers for a later topic has all of the above.
        cluster.create_topic("set-up", 3, 3)
        yield cluster


def assert_round_trip(client, way, topic):
    """Writes records, one of them many TLS records long, and reads them back in a group."""
    records = [*numbered(0, 100), b"x" * 300_000]
    if client == "kcat":
        kcat(way, *way.kcat_arguments(), "-P", "-t", topic, lines=records)
        group = ["-G", topic, "-Xauto.offset.reset=earliest", "-c", str(len(records)), topic]
        found = kcat(way, *way.kcat_arguments(), *group)
    elif client == "confluent-kafka":
        write(way, topic, records, partition=-1, enable_idempotence=True)
        with consumer(way, topic) as member:
            member.subscribe([topic])
            found = values(take(member, len(records)))
    else:
        with python_producer(way, **way.python_settings()) as producer:
            for sent in [producer.send(topic, record) for record in records]:
                sent.get(WAIT)
        with python_consumer(way, topic, group_id=topic, **way.python_settings()) as member:
            found = [record.value for _, record in zip(records, member)]
    assert sorted(found) == sorted(records)


def complaint_of_kcat(way, *arguments):
    command = ["kcat", "-b", way.bootstrap, "-L", "-m", "1", *way.kcat_arguments(), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=WAIT, check=False)
    assert done.returncode != 0, done.stdout
    return done.stderr


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_writes_and_reads_over_tls(encrypted, name, client):
    assert_round_trip(client, encrypted.way(), encrypted.create_topic(name, 2))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_is_known_by_its_certificate(locked, name, client):
    bob = locked.by_certificate(locked.authority.client("bob"))
    assert_round_trip(client, bob, locked.create_topic(name, 3, 3))


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_logs_in_over_tls(locked, name, client, mechanism):
    alice = locked.by_password(ALICE, mechanism)
    assert_round_trip(client, alice, locked.create_topic(name, 3, 3))


def test_a_name_may_hold_what_scram_has_to_escape(locked):
    way = locked.by_password(ESCAPED)
    assert b" 3 brokers:" in kcat(way, *way.kcat_arguments(), "-L")


def test_neither_a_certificate_nor_a_password_gives_more_than_its_acls(locked, name):
    topic = locked.create_topic("private-" + name, 1, 3)
    for way in (locked.by_certificate(locked.authority.client("bob")), locked.by_password(ALICE)):
        with refused(KafkaError.TOPIC_AUTHORIZATION_FAILED):
            write(way, topic, [b"intruder"])
        with (
            python_producer(way, **way.python_settings()) as producer,
            pytest.raises(kafka.errors.TopicAuthorizationFailedError),
        ):
            producer.send(topic, b"intruder").get(WAIT)
    assert write(locked.by_password(ROOT), topic, [b"first"])[0].offset() == 0


def test_a_client_that_is_turned_away_is_told_why(locked, tmp_path):
    strangers = Authority(tmp_path / "strangers")
    assert "certificate verify failed" in complaint_of_kcat(Way(locked.bootstrap, strangers.file))
    assert "certificate required" in complaint_of_kcat(locked.by_certificate(None))
    for login in [(ALICE[0], "wrong"), ("nobody", ALICE[1])]:
        assert "uthentication" in complaint_of_kcat(locked.by_password(login))


def test_the_node_logs_plain_text_on_a_tls_port(encrypted):
    complaint_of_kcat(encrypted.way(), "-Xsecurity.protocol=PLAINTEXT")
    eventually(lambda: "plain text" in encrypted.node(1).log.read_text(), what="the log line")

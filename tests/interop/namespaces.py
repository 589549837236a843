"""A cluster on a network of its own, where a firewall can cut it.

Each node has a network namespace, and a further one holds the bridge and the clients. They have no
names: only descriptors and processes keep them, so they vanish with this process however it ends,
and the host's own network is never touched.
"""

import ctypes
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

from cluster import Cluster, Node

CLONE_NEWNET = 0x40000000
OWN_NAMESPACE = "/proc/thread-self/ns/net"
SUBNET = "192.0.2"  # Reserved for documentation.
CLIENT_HOST = f"{SUBNET}.254"


def system_call(name, *arguments):
    """`os` has setns and unshare only from Python 3.12."""
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


@contextmanager
def returning():
    """Brings this thread back to the namespace that it is in now."""
    with open(OWN_NAMESPACE, "rb") as home:
        try:
            yield
        finally:
            if not os.path.samestat(os.fstat(home.fileno()), os.stat(OWN_NAMESPACE)):
                system_call("setns", home.fileno(), CLONE_NEWNET)


def obstacle():
    """Why namespaces cannot be made here, or None."""
    if os.geteuid() != 0:
        return "network namespaces need root"
    if not (shutil.which("ip") and shutil.which("nft")):
        return "it needs iproute2 and nftables"
    try:
        Namespace().close()
    except PermissionError:
        return "network namespaces need CAP_SYS_ADMIN, which this root lacks"
    return None


class Namespace:
    def __init__(self):
        with returning():
            system_call("unshare", CLONE_NEWNET)
            self.descriptor = os.open(OWN_NAMESPACE, os.O_RDONLY)
        self.path = f"/proc/{os.getpid()}/fd/{self.descriptor}"

    def close(self):
        os.close(self.descriptor)

    @contextmanager
    def entered(self):
        """Moves this thread there, and so every socket, thread and process that it starts."""
        with returning():
            system_call("setns", self.descriptor, CLONE_NEWNET)
            yield

    def ip(self, *commands):
        self.run(["ip", "-batch", "-"], commands)

    def nft(self, *commands):
        self.run(["nft", "--file", "-"], commands)

    def run(self, program, lines):
        with self.entered():
            subprocess.run(program, input="\n".join(lines) + "\n", text=True, check=True)


class RemoteNode(Node):
    def __init__(self, cluster, node_id, ports):
        super().__init__(cluster, node_id, ports)
        self.host = f"{SUBNET}.{node_id}"
        self.namespace = None

    def command(self):
        return [*super().command(), "--cluster-secret-file", str(self.cluster.secret_file)]

    def spawn(self):
        with self.namespace.entered():
            super().spawn()

    def ignore(self, *hosts):
        """Silently drops every packet that comes from `hosts`."""
        self.namespace.nft(f"add rule ip cuts input ip saddr {{ {', '.join(hosts)} }} drop")


class RemoteCluster(Cluster):
    """Inside `with`, the calling thread is a client on the cluster's network."""

    node_class = RemoteNode

    def __enter__(self):
        self.secret_file = self.root / "cluster.secret"
        self.secret_file.touch(0o600)
        self.secret_file.write_text(secrets.token_urlsafe() + "\n")
        with ExitStack() as stack:
            hub = Namespace()
            stack.callback(hub.close)
            hub.ip("link add name hub up type bridge", f"address add {CLIENT_HOST}/24 dev hub")
            for node in self.nodes:
                node.namespace = Namespace()
                stack.callback(node.namespace.close)
                plug_in(node, hub)
            stack.enter_context(hub.entered())
            super().__enter__()
            self.network = stack.pop_all()
        return self

    def __exit__(self, *_):
        with self.network:
            self.kill()

    def others(self, node):
        return [other for other in self.nodes if other is not node]

    def isolate(self, node):
        """Cuts a node off from its peers, both ways. Clients still reach it."""
        for other in self.others(node):
            node.ignore(other.host)
            other.ignore(node.host)

    def mend(self):
        for node in self.nodes:
            node.namespace.nft("flush chain ip cuts input")


def plug_in(node, hub):
    port = f"node{node.id}"
    hub.ip(
        f"link add name {port} type veth peer name eth0 netns {node.namespace.path}",
        f"link set dev {port} master hub up",
    )
    node.namespace.ip(
        "link set dev lo up", f"address add {node.host}/24 dev eth0", "link set dev eth0 up"
    )
    node.namespace.nft(
        "add table ip cuts", "add chain ip cuts input { type filter hook input priority 0; }"
    )

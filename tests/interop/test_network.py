"""Three nodes whose network is cut under load. Packets vanish; no connection is closed."""

import pytest

import namespaces
import wire
from cluster import eventually
from ledger import Ledger
from namespaces import CLIENT_HOST, RemoteCluster
from wire import Connection, batch, heal, layout, leader

PARTITIONS = 6


@pytest.fixture
def trio(tmp_path, request):
    if request.config.getoption("--kafka"):
        pytest.skip("only ringwake is started in namespaces")
    if reason := namespaces.obstacle():
        pytest.skip(reason)
    with RemoteCluster(tmp_path, 3) as cluster:
        yield cluster


def controller(cluster, without=None):
    """The controller, once every node but `without` names the same one."""
    nodes = cluster.others(without)

    def agreed():
        named = set()
        for node in nodes:
            with Connection(node, 5) as connection:
                named.add(connection.controller())
        return next((node for node in nodes if named == {node.id}), None)

    return eventually(agreed, 60, "the nodes agreeing on a controller")


def wait_until_replaced(cluster, topic, node):
    def leads_nothing():
        views = [layout(other, topic).values() for other in cluster.others(node)]
        return all(p.leader not in (node.id, -1) for view in views for p in view)

    eventually(leads_nothing, 60, f"others leading in place of node {node.id}")


def test_cutting_off_the_leader_then_the_controller_then_one_direction_loses_nothing(
    trio, name, capsys
):
    trio.create_topic(name, PARTITIONS, 3)
    probe = trio.create_topic(name + "-probe", 3, 3)
    heal(trio)

    def mend():
        ledger.advance()
        trio.mend()
        heal(trio)
        ledger.advance()

    with Ledger(trio, name, PARTITIONS) as ledger:
        ledger.advance()

        # A leader that clients still reach must not acknowledge what it cannot replicate.
        cut_off = trio.others(controller(trio))[0]
        led = next(index for index, p in layout(cut_off, probe).items() if p.leader == cut_off.id)
        with Connection(cut_off, 60) as stale:
            assert stale.produce(probe, batch(b"before"), led) == (0, 0)
            trio.isolate(cut_off)
            stale.send(wire.frame(wire.PRODUCE, 7, wire.produce_body(probe, {led: batch(b"cut")})))
            wait_until_replaced(trio, name, cut_off)
            with Connection(leader(trio, probe, led, without=cut_off)) as fresh:
                assert fresh.produce(probe, batch(b"after"), led) == (0, 1)
            mend()
            assert stale.produced()[led][0] != 0

        # The controller, from clients too.
        cut_off = controller(trio)
        trio.isolate(cut_off)
        cut_off.ignore(CLIENT_HOST)
        controller(trio, without=cut_off)
        wait_until_replaced(trio, name, cut_off)
        mend()

        # The controller's packets leave, and none of its peers' arrive.
        deaf = controller(trio)
        deaf.ignore(*(other.host for other in trio.others(deaf)))
        wait_until_replaced(trio, name, deaf)
        mend()

        # One way between two nodes, of which the controller still hears both.
        deaf, unheard = trio.others(controller(trio))
        deaf.ignore(unheard.host)
        mend()

    with capsys.disabled():
        print(f"\nlongest pause while the network was cut: {ledger.longest_pause():.2f} s")
    assert ledger.failures == []
    assert ledger.audit() == {}
    with Connection(leader(trio, probe, led)) as connection:
        assert connection.values(probe, led) == [b"before", b"after"]

"""How agents find the aggregator on a cluster's networks. Each node is a network namespace with no way out."""
import ctypes
import os
import re
import struct
import subprocess

import pytest

from harness import PATIENCE_S, wait_for
from hosts import Namespace, can_make_hosts
from senders import Dispatches
from web_server import Web

needs_namespaces = pytest.mark.skipif(not can_make_hosts(), reason="needs root, to make network namespaces")


class Cluster:
    """The aggregator's node and an agent's."""

    def __init__(self, perfweir):
        self.perfweir = perfweir
        self.head, self.other = Namespace(perfweir), Namespace(perfweir)

    def cable(self, name, head_address, other_address):
        self.head.run(f"ip link add {name} type veth peer name {name} netns {self.other.pid}")
        for node, address in (self.head, head_address), (self.other, other_address):
            node.run(f"ip address add {address} dev {name} {'nodad' * (':' in address)}; ip link set {name} up")
        for node in self.head, self.other:
            wait_for(lambda: "state UP" in node.run(f"ip link show {name}"), name)

    def cable_fabric_and_management(self, fabric_addresses):
        self.cable("ib0", "198.51.100.1/24", "198.51.100.200/24")
        self.head.run(f"for host in $(seq 2 {fabric_addresses}); do ip address add 198.51.100.$host/24 dev ib0; done")
        self.cable("eth0", "192.0.2.1/24", "192.0.2.2/24")

    def serve(self, listen="*:0"):
        """The hosts that it publishes."""
        self.perfweir.serve("--listen", listen, preexec_fn=self.head.enter)
        return re.findall(r"^address tcp://(.*):\d+$", (self.perfweir.dir / "endpoint").read_text(), re.MULTILINE)

    def check_delivery(self, *agent_options):
        dispatches = Dispatches(1)
        self.perfweir.run("agent", *agent_options, dispatches.append(self.perfweir.home / "a.csv", 10),
                          preexec_fn=self.other.enter)
        snapshot = self.perfweir.snapshot(preexec_fn=self.head.enter)
        assert snapshot["warning"] is None
        dispatches.check(snapshot)


@pytest.fixture
def cluster(perfweir):
    return Cluster(perfweir)


@needs_namespaces
def test_the_fabric_is_published_first_and_link_local_addresses_never(cluster):
    cluster.cable("docker0", "172.17.0.1/16", "172.17.0.2/16")
    cluster.cable("eth0", "192.0.2.1/24", "192.0.2.2/24")
    cluster.cable("usb0", "169.254.3.1/24", "169.254.3.2/24")
    cluster.cable("hsn0", "2001:db8::1/64", "2001:db8::2/64")
    cluster.cable("ib0", "198.51.100.1/24", "198.51.100.2/24")
    assert cluster.serve() == ["198.51.100.1", "[2001:db8::1]", "192.0.2.1", "172.17.0.1", "127.0.0.1"]
    cluster.check_delivery()


@needs_namespaces
def test_many_fabric_addresses_leave_room_for_the_management_network(cluster):
    cluster.cable_fabric_and_management(fabric_addresses=32)
    cluster.other.run("ip address flush dev ib0")
    assert cluster.serve()[-2:] == ["192.0.2.1", "127.0.0.1"]
    cluster.check_delivery()


@needs_namespaces
@pytest.mark.parametrize("setup, head, other, published", [
    ("true", "2001:db8::1/64", "2001:db8::2/64", ["[2001:db8::1]", "127.0.0.1"]),
    ("ip -4 address flush dev lo", "2001:db8::1/64", "2001:db8::2/64", ["[2001:db8::1]", "[::1]"]),
    ("echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6", "192.0.2.1/24", "192.0.2.2/24", ["192.0.2.1", "127.0.0.1"]),
    ("echo 1 >/proc/sys/net/ipv6/bindv6only", "192.0.2.1/24", "192.0.2.2/24", ["192.0.2.1", "127.0.0.1"]),
], ids=["ipv6", "ipv6-even-on-loopback", "ipv6-disabled", "bindv6only"])
def test_a_star_serves_either_family(perfweir, cluster, setup, head, other, published):
    cluster.head.run(setup)
    cluster.cable("eth0", head, other)
    assert cluster.serve() == published
    cluster.check_delivery()

    web = Web(perfweir, "--listen", "*:0", preexec_fn=cluster.head.enter)
    url = f"http://{published[0]}:{web.address.rsplit(':')[-1]}/metrics?token={web.token}"
    script = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"
    assert "perfweir_aggregator_up 1" in subprocess.check_output(
        ["python3", "-c", script, url], preexec_fn=cluster.other.enter, timeout=PATIENCE_S, **perfweir.options({}, {}))


@needs_namespaces
def test_the_default_of_loopback_is_the_same_on_a_node_with_ipv6_alone(perfweir, cluster):
    cluster.cable("eth0", "2001:db8::1/64", "2001:db8::2/64")
    assert cluster.serve("127.0.0.1:0") == ["127.0.0.1"]
    assert Web(perfweir, preexec_fn=cluster.head.enter).url.startswith("http://127.0.0.1:")


@needs_namespaces
def test_silent_addresses_are_not_waited_for_in_turn(cluster):
    """One after another they would take 21 s, and the agent would give up."""
    cluster.cable_fabric_and_management(fabric_addresses=6)
    cluster.head.run("nft 'table ip faults { chain in { type filter hook input priority 0; iifname ib0 drop; }; }'")
    assert cluster.serve().index("192.0.2.1") == 6
    cluster.check_delivery("--patience", "15s")


def test_the_directory_is_opened_before_each_look_for_the_endpoint(perfweir):
    """That makes NFS forget a missing file. inotify shows it on any file system."""
    in_open, in_isdir, event = 0x20, 0x40000000, struct.Struct("iIII")
    shared = perfweir.home / "shared"
    shared.mkdir()
    libc = ctypes.CDLL(None)
    with os.fdopen(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(shared), in_open) >= 0
        perfweir.start("agent", "--endpoint", shared / "endpoint", Dispatches(1).append(perfweir.home / "a.csv", 1))
        for _ in range(3):
            assert event.unpack(wait_for(lambda: events.read(event.size), "a look"))[1] == in_open | in_isdir

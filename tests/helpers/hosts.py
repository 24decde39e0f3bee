"""Two network namespaces, joined by a wire that delays, loses and cuts. They end with the test."""
import ctypes
import os
import subprocess

from harness import wait_for

CLONE_NEWNET = 0x40000000


def can_make_hosts():
    return os.path.exists("/dev/net/tun") and subprocess.run(["unshare", "--net", "true"]).returncode == 0


class Namespace:
    """A network of its own, with only loopback to begin with."""

    def __init__(self, perfweir):
        self.perfweir = perfweir
        holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
        perfweir.children.append(holder)
        self.pid = holder.pid
        self.namespace = f"/proc/{holder.pid}/ns/net"
        wait_for(lambda: os.readlink(self.namespace) != os.readlink("/proc/self/ns/net"))
        self.run("ip link set lo up")

    def enter(self):
        """As a `preexec_fn`, runs the child on this host."""
        assert ctypes.CDLL(None).setns(os.open(self.namespace, os.O_RDONLY), CLONE_NEWNET) == 0

    def run(self, script):
        return subprocess.check_output(["sh", "-ec", script], preexec_fn=self.enter, env=self.perfweir.env, text=True)


class Host(Namespace):
    def __init__(self, perfweir, address):
        super().__init__(perfweir)
        self.address = address
        self.run(f"ip tuntap add wire mode tap; ip address add {address}/24 dev wire; ip link set wire up")

    def start(self, *command):
        self.perfweir.children.append(subprocess.Popen(
            command, preexec_fn=self.enter, env=self.perfweir.env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL))

    def filter(self, rule):
        """What to do with packets that arrive, in the words of nftables."""
        self.run(f"nft 'flush ruleset; table ip faults {{ chain in {{ type filter hook input priority 0; "
                 f"iifname wire {rule}; }}; }}'")


def join_hosts(perfweir, delay_ms):
    near, far = Host(perfweir, "192.0.2.1"), Host(perfweir, "192.0.2.2")
    hub = perfweir.home / "hub"
    near.start("vde_switch", "--hub", "--tap", "wire", "--sock", hub)
    wait_for((hub / "ctl").exists)
    far.start("wirefilter", "-v", f"{hub}:tap://wire", "-d", f"{delay_ms}+{delay_ms // 2}")
    wait_for(lambda: "UP" in subprocess.check_output(["ip", "-brief", "link", "show", "wire"], text=True,
                                                     preexec_fn=near.enter, env=perfweir.env).split()[1])
    return near, far

"""In a virtual AArch64 machine: a state directory on NFS, and starting threads on 64 CPUs.

The guest's clock counts instructions, so its times do not depend on this machine, and only their ratios mean anything.
"""
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from bench.measure import BUILD
from cross_build import listed_packages, unpacked
from virtual_machine import MACHINE, Guest

CPU_COUNT = 64
THREAD_COUNT, ROUNDS = 200, 5
COUNTERS_COST_MAX = 1.3
MONITORS = {"alone": "", "no-counters": "perfweir run --events none --", "default": "perfweir run --"}

# The server and the client are both the guest's kernel. The state directory is mounted twice with separate caches, so
# that each mount knows as little of the other's files as two nodes would.
NFS_SETUP = """
mkdir -p /export /near /far /var/lib/nfs/v4recovery /run
mount -t tmpfs -o mode=1777 tmpfs /export
mount -t nfsd nfsd /proc/fs/nfsd
touch /var/lib/nfs/etab /var/lib/nfs/rmtab
exportfs -i -o rw,fsid=0,no_subtree_check 127.0.0.1:/export
rpc.mountd -N 3
rpc.nfsd -N 3 -H 127.0.0.1 --grace-time 10 --lease-time 10 2
for place in /near /far; do
    mount -t nfs4 -o vers=4.2,addr=127.0.0.1,clientaddr=127.0.0.1,nosharecache 127.0.0.1:/ $place
done
touch /near/ready # waits until the server's grace period is over
"""
NFS_SCRIPT = """
now() { cut -d ' ' -f 1 /proc/uptime; }
timed_run() {
    began=$(now)
    perfweir run --dir $2 -- actor work=1
    echo $began $(now) >$1.time
    perfweir report --dir $3 --format json --top all >$1.json
}
grep -c ' nfs4 ' /proc/mounts >mounts
timed_run local $HOME/state $HOME/state
timed_run nfs /near/state /far/state

# The agent looks for the endpoint before the other mount has made it.
mkdir /near/late
printf 'Index,KernelName,gpu-id,BeginNs,EndNs\\n0,kernel,0,1000,2000\\n' >$HOME/dispatches.csv
perfweir agent --dir /far/late --patience 5m $HOME/dispatches.csv &
agent=$!
sleep 5
perfweir serve --dir /near/late --quiet --until-done 1 &
until [ -e /export/late/endpoint ]; do sleep 0.1; done
began=$(now)
wait $agent
echo $began $(now) >late.time
wait
perfweir report --dir /far/late --format json >late.json
"""


def start_threads(guest: Guest) -> dict[str, bool]:
    guest.compile("thread_start")
    script = "".join(f"{monitor} thread_start {THREAD_COUNT} >>{name} 2>/dev/null\n"
                     for name, monitor in MONITORS.items())
    files = guest.run(script * ROUNDS + "nproc >cpus\nperfweir report --format json >report", CPU_COUNT)
    times_us = {name: median(map(float, files[name].split())) for name in MONITORS}
    print(f"starting a thread on {files['cpus'].strip()} CPUs, median of {ROUNDS} runs:")
    for name, time_us in times_us.items():
        print(f"  {MONITORS[name] or name:32}{time_us:8.0f} µs{time_us / times_us['alone']:6.2f}×")
    counters = json.loads(files["report"])["jobs"][0]["summary"]["counters"]
    return {"counting by default": {"cycles", "instructions"} <= set(counters),
            f"counters within {COUNTERS_COST_MAX}× of none":
                times_us["default"] <= COUNTERS_COST_MAX * times_us["no-counters"]}


def use_nfs(guest: Guest) -> dict[str, bool]:
    tools = unpacked(MACHINE, listed_packages("guest-nfs"))
    for name in "exportfs", "rpc.mountd", "rpc.nfsd":
        guest.install(tools / "usr/sbin" / name, tools)
    guest.write("etc/netconfig", (tools / "etc/netconfig").read_bytes())
    guest.write("etc/services", "nfs 2049/tcp\n")
    guest.compile("actor")
    guest.load_module("nfsd")
    guest.load_module("nfsv4")
    guest.setup += NFS_SETUP
    files = guest.run(NFS_SCRIPT)

    def seconds(name: str) -> float:
        began, ended = map(float, files[f"{name}.time"].split())
        return ended - began

    report, late = json.loads(files["nfs.json"]), json.loads(files["late.json"])
    counted_s = report["jobs"][0]["summary"]["cpu_ns"] / 1e9
    print(f"a run of 1 s of CPU time: {seconds('local'):.1f} s with a local state directory, {seconds('nfs'):.1f} s on "
          f"NFS, where another mount reports {counted_s:.2f} s")
    print(f"an agent that had missed the endpoint on NFS delivered {seconds('late'):.1f} s after it was written")
    return {"two NFS mounts": files["mounts"] == "2\n",
            "a whole report on NFS": abs(counted_s - 1) < 0.15 and not report["ledger"]["causes"],
            "the late agent's dispatch": late["jobs"][0]["summary"]["dispatches"] == 1,
            "finding a late endpoint within 10 s": seconds("late") < 10}


def main() -> None:
    targets: dict[str, bool] = {}
    for part in use_nfs, start_threads:
        with tempfile.TemporaryDirectory(dir=BUILD) as directory:
            targets |= part(Guest(Path(directory)))
    if missed := [target for target, is_met in targets.items() if not is_met]:
        sys.exit(f"missed: {'; '.join(missed)}")

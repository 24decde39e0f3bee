"""A made-up MPI, OpenMP and GPU job, sent as its agents would send it. Its past can be sent at once."""
import time
from array import array

from wire import Connection

SECOND = 10**9
SITES = [
    {"name": "void ocean::advect<ocean::Grid<double, 3>, ocean::Upwind>(ocean::Grid<double, 3>&, double)",
     "module": "ocean", "source": "advect.cpp:31-118"},
    {"name": "solve_pressure", "module": "ocean", "source": "pressure.c:40-97"},
    {"name": "pack_halo", "module": "ocean", "source": "halo.c:12-44"},
    {"name": "__memcpy_avx_unaligned", "module": "libc.so.6", "category": "memory"},
    {"name": "gomp_barrier_wait", "module": "libgomp.so.1", "category": "openmp"},
    {"name": "MPI_Allreduce", "module": "libmpi.so.40", "category": "mpi"},
    {"name": "loop", "kind": "loop", "parent": 1, "module": "ocean", "source": "pressure.c:52-90"},
    {"name": "loop", "kind": "loop", "parent": 6, "module": "ocean", "source": "pressure.c:61-66", "key": 61,
     "inlined_from": "relax"},
]
KERNELS = [{"name": "void mix_tracers<float, 4>(float*, float const*)"}, {"name": "bin_particles"},
           {"name": "ncclDevKernel_AllReduce", "category": "gpu"}]
COUNTERS = [{"name": "TCC_HIT"}, {"name": "TCC_MISS"}, {"name": "TCC_ATOMIC"}]
CHANNELS, HOT_CHANNEL = 128, 37
NODES_PER_STREAM = 150


def column(values):
    return array("Q", map(int, values)).tobytes()


def numbered(names):
    return [{"id": number} | name for number, name in enumerate(names)]


def table(kind, keys, rows):
    return {"kind": kind, "rows": len(rows)} | {key: column(values) for key, values in zip(keys, zip(*rows))}


class Job:
    """Each node has two ranks of `threads` threads. The last thread of rank `slow_rank` is the straggler."""

    def __init__(self, endpoint, name="ocean", nodes=range(2), threads=4, gpus=0, slow_rank=1):
        self.connection = Connection(endpoint, clock=time.time_ns)
        self.name, self.threads, self.gpus, self.slow_rank = name, threads, gpus, slow_rank
        self.streams = [(self.connection.open(), nodes[first:first + NODES_PER_STREAM])
                        for first in range(0, len(nodes), NODES_PER_STREAM)]

    def names(self, node):
        threads = [{"pid": 100 * (rank + 1), "tid": 100 * (rank + 1) + place, "name": "ocean", "rank": rank}
                   for rank in (2 * node, 2 * node + 1) for place in range(self.threads)]
        return {"sites": numbered(SITES), "threads": numbered(threads), "kernels": numbered(KERNELS),
                "counters": numbered(COUNTERS), "devices": numbered({"name": str(gpu)} for gpu in range(self.gpus)),
                "cpus": [{"cpu": cpu, "core": cpu, "package": cpu // self.threads} for cpu in range(len(threads))]}

    def thread_table(self, node, length_ns, delay):
        rows = []
        for thread in range(2 * self.threads):
            is_slow = divmod(thread, self.threads) == (self.slow_rank - 2 * node, self.threads - 1)
            work = [0.42 + 0.01 * (thread % 3), 0.3 + delay * is_slow, 0.05, 0.03]
            waiting = 0.82 + delay - sum(work)
            shares = work + [0.7 * waiting + 0.01, 0.3 * waiting, 0.2 * work[1], 0.7 * work[1]]
            rows += [(thread, site, thread, length_ns * share / (0.83 + delay)) for site, share in enumerate(shares)]
        return table("threads", ("thread", "site", "cpu", "weight"), rows)

    def dispatch_table(self, node, length_ns):
        rows = [(gpu, kernel, length_ns * share, 200 * length_ns / SECOND)
                for gpu in range(self.gpus) for kernel, share in enumerate((0.55, 0.25, 0.05))]
        counts = [
            lambda kernel, channel: (9000 + 37 * channel % 400) * (kernel < 2),
            lambda kernel, channel: (1000 + 11 * channel % 90) * (kernel < 2),
            lambda kernel, channel: (30000 if channel == HOT_CHANNEL else 100) * (kernel == 1),
        ]
        return table("dispatches", ("device", "kernel", "duration", "calls"), rows) | {"channel_counters": [
            {"counter": counter, "count": CHANNELS,
             "values": column(row[3] * count(row[1], channel) for row in rows for channel in range(CHANNELS))}
            for counter, count in enumerate(counts)]}

    def part(self, node, length_ns, delay):
        tables = [self.thread_table(node, length_ns, delay)]
        tables += [self.dispatch_table(node, length_ns)] if self.gpus else []
        return {"job": self.name, "node": f"node{node:02}", "tables": tables}

    def send(self, from_ns, to_ns, delay=0.0, **more):
        """The straggler spends `delay` of a step more in solve_pressure, while the others wait."""
        for stream, nodes in self.streams:
            parts = [self.part(node, to_ns - from_ns, delay) | ({} if stream.applied else self.names(node))
                     for node in nodes]
            stream.batch(parts, **{"from": from_ns, "to": to_ns} | more)
        self.sent_until = to_ns
        return self

    def past(self, *stretches, step_s=1, ago_s=0):
        """Stretches of (seconds, delay). If they end now, they cover a little less: what the handshake took."""
        at = self.began = time.time_ns() - (sum(seconds for seconds, _ in stretches) + ago_s) * SECOND
        for seconds, delay in stretches:
            for _ in range(seconds // step_s):
                self.send(at, at := at + step_s * SECOND, delay)
        return self

    def go_on(self, delay=0.0):
        """The time since the last batch."""
        return self.send(self.sent_until, time.time_ns(), delay)

    def end(self):
        for stream, _ in self.streams:
            stream.end()
        self.connection.close()


def send_many_nodes(endpoint, count, job="wide", straggler=None):
    """Each has two threads in one function."""
    def part(node):
        rows = [(thread, 0, SECOND * (3 if node == straggler else 1)) for thread in range(2)]
        return {"job": job, "node": f"node{node:02}", "sites": numbered(SITES[1:2]),
                "threads": numbered({"tid": tid, "role": "worker"} for tid in (1, 2)),
                "tables": [table("threads", ("thread", "site", "weight"), rows)]}

    with Connection(endpoint) as connection:
        stream = connection.open()
        for first in range(0, count, 500):
            stream.batch([part(node) for node in range(first, min(first + 500, count))])
        stream.end()


HOSTILE_NAMES = [b"\033[2J\033]0;x\a", b"=1+x", b" @SUM(x)", b"-x\nforged\r", b'x "y", z\\', b"x\xff\xc3",
                 "x\u009b31m\u202e".encode(), b"<script>x</script>", b"x%s%n"]


def send_hostile_names(endpoint, texts=HOSTILE_NAMES):
    """Each name is that of a function, its module and source, a thread, a kernel, a GPU and a counter."""
    names, count = [{"name": name} for name in texts], len(texts)
    rows = [(place, place, place, SECOND >> place) for place in range(count)]
    channels = [{"counter": place, "count": 2, "values": column([1, 10**6] * count)} for place in range(count)]
    with Connection(endpoint) as connection:
        stream = connection.open()
        stream.batch([{
            "job": texts[0], "node": texts[0],
            "sites": numbered({"name": name, "module": name, "source": name} for name in texts),
            "threads": numbered(name | {"tid": tid, "role": "worker"} for tid, name in enumerate(names, 1)),
            "kernels": numbered(names), "devices": numbered(names), "counters": numbered(names),
            "tables": [table("threads", ("thread", "site", "cpu", "weight"), rows),
                       table("dispatches", ("device", "kernel", "calls", "duration"), rows)
                       | {"channel_counters": channels}],
        }], losses=[{"kind": "lost", "cause": texts[0], "count": 1}])
        stream.end()

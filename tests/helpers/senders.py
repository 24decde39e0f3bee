"""Sources whose totals are known, for the tests of delivery."""
import random
import resource
import socket
import subprocess
from collections import Counter
from pathlib import Path

from harness import BUILD, PATIENCE_S, wait_for
from wire import Connection, read_endpoint


def connect(perfweir, **options):
    return Connection(perfweir.dir / "endpoint", **options)


def connect_plainly(perfweir):
    """A TCP connection that speaks no ZeroMQ."""
    host, port = read_endpoint(perfweir.dir / "endpoint")["address"].removeprefix("tcp://").split(":")
    return socket.create_connection((host, int(port)))


def one_dispatch(duration_ns=1000, job="job"):
    """The parts of a batch that defines its own names."""
    table = {"kind": "dispatches", "rows": 1, "device": b"\0", "kernel": b"\0",
             "duration": duration_ns.to_bytes(8, "little")}
    return [{"job": job, "node": "node", "kernels": [{"id": 0, "name": "kernel"}], "devices": [{"id": 0, "name": "0"}],
             "tables": [table]}]


def many_names(turn):
    """As `one_dispatch`, with 500 long names more in each turn, from 0."""
    parts = one_dispatch()
    parts[0]["kernels"] = [{"id": id, "name": f"{id:0300}"} for id in range(turn * 500, (turn + 1) * 500)]
    return parts


def counted(perfweir):
    """The ledger's records, asked of the running aggregator."""
    with connect(perfweir) as viewer:
        return viewer.query(top=1)["ledger"]["records"]


def says(process, words):
    wait_for(lambda: words in process.log.read_text(), f"'{words}' in {process.log}")


def stop(server):
    server.terminate()
    assert server.wait(PATIENCE_S) == 0, server.log.read_text()


def kill(process):
    process.kill()
    process.wait()


def limit_files(server, size):
    """Writes then fail as on a full disk. The log has to fit."""
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def cpu_seconds(process):
    tasks = Path(f"/proc/{process.pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


class Dispatches:
    """Seeded rows of a rocprof file. Their kernels are so many that a few hundred rows fill a batch."""

    HEADER = "Index,KernelName,gpu-id,BeginNs,EndNs\n"

    def __init__(self, seed, kernel_count=2000, name_length=0, spacing_ns=10**6):
        self.random = random.Random(seed)
        self.kernel_count, self.name_length, self.spacing_ns = kernel_count, name_length, spacing_ns
        self.calls, self.time_ns = Counter(), Counter()
        self.index = 0

    def rows(self, count):
        lines = []
        for self.index in range(self.index + 1, self.index + 1 + count):
            name = f"kernel_{self.random.randrange(self.kernel_count)}".ljust(self.name_length, "x")
            duration_ns = self.random.randrange(1, 10**6)
            self.calls[name] += 1
            self.time_ns[name] += duration_ns
            begin_ns = self.index * self.spacing_ns
            lines.append(f"{self.index},{name},{self.random.randrange(8)},{begin_ns},{begin_ns + duration_ns}\n")
        return "".join(lines)

    def append(self, path, count):
        with path.open("a") as file:
            file.write(("" if file.tell() else self.HEADER) + self.rows(count))
        return path

    def check_totals(self, snapshot):
        (job,) = snapshot["jobs"]
        assert snapshot["ledger"]["records"] == job["summary"]["dispatches"] == self.index
        assert snapshot["ledger"]["lost"] == snapshot["ledger"]["rejected"] == 0
        assert job["summary"]["gpu_ns"] == self.time_ns.total()

    def check(self, snapshot):
        """Every row is counted once, and under its own kernel."""
        self.check_totals(snapshot)
        assert {row["name"]: (row["calls"], row["time_ns"]) for row in snapshot["jobs"][0]["kernels"]} == {
            name: (calls, self.time_ns[name]) for name, calls in self.calls.items()}


class Ticker:
    """A live source; see ticker.c. Its spool holds about `SPOOL_TICKS` batches."""

    SPOOL_BYTES, SPOOL_TICKS = 8192, 32

    def __init__(self, perfweir, wrapper=(), **options):
        self.log = perfweir.home / f"ticker-{len(perfweir.children)}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*wrapper, BUILD / "tests/ticker", perfweir.dir / "endpoint", str(self.SPOOL_BYTES)],
                stdin=subprocess.PIPE, stdout=log, stderr=log, **perfweir.options({}, options))
        perfweir.children.append(self.process)

    def finish(self):
        """Returns how many records it made."""
        self.process.stdin.close()
        assert self.process.wait(2 * PATIENCE_S) == 0, self.log.read_text()
        return int(self.log.read_text().split()[-1])

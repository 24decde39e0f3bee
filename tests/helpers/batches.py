"""Writes the parts of batches, from docs/batches.md alone."""
import struct
from collections import defaultdict

FORMATS = [(1 << 8, "B"), (1 << 16, "H"), (1 << 32, "I"), (1 << 64, "Q")]
GAUGES = ["process_memory", "rank_memory", "node_memory", "gpu_busy", "gpu_memory", "gpu_power"]
LIMITS = [0, "node", "cgroup", "address_space", "data", "gpu"]


def column(values):
    largest = max(values, default=0)
    return struct.pack(f"<{len(values)}{next(code for limit, code in FORMATS if largest < limit)}", *values)


def columns(rows):
    return {"rows": len(rows)} | {key: column([row[key] for row in rows]) for key in rows[0]}


def stack_table(stacks):
    frames, leaves = {}, []
    for _, sites, is_complete in stacks:
        frame = 0 if is_complete else 1
        for site in sites:
            frame = frames.setdefault((frame, site), len(frames) + 2)
        leaves.append(frame)
    parents, sites = zip(*frames)
    return {"kind": "stacks", "rows": len(stacks), "frame": column(leaves),
            "frames": {"count": len(frames), "parent": column(parents), "site": column(sites)},
            **{key: column([row[key] for row, *_ in stacks]) for key in stacks[0][0]}}


class Part:
    """What one stream says of one job and node. Each name is defined in the first batch that needs it."""

    def __init__(self, job="job", node="node", **run):
        self.job, self.node, self.run = job, node, run
        self.forget()

    def forget(self):
        self.ids = defaultdict(dict)
        self.lists = defaultdict(list)
        self.rows = defaultdict(list)
        self.stacks = defaultdict(list)
        self.readings, self.positions = [], []

    def define(self, kind, identity, fields):
        """Defines it again if the fields have changed."""
        number, known = self.ids[kind].get(identity, (len(self.ids[kind]), None))
        if fields != known:
            self.ids[kind][identity] = number, fields
            self.lists[kind].append({"id": number} | fields)
        return number

    def thread(self, tid, **fields):
        return self.define("threads", tid, {"tid": tid, "pid": 1} | fields)

    def place(self, cpu, core):
        self.lists["cpus"].append({"cpu": cpu, "core": core})

    def add(self, thread, site, weight, category="app", cpu=None):
        """`thread` is what `thread()` returned."""
        row = {"thread": thread, "site": self.define("sites", site, {"name": site, "category": category}),
               "weight": weight}
        self.rows["threads", cpu is None].append(row if cpu is None else row | {"cpu": cpu})

    def add_stack(self, thread, stack, weight, is_complete=True):
        """`stack` has a name, or a name and a category, for each frame from the root. `thread` may be None.
        If `is_complete` is None, the leaf alone is sent, as for a sample without a stack."""
        frames = [(frame, "app") if isinstance(frame, str) else frame for frame in stack]
        sites = [self.define("sites", name if category == "app" else (name, category),
                             {"name": name, "category": category}) for name, category in frames]
        owner = {} if thread is None else {"thread": thread}
        self.rows["threads" if owner else "summaries", True].append(owner | {"site": sites[-1], "weight": weight})
        if is_complete is not None:
            self.stacks[bool(owner)].append((owner | {"weight": weight}, sites, is_complete))

    def add_call(self, thread, weight, **site):
        number = self.define("sites", site["key"], {"kind": "call", "category": "mpi"} | site)
        self.rows["threads", True].append({"thread": thread, "site": number, "weight": weight})

    def add_off_cpu(self, thread, weight, call=None, category=None, asleep=True, has_caller=True):
        """Time that is not asleep is in the run queue."""
        site = {"kind": "call", "name": call, "category": category}
        site |= {"caller": "main", "source": "app.c:1"} if has_caller else {}
        row = {"thread": thread, "weight": weight} | ({"site": self.define("sites", (call,), site)} if call else {})
        self.rows["off_cpu", (asleep, bool(call))].append(row)

    def count(self, thread, name, value):
        self.rows["threads", name].append({"thread": thread, self.define("counters", name, {"name": name}): value})

    def dispatch(self, device, kernel, duration_ns, category="app", **channels):
        row = {"device": self.define("devices", device, {"name": str(device)}), "duration": duration_ns,
               "kernel": self.define("kernels", kernel, {"name": kernel, "category": category})}
        counters = {self.define("counters", name, {"name": name}): values for name, values in channels.items()}
        self.rows["dispatches", tuple(counters)].append(row | counters)

    def process(self, pid, **fields):
        self.lists["processes"].append({"pid": pid, "name": "app"} | fields)

    def read(self, gauge, subject, value, limit_kind=0, limit=0):
        self.readings.append({"gauge": GAUGES.index(gauge), "subject": subject, "value": value,
                              "limit_kind": LIMITS.index(limit_kind), "limit": limit, "room": max(limit - value, 0)})

    def stand(self, thread, frames, state="compute", call=None, category="mpi", source="app.c:1", run_state=0):
        """`frames` are names, innermost first."""
        site = {"kind": "call", "name": call, "category": category, "caller": frames[0], "source": source}
        row = {"thread": thread, "state": ["compute", "wait", "io", "blocked"].index(state), "run_state": run_state,
               "age_ms": 0, "call": 1 + self.define("sites", (call, source), site) if call else 0, "depth": len(frames)}
        self.positions.append((row, [self.define("sites", name, {"name": name, "category": "app"}) for name in frames]))

    def status(self):
        keys = {"gauges": columns(self.readings)} if self.readings else {}
        if self.positions:
            keys["positions"] = columns([row for row, _ in self.positions]) | {
                "frames": column([site for _, sites in self.positions for site in sites])}
        self.readings, self.positions = [], []
        return keys

    def seal(self):
        tables = [stack_table(stacks) for stacks in self.stacks.values()]
        for (kind, shape), rows in self.rows.items():
            table = {"kind": kind, "rows": len(rows), "channel_counters": []}
            table |= {"asleep": shape[0]} if kind == "off_cpu" else {}
            for key, first in rows[0].items():
                if isinstance(key, str):
                    table[key] = column([row[key] for row in rows])
                elif isinstance(first, int):
                    table["scalars"] = {"count": 1, "counters": column([key]),
                                        "values": column([row[key] for row in rows])}
                else:
                    values = column([value for row in rows for value in row[key]])
                    table["channel_counters"].append({"counter": key, "count": len(first), "values": values})
            tables.append(table)
        part = {"job": self.job, "node": self.node, "run": self.run, "tables": tables} | self.lists | self.status()
        self.lists, self.rows, self.stacks = defaultdict(list), defaultdict(list), defaultdict(list)
        return part

"""Writes the parts of batches, from docs/batches.md alone."""
import struct
from collections import defaultdict

FORMATS = [(1 << 8, "B"), (1 << 16, "H"), (1 << 32, "I"), (1 << 64, "Q")]


def column(values):
    largest = max(values, default=0)
    return struct.pack(f"<{len(values)}{next(code for limit, code in FORMATS if largest < limit)}", *values)


class Part:
    """What one stream says of one job and node. Each name is defined in the first batch that needs it."""

    def __init__(self, job="job", node="node", **run):
        self.job, self.node, self.run = job, node, run
        self.forget()

    def forget(self):
        self.ids = defaultdict(dict)
        self.lists = defaultdict(list)
        self.rows = defaultdict(list)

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

    def count(self, thread, name, value):
        self.rows["threads", name].append({"thread": thread, self.define("counters", name, {"name": name}): value})

    def dispatch(self, device, kernel, duration_ns, category="app", **channels):
        row = {"device": self.define("devices", device, {"name": str(device)}), "duration": duration_ns,
               "kernel": self.define("kernels", kernel, {"name": kernel, "category": category})}
        counters = {self.define("counters", name, {"name": name}): values for name, values in channels.items()}
        self.rows["dispatches", tuple(counters)].append(row | counters)

    def seal(self):
        tables = []
        for (kind, _), rows in self.rows.items():
            table = {"kind": kind, "rows": len(rows), "channel_counters": []}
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
        part = {"job": self.job, "node": self.node, "run": self.run, "tables": tables} | self.lists
        self.lists, self.rows = defaultdict(list), defaultdict(list)
        return part

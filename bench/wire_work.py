"""Made-up records for an aggregator and its peers. A work is a pool of batches, which is sent over and over."""
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
SAMPLE_HZ = 99
GPUS = 8


@dataclass
class Batch:
    node: int
    owners: Numbers  # threads or devices
    sites: Numbers  # functions or kernels
    values: Numbers  # a row for each record: its samples, or each channel of each counter


@dataclass
class Work:
    nodes: int
    owners: int
    sites: int
    counters: int = 0  # for dispatches
    channels: int = 0
    name_length: int = 0
    batches: list[Batch] = field(default_factory=list)

    @property
    def records(self) -> int:
        return sum(len(batch.sites) for batch in self.batches)

    @property
    def total(self) -> int:
        return sum(int(batch.values.sum()) for batch in self.batches)


def thread_work(nodes: int = 64, threads: int = 64, functions: int = 2000, zipf: float = 1, seconds: int = 8,
                name_length: int = 0) -> Work:
    """Each batch is a second of one node's samples, summed by thread and function as an agent sums them."""
    draw, work = np.random.default_rng(1), Work(nodes, threads, functions, name_length=name_length)
    odds = np.arange(1, functions + 1, dtype=float) ** -zipf
    for _ in range(seconds):
        for node in range(nodes):
            hits = draw.choice(functions, (threads, SAMPLE_HZ), p=odds / odds.sum())
            keys, samples = np.unique(hits + functions * np.arange(threads)[:, None], return_counts=True)
            work.batches.append(Batch(node, keys // functions, keys % functions, samples[:, None]))
    return work


def dispatch_work(kernels: int = 200, counters: int = 4, channels: int = 32, dispatches: int = 32_000) -> Work:
    """No two dispatches are merged. 44% of the values are 0, and the rest have 3 to 7 digits."""
    draw, work = np.random.default_rng(1), Work(1, GPUS, kernels, counters, channels)
    rows = 2**16 // (counters * channels)
    for _ in range(dispatches // rows):
        shape = rows, counters * channels
        values = (10 ** draw.uniform(2, 7, shape)).astype(np.int64) * (draw.random(shape) >= 0.44)
        work.batches.append(Batch(0, draw.integers(GPUS, size=rows), draw.integers(kernels, size=rows), values))
    return work

"""Small files of GPU dispatches, and what they add up to."""
import random

HEADER = "Index,KernelName,gpu-id,TCC_HIT[0],TCC_HIT[1],SQ_WAVES,BeginNs,EndNs\n"


def row(index=0, kernel="k", gpu=0, hits=(1, 2), waves=4, start=100, duration=10):
    return f'{index},"{kernel}",{gpu},{hits[0]},{hits[1]},{waves},{start},{start + duration}\n'


def rows(count, **fields):
    return "".join(row(index, **fields) for index in range(count))


def random_table(seed, count, kernels=20):
    chance = random.Random(seed)
    return HEADER + "".join(
        row(index, f"kernel_{chance.randrange(kernels)}<int, 2>", chance.randrange(4),
            (chance.randrange(10 ** chance.randrange(12)), chance.randrange(100)), chance.randrange(64),
            10 ** 15 + 1000 * index, chance.randrange(1, 900))
        for index in range(count))


def totals(job):
    """Everything in a job that depends on the dispatches alone."""
    return {
        "kernels": {kernel["name"]: [kernel.get(key) for key in ("calls", "time_ns", "min_ns", "max_ns", "counters")]
                    for kernel in job["kernels"]},
        "devices": {device["device"]: (device["calls"], {name: channel["totals"] for name, channel
                                                         in (device.get("channels") or {}).items()})
                    for device in job["devices"]},
    }

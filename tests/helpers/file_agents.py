"""For tests of `perfweir agent PATH...`."""
import time

from dispatch_files import row
from harness import PATIENCE_S, wait_for

COPIES = "files that are copies of others"


def dispatches(perfweir):
    return sum(job["summary"]["dispatches"] or 0 for job in perfweir.snapshot("--top", "1")["jobs"])


def await_dispatches(perfweir, count):
    """Asks rarely, since each question is a process that competes with the agent."""
    wait_for(lambda: dispatches(perfweir) >= count or time.sleep(0.1), f"{count} dispatches")
    assert dispatches(perfweir) == count


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def stop(agent):
    agent.terminate()
    assert agent.wait(PATIENCE_S) == 0, agent.log.read_text()


def numbered(first, count):
    """Rows that have times of their own, as a profiler's have."""
    return "".join(row(index, f"k{index % 7}", waves=index, start=10 ** 15 + 1000 * index, duration=index + 1)
                   for index in range(first, first + count))

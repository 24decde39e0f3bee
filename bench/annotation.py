"""The loops in what `perf annotate` prints for x86-64. They are found from dominators, which is not perfweir's way."""
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

INSTRUCTION = re.compile(r"\s*(\d+) :\s+([0-9a-f]+):\s+(?:notrack |bnd )?(\S+)\s*(\S*)")


@dataclass
class Instruction:
    samples: int
    address: int
    mnemonic: str
    operand: str


@dataclass
class Loop:
    depth: int
    own: list[Instruction]  # without those of inner loops

    def samples(self) -> int:
        return sum(instruction.samples for instruction in self.own)


def annotate(data: Path, function: str) -> list[Instruction]:
    listing = subprocess.check_output(["perf", "annotate", "-i", data, "--stdio", "-n", "--no-source", "-s", function],
                                      text=True, stderr=subprocess.DEVNULL)
    matches = filter(None, map(INSTRUCTION.match, listing.splitlines()))
    return [Instruction(int(match[1]), int(match[2], 16), match[3], match[4]) for match in matches]


def predecessors(code: list[Instruction]) -> dict[int, list[int]]:
    """For each place that can be reached without a jump table."""
    places = {f"{instruction.address:x}": place for place, instruction in enumerate(code)}
    before: dict[int, list[int]] = {0: []}
    reached = [0]
    for place in reached:
        mnemonic, operand = code[place].mnemonic, code[place].operand
        after = [places[operand]] if mnemonic.startswith("j") and operand in places else []
        if mnemonic not in ("jmp", "ret", "ud2") and place + 1 < len(code):
            after.append(place + 1)
        for successor in after:
            if successor not in before:
                reached.append(successor)
            before.setdefault(successor, []).append(place)
    return before


def dominators(before: dict[int, list[int]]) -> dict[int, int]:
    """Each as a set of bits."""
    found = dict.fromkeys(before, -1) | {0: 1}
    while True:
        earlier = dict(found)
        for place in list(before)[1:]:
            common = -1
            for source in before[place]:
                common &= found[source]
            found[place] = common | 1 << place
        if found == earlier:
            return found


def natural_loops(code: list[Instruction]) -> list[Loop]:
    before = predecessors(code)
    above = dominators(before)
    bodies: dict[int, set[int]] = defaultdict(set)
    for header, sources in before.items():
        pending = [source for source in sources if above[source] >> header & 1]
        while pending:
            bodies[header].add(header)
            if (place := pending.pop()) not in bodies[header]:
                bodies[header].add(place)
                pending += before[place]
    return [Loop(sum(body <= other for other in bodies.values()),
                 [code[place] for place in body.difference(*(other for other in bodies.values() if other < body))])
            for body in bodies.values()]

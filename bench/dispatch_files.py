"""Made-up files of GPU dispatches in the profilers' layouts, with the totals that they must give."""
import random
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

GPUS = 8
POOL_VALUES = 500_000  # rows draw on this many, which is more than a branch predictor can learn
EVENTS = ("HIT MISS REQ READ WRITE ATOMIC BUBBLE PROBE WRITEBACK STREAMING_REQ NC_REQ UC_REQ CC_REQ RW_REQ TAG_STALL "
          "EA_RDREQ EA_WRREQ EA_ATOMIC EA_RDREQ_32B EA_WRREQ_64B").split()


@dataclass(frozen=True)
class Layout:
    header: Callable[[list[str]], str]
    cells: Callable[[list[str], list[int]], list[str]]  # from names and values; each element makes a row
    row: str  # with @ in place of the cells
    keys: tuple[str, ...]  # the columns by which a table tool groups; none if it cannot read the layout


def wide_cells(form: str) -> Callable[[list[str], list[int]], list[str]]:
    return lambda _, values: ["".join(format(value, form) + "," for value in values)]


ROCPROF = Layout(
    lambda names: "Index,KernelName,gpu-id,queue-id,queue-index,pid,tid,grd,wgr,lds,scr,vgpr,sgpr,fbar,sig,obj,"
                  f"{','.join(names)},BeginNs,EndNs\n",
    wide_cells("d"),
    '{index},"{kernel}",{gpu},0,{index},4100,4100,1048576,256,0,0,8,16,0,0x0,0x7f46c04280,@{start},{end}\n',
    ("KernelName", "gpu-id"))
OMNIPERF = Layout(ROCPROF.header, wide_cells(".1f"), ROCPROF.row, ROCPROF.keys)
ROCPROFV2 = Layout(ROCPROF.header, wide_cells(".6f"), ROCPROF.row, ROCPROF.keys)
COUNTER_ROWS = Layout(
    lambda _: "Dispatch_Id,Agent_Id,Queue_Id,Process_Id,Thread_Id,Grid_Size,Kernel_Name,Workgroup_Size,LDS_Block_Size,"
              "Scratch_Size,VGPR_Count,SGPR_Count,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp\n",
    lambda names, values: [f'"{name}",{value:.6f}' if value else f'"{name}",{0:.8e}'
                           for name, value in zip(names, values)],
    '{index},"Agent {gpu}",1,4100,4100,1048576,"{kernel}",256,0,0,8,16,@,{start},{end}\n',
    ("Kernel_Name", "Agent_Id", "Counter_Name"))
KERNEL_TRACE = Layout(
    lambda _: "Kind,Agent_Id,Queue_Id,Thread_Id,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp,LDS_Block_Size,"
              "Scratch_Size,Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z\n",
    wide_cells(""),
    '"KERNEL_DISPATCH","Agent {gpu}",1,4100,{index},"{kernel}",{start},{end},0,0,256,1,1,1048576,1,1\n',
    ("Kernel_Name", "Agent_Id"))
ROCPROF_TEXT = Layout(
    lambda _: "",
    lambda names, values: ["".join(f"  {name} ({value})\n" for name, value in zip(names, values))],
    'dispatch[{index}], gpu-id({gpu}), queue-id(0), queue-index({index}), pid(4100), tid(4100), grd(1048576), '
    'wgr(256), lds(0), scr(0), sig(0x0), obj(0x7f46c04280), kernel-name("{kernel}"), '
    'time({start},{start},{end},{end})\n@',
    ())


@dataclass(frozen=True)
class Work:
    layout: Layout
    size: int  # in bytes, of all its files
    counters: int = 4
    channels: int = 32
    kernels: int = 200
    name_length: int = 60
    files: int = 1


@dataclass
class Totals:
    calls: int = 0
    time_ns: int = 0
    channels: dict[tuple[str, str], list[int]] = field(default_factory=dict)  # by device and counter


def write(work: Work, folder: Path) -> Totals:
    """Of the values, 44% are 0 and the rest have 3 to 7 digits."""
    chance = random.Random(1)
    counters = ["TCC_" + event for event in EVENTS[:work.counters]]
    names = [f"{counter}[{channel}]" for channel in range(work.channels) for counter in counters]
    pool = [[0 if chance.random() < 0.44 else int(10 ** chance.uniform(2, 7)) for _ in names]
            for _ in range(POOL_VALUES // max(len(names), 128))]
    cells = [work.layout.cells(names, values) for values in pool]
    arguments = "Cell<float, 3>, " * ((work.name_length - 40) // 16)
    kernels = [f"void step_{number}<{arguments}{number}>(float*, int)" for number in range(work.kernels)]

    totals, index = Totals(), 0
    uses: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for number in range(work.files):
        with (folder / f"rank{number}.csv").open("w") as file:
            size = file.write(work.layout.header(names))
            while size < work.size // work.files:
                kernel, gpu, drawn = chance.choice(kernels), chance.randrange(GPUS), chance.randrange(len(pool))
                start, duration = 10**15 + 100_000 * index, chance.randrange(1000, 90_000)
                row = work.layout.row.format(index=index, kernel=kernel, gpu=gpu, start=start, end=start + duration)
                before, _, after = row.partition("@")
                size += file.write(before + (after + before).join(cells[drawn]) + after)
                totals.calls += 1
                totals.time_ns += duration
                uses[gpu][drawn] += 1
                index += 1
    for gpu, used in uses.items():
        sums = [sum(column) for column in zip(*([count * value for value in pool[row]] for row, count in used.items()))]
        for place, counter in enumerate(counters):
            totals.channels[str(gpu), counter] = sums[place::len(counters)]
    return totals

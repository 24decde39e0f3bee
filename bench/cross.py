"""Cross-builds the minimal programs for ARM, and under qemu-user streams a file between them and this machine's."""
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.measure import BUILD, PERFWEIR, ROOT, Command, running, snapshot, wait_until

MACHINES = {"aarch64": ("arm64", "aarch64-linux-gnu"), "arm": ("armhf", "arm-linux-gnueabihf")}
ROWS, KERNELS, CHANNELS = 20_000, 7, 32


def quietly(command: Command) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        sys.exit(done.stdout)


def unpack_libraries(architecture: str, root: Path) -> None:
    """With a package database of its own, so that this machine's learns of no other architecture."""
    (line,) = re.findall(r"^libraries:(.*)", (ROOT / "packages.txt").read_text(), re.MULTILINE)
    with tempfile.TemporaryDirectory(dir=root.parent) as directory:
        state = Path(directory)
        for part in "lists/partial", "archives/partial":
            (state / part).mkdir(parents=True)
        (state / "status").touch()
        settings = {"APT::Architecture": architecture, "APT::Architectures": architecture, "Dir::State": state,
                    "Dir::State::status": state / "status", "Dir::Cache": state, "Debug::NoLocking": "true"}
        apt = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
        quietly([*apt, "update"])
        quietly([*apt, "install", "-y", "--download-only", "--no-install-recommends", "libstdc++-12-dev",
                 *line.split()])
        for package in state.glob("archives/*.deb"):
            quietly(["dpkg-deb", "--extract", package, state / "root"])
        (state / "root").rename(root)
    for link in root.rglob("*"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(root / target.relative_to("/"))


def cross_build(machine: str) -> tuple[list[str | Path], Path]:
    """The emulator's command, and the build directory."""
    architecture, triplet = MACHINES[machine]
    root, directory = BUILD / "cross" / f"root-{machine}", BUILD / "cross" / f"programs-{machine}"
    root.parent.mkdir(exist_ok=True)
    if not root.exists():
        unpack_libraries(architecture, root)
    libraries = [f"{root}/usr/lib/{triplet}", f"{root}/lib/{triplet}"]
    if not (directory / "build.ninja").exists():
        link_arguments = [f"-L{libraries[0]}", f"-L{root}/usr/lib/gcc/{triplet}/12",
                          "-Wl,-rpath-link," + ":".join(libraries)]
        place = root / "place.ini"
        place.write_text(f"[properties]\nsys_root = '{root}'\npkg_config_libdir = '{libraries[0]}/pkgconfig'\n"
                         f"[built-in options]\nc_args = ['--sysroot={root}']\n"
                         f"c_link_args = {[f'--sysroot={root}', *link_arguments]}\n")
        quietly(["meson", "setup", directory, ROOT, "-Dauto_features=disabled", "-Ddebug=false",
                 "--cross-file", ROOT / f"configs/cross/{machine}.ini", "--cross-file", place])
    quietly(["ninja", "-C", directory, "perfweir-agent", "perfweir-aggregator"])
    return [f"qemu-{machine}", "-L", root, "-E", "LD_LIBRARY_PATH=" + ":".join(libraries)], directory


def write_dispatches(path: Path) -> dict[str, object]:
    """Returns the totals, several of which pass 2^32 and 2^53."""
    times = [1000 + row * 123_457 for row in range(ROWS)]
    header = ",".join(f"TCC_HIT[{channel}]" for channel in range(CHANNELS))
    with path.open("w") as file:
        print(f"Index,KernelName,gpu-id,BeginNs,EndNs,{header}", file=file)
        for row, time in enumerate(times):
            hits = ",".join(str((channel << 40) + row) for channel in range(CHANNELS))
            print(f"{row},kernel_{row % KERNELS},0,{1 << 60},{(1 << 60) + time},{hits}", file=file)
    return {"dispatches": ROWS, "kernels": {f"kernel_{i}": sum(times[i::KERNELS]) for i in range(KERNELS)},
            "channels": [ROWS * (channel << 40) + sum(range(ROWS)) for channel in range(CHANNELS)], "lost": 0}


def streams_exactly(agent: Command, aggregator: Command) -> bool:
    with tempfile.TemporaryDirectory() as directory:
        state, endpoint, dispatches = (Path(directory) / name for name in ("state", "endpoint", "dispatches.csv"))
        expected = write_dispatches(dispatches)
        with running([*aggregator, "--dir", state], stderr=subprocess.DEVNULL):
            wait_until((state / "endpoint").exists, "the aggregator")
            shutil.copy(state / "endpoint", endpoint)
            quietly([*agent, "--endpoint", endpoint, dispatches])
            found = snapshot("--dir", state, "--top", "all")
    (job,) = found["jobs"]
    return expected == {"dispatches": job["summary"]["dispatches"],
                        "kernels": {kernel["name"]: kernel["time_ns"] for kernel in job["kernels"]},
                        "channels": job["devices"][0]["channels"]["TCC_HIT"]["totals"],
                        "lost": found["ledger"]["lost"] + found["ledger"]["rejected"]}


def main() -> None:
    results = []
    for machine in MACHINES:
        emulator, directory = cross_build(machine)
        agent = [*emulator, directory / "perfweir-agent"]
        aggregators: dict[str, Command] = {
            "this machine's serve --memory 16M": [PERFWEIR, "serve", "--memory", "16M"],
            "its own aggregator": [*emulator, directory / "perfweir-aggregator"]}  # the emulator's memory would count
        for name, aggregator in aggregators.items():
            results.append(streams_exactly(agent, aggregator))
            print(f"{machine} agent to {name}: {ROWS} dispatches, totals {'exact' if results[-1] else 'WRONG'}")
    if not all(results):
        sys.exit("totals differ")

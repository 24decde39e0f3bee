"""Netdata's statsd server and ClickHouse, as Debian builds them, on loopback. Each sums a work by its keys."""
import contextlib
import os
import re
import socket
import subprocess
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import measure
from bench.wire_work import Work


@dataclass
class Receiver:
    pid: int
    version: str
    send: Callable[[], None]  # the whole pool once
    holds: Callable[[int], bool]  # whether it has counted exactly so many pools


def library_path(root: Path) -> dict[str, str]:
    directories = [*root.glob("usr/lib/*-linux-gnu"), *root.glob("usr/lib/clickhouse")]
    return {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, directories)), "DISABLE_TELEMETRY": "1"}


def request(port: int, path: str, body: bytes | None = None) -> str:
    """Empty while nothing listens."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}",
                                                                               body) as reply:
            return str(reply.read().decode())
    except urllib.error.HTTPError:
        raise
    except urllib.error.URLError:
        return ""


NETDATA = """[global]
run as user = {user}
memory mode = ram
[directories]
config = {scratch}
stock config = {scratch}
log = {scratch}
cache = {scratch}
lib = {scratch}
home = {scratch}
web = {scratch}
plugins = {scratch}
[web]
bind to = 127.0.0.1:{web_port}
[plugins]
enable running new plugins = no
{plugins}
[health]
enabled = no
[ml]
enabled = no
[statsd]
bind to = tcp:127.0.0.1:{port}
create private charts for metrics matching = !*
"""


@contextlib.contextmanager
def netdata(work: Work, scratch: Path) -> Iterator[Receiver]:
    """It shows no sum without a chart for each key, so what is checked is its count of events."""
    root, port, web_port = measure.debian_root("netdata", "netdata-core"), measure.free_port(), measure.free_port()
    plugins = "".join(f"{name} = no\n" for name in "proc diskspace cgroups tc idlejitter timex".split())
    (scratch / "netdata.conf").write_text(NETDATA.format(user=os.geteuid(), scratch=scratch, port=port,
                                                         web_port=web_port, plugins=plugins))
    lines = "".join(f"n{batch.node}.{owner}.{site}.{place}:{value}|c\n" for batch in work.batches
                    for owner, site, values in zip(batch.owners.tolist(), batch.sites.tolist(), batch.values.tolist())
                    for place, value in enumerate(values)).encode()
    count = lines.count(b"\n")

    def events() -> int:
        text = request(web_port, "/api/v1/allmetrics?format=prometheus&source=as-collected&filter=*statsd_events")
        return sum(map(int, re.findall(r'statsd_events\S*dimension="counters"\S* (\d+)', text)))

    def send() -> None:
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(lines)

    program = root / "usr/sbin/netdata"
    with measure.running([program, "-D", "-c", scratch / "netdata.conf"], env=library_path(root),
                         stderr=subprocess.DEVNULL) as server:
        measure.wait_until(lambda: "statsd_events" in request(web_port, "/api/v1/charts"), "Netdata")
        version = subprocess.check_output([program, "-v"], env=library_path(root), text=True).split()[-1]
        yield Receiver(server.pid, f"Netdata {version}", send, lambda pools: events() == pools * count)


CLICKHOUSE = """<yandex>
<logger><level>error</level><log>{scratch}/log</log></logger>
<listen_host>127.0.0.1</listen_host><http_port>{port}</http_port><path>{scratch}/</path>
<mark_cache_size>5368709120</mark_cache_size><timezone>UTC</timezone>
<profiles><default/></profiles><quotas><default/></quotas>
<users><default><password/><profile>default</profile><quota>default</quota>
<networks><ip>127.0.0.1</ip></networks></default></users>
</yandex>"""


@contextlib.contextmanager
def clickhouse(work: Work, scratch: Path) -> Iterator[Receiver]:
    """A SummingMergeTree, fed a whole pool in each insert, which is the size that suits it."""
    root, port = measure.debian_root("clickhouse", "clickhouse-server"), measure.free_port()
    (scratch / "config.xml").write_text(CLICKHOUSE.format(scratch=scratch, port=port))
    names = [f"v{place}" for place in range(work.batches[0].values.shape[1])]
    rows = np.zeros(work.records, [("keys", "<u2", 3), ("values", "<u8", (len(names),))])
    rows["keys"] = np.concatenate([np.stack([np.full_like(batch.sites, batch.node), batch.owners, batch.sites], 1)
                                   for batch in work.batches])
    rows["values"] = np.concatenate([batch.values for batch in work.batches])

    def ask(query: str, body: bytes = b"") -> str:
        return request(port, "/?query=" + urllib.parse.quote(query), body).strip()

    def send() -> None:
        ask("INSERT INTO sums FORMAT RowBinary", rows.tobytes())

    def holds(pools: int) -> bool:
        return ask(f"SELECT {' + '.join(f'sum({name})' for name in names)} FROM sums") == str(pools * work.total)

    with measure.running([root / "usr/sbin/clickhouse-server", f"--config-file={scratch}/config.xml"],
                         env=library_path(root), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        measure.wait_until(lambda: ask("SELECT 1"), "ClickHouse")
        ask(f"CREATE TABLE sums (node UInt16, owner UInt16, site UInt16, {' UInt64, '.join(names)} UInt64) "
            "ENGINE = SummingMergeTree ORDER BY (node, owner, site)")
        yield Receiver(server.pid, f"ClickHouse {ask('SELECT version()')}", send, holds)

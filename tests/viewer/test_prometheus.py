"""/metrics and the files of configs/, with a real Prometheus."""
import contextlib
import http.client
import json
import re
import shutil
import subprocess
from string import Template
from urllib.parse import urlencode

import pytest
import yaml

from harness import PATIENCE_S, ROOT, Perfweir, wait_for
from made_up import HOSTILE_NAMES, Job, send_hostile_names, send_many_nodes
from web_server import AWKWARD_NAMES, Web

CONFIGS = ROOT / "configs"


class UnevenJob(Job):
    """Its nodes differ in both CPU and GPU work."""

    def thread_table(self, node, length_ns, delay):
        return super().thread_table(node, length_ns * (1 - node / 20), delay)

    def dispatch_table(self, node, length_ns):
        return super().dispatch_table(node, length_ns * (1 - node / 10))


def promtool(*args, **options):
    done = subprocess.run(["promtool", *args], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def series_of(metrics):
    return [line for line in metrics.strip().split("\n") if not line.startswith("#")]


class Prometheus:
    """On the shipped configuration, with these targets and a quicker pace."""

    def __init__(self, perfweir, webs):
        for path in CONFIGS.glob("prometheus*.yml"):
            shutil.copy(path, perfweir.home)
        promtool("check", "config", "prometheus.yml", cwd=perfweir.home)
        config = yaml.safe_load((CONFIGS / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        for scrape in config["scrape_configs"]:
            scrape["static_configs"] = [{"targets": [web.address for web in webs]}]
        perfweir.write("prometheus.yml", yaml.dump(config))
        log = perfweir.home / "prometheus.log"
        with log.open("w") as file:
            perfweir.children.append(subprocess.Popen(
                ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                 "--web.listen-address=127.0.0.1:0"], stderr=file, **perfweir.options({}, {})))
        wait_for(lambda: "ready to receive" in log.read_text(), "Prometheus")
        self.address = wait_for(lambda: re.search(r'"Listening on" address=(\S+)', log.read_text()), "its port")[1]

    def get(self, path, **parameters):
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=PATIENCE_S)) as connection:
            connection.request("GET", f"/api/v1/{path}?{urlencode(parameters)}")
            answer = json.load(connection.getresponse())
        assert answer["status"] == "success", answer
        return answer["data"]

    def values(self, query, label="hpc_job"):
        return {row["metric"].get(label): float(row["value"][1]) for row in self.get("query", query=query)["result"]}


def check_dashboard(prometheus):
    dashboard = json.loads((CONFIGS / "grafana-dashboard.json").read_text())
    chosen = {"hpc_job": "ocean", "window": "total", "event": "TCC_ATOMIC", "__rate_interval": "5m"}
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert chosen[variable["name"]] in prometheus.values(Template(series).substitute(chosen), label)
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            wait_for(lambda: prometheus.values(Template(target["expr"]).substitute(chosen)), target["expr"])


def test_two_halves_give_the_figures_of_one_aggregator(perfweir):
    with contextlib.ExitStack() as stack:
        def holding(name, nodes):
            (perfweir.home / name).mkdir()
            user = stack.enter_context(contextlib.closing(Perfweir(perfweir.home / name)))
            user.serve()
            UnevenJob(user.dir / "endpoint", nodes=nodes, gpus=2).past((4, 0.4), ago_s=PATIENCE_S).end()
            return user

        whole = holding("whole", range(6)).job()["summary"]
        halves = [holding("first", range(3)), holding("second", range(3, 6))]
        webs = [Web(half, "--token-file", perfweir.home / "perfweir.token") for half in halves]
        prometheus = Prometheus(perfweir, webs)

        for rule, value in [("load_balance", whole["load_balance"]), ("gpu_load_balance", whole["gpu_load_balance"]),
                            ("waiting", whole["wait_pct"] / 100)]:
            wait_for(lambda: prometheus.values(f"hpc_job:perfweir_{rule}:ratio") == {"ocean": pytest.approx(value)},
                     rule)
        assert all(abs(half.job()["summary"]["load_balance"] - whole["load_balance"]) > 0.01 for half in halves)
        assert len(whole["gpu"]["channels"]) == 3
        for event, counter in whole["gpu"]["channels"].items():
            totals = {str(channel): total for channel, total in enumerate(counter["totals"])}
            query = f'hpc_job_channel:perfweir_channel_events:sum{{event="{event}"}}'
            wait_for(lambda: prometheus.values(query, "channel") == totals, event)
        skews = {event: pytest.approx(counter["skew"]) for event, counter in whole["gpu"]["channels"].items()}
        wait_for(lambda: prometheus.values("hpc_job_event:perfweir_channel_skew:ratio", "event") == skews, "skews")
        check_dashboard(prometheus)
        assert not [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]
                    if rule["health"] == "err"]

        send_hostile_names(halves[0].dir / "endpoint", AWKWARD_NAMES)
        running = Job(halves[1].dir / "endpoint", name="running").past((2, 0.4))
        wait_for(lambda: running.go_on() and prometheus.values('hpc_job:perfweir_load_balance:ratio{window="1m"}'))
        running.end()
        assert prometheus.values("count(perfweir_aggregator_up)") == {None: 2}
        for metric, label in ("kernel_seconds", "kernel"), ("function_seconds", "module"), ("channel_events", "event"):
            query = f'perfweir_{metric}{{hpc_job!="ocean"}}'
            wait_for(lambda: set(prometheus.values(query, label)) >= set(AWKWARD_NAMES[1:]), f"the names in {label}")


def test_promtool_accepts_a_live_job_and_awkward_names(perfweir):
    perfweir.serve()
    web = Web(perfweir)
    send_hostile_names(perfweir.dir / "endpoint", HOSTILE_NAMES + AWKWARD_NAMES)
    job = Job(perfweir.dir / "endpoint", name='a "job"\n', gpus=1).past((4, 0.4))
    recent = wait_for(lambda: job.go_on() and 'window="1m"' in (text := web.get("/metrics?window=1m")) and text)
    assert 'perfweir_job_nodes{hpc_job="a \\"job\\"\\n",window="1m"} 2\n' in recent
    job.end()
    assert "hpc_job" not in web.get("/metrics?window=1m")
    metrics = web.get("/metrics")
    promtool("check", "metrics", input=metrics)
    names = [line.rsplit(" ", 1)[0] for line in series_of(metrics)]
    assert len(names) == len(set(names))
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/web.md").read_text()))
    assert set(re.findall(r"# TYPE perfweir_(\w+)", metrics)) <= documented


def test_series_do_not_grow_with_jobs_nodes_or_kernels(perfweir):
    perfweir.serve()
    web = Web(perfweir)
    counts = []
    for size in 24, 30:
        for job in range(size):
            send_many_nodes(perfweir.dir / "endpoint", size, f"job{job}")
        counts.append(sum("_finding_" not in line for line in series_of(web.get("/metrics"))))
    assert counts[0] == counts[1]
    assert 'perfweir_omitted{what="jobs"} 14\n' in web.get("/metrics")
    rows = "".join(f"{index},kernel{index},0,0,{index + 1}\n" for index in range(300))
    many = Web(perfweir, perfweir.write("many.csv", "Index,KernelName,gpu-id,BeginNs,EndNs\n" + rows))
    for path, count in ("/metrics", 20), ("/metrics?top=all", 100):
        assert many.get(path).count("\nperfweir_kernel_seconds{") == count


def test_each_alert_fires_and_is_otherwise_quiet():
    promtool("test", "rules", ROOT / "tests/viewer/alerts.yml")

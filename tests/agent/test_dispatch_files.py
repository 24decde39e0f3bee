"""AMD's text formats and result folders, and the rules that hold for all text input."""
import bz2
import gzip
import json
import lzma
import random
import re
import subprocess

import pytest

from dispatch_files import HEADER, random_table, row, rows, totals
from file_agents import zstd
from harness import SANITIZED, named

CLEAN = HEADER + row(0, "scale(float*, int)", 8, (12, 8)) + row(1, "fill", 9, (3, 0), duration=25) + row(2, "fill", 9)
LONG_HEADER = "Dispatch_Id,Agent_Id,Process_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp\n"


def job_of(perfweir, content, name="results.csv", **options):
    return perfweir.job(perfweir.write(name, content), **options)


def separated_by(separator, text=CLEAN):
    return re.sub(r",(?! )", separator, text)


def long_row(dispatch, counter, value, process=7, duration=10):
    return f'{dispatch},"Agent 2",{process},"k","{counter}",{value},100,{100 + duration}\n'


def test_a_wide_table_gives_calls_times_counters_and_channels(perfweir):
    assert totals(job_of(perfweir, CLEAN)) == {
        "kernels": {"scale(float*, int)": [1, 10, 10, 10, {"TCC_HIT": 20, "SQ_WAVES": 4}],
                    "fill": [2, 35, 10, 25, {"TCC_HIT": 6, "SQ_WAVES": 8}]},
        "devices": {"8": (1, {"TCC_HIT": [12, 8]}), "9": (2, {"TCC_HIT": [4, 2]})},
    }


SAVED = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no final newline": CLEAN.rstrip(),
    "title and empty rows": "L2 counters, run 4\n\n" + CLEAN.replace("\n", "\n,,,,,,,\n\n"),
    "spaces": separated_by(" , "),
    "no-break spaces": separated_by(" , ").replace(" ", "\u00a0"),
    "lower case header": HEADER.lower() + CLEAN[len(HEADER):],
    "tabs": separated_by("\t").replace('"', ""),
    "semicolons and decimal commas": separated_by(";").replace(";12;", ";12,0;").replace(";3;", ";0,3E1;"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "all quoted": re.sub(r"(?m)(^|,)(\w[^,\n\"]*)(?=,|$)", r'\1"\2"', CLEAN),
    "pandas": "," + HEADER + "".join(f"{i}," + re.sub(r",(\d+)", r",\1.0", line) + "\n"
                                     for i, line in enumerate(CLEAN.splitlines()[1:])),
    "remarks": CLEAN.replace("\n", ",see above\n").replace("see above", "Notes", 1),
    "row of totals": CLEAN + row("Total", "", 26),
    "row of totals, labelled as a kernel": CLEAN + row("", "Sum", ""),
    "an empty id": CLEAN.replace('2,"fill"', ',"fill"'),
    "cat": CLEAN.replace('2,"fill"', "\ufeff" + HEADER + '0,"fill"'),
    "cat of another layout": CLEAN.replace(row(2, "fill", 9), "End_Timestamp;Start_Timestamp;SQ_WAVES;TCC_HIT[1];"
                                           "TCC_HIT[0];GPU_ID;Kernel_Name\n110;100;4;2;1;9;fill\n"),
    "gzip": gzip.compress(CLEAN[:90].encode()) + gzip.compress(CLEAN[90:].encode()),
    "xz": lzma.compress(CLEAN[:90].encode()) + lzma.compress(CLEAN[90:].encode()),
    "zstd": zstd(CLEAN[:90].encode()) + zstd(CLEAN[90:].encode()),
    "bzip2": bz2.compress(CLEAN[:90].encode(), 1) + bz2.compress(CLEAN[90:].encode()),
    "utf-16": CLEAN.encode("utf-16"),
    "gzipped big-endian utf-16": gzip.compress(("\ufeff" + CLEAN).encode("utf-16-be")),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(perfweir, form):
    assert totals(job_of(perfweir, SAVED[form])) == totals(job_of(perfweir, CLEAN))


def test_wrappings_change_nothing_where_the_buffers_end(perfweir):
    text = random_table(1, 12000).replace("kernel_1<", "kernel_\U0001d70b<")
    expected = totals(job_of(perfweir, text))
    assert sum(calls for calls, _ in expected["devices"].values()) == 12000
    assert totals(job_of(perfweir, gzip.compress(text.encode("utf-16"), 1))) == expected
    assert totals(perfweir.job("-", input=text)) == expected


@pytest.mark.parametrize("shift", [0, 1])
def test_a_no_break_space_is_a_space_where_the_buffers_end_and_its_neighbours_stay(perfweir, shift):
    text = " " * shift + "Index,KernelName\n0,\u00b5" + "\u00a0" * 20 + "\u00e0" + "\u00a0" * 100_000
    assert [kernel["name"] for kernel in job_of(perfweir, text)["kernels"]] == ["\u00b5" + " " * 20 + "\u00e0"]


def test_the_quick_way_through_rows_agrees_with_the_tokenizer(perfweir):
    text = random_table(2, 3000)
    assert totals(job_of(perfweir, text)) == totals(job_of(perfweir, text.replace("\n", ",\n")))


@pytest.mark.parametrize("has_ids", [True, False])
def test_the_quick_way_through_a_trace_agrees_with_the_tokenizer(perfweir, has_ids):
    chance = random.Random(3)
    odd_rows = ['1,"Agent 1","k",0,0', '1,"Agent 1","k",0,7', '1,"Agent 1","k",9,8', '1,"Agent 1","k",5.0,8.0',
                '1,"Agent 1","k",5,', '1,"Agent 1","a""b",5,8', '1,"Agent 1",k,5,8,9', "Total,,,5,8"]
    lines = ["Dispatch_Id,Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp"] + [
        chance.choice(odd_rows) if chance.random() < 0.01 else
        f'{index},"Agent {chance.randrange(12)}","k{chance.randrange(30)}(int, int)",{10**15},{10**15 + index}'
        for index in range(8000)]
    lines = lines if has_ids else [line.partition(",")[2] for line in lines]
    quick, slow = (perfweir.snapshot(perfweir.write("a.csv", end.join(lines) + end), status=3) for end in ("\n", ",\n"))
    assert (totals(quick["jobs"][0]), quick["ledger"]) == (totals(slow["jobs"][0]), slow["ledger"])


@pytest.mark.parametrize("has_counters", [True, False])
@pytest.mark.parametrize("largest", [10**6, 2**63])
def test_thousands_of_kernels_on_many_gpus_add_up_exactly(perfweir, has_counters, largest):
    chance = random.Random(4)
    text = [HEADER if has_counters else "Index,KernelName,gpu-id,BeginNs,EndNs\n"]
    durations, hits = {}, {}
    for index in range(30000):
        kernel, gpu = f"k{chance.randrange(1500)}", chance.randrange(11)
        duration, hit = chance.randrange(largest), chance.randrange(largest)
        text.append(row(index, kernel, gpu, (hit, 1), duration=duration) if has_counters
                    else f"{index},{kernel},{gpu},100,{100 + duration}\n")
        durations.setdefault(kernel, []).append(duration)
        hits.setdefault(str(gpu), []).append(hit)
    found = totals(job_of(perfweir, "".join(text)))
    assert {name: figures[:4] for name, figures in found["kernels"].items()} == {
        name: [len(each), sum(each), min(each), max(each)] for name, each in durations.items()}
    assert found["devices"] == {gpu: (len(each), {"TCC_HIT": [sum(each), len(each)]} if has_counters else {})
                                for gpu, each in hits.items()}


@pytest.mark.parametrize("written, name", [
    ('apply<op<"sum", 2>>(int*, int)', 'apply<op<"sum", 2>>(int*, int)'),
    ('apply<op<""sum"", 2>>(int*, int)', 'apply<op<"sum", 2>>(int*, int)'),
    ("quote<'\"'>(int, int)", "quote<'\"'>(int, int)"),
    ("_Z4fillPfi.kd", "fill(float*, int)"),
    ("", "(unnamed)"),
])
def test_kernel_names_are_unquoted_and_cleaned(perfweir, written, name):
    assert named(job_of(perfweir, HEADER + rows(3, kernel=written))["kernels"], name)["calls"] == 3


def test_a_kernel_may_be_named_like_a_row_of_totals(perfweir):
    job = job_of(perfweir, "KernelName,gpu-id,SQ_A\nSum,0,1\nSum,0,2\nTotal,,3\n")
    assert totals(job)["kernels"] == {"Sum": [2, None, None, None, {"SQ_A": 3}]}


def test_absent_cells_are_not_zeros_and_large_numbers_are_exact(perfweir):
    text = HEADER + 2 * row(hits=("None", 2 ** 64 - 1), waves="", start=2 ** 60 + 1, duration=1)
    assert totals(job_of(perfweir, text)) == {"kernels": {"k": [2, 2, 1, 1, {"TCC_HIT": 2 ** 65 - 2}]},
                                              "devices": {"0": (2, {"TCC_HIT": [None, 2 ** 65 - 2]})}}


def test_only_counters_are_counted_and_percentages_are_averaged(perfweir):
    text = ("Index,KernelName,grd,wave_size_3,Grid_Size_X,obj,SQ_WAVES,SQ_WAVES_1,TCC_EA0_RDREQ[2],FETCH_SIZE,"
            "L2CacheHit\n0,k,9,9,9,0x7f,1,9,5,0.75,10\n1,k,9,9,9,0x7f,2,9,6,1.25,30.5\n")
    (kernel,) = job_of(perfweir, text)["kernels"]
    assert kernel["counters"] == {"SQ_WAVES": 3, "TCC_EA_RDREQ": 11, "FETCH_SIZE": 2}
    assert kernel["metrics"]["L2CacheHit"] == pytest.approx(20.25)
    assert kernel["time_ns"] is None


@pytest.mark.parametrize("bad, cause", [
    ('1,"k",0,1,30\n', "row has 5 fields, the header has 8"),
    (row().replace("\n", ",1\n"), "row has 9 fields"),
    (row(waves="many"), 'SQ_WAVES is "many"'),
    (row(waves=-1), "negative"),
    (row(waves=2 ** 64), "below 2^64"),
    (row(waves='"1,234"'), '"1,234"'),
    (row(duration=-5), "before its start"),
    (row("all of them", "", 0), "no dispatch id"),
    (row("", "", ""), "no dispatch id"),
])
def test_a_malformed_row_is_named_and_counted_and_the_rest_is_read(perfweir, bad, cause):
    perfweir.write("a.csv", HEADER + row() + bad + row())
    done = perfweir.run("report", "--format", "json", "a.csv", status=3)
    assert "a.csv:3: " in done.stderr and cause in done.stderr
    snapshot = json.loads(done.stdout)
    assert snapshot["ledger"]["rejected"] == 1
    assert totals(snapshot["jobs"][0])["kernels"] == {"k": [2, 20, 10, 10, {"TCC_HIT": 6, "SQ_WAVES": 8}]}


@pytest.mark.parametrize("text, cause", [
    ("Index;KernelName;TA_BUSY_avr;SQ_A\n0;k;1,125;2\n1;k;1;1.500\n", "thousands separators"),
    ("Index\tKernelName\tCounter_Name\tCounter_Value\n0\tk\tSQ_A\t2\n0\tk\tSQ_B\t1,500\n", "thousands separators"),
    ("Index,KernelName,SQ_A,FETCH_SIZE\n0,k,2,\n1,k,1,#DIV/0!\n", "#DIV/0!"),
])
def test_what_a_spreadsheet_made_of_a_counter_is_not_misread(perfweir, text, cause):
    done = perfweir.run("report", "--format", "json", perfweir.write("a.csv", text), status=3)
    assert "a.csv:3: " in done.stderr and cause in done.stderr
    assert json.loads(done.stdout)["jobs"][0]["kernels"][0]["counters"] == {"SQ_A": 2}


def test_a_configuration_file_with_bare_returns_is_not_taken_for_one_comment(perfweir):
    config = perfweir.write("a.conf", "# mine\rreport = { top = 2; };\r")
    assert "carriage return" in perfweir.run("report", "--config", config, "-", input=CLEAN, status=2).stderr


def test_many_malformed_rows_do_not_flood_the_terminal(perfweir):
    done = perfweir.run("report", perfweir.write("a.csv", CLEAN + 500 * "1,2\n"), status=3)
    assert len(done.stderr.splitlines()) < 15 and "490 more rows" in done.stderr


REFUSED = {
    "rocprof": "city,population\nLyon,522250\n",
    "is empty": "",
    "its xz data ends early": lzma.compress(CLEAN.encode())[:20],
    "its bzip2 data is damaged": b"BZh9" + 40 * b"x",
    "its zstd data is damaged": zstd(CLEAN.encode())[:4] + 40 * b"\xff",
    "carriage return": CLEAN.replace("\n", "\r"),
    "a.csv:2: the line is longer than 1 MiB": HEADER + row(kernel="x" * 2 ** 20),
    "more than 16384 columns": "Index,KernelName" + ",x" * 16384 + "\n",
    "not below 1024": "Index,KernelName,TCC_HIT[1024]\n",
    "ends early": gzip.compress(random_table(3, 500).encode())[:-200],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_file_that_cannot_be_read_gets_its_cause(perfweir, cause):
    perfweir.write("a.csv", REFUSED[cause])
    said = perfweir.run("report", "a.csv", status=1).stderr
    assert "a.csv" in said and cause in said


@pytest.mark.parametrize("spoil", [lambda text: gzip.compress(text.encode())[:-4], lambda text: text + "x" * 2**21],
                         ids=["gzip cut short", "endless line"])
def test_a_file_that_breaks_off_keeps_its_last_dispatch(perfweir, spoil):
    text = LONG_HEADER + long_row(1, "SQ_WAVES", 4) + long_row(2, "SQ_WAVES", 4)
    assert job_of(perfweir, spoil(text), status=1)["summary"]["dispatches"] == 2


def test_a_bad_path_loses_nothing_of_the_others(perfweir):
    perfweir.write("empty/notes.txt", "nothing here\n")
    perfweir.write("a.csv", CLEAN)
    perfweir.write("d/" * 18 + "a.csv", CLEAN)
    done = perfweir.run("report", "--format", "json", "missing.csv", "a.csv", "empty", "./a.csv", "d", status=1)
    assert "more than 16 directories deep" in done.stderr
    assert "missing.csv: cannot open it: No such file" in done.stderr and "empty: no" in done.stderr
    assert json.loads(done.stdout)["jobs"][0]["summary"]["dispatches"] == 3


def test_kernels_that_do_not_fit_the_memory_still_add_up_by_device(perfweir):
    path = perfweir.write("a.csv", random_table(7, 60000, kernels=10 ** 6))
    tight, roomy = perfweir.snapshot("--memory", "16M", path), perfweir.snapshot("--top", "4", path)
    assert tight["ledger"]["folded"] > 0 == roomy["ledger"]["folded"]
    assert totals(tight["jobs"][0])["devices"] == totals(roomy["jobs"][0])["devices"]


@pytest.mark.skipif(SANITIZED, reason="the sanitizers' own memory would count")
@pytest.mark.parametrize("memory_mib", [16, 24, 32])
def test_the_memory_of_a_report_is_capped(perfweir, memory_mib):
    header = HEADER.replace("TCC_HIT[0],TCC_HIT[1]", ",".join(f"TCC_HIT[{channel}]" for channel in range(128)))
    counts = ",".join(str(10**6 + channel) for channel in range(127))
    path = perfweir.write("a.csv", header + "".join(row(index, f"k{index * 7919 % 20000}", index % 7, (counts, 1))
                                                    for index in range(50000)))
    subprocess.run(["time", "-f", "%M", "-o", "peak", "perfweir", "report", "--memory", f"{memory_mib}M", path],
                   stdout=subprocess.DEVNULL, check=True, **perfweir.options({}, {}))
    assert int((perfweir.home / "peak").read_text()) <= memory_mib * 1024


@pytest.mark.skipif(SANITIZED, reason="the sanitizers' own memory would count")
def test_the_window_of_a_compressed_file_counts_against_the_memory(perfweir):
    text = HEADER + "".join(row(index, "k" * 4000) for index in range(10000))
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 64 * 2 ** 20}]
    small, large = (perfweir.write(name, lzma.compress(content.encode(), filters=filters))
                    for name, content in [("small.csv.xz", CLEAN), ("large.csv.xz", text)])
    assert perfweir.job("--memory", "16M", small)["summary"]["dispatches"] == 3
    assert perfweir.job("--memory", "128M", large)["summary"]["dispatches"] == 10000
    done = subprocess.run(["time", "-qf", "%M", "-o", "peak", "perfweir", "report", "--memory", "32M", large],
                          capture_output=True, **perfweir.options({}, {}))
    assert done.returncode == 1 and "needs 64 MiB to decode; raise --memory" in done.stderr
    assert int((perfweir.home / "peak").read_text()) <= 32 * 1024


def test_the_size_of_the_caller_does_not_count_against_the_memory(perfweir):
    path = perfweir.write("a.csv", random_table(7, 30000, kernels=10 ** 6))
    ballast = b"x" * 100 * 2**20
    assert perfweir.snapshot("--memory", len(ballast), "--top", "1", path)["ledger"]["folded"] == 0


def test_kernels_of_equal_time_are_listed_in_one_order(perfweir):
    lines = [row(kernel=f"k{index}") for index in range(20)]
    forwards, backwards = (list(totals(job_of(perfweir, HEADER + "".join(lines[::step])))["kernels"])
                           for step in (1, -1))
    assert forwards == backwards


def test_rows_of_xcds_make_one_dispatch(perfweir):
    header = "Dispatch_ID,GPU_ID,Kernel_Name,Start_Timestamp,End_Timestamp,XCC_Index,SQ_WAVES,TCC_REQ[0],TCC_REQ[15]\n"
    body = "\n" + "".join(f"{index},4,k,0,7,{xcd},5,{1 + xcd}.000000,9\n" for index in (0, 1, 1) for xcd in (0, 1))
    assert totals(job_of(perfweir, header + body)) == {
        "kernels": {"k": [3, 21, 7, 7, {"TCC_REQ": 63, "SQ_WAVES": 15}]},
        "devices": {"4": (3, {"TCC_REQ": [3, *[None] * 14, 27, 6, *[None] * 14, 27]})},
    }


def test_the_long_form_counts_a_dispatch_once_with_its_first_times(perfweir):
    first = [long_row(index, f"TCC_HIT[{channel}]", 1 + channel, process)
             for process in (7, 8) for index in range(0, 600, 3) for channel in (1, 0)]
    second = [long_row(index, "SQ_WAVES", "2.0", process, duration=99)
              for process in (7, 8) for index in range(0, 600, 3)]
    random.Random(4).shuffle(second)
    text = LONG_HEADER + "".join(first + second)
    assert totals(job_of(perfweir, text)) == {"kernels": {"k": [400, 4000, 10, 10, {"TCC_HIT": 1200, "SQ_WAVES": 800}]},
                                              "devices": {"2": (400, {"TCC_HIT": [400, 800]})}}
    assert job_of(perfweir, text + text)["summary"]["dispatches"] == 800


@pytest.mark.parametrize("zeros", [".0", ".000000", ".00000000e+00"])
def test_whole_numbers_may_have_a_point_and_zeros(perfweir, zeros):
    text = random_table(5, 300)
    assert totals(job_of(perfweir, re.sub(r"(,\d*[0-7])(?=,)", rf"\1{zeros}", text).replace(zeros, "", 1)))[
        "kernels"] == totals(job_of(perfweir, text))["kernels"]


def test_the_quick_way_through_long_rows_agrees_with_the_tokenizer(perfweir):
    chance = random.Random(6)
    names = ['"SQ_A"', "SQ_B", ' "TCC_HIT[1]" ', '"x,y"', '"x""y"', '""']
    values = ["7", '"8.0"', " 9 ", "", "nan", "-1", "1,2", "2.5", "0.00000000e+00", "10.00000000e+00"]
    lines = [f'{index // 9},"Agent 2",7,"k",{chance.choice(names)},{chance.choice(values)},100,110'
             for index in range(900)]
    alike, unlike = (perfweir.snapshot(perfweir.write("a.csv", LONG_HEADER + "".join(
        line + " " * (step * index % 7) + "\n" for index, line in enumerate(lines))), status=3) for step in (0, 1))
    assert (totals(alike["jobs"][0]), alike["ledger"]) == (totals(unlike["jobs"][0]), unlike["ledger"])


def test_rocprof_text_is_read_record_by_record(perfweir):
    def record(times):
        return f'dispatch[0], gpu-id(2), pid(4), kernel-name("f("a") [clone .kd]"){times}\n  TCC_HIT[1] (30)\n'

    text = record(", time(1,10,14,20)") + record(", time(1,10,9,20)") + record(", time(1,10,16,20)") + record("")
    assert totals(job_of(perfweir, text, "4_results.txt", status=3)) == {
        "kernels": {'f("a")': [3, 10, 4, 6, {"TCC_HIT": 90}]}, "devices": {"2": (3, {"TCC_HIT": [None, 90]})}}


def table(duration, **counters):
    return (f"Dispatch_ID,Kernel_Name,GPU_ID,Start_Timestamp,End_Timestamp{''.join(',' + name for name in counters)}\n"
            + 2 * f"0,k,1,0,{duration}{''.join(f',{value}' for value in counters.values())}\n")


def long_table(duration, **counters):
    return LONG_HEADER + "".join(long_row(index, name, value, duration=duration)
                                 for index in (1, 2) for name, value in counters.items())


STATS = '"Name","Calls","TotalDurationNs","AverageNs"\n"k [clone .kd]",2,10,5\n"fill(int*, int)",1,7,7\n'
FOLDERS = {
    "joined workload": {"pmc_perf.csv": table(5, SQ_A=1), "timestamps.csv": table(9), "sysinfo.csv": "a,b\n1,2\n",
                        "extra.csv": table(9, SQ_A=9, SQ_B=2), "pmc_kernel_top.csv": "Kernel_Name,Count\nk,2\n",
                        "out/pmc_1/host/3_counter_collection.csv": long_table(9, SQ_A=9)},
    "timestamps and passes": {"timestamps.csv": table(5), "pmc_perf_2.csv": table(9, SQ_A=1),
                              "pmc_perf_10.csv": table(9, SQ_A=9, SQ_B=2)},
    "passes without sysinfo.csv": {"results_pmc_perf_0.csv": long_table(5, SQ_A=1),
                                   "results_pmc_perf_SQ_LEVEL_WAVES_ACCUM.csv": long_table(9, SQ_A=9, SQ_B=2)},
    "rocprof's statistics": {"results.csv": table(5, SQ_A=1, SQ_B=2), "results.stats.csv": STATS,
                             "results.hip_stats.csv": STATS},
    "rocprofv3's statistics": {"7_counter_collection.csv": long_table(5, SQ_A=1, SQ_B=2), "7_kernel_stats.csv": STATS,
                               "7_marker_api_stats.csv": STATS},
    "one process": {"x_kernel_trace.csv": table(5), "x_counter_collection.csv": long_table(9, SQ_A=1, SQ_B=2)},
    "passes": {"pmc_2/host/31_counter_collection.csv": long_table(5, SQ_A=1),
               "pmc_10/host/17_counter_collection.csv": long_table(9, SQ_A=9, SQ_B=2)},
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_a_result_folder_counts_each_dispatch_and_counter_once(perfweir, kind):
    for name, content in FOLDERS[kind].items():
        perfweir.write(f"run/{name}", content)
    assert totals(perfweir.job("run"))["kernels"] == {"k": [2, 10, 5, 5, {"SQ_A": 2, "SQ_B": 4}]}


def test_the_processes_of_a_folder_add_up_on_their_own_nodes(perfweir):
    for name, duration in ("node1/10", 5), ("node1/11", 6), ("node2/10", 5):
        perfweir.write(f"run/{name}_kernel_trace.csv", table(duration))
    assert {device["node"]: device["calls"] for device in perfweir.job("run")["devices"]} == {"node1": 4, "node2": 2}


@pytest.mark.parametrize("name", ["GPU-ID", "gpu_id", "Gpu Id", "gpuId", "GPU", "GPU #", "Agent Id", "device.id"])
def test_the_column_of_the_gpu_is_found_however_it_is_spelt(perfweir, name):
    text = HEADER + row(0, gpu=0) + row(1, gpu=3)
    reworded = text.replace("gpu-id", name).replace("KernelName", "Kernel Name").replace("BeginNs", "begin_ns")
    clean = totals(perfweir.job(perfweir.write("b.csv", text)))
    assert totals(perfweir.job(perfweir.write("a.csv", reworded))) == clean


def test_a_column_that_may_be_the_gpu_under_another_name_is_pointed_out(perfweir):
    path = perfweir.write("a.csv", "Index,KernelName,which GPU,GPUBusy\n0,k,3,50\n")
    (said,) = perfweir.run("report", path).stderr.splitlines()
    assert 'no column GPU_ID, so all its dispatches count on one device; if "which GPU"' in said


@pytest.mark.parametrize("order", ["kernel replay", "replay under one time", "whole runs"])
def test_a_counter_that_several_passes_repeat_counts_once(perfweir, order):
    passes = [["TCC_HIT_sum", "SQ_WAVES"], ["SQ_WAVES", "TCC_MISS_sum"], ["GRBM_COUNT", "SQ_WAVES"]]
    if order == "replay under one time":
        passes[0].reverse()
    visits = [(index, number) for index in range(0, 15000, 3) for number in range(len(passes))]
    if order == "whole runs":
        visits.sort(key=lambda visit: visit[1])
    starts = [100, 100, 100] if order == "replay under one time" else [100, 200, 300]
    text = LONG_HEADER + "".join(f"{index},2,7,k,{name},3,{starts[number]},{starts[number] + 10}\n"
                                 for index, number in visits for name in passes[number])
    (kernel,) = job_of(perfweir, text)["kernels"]
    assert (kernel["calls"], kernel["time_ns"], kernel["metrics"]["hit_rate_pct"]) == (5000, 50000, 50)
    assert kernel["counters"] == dict.fromkeys(["SQ_WAVES", "TCC_HIT_sum", "TCC_MISS_sum", "GRBM_COUNT"], 15000)


def test_derived_ratios_are_averaged_and_derived_counts_summed(perfweir):
    means = ["EaWrStarveRate", "SPI_UTIL", "RDC_OPS_32_PER_SIMDCYCLE", "WAVE_DEP_WAIT", "WaveExec", "CU_NUM",
             "SerializedAtomicRatio", "vL1dBufCoalesceRate", "LdsBankConflict", "LDSBankConflict"]
    sums = ["MfmaFlopsF64", "TOTAL_32_OPS", "AggSysCycles", "Operations", "TCP_UTCL1_REQUEST_sum"]
    (kernel,) = job_of(perfweir, long_table(5, **dict.fromkeys(means + sums, 60)))["kernels"]
    assert (kernel["metrics"], kernel["counters"]) == (dict.fromkeys(means, 60), dict.fromkeys(sums, 120))


@pytest.mark.parametrize("position", [0, 2])
def test_a_start_of_0_is_no_time(perfweir, position):
    lines = [row(start=10**14, duration=7), row(start=10**14, duration=9)]
    lines[position:position] = [row(start=0, duration=10**14), row(start=0, duration=0)]
    assert totals(job_of(perfweir, HEADER + "".join(lines)))["kernels"]["k"][:4] == [4, 16, 7, 9]


def test_statistics_alone_give_calls_and_times_and_no_range_that_they_lack(perfweir):
    perfweir.write("results.csv", table(5))
    old = totals(job_of(perfweir, STATS, "results.stats.csv"))
    assert {name: figures[:4] for name, figures in old["kernels"].items()} == {"k": [2, 10, None, None],
                                                                               "fill(int*, int)": [1, 7, 7, 7]}
    assert perfweir.job("results.stats.csv", "results.csv")["summary"]["dispatches"] == 2
    new = perfweir.job("-", input="Name,Calls,TotalDurationNs,MinNs,MaxNs\nk,3,30,4,20\nj,x,1,1,1\n", status=3)
    assert totals(new)["kernels"]["k"][:4] == [3, 30, 4, 20]

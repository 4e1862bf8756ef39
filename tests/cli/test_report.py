import json
import os
import re
import shutil
import subprocess

import jsonschema
import pytest
from conftest import COMMAND, DATA, ROOT, device_pool, program

SAMPLE = DATA / "report-v1.json"
HOSTILE = "</script><img src=x onerror=document.title='broken'>\x1b[2J"


def changed(run, name, change):
    report = json.loads(SAMPLE.read_text())
    change(report)
    (run.folder / name).write_text(json.dumps(report))
    return name


def test_real_reports_match_the_schema(run):
    schema = json.loads((ROOT / "docs/report.schema.json").read_text())
    run.scenario("limit_of_64m", limit="64M", pinned_limit="64M", stacks="on")
    replayed = json.loads(run.cupool("replay", "--json", DATA / "resnet.csv").stdout)
    for report in [*map(run.read, run.files()), replayed]:
        jsonschema.validate(report, schema)
        assert set(report["pools"][-1]) <= set(schema["$defs"]["pool"]["properties"])


def test_summary_fits_one_screen(run):
    output = run.cupool("report", SAMPLE).stdout
    assert re.search(r"device 0 +16.0 MiB +34.0 MiB +1000 B +34.0 MiB +11 +81.8%", output)
    assert re.search(r"Live at exit +1 block, 1000 B\nMisuse +none\nConsistency +ok", output)
    assert len(output.splitlines()) <= 24


@pytest.mark.parametrize(
    ("figures", "advice"),
    [
        ({"free_wait_ns": 4_100_000_000, "waits_because": "x"}, "4.1 s of this 12.0 s run, despite CUPOOL_FREE"),
        ({"allocations": 40, "hits": 5, "misses": 35, "frees": 0}, "has its own pool, so the cache has little"),
        ({"allocations": 9000, "hits": 8000, "misses": 1000, "frees": 9000}, "cupool tune"),
        ({"double_frees": 1}, "invalid frees"),
        ({}, "cupool try"),
    ],
)
def test_advice(run, figures, advice):
    def change(report):
        report["process"]["elapsed_ns"] = 12_000_000_000
        report["pools"][0] |= figures

    assert advice in run.cupool("report", changed(run, "r.json", change)).stdout


def test_check(run):
    damaged = changed(run, "r.json", lambda report: report.update(consistency={"ok": False, "violations": ["gap"]}))
    run.cupool("report", "--check", SAMPLE)
    assert "1 block leaked" in run.cupool("report", "--check", "--leaks", SAMPLE, status=1).stderr
    assert "VIOLATED" in run.cupool("report", "--check", damaged, status=1).stdout


def test_diff(run):
    run.scenario("ten_pairs_and_a_leak", pool="observe")
    assert re.search(r"device driver calls +21 +2 +0.10x", run.cupool("diff", "report.json", SAMPLE).stdout)


def test_saved_again_reads_the_same(run):
    text = json.dumps(json.loads(SAMPLE.read_text()), indent=1, sort_keys=True)
    (run.folder / "r.json").write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    assert run.cupool("report", "r.json").stdout == run.cupool("report", SAMPLE).stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ('{"schema": 1, "pools": [{"kind": "dev', "cut off"),
        ('{"name": "other"}', "not a cupool report"),
        ("kind,op", "not a cupool report"),
        ('{"schema": 3}', "newer"),
        ('{"schema": 1,}', "not valid JSON"),
        ('{"schema": 1}', '"process" is missing'),
        pytest.param('{"a":' + "[" * 100_000, "nested", id="deep"),
        (None, "larger than 128 MiB"),
    ],
)
def test_bad_file_names_itself_and_the_cause(run, text, cause):
    (run.folder / "bad.json").write_text(text or "")
    if text is None:
        os.truncate(run.folder / "bad.json", 1 << 30)
    result = run.cupool("report", "bad.json", SAMPLE, status=2)
    assert result.stderr.startswith("cupool: bad.json: ")
    assert cause in result.stderr
    assert "1 report from 1 process" in result.stdout


@pytest.mark.parametrize("value", [2.22e31, -1e300, 1.5, 2**64, "7"])
@pytest.mark.parametrize("name", ["pid", "rank", "device", "hits", "id", "frames", "stack", "live_bytes"])
def test_a_number_that_does_not_fit_is_named(run, name, value):
    def change(report):
        stack = {"id": 1, "frames": [[0, value if name == "frames" else 16]]}
        usage = dict.fromkeys(["stack", "live_bytes", "live_blocks", "bytes_at_peak", "blocks_at_peak"], 1)
        report |= {"modules": ["app"], "stacks": [stack]}
        report["pools"][0]["call_sites"] = [usage]
        for part in (report["process"], report["pools"][0], stack, usage):
            if name in part and name != "frames":
                part[name] = value

    message = run.cupool("report", changed(run, "r.json", change), status=2).stderr
    assert f'r.json: "{name}" is not a whole number' in message


def test_call_sites_of_leaks_and_of_the_peak(run):
    assert len(run.scenario("call_sites", stacks="on")["stacks"]) == 2
    leaks, peak = run.cupool("report", "report.json").stdout.split("Live at the peak")
    assert re.search(r"3.0 MiB +1 block +try_allocate.* at gpu.h:\d+", leaks)
    assert re.search(r"200.0 MiB +4 blocks", peak)
    run.cupool("report", "--html", "page.html", "report.json")
    assert re.search(r"leak_one_block\S* at pooling.cpp:\d+", (run.folder / "page.html").read_text())


@pytest.mark.skipif(not shutil.which("mpirun"), reason="no Open MPI")
def test_ranks_under_mpirun(run):
    launcher = "mpirun", "--allow-run-as-root", "--oversubscribe", "-n", 4
    run.bare(*launcher, COMMAND, "run", "--report", "r%r.json", "--", program("scenarios"), "allocate_by_rank")
    assert run.files() == [f"r{rank}.json" for rank in range(4)]
    rows = run.cupool("report", ".").stdout.splitlines()[3:7]
    assert [(row.split()[0], "outlier" in row) for row in rows] == [(str(rank), rank == 2) for rank in range(4)]


@pytest.mark.parametrize("variables", [{"SLURM_PROCID": 5}, {"SLURM_PROCID": 0, "RANK": 5, "LOCAL_RANK": 1}])
def test_rank_from_srun_and_torchrun(run, variables):
    assert run.scenario("misuse", **variables)["process"]["rank"] == 5


def test_a_thousand_reports_fit_a_screen_or_two(run):
    for rank in range(1000):
        changed(run, f"{rank}.json", lambda report, rank=rank: report["process"].update(rank=rank))
    output = run.cupool("report", ".").stdout
    assert "1000 reports from 1000 processes" in output
    assert len(output.splitlines()) < 50


def test_dump_trim_and_watch(run):
    with run.stay(report="r.json") as process:
        assert run.cupool("watch", "--count", 2, "--interval", "10ms", process.pid).stdout.count("68.0 MiB") == 4
        assert run.cupool("trim", process.pid).stdout == "released 64.0 MiB\n"
        assert device_pool(run.read(run.cupool("dump", process.pid).stdout.strip()))["cached_bytes"] == 0
    assert process.returncode == 0


def test_a_process_that_is_not_listening_gets_no_signal(run):
    with run.stay(signal="off") as deaf, subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        for command in ("dump", "trim", "watch"):
            for process in (deaf, other):
                assert "no cupool listening" in run.cupool(command, process.pid, status=2).stderr
    assert (deaf.returncode, other.returncode) == (0, 0)


def test_strings_stay_text_in_the_terminal(run):
    name = changed(run, "r.json", lambda report: report["process"].update(program=HOSTILE, host=HOSTILE))
    for command in (["report", name], ["report", name, SAMPLE], ["diff", name, name]):
        assert "\x1b" not in run.cupool(*command).stdout


@pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium")
def test_page_with_100_000_blocks(run):
    report = run.scenario("many_live_blocks")
    report["process"]["program"] = HOSTILE
    (run.folder / "report.json").write_text(json.dumps(report))
    run.cupool("report", "--html", "page.html", "report.json")
    hover = """<script>const map = document.querySelectorAll("canvas")[1], box = map.getBoundingClientRect();
        map.onmousemove({clientX: box.left, clientY: box.top});</script>"""
    with open(run.folder / "page.html", "a") as page:
        page.write(hover)
    browser = "chromium", "--headless", "--no-sandbox", "--disable-background-networking", "--user-data-dir=profile"
    dom = run.bare(*browser, "--dump-dom", f"file://{run.folder}/page.html").stdout
    assert "<title>cupool report</title>" in dom
    assert '<h2 class="">&lt;/script&gt;&lt;img' in dom
    assert re.search(r'id="tip"[^>]*>segment 0x', dom)
    assert dom.count("<section") == 8


def test_advice_is_about_the_last_refusal_and_owns_up_to_stranded_memory(run):
    def refusal(time, requested):
        figures = {"allocated_bytes": 7000, "stranded_bytes": 300, "obtainable_bytes": 1700}
        return figures | {"time_ns": time, "cause": "driver", "requested_bytes": requested}

    def output(last):
        events = [refusal(1, 1 << 40), refusal(2, last) | {"reserved_bytes": 1 << 40}]
        name = changed(run, "r.json", lambda report: report["pools"][0].update(out_of_memory=events))
        return run.cupool("report", name).stdout

    assert re.search(r"first +1.0 TiB refused.*\n +last +2.0 KiB refused(.*\n)+.*CARVE=off", output(2000))
    assert "not because of this pool's cache" in output(2001)


def test_leaks_cannot_be_checked_without_an_exit_report(run):
    periodic = changed(run, "r.json", lambda report: report.update(reason="periodic"))
    assert "no report is from an exit" in run.cupool("report", "--check", "--leaks", periodic, status=1).stderr


def test_pinned_pools_are_told_apart(run):
    name = changed(run, "r.json", lambda report: report["pools"][1].update(host_flags=4, numa_node=1))
    assert "pinned 0 flags 4 node 1" in run.cupool("report", name).stdout


def test_the_page_does_not_replace_a_trace(run):
    run.cupool("report", "--html", "trace.csv", SAMPLE, status=2)
    assert run.files() == []

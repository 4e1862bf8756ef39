"""What the command says of reports from real programs, and of the ways that memory is obtained."""

import json
import lzma
import re
import shutil

import jsonschema
import pytest
from conftest import DATA, MIB, ROOT, device_pool, pool_of

REAL = json.loads(lzma.decompress((DATA / "real-reports.json.xz").read_bytes()))


def save(run, name):
    (run.folder / f"{name}.json").write_text(json.dumps(REAL[name]))
    return f"{name}.json"


@pytest.mark.parametrize(
    ("name", "true"),
    [
        ("nufft", "cupool try"),
        ("pytorch", r"Live at exit +108 blocks"),
        ("solver", "cupool try"),
        ("near-capacity", "90.2% of allocations reached the driver: .* cupool may not help"),
        ("starved", "but for 84.0 GiB held outside this pool: by other processes or their caches"),
        ("managed", "leaves out managed"),
    ],
)
def test_nothing_is_claimed_that_the_report_does_not_prove(run, name, true):
    output = run.cupool("report", save(run, name)).stdout
    assert re.search(true, output)
    assert not re.search("sav|leak|CUPOOL_FREE|not because", output, re.IGNORECASE)


def test_different_programs_are_named_and_not_compared(run):
    for name in REAL:
        save(run, name)
    output = run.cupool("report", ".").stdout
    assert [row.split()[1] for row in output.splitlines()[3:]] == [
        "cases",
        "cases",
        "ij",
        "ij_uvm",
        "python3",
        "python3",
    ]
    assert "outlier" not in output


@pytest.mark.parametrize("pool", ["on", "observe"])
def test_the_text_leads_with_where_the_time_went(run, pool):
    report = run.scenario("every_way_to_get_memory", pool=pool)
    jsonschema.validate(report, json.loads((ROOT / "docs/report.schema.json").read_text()))
    report["activity"]["arrays"]["ns"] = report["process"]["elapsed_ns"] = 10**12
    (run.folder / "report.json").write_text(json.dumps(report))
    lines = run.cupool("report", "report.json").stdout.splitlines()
    assert lines[2].startswith("where the time went")
    assert re.match(r"arrays +2 +1.6 KiB .* 100.0%", lines[3])
    assert lines[12].startswith("left to the driver" if pool == "on" else "pool ")
    pools = next(at for at, line in enumerate(lines) if line.startswith("pool "))
    assert [line.split()[0] for line in lines[pools + 1 : pools + 4]] == ["device", "pinned", "managed"]


def test_the_segment_map_of_the_peak(run):
    pool = device_pool(run.scenario("call_sites"))
    live = [size for segment in pool["peak_segment_map"] for _, size, state in segment["runs"] if state == "live"]
    assert sum(live) == pool["peak_occupied_bytes"] >= 200 * MIB


@pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium")
def test_the_page_leads_with_the_time_and_uses_the_terminal_s_words(run):
    run.scenario("call_sites")
    run.cupool("report", "--html", "page.html", "report.json")
    browser = "chromium", "--headless", "--no-sandbox", "--disable-background-networking", "--user-data-dir=profile"
    shown = run.bare(*browser, "--dump-dom", f"file://{run.folder}/page.html").stdout.split("</main>")[0]
    words = ["where the time went", "peak live", "peak held", "live at exit", "Segment map at the peak"]
    assert re.search(".*".join(words), shown, re.DOTALL)
    assert not re.search("reserved|leak", shown)


def test_managed_memory_has_stacks_and_is_replayed(run):
    recorded = pool_of("managed", run.scenario("managed_temporaries", trace="t.csv", stacks="on", idle_release="off"))
    assert re.search(r"Live at exit, by call site\n +1000 B +1 block", run.cupool("report", "report.json").stdout)
    replayed = pool_of("managed", json.loads(run.cupool("replay", "--json", "--idle-release", "off", "t.csv").stdout))
    # A replay pools the first block too.
    assert (replayed["allocations"], replayed["misses"]) == (301, recorded["misses"] - 1)


def test_a_new_trace_gets_no_managed_rows_of_an_earlier_version(run):
    (run.folder / "t.managed.csv").write_bytes((DATA / "ae3bd63/trace.managed.csv").read_bytes())
    run.scenario("ten_pairs_and_a_leak", trace="t.csv")
    assert "managed" not in run.cupool("replay", "t.csv").stdout


def test_nothing_is_fragmented_while_nothing_is_live(run):
    (run.folder / "t.csv").write_text("op,id,bytes\nalloc,1,4000000\nalloc,2,6000000\nfree,1,\nfree,2,\n")
    assert re.search(r"^device 0 .* -$", run.cupool("replay", "t.csv").stdout, re.MULTILINE)

"""What the command says of reports from real programs, and of the ways that memory is obtained."""

import json
import lzma
import re
import shutil
import sys

import jsonschema
import pytest
from conftest import DATA, MIB, ROOT, device_pool, unsanitized

REAL = json.loads(lzma.decompress((DATA / "real-reports.json.xz").read_bytes()))
DRIVER_PROGRAM = """
import ctypes, struct
cuda, word = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64
def status(name, *arguments):
    return getattr(cuda, name)(*(word(value) if isinstance(value, int) else value for value in arguments))
def call(name, *arguments):
    assert status(name, *arguments) == 0, name
def get(name, *arguments):
    result = word()
    call(name, ctypes.byref(result), *arguments)
    return result.value
call("cuInit", 0)
call("cuCtxSetCurrent", get("cuDevicePrimaryCtxRetain", 0))
"""


def activity_of(run, statements, **settings):
    run(sys.executable, "-c", DRIVER_PROGRAM + statements, report="report.json", **settings)
    return run.read("report.json")["activity"]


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
    assert [line.split()[0] for line in lines[12:16]] == ["pool", "device", "pinned", "managed"]


FLOAT, UNORM_INT16X2 = 0x20, 0xC4
LAYERED, CUBEMAP, SPARSE, DEFERRED_MAPPING = 0x01, 0x04, 0x40, 0x80


@unsanitized
@pytest.mark.parametrize(
    ("shape", "levels", "expected"),
    [
        ((8, 0, 0, UNORM_INT16X2, 2, 0), 1, 8 * 2 * 2),
        ((8, 4, 0, FLOAT, 1, 0), 0, 32 * 4),
        ((8, 4, 0, FLOAT, 1, 0), 2**32 - 1, (32 + 8 + 2 + 1) * 4),
        ((4, 4, 4, FLOAT, 1, 0), 2, (64 + 8) * 4),
        ((4, 4, 4, FLOAT, 1, LAYERED), 2, (16 + 4) * 4 * 4),
        ((4, 4, 6, FLOAT, 1, CUBEMAP), 2, (16 + 4) * 6 * 4),
        ((4096, 4096, 0, FLOAT, 1, SPARSE), 1, 0),
        ((4096, 4096, 0, FLOAT, 1, DEFERRED_MAPPING), 1, 0),
    ],
)
def test_an_array_counts_the_memory_that_it_gets(run, shape, levels, expected):
    arrays = activity_of(run, f"get('cuMipmappedArrayCreate', struct.pack('3Q3I4x', *{shape}), {levels})")["arrays"]
    assert (arrays["calls"], arrays["bytes"]) == (1, expected)


COPY_ENDS = """
size = 1 << 20
buffers = [ctypes.create_string_buffer(size) for _ in range(2)]
pageable, other = map(ctypes.addressof, buffers)
device, pinned = get("cuMemAlloc_v2", size), get("cuMemAllocHost_v2", size)
managed, ordered = get("cuMemAllocManaged", size, 1), get("cuMemAllocAsync", size, 0)
array = get("cuArrayCreate_v2", struct.pack("2Q2I", 1024, 1024, 1, 1))
HOST, ARRAY = 1, 3
def rows(to, source):
    ends = (struct.pack("2QI4Q", 0, 0, kind, at, 0, at, 1024 * (kind == HOST)) for kind, at in (source, to))
    call("cuMemcpy2D_v2", b"".join(ends) + struct.pack("2Q", 1024, 1024))
"""


@unsanitized
@pytest.mark.parametrize("pool", ["on", "observe"])
@pytest.mark.parametrize(
    ("copies", "counted"),
    [
        ("for end in device, managed, ordered: call('cuMemcpy', end, pageable, size)", 3),
        ("for end in device, managed, ordered: call('cuMemcpy', pageable, end, size)", 3),
        ("for end in other, pinned: call('cuMemcpy', end, pageable, size); call('cuMemcpy', pageable, end, size)", 0),
        ("rows((HOST, other), (HOST, pageable))", 0),
        ("for end in pageable, pinned: rows((ARRAY, array), (HOST, end)); rows((HOST, end), (ARRAY, array))", 2),
        ("for end in pageable, pinned: call('cuMemcpyHtoA_v2', array, 0, end, size)", 1),
        ("for end in pageable, pinned: call('cuMemcpyAtoH_v2', end, array, 0, size)", 1),
    ],
)
def test_pageable_copies_are_those_with_a_device_at_the_other_end(run, pool, copies, counted):
    figures = activity_of(run, COPY_ENDS + copies, pool=pool)["pageable_copies"]
    assert (figures["calls"], figures["bytes"]) == (counted, counted * MIB)


@unsanitized
@pytest.mark.parametrize("pool", ["on", "observe"])
@pytest.mark.parametrize(
    ("allocator", "copy"),
    [
        ("cuMemAlloc_v2", "'cuMemcpyDtoD_v2', short, device"),
        ("cuMemAlloc_v2", "'cuMemcpyDtoD_v2', device, short"),
        ("cuMemAllocHost_v2", "'cuMemcpyDtoH_v2', short, device"),
        ("cuMemAllocHost_v2", "'cuMemcpyHtoD_v2', device, short"),
    ],
)
def test_a_directed_copy_stops_at_the_end_of_a_block(run, pool, allocator, copy):
    size = 3 * MIB
    blocks = f"device, short = get('cuMemAlloc_v2', {2 * size}), get('{allocator}', {size})"
    activity_of(run, f"{blocks}; assert [status({copy}, {size} + more) for more in (0, 1)] == [0, 1]", pool=pool)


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
    recorded = run.scenario("managed_temporaries", trace="t.csv", stacks="on", idle_release="off")["managed_pools"][0]
    assert re.search(r"Live at exit, by call site\n +1000 B +1 block", run.cupool("report", "report.json").stdout)
    for trace in ("t.csv", "t.managed.csv"):
        replayed = json.loads(run.cupool("replay", "--json", "--idle-release", "off", trace).stdout)["managed_pools"][0]
        # A replay pools the first block too.
        assert (replayed["allocations"], replayed["misses"]) == (301, recorded["misses"] - 1)


def test_a_new_trace_leaves_no_managed_rows_of_the_last(run):
    run.scenario("managed_temporaries", trace="t.csv")
    (run.folder / "t.csv").unlink()
    run.scenario("ten_pairs_and_a_leak", trace="t.csv")
    assert "t.managed.csv" not in run.files()

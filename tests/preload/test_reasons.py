"""Why the report says that calls were left to the driver, and where it says that the time went."""

import re
import sys

import pytest
from conftest import MIB, ROOT, needs_two_cores, unsanitized
from test_activity import DRIVER_PROGRAM

pytestmark = unsanitized
HELPERS = """
MIB = 1 << 20
def pair(size, allocate="cuMemAlloc_v2", *flags):
    call("cuMemFree_v2", get(allocate, size, *flags))
def managed(size):
    pair(size, "cuMemAllocManaged", 1)
buffer = ctypes.create_string_buffer(64 * MIB)
host = ctypes.addressof(buffer)
def upload(size, allocate="cuMemAlloc_v2", *flags):
    call("cuMemcpyHtoD_v2", get(allocate, size, *flags), host, size)
def batch(*sizes):
    words = lambda values: (word * len(values))(*values)
    call("cuMemcpyBatchAsync_v2", words([get("cuMemAlloc_v2", size) for size in sizes]), words([host] * len(sizes)),
         words(sizes), len(sizes), struct.pack("6I", 1, 0, 0, 0, 0, 0), words([0]), 1, get("cuStreamCreate", 1))
def rows(width, height, name="cuMemcpy2D_v2", *stream):
    ends = [(1, host, 0), (2, 0, get("cuMemAlloc_v2", 2 * width * height))]
    packed = (struct.pack("2QI4Q", 0, 0, kind, on_host, on_device, 0, 2 * width) for kind, on_host, on_device in ends)
    call(name, b"".join(packed) + struct.pack("2Q", width, height), *stream)
"""
HOST_USE = "block = get('cuMemAllocManaged', 2 * MIB, 1); ctypes.memset(block, 1, 2 * MIB); call('cuMemFree_v2', block)"
CAPTURE = "get('cuMemAlloc_v2', MIB); call('cuStreamBeginCapture_v2', get('cuStreamCreate', 1), 2)"
THRESHOLD = "call('cuMemPoolSetAttribute', get('cuDeviceGetDefaultMemPool', 0), 4, ctypes.byref(word(0)))"
ARRAY = "get('cuArrayCreate_v2', struct.pack('2Q2I', 1024, 1024, 1, 1))"


def report_of(run, statements, **settings):
    run(sys.executable, "-c", DRIVER_PROGRAM + HELPERS + statements, report="report.json", **settings)
    return run.read("report.json")


@pytest.mark.parametrize(
    ("reason", "statements", "settings", "calls", "mib"),
    [
        ("nothing_cached", "pair(4 * MIB); pair(4 * MIB); pair(6 * MIB)", {}, 2, 10),
        ("too_large_to_cache", "pair(3000 * MIB)", {}, 1, 3000),
        ("new_large_size", "pair(128 * MIB)", {}, 1, 128),
        ("no_room_to_cache", "pair(MIB)", {"fits": "100%"}, 1, 1),
        ("unusable_memory", "pair(4 * MIB)", {"SIM_MISALIGN": 1}, 1, 4),
        ("unknown_ipc_layout", "pair(3 * MIB)", {"SIM_IPC_LAYOUT": 1}, 1, 3),
        ("own_memory_pool", f"{THRESHOLD}; get('cuMemAllocAsync', MIB, 0)", {}, 1, 1),
        ("write_combined", "get('cuMemHostAlloc', 8 * MIB, 4)", {}, 1, 8),
        ("managed_off", "managed(MIB)", {"managed": "off"}, 1, 1),
        ("managed_unsupported", "managed(MIB)", {"SIM_NO_CONCURRENCY": 1}, 1, 1),
        ("managed_several_contexts", "get('cuDevicePrimaryCtxRetain', 1); managed(MIB)", {}, 1, 1),
        ("managed_too_large", "managed(65 * MIB)", {}, 1, 65),
        ("managed_before_first_free", "managed(MIB); managed(MIB)", {}, 1, 1),
        ("managed_used_by_host", f"{HOST_USE}; managed(2 * MIB); managed(4 * MIB)", {}, 1, 2),
        ("small_copy", "for _ in range(16): upload(MIB // 16)", {}, 16, 1),
        ("small_copy", "batch(*[MIB // 16] * 16)", {}, 1, 1),
        ("staging_off", "upload(MIB)", {"copy_threads": "off"}, 1, 1),
        ("no_helper_threads", "upload(MIB)", {"copy_threads": 1}, 1, 1),
        ("coherent_device", "upload(MIB)", {"SIM_COHERENT": 1}, 1, 1),
        ("small_batch", "batch(MIB, MIB)", {}, 1, 2),
        ("mixed_batch", "batch(32 * MIB - 8, 8)", {}, 1, 32),
        ("buffered_upload", "rows(1024, 1024, 'cuMemcpy2DAsync_v2', 0)", {}, 1, 1),
        ("unusual_layout", f"call('cuMemcpyHtoA_v2', {ARRAY}, 0, host, MIB)", {}, 1, 1),
        *(
            pytest.param(reason, statements, {"copy_threads": 2} | settings, 1, mib, marks=needs_two_cores)
            for reason, statements, settings, mib in [
                ("too_little_copied", "upload(4 * MIB)", {}, 4),
                ("no_staging_memory", "upload(64 * MIB)", {"pinned_limit": "2M"}, 64),
                ("unusual_memory", "upload(MIB, 'cuMemAllocManaged', 1)", {}, 1),
                ("narrow_rows", "rows(32, MIB // 32)", {}, 1),
                ("graph_capture", f"{CAPTURE}; upload(MIB)", {}, 1),
            ]
        ),
    ],
)
def test_a_call_is_counted_under_its_reason(run, reason, statements, settings, calls, mib):
    figures = report_of(run, statements, **settings)["left_to_driver"][reason]
    assert (figures["calls"], figures["bytes"]) == (calls, mib * MIB)
    assert figures["ns"] > 0


@needs_two_cores
@pytest.mark.parametrize("driver_us", [0, 20_000])
def test_every_large_copy_is_staged_or_has_a_reason(run, driver_us):
    copies = "block = get('cuMemAlloc_v2', 4 * MIB)\nfor _ in range(200): call('cuMemcpyHtoD_v2', block, host, 4 * MIB)"
    report = report_of(run, copies, copy_threads=2, SIM_PAGEABLE_US=driver_us)
    reasons = {name: figures["calls"] for name, figures in report["left_to_driver"].items() if name != "nothing_cached"}
    assert "driver_is_as_fast" in reasons or driver_us
    assert sum(reasons.values()) + report["copies"]["to_device"]["staged_calls"] == 200


def test_observing_leaves_everything_to_the_driver_for_no_reason(run):
    assert report_of(run, "pair(MIB); managed(MIB); upload(8); upload(MIB)", pool="observe")["left_to_driver"] == {}


@pytest.mark.parametrize("pool", ["on", "observe"])
def test_the_time_of_a_free_includes_its_wait_even_after_many_quick_calls(run, pool):
    statements = """
for _ in range(500): pair(512)
nanoseconds, block = word(200_000_000), get("cuMemAlloc_v2", 512)
delay = get("cuModuleGetFunction", get("cuModuleLoadData", b""), b"delay")
call("cuLaunchKernel", delay, 1, 1, 1, 1, 1, 1, 0, 0, (ctypes.c_void_p * 1)(ctypes.addressof(nanoseconds)), 0)
call("cuMemFree_v2", block)"""
    report = report_of(run, statements, pool=pool)
    assert 100e6 < report["activity"]["device"]["ns"] < report["process"]["elapsed_ns"]


def test_the_text_and_the_page_name_the_costliest_reason_and_its_cure(run):
    report_of(run, "pair(MIB); upload(8 * MIB)", copy_threads="off", SIM_PAGEABLE_US=500_000)
    text = run.cupool("report", "report.json").stdout
    run.cupool("report", "--html", "page.html", "report.json")
    assert re.search(r"^left to the driver .*\ncopies, with CUPOOL_COPY_THREADS=off +1 +8\S* MiB", text, re.MULTILINE)
    for shown in text, (run.folder / "page.html").read_text():
        assert "on copies, with CUPOOL_COPY_THREADS=off. Unset CUPOOL_COPY_THREADS." in shown
        assert "allocations that found no cached block" in shown


def test_the_manual_explains_every_reason():
    names = re.findall(r"^  X\((\w+),", (ROOT / "pool/base/reasons.h").read_text(), re.MULTILINE)
    manual = (ROOT / "docs/reports.md").read_text()
    assert names
    assert [name for name in names if f"`{name}`" not in manual] == []

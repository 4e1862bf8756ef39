import json
import os
import pickle
import pty
import subprocess

import pytest
from conftest import COMMAND, DATA, HELD_OUT_TRACES, MIB, ROOT, TRACES, device_pool, read_trace

PLAIN = "kind,op,id,bytes\ndevice,alloc,1,5000000\npinned,alloc,1,256\ndevice,free,1,\ndevice,alloc,2,1234\n"
# The driver's own peaks on an H100.
BARE_MIB = {
    "resnet": 3470,
    "transformer": 8916,
    "two-models": 6112,
    "gpt2-training": 9094,
    "gpt2-generation": 1730,
    "fcn": 2512,
    "cupy": 100,
}


def replay(run, content, *flags, status=0):
    (run.folder / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    result = run.cupool("replay", "--json", *flags, "t.csv", status=status)
    return json.loads(result.stdout) if status == 0 else result.stderr


def peak_and_later_misses(run, name, *flags):
    """The peak in MiB, and the share of the allocations that miss in the trace's second half."""
    lines = read_trace(name).splitlines(keepends=True)
    half, whole = (
        device_pool(replay(run, "".join(part), "--capacity", "80G", *flags))
        for part in (lines[: len(lines) // 2], lines)
    )
    misses = (whole["misses"] - half["misses"]) / (whole["allocations"] - half["allocations"])
    return whole["peak_reserved_bytes"] / MIB, misses


@pytest.mark.parametrize("name", TRACES)
def test_recorded_traces(run, name):
    peak, misses = peak_and_later_misses(run, name)
    assert peak < 1.2 * BARE_MIB[name] + 32
    assert misses < (0.35 if name == "cupy" else 0.125)


@pytest.mark.parametrize("name", TRACES)
def test_recorded_traces_with_shared_segments(run, name):
    peak, misses = peak_and_later_misses(run, name, "--fill", "none")
    assert peak < 1.2 * BARE_MIB[name] + 32
    # The transformer frees twice the allowance in each step.
    assert misses < (0.011 if name == "transformer" else 0.01)


@pytest.mark.parametrize("name", TRACES + HELD_OUT_TRACES)
def test_traces_keep_the_footprint_with_a_larger_allowance(run, name):
    """More small segments are then cached, and a large miss has more of them to give back."""
    pool = device_pool(replay(run, read_trace(name), "--capacity", "140G"))
    assert pool["peak_reserved_bytes"] <= 1.2 * pool["peak_occupied_bytes"] + 32 * MIB


@pytest.mark.parametrize("fill", ["zero", "none"])
@pytest.mark.parametrize("name", HELD_OUT_TRACES)
def test_held_out_traces_stay_within_both_bounds(run, name, fill):
    report = replay(run, read_trace(name), "--capacity", "80G", "--fill", fill)
    pool = device_pool(report)
    assert pool["peak_reserved_bytes"] <= 1.2 * pool["peak_occupied_bytes"] + 32 * MIB
    assert 0 < report["slack"][0]["peak_bytes"] <= report["slack"][0]["allowance_bytes"] == 4096 * MIB


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", ";").upper().replace("5000000", "5.000.000").replace("256", "256,00"),
        "My trace,,,\n,,,\n" + PLAIN.replace("\n", "\n,,,\n\n"),
        PLAIN.replace("5000000", '"5,000,000"').replace("1234", "1234.0").replace("free", ' "Free" '),
        PLAIN.replace(",", "\t").encode("utf-16"),
        "bytes,id,note,op,kind\n5000000,1,a,alloc,device\n256,1,,alloc,pinned\n,1,,free,device\n1234,2,,alloc,device",
    ],
)
def test_spreadsheet_forms_give_the_same_report(run, variant):
    assert replay(run, variant) == replay(run, PLAIN)


def test_rmm_log(run):
    pool = device_pool(replay(run, (ROOT / "tests/fuzz/seeds/trace/rmm.csv").read_bytes()))
    assert (pool["allocations"], pool["frees"], pool["allocated_bytes"]) == (2, 1, 4096)


@pytest.mark.parametrize("rest", ["dev", "device,allo", "device,alloc,3", "device,alloc,3,"])
def test_cut_trace_replays_up_to_the_cut(run, rest):
    report = replay(run, PLAIN + rest)
    assert "line 6" in report["replay"]["cut"]
    assert report["pools"] == replay(run, PLAIN)["pools"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("device,grow,3,1", "neither alloc nor free"),
        ("host,alloc,3,1", "not device, pinned or managed"),
        ("device,alloc,3,-5", "not a plain whole number"),
        ("device,alloc,3,1.2E+07", "not a plain whole number"),
        ("device,alloc,3,256.000", "not a plain whole number"),
        ("device,alloc,3,99999999999999999999", "not a plain whole number"),
        ("device,alloc,3,1,024", "more fields"),
        ("device,alloc,3,", "bytes is missing"),
        ("device,alloc,2,1", "allocated already"),
    ],
)
def test_bad_row_names_its_line(run, row, cause):
    message = replay(run, f"{PLAIN}{row}\n", status=2)
    assert message.startswith("cupool: t.csv: line 6: ")
    assert cause in message


def test_a_recording_that_starts_in_the_middle_of_a_run(run):
    rows = "free,3,\nalloc,7,4194304\nalloc,8,512\nfree,5,\nfree,7,\nalloc,9,6291456\nfree,8,\nfree,9,\n"
    report = replay(run, "op,id,bytes\n" + rows)
    assert (device_pool(report)["allocations"], device_pool(report)["frees"]) == (3, 3)
    assert report["replay"]["unmatched_frees"] == {"count": 2, "first_line": 2}
    for command in ("replay", "tune"):
        assert "has not allocated: 2, the first in line 2\n" in run.cupool(command, "t.csv").stderr


@pytest.mark.parametrize(
    "line",
    ["[ 4242][10:00:00:000123][info  ] ----- RMM LOG BEGIN -----", "WARNING: slow, very slow, a, b, c, d, e, f, g"],
)
def test_a_line_of_another_log_is_skipped(run, line):
    header, first, *rest = (ROOT / "tests/fuzz/seeds/trace/rmm.csv").read_text().splitlines()
    clean = replay(run, "\n".join([header, first, *rest, ""]))
    mixed = replay(run, "\n".join([header, first, line, *rest, line, ""]))
    assert mixed["pools"] == clean["pools"]
    assert mixed["replay"]["foreign_lines"] == {"count": 2, "first_line": 3}
    assert "not rows of the trace: 2, the first in line 3\n" in run.cupool("replay", "t.csv").stderr


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("frames", [0, 300_000])
def test_a_pytorch_snapshot_is_named(run, protocol, frames):
    message = replay(run, pickle.dumps({"segments": ["x" * frames], "device_traces": [[]]}, protocol), status=2)
    assert "PyTorch memory snapshot" in message
    assert "cupool run --trace" in message


def test_foreign_and_newer_files(run):
    assert "empty" in replay(run, "", status=2)
    assert "no header" in replay(run, "a,b\n1,2\n", status=2)
    assert "longer than" in replay(run, "x" * 300_000, status=2)
    assert "newer version" in replay(run, "kind,op,id,bytes,version\ndevice,alloc,1,1,3\n", status=2)
    assert "always pools" in replay(run, PLAIN, "--pool", "observe", status=2)
    assert "--capacity" in replay(run, PLAIN, "--limit", "50%", status=2)


def test_a_recorded_trace_replays_to_the_same_figures(run):
    live = run.scenario("many_live_blocks", trace="own.csv")
    replayed = replay(run, (run.folder / "own.csv").read_bytes(), "--capacity", "4G")
    for key in ("allocations", "frees", "misses", "peak_reserved_bytes", "allocated_bytes"):
        assert device_pool(replayed)[key] == device_pool(live)[key]


def test_trace_of_version_1(run):
    pools = replay(run, (DATA / "trace-v1.csv").read_bytes())["pools"]
    assert [(pool["allocations"], pool["frees"]) for pool in pools] == [(11, 10), (10, 10)]


def test_progress_shows_on_a_terminal(run):
    (run.folder / "t.csv").write_text("kind,op,id,bytes\n" + "device,alloc,1,8\ndevice,free,1,\n" * 140_000)
    leader, follower = pty.openpty()
    subprocess.run([COMMAND, "replay", run.folder / "t.csv"], stderr=follower, stdout=subprocess.DEVNULL, check=True)
    assert b"replaying: " in os.read(leader, 1000)
    assert run.cupool("replay", "t.csv").stderr == ""


@pytest.mark.parametrize("name", TRACES)
def test_traces_fit_in_little_more_than_the_driver_needs(run, name):
    trace = read_trace(name)
    needed = device_pool(replay(run, trace))["peak_occupied_bytes"]
    for flags, margin in [((), 1.06 if name == "two-models" else 1.02), (("--carve", "off"), 1)]:
        capacity = int(needed * margin) + 8 * MIB
        assert device_pool(replay(run, trace, "--capacity", capacity, *flags))["failed_allocations"] == 0


@pytest.mark.parametrize("order", [1, -1])
def test_one_model_after_another(run, order):
    rows = ["kind,op,id,bytes"]
    for name, first_id, scale in [("resnet", 0, 1), ("transformer", 10**6, 0.6)][::order]:
        for line in (DATA / f"{name}.csv").read_text().splitlines()[1:]:
            kind, operation, number, size = line.split(",")
            rows.append(f"{kind},{operation},{int(number) + first_id},{size and int(int(size) * scale) + 1}")
    pool = device_pool(replay(run, "\n".join(rows) + "\n", "--capacity", "80G"))
    assert pool["peak_reserved_bytes"] <= 1.2 * pool["peak_occupied_bytes"] + 32 * MIB

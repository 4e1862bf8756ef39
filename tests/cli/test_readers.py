"""The readers of traces, reports and binaries, on input that is unusual or too much."""

import ctypes
import json
import re

import pytest
from conftest import COMMAND, DATA, ROOT

SAMPLE = DATA / "report-v1.json"
TIMED_ROWS = "alloc,1,5000000,1\nfree,1,,2\nalloc,2,8,30000000000\nalloc,3,90000000,30000000001\n"
TIMED = "op,id,bytes,time_ns\n" + TIMED_ROWS
READ_SIZE = 1 << 16


def replay(run, content):
    (run.folder / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return json.loads(run.cupool("replay", "--json", "t.csv").stdout)


@pytest.mark.parametrize(
    "header",
    [
        "Op,Id,Bytes,Time Ns",
        "op,id,bytes,time-ns",
        "op,id,bytes,TimeNs",
        "op,id,bytes,Time (ns)",
        "op,id,bytes,time\N{NO-BREAK SPACE}[ns]",
        "Op.,I.D.,(bytes),time.ns",
    ],
)
def test_respelled_headings(run, header):
    report = replay(run, f"{header}\n{TIMED_ROWS}{header}\n")
    assert report["replay"]["timed"]
    assert report == replay(run, TIMED)


def test_the_exact_heading_comes_first(run):
    rows = "".join(f"7,{row}\n" for row in TIMED_ROWS.splitlines())
    assert replay(run, "Time Ns,op,id,bytes,time_ns\n" + rows) == replay(run, TIMED)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "title",
    [
        pytest.param("x" * (READ_SIZE // 2 - 2) + "\N{ROCKET}", id="a pair across two reads"),
        pytest.param("\ud83d", id="a first half before the line end"),
        pytest.param("\ude80 title", id="a second half"),
        pytest.param("\N{KATAKANA LETTER A}" * 65_000, id="a line that grows as UTF-8"),
    ],
)
def test_utf16_titles(run, title, encoding):
    assert replay(run, f"\ufeff{title}\n{TIMED}".encode(encoding, "surrogatepass")) == replay(run, TIMED)


def test_utf16_with_grouped_digits_and_half_a_unit_at_the_end(run):
    text = TIMED.replace("5000000", "5\N{NARROW NO-BREAK SPACE}000\N{NARROW NO-BREAK SPACE}000")
    assert replay(run, text.encode("utf-16") + b"a") == replay(run, TIMED)


@pytest.mark.parametrize("note", [b'3" disk', b'say "a,b"', b"caf\xe9"])
def test_a_note_may_hold_anything(run, note):
    rows = b"".join(row + b"," + note + b"\n" for row in TIMED_ROWS.encode().splitlines())
    assert replay(run, b"op,id,bytes,time_ns,note\n" + rows) == replay(run, TIMED)


def report_under_cap(run, before, item, megabytes, cap, status=0):
    """Reports on the sample, with an array of that size in front of the key `before`."""
    array = f'"extra":[{f"{item}," * (megabytes * 10**6 // (len(item) + 1))}{item}],'
    (run.folder / "big.json").write_text(SAMPLE.read_text().replace(before, array + before, 1))
    result = run.bare("prlimit", f"--as={cap}", COMMAND, "report", "big.json", status=status)
    (run.folder / "big.json").unlink()
    return result


@pytest.mark.parametrize(("before", "item"), [('"schema"', "0"), ('"pid"', '""')])
def test_an_array_that_would_outgrow_the_memory_is_refused(run, before, item):
    assert "needs more memory" in report_under_cap(run, before, item, 120, 2 * 10**9, status=2).stderr


@pytest.mark.parametrize("item", ["0", "[]", '{"a":"b"}'])
def test_a_report_is_read_or_refused_under_any_cap(run, item):
    outcomes = set()
    for cap in (60, 90, 130, 180, 250, 350, 500, 700):
        result = report_under_cap(run, '"kind"', item, 6, cap * 10**6, status=None)
        outcomes.add((result.returncode, result.stderr))
    assert outcomes == {(0, ""), (2, "cupool: big.json: reading it needs more memory than this process may have\n")}


def test_a_long_list_in_a_managed_pool_is_read_whole(run):
    report = run.scenario("managed_temporaries")
    managed = report["pools"].pop()
    report |= {"schema": 1, "managed_pools": [managed]}
    blocks = managed["live_blocks"]
    blocks *= 70_000
    (run.folder / "long.json").write_text(json.dumps(report))
    run.cupool("report", "--html", "page.html", "long.json")
    assert (run.folder / "page.html").read_text().count(json.dumps(blocks[0], separators=(",", ":"))) == 70_000


def test_the_last_of_two_equal_keys_counts(run):
    (run.folder / "r.json").write_text('{"schema": [2], "pools": {"a": 1},' + SAMPLE.read_text()[1:])
    assert run.cupool("report", "r.json").stdout == run.cupool("report", SAMPLE).stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[1, 2]", "not a cupool report"),
        ("7", "not a cupool report"),
        ('{"schema": 1e999}', "out of range"),
        ('{"schema": 1} x', "not valid JSON at byte 15"),
        ('{"schema": 1, "a": tr', "cut off"),
        pytest.param(json.dumps(dict.fromkeys(range(1001))), "over 1,000 keys", id="wide"),
        pytest.param(json.dumps(dict.fromkeys(range(1000))), "not a cupool report", id="widest"),
        pytest.param('{"a":' * 33 + "0" + "}" * 33, "more than 32 levels", id="deep"),
        pytest.param('{"a":' * 32 + "0" + "}" * 32, "not a cupool report", id="deepest"),
    ],
)
def test_shapes_that_are_refused(run, text, cause):
    (run.folder / "r.json").write_text(text)
    assert cause in run.cupool("report", "r.json", status=2).stderr


def frames_shown(run, module, offset):
    report = json.loads(SAMPLE.read_text()) | {"modules": [str(module)], "stacks": [{"id": 1, "frames": [[0, offset]]}]}
    figures = ["stack", "live_bytes", "live_blocks", "bytes_at_peak", "blocks_at_peak"]
    report["pools"][0]["call_sites"] = [dict.fromkeys(figures, 1)]
    (run.folder / "r.json").write_text(json.dumps(report))
    run.cupool("report", "--html", "page.html", "r.json")
    return json.loads(re.search(r'"frames":(\[.*?"\])', (run.folder / "page.html").read_text())[1])


def build_library(run, *flags):
    """Its path, and the offsets of the calls in its hidden and its exported function."""
    path = run.folder / "libsolver.so"
    run.bare("g++", "-shared", "-fPIC", "-O1", *flags, ROOT / "tests/guests/call_site.cpp", "-o", path)
    copy = run.folder / "loaded.so"
    copy.write_bytes(path.read_bytes())
    library = ctypes.CDLL(str(copy))
    return path, library.call_from_hidden(), library.call_from_exported()


def test_a_stripped_library_names_only_the_functions_that_it_exports(run):
    path, hidden, exported = build_library(run, "-s")
    assert frames_shown(run, path, hidden) == [f"libsolver.so+{hidden:#x}"]
    assert frames_shown(run, path, exported) == [f"call_from_exported in libsolver.so+{exported:#x}"]


def test_a_symbol_table_names_hidden_functions(run):
    path, hidden, _ = build_library(run)
    assert frames_shown(run, path, hidden) == [f"solver::hidden(int) in libsolver.so+{hidden:#x}"]


@pytest.mark.parametrize("form", ["-gdwarf-4", "-gdwarf-5", "-gz", "without aranges", "in another file"])
def test_lines_and_inlined_calls(run, form):
    path, hidden, _ = build_library(run, "-g", *[form] * form.startswith("-"))
    if form == "without aranges":
        run.bare("objcopy", "--remove-section=.debug_aranges", path)
    if form == "in another file":
        run.bare("objcopy", "--only-keep-debug", path, "solver.debug")
        run.bare("objcopy", "--strip-all", "--add-gnu-debuglink=solver.debug", path)
    expected = ["solver::inlined() at call_site.cpp:15", "solver::hidden(int) at call_site.cpp:19"]
    assert frames_shown(run, path, hidden) == expected


@pytest.mark.parametrize("kept", [0, 40, 700, 9000])
def test_a_damaged_library_is_shown_by_offset(run, kept):
    path, hidden, _ = build_library(run, "-g")
    path.write_bytes(path.read_bytes()[:kept])
    assert frames_shown(run, path, hidden) == [f"libsolver.so+{hidden:#x}"]

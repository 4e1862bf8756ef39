"""What cupool try compares beside the output: the files that a program writes, and a time that it prints."""

import pytest
from conftest import unsanitized
from trying import TIMED, shell, try_script

pytestmark = unsanitized


def files_of(result):
    return {each["path"]: each["agreement"] for each in result["modes"][1]["files"]}


@pytest.mark.parametrize(
    ("script", "path", "agreement"),
    [
        ("echo 7 > r", "r", "same"),
        (": > r", "r", "same"),
        ("echo $mode > r", "r", "differs"),
        ("[ $turn = 4 ] && echo 8 > r || echo 7 > r", "r", "differs"),
        ("mkdir -p a/b; echo $mode > new; mv new a/b/r", "a/b/r", "differs"),
        ("echo $mode | cut -c1 > r; touch -d 2020-01-01 r", "r", "differs"),
        ("echo 7 > r; [ $mode = bare ] || echo 8 >> r", "r", "differs"),
        ("echo took $turn s, sum 7 > r", "r", "varies"),
        ("echo took $turn s, sum $mode > r", "r", "differs"),
        ("echo sum 7 >> log", "log", "same"),
        ("echo sum $mode >> log", "log", "differs"),
        ("head -c 1M /dev/zero > r", "r", "same"),
        ("head -c 1K /dev/zero >> r", "r", "same"),
        ("(head -c 1K /dev/zero; echo $mode) >> r", "r", "differs"),
        ("(head -c 1M /dev/zero; echo $mode) > r", "r", "differs"),
        ("(head -c 1M /dev/zero; echo $turn) > r", "r", "varies"),
        ("(seq 5000; echo $mode; seq 5000) > r", "r", "differs"),
        ("echo 7 > run-$turn.txt", "run-2.txt", "same"),
        ("mkdir run$turn; echo $mode > run$turn/r", "run2/r", "differs"),
        ("[ $mode = cupool ] || echo 7 > r", "r", "missing"),
        ("[ $mode = bare ] || echo oops > errors", "errors", "extra"),
        ("[ $turn != 3 ] || echo > another-job", "another-job", "irregular"),
        ("truncate -s 5G huge", "huge", "unread"),
    ],
)
def test_a_written_file(run, script, path, agreement):
    differs = agreement in ("differs", "missing", "extra")
    result = try_script(run, script, status=int(differs))
    assert files_of(result) == {path: agreement}
    assert result["verdict"] in ({"output_differs"} if differs else TIMED)
    assert (f"the file {path} " in result["summary"]) == differs
    named = any(note.endswith(f"compared: {path}.") for note in result["caveats"])
    assert named == (agreement in ("varies", "irregular", "unread"))


def test_the_line_that_differs_is_shown_and_can_be_ignored(run):
    script = "echo sum 7 > r; echo by $mode >> r"
    text = run.cupool("try", "--runs", 2, *shell(script), status=1).stdout
    assert "Line 2 of r differs (cupool):\n  bare:   by bare\n  cupool: by cupool\n" in text
    assert "Leave the line in your job script as it is" in text
    assert files_of(try_script(run, script, "--ignore", "by ")) == {"r": "same"}


@pytest.mark.parametrize("pattern", ["logs", "./logs/", "*.log", "logs/a*"])
def test_files_can_be_ignored(run, pattern):
    script = "mkdir -p logs; echo $mode > logs/a.log; echo 7 > r"
    assert files_of(try_script(run, script, "--ignore-files", pattern)) == {"r": "same"}


def test_only_written_regular_files_count(run):
    run.bare("sh", "-c", "echo input > data; mkfifo pipe; ln -s . loop; ln -s nowhere broken")
    assert files_of(try_script(run, "cat data", TMPDIR=run.folder)) == {}


def test_a_path_elsewhere_is_compared_once_it_is_named(run, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("results")
    (run.folder / "link").symlink_to(elsewhere)
    script = "echo $mode > link/r"
    assert files_of(try_script(run, script)) == {}
    for path, shown in [("link", "link/r"), (elsewhere, f"{elsewhere}/r"), ("link/r", "link/r")]:
        assert files_of(try_script(run, script, "--compare", path, status=1)) == {shown: "differs"}


def test_too_many_files_are_said_to_be_so(run):
    result = try_script(
        run,
        "mkdir -p many; seq 1001 | sed s,^,many/, | xargs touch; echo $mode > result",
        "--compare",
        "result",
        status=1,
    )
    assert not result["modes"][1]["files_complete"]
    assert files_of(result)["result"] == "differs"
    assert any("too many files" in note for note in try_script(run, "touch many/*")["caveats"])


def timed(bare, preloaded, stream=1):
    choice = f"[ $mode = bare ] && t='{bare}' || t='{preloaded}'"
    return f"{choice}; (echo took 9, warming; echo took $t, sum 7) | tee log >&{stream}"


@pytest.mark.parametrize(
    ("script", "verdict", "times"),
    [
        (timed(3, 2), "faster", [3, 2]),
        (timed(2, 3), "slower", [2, 3]),
        (timed("1.2 s", "950ms"), "faster", [1.2, pytest.approx(0.95)]),
        (timed(3, 2, stream=2), "faster", [3, 2]),
    ],
)
def test_a_printed_time_decides_and_is_no_result(run, script, verdict, times):
    result = try_script(run, script, "--metric", "took ([^,]+),")
    assert (result["verdict"], [each["metric"] for each in result["modes"]]) == (verdict, times)
    assert "by its own clock" in result["summary"]
    assert files_of(result) == {"log": "same"}


def test_the_table_has_the_printed_time(run):
    lines = run.cupool("try", "--runs", 2, "--metric", "took ([^,]+),", *shell(timed(3, 2))).stdout.splitlines()
    assert lines[0].split()[:4] == ["runs", "wall", "time", "metric"]
    assert " 2 2 to 2 1.50x faster " in " ".join(lines[2].split())


def test_the_rest_of_a_line_with_the_time_is_compared(run):
    assert try_script(run, "echo took 1, $mode", "--metric", "took (1)", status=1)["verdict"] == "output_differs"


def test_the_wall_time_decides_if_a_run_prints_no_time(run):
    result = try_script(run, timed(3, 0), "--metric", "took ([^,]+),")
    assert "own clock" not in result["summary"]
    assert any("rests on the wall time" in note for note in result["caveats"])


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--metric", "solved in (.*)", "matches no line"),
        ("--metric", "took (.*)", "not a time"),
        ("--compare", "reslut", "No such file"),
    ],
)
def test_a_flag_that_finds_nothing_ends_the_trial_after_one_run(run, flag, value, message):
    assert message in run.cupool("try", flag, value, *shell("echo took 1,5 s"), status=2).stderr
    assert (run.folder / "turns").read_text() == "bare\n"

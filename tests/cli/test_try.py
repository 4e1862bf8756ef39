"""cupool try. Verdicts on time come from saved results, so that no test depends on how fast anything runs."""

import fcntl
import itertools
import json
import os
import pty
import random
import shlex
import shutil
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from conftest import COMMAND, LIBRARY, MIB, program, unsanitized
from trying import CUDA, TIMED, command, shell, try_script

# Under a sanitizer the library cannot be preloaded into a shell by itself.
pytestmark = unsanitized

STEADY = [1.0, 1.01, 0.99, 1.0, 1.005]


def lines_of(run, name):
    return (run.folder / name).read_text().splitlines()


def start(run, *arguments, variables=None, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    environment = run.environment((), variables or {})
    return subprocess.Popen([COMMAND, "try", "--runs", "2", *arguments], env=environment, cwd=run.folder, **options)


def mode(name, times, agreement="same", gives_up=(), **fields):
    unknown = dict.fromkeys(["host_bytes", "gpu_bytes_by_process", "gpu_bytes_by_card"])
    return {
        "name": name,
        "job_line": f"line of {name}",
        "gives_up": gives_up,
        "stdout": {"agreement": agreement},
        "last_words": [],
        "runs": [unknown | {"seconds": time, "status": 0, "saw_cupool_work": True} | fields for time in times],
    }


def scaled(factor):
    return [time * factor for time in STEADY]


def judge(run, *modes, status=0, text=False):
    saved = {"schema": 1, "launch": "direct", "interrupted": False, "modes": modes}
    (run.folder / "saved.json").write_text(json.dumps(saved))
    output = run.cupool("try", "--from", "saved.json", *([] if text else ["--json"]), status=status).stdout
    return output if text else json.loads(output)


@pytest.mark.parametrize(
    ("bare", "preloaded", "verdict", "words"),
    [
        (STEADY, scaled(0.25), "faster", "4.00x faster"),
        (STEADY, scaled(0.95), "faster", "1.05x faster"),
        (STEADY, scaled(1.4), "slower", "40% slower"),
        (STEADY, scaled(0.99), "no_difference", "within the noise of 2%"),
        ([1, 1], [0.99, 0.99], "no_difference", "within the noise of 2%"),
        ([1.0, 1.3, 0.8, 1.2, 0.7], [0.9, 0.7, 1.1, 0.65, 1.0], "no_difference", "within the noise"),
        ([1, 1.1], [0.8, 0.9], "no_difference", "within the noise"),
        ([*STEADY[:4], 30], STEADY, "no_difference", "within the noise"),
        (STEADY, [*scaled(0.5)[:4], 30], "faster", "x faster"),
    ],
)
def test_verdict_on_time(run, bare, preloaded, verdict, words):
    result = judge(run, mode("bare", bare), mode("cupool", preloaded))
    assert result["verdict"] == verdict
    assert words in result["summary"]
    assert result["job_line"] == ("line of cupool" if verdict == "faster" else "line of bare")


def test_noise_is_the_margin_of_welch_s_test(run):
    # Both variances are 1, so the error is the root of 2/3, with four degrees of freedom.
    result = judge(run, mode("bare", [9, 10, 11]), mode("cupool", [8, 9, 10]))
    assert result["modes"][1]["noise"] == pytest.approx(2.776 * (2 / 3) ** 0.5 / 10, rel=0.005)
    assert "more --runs" in result["caveats"][0]


def test_noise_is_seldom_called_a_difference_and_a_gain_is_seldom_missed(run):
    generator = random.Random(1)

    def times(factor):
        return [factor * generator.lognormvariate(0, 0.05) for _ in range(5)]

    def verdicts(factor):
        return [judge(run, mode("bare", times(1)), mode("cupool", times(factor)))["verdict"] for _ in range(100)]

    assert verdicts(1).count("no_difference") >= 93
    assert verdicts(0.75).count("faster") >= 95


def test_a_gain_with_other_output_is_not_advised(run):
    result = judge(run, mode("bare", STEADY), mode("cupool", scaled(0.5), "differs"), status=1)
    assert (result["verdict"], result["job_line"]) == ("output_differs", "line of bare")


def test_an_opt_in_mode_must_agree_and_beat_the_milder_ones(run):
    modes = [mode("bare", STEADY), mode("cupool", scaled(0.5)), mode("level", scaled(0.499))]
    assert judge(run, *modes)["opt_in_job_line"] is None
    modes += [mode("mild", scaled(0.3), gives_up=["a barrier"]), mode("bold", scaled(0.299))]
    modes += [mode("wrong", scaled(0.1), "differs"), mode("crashing", [0.01], status=-11)]
    result = judge(run, *modes)
    assert (result["job_line"], result["opt_in_job_line"]) == ("line of cupool", "line of mild")
    text = judge(run, *modes, text=True)
    assert all(words in text for words in ("mild  a barrier", "DIFFERS", "signal 11", "3.33x faster than bare"))


def test_the_text_has_the_figures_and_ends_with_the_line(run):
    bare = mode("bare", STEADY, gpu_bytes_by_process=500 * MIB, host_bytes=100 * MIB)
    preloaded = mode("cupool", scaled(0.5), "varies", gpu_bytes_by_process=800 * MIB, host_bytes=101 * MIB)
    text = judge(run, bare, preloaded, text=True)
    row = " ".join(text.splitlines()[2].split())
    assert row == "cupool 5 501 ms 495 ms to 505 ms 2.00x faster 800.0 MiB as bare exit 0 - varies bare too"
    assert "300.0 MiB more GPU memory" in text
    assert "more host memory" not in text
    assert "varies between bare runs" in text
    assert text.endswith("In your job script:\n  line of cupool\n")


@pytest.mark.parametrize(
    ("bare_peaks", "peaks", "shown"),
    [
        ([640], [588], "as bare"),
        ([640], [500], "500.0 MiB"),
        ([640], [500, 300], "as bare"),
        ([9000], [9800], "as bare"),
    ],
)
def test_a_peak_is_shown_only_if_sampling_cannot_explain_it(run, bare_peaks, peaks, shown):
    modes = mode("bare", STEADY), mode("cupool", scaled(0.5))
    for each, its_peaks in zip(modes, (bare_peaks, peaks), strict=True):
        for timed, peak in zip(each["runs"], itertools.cycle(its_peaks)):
            timed["gpu_bytes_by_process"] = peak * MIB
    text = judge(run, *modes, text=True)
    assert f"faster {shown} unknown" in " ".join(text.split())
    assert "more GPU memory" not in text


def test_gpu_memory_is_never_measured_two_ways(run):
    bare = mode("bare", STEADY, gpu_bytes_by_process=1, gpu_bytes_by_card=2)
    result = judge(run, bare, mode("cupool", STEADY, gpu_bytes_by_card=3))
    assert [each["peak_gpu_bytes"] for each in result["modes"]] == [2, 3]
    result = judge(run, bare, mode("cupool", STEADY))
    assert [each["peak_gpu_bytes"] for each in result["modes"]] == [None, None]


def test_runs_in_turns_and_says_so(run):
    result = run.cupool("try", "--runs", 3, *shell("echo 42"))
    assert lines_of(run, "turns") == ["bare", "bare", "cupool", "cupool", "bare", "bare", "cupool"]
    assert result.stderr.startswith("cupool try runs this 7 times")
    assert all(f"\nrun {number} of 7: " in result.stderr for number in range(1, 8))
    assert result.stdout.splitlines()[2].split()[-4:] == ["exit", "0", "none", "same"]


def test_progress_stays_on_one_line_of_a_terminal_which_the_program_does_not_read(run):
    leader, follower = pty.openpty()
    process = start(run, "--", "cat", stdin=follower, stderr=follower)
    process.communicate(timeout=120)
    os.close(follower)
    shown = b""
    while b"run 5 of 5" not in shown:
        shown += os.read(leader, 1000)
    assert b"to warm up\r\x1b[Krun 2 of 5" in shown


def test_a_saved_result_reads_back_the_same(run):
    saved = run.cupool(
        "try", "--json", "--runs", 2, "--metric", "(7)", *shell("printf '7\\377'$mode | tee file"), status=1
    ).stdout
    (run.folder / "saved.json").write_text(saved)
    again = json.loads(run.cupool("try", "--json", "--from", "saved.json", status=1).stdout)
    assert again == json.loads(saved)


def test_no_files_are_left(run):
    scratch = run.folder / "100% scratch"
    scratch.mkdir()
    command = ["try", "--json", "--runs", 2, "--trace", "t.csv", *shlex.split(CUDA)]
    result = json.loads(run.cupool(*command, report="r.json", TMPDIR=scratch).stdout)
    assert result["verdict"] in TIMED
    assert result["modes"][1]["job_line"] == f"cupool run --report r.json --trace t.csv -- {CUDA}"
    assert list(run.folder.rglob("*")) == [scratch]


def test_settings_and_cupool_s_preload_reach_only_its_own_runs(run):
    other = program("liblookalike2.so")
    script = 'echo "$LD_PRELOAD,$CUPOOL_LIMIT,$CUPOOL_FREE,$CUPOOL_ASYNC" >> seen'
    arguments = ["try", "--json", "--runs", 2, "--fast", *shell(script)]
    result = json.loads(run(COMMAND, *arguments, preload=[LIBRARY, other], limit="1 GiB").stdout)
    assert set(lines_of(run, "seen")) == {f"{other},,,", f"{other}:{LIBRARY},1 GiB,defer,on"}
    preloaded = result["modes"][1]
    assert shlex.split(preloaded["job_line"]) == ["cupool", "run", "--fast", "--limit", "1 GiB", *command(script)]
    assert len(preloaded["gives_up"]) == 3


def test_the_job_line_survives_a_shell(run):
    words = ["printf", "%s|", "it's", "", "$HOME", "a b", "*", "~"]
    line = json.loads(run.cupool("try", "--json", "--runs", 2, *words).stdout)["job_line"]
    assert run.bare("sh", "-c", line).stdout == "it's||$HOME|a b|*|~|"


@pytest.mark.parametrize(
    ("script", "agreement"),
    [
        ("true", "empty"),
        ("echo 1; printf 2", "same"),
        ("[ $turn = 1 ] && echo compiling; echo 1", "same"),
        ("echo $mode", "differs"),
        ("[ $turn = 4 ] && echo rare; true", "differs"),
        ("echo 1; [ $mode = cupool ] || echo 2", "differs"),
        ("echo $turn", "varies"),
        ("echo took $turn s, sum 7", "varies"),
        ("echo took $turn s, sum $mode", "differs"),
        ("seq $turn", "varies"),
        ("seq $turn; echo $mode", "differs"),
        ("if [ $turn -lt 4 ]; then seq 3; else seq 3 -1 1; fi", "reordered"),
        ("if [ $mode = bare ]; then seq 3; else seq 3 -1 1; fi", "differs"),
        ("seq 100000", "same"),
        ("seq 5000; echo $mode; seq 5000", "differs"),
        ("echo $turn; seq 5000; echo $mode", "differs"),
        ("head -c 100000 /dev/zero; echo $mode", "differs"),
    ],
)
def test_output(run, script, agreement):
    result = try_script(run, script, status=int(agreement == "differs"))
    assert result["modes"][1]["stdout"]["agreement"] == agreement
    assert result["verdict"] in ({"output_differs"} if agreement == "differs" else TIMED)


def test_a_difference_is_shown_and_can_be_ignored(run):
    script = "echo sum 7; echo elapsed $mode; echo $mode >&2"
    text = run.cupool("try", "--runs", 2, *shell(script), status=1).stdout
    assert "Line 2 of the output differs (cupool):\n  bare:   elapsed bare\n  cupool: elapsed cupool\n" in text
    result = try_script(run, script, "--ignore", "elapsed")
    assert result["modes"][1]["stdout"] == {"agreement": "same"}
    assert any("standard error differs" in note for note in result["caveats"])


def test_cupool_s_own_messages_are_not_the_program_s(run):
    assert "cupool: " in run(*shlex.split(CUDA), log="debug").stderr
    assert try_script(run, "true", "--log", "debug")["modes"][1]["stderr"] == {"agreement": "empty"}


def test_huge_output_takes_little_memory(run):
    script = "head -c 100M /dev/zero; seq 2000000; grep VmHWM /proc/$PPID/status >> peaks"
    assert try_script(run, script)["modes"][1]["stdout"] == {"agreement": "same"}
    assert int(lines_of(run, "peaks")[-1].split()[1]) < 64 * 1024


def test_all_tries_each_mode_and_finds_the_ones_that_change_the_results(run):
    script = '[ "$CUPOOL_PINNED_BACKING" = huge ] && exit 3; [ "$CUPOOL_FREE" = defer ] && echo early; echo done'
    modes = {each["name"]: each for each in try_script(run, script, "--all")["modes"][2:]}
    wrong = {name: each["verdict"] for name, each in modes.items() if each["verdict"] not in TIMED}
    assert wrong == {"--pinned-backing huge": "fails", "--free defer": "output_differs", "--fast": "output_differs"}
    assert {"--free fence", "--async on"} <= modes.keys()
    assert all(each["gives_up"] and len(each["runs"]) == 2 - (each["verdict"] == "fails") for each in modes.values())


def test_all_repeats_no_mode(run):
    names = [each["name"] for each in try_script(run, "true", "--all", "--free", "defer", "--fill", "none")["modes"]]
    assert "--async on" in names
    assert not {"--free defer", "--fill none", "--fast"} & set(names)


def test_a_program_without_cuda(run):
    result = json.loads(run.cupool("try", "--json", "--runs", 2, "echo", "--runs").stdout)
    assert (result["verdict"], result["job_line"]) == ("unused", "echo --runs")


@pytest.mark.parametrize(
    ("script", "verdict", "words", "runs"),
    [
        ("echo no input >&2; exit 3", "fails_bare", "fails without cupool (exit 3)", 1),
        ("[ $turn != 5 ] || { echo no input; exit 3; }", "fails_bare", "fails without cupool (exit 3)", 5),
        ("[ $mode = bare ] || { echo no input >&2; kill -KILL $$; }", "fails", "fails under it (signal 9)", 3),
    ],
)
def test_a_failing_program(run, script, verdict, words, runs):
    text = run.cupool("try", "--runs", 2, *shell(script), status=1).stdout
    assert words in text
    assert "\n  no input\n" in text
    assert len(lines_of(run, "turns")) == runs
    (run.folder / "turns").unlink()
    assert try_script(run, script, status=1)["verdict"] == verdict


def test_a_program_that_loads_cupool_itself_is_refused(run):
    assert "loads cupool by itself" in run.cupool("try", "sh", "-c", f"{COMMAND} run -- {CUDA}", status=2).stderr
    assert run.files() == []


@pytest.mark.parametrize("source", ["file", "pipe"])
def test_every_run_gets_the_same_input(run, source):
    data = random.Random(1).randbytes(MIB)
    path = run.folder / "input"
    path.write_bytes(data)
    with path.open("rb") as file:
        process = start(run, *shell("cat > got$turn"), stdin=file if source == "file" else subprocess.PIPE)
        process.communicate(data if source == "pipe" else None, timeout=120)
    assert [(run.folder / f"got{turn}").read_bytes() == data for turn in range(1, 6)] == [True] * 5


def test_input_that_never_ends(run):
    reading, writing = os.pipe()
    os.write(writing, b"first\nsecond\n")
    start(run, *shell("head -1 >> got"), stdin=reading).communicate(timeout=120)
    os.close(writing)
    assert lines_of(run, "got") == ["first"] * 5


def test_closed_input(run):
    assert "has nothing to do here" in run.bare("sh", "-c", f"{COMMAND} try --runs 2 cat <&-").stdout


def test_ctrl_c_at_a_terminal_reaches_the_program_once(run):
    source = (
        "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT]); open('waiting', 'w').close()\n"
        "while True: print(signal.sigwaitinfo([signal.SIGINT]).si_pid, file=open('senders', 'a'), flush=True)"
    )
    os.mkfifo(run.folder / "waiting")
    leader, follower = pty.openpty()

    def take_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(follower, termios.TIOCSCTTY, 0)

    (run.folder / "senders").touch()
    process = start(run, sys.executable, "-c", source, preexec_fn=take_terminal, start_new_session=True)
    lines_of(run, "waiting")
    os.write(leader, b"\x03")
    assert b"Interrupted" in process.communicate(timeout=120)[0]
    assert process.returncode == -signal.SIGINT
    # The kernel's has no sender. A starved program may be killed before it notes even that.
    assert lines_of(run, "senders") in (["0"], [])


def test_a_process_left_behind_holds_nothing_up(run):
    result = try_script(run, "sleep 1000 & echo $! >> left; echo 1")
    for pid in lines_of(run, "left"):
        os.kill(int(pid), signal.SIGKILL)
    assert result["modes"][1]["stdout"] == {"agreement": "same"}


@pytest.mark.parametrize(
    ("number", "trap"),
    [(signal.SIGINT, ""), (signal.SIGTERM, ""), (signal.SIGUSR1, ""), (signal.SIGTERM, "trap '' TERM;")],
)
def test_an_interruption_stops_the_program_and_leaves_nothing(run, number, trap):
    scratch = run.folder / "scratch"
    scratch.mkdir()
    os.mkfifo(run.folder / "waiting")
    script = f"[ $turn = 4 ] || exit 0; {trap} sh -c 'echo ready > waiting; exec sleep 1000 3> alive'; true"
    os.mkfifo(run.folder / "alive")
    process = start(
        run, *shell(script), variables={"TMPDIR": scratch}, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    assert lines_of(run, "waiting") == ["ready"]
    with (run.folder / "alive").open() as alive:
        process.send_signal(number)
        output, _ = process.communicate(timeout=120)
        assert alive.read() == ""  # Returns once the grandchild has gone.
    assert process.returncode == -number
    assert output.decode().endswith("Interrupted, so there is no verdict.\n")
    assert [row.split()[:2] for row in output.decode().splitlines()[1:3]] == [["bare", "1"], ["cupool", "1"]]
    assert list(scratch.iterdir()) == []


def test_an_interruption_ends_what_earlier_runs_left_behind(run):
    os.mkfifo(run.folder / "waiting")
    script = "sleep 1000 & echo $! >> left; [ $turn = 3 ] || exit 0; echo ready > waiting; wait"
    process = start(run, *shell(script), preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    assert lines_of(run, "waiting") == ["ready"]
    process.terminate()
    process.communicate(timeout=120)
    assert [Path("/proc", pid).exists() for pid in lines_of(run, "left")] == [False] * 3


@pytest.mark.parametrize(
    ("line", "wrapped"),
    [
        ("mpirun -n 2 app -n 3", "mpirun -n 2 cupool run -- app -n 3"),
        ("mpirun --mca agent ssh -x A=1 -q app", "mpirun --mca agent ssh -x A=1 -q cupool run -- app"),
        ("mpiexec.hydra -genv A=1 -genv B 2 app", "mpiexec.hydra -genv A=1 -genv B 2 cupool run -- app"),
        ("srun -n8 --gres=gpu:1 -p test app", "srun -n8 --gres=gpu:1 -p test cupool run -- app"),
        ("mpirun --novel 2 app", "cupool run -- mpirun --novel 2 app"),
        ("mpirun -n 1 app : -n 1 other", "cupool run -- mpirun -n 1 app : -n 1 other"),
        ("mpirun --novel 2 cupool run -- app", "mpirun --novel 2 cupool run -- app"),
        ("cupool run -- srun app", "srun cupool run -- app"),
    ],
)
def test_cupool_goes_after_the_launcher(run, line, wrapped):
    for name in ("mpirun", "mpiexec.hydra", "srun"):
        (run.folder / name).symlink_to(shutil.which("true"))
    result = json.loads(run.cupool("try", "--json", "--runs", 2, "--", *line.split(), PATH=run.folder).stdout)
    assert [each["job_line"] for each in result["modes"]] == [wrapped.replace("cupool run -- ", ""), wrapped]
    assert any("launcher itself" in note for note in result["caveats"]) == wrapped.startswith("cupool")
    assert (result["modes"][0]["peak_host_bytes"] is None) == ("srun" in line)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="no mpirun")
def test_real_ranks(run):
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    ranks = ["sh", "-c", f"{CUDA}; echo $CUPOOL_FREE >> seen; echo rank $OMPI_COMM_WORLD_RANK"]
    result = json.loads(
        run.cupool("try", "--json", "--runs", 2, "--free", "fence", "--ignore-files", "seen", *launcher, *ranks).stdout
    )
    assert sorted(lines_of(run, "seen")) == [""] * 6 + ["fence"] * 4
    assert result["modes"][1]["stdout"]["agreement"] in ("same", "reordered")
    assert all(each["saw_cupool_work"] for each in result["modes"][1]["runs"])
    assert run.files() == ["seen"]


@pytest.fixture(scope="module")
def nvml(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    source = Path(__file__).with_name("fake_nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "libnvidia-ml.so.1"], check=True)
    return f"{folder}:{program('sim')}"


# Whatever holds at the first question of these has been sampled whole by the third.
UNTIL_SEEN = "for _ in 1 2 3; do rm -f asked; until [ -e asked ]; do sleep 0.01; done; done"


@pytest.mark.parametrize(
    ("before", "pid", "after", "measure", "peaks"),
    [
        (900, "$$", 900, "by_process", [300, 400]),
        (2, "1", 2, "by_card", [310, 410]),
        (2, "0", 2, "by_card", [310, 410]),
        (900, "1", 900, "unknown", [None, None]),
        (2, "1", 900, "unknown", [None, None]),
    ],
)
def test_gpu_memory(run, nvml, before, pid, after, measure, peaks):
    (run.folder / "card").write_text(f"{before * MIB} 0 0")
    script = (
        f"[ $turn = 1 ] && exit; own={400 * MIB}; [ $mode = bare ] && own={300 * MIB}; "
        f"echo $((own + {(before + 10) * MIB})) {pid} $own > new; mv new card; {UNTIL_SEEN}; "
        f"echo {after * MIB} 0 0 > new; mv new card"
    )
    result = try_script(run, script, LD_LIBRARY_PATH=nvml)
    assert result["gpu_measure"] == measure
    assert [each["peak_gpu_bytes"] for each in result["modes"]] == [peak and peak * MIB for peak in peaks]
    assert (result["modes"][0]["runs"][0]["gpu_bytes_by_card"] is None) == (900 in (before, after))


def test_host_memory_is_summed_over_processes(run, nvml):
    def holding(*command):
        return [
            sys.executable,
            "-c",
            f"import subprocess, sys; b = b'x' * {50 * MIB}; subprocess.run(sys.argv[1:])",
            *command,
        ]

    result = try_script(run, shlex.join(holding(*holding("sh", "-c", UNTIL_SEEN))), LD_LIBRARY_PATH=nvml)
    assert all(100 * MIB < each["peak_host_bytes"] < 300 * MIB for each in result["modes"])


def test_a_program_that_leaves_no_report_is_still_seen_at_work(run, nvml):
    until_started = '[ -z "$LD_PRELOAD" ] || until grep -q cupool-release /proc/$PPID/task/*/comm; do :; done'
    source = (
        "import ctypes, os; cuda = ctypes.CDLL('libcuda.so.1'); word = ctypes.c_void_p(); cuda.cuInit(0);"
        "cuda.cuDevicePrimaryCtxRetain(ctypes.byref(word), 0); cuda.cuCtxSetCurrent(word);"
        "cuda.cuMemAlloc_v2(ctypes.byref(word), ctypes.c_size_t(8));"
        f"os.system('{until_started}; {UNTIL_SEEN}'); os._exit(0)"
    )
    output = run.cupool("try", "--json", "--runs", 2, sys.executable, "-c", source, LD_LIBRARY_PATH=nvml).stdout
    assert json.loads(output)["verdict"] in TIMED


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "no program"),
        ("--runs 1 touch ran", "--runs accepts 2 to"),
        ("--runs 101 touch ran", "--runs accepts 2 to"),
        ("--runs many touch ran", "--runs"),
        ("--rnus 3 touch ran", "--rnus is not a flag of cupool try"),
        ("--limit 1,5G touch ran", "ambiguous"),
        ("--pool observe touch ran", "CUPOOL_POOL must be on"),
        ("--ignore '' touch ran", "--ignore needs some text"),
        ("--metric '(' touch ran", "not a regular expression"),
        ("--metric took touch ran", "needs one group"),
        ("-- mpirun cupool run --fast -- app", "give the flags to cupool try"),
        ("--from saved.json touch ran", "takes no program"),
        ("--from saved.json", "No such file"),
        ("--from /dev/null", "not a result of cupool try"),
    ],
)
def test_bad_input_runs_nothing(run, words, message):
    assert message in run.cupool("try", *shlex.split(words), status=2).stderr
    assert run.files() == []


@pytest.mark.parametrize(("seconds", "fields"), [(1e-10, {}), (1e10, {}), (1, {"metric": 0})])
def test_a_saved_time_that_is_out_of_range(run, seconds, fields):
    assert judge(run, mode("bare", [seconds], **fields), mode("cupool", [1]), status=2, text=True) == ""


def test_what_cannot_start(run):
    assert "cannot run ./nothing: No such file" in run.cupool("try", "./nothing", status=127).stderr
    assert "Permission denied" in run.cupool("try", run.folder, status=126).stderr
    assert "set TMPDIR" in run.cupool("try", "true", TMPDIR="nowhere", status=2).stderr


@pytest.mark.parametrize("modes", [[], [mode("bare", [0]), mode("cupool", [1])], [mode("bare", [1], "odd")] * 2])
def test_a_damaged_result(run, modes):
    assert judge(run, *modes, status=2, text=True) == ""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from conftest import LIBRARY, MIB, device_pool, program, unsanitized

SCENARIOS = program("scenarios")


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_default_report_name(run):
    assert run(SCENARIOS, "ten_pairs_and_a_leak").stdout == ""
    (name,) = run.files()
    report = run.read(name)
    assert name == f"cupool-scenarios-{os.uname().nodename}-{report['process']['pid']}.json"
    assert (report["schema"], report["reason"]) == (2, "exit")


def test_report_destinations(run):
    assert json.loads(run(SCENARIOS, "misuse", report="STDERR").stderr)["pools"]
    assert json.loads(run(SCENARIOS, "misuse", report="/dev/stdout").stdout)["pools"]
    run(SCENARIOS, "misuse", report="off")
    assert run.files() == []
    (run.folder / "link.json").symlink_to("job-7-3%.json")
    run(SCENARIOS, "misuse", report="job-%q{JOB}-%r%%.json", JOB=7, SLURM_PROCID=3)
    run(SCENARIOS, "exec_another", report="link.json")
    assert run.files() == ["job-7-3%.json", "link.json"]
    assert device_pool(run.read("job-7-3%.json"))["allocations"] == 11


def test_unwritable_report_warns_once(run):
    result = run(SCENARIOS, "real_out_of_memory", report="missing/report.json", report_every="1ms")
    assert result.stderr.count("\n") == 1
    assert "No such file or directory" in result.stderr


def test_a_full_disk_costs_one_warning_each(run):
    lines = run(SCENARIOS, "files_cannot_grow", trace="trace.csv").stderr.splitlines()
    assert [("trace" in line, "report" in line) for line in lines] == [(True, False), (False, True)]
    assert run.files() == ["trace.csv"]
    assert run(SCENARIOS, "misuse", trace="/dev/full", report="off").stderr.count("No space left") == 1


def test_bad_setting_falls_back_or_ends_the_process(run):
    report = run.scenario("misuse", strict="off", segment_size="1,5G", limt="1G")
    assert report["settings"]["segment_size"] == 32 * MIB
    assert sorted(line.split()[2] for line in report["stderr"].splitlines()) == ["CUPOOL_LIMT", "CUPOOL_SEGMENT_SIZE:"]
    assert "CUPOOL_LIMIT" in run(SCENARIOS, "misuse", limit="lots", strict="on", status=78).stderr


@pytest.mark.parametrize(("settings", "number"), [({}, signal.SIGRTMIN + 9), ({"signal": "usr1"}, signal.SIGUSR1)])
def test_signal_reports_overwrite_nothing(run, settings, number):
    with run.stay(report="r.json", **settings) as process:
        for count in (1, 2):
            process.send_signal(number)
            wait_for((run.folder / f"r.signal-{count}.json").exists)
    assert process.returncode == 0
    assert [run.read(name)["reason"] for name in run.files()] == ["exit", "signal", "signal"]
    assert run.read("r.json")["process"]["signal"] == number


def test_a_named_signal_is_harmless_from_the_start(run):
    assert run.scenario("early_signal", signal="SIGUSR1")["pools"]


def test_other_signals_are_left_alone(run):
    assert run.scenario("other_signals_are_left_alone")["process"]["signal"] is None


def test_a_killed_process_leaves_a_whole_report(run):
    with run.stay(report="r.json", report_every="20ms") as process:
        wait_for(lambda: (run.folder / "r.json").exists() and device_pool(run.read("r.json"))["frees"] == 1)
        process.kill()
    assert run.read("r.json")["reason"] == "periodic"


@pytest.mark.parametrize("report_every", ["off", "20ms"])
def test_processes_that_share_a_path_get_a_file_each(run, report_every):
    processes = [run.stay(report="r.json", trace="t.csv", report_every=report_every) for _ in range(4)]
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0] * 4
    pids = {run.read(name)["process"]["pid"] for name in run.files() if name.endswith(".json")}
    assert pids == {process.pid for process in processes}
    assert [(run.folder / name).read_text().count("\n") for name in run.files() if name.endswith("csv")] == [4] * 4


def test_the_report_of_a_paused_process_is_not_replaced(run):
    with run.stay(report="r.json", report_every="20ms") as paused:
        wait_for((run.folder / "r.json").exists)
        paused.send_signal(signal.SIGSTOP)
        with run.stay(report="r.json") as later:
            pass
        paused.send_signal(signal.SIGCONT)
    assert run.read("r.json")["process"]["pid"] == paused.pid
    assert run.read(f"r.{later.pid}.json")["process"]["pid"] == later.pid


def test_a_later_run_replaces_the_files_of_an_earlier_one(run):
    for _ in range(2):
        with run.stay(report="r.json", trace="t.csv") as process:
            pass
    assert run.files() == ["r.json", "t.csv"]
    assert run.read("r.json")["process"]["pid"] == process.pid


@unsanitized
def test_a_child_that_outlives_its_parent_does_not_keep_the_path(run):
    script = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1]).use_driver(); os.fork() or os.read(int(sys.argv[2]), 1)"
    waited_on, kept_open = os.pipe()
    command = [sys.executable, "-c", script, program("libon_demand_user.so"), str(waited_on)]
    environment = run.environment([LIBRARY], {"report": "off", "trace": "t.csv"})
    for _ in range(2):
        subprocess.run(command, env=environment, cwd=run.folder, pass_fds=[waited_on], check=True, timeout=120)
    os.close(kept_open)
    os.close(waited_on)
    assert run.files() == ["t.csv"]


@unsanitized
def test_files_are_written_without_a_library_that_fakes_times(run):
    for _ in range(2):
        run(SCENARIOS, "stay", report="r.json", trace="t.csv", preload=[LIBRARY, program("libtime_faker.so")])
    assert run.files() == ["r.json", "t.csv"]


def test_children_forked_before_cuda_pool_on_their_own(run):
    run(SCENARIOS, "early_fork", report="r.json", trace="t.csv")
    assert [device_pool(run.read(name))["allocations"] for name in run.files() if name.endswith("json")] == [1] * 3
    assert [(run.folder / name).read_text().count("\n") for name in run.files() if name.endswith("csv")] == [3] * 3


@unsanitized
def test_a_forked_child_can_look_up_the_driver(run):
    assert run.scenario("fork_beside_a_walk_of_the_libraries")["stderr"] == ""


@unsanitized
def test_children_forked_after_cuda_write_nothing(run):
    run.scenario("fork_beside_allocations", report_every="5ms")
    assert run.files() == ["report.json"]


@unsanitized
def test_a_forked_childs_free_passes_a_limiter_once(run):
    run.scenario("a_child_frees_through_a_look_up", preload=[LIBRARY, program("liblimiter.so")])


def test_frees_from_exit_handlers_and_destructors(run):
    assert device_pool(run.scenario("frees_at_exit", status=3))["frees"] == 2


inside_a_lock = pytest.mark.parametrize("function", ["cuEventRecord", "cuCtxRecordEvent", "cuMemPoolTrimTo"])


@unsanitized
@inside_a_lock
def test_exit_from_a_signal_handler_inside_a_lock(run, function):
    run(SCENARIOS, "a_handler_exits_inside_a_lock", status=3, timeout=30, INTERRUPTED=function)


@unsanitized
@inside_a_lock
def test_what_a_signal_handler_ends_inside_a_lock_does_not_leak(run, function):
    run.scenario("what_a_handler_ends_inside_a_lock_is_gone_afterwards", INTERRUPTED=function)


@unsanitized
@pytest.mark.parametrize(
    "name",
    [
        "a_callback_frees_inside_the_end_of_a_context",
        "a_handler_frees_inside_one_of_cupools_frees",
        "a_callback_ends_one_context_inside_the_end_of_another",
        "a_callback_frees_another_contexts_block_inside_a_reset",
        "contexts_that_a_handler_makes_and_ends_leave_no_trace",
        "a_handler_frees_beside_another_threads_capture",
        "what_is_postponed_in_cupools_own_function_is_done_at_its_end",
        "a_handler_destroys_the_context_that_cupool_works_in",
        "a_handler_gets_zeros_from_the_default_pool",
        "a_handler_gets_the_memory_that_it_frees",
        "a_handler_gets_its_own_blocks_back",
        "what_a_handler_makes_after_a_reset_lasts",
        "a_handler_gets_nothing_that_its_reset_is_yet_to_destroy",
        "a_callback_exports_a_block_of_the_context_that_ends",
    ],
)
def test_a_call_that_interrupts_another(run, name):
    run.scenario(name, INTERRUPTED="cuEventRecord")


@unsanitized
def test_an_export_inside_the_end_of_a_context_where_frees_do_not_wait(run):
    run.scenario("a_callback_exports_a_block_of_the_context_that_ends", free="fence")


@pytest.mark.parametrize("free", ["wait", "defer"])
def test_exit_while_threads_allocate(run, free):
    for _ in range(5):
        assert run.scenario("exit_beside_allocations", free=free, trace="t.csv", idle_release="1ms")["pools"]


@unsanitized
def test_directory_and_descriptors_may_change(run):
    assert device_pool(run.scenario("changes_directory_and_descriptors", trace="t.csv"))["frees"] == 20001

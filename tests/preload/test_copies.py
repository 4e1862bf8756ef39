import pytest
from conftest import DATA, MIB, needs_two_cores, program, unsanitized

pytestmark = needs_two_cores
# A number of threads holds on a busy machine too, and so slow a driver loses the race.
STAGING = {"copy_threads": 2, "SIM_PAGEABLE_US": 100_000}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("staging_memory_is_hidden_and_goes_back", {"idle_release": "200ms"}),
        ("staging_memory_yields_to_the_program", {"pinned_limit": "48M", "idle_release": "off"}),
        ("threads_and_devices_copy_at_once", {}),
        ("a_copy_is_no_cancellation_point", {"SIM_PAGEABLE_US": 0}),
        ("reset_beside_copies", {}),
        ("a_waiting_upload_holds_up_no_release_of_its_context", {}),
        pytest.param("fork_and_exit_beside_copies", {}, marks=unsanitized),
    ],
)
def test_staged(run, name, settings):
    report = run.scenario(name, **STAGING | settings)
    counts = report["copies"].values()
    assert 0 < sum(way["staged_calls"] for way in counts) < sum(way["calls"] for way in counts)
    assert all(way["staged_bytes"] == way["staged_calls"] * 8 * MIB for way in counts)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("the_driver_makes_every_copy", {"copy_threads": "off"}),
        ("the_driver_makes_every_copy", {"copy_threads": 1}),
        ("the_driver_makes_every_copy", {"pool": "observe"}),
        ("copies_on_one_core", {}),
        ("a_misaligned_ring_waits_for_no_other_stream", {"pinned_backing": "driver", "SIM_MISALIGN": 1}),
    ],
)
def test_not_staged(run, name, settings):
    report = run.scenario(name, **{"copy_threads": 2} | settings)
    assert [way["staged_calls"] for way in report["copies"].values()] == [0, 0]


@unsanitized
@pytest.mark.parametrize("call", ["a_free", "the_end_of_a_stream"])
def test_a_call_waits_for_a_staged_copy(run, call):
    report = run.scenario(f"{call}_waits_for_the_whole_of_another_threads_copy", **STAGING)
    assert report["copies"]["to_host"]["staged_calls"] > 0


@unsanitized
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a_handler_never_interrupts_the_crew", {}),
        ("a_handler_jumps_out_of_a_copy", {}),
        ("an_exit_in_a_copy_holds_up_no_thread", {}),
        ("a_handler_exits_in_a_clear", {"SIM_NO_POOLS": 1}),
        ("a_handler_resets_and_exits_in_a_copy", {}),
        ("a_handler_forks_while_pinned_pages_are_unmapped", {"pinned_backing": "huge"}),
        ("helpers_get_no_memory_that_their_keys_forbid", {}),
        ("helpers_do_not_inherit_niceness", {}),
        ("a_refused_mapping_unmaps_no_one_elses", {}),
    ],
)
def test_with_the_kernels_help(run, name, settings):
    result = run(program("scenarios"), name, status=None, strict="on", **STAGING | settings)
    if result.returncode == 77:
        pytest.skip("the machine lacks a feature or a privilege")
    assert result.returncode == 0, result.stderr


@unsanitized
def test_staged_copies_match_the_gpu(run):
    result = run(program("conformance"), strict="on", copy_threads=2, SIM_PAGEABLE_US=10_000)
    assert result.stdout.splitlines() == (DATA / "conformance.txt").read_text().splitlines()
    assert any(run.read(name)["copies"]["to_host"]["staged_calls"] for name in run.files())


@unsanitized
def test_doctor_times_staged_copies(run):
    output = run.cupool("doctor", "--bandwidth", "--sizes", "16M", copy_threads=2, SIM_PAGEABLE_US=100_000).stdout
    header, *rows = (line.split() for line in output.splitlines()[-3:])
    assert header[2:4] == ["pageable", "staged"]
    assert [row[3] for row in rows] == ["device", "host"]
    assert all(float(row[5]) > 0 for row in rows)


def test_a_trace_leaves_out_staging_memory(run):
    run.scenario("staging_memory_is_hidden_and_goes_back", idle_release="200ms", trace="t.csv", **STAGING)
    assert "pinned" not in (run.folder / "t.csv").read_text()


@unsanitized
def test_the_text_shows_copies(run):
    run.scenario("threads_and_devices_copy_at_once", **STAGING)
    text = run.cupool("report", "report.json").stdout
    assert all(words in text for words in ("Copied to device", "Copied to host", "% staged at"))


def test_a_copy_between_pooled_blocks_costs_no_query(run):
    run.scenario("a_copy_between_pooled_blocks_asks_the_driver_nothing")

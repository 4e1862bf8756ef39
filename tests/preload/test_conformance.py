import pytest
from conftest import DATA, LIBRARY, device_pool, program, unsanitized

RECORDED = DATA / "conformance.txt"


@unsanitized
def test_simulated_driver_matches_the_gpu(run):
    assert run.bare(program("conformance")).stdout.splitlines() == RECORDED.read_text().splitlines()


@unsanitized
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"pool": "observe"},
        {"pool": "off"},
        {"preallocate": "1G"},
        {"fill": "poison"},
        {"trace": "on"},
        {"managed": "off"},
        {"cache_limit": 0},
    ],
)
def test_preloaded_matches_the_gpu(run, settings):
    result = run(program("conformance"), strict="on", check="always", **settings)
    assert result.stderr == ""
    assert result.stdout.splitlines() == RECORDED.read_text().splitlines()


@unsanitized
def test_deferring_changes_nothing_of_managed_memory_or_the_default_pool(run):
    def last_parts(text):
        return text[text.index("managed 1000 base attribute:") :].splitlines()

    output = run(program("conformance"), strict="on", check="always", free="defer").stdout
    assert last_parts(output) == last_parts(RECORDED.read_text())


@pytest.mark.parametrize("driver", ["sim", "old_sim"])
@pytest.mark.parametrize("option", ["plain", "async", "capture"])
@pytest.mark.parametrize("free", ["wait", "fence", "defer"])
def test_frees_while_work_runs(run, free, option, driver):
    run.driver = driver
    settings = {"free": free, "async_": "on", "strict": "on", "idle_release": "20ms", "report_every": "20ms"}
    result = run(program("stress"), 6, 6000, option, report="report.json", trace="on", **settings)
    assert "corrupt_words 0" in result.stdout
    assert device_pool(run.read("report.json"))["allocated_bytes"] == 0


def test_soak_in_small(run):
    assert "corrupt_words 0" in run(program("stress"), 4, 8000, "soak", "async", free="defer", strict="on").stdout
    reports = [run.read(name) for name in run.files() if name.endswith(".json")]
    assert "exit" in {report["reason"] for report in reports}
    assert all(report["consistency"]["ok"] for report in reports)


@unsanitized
def test_stress_fails_without_the_barrier(run):
    # Preallocated memory stays mapped. A segment that went back under running work would fault before the count.
    kept = {"preallocate": "256M", "pinned_preallocate": "16M"}
    result = run(program("stress"), 4, 2000, preload=[LIBRARY, program("libno_barrier.so")], status=2, **kept)
    assert "corrupt_words 0" not in result.stdout

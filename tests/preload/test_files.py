"""Reports and traces beside links and files that are there already."""

import os

import pytest
from conftest import program

SCENARIOS = program("scenarios")
SECRET = "not cupool's\n"
NOBODY = 65534


def plant_link(run, name):
    target = run.folder / "target"
    target.write_text(SECRET)
    target.chmod(0o600)
    (run.folder / name).symlink_to(target)
    return target


def mode_of(path):
    return path.stat().st_mode & 0o777


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({}, "cupool-scenarios-$(uname -n)-$$.json"),
        ({"report": "."}, "cupool-scenarios-$(uname -n)-$$.json"),
        ({"report": "r-%p.json"}, "r-$$.json"),
        ({"report": "off", "trace": "on"}, "cupool-scenarios-$(uname -n)-$$.csv"),
    ],
)
def test_a_link_with_a_name_that_cupool_made_up_is_not_followed(run, settings, name):
    target = plant_link(run, "link")
    run("sh", "-c", f"mv link {name} && exec {SCENARIOS} misuse", **settings)
    assert (target.read_text(), mode_of(target)) == (SECRET, 0o600)
    (written,) = [path for path in run.folder.iterdir() if not path.is_symlink() and path != target]
    assert "device" in written.read_text()


def test_a_link_beside_a_named_file_is_not_followed(run):
    target = plant_link(run, "r.out-of-memory-1.json")
    run(SCENARIOS, "real_out_of_memory", report="r.json")
    assert target.read_text() == SECRET


@pytest.mark.parametrize("setting", ["report", "trace"])
def test_a_named_link_is_followed_and_its_target_keeps_its_permissions(run, setting):
    target = plant_link(run, "link")
    os.utime(target, (0, 0))
    run(SCENARIOS, "misuse", **{setting: "link"})
    assert "device" in target.read_text()
    assert mode_of(target) == 0o600
    assert (run.folder / "link").is_symlink()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a link away")
@pytest.mark.parametrize("setting", ["report", "trace"])
def test_another_users_link_is_not_followed(run, setting):
    target = plant_link(run, "link")
    os.lchown(run.folder / "link", NOBODY, NOBODY)
    run(SCENARIOS, "misuse", **{setting: "link"})
    assert target.read_text() == SECRET


@pytest.mark.parametrize("setting", ["report", "trace"])
def test_a_file_that_is_replaced_keeps_its_permissions(run, setting):
    old = run.folder / "old"
    old.touch(0o600)
    run(SCENARIOS, "misuse", report_every="1ms", **{setting: "old"})
    assert "device" in old.read_text()
    assert mode_of(old) == 0o600

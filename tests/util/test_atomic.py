import os
import signal
import subprocess
import sys

import pytest

from eges_c._util.atomic import check_writable, replacing


@pytest.fixture
def old(tmp_path):
    (tmp_path / "model").write_text("old")
    return tmp_path / "model"


def save(path, text):
    with replacing(path) as draft:
        draft.write_text(text)


def interrupted_save(path, fault):
    script = f"""
import os, resource, sys
from eges_c._util.atomic import replacing
with replacing(sys.argv[1]) as draft:
    draft.write_text("new")
    {fault}
    draft.write_text("new" * 1000)
"""
    return subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)


def test_a_kill_leaves_the_old_file_and_the_next_save_tidies_up(old):
    assert interrupted_save(old, "os.kill(os.getpid(), 9)").returncode == -signal.SIGKILL
    assert old.read_text() == "old"
    assert len(list(old.parent.iterdir())) == 2
    save(old.with_name("other"), "new")
    assert sorted(path.name for path in old.parent.iterdir()) == ["model", "other"]


def test_running_out_of_room_leaves_only_the_old_file(old):
    result = interrupted_save(old, "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))")
    assert f"File too large: '{old}'" in result.stderr
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_saves_at_the_same_time_leave_each_other_alone(old):
    with replacing(old) as draft:
        draft.write_text("slow")
        save(old, "quick")
    assert old.read_text() == "slow"


def test_links_and_permissions_are_kept(old):
    fresh, link = old.with_name("f" * 255), old.with_name("link")
    save(fresh, "new")
    assert fresh.stat().st_mode == old.stat().st_mode
    old.chmod(0o640)
    link.symlink_to(old)
    save(link, "new")
    assert link.is_symlink()
    assert (old.read_text(), old.stat().st_mode & 0o777) == ("new", 0o640)


@pytest.mark.parametrize(("name", "cause"), [(".", "a folder"), ("no/x", "no folder"), ("pipe", "regular")])
def test_bad_targets_are_refused_early(name, cause, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match=cause):
        check_writable(tmp_path / name)

import _thread
import subprocess
import sys
from unittest.mock import Mock

import pytest

from eges_c import EGES
from eges_c._util import threads


@pytest.mark.parametrize("workers", [1, 3])
def test_stop_iteration_in_a_job_is_raised(workers):
    with pytest.raises(StopIteration):
        threads.run_jobs(lambda *_: next(iter(())), range(9), workers)


def test_a_thread_that_cannot_start_names_the_remedy(monkeypatch):
    monkeypatch.setattr(_thread, "start_new_thread", Mock(side_effect=RuntimeError))
    with pytest.raises(OSError, match="only 1 of 4 threads: lower workers"):
        threads.run_jobs(print, range(9), 4)


@pytest.mark.parametrize(("quota", "cores"), [(None, 64), (0.5, 1), (2.0, 2), (2.5, 3), (100, 64)])
def test_a_cpu_quota_limits_the_cores(monkeypatch, quota, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "_cpu_quota", lambda: quota)
    assert threads.usable_cores() == cores


def test_a_small_query_does_not_read_the_limits(tmp_path):
    EGES([["a", "b"]] * 9, epochs=1).train().save(tmp_path / "m")
    script = "import sys; sys.modules['proclimits'] = None; from eges_c.cli import main; main()"
    for command in "recommend", "similar":
        subprocess.run([sys.executable, "-c", script, command, tmp_path / "m", "a"], check=True)

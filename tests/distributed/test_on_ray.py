"""Real Ray. Every cluster here is started by these tests, on 127.0.0.1."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from saved_models import orders
from simulation import simulated

from eges_c import EGES, DivergenceError, ItemGraph, distributed, read_events
from eges_c.distributed import ClusterError, actors
from eges_c.distributed.cluster import loopback_only

ray = pytest.importorskip("ray")
cluster_utils = pytest.importorskip("ray.cluster_utils")

ONE_THREAD = {"threads_per_worker": 1, "timeout": 120}


@pytest.fixture(scope="module", autouse=True)
def private_ray():
    """Keep Ray from finding other clusters, and from writing to the home folder."""
    # Not tmp_path, which is too long for the names of Ray's sockets.
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


def pid_of(pool, worker):
    return ray.get(pool.actors[worker].__ray_call__.remote(lambda _: os.getpid()))


def node_of(pool, worker):
    return ray.get(pool.actors[worker].__ray_call__.remote(lambda _: ray.get_runtime_context().get_node_id()))


@pytest.fixture
def before_call(monkeypatch):
    """Arranges for `act(pool)` to run once, just before the nth call of a method."""

    def arrange(method, nth, act):
        call, seen = actors.RayPool.call, []

        def watched(pool, worker, name, *arguments, **options):
            if name == method:
                seen.append(pool)
                if len(seen) == nth:
                    act(pool)
            return call(pool, worker, name, *arguments, **options)

        monkeypatch.setattr(actors.RayPool, "call", watched)
        return seen

    return arrange


def kill_first(pool):
    os.kill(pid_of(pool, 0), signal.SIGKILL)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"num_workers": 0}, ValueError, "num_workers"),
        ({"num_workers": "2"}, TypeError, "num_workers"),
        ({"threads_per_worker": 0}, ValueError, "threads_per_worker"),
        ({"merges": 0}, ValueError, "merges"),
        ({"timeout": 0}, ValueError, "timeout"),
        ({"address": 6379}, TypeError, "address"),
        ({"address": "127.0.0.1"}, ValueError, "host:port"),
        ({"address": "127.0.0.1:port"}, ValueError, "host:port"),
        ({"address": "auto"}, ClusterError, "no Ray cluster is running"),
        ({"model": "shop.eges"}, TypeError, "EGES"),
    ],
)
def test_bad_arguments(untrained, options, error, message):
    with pytest.raises(error, match=message):
        distributed.train(**{"model": untrained(), "num_workers": 2} | options)


def test_without_ray_the_error_names_the_extra(untrained, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ImportError, match=r"eges-c\[ray\]"):
        distributed.train(untrained(), 2)


def test_a_closed_port_is_an_error(untrained, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ClusterError, match=f"cannot reach a Ray cluster at {address}"):
            distributed.train(untrained(), 2, address=address)
        with pytest.raises(ClusterError, match="cannot reach"):
            distributed.export_neighbors(
                untrained().train(), tmp_path / "a.csv", num_workers=2, address=address
            )
    assert not ray.is_initialized()
    assert not list(tmp_path.iterdir())


def test_a_local_cluster_keeps_to_this_machine_and_stops(untrained, assert_same, before_call):
    def inspect(pool):
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        assert "dashboard" not in ray._private.worker._global_node.all_processes
        assert pool.threads == 1

    seen, environment = before_call("train", 1, inspect), dict(os.environ)
    assert_same(distributed.train(untrained(), 2, timeout=120), untrained().train(backend=simulated(2)))
    assert seen
    assert not ray.is_initialized()
    assert os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") == environment.get(
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
    )


def test_whole_events_and_the_ranker_reach_the_workers(untrained, assert_same, tmp_path):
    log = read_events(orders(80), weight="quantity")
    model = distributed.train(untrained(log), 2, **ONE_THREAD)
    expected = untrained(log).train(backend=simulated(2))
    assert_same(model, expected)
    assert model._snapshot.ranker.networks and model.recommend_users(log) == expected.recommend_users(log)
    distributed.export_neighbors(model, tmp_path / "shared.csv", num_workers=2, same="shelf", **ONE_THREAD)
    model.export_neighbors(tmp_path / "alone.csv", same="shelf")
    assert (tmp_path / "shared.csv").read_text() == (tmp_path / "alone.csv").read_text()


DRIVER = """
import os, signal, sys
import numpy as np
from eges_c import EGES, distributed

class Death:
    def on_epoch_end(self, model):
        os.kill(os.getpid(), signal.SIGKILL)

model = EGES(np.load(sys.argv[1]), epochs=2, workers=1, callbacks=[Death()])
distributed.train(model, 2, address=sys.argv[2], checkpoint=sys.argv[3], checkpoint_every=0, timeout=120)
"""


class TestThreeNodes:
    """The head has no CPUs, and each other node has one."""

    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def cluster():
        with loopback_only():
            cluster = cluster_utils.Cluster()
            try:
                checks = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
                cluster.add_node(num_cpus=0, include_dashboard=False, no_monitor=True, _system_config=checks)
                for _ in range(2):
                    cluster.add_node(num_cpus=1)
                ray.init(cluster.address, log_to_driver=False)
                yield cluster
            finally:
                ray.shutdown()
                cluster.shutdown()

    def test_walks_on_two_nodes_equal_the_simulation(
        self, untrained, sessions, assert_same, before_call, tmp_path
    ):
        walks = ItemGraph.from_sessions(sessions).walks(num_walks=4, walk_length=6, q=0.5)
        nodes = set()
        before_call("train", 1, lambda pool: nodes.update(node_of(pool, worker) for worker in range(2)))
        model = distributed.train(untrained(walks, objective="dot"), 2, **ONE_THREAD)
        assert len(nodes) == 2
        assert_same(model, untrained(walks, objective="dot").train(backend=simulated(2)))
        model.save(tmp_path / "model")
        assert EGES.load(tmp_path / "model").recommend([1, 2]) == model.recommend([1, 2])
        assert ray.is_initialized()

    def test_a_killed_worker_is_replaced(self, untrained, assert_same, before_call):
        before_call("merge", 15, kill_first)
        expected = untrained().train(backend=simulated(2))
        with pytest.MonkeyPatch.context() as patch:
            losses, recover = [], actors.RayPool.recover
            patch.setattr(
                actors.RayPool, "recover", lambda pool, loss: losses.append(loss) or recover(pool, loss)
            )
            assert_same(distributed.train(untrained(), 2, **ONE_THREAD), expected)
        assert losses

    def test_an_export_equals_one_machine_s_though_a_worker_dies(
        self, untrained, before_call, tmp_path, monkeypatch
    ):
        monkeypatch.setattr("eges_c.export.neighbors.BLOCK_PAIRS", 400)
        model, options = untrained().train(), {"different": "shelf", "candidates": range(500)}
        seen = before_call("__call__", 6, kill_first)
        report = distributed.export_neighbors(
            model, tmp_path / "a.csv", 7, num_workers=2, **ONE_THREAD, **options
        )
        assert len(seen) > 6
        assert report == model.export_neighbors(tmp_path / "b.csv", 7, **options)
        assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()

    def test_a_killed_driver_resumes(self, cluster, sessions, before_call, tmp_path):
        np.save(tmp_path / "sessions.npy", sessions)
        checkpoint = tmp_path / "checkpoint"
        command = [sys.executable, "-c", DRIVER, tmp_path / "sessions.npy", cluster.address, checkpoint]
        assert subprocess.run(command, check=False, timeout=300).returncode == -signal.SIGKILL
        seen, options = before_call("train", None, None), {"checkpoint": checkpoint, "checkpoint_every": 0}
        model = distributed.train(EGES(sessions, epochs=2, workers=1), 2, **ONE_THREAD, **options)
        assert len(seen) == 2 * 12, "each worker has a call for each chunk of the second epoch alone"
        assert not checkpoint.exists()
        unbroken = EGES(sessions, epochs=2, workers=1).train(backend=simulated(2), **options)
        np.testing.assert_array_equal(model.wv.vectors, unbroken.wv.vectors)

    def test_a_worker_s_error_reaches_the_caller(self, untrained):
        with pytest.raises(DivergenceError, match=r"^training diverged: lower alpha"):
            distributed.train(untrained(objective="dot", alpha=50), 1, **ONE_THREAD)

    def test_a_cluster_that_is_too_small_is_an_error(self, untrained):
        with pytest.raises(ClusterError, match=r"only 0 of 2 workers found room .* needs 2 free CPUs"):
            distributed.train(untrained(), 2, threads_per_worker=2, timeout=1)

    def test_another_address_is_not_ignored(self, untrained):
        with pytest.raises(ValueError, match="already connected"):
            distributed.train(untrained(), 2, address="local")

    def test_workers_that_keep_dying_are_an_error(self, monkeypatch):
        monkeypatch.setattr(actors, "MAX_FAILURES", 1)
        options = actors.ClusterOptions(1, None, 1, 120)
        with pytest.raises(ClusterError, match="died 2 times"), options.pool(lambda *_: os._exit(1), None, 1):
            pass

    def test_the_run_outlives_a_node(self, cluster, untrained, before_call):
        def remove_a_node(pool):
            [node] = (node for node in cluster.worker_nodes if node.node_id == node_of(pool, 0))
            cluster.remove_node(node, allow_graceful=False)
            pool.cluster = actors.ClusterOptions(2, None, 1, timeout=1)

        before_call("merge", 15, remove_a_node)
        with pytest.warns(UserWarning, match="going on with 1"):
            model = distributed.train(untrained(), 2, **ONE_THREAD)
        assert model.losses[-1] == pytest.approx(untrained().train().losses[-1], rel=0.03)


@pytest.mark.parametrize(
    ("cpus", "n_workers", "threads"),
    [([16] * 4, 4, 16), ([16] * 4, 6, 8), ([0, 8, 3], 3, 3), ([2], 4, 1), ([], 1, 1)],
)
def test_workers_share_the_cpus_by_default(cpus, n_workers, threads):
    assert actors._even_share(cpus, n_workers) == threads

"""Real Ray. Every cluster here is started by these tests, on 127.0.0.1."""

import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import tomllib
from functools import cache, partialmethod

import numpy as np
import pytest
from saved_models import orders
from simulation import simulated

from eges_c import EGES, DivergenceError, ItemGraph, distributed, read_events
from eges_c.distributed import ClusterError, actors
from eges_c.distributed.cluster import ATTEMPTS, connected
from eges_c.distributed.ray_internals import CHECKED, UV_SWITCH, joining, loopback_only

ray = pytest.importorskip("ray")
cluster_utils = pytest.importorskip("ray.cluster_utils")
psutil = pytest.importorskip("psutil")  # which Ray brings

ONE_THREAD = {"threads_per_worker": 1, "timeout": 120}
MERGES = 6  # each takes many calls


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
        patch.setenv("GRPC_ENABLE_FORK_SUPPORT", "0")  # spares the race that `ATTEMPTS` is for, and its waits
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.delenv(UV_SWITCH, raising=False)
        patch.setattr("ray._private.services._cached_find_gcs_addresses", cache(frozenset))
        yield


@pytest.fixture
def under_uv(monkeypatch):
    hook = "ray._private.runtime_env.uv_runtime_env_hook._get_uv_run_cmdline"
    monkeypatch.setattr(hook, lambda: ["uv", "run", "nightly.py"])


def started_here():
    return psutil.Process().children(recursive=True)


def pid_of(pool, worker):
    return ray.get(pool.actors[worker].__ray_call__.remote(lambda _: os.getpid()))


def node_of(pool, worker):
    return ray.get(pool.actors[worker].__ray_call__.remote(lambda _: ray.get_runtime_context().get_node_id()))


@pytest.fixture
def before_call(monkeypatch):
    """Arranges for `act(pool)` to run once, just before the nth call of a method."""

    def arrange(method, nth, act):
        seen = []

        def watched(pool, call, worker, name, *arguments, **options):
            if name == method:
                seen.append(pool)
                if len(seen) == nth:
                    act(pool)
            return call(pool, worker, name, *arguments, **options)

        for name in "call", "call_for_many":
            monkeypatch.setattr(actors.RayPool, name, partialmethod(watched, getattr(actors.RayPool, name)))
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


def test_a_local_cluster_keeps_to_this_machine_and_stops(untrained, assert_same, before_call, under_uv):
    def inspect(pool):
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        assert "dashboard" not in ray._private.worker._global_node.all_processes
        assert "working_dir" not in ray.get_runtime_context().runtime_env
        links = [
            link for process in [psutil.Process(), *started_here()] for link in process.net_connections()
        ]
        hosts = {end.ip.removeprefix("::ffff:") for link in links for end in (link.laddr, link.raddr) if end}
        assert hosts == {"127.0.0.1"}
        assert pool.threads == 1

    seen, environment = before_call("train", 1, inspect), dict(os.environ)
    model = distributed.train(untrained(), 2, merges=MERGES, timeout=120)
    assert_same(model, untrained().train(backend=simulated(2, MERGES)))
    assert seen
    assert not ray.is_initialized()
    for name in "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", UV_SWITCH:
        assert os.environ.get(name) == environment.get(name)


def test_joining_under_uv_uploads_only_on_request(under_uv, monkeypatch):
    def uploads():
        with joining(1):
            return "working_dir" in (ray._private.worker._maybe_modify_runtime_env(None, False) or {})

    assert not uploads()
    monkeypatch.setenv(UV_SWITCH, "1")
    assert uploads()


def test_no_cluster_starts_that_might_call_outside(untrained, monkeypatch):
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    with monkeypatch.context() as patch:
        patch.setenv("RAY_REDIS_ADDRESS", "127.0.0.1:1")
        with pytest.raises(ClusterError, match="RAY_REDIS_ADDRESS"):
            distributed.train(untrained(), 2)
    monkeypatch.setattr(ray, "__version__", "2.610.0")
    for address in None, "auto", "local":
        with pytest.raises(ClusterError, match=f"only with Ray {CHECKED}"):
            distributed.train(untrained(), 2, address=address)


def test_the_extra_asks_for_the_checked_version(pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    major, minor = map(int, CHECKED.split("."))
    assert project["optional-dependencies"]["ray"] == [f"ray[client]>={CHECKED},<{major}.{minor + 1}"]


STRANGER = """
import sys
from eges_c.distributed.cluster import connected

with connected(sys.argv[1], 1, 5):
    pass
"""

DRIVER = """
import os, signal, sys
import numpy as np
from eges_c import EGES, distributed

class Death:
    def on_epoch_end(self, model):
        os.kill(os.getpid(), signal.SIGKILL)

model = EGES(np.load(sys.argv[1]), epochs=2, workers=1, callbacks=[Death()])
saving = {"checkpoint": sys.argv[3], "checkpoint_every": 0}
distributed.train(model, 2, address=sys.argv[2], merges=2, timeout=120, **saving)
"""


class TestThreeNodes:
    """The head has no CPUs, and each other node has one."""

    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def cluster():
        with loopback_only():
            cluster = cluster_utils.Cluster()
            with socket.create_server(("127.0.0.1", 0)) as free:
                cluster.client_port = free.getsockname()[1]
            try:
                checks = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
                head = {"include_dashboard": False, "no_monitor": True, "_system_config": checks}
                cluster.add_node(num_cpus=0, ray_client_server_port=cluster.client_port, **head)
                for _ in range(2):
                    cluster.add_node(num_cpus=1)
                ray.init(cluster.address, log_to_driver=False)
                yield cluster
            finally:
                ray.shutdown()
                cluster.shutdown()

    @pytest.fixture
    def disconnected(self, cluster):
        ray.shutdown()
        yield
        ray.init(cluster.address, log_to_driver=False)

    def test_whole_events_and_the_ranker_reach_the_workers_from_afar(
        self, cluster, disconnected, untrained, assert_same, before_call, tmp_path
    ):
        before_call("merge", 3, lambda pool: ray.kill(pool.actors[0]))
        log = read_events(orders(80), weight="quantity")
        remote = {"num_workers": 2, "address": f"ray://127.0.0.1:{cluster.client_port}", **ONE_THREAD}
        model = distributed.train(untrained(log), merges=MERGES, **remote)
        expected = untrained(log).train(backend=simulated(2, MERGES))
        assert_same(model, expected)
        assert model._snapshot.ranker.networks and model.recommend_users(log) == expected.recommend_users(log)
        distributed.export_neighbors(model, tmp_path / "shared.csv", same="shelf", **remote)
        model.export_neighbors(tmp_path / "alone.csv", same="shelf")
        assert (tmp_path / "shared.csv").read_text() == (tmp_path / "alone.csv").read_text()

    def test_a_session_that_fails_to_start_is_asked_for_again(self, cluster, disconnected, monkeypatch):
        from ray.util.client.worker import Worker

        start, failures = Worker._server_init, []

        def flaky(*arguments):
            start(*arguments)
            if failures:
                raise ConnectionAbortedError(failures.pop())

        monkeypatch.setattr(Worker, "_server_init", flaky)
        address = f"ray://127.0.0.1:{cluster.client_port}"
        failures += ["the child died"]
        with connected(address, 1, 120):
            assert not failures and ray.cluster_resources()["CPU"] == 2
        failures += ["the child died"] * ATTEMPTS
        with pytest.raises(ClusterError, match="times to start a session: the child died"):
            connected(address, 1, 120).__enter__()
        assert not failures and not ray.is_initialized()

    def test_auto_finds_the_cluster_but_only_a_node_can_join(self, cluster, disconnected, monkeypatch):
        monkeypatch.setattr("ray._private.services.find_gcs_addresses", cache(lambda: {cluster.address}))
        monkeypatch.setattr("ray._private.services.find_bootstrap_address", lambda _: None)
        with connected("auto", 1, 120):
            assert ray.get_runtime_context().gcs_address == cluster.address
        monkeypatch.setattr("ray._private.services.find_node_ids", set)
        with pytest.raises(ClusterError, match=r"only on a node .* ray://"), connected(cluster.address, 1, 1):
            pass

    @pytest.mark.parametrize("remote", [False, True])
    def test_a_wrong_token_is_named(self, cluster, remote):
        address = f"ray://127.0.0.1:{cluster.client_port}" if remote else cluster.address
        command = [sys.executable, "-c", STRANGER, address]
        environment = os.environ | {"RAY_AUTH_TOKEN": secrets.token_hex()}
        run = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=False, timeout=300
        )
        assert re.search("ClusterError: .* did not let this process in: .*token", run.stderr), run.stderr

    def test_walks_on_two_nodes_equal_the_simulation(
        self, untrained, sessions, assert_same, before_call, tmp_path
    ):
        walks = ItemGraph.from_sessions(sessions).walks(num_walks=4, walk_length=6, q=0.5)
        nodes = set()
        before_call("train", 1, lambda pool: nodes.update(node_of(pool, worker) for worker in range(2)))
        model = distributed.train(untrained(walks, objective="dot"), 2, merges=MERGES, **ONE_THREAD)
        assert len(nodes) == 2
        assert_same(model, untrained(walks, objective="dot").train(backend=simulated(2, MERGES)))
        model.save(tmp_path / "model")
        assert EGES.load(tmp_path / "model").recommend([1, 2]) == model.recommend([1, 2])
        assert ray.is_initialized()

    def test_a_vector_field_trains_and_exports_as_on_one_machine(self, sessions, assert_same, tmp_path):
        rng = np.random.default_rng(0)
        side = {
            item: {"text": rng.normal(size=16) + np.cos(item % 20 * np.arange(16))} for item in range(620)
        }
        model, expected = (EGES(sessions, side, vector_size=32, epochs=2, workers=1) for _ in range(2))
        distributed.train(model, 2, merges=MERGES, **ONE_THREAD)
        assert_same(model, expected.train(backend=simulated(2, MERGES)))
        distributed.export_neighbors(model, tmp_path / "shared.csv", 5, num_workers=2, **ONE_THREAD)
        expected.export_neighbors(tmp_path / "alone.csv", 5)
        assert len(model.cold_items) == 20
        assert (tmp_path / "shared.csv").read_text() == (tmp_path / "alone.csv").read_text()

    def test_a_killed_worker_is_replaced(self, untrained, assert_same, before_call):
        before_call("merge", 7, kill_first)
        expected = untrained().train(backend=simulated(2, MERGES))
        with pytest.MonkeyPatch.context() as patch:
            losses, recover = [], actors.RayPool.recover
            patch.setattr(
                actors.RayPool, "recover", lambda pool, loss: losses.append(loss) or recover(pool, loss)
            )
            assert_same(distributed.train(untrained(), 2, merges=MERGES, **ONE_THREAD), expected)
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
        model = distributed.train(EGES(sessions, epochs=2, workers=1), 2, merges=2, **ONE_THREAD, **options)
        assert len(seen) == 2 * 12, "each worker has a call for each chunk of the second epoch alone"
        assert not checkpoint.exists()
        unbroken = EGES(sessions, epochs=2, workers=1).train(backend=simulated(2, 2), **options)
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

        before_call("merge", 7, remove_a_node)
        with pytest.warns(UserWarning, match="going on with 1"):
            model = distributed.train(untrained(), 2, merges=MERGES, **ONE_THREAD)
        assert model.losses[-1] == pytest.approx(untrained().train().losses[-1], rel=0.03)


@pytest.mark.parametrize(
    ("cpus", "n_workers", "threads"),
    [([16] * 4, 4, 16), ([16] * 4, 6, 8), ([0, 8, 3], 3, 3), ([2], 4, 1), ([], 1, 1)],
)
def test_workers_share_the_cpus_by_default(cpus, n_workers, threads):
    assert actors._even_share(cpus, n_workers) == threads

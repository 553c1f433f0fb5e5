"""All that eges-c needs of Ray beyond its public interface, for the versions whose source was checked.

Ray's switches are environment variables, but it reads most of them once, on import, and the caller may have
imported it already. So those are set twice: in the environment, which the processes that Ray starts inherit,
and where Ray keeps what it read. Everything is put back afterwards.
"""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from eges_c.distributed.pool import ClusterError

CHECKED = "2.61"  # pyproject.toml allows no other
UV_SWITCH = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"


def running_address(wanted: str | None) -> str | None:
    """Return the address that `ray.init` would join, given None or "auto". None means a new cluster."""
    address: str | None = _private("services").get_ray_address_from_environment(wanted, None)
    return address


@contextmanager
def loopback_only() -> Iterator[None]:
    """Make the Ray nodes that start inside the block listen on 127.0.0.1, and call nobody outside."""
    if "RAY_REDIS_ADDRESS" in os.environ:
        raise ClusterError("a local Ray cluster would contact the server in RAY_REDIS_ADDRESS: unset that")
    with (
        # Even with the dashboard and usage statistics off, this server asks cloud metadata addresses where
        # it runs. Ray has no switch for that.
        _replaced(_private("node").Node, "start_api_server", lambda *_, **__: None),
        _switched_off("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "ENABLE_RAY_CLUSTER"),
        _switched_off(UV_SWITCH, UV_SWITCH),
        _environment("RAY_USAGE_STATS_ENABLED", "0"),
    ):
        yield


@contextmanager
def joining(timeout: float) -> Iterator[None]:
    """Make `ray.init` give up on a cluster in about `timeout` seconds, and upload nothing unasked."""
    services = _private("services")
    find_node = partial(services.get_node_to_connect_for_driver, timeout_seconds=math.ceil(timeout))
    with ExitStack() as stack:
        stack.enter_context(_replaced(services, "get_node_to_connect_for_driver", find_node))
        stack.enter_context(_environment("RAY_gcs_server_port_wait_time_s", "1"))  # counts the attempts
        if UV_SWITCH not in os.environ:  # under `uv run`, Ray would upload the whole working folder
            stack.enter_context(_switched_off(UV_SWITCH, UV_SWITCH))
        yield


def _private(module: str) -> Any:
    if not (version := import_module("ray").__version__).startswith(f"{CHECKED}."):
        raise ClusterError(
            f"eges-c starts and joins clusters only with Ray {CHECKED}, since it cannot tell what Ray "
            f"{version} would contact or upload: install that version, or call ray.init yourself first"
        )
    return import_module(f"ray._private.{module}")


@contextmanager
def _switched_off(variable: str, constant: str) -> Iterator[None]:
    with _environment(variable, "0"), _replaced(_private("ray_constants"), constant, False):
        yield


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def _environment(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        del os.environ[name]
        if before is not None:
            os.environ[name] = before

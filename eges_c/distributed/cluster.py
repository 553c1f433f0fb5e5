"""Find a Ray cluster, or start one that keeps to this machine."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from unittest.mock import patch
from urllib.parse import urlsplit

from eges_c._util.extras import require
from eges_c.distributed.pool import ClusterError

CLIENT_PORT = 10001  # of a ray:// address that names none


@contextmanager
def connected(address: str | None, local_cpus: int, timeout: float) -> Iterator[None]:
    """Keep this process's connection if it has one. Otherwise make one, for the length of the block."""
    ray = require("ray", "ray")
    if ray.is_initialized():
        current = ray.get_runtime_context().gcs_address
        if address not in (None, "auto", current):
            raise ValueError(f"Ray is already connected to {current}: leave address out, or shut Ray down")
        yield
        return
    wanted = address or os.environ.get("RAY_ADDRESS") or None
    # `ray start` leaves its address in a file.
    found = ray._private.utils.read_ray_address() if wanted in (None, "auto") else wanted
    if wanted == "auto" and not found:
        raise ClusterError("no Ray cluster is running on this machine: start one, or give its address")
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if found in (None, "local"):
            with loopback_only():
                ray.init("local", num_cpus=local_cpus, include_dashboard=False, **quiet)
        else:
            try:
                # Ray itself would retry an address that does not answer for many minutes.
                socket.create_connection(_endpoint(found), timeout).close()
                with patch("ray._private.ray_constants.NUM_REDIS_GET_RETRIES", 1):
                    ray.init(found, **quiet)
            except OSError as error:
                raise ClusterError(
                    f"cannot reach a Ray cluster at {found} ({error}): check the address, "
                    'or use the address "local" for a cluster on this machine'
                ) from error
        yield
    finally:
        ray.shutdown()


@contextmanager
def loopback_only() -> Iterator[None]:
    """Make the Ray nodes that start inside the block listen on 127.0.0.1, and call nobody outside.

    Ray has no public switch for either. Even with the dashboard and usage statistics off, it starts an API
    server whose one job is to ask cloud metadata addresses where it runs, so that server is left out.
    """
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch("ray._private.node.Node.start_api_server"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch.dict(os.environ, settings),
    ):
        yield


def _endpoint(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname and (port := parts.port or (CLIENT_PORT if parts.scheme else None)):
            return parts.hostname, port
    raise ValueError(f'a Ray address is "host:port", "auto" or "local", not {address!r}')

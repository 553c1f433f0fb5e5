"""Find a Ray cluster, or start one that keeps to this machine."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from eges_c._util.extras import require
from eges_c.distributed.pool import ClusterError
from eges_c.distributed.ray_internals import joining, loopback_only, running_address

CLIENT_PORT = 10001  # of a ray:// address that names none
# Ray Client's server forks for each new client, and a race in gRPC kills about one such child in fifteen.
ATTEMPTS = 5
QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def connected(address: str | None, local_cpus: int, timeout: float) -> Iterator[None]:
    """Keep this process's connection if it has one. Otherwise make one, for the length of the block."""
    ray = require("ray", "ray")
    if ray.is_initialized():
        if address not in (None, "auto") and address != (current := ray.get_runtime_context().gcs_address):
            raise ValueError(f"Ray is already connected to {current}: leave address out, or shut Ray down")
        yield
        return
    try:
        found = running_address(address or None) if address in (None, "", "auto") else address
    except ClusterError:
        raise
    except ConnectionError:
        raise ClusterError(
            "no Ray cluster is running on this machine: start one, or give its address"
        ) from None
    try:
        if found is None or found == "local":
            with loopback_only():
                # Where Ray finds a TPU, it asks a metadata address for its kind.
                ray.init("local", num_cpus=local_cpus, resources={"TPU": 0}, include_dashboard=False, **QUIET)
        else:
            _join(ray, found, timeout)
        yield
    finally:
        ray.shutdown()


def _join(ray: Any, address: str, timeout: float) -> None:
    host, port = _endpoint(address)
    if remote := "://" in address:
        require("grpc", "ray")
    try:
        socket.create_connection((host, port), timeout).close()  # Ray itself would retry for many minutes
    except OSError as error:
        raise ClusterError(
            f"cannot reach a Ray cluster at {address} ({error}): check the address, "
            'or use the address "local" for a cluster on this machine'
        ) from error
    with joining(timeout):
        try:
            _open_session(ray, address)
        except ray.exceptions.AuthenticationError as error:
            raise ClusterError(
                f"the Ray cluster at {address} did not let this process in: {error}"
            ) from error
        except ConnectionAbortedError as error:
            raise ClusterError(
                f"the Ray cluster at {address} failed {ATTEMPTS} times to start a session: {error}"
            ) from error
        except ConnectionError as error:
            advice = (
                "check that this is the port of its Ray Client server, and that this machine has its token"
                if remote
                else "HOST:PORT names the head of a cluster, and works only on a node of that cluster. "
                f"From elsewhere, use ray://HOST:{CLIENT_PORT}"
            )
            raise ClusterError(f"cannot join the Ray cluster at {address}: {advice}") from error


def _open_session(ray: Any, address: str) -> None:
    for _ in range(ATTEMPTS - 1):
        with suppress(ConnectionAbortedError):
            ray.init(address, **QUIET)
            return
        ray.shutdown()
    ray.init(address, **QUIET)


def _endpoint(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname and (port := parts.port or (CLIENT_PORT if parts.scheme else None)):
            return parts.hostname, port
    raise ValueError(f'a Ray address is "host:port", "ray://host:port", "auto" or "local", not {address!r}')

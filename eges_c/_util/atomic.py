"""Replace a file whole or not at all."""

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]
PREFIX = ".eges-partial-"
LOCK = ".lock"


def check_writable(path: PathLike) -> None:
    """Raise now the OSError that writing `path` would raise after long work."""
    with _workspace(_target(path)):
        pass


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a path of the same name to write to, which replaces `path` if the block succeeds.

    A symbolic link is followed, and a replaced file's permissions and owner are kept.
    """
    target = _target(path)
    with _workspace(target) as folder:
        draft = folder / Path(path).name
        try:
            yield draft
            _sync(draft)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                error.filename = str(target)
            raise
        # The old file may be absent, or its owner not ours to give; some file systems have no modes.
        with suppress(OSError):
            os.chown(draft, -1, target.stat().st_gid)
            os.chown(draft, target.stat().st_uid, -1)
        with suppress(OSError):
            shutil.copymode(target, draft)
        draft.replace(target)
    with suppress(OSError):  # not every file system can sync a folder
        _sync(target.parent)


def _target(path: PathLike) -> Path:
    given = Path(path).expanduser()
    if given.is_dir() or os.fspath(path).endswith(os.sep):
        raise IsADirectoryError(f"cannot write {path}: it is a folder. Name a file in it")
    if given.exists() and not given.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    if given.exists() and not os.access(given, os.W_OK):
        raise PermissionError(f"cannot write {path}: the file is read-only")
    target = Path(os.path.realpath(given))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    return target


@contextmanager
def _workspace(target: Path) -> Iterator[Path]:
    """Give a private folder beside `target`. It is locked while in use, so one left by a kill shows."""
    _remove_abandoned(target.parent)
    try:
        folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=target.parent))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    try:
        with (folder / ".locking").open("w") as lock:
            with suppress(OSError):  # without locks, the folder is never taken for abandoned
                fcntl.flock(lock, fcntl.LOCK_EX)
                Path(lock.name).rename(folder / LOCK)
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):
            with (folder / LOCK).open("r+") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

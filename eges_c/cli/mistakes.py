"""Put the library's errors into the words of the command line."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import click

from eges_c.errors import DivergenceError

_NOUNS = {"side_info": "the item table", "sentences": "the log"}
_NAME = re.compile(
    r"""(?<!\w)'[^']*'|"[^"]*"                   # users' ids and column names stay as they are
    | (?:read_\w+\()(?P<called>\w+)=\.\.\.\)     # read_items(item=...)
    | (?<![\w/.-])(?P<name>[a-z_]+)(?![\w/-]|\.\w)(?P<assigned>=(?:True|False)?)?""",
    re.VERBOSE,
)
_RULE = re.compile(r" (must|needs|\()")  # as in "window must be at least 1"
_NO_THREAD = re.compile("can't start new thread|Resource temporarily unavailable|launch worker thread")


class MistakeError(click.ClickException):
    """Already in the words of the command line."""


@contextmanager
def explained(flags: Mapping[str, str]) -> Iterator[None]:
    """Turn what a user can cause into a message. `flags` gives the option for each Python argument."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (ValueError, TypeError, KeyError, OSError, MemoryError, ImportError, DivergenceError) as error:
        raise MistakeError(_message(error, flags)) from error
    except Exception as error:
        if not (message := _shortage(error)):
            raise
        raise MistakeError(message) from error


def _shortage(error: Exception) -> str | None:
    """Name what the machine ran out of. Python, DuckDB and Arrow have no type for a thread that fails."""
    if type(error).__name__ == "OutOfMemoryException":  # DuckDB's, which is too slow to import for this
        return "out of memory while reading: free some, or read fewer files at once"
    if _NO_THREAD.search(str(error)):
        return "the system allows no more threads: raise its limit on processes or memory"
    return None


def _message(error: Exception, flags: Mapping[str, str]) -> str:
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename}: {error.strerror}"
    text = str(error.args[0] if isinstance(error, KeyError) and error.args else error)
    return respell(text, flags) or ("out of memory" if isinstance(error, MemoryError) else repr(error))


def respell(text: str, flags: Mapping[str, str]) -> str:
    """Write `min_count=5` as `--min-count 5`. A plain word counts as a name only where it is used as one."""

    def spell(match: re.Match[str]) -> str:
        name, assigned = match["called"] or match["name"], match["assigned"]
        if name not in flags:
            return _NOUNS.get(match[0], match[0])
        if assigned == "=False":
            return flags[name].replace("--", "--no-", 1)
        if assigned:
            return flags[name] + " " * bool(re.match(r"[^\s.,]", text[match.end() :]) and assigned == "=")
        leads = match.start() == 0 and _RULE.match(text, match.end())
        is_advised = text.endswith(("lower ", "raise "), 0, match.start())
        return flags[name] if "_" in name or match["called"] or leads or is_advised else name

    return _NAME.sub(spell, text)

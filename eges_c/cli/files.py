"""Open what commands are given, and keep outputs off inputs."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import eges_c
from eges_c._util.atomic import check_writable
from eges_c.cli.mistakes import MistakeError, explained
from eges_c.cli.output import note, some
from eges_c.cli.program import Given
from eges_c.data import names
from eges_c.data.files import DATA_SUFFIXES, find_files, format_of, named_as_text
from eges_c.data.names import fold
from eges_c.errors import BadRowError, NoItemsError
from eges_c.tables import delimited

if TYPE_CHECKING:
    from eges_c.data.vocabulary import Key, Vocabulary
    from eges_c.model import EGES


def check_output(path: str, inputs: Iterable[str | None], exports: bool = False) -> None:
    """Refuse a path that cannot be written, or that holds an input or another of the user's tables.

    An export replaces earlier ones, and tells them from other tables by itself.
    """
    if not path:
        raise MistakeError("the name of an output file is empty")
    check_writable(path)
    target = Path(path)
    if not target.exists():
        return
    for source in filter(None, inputs):
        with suppress(FileNotFoundError):  # its reader says so
            if any(map(target.samefile, find_files(source))):
                raise MistakeError(f"writing {path} would overwrite the input {source}: choose another name")
    # As in `eges train -o logs/*.csv`, where the shell makes a log the output.
    is_data = target.suffix.lower() in DATA_SUFFIXES and target.stat().st_size
    if is_data and not exports:
        raise MistakeError(f"{path} seems to hold a log or a table: choose another name, or delete it first")


def check_model_output(path: str, checkpoint: str | None, inputs: list[str | None]) -> None:
    check_output(path, inputs)
    if checkpoint is not None:
        check_output(checkpoint, inputs)
        if len({os.path.realpath(name) for name in (path, checkpoint)}) == 1:
            raise MistakeError(f"{path} cannot be both the model and the checkpoint: choose another name")


def load_model(path: str, mmap: bool, machine: Given | None = None) -> "EGES":
    from eges_c.model import EGES

    if not Path(path).exists():
        raise MistakeError(f"there is no model at {path!r}: check the path, or make one with 'eges train'")
    given, model = machine or {}, EGES.load(path, mmap)
    model.workers, model.progress = given.get("workers"), given.get("progress")
    return model


def read_ids(path: str) -> "list[Key]":
    """Read the ids of a table, which needs no header, or the lines of a .txt file that has none."""
    with explained({}):  # the log's options do not apply here
        first, header = find_files(path)[0], None
        if format_of(first) == "CSV":
            if not any(map(str.strip, delimited.lines(first, "utf-8"))):
                return []
            known = names.usual("item") | {"id"}
            columns = delimited.find_layout(first, delimited.Dialect(known)).names
            if known.isdisjoint(map(fold, columns)):
                if is_plain_text(path):
                    return list(filter(None, map(str.strip, delimited.lines(first, "utf-8"))))
                header = ["item", *(f"column {at}" for at in range(2, len(columns) + 1))]
        try:
            return list(eges_c.read_items(path, fields=[], header=header).items)
        except NoItemsError:
            return []
        except BadRowError as error:  # Commands cannot skip rows of a list, so do not advise it.
            raise ValueError(*error.args) from error


def is_plain_text(path: str) -> bool:
    return named_as_text(path) and Path(path).is_file()


def among(keys: "list[Key]", known: "Vocabulary", label: str) -> "list[Key]":
    """Return the known ids, with a note on the others."""
    found = (known.rows(keys) >= 0).tolist()
    if unknown := [key for key, is_known in zip(keys, found, strict=True) if not is_known]:
        share = f"{len(unknown):,} of the {len(keys):,} ids in {label}"
        note(f"Skipping {share}, which the model lacks: {some(unknown)}")
    return [key for key, is_known in zip(keys, found, strict=True) if is_known]


def served_ids(path: str, model: "EGES", force: bool = False) -> "list[Key]":
    """Read a list of ids, of which the model must serve some unless forced."""
    keys, served = read_ids(path), model.wv.vocabulary
    if not keys and not force:
        raise MistakeError(f"{path} lists no ids")
    if (served.rows(keys) < 0).all() and not force:
        raise MistakeError(f"no id in {path}, such as {some(keys)}, is in the model, {examples(model)}")
    return among(keys, served, path)


def read_rules(rules: Given, model: "EGES", force: bool = False) -> Given:
    """Return the keywords that the options of `RULES` stand for."""
    if "candidates" not in rules:
        return rules
    return rules | {"candidates": served_ids(rules["candidates"], model, force)}


def examples(model: "EGES") -> str:
    served = model.wv.vocabulary
    return f"whose ids look like {some(served.keys(range(min(4, len(served)))))}"

"""The commands that train: train, update and evaluate."""

import math
import os
import time
from dataclasses import asdict
from pathlib import Path

import click

import eges_c
from eges_c import defaults
from eges_c._util.checks import real_number, whole_number, worker_count
from eges_c._util.file_lock import claimed
from eges_c.cli import options
from eges_c.cli.files import among, check_model_output, load_model, read_ids
from eges_c.cli.inputs import Inputs, is_graph, read_inputs, reads_inputs, walk_arguments
from eges_c.cli.later_inputs import read_later_inputs
from eges_c.cli.mistakes import MistakeError, respell
from eges_c.cli.options import CHECKPOINT, MACHINE, RAY, SETTINGS, json_option, output_option, whole
from eges_c.cli.output import note, result
from eges_c.cli.program import Command, Family, Given
from eges_c.errors import GateError
from eges_c.settings import Settings

UPDATE = Family(
    "changes",
    "Options",
    {
        "epochs": whole("The passes over the new log."),
        "retire_after": whole("Remove items that were in no log and no item table of the last N updates."),
        "min_ratio": options.real(
            "Test the model on the log first. Exit with status 3, and save nothing, "
            "if its hit rate is below X times the best baseline's."
        ),
        "force": options.switch("Override --min-ratio and the guards, and absorb a known log again."),
    },
)
TEST = Family(
    "test",
    "Options",
    {
        "task": options.choice(
            "next user",
            "Predict each next event, or all that a returning user has later.",
            shown=defaults.TASK,
        ),
        "topn": whole("The length of each list.", shown=defaults.TOPN),
        "split": options.choice(
            "auto time last", "Hold out the latest events, or each session's last.", shown=defaults.SPLIT
        ),
        "test_share": options.real(
            "The share of events that a split by time holds out.", shown=defaults.TEST_SHARE
        ),
        "max_cases": whole("The most predictions to test. Otherwise chosen from the number of items."),
        "exclude_seen": options.EXCLUDE_SEEN,
        "compare": options.switch("Compare no fields (BGE), equal fields (GES) and weighted fields (EGES)."),
    },
)


class WeakModelError(click.ClickException):
    """Its own status lets a script tell a weak model from a broken run."""

    exit_code = 3


@click.command(cls=Command)
@output_option("MODEL", "Where to save the model.")
@reads_inputs
@json_option
@SETTINGS
@MACHINE
@CHECKPOINT
@RAY
def train(
    events: str,
    form: str | None,
    output: str,
    as_json: bool,
    log: Given,
    table: Given,
    walking: Given,
    settings: Given,
    machine: Given,
    saving: Given,
    ray: Given,
) -> None:
    """Train a model on a log of events.

    EVENTS and ITEMS are CSV, Parquet or JSON Lines files, folders of them, or globs in quotes.

    \b
    Examples:
      eges train clicks.csv --items products.csv -o shop.eges
      eges train 'logs/*.parquet' --user visitor --item article --gap 30m -o shop.eges
      eges train clicks.csv --items products.csv --walks --objective dot -o paper.eges
    """
    check_model_output(output, saving.get("checkpoint"), [events, table.get("source")])
    _check_run(settings, machine, saving)
    options.check_ray(ray)
    _claim(output)
    inputs = read_inputs(events, form, log, table, walk_arguments(walking), settings.get("seed"))
    model, started = eges_c.EGES(inputs.corpus, inputs.side, **settings, **machine), time.monotonic()
    _resume(model, saving)
    if ray:
        eges_c.distributed.train(model, **ray, **saving)
    else:
        model.train(**saving)
    _finish(model, output, saving, inputs, started, as_json)


@click.command(cls=Command)
@options.model_argument
@output_option("MODEL", "Where to save the updated model. It may be the old one's path.")
@click.option("--retire", type=options.PATH, metavar="FILE", help="Remove these items for good.")
@click.option("--restore", type=options.PATH, metavar="FILE", help="Let these retired items come back.")
@UPDATE
@reads_inputs
@json_option
@MACHINE
@CHECKPOINT
def update(
    model_file: str,
    events: str,
    form: str | None,
    output: str,
    retire: str | None,
    restore: str | None,
    as_json: bool,
    changes: Given,
    log: Given,
    table: Given,
    walking: Given,
    machine: Given,
    saving: Given,
) -> None:
    """Train a model on, with a new log.

    New items join, and changed attributes take effect. The model remembers its settings and how `train`
    read its inputs. An option for reading or walks overrides that for this run.

    \b
    Examples:
      eges update shop.eges today.csv --items products.csv -o shop.eges
      eges update shop.eges today.csv --retire discontinued.txt --min-ratio 0.8 -o next.eges
    """
    check_model_output(output, saving.get("checkpoint"), [events, table.get("source"), retire, restore])
    for name in changes.keys() & {"epochs", "retire_after"}:
        whole_number(name, changes[name], 1)
    real_number("min_ratio", changes.get("min_ratio", 0), 0)
    _check_run({}, machine, saving)
    _claim(output, model_file)
    model = load_model(model_file, False, machine)
    retired, restored = ([] if path is None else read_ids(path) for path in (retire, restore))
    inputs = read_later_inputs(model, events, form, log, table, walking, bool(changes.get("force")))
    before, started = model.provenance, time.monotonic()
    n_retired = len(set(among(retired, model.catalogue.items, str(retire))))
    _resume(model, saving)
    try:
        model.update(inputs.corpus, inputs.side, retire=retired, restore=restored, **changes, **saving)
    except GateError as error:
        result(error.check, {"last_check": error.check.to_dict()}, as_json)
        raise WeakModelError(respell(str(error), UPDATE.flags)) from error
    is_repeat = len(model.provenance.absorbed) == len(before.absorbed) and not changes.get("force")
    if is_repeat and inputs.corpus.n_tokens:
        note(f"The model has already absorbed {events}, so its events were skipped")
    elif check := model.last_check:
        note(f"On the new log, {check.verdict}")
    elif "min_ratio" in changes:
        note("Warning: the log has too few cases to test the model on, so --min-ratio does not apply")
    if n_retired:
        note(f"Retired {n_retired:,} items")
    last_check = model.last_check and model.last_check.to_dict()
    _finish(model, output, saving, inputs, started, as_json, last_check=last_check)


@click.command(cls=Command)
@TEST
@click.option(
    "--rival",
    "rivals",
    multiple=True,
    metavar="NAME=TABLE",
    help="Also score this table of item, neighbor, and rank or score. It may be repeated.",
)
@click.option(
    "--min-ratio",
    type=float,
    metavar="X",
    help="Exit with status 3 if the hit rate (users: precision) is below X times the best baseline's.",
)
@reads_inputs
@json_option
@SETTINGS
@MACHINE
def evaluate(
    events: str,
    form: str | None,
    rivals: tuple[str, ...],
    min_ratio: float | None,
    as_json: bool,
    test: Given,
    log: Given,
    table: Given,
    walking: Given,
    settings: Given,
    machine: Given,
) -> None:
    """Measure accuracy beside baselines that only count.

    Trains a model of its own on part of the log, and predicts the rest.

    \b
    Examples:
      eges evaluate clicks.csv --items products.csv
      eges evaluate clicks.csv --items products.csv --compare
      eges evaluate orders.csv --task user --no-exclude-seen
      eges evaluate logs/ --items products.csv --min-ratio 0.95 --json > evaluation.json
    """
    if min_ratio is not None and not 0 <= min_ratio < math.inf:
        raise click.UsageError(f"--min-ratio must be a number from 0 up, such as 0.95, not {min_ratio}.")
    tables = dict(rival.partition("=")[::2] for rival in rivals)
    if len(tables) < len(rivals) or not all([*tables, *tables.values()]):
        raise click.UsageError("--rival takes a name of its own and a table, such as ours=neighbors.csv.")
    if test.get("compare") and not table:
        raise click.UsageError("--compare needs --items: it shows what their fields add.")
    _check_run(settings, machine, {})
    whole_number("topn", test.get("topn", defaults.TOPN), 1, defaults.MOST_EVALUATED_TOPN)
    # A log is walked only after it is split, or the held-out events would leak into the walks.
    walks = walk_arguments(walking)
    inputs = read_inputs(events, form, log, table, walks if is_graph(form) else None, settings.get("seed"))
    later = False if walks is None or is_graph(form) else walks
    found = eges_c.evaluate(
        inputs.corpus, inputs.side, rivals=tables, walks=later, **test, **settings, **machine
    )
    result(found, found.to_dict(), as_json)
    if min_ratio is not None and found.ratio < min_ratio:
        raise WeakModelError(
            f"the {found.measure} is {found.ratio:.3f} times that of {found.best_baseline}, "
            f"below --min-ratio {min_ratio:g}"
        )


def _check_run(settings: Given, machine: Given, saving: Given) -> None:
    """Refuse bad settings before a large log is read."""
    Settings(**settings)
    worker_count(machine.get("workers"))
    if saving and "checkpoint" not in saving:
        raise click.UsageError("--checkpoint-every needs --checkpoint.")


def _claim(output: str, start: str | None = None) -> None:
    """Keep other jobs off the output until the command ends. `start` is the model that this job builds on."""

    def on_busy() -> None:
        # Waiting keeps both jobs' changes only if this one then starts from what the other wrote.
        if start is None or os.path.realpath(start) != os.path.realpath(output):
            raise MistakeError(f"another job is writing {output}: run this one when it has ended")
        note(f"Waiting for another job that is writing {output}")

    click.get_current_context().with_resource(claimed(output, on_busy))


def _resume(model: "eges_c.EGES", saving: Given) -> None:
    model.keep_checkpoint = True
    if saving and Path(saving["checkpoint"]).exists():
        note(f"Resuming from {saving['checkpoint']}")


def _finish(
    model: "eges_c.EGES",
    output: str,
    saving: Given,
    inputs: Inputs,
    started: float,
    as_json: bool,
    **more: object,
) -> None:
    seconds = time.monotonic() - started
    model.save(output, force=True)  # this job has held the claim on it since before it loaded anything
    if saving:
        Path(saving["checkpoint"]).expanduser().unlink(missing_ok=True)
    note(f"Trained in {seconds:,.1f} s, and saved as {output}")
    summary = model.summary
    result(summary, {"output": output, "model": asdict(summary), "log": inputs.account, **more}, as_json)

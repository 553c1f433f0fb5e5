import inspect
import os
import pkgutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import eges_c
from eges_c.cli import main, options
from eges_c.cli.exporting import GUARDS, LISTS, NEIGHBORS, PAGE, USERS
from eges_c.cli.mistakes import respell
from eges_c.cli.output import result
from eges_c.cli.querying import RECOMMEND, SIMILAR
from eges_c.cli.training import TEST, UPDATE
from eges_c.ranking import rules

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(eges_c.__file__).parents[1])}


def start(line, **streams):
    return subprocess.Popen([sys.executable, "-m", "eges_c", *line.split()], env=ENVIRONMENT, **streams)


def test_help_needs_no_numpy():
    script = """
import sys
from eges_c.cli import main
for words in [[], *([name] for name in main.commands)]:
    try:
        main([*words, "--help"])
    except SystemExit as end:
        assert not end.code
assert not {"numpy", "duckdb"} & set(sys.modules)
"""
    shown = subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT, text=True)
    assert shown.count("Examples:") == len(main.commands) + 1


@pytest.mark.parametrize(
    ("function", "families", "elsewhere"),
    [
        ("model:EGES", [options.SETTINGS, options.MACHINE], "sentences side_info callbacks"),
        ("model:EGES.train", [options.CHECKPOINT], "backend"),
        ("model:EGES.update", [UPDATE, options.CHECKPOINT], "sentences side_info retire restore"),
        ("model:EGES.similar", [SIMILAR, options.RULES], "key rules"),
        ("model:EGES.recommend", [RECOMMEND, options.RULES], "history rules"),
        ("model:EGES.export_neighbors", [LISTS, NEIGHBORS, GUARDS, options.RULES], "path backend rules"),
        (
            "model:EGES.export_users",
            [LISTS.only("formulas"), USERS, GUARDS, options.RULES],
            "sessions path topn by rules",
        ),
        (
            "graph.item_graph:ItemGraph.walks",
            [options.WALKS.only("num_walks", "walk_length", "p", "q")],
            "seed",
        ),
        ("tables.events:read_events", [options.LOG], "source"),
        ("tables.items:read_items", [options.TABLE], "like"),
        ("validation:evaluate", [TEST], "sessions side_info rivals walks seed settings"),
        ("report:write_report", [PAGE], "model path titles"),
        ("distributed:train", [options.RAY, options.CHECKPOINT], "model"),
    ],
)
def test_options_are_the_python_arguments(function, families, elsewhere):
    parameters = dict(inspect.signature(pkgutil.resolve_name(f"eges_c.{function}")).parameters)
    if rule := parameters.pop("options", None):
        parameters |= dict.fromkeys(rules.NAMES, rule)
    offered = {name for family in families for name in family.options}
    assert set(parameters) - {"self"} == offered | set(elsewhere.split())
    for name, details in (option for family in families for option in family.options.items()):
        default = parameters[name].default
        assert details.get("shown", False) == (default not in (None, inspect.Parameter.empty) and default), (
            name
        )


def test_help_shows_the_python_defaults(eges):
    shown = " ".join(eges("train --help").stdout.split())
    size = inspect.signature(eges_c.EGES).parameters["vector_size"].default
    assert f"The dimensions of a vector. [default: {size}]" in shown
    assert "[default: shrink-windows]" in shown and "[default: None]" not in shown


def test_bare_command_and_version(eges):
    assert "Commands:" in eges("", 2).output
    assert eges_c.__version__ in eges("--version").stdout


@pytest.mark.parametrize(
    ("python", "spelled"),
    [
        ("window must be at least 1", "--window must be at least 1"),
        ("name it with item=. The item is lost", "name it with --item. The item is lost"),
        ("min_count=5 times, or raise min_count", "--min-count 5 times, or raise --min-count"),
        ("with skip_bad_rows=True", "with --skip-bad-rows"),
        ("(exclude_seen=False tests those)", "(--no-exclude-seen tests those)"),
        ("be named with read_items(item=...)", "be named with --item"),
        ("a user's id 'min_count' in logs/min_count or min_count.csv", None),
        ("item 'a' is listed twice", None),
    ],
)
def test_messages_use_option_names(python, spelled):
    names = ["window", "item", "min_count", "skip_bad_rows", "exclude_seen"]
    assert respell(python, {name: "--" + name.replace("_", "-") for name in names}) == (spelled or python)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ValueError("two\nlines \x1b[2J"), r"two\nlines \x1b[2J"),
        (TypeError("wrong"), "wrong"),
        (KeyError("unknown id 'a'"), "unknown id 'a'"),
        (OSError(28, "No space left on device", "a.eges"), "a.eges: No space left on device"),
        (MemoryError(), "out of memory"),
        (ImportError("pip install it"), "pip install it"),
        (eges_c.DivergenceError("lower it"), "lower it"),
    ],
)
def test_a_mistake_is_one_line(eges, shop, monkeypatch, error, message):
    def fail(*_):
        raise error

    monkeypatch.setattr(eges_c.EGES, "load", fail)
    assert eges.error("info shop.eges") == f"Error: {message}\n"
    monkeypatch.setenv("EGES_TRACEBACK", "1")
    with pytest.raises(type(error)):
        eges("info shop.eges")


def test_a_bug_keeps_its_traceback(eges, shop, monkeypatch):
    monkeypatch.setattr(eges_c.EGES, "load", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        eges("info shop.eges")


def test_json_has_no_nan(capsys):
    result("", {"losses": [float("nan"), 1.5, float("inf")]}, as_json=True)
    assert capsys.readouterr().out == '{"losses": [null, 1.5, null]}\n'


def test_text_from_files_cannot_drive_the_terminal(eges, shop):
    odd = "a\x1b]0;x\x07\x9b2J\u202e"
    Path("log.csv").write_text(f'user,item,action\n1,{odd},v\n1,"b\nc",v\n1,d,v\n1,d,cancel {odd}\n', "utf-8")
    Path("odd.csv").write_text(f"item,{odd}\n{odd},{odd}\nd,{odd}\n", "utf-8")
    lines = ["train log.csv --items odd.csv --epochs 1 -o m", "info m", "similar m d", "recommend m d --json"]
    for line in [*lines, "similar m d --titles odd.csv"]:
        shown = eges(line).output
        assert shown.replace("\n", "").isprintable() and "1b]0;x" in shown
    assert len(eges("similar m d").stdout.splitlines()) == 3
    assert {entry["item"] for entry in eges.json("similar m d")} == {odd, "b\nc"}


def test_a_closed_pipe_is_quiet(shop):
    with start("info shop.eges", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_ctrl_c_is_quiet_and_keeps_the_old_model(shop):
    def heed_ctrl_c():  # a shell's background jobs ignore it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    before = Path("shop.eges").read_bytes(), set(shop.iterdir())
    line = "train clicks.csv --epochs 2000 --progress -o shop.eges"
    with start(line, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c) as process:
        shown = b""
        while b"training" not in shown and (more := process.stderr.read1()):
            shown += more
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read() and process.wait() == 130
    assert (Path("shop.eges").read_bytes(), set(shop.iterdir())) == before

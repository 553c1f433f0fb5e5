"""The manual's commands run, and its reference is complete."""

import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import click
import pandas as pd
import pytest

import eges_c
from eges_c.cli import main
from eges_c.cli.program import Forwarded

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def test_the_reference_lists_each_option_and_no_other():
    listed, offered = {}, defaultdict(set)
    for section in (DOCS / "cli.md").read_text("utf-8").split("\n### ")[1:]:
        title = re.match(r"(?:`eges )?([a-z]+|.*)", section)[1]
        listed[title] = set(re.findall("`(.*?)`", " ".join(re.findall(r"(?m)^\| (`-.*?) \|", section))))
    for name, command in main.commands.items():
        for option in command.params:
            title = option.family.title if isinstance(option, Forwarded) else name
            if isinstance(option, click.Option):
                offered[title if title in listed else name].update(option.opts, option.secondary_opts)
    assert listed == offered


@pytest.mark.parametrize("name", main.commands)
def test_the_examples_in_help_parse(name):
    command = main.commands[name]
    examples = re.findall(rf"(?m)^ +eges {name}([^>\n]*)", command.help)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))


def test_the_walkthrough(eges, shop):
    lines = "".join(blocks("walkthrough.md", "sh")).splitlines()
    assert lines[:2] == ["eges demo -o shop", "cd shop"]  # as the fixture has done
    for line in lines[2:]:
        program, _, rest = line.partition(" ")
        assert eges(rest).stdout if program == "eges" else subprocess.check_output(line.split())
    headers = [Path(name).read_text().partition("\n")[0] for name in ("clicks.csv", "products.csv")]
    assert blocks("walkthrough.md", "text")[0].splitlines() == headers
    exec(blocks("walkthrough.md", "python")[0], {})
    table = pd.read_csv("neighbors.csv")
    assert len(table) == len(pd.read_parquet("from-python.parquet")) == 300 * 20
    assert set(table.neighbor) <= set(Path("in-stock.txt").read_text().split())


def test_the_nightly_script_publishes_only_past_the_gate(shop):
    def night(script):
        script = f'eges() {{ {shlex.quote(sys.executable)} -m eges_c "$@"; }}\n{script}'
        environment = os.environ | {"PYTHONPATH": str(Path(eges_c.__file__).parents[1])}
        return subprocess.run(["sh", "-c", script, "-", "logs/next-day.csv"], env=environment).returncode

    Path("logs").mkdir()
    Path("next-day.csv").rename("logs/next-day.csv")
    (script,), yesterday = blocks("nightly.md", "sh"), Path("shop.eges").read_bytes()
    assert night(script.replace("--min-ratio 0.9", "--min-ratio 99")) == 3
    assert Path("shop.eges").read_bytes() == yesterday and not Path("neighbors.parquet").exists()
    Path("clicks.csv").rename("logs/clicks.csv")
    assert night(script) == 0
    served = set(eges_c.EGES.load("shop.eges").wv.index_to_key)
    assert set(pd.read_parquet("neighbors.parquet").item) == served
    assert len(served) == 295 and served.isdisjoint(Path("discontinued.txt").read_text().split())


def test_the_readme(eges, shop):
    session = {}
    exec(blocks("../README.md", "python")[0], session)
    assert "tent" in session["model"].wv.most_similar("new-tent")[0][0]
    assert len(pd.read_parquet("neighbors.parquet")) == 301 * 50
    for line in blocks("../README.md", "sh")[1].splitlines():
        assert eges(line.removeprefix("eges ")).stdout
    exec(blocks("reference.md", "python")[0], session | {"ItemGraph": eges_c.ItemGraph})


def test_every_link_in_the_manual_leads_to_a_file():
    pages = [DOCS.parent / "README.md", *DOCS.glob("*.md")]
    links = [
        (page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))
    ]
    assert len(links) > 20
    assert [link for page, link in links if not (page.parent / link).exists()] == []

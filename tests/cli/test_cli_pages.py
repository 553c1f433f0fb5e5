"""The manual's commands run, and its reference is complete."""

import re
import shlex
import subprocess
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


def test_the_readme(eges, shop):
    session = {}
    exec(blocks("../README.md", "python")[0], session)
    assert "tent" in session["model"].wv.most_similar("new-tent")[0][0]
    assert len(pd.read_parquet("neighbors.parquet")) == 301 * 50
    for line in blocks("../README.md", "sh")[1].splitlines():
        assert eges(line.removeprefix("eges ")).stdout
    exec(blocks("rules.md", "python")[0], {})
    exec(blocks("reference.md", "python")[0], session | {"ItemGraph": eges_c.ItemGraph})


def test_every_link_in_the_manual_leads_to_a_file():
    pages = [DOCS.parent / "README.md", *DOCS.glob("*.md")]
    links = [
        (page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))
    ]
    assert len(links) > 20
    assert [link for page, link in links if not (page.parent / link).exists()] == []

"""The manual's commands run, and its reference is complete."""

import re
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from zlib import crc32

import click
import numpy as np
import pandas as pd
import pytest

import eges_c
from eges_c.cli import main
from eges_c.cli.program import Forwarded
from eges_c.objectives import LONG, MOST_REPEATS, Cosine, Dot
from eges_c.settings import LEAST_COUNTED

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


def test_the_sentence_encoder_example(shop, monkeypatch):
    def encode(texts):
        """Stand in for the encoder, with a sum of one random vector for each word."""
        if isinstance(texts, list):
            return np.array([encode(text) for text in texts])
        seeds = (crc32(word.encode()) for word in texts.lower().split())
        return sum(np.random.default_rng(seed).standard_normal(384, np.float32) for seed in seeds)

    library = SimpleNamespace(SentenceTransformer=lambda name: SimpleNamespace(encode=encode))
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    [code] = (block for block in blocks("input-files.md", "python") if "SentenceTransformer" in block)
    exec(code, session := {})
    assert session["model"].attention("new-tent")["text"] == pytest.approx(1)
    assert any("tent" in item for item, _ in session["model"].recommend(["new-tent"], topn=3))


def test_the_reference_gives_the_default_epochs_and_negatives():
    section = (DOCS / "reference.md").read_text("utf-8").split("### Epochs and negatives")[1].split("###")[0]
    listed = [line.strip("| ").split(" | ")[1:] for line in section.splitlines() if line.startswith("| ")]
    efforts = Cosine.from_counts, Cosine.from_noise, Cosine.on_walks, Dot.from_noise, Dot.on_walks
    for row, effort in zip(listed[1:], efforts, strict=True):
        negative = str(effort.negative)
        if effort.negative_if_long != effort.negative:
            negative += f"; {effort.negative_if_long} from {LONG / 1e6:.0f} million events"
        assert row == [f"{effort.visits:,}", str(effort.most_epochs), f"{effort.least_events:,.0f}", negative]
    assert f"{LEAST_COUNTED:,} events" in section and f"{MOST_REPEATS} epochs" in section


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_to_a_file_and_a_heading():
    pages = [DOCS.parent / "README.md", DOCS.parent / "CHANGELOG.md", *DOCS.glob("*.md")]
    links = [
        (page.parent / (file or page.name), anchor)
        for page in pages
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#(.*?))?\)", page.read_text("utf-8"))
    ]
    assert len(links) > 20
    assert [file for file, _ in links if not file.exists()] == []
    assert [(file, anchor) for file, anchor in links if anchor and anchor not in anchors(file)] == []

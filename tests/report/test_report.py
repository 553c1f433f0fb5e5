import dataclasses
import json
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from saved_models import orders

from eges_c import EGES, evaluate, read_events
from eges_c._util.arrays import unit
from eges_c.data.vocabulary import Vocabulary
from eges_c.evaluation.metrics import Estimate
from eges_c.report import samples, shelves, summary_html, write_report
from eges_c.report.layout import nearest, place
from eges_c.report.samples import Showcase
from eges_c.report.shelves import Shelves
from eges_c.tables.side_info import as_side_info
from eges_c.tables.titles import Titles

QUICK = {"vector_size": 16, "epochs": 10, "negative": 5, "sample": 0, "workers": 1}
RNG = np.random.default_rng(0)
SESSIONS = RNG.integers(20, size=(800, 5)) * 5 + RNG.integers(5, size=(800, 1))
SIDE = {item: {"noise": item // 5 % 3, "aisle": f"aisle {item % 5}"} for item in range(110)}
AWKWARD = "<em>$x^$ 鞋 &lt;"
HOSTILE = "</script><!--<script><img src=x>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.html = html
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)

    @property
    def prose(self):
        return " ".join(" ".join(self.texts).split())

    @property
    def searchable(self):
        return json.loads(self.texts[[text.startswith('{"names"') for text in self.texts].index(True)])


@pytest.fixture(scope="module")
def model():
    return EGES(SESSIONS, SIDE, **QUICK).train()


@pytest.fixture
def report(tmp_path):
    def written(model, **options):
        write_report(model, tmp_path / "report.html", **options)
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return written


def test_a_loaded_model_gets_every_part_and_matplotlib_is_left_alone(model, report, tmp_path):
    model.save(tmp_path / "model.eges")
    evaluation, titles = evaluate(SESSIONS, SIDE, **QUICK), {str(item): f"Title {item}" for item in SIDE}
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        before = matplotlib.rcParams.copy()
        loaded = EGES.load(tmp_path / "model.eges", mmap=True)
        page = report(loaded, titles=titles, evaluation=evaluation.to_dict(), color_by="Noise")
        assert dict.items(matplotlib.rcParams) == dict.items(before)
    assert "matplotlib.pyplot" not in sys.modules or not sys.modules["matplotlib.pyplot"].get_fignums()
    assert page.tags.count("svg") == 4
    assert all(link.startswith("#") for link in page.links)
    assert {"mean loss", "noise", "item-CF"} <= set(page.texts)
    top = int(np.bincount(SESSIONS.ravel()).argmax())
    lists = [titles[str(key)] for key, _ in model.recommend(top)[:5] + model.wv.most_similar(top, topn=5)]
    assert [text for text in page.texts if text.startswith("Title")][:11] == [f"Title {top}", *lists]
    assert re.findall("<h2>(.*?)</h2>", page.html) == [
        *("Does it beat the baselines?", "The data", "Example lists", "Look up an item", "Most recommended"),
        *("Map of the items", "Attention", "Training", "The evaluation in full"),
    ]


@pytest.mark.parametrize(("task", "metric"), [("next", "hit_rate"), ("user", "precision")])
def test_the_chart_and_the_verdict_follow_the_evaluation(report, task, metric):
    log = read_events(orders(100, 60, 4))
    model, result = EGES(log, **QUICK).train(), evaluate(log, task=task, **QUICK)
    page = report(model, evaluation=result)
    bars = re.findall(
        r'<th>(.*?)</th>\s+<td><div role="img" aria-label="(.*?)">\s+<i style="width:(.*?)%', page.html
    )
    scores = {method: row[metric] for method, row in result.scores["all"].items()}
    longest = max(score.high for score in scores.values())
    assert bars == [
        (method, f"{low:.1%} to {high:.1%}", f"{100 * value / longest:.1f}")
        for method, (value, low, high) in sorted(scores.items(), key=lambda pair: -pair[1].value)
    ]
    assert f"{result.measure.capitalize()}: " in page.prose
    for answer, ratio in {
        "Yes.": (2, 1.1, 3),
        "No.": (0.5, 0.1, 0.9),
        "Too close to call.": (2, 0.9, 3),
    }.items():
        assert (
            answer in report(model, evaluation=dataclasses.replace(result, hit_ratio=Estimate(*ratio))).texts
        )


def test_the_page_says_where_the_model_came_from(report, tmp_path):
    pq.write_table(orders(), first := tmp_path / "<em>winter.parquet")
    pq.write_table(orders(days=[60]), later := tmp_path / "march.parquet")
    page = report(EGES(read_events(first), **QUICK).train().update(later))
    expected = (
        "Source <em>winter.parquet Dates 2024-01-01 to 2024-03-01 Updates 1, the last from march.parquet"
    )
    assert expected in page.prose
    assert "A learned ranker orders the lists" in page.prose
    assert tmp_path.name not in page.html
    assert "shopper" not in page.html


def test_a_model_of_format_1_gets_a_page(report):
    page = report(EGES.load(Path(__file__).parents[1] / "fixtures/format-1/mean.eges"))
    assert "Not tested. Save eges evaluate" in page.prose
    assert "Source not recorded" in page.prose
    assert "The vectors order the lists" in page.prose


def test_the_search_and_the_shares_hold_the_models_lists(model, report):
    names, found = report(model).searchable.values()
    ids, counts = [int(key) for key, _ in names], np.bincount(SESSIONS.ravel())
    assert [events for _, events, *_ in found] == sorted(counts, reverse=True)
    for own, events, following, similar in found:
        assert events == counts[key := ids[own]]
        assert [ids[at] for at in following] == [other for other, _ in model.recommend(key)[:5]]
        assert [ids[at] for at in similar] == [other for other, _ in model.wv.most_similar(key, topn=5)]
    shares = np.bincount([other for key in range(100) for other, _ in model.recommend(key)]) / 100
    most = Shelves(Showcase(model)).most_recommended()
    assert [share for _, share in most] == [shares[key] for key, _ in most] == sorted(shares)[:-11:-1]


def test_long_titles_cannot_swell_the_page(report):
    ids = np.array([f"{item}{'😀' * 50}" for item in range(4000)])
    model = EGES(ids[np.random.default_rng(0).integers(4000, size=(4000, 5))].tolist(), **QUICK).train()
    page = report(model, titles=dict.fromkeys(ids.tolist(), "<😀" * 50))
    assert 20 < len(page.searchable["shelves"]) < shelves.BUSIEST
    assert len(page.html.encode()) < 1_000_000


@pytest.mark.filterwarnings("error")
def test_users_text_stays_text(report):
    ids = [f"{AWKWARD}{item}" for item in range(5)]
    side = {key: {AWKWARD: f"_{AWKWARD}{at % 2}"} for at, key in enumerate(ids)}
    model = EGES([ids] * 9, side, **QUICK).train()
    page = report(
        model,
        titles={ids[0]: "</svg>$\\bad$\0\ud800", ids[1]: "long " * 9999, ids[2]: np.nan, ids[3]: HOSTILE},
        color_by=AWKWARD,
    )
    assert (page.tags.count("script"), page.tags.count("img")) == (2, 0)
    assert [ids[3], HOSTILE] in page.searchable["names"]
    assert "em" not in page.tags + Page(summary_html(model)).tags
    assert page.texts.count(AWKWARD) == 2  # in the chart of attention, and in the map's note
    assert {ids[2], f"_{AWKWARD}1", "</svg>$\\bad$\ufffd\ufffd"} <= set(page.texts)
    assert max(len(text) for text in page.texts if text.startswith("long long")) == 80


def test_tiny_models(report):
    model = EGES([["a", "b"]], vector_size=1, epochs=1, objective="dot").train()
    assert report(model).tags.count("svg") == 2
    for key in "ab":
        model.remove_items(key)
        assert report(model).tags.count("svg") == 1


def test_the_map_shows_the_planted_aisles(model):
    rows, _, points, colouring = Showcase(model).item_map(None)
    aisles = np.array(model.wv.vocabulary.keys(rows)) % 5
    distances = np.linalg.norm(points - points[:, None], axis=2)
    assert (aisles[distances.argsort(1)[:, :10]] == aisles[:, None]).mean() > 0.95
    assert colouring.field == "aisle"
    assert [colouring.labels[group] for group in colouring.groups] == [f"aisle {at}" for at in aisles]


def test_a_field_that_explains_nothing_does_not_colour_the_map():
    neighbours = np.array([[(item + 5 * step) % 100 for step in range(1, 13)] for item in range(100)])
    side = as_side_info({item: {"noise": item // 5 % 3} for item in range(100)}).select(
        Vocabulary(range(100))
    )
    assert samples._most_telling([samples._by_field(side, 0, neighbours, np.ones(100, bool))]) is None


def test_pure_clusters_beat_a_field_that_is_loosely_shared_everywhere():
    # Fifty closed groups of twenty. A group has one kind, and half of it has one price.
    items = np.arange(1000)
    prices = np.where(items % 2, items // 20 % 10, np.random.default_rng(0).integers(10, size=1000))
    side = as_side_info({int(at): {"price": f"p{prices[at]}", "kind": f"k{at // 20}"} for at in items})
    side = side.select(Vocabulary(range(1000)))
    neighbours = items[:, None] // 20 * 20 + (items[:, None] + np.arange(1, 13)) % 20
    colourings = [samples._by_field(side, at, neighbours, np.ones(1000, bool)) for at in (0, 1)]
    assert samples._most_telling(colourings).field == "kind"


def test_the_map_ignores_how_often_items_were_seen():
    model = EGES(SESSIONS, **QUICK).train()
    before = Showcase(model).item_map(None)
    vectors = model.wv.vectors.copy()
    vectors[::2, -1] *= 100
    model._state.served = dataclasses.replace(model._snapshot, vectors=vectors)
    np.testing.assert_array_equal(Showcase(model).item_map(None).points, before.points)
    assert before.colouring.field is None


def test_the_layout_parts_more_groups_than_a_projection_could():
    rng, groups = np.random.default_rng(0), np.arange(600) % 30
    vectors = unit((rng.normal(size=(30, 64))[groups] + rng.normal(size=(600, 64))).astype(np.float32))
    points = place(vectors, nearest(vectors, 1), rng)
    closest = np.linalg.norm(points - points[:, None], axis=2).argsort(1)[:, :10]
    assert (groups[closest] == groups[:, None]).mean() > 0.95


def test_a_large_catalogue_is_sampled(model, monkeypatch):
    for name, count in {"MAPPED_POPULAR": 7, "MAPPED_OTHERS": 5, "MAPPED_COLD": 3}.items():
        monkeypatch.setattr(samples, name, count)
    keys = model.wv.vocabulary.keys(Showcase(model).item_map(None).rows)
    counts = np.bincount(SESSIONS.ravel(), minlength=110)
    assert counts[keys[:7]].tolist() == sorted(counts, reverse=True)[:7]
    assert (len(set(keys)), np.count_nonzero(counts[keys])) == (15, 12)


def test_attention_is_the_mean_over_items(model):
    names, overall, by_band = Showcase(model).attention()
    weights = pd.DataFrame(map(model.attention, SIDE))[names]
    assert overall == pytest.approx(weights.mean().to_numpy())
    assert by_band["cold"] == pytest.approx(weights[100:].mean().to_numpy())


@pytest.mark.parametrize(
    "text",
    [
        'sku,title\n7,"Red, ""big"""\n007,Other\n8,\n7,Again\n',
        'Price;Product Name;ID\n1;"Red, ""big""";7\n2;Other;007\n',
        'artikel\tbezeichnung\n7\t"Red, ""big"""\n',
        ',code,name\n0,7,"Red, ""big"""\n',
    ],
)
def test_titles_from_files(tmp_path, text):
    (tmp_path / "titles.csv").write_text(text)
    titles = Titles(tmp_path / "titles.csv", Vocabulary([7, 8]))
    assert [titles.get(7), titles.get(8)] == ['Red, "big"', None]


def test_titles_from_tables():
    frame = pd.DataFrame({"sku": [7, 8], "name": ["Red", None]})
    for source in frame, frame.set_index("sku"), frame.set_index("sku").name:
        titles = Titles(source, Vocabulary(["7", "8"]))
        assert [titles.get("7"), titles.get("8"), titles.get("9")] == ["Red", None, None]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"color_by": "brand"}, ValueError, "the fields are: 'noise', 'aisle'"),
        ({"titles": {"x": "y"}}, ValueError, "no id in titles"),
        ({"titles": pd.DataFrame({"a": [1], "b": [2], "c": [3]})}, ValueError, "column of ids"),
        ({"titles": pd.DataFrame({"id": [1], "name": [" "]})}, ValueError, "no title in column 'name'"),
        ({"titles": ["y"]}, TypeError, "list"),
        ({"evaluation": {"ratio": 1}}, ValueError, "not a saved evaluation"),
        ({"model": EGES(SESSIONS)}, ValueError, "not trained"),
    ],
)
def test_a_mistake_leaves_the_old_page(model, tmp_path, options, error, message):
    (path := tmp_path / "report.html").write_text("old")
    with pytest.raises(error, match=message):
        write_report(**{"model": model, "path": path} | options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_only_the_page_needs_matplotlib(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for name in [name for name in sys.modules if name.startswith("eges_c.report")]:
        monkeypatch.delitem(sys.modules, name)
    from eges_c.report import summary_html, write_report

    assert "100 with a trained vector" in summary_html(model)
    assert "not trained" in summary_html(EGES(SESSIONS))
    with pytest.raises(ImportError, match=r"eges-c\[report\]"):
        write_report(model, tmp_path / "report.html")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_draws_the_page(model, tmp_path):
    from matplotlib.colors import to_rgb
    from matplotlib.image import imread

    from eges_c.report.charts import PALETTE

    path, picture = tmp_path / "report.html", tmp_path / "page.png"
    write_report(model, path, titles=dict.fromkeys(SIDE, AWKWARD) | {7: f"Crème {HOSTILE}"})
    # Fill in the search box, and add a script that the page's policy must stop.
    html = path.read_text("utf-8").replace('id="query"', 'id="query" value="IMG creme"')
    path.write_text(html.replace("</body>", "<script>document.body.remove()</script></body>"), "utf-8")
    offline = "--disable-background-networking", "--disable-component-update", "--disable-sync"
    offline += "--no-first-run", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"
    command = "chromium", "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path / 'own'}"
    wanted = "--window-size=1100,3600", f"--screenshot={picture}", "--dump-dom", path.as_uri()
    page = Page(subprocess.check_output([*command, *offline, *wanted], timeout=80, encoding="utf-8"))
    assert AWKWARD in page.texts
    assert not {"em", "img"} & set(page.tags)
    found = Page(page.html.partition('id="count"')[2].partition("<template")[0])
    assert f"1 found Crème {HOSTILE} 7 " in found.prose
    listed = [str(key) for key, _ in model.recommend(7)[:5] + model.wv.most_similar(7, topn=5)]
    assert [text for text in found.texts if text.isdigit()] == ["7", *listed]
    pixels = imread(picture)[..., :3]
    for colour in PALETTE[:5]:  # each aisle's points, which are far more than its dot in the legend
        assert (abs(pixels - to_rgb(colour)).max(2) < 0.02).sum() > 300

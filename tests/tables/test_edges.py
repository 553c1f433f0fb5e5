import pandas as pd
import pytest

from eges_c.tables.edges import read_edges


def listed(source):
    nodes, sources, targets, weights = read_edges(source)
    return list(
        zip(nodes.keys(sources), nodes.keys(targets), *([] if weights is None else [weights]), strict=True)
    )


@pytest.mark.parametrize(
    "text",
    [
        "007,7,2\n7,8,0.5\n",
        "# a graph\n# from to\n007  7 2\n7 8 .5\n",
        "a\tb\tw\n007\t7\t2\n7\t8\t0.5\n",
        "Edges\n\nWeight;Dst;Src\n2;7;007\n0,5;8;7\n",
    ],
)
def test_files_with_and_without_a_header(write, text):
    assert listed(write(text)) == [("007", "7", 2), ("7", "8", 0.5)]


def test_a_first_row_of_words_is_an_edge(write):
    assert listed(write("hat,cap\ncap,fez\n")) == [("hat", "cap"), ("cap", "fez")]


def test_a_table_keeps_integer_ids():
    assert listed(pd.DataFrame({"a": [1, 2], "b": [2.0, 0.0]})) == [(1, 2), (2, 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,1\n2,3,heavy\n", "line 2.*'heavy'"),
        ("1,2\n,3\n", "line 2.*no source"),
        ("1,2\n2,3,4\n1,3\n", "line 2.*3 cells"),
        ("1\n2\n", "source, target"),
    ],
)
def test_bad_edges(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_edges(write(text))

import random

import pytest

from eges_c.tables.delimited import MAX_LINE, Dialect, find_layout, tidy

DIALECT = Dialect(frozenset({"user", "item", "product"}))
PIECES = [b",", b";", b"\t", b" ", b'"', b"\n", b"\r", b"\0", b"\xff", b"#", b"user", b"item", b"1", b"a"]
ODDS = [9, 2, 2, 2, 2, 6, 1, 0.1, 0.1, 1, 2, 2, 5, 5]


def test_any_bytes_give_a_layout_or_a_message(tmp_path, rounds=400):
    rng, read, path = random.Random(0), 0, tmp_path / "fuzz.csv"
    for _ in range(rounds):
        path.write_bytes(b"".join(rng.choices(PIECES, ODDS, k=rng.randrange(40))))
        dialect = Dialect(DIALECT.known, bare=rng.random() < 0.5)
        try:
            tidy(path, find_layout(path, dialect), dialect, path.with_suffix(".out"))
            read += 1
        except ValueError as error:
            assert str(path) in str(error)
    assert read > 20


def test_a_value_that_looks_like_a_name_is_not_the_header(write):
    assert find_layout(write("code,kind\n1,service\n2,product\n3,service\n"), DIALECT).names == (
        "code",
        "kind",
    )


def test_an_unnamed_first_column_does_not_hide_the_header(write):
    assert find_layout(write(",kind,size\n1,a,b\n2,c,d\n"), DIALECT).names == ("", "kind", "size")


def test_a_title_is_skipped_where_no_name_is_known(write):
    layout = find_layout(write("Stock, March\n\ncode;kind;price\n1;a;1,5\n2;b;2,5\n"), DIALECT)
    assert (layout.delimiter, layout.names, layout.skip) == (";", ("code", "kind", "price"), 3)


@pytest.mark.parametrize(("piece", "count"), [("x", MAX_LINE + 1), ("x,", 5000)])
def test_limits(write, piece, count):
    with pytest.raises(ValueError, match="at most"):
        find_layout(write(piece * count), DIALECT)


def test_an_item_whose_values_are_usual_names_is_not_the_header(write):
    path = write("ref,maker,kind\nr1,A,x\nr2,Item,SKU\nr3,A,x\n")
    assert find_layout(path, Dialect(frozenset({"item", "sku"}))).names == ("ref", "maker", "kind")

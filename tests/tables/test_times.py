import pytest

from eges_c.tables.events import read_events

MOMENT = 1_710_511_200  # 2024-03-15 14:00 UTC


@pytest.mark.parametrize(
    "spelled",
    [
        "2024-03-15 14:00:00",
        "2024-03-15T16:00+02:00",
        "2024-03-15 16:00:00 +0200",
        "2024-03-15 02:00:00 PM",
        "2024/03/15 14:00",
        "15.03.2024 14:00",
        "3/15/24 2:00 PM",
        "15 Mar 2024 14:00:00",
        "15-Mar-24 09:00:00 -0500",
        "15 March 2024T14:00:00.000",
        '"Mar 15, 2024, 2:00 PM"',
        "20240315140000",
        "45366.583333",
        "1710511200",
        "1710511200000",
        "1.7105112e18",
    ],
)
def test_spellings_of_one_moment(write, spelled):
    assert read_events(write(f"user,item,time\nu,a,{spelled}\n")).times.tolist() == [MOMENT * 10**6]


def test_a_date_column_joins_a_time_of_day(write):
    assert read_events(write("user,item,date,time\nu,a,2024-03-15,14:00\n")).times[0] == MOMENT * 10**6


def test_day_or_month_is_settled_by_a_late_row_or_by_the_option(write):
    text = "user,item,time\nu,a,01/02/2024\nu,b,02/01/2024\n"
    with pytest.raises(ValueError, match=r"line 2.*'01/02/2024'.*time_format='day-first'"):
        read_events(write(text))
    assert list(read_events(write(text), gap=None, time_format="month-first")) == [["a", "b"]]
    assert list(read_events(write(text), gap=None, time_format="%d/%m/%Y")) == [["b", "a"]]
    late = text + "v,c,03/03/2024\n" * 10_000 + "v,c,13/03/2024\n"
    assert next(iter(read_events(write(late), gap=None))) == ["b", "a"]


@pytest.mark.parametrize("bad", ["soon", "01/02/24", "infinity", "2024-02-30", "15 Mar 2024 25:00"])
def test_an_unreadable_time_names_its_line_or_is_counted(write, bad):
    path = write("user,item,time\n" + "u,a,2024-03-15\n" * 3 + f"\nu,b,{bad}\n")
    with pytest.raises(ValueError, match=f"line 6.*'{bad}'.*time_format"):
        read_events(path)
    if "/" not in bad:
        assert read_events(path, skip_bad_rows=True).summary.dropped == {"unreadable time": 1}


@pytest.mark.parametrize("zone", ["BST", "IST", "CST"])
def test_an_abbreviated_zone_is_refused(write, zone):
    with pytest.raises(ValueError, match=f"line 2.*{zone}"):
        read_events(write(f"user,item,time\nu,a,2024-06-15 10:00:00 {zone}\n"))


@pytest.mark.parametrize("step", [1, -1])
def test_spellings_may_be_mixed_in_any_order(write, step):
    spellings = ["1710511200"] * 11_000 + ["2024-03-15 15:00:00 Europe/Paris", "15/03/2024 14:00"]
    rows = "".join(f"u,a,{spelled}\n" for spelled in spellings[::step])
    assert set(read_events(write(f"user,item,time\n{rows}")).times.tolist()) == {MOMENT * 10**6}


@pytest.mark.parametrize("time", ["12:00:00 +0200", "12:00 +02:00", "05:00:00.000 -0500", "15:30:00 +0530"])
def test_an_offset_may_follow_a_space(write, time):
    assert read_events(write(f"user,item,ts\n1,a,2024-03-15 {time}\n")).times.tolist() == [1710496800 * 10**6]

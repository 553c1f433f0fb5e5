import subprocess
import sys
from pathlib import Path

from eges_c import EGES
from eges_c._util.file_lock import claimed

QUICK = "--epochs 1 --workers 1"


def test_a_repeated_night_changes_nothing(eges, shop):
    line = f"update shop.eges next-day.csv --items products.csv {QUICK} -o shop.eges"
    assert "already absorbed" not in eges(line).stderr
    before = Path("shop.eges").read_bytes()
    assert "already absorbed" in eges(line).stderr
    assert Path("shop.eges").read_bytes() == before


def test_a_retired_item_returns_only_when_restored(eges, shop):
    Path("ids.txt").write_text(str(key := EGES.load("shop.eges").wv.index_to_key[0]))
    for option, served in ("--retire ids.txt", False), ("", False), ("--restore ids.txt", True):
        eges(f"update shop.eges next-day.csv --items products.csv {option} {QUICK} -o shop.eges")
        assert (key in EGES.load("shop.eges").wv) == served


def test_jobs_on_one_file_take_turns_or_are_refused(eges, shop):
    keys, jobs = EGES.load("shop.eges").wv.index_to_key[:2], []
    with claimed("shop.eges", print), claimed("next.eges", print):
        assert "another job" in eges.error("update shop.eges next-day.csv -o next.eges")
        assert "another job" in eges.error("train next-day.csv -o shop.eges")
        for key in keys:
            Path(f"{key}.txt").write_text(str(key))
            line = f"-m eges_c update shop.eges next-day.csv --retire {key}.txt {QUICK} -o shop.eges"
            jobs.append(subprocess.Popen([sys.executable, *line.split()], stderr=subprocess.PIPE, text=True))
        assert all("Waiting" in job.stderr.readline() for job in jobs)
    for job in jobs:
        job.communicate()
    assert set(EGES.load("shop.eges").provenance.retired) == set(keys)
    assert [path.name for path in shop.glob(".*")] == [".neighbors.csv.json"]  # and no lock

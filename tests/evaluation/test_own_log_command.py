import json
import sys

import pytest
from typer.testing import CliRunner

from h2n import H2NError
from h2n_service.cli import app
from tests.evaluation.logs import shelf_log

(FILMS, ITEMS), (BASKETS, _) = shelf_log(again=False), shelf_log(again=True)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_plot(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)


def command(line):
    return CliRunner().invoke(app, ["simulate", *line.split()], catch_exceptions=False)


def write(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def test_two_files_give_a_table_json_and_a_plot(tmp_path):
    write(tmp_path / "log.csv", "customer,sku,timestamp", BASKETS)
    write(tmp_path / "items.csv", "sku,category", [(item.id, *item.categories) for item in ITEMS[1:]])
    result = command("log.csv --items items.csv --protocol own-log --seeds 2 --policy ease --policy buy-again")
    assert result.stdout == (tmp_path / "results/results.md").read_text()
    for note in ("The future is the last 14 days", "again counts", "1 of the 60 items are not in items.csv"):
        assert note in result.stderr
    policies = {
        each["policy"]: each for each in json.loads((tmp_path / "results/results.json").read_text())["policies"]
    }
    assert policies["ease"].keys() == {"policy", "day_one", "live", "new_day_one", "new_live"}
    assert policies["buy-again"].keys() == {"policy", "day_one", "live"}
    assert policies["ease"]["live"]["low"] < policies["ease"]["live"]["value"] < policies["ease"]["live"]["high"]
    assert (tmp_path / "results/own-log.png").read_bytes().startswith(b"\x89PNG")


def test_h2n_meets_every_rival_on_a_log_without_times(tmp_path, monkeypatch, no_plot):
    monkeypatch.setitem(sys.modules, "implicit", None)
    write(tmp_path / "log.csv", "user,item", [row[:2] for row in FILMS[:450]])
    result = command("log.csv --protocol own-log --seeds 1")
    assert "a random 20% of each user's events" in result.stderr
    assert "ALS is left out" in result.stderr
    names = {line.split("|")[1].strip() for line in result.stdout.splitlines()[2:]}
    assert names == {"h2n", "bestsellers", "item-knn", "ease", "h2n over the best rival"}
    with pytest.raises(H2NError, match=r"h2n-bandit\[als\]"):
        command("log.csv --protocol own-log --policy als")


def test_failures_are_no_events_and_a_missing_time_is_a_bad_row(tmp_path, no_plot):
    rows = [(*row, int(number % 10 > 0)) for number, row in enumerate(FILMS[:1000])]
    write(tmp_path / "log.csv", "user,item,time,click", [("u1", "i1", "", 1), *rows])
    line = "log.csv --protocol own-log --policy bestsellers --seeds 1"
    with pytest.raises(H2NError, match="1 bad row"):
        command(line)
    notes = command(f"{line} --skip-bad-rows").stderr
    assert "line 2: the row has no time" in notes
    assert "Left out 100 rows with no reward above 0" in notes


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("log.csv --protocol paper --future-days 3", "--future-days is for --protocol own-log"),
        ("log.csv --protocol paper --no-repeats", "--no-repeats is for --protocol own-log"),
        ("log.csv --variant shifted", "--variant shifted is for --protocol own-log"),
        ("log.csv --protocol own-log --rounds 10000", "--rounds is for --protocol paper"),
        ("log.csv --protocol own-log --variant raw", "own-log has plain, shuffled, shifted"),
        ("log.csv --protocol own-log --variant shifted", "two or more categories"),
        ("log.csv --protocol own-log --future-share 1", "above 0 and below 1"),
        ("log.csv --protocol own-log --future-share 0.1 --future-days 3", "together"),
        ("log.csv --protocol own-log --future-days 500", "days that the log spans"),
        ("log.csv --protocol own-log --policy lin-ucb", "not one of h2n, bestsellers"),
        ("log.csv --protocol own-log --policy buy-again", "needs repeats"),
        ("log.csv --protocol own-log --policy ease-told", "needs --variant shifted"),
        ("log.csv --protocol own-log --policy ease:ridge=0", "above 0"),
        ("log.csv --protocol own-log --policy item-knn:neighbours=2.5", "whole number"),
        ("log.csv --protocol own-log --policy h2n:alpha=-1", "alpha"),
        ("untimed.csv --protocol own-log --future-days 3", "needs times"),
        ("untimed.csv --protocol own-log --variant shuffled", "needs times"),
        ("sparse.csv --protocol own-log", "too sparse"),
        (". --protocol own-log", "neither MovieLens"),
        (". --protocol own-log --time when", "is a folder"),
    ],
)
def test_a_mistake_is_named(tmp_path, line, message):
    rows = FILMS[:400]
    write(tmp_path / "log.csv", "user,item,time", rows)
    write(tmp_path / "untimed.csv", "user,item", [row[:2] for row in rows])
    write(tmp_path / "sparse.csv", "user,item,time", rows[:20])
    with pytest.raises(H2NError, match=message):
        command(line)

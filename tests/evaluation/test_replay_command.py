import json
from random import Random

import pytest

from h2n import H2NError
from tests.evaluation.test_own_log_command import BASKETS, FILMS, command, in_an_empty_folder, write  # noqa: F401


def results(tmp_path):
    return json.loads((tmp_path / "results/results.json").read_text())


def news():
    """A story comes out each hour, and readers open the last three."""
    random = Random(0)
    return [
        (f"u{random.randrange(400)}", f"s{n // 20 - random.randrange(3)}", 1_700_000_000 + 180 * n) for n in range(800)
    ]


def test_a_log_with_times_is_replayed_and_gives_a_table_json_and_a_plot(tmp_path):
    write(tmp_path / "log.csv", "reader,article,timestamp", news())
    result = command("log.csv --user reader --item article --seeds 2 --policy h2n --policy trending --policy ease")
    assert result.stdout == (tmp_path / "results/results.md").read_text()
    assert "h2n over the best rival" in result.stdout
    assert "Only a user's first event with an item counts" in result.stderr
    figures = results(tmp_path)
    hit_rates = {each["policy"]: each["hit_rate"]["value"] for each in figures["policies"]}
    assert hit_rates["trending"] > 0.9 > 0.6 > hit_rates["ease"]
    assert next(run for run in figures["runs"] if run["policy"] == "trending")["settings"]["hours"] <= 2
    assert len(figures["curves"]["h2n"]["times"]) == len(figures["curves"]["h2n"]["ndcg"]) == 12
    assert (tmp_path / "results/replay.png").read_bytes().startswith(b"\x89PNG")


def test_every_rival_plays_a_shops_log_and_keeps_a_setting_that_is_given(tmp_path):
    write(tmp_path / "log.csv", "customer,sku,timestamp", BASKETS)
    command("log.csv --future-days 4 --seeds 1 --policy all --policy stan:neighbours=7")
    runs = {run["policy"]: run["settings"] for run in results(tmp_path)["runs"]}
    assert runs.pop("stan:neighbours=7")["neighbours"] == 7
    assert runs.keys() == {"h2n", "h2n-events", "trending", "buy-again", "recent-neighbours", "stan", "ease"}


@pytest.mark.parametrize(
    ("columns", "options"), [(2, "--policy random"), (3, "--rounds 20 --policy h2n"), (3, "--policy random")]
)
def test_a_command_that_needs_the_papers_protocol_still_gets_it(tmp_path, columns, options):
    write(tmp_path / "log.csv", ",".join(["user", "item", "timestamp"][:columns]), [row[:columns] for row in FILMS])
    assert "Mean reward" in command(f"log.csv --seeds 1 {options}").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("timeless.csv --protocol replay", "has no usable times"),
        ("log.csv --protocol replay --rounds 5", "--rounds is for --protocol paper"),
        ("log.csv --protocol replay --variant shifted", "is for --protocol own-log"),
        ("log.csv --protocol replay --policy als", "not one of the replay's"),
        ("log.csv --policy buy-again", "needs repeats to count"),
        ("log.csv --policy trending:days=1", "trending takes hours"),
        ("log.csv --policy recent-neighbours:reach=1.5", "must be a whole number"),
        ("log.csv --policy h2n:epsilon=2", "epsilon"),
        ("log.csv --future-days 1000", "that the log spans"),
        ("log.csv --future-share 0.9999", "next to nothing before its future"),
    ],
)
def test_a_mistake_is_named_before_anything_is_played(tmp_path, line, message):
    write(tmp_path / "log.csv", "user,item,timestamp", FILMS)
    write(tmp_path / "timeless.csv", "user,item", [row[:2] for row in FILMS])
    with pytest.raises(H2NError, match=message):
        command(line)
    assert not (tmp_path / "results").exists()

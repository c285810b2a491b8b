import json

import pytest
from typer.testing import CliRunner

from h2n import H2NError, InvalidInput
from h2n.evaluation import simulate
from h2n_service.cli import app
from tests.evaluation.logs import tastes_dataset


@pytest.fixture(scope="module")
def tastes():
    return tastes_dataset()


def rewards(results):
    return {policy["policy"]: policy["mean_reward"]["value"] for policy in results.to_dict()["policies"]}


@pytest.mark.parametrize(
    ("variant", "policy"),
    [("plain", "h2n"), ("rotated", "h2n:advanced.filter=always,top_categories=2"), ("raw", "h2n")],
)
def test_h2n_learns_tastes_that_no_bestseller_list_can(tastes, variant, policy):
    earned = rewards(simulate(tastes, [policy, "most-popular", "context-free"], variant=variant, rounds=600, seeds=[0]))
    assert earned[policy] > 2 * max(earned["most-popular"], earned["context-free"])


def test_the_same_call_gives_the_same_rewards_for_every_policy(tastes):
    first, second = (rewards(simulate(tastes, ["all"], rounds=30, seeds=[3])) for _ in range(2))
    assert first == second
    assert {"h2n", "h2n-paper", "kmtl-ucb", "ee-net"} < first.keys()


def test_results_have_intervals_curves_and_progress(tastes, tmp_path):
    calls = []
    results = simulate(tastes, ["random", "dot-product"], rounds=250, progress=lambda *call: calls.append(call))
    table, figures, plot = results.save(tmp_path)
    best = json.loads(figures.read_text())["policies"][0]
    assert best["policy"] == "dot-product"
    assert best["mean_reward"]["low"] < best["mean_reward"]["value"] < best["mean_reward"]["high"]
    assert sum(curve[-1] for curve in best["regret_curve_by_seed"]) / 3 == pytest.approx(
        best["regret"]["value"], abs=0.01
    )
    assert table.read_text().strip() == repr(results)
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert calls[-1] == ("dot-product", 1500, 1500)


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ("linucb", {}, "not one of h2n"),
        ("lin-ucb", {"variant": "raw"}, "needs vectors"),
        ("lin-ucb:gamma=1", {}, "takes alpha, ridge"),
        ("lin-ucb:ridge=0", {}, "above 0"),
        ("lin-ucb:alpha=high", {}, "must be a number"),
        ("h2n:alpha=-1", {}, "alpha"),
        ("h2n:alpha", {}, "must look like"),
        ("h2n", {"seeds": 3}, "list of distinct numbers"),
        ("h2n", {"click_scale": 2}, "at most 1"),
        ("h2n", {"variant": "spun"}, "plain, rotated, raw"),
    ],
)
def test_a_mistake_is_refused_before_any_round(tastes, policy, options, message):
    with pytest.raises(InvalidInput, match=message):
        simulate(tastes, ["random", policy], progress=pytest.fail, **options)


def command(*arguments):
    return CliRunner().invoke(app, ["simulate", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def ratings(tastes, tmp_path):
    rows = zip(tastes.pair_users, tastes.pair_items, tastes.pair_rewards, strict=True)
    lines = [f"{tastes.user_ids[user]};{tastes.items[item].id};{5 * reward:.1f}" for user, item, reward in rows]
    (tmp_path / "ratings.csv").write_text("\n".join(["Customer ID;SKU;Stars", *lines]).replace(".", ","), "utf-16")
    (tmp_path / "items.csv").write_text("sku,category\n" + "".join(f"{i.id},{i.categories[0]}\n" for i in tastes.items))
    return tmp_path / "ratings.csv"


def test_the_command_reads_files_as_people_save_them(ratings, tastes, tmp_path):
    options = "--policy", "dot-product", "--rounds", 200, "--candidates", 60, "--out", tmp_path / "out"
    result = command(ratings, "--items", tmp_path / "items.csv", *options)
    assert result.stdout == (tmp_path / "out/results.md").read_text()
    earned = json.loads((tmp_path / "out/results.json").read_text())["policies"][0]["mean_reward"]["value"]
    assert earned == pytest.approx(rewards(simulate(tastes, ["dot-product"], rounds=200))["dot-product"])


def test_the_command_reports_a_bad_row_with_its_line_and_skips_it_only_if_told(tmp_path):
    rows = [f"u{n % 5},i{n % 7},{-1 if n == 3 else 4}" for n in range(30)]
    (tmp_path / "r.csv").write_text("\n".join(["user,item,rating", *rows]))
    options = tmp_path / "r.csv", "--policy", "random", "--rounds", 10, "--out", tmp_path
    with pytest.raises(H2NError, match="1 bad row"):
        command(*options)
    assert "line 5: a rating must be 0 or more" in command(*options, "--skip-bad-rows").stderr

"""`h2n evaluate` on traffic whose truth is known: each fruit has one item that pays 0.9, and the others pay 0.1."""

import json
from random import Random

import pytest
from typer.testing import CliRunner

from h2n import H2NError
from h2n_service.cli import app

BEST = {"pear": "a", "plum": "b"}


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def figures(*arguments):
    return json.loads(run("evaluate", "--json", *arguments).stdout)


def near(interval, truth):
    """Wider than the 95% interval, since a live server's log differs from run to run."""
    return abs(interval["value"] - truth) <= interval["high"] - interval["low"] < 0.4


@pytest.fixture(scope="module")
def served(embedded_server):
    """Rounds of two slots that exclude item d: the command's options, and a model from early on."""
    bandit, random = embedded_server.api().new_bandit(list("abcd"), epsilon=1, seed=0), Random(0)

    def traffic(rounds):
        for _ in range(rounds):
            fruit = random.choice(list(BEST))
            answer = bandit.recommend(context={"fruit": fruit}, k=2, exclude=["d"])
            for item in answer["items"]:
                clicked = random.random() < (0.9 if item["id"] == BEST[fruit] else 0.1)
                bandit.feedback(answer["round_id"], int(clicked), item_id=item["id"])

    traffic(100)
    version = bandit.wait_until_learned(200)["model_version"]
    bandit.call("PUT", "/models/pin", {"version": version})
    bandit.wait_until_learned(200)
    traffic(200)
    yield ("--url", embedded_server.url, "--bandit", bandit.name), version
    bandit.request("DELETE", f"/bandits/{bandit.name}")


def test_a_uniform_policy_gets_its_true_value_over_the_eligible_items(served):
    found = figures("--policy", "random", *served[0])
    assert (found["rounds"], found["samples"]) == (300, 600)
    assert all(near(found[name], 1.1 / 3) for name in ("ips", "snips", "doubly_robust"))


def test_a_model_is_scored_only_on_later_rounds_unless_told(served):
    server, version = served
    found = figures("--model", version, "--set", "epsilon=0", *server)
    assert (found["rounds"], found["left_out"]) == (200, {"that the model was trained on": 100})
    assert near(found["doubly_robust"], 0.5)
    result = run("evaluate", "--model", version, "--include-trained", *server)
    assert "Warning: The model was trained on 100 of these rounds" in result.stdout


def test_the_serving_model_has_a_weight_of_one_on_its_own_rounds(served):
    server, version = served
    found = figures("--model", version, *server)
    assert found["mean_weight"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("file_format", ["jsonl", "csv.gz"])
def test_an_export_gives_the_figures_that_the_server_gives(served, tmp_path, file_format):
    run("export", tmp_path, "--format", file_format, *served[0])
    assert figures(tmp_path, "--policy", "popular") == figures("--policy", "popular", *served[0])


def test_mistakes_about_a_model_name_the_remedy(served):
    server, version = served
    with pytest.raises(H2NError, match=f"no model version 9999. It has: .*{version}"):
        run("evaluate", "--model", 9999, *server)
    with pytest.raises(H2NError, match="Leave out --model"):
        run("evaluate", "--model", version, "--set", "advanced.width=7", *server)


def write_log(path, rounds=1600, probability=0.25):
    """Another system's uniform log."""
    random, lines = Random(0), ["time,fruit,sku,click,propensity"]
    for number in range(rounds):
        fruit, item = random.choice(list(BEST)), random.choice("abcd")
        clicked = random.random() < (0.9 if item == BEST[fruit] else 0.1)
        lines.append(f"{1_700_000_000 + number},{fruit},{item},{int(clicked)},{probability}")
    path.write_text("\n".join(lines))
    return path


def test_other_settings_are_trained_on_the_first_half_and_scored_on_the_second(tmp_path):
    found = figures(write_log(tmp_path / "log.csv"), "--set", "epsilon=0.5")
    assert (found["rounds"], found["left_out"], found["warnings"]) == (800, {"that the model was trained on": 800}, [])
    assert near(found["doubly_robust"], 0.5 * 0.9 + 0.5 * 0.3)
    assert found["difference"]["low"] > 0.2


def test_the_bestseller_earns_the_mean_over_both_fruits(tmp_path):
    found = figures(write_log(tmp_path / "log.csv"), "--policy", "popular", "--since", 1_700_000_100)
    assert found["rounds"] == 1500
    assert near(found["doubly_robust"], 0.5)


def test_wrong_probabilities_draw_a_warning(tmp_path):
    result = run("evaluate", write_log(tmp_path / "log.csv", 300, probability=1), "--policy", "random")
    assert "Warning: The mean importance weight is 0.25" in result.stdout


def test_a_log_without_probabilities_cannot_be_scored(tmp_path):
    with pytest.raises(H2NError, match="20 without probabilities"):
        run("evaluate", write_log(tmp_path / "log.csv", 20, probability=""), "--policy", "random")


def test_the_command_asks_what_to_score():
    with pytest.raises(H2NError, match="Say what to score"):
        run("evaluate")

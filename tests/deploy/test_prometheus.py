"""A real Prometheus, with the shipped configuration, scrapes a replica of two workers and a trainer."""

import json
import re
import shutil

import httpx
import pytest
import yaml

from harness import Server, Trainer, free_port, wait_for
from harness.shop import event
from tests.deploy.tools import ROOT, find_tool, run_tool, running_tool

PROMETHEUS, GRAFANA = ROOT / "docker/prometheus", ROOT / "docker/grafana"
DASHBOARD = json.loads((GRAFANA / "dashboards/h2n.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
ALERTS = [
    rule for group in yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"] for rule in group["rules"]
]
# These have no series until something goes wrong.
ONLY_ON_FAILURE = ("h2n_rejected_models_total", "h2n_dropped_connections_total", 'status=~"5.."')


def query(prometheus, expression):
    filled = expression.replace("$__rate_interval", "1m").replace("$bandit", ".*")
    answer = prometheus.get("/query", params={"query": filled}).json()
    assert answer["status"] == "success", answer
    return answer["data"]["result"]


def write_configuration(folder, processes):
    """Only the discovery of targets and the pace differ from the shipped file."""
    config = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    for job in config["scrape_configs"]:
        ((service,),) = (found["names"] for found in job.pop("dns_sd_configs"))
        job["static_configs"] = [{"targets": [f"127.0.0.1:{processes[service].port}"]}]
    shutil.copy(PROMETHEUS / "alerts.yml", folder)
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    return folder / "prometheus.yml"


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, postgres, redis):
    find_tool("prometheus")
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    stores = {"database_url": postgres.create_database(), "redis_url": redis.url}
    api, trainer = Server(folder, trainer=False, workers=2, **stores), Trainer(folder, **stores)
    options = [
        f"--config.file={write_configuration(folder, {'api': api, 'trainer': trainer})}",
        f"--storage.tsdb.path={folder / 'series'}",
        f"--web.listen-address={address}",
    ]
    with (
        running_tool("prometheus", *options, folder=folder),
        trainer.start(wait=False),
        api,
        httpx.Client(base_url=f"http://{address}/api/v1", timeout=30) as client,
    ):
        bandit = api.api()
        bandit.put_items(["a", "b"])
        variants = {"old": {"share": 0.5}, "new": {"share": 0.5, "objective": "revenue"}}
        bandit.call("PUT", "/experiments/aim", {"placement": "home", "variants": variants})

        def learning_is_seen():
            bandit.record([event("u", "a", value=5)])
            bandit.request("POST", "/events", {"events": [event("u", "a", "unheard of")]})
            bandit.feedback(bandit.recommend(user_id="u", placement="home")["round_id"])
            # Twice, because a series that traffic creates has no rate until its second scrape.
            counters = "trainer_labels", "trainer_value", "rewards"
            return all(query(client, f"changes(h2n_{name}_total[1m]) > 1") for name in counters)

        wait_for(learning_is_seen, "Prometheus to see the trainer learn", interval=0.3)
        yield client


def test_the_configuration_is_valid_and_every_alert_passes_its_unit_test():
    run_tool("promtool", "check", "config", PROMETHEUS / "prometheus.yml")
    run_tool("promtool", "test", "rules", PROMETHEUS / "alerts.test.yml")
    tests = yaml.safe_load((PROMETHEUS / "alerts.test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if case.get("exp_alerts")}
    assert fired == {rule["alert"] for rule in ALERTS}


def test_the_operations_page_explains_every_alert():
    explained = re.findall(r"^\| `(H2N[A-Z]\w+)`", (ROOT / "docs/operations.md").read_text(), re.MULTILINE)
    assert explained == [rule["alert"] for rule in ALERTS]


def test_every_panel_uses_the_provisioned_data_source():
    (source,) = yaml.safe_load((GRAFANA / "provisioning/datasources/prometheus.yml").read_text())["datasources"]
    assert {panel["datasource"]["uid"] for panel in DASHBOARD["panels"] if "targets" in panel} == {source["uid"]}


def metrics_in(queries):
    return {re.sub("_(bucket|sum|count)$", "", name) for name in re.findall(r"(?:h2n|process)_\w+", " ".join(queries))}


def test_queries_name_only_exported_metrics_and_each_of_ours_has_a_panel(prometheus):
    exported = set(prometheus.get("/metadata").json()["data"])
    shown = metrics_in(target["expr"] for target in TARGETS)
    others = [rule["expr"] for rule in ALERTS] + [variable["query"] for variable in DASHBOARD["templating"]["list"]]
    assert (shown | metrics_in(others)) - exported == set()
    assert {name for name in exported if name.startswith("h2n_")} - shown == set()


def test_every_dashboard_query_has_data_with_the_labels_of_its_legend(prometheus):
    for target in TARGETS:
        series = query(prometheus, target["expr"])
        assert series or any(name in target["expr"] for name in ONLY_ON_FAILURE), target["expr"]
        for each in series:
            assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= set(each["metric"]), target["expr"]


def test_every_alert_evaluates_over_real_series_and_a_healthy_stack_fires_none(prometheus):
    rules = [rule for group in prometheus.get("/rules").json()["data"]["groups"] for rule in group["rules"]]
    assert {rule["name"]: rule["health"] for rule in rules} == {rule["alert"]: "ok" for rule in ALERTS}
    assert [rule["name"] for rule in rules if rule["state"] == "firing"] == []
    for rule in ALERTS:
        for selector in re.findall(r"\b(?:h2n_\w+|up)(?:{[^}]*})?", rule["expr"]):
            assert query(prometheus, selector) or any(name in selector for name in ONLY_ON_FAILURE), selector


def test_the_workers_are_counted_and_a_build_of_the_neighbours_shows(prometheus):
    def value(expression):
        [series] = query(prometheus, expression)
        return float(series["value"][1])

    assert value("h2n_workers") == 2
    assert value("max_over_time(h2n_neighbours_new_events[10m])") > 0
    wait_for(lambda: value("h2n_neighbours_build_seconds"), "a build", interval=0.3)
    assert value("h2n_neighbours_failed") == 0

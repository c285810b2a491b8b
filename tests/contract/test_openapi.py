"""schemathesis sends valid and invalid requests, made from the OpenAPI document, to a live server."""

import subprocess
import sys
from pathlib import Path

from harness import Server

CONFIGURATION = """
seed = 0
suppress-health-check = ["all"]
generation = { max-examples = 12, database = "none" }
# Valid by the schema is not always valid: a reward must be in its bandit's range, a vector must keep its length.
checks.positive_data_acceptance.enabled = false

# Ids may hold any text, so GET rightly reads these paths as ids, such as the item "delete".
[[operations]]
include-path = ["/items/delete", "/items/merge", "/rounds/{id}/impressions", "/users/delete", "/users/merge",
  "/experiments/{name}/finish"]
checks.allow_header_conformance.enabled = false
checks.unsupported_method.enabled = false

# A bad request in a batch is answered in its place. Its fields are those that /recommend has covered.
[[operations]]
include-path = "/recommend/batch"
phases.coverage.enabled = false
checks.negative_data_rejection.enabled = false

# The admin key has no visitors. tests/service/test_tokens.py covers this route.
[[operations]]
include-path = "/visitors"
enabled = false

# No generated id would name a real round, and these routes would only ever answer 404.
[[operations]]
include-path-regex = "^/rounds/"
parameters = { id = "known" }
"""
ITEMS = [{"id": "m1", "categories": ["Comedy"]}, {"id": "m2", "categories": ["Drama > Crime"]}]


def test_no_request_gets_a_500_or_an_answer_that_the_document_does_not_describe(tmp_path, stores):
    # A server of its own, because the run changes and deletes bandits as it pleases.
    with Server(tmp_path, api_key="client", admin_key="admin", **stores) as server:
        server.api().put_items(ITEMS)
        server.api().recommend(round_id="known", k=2, defer=True)
        (tmp_path / "schemathesis.toml").write_text(CONFIGURATION)
        program = Path(sys.executable).with_name("schemathesis")
        command = [program, "run", f"{server.url}/openapi.json", "-H", "Authorization: Bearer admin"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
        assert run.returncode == 0, run.stdout + run.stderr
        for route in ("/recommend", "/feedback", "/rounds/{id}/impressions"):
            assert server.metric("h2n_requests_total", route=route, status="200") > 1, route
        assert "Traceback" not in server.log

"""The reference pages keep up with the code."""

import re
import shlex
from pathlib import Path

from h2n_service.api.bandits import SettingsBody
from h2n_service.config import Config
from h2n_service.errors import PROBLEMS

DOCS = Path(__file__).parents[2] / "docs"
API, CONFIGURATION = ((DOCS / name).read_text(encoding="utf-8") for name in ("api.md", "configuration.md"))


def test_every_variable_setting_and_error_code_is_documented():
    assert set(re.findall(r"H2N_[A-Z_]+", CONFIGURATION)) == {f"H2N_{name.upper()}" for name in Config.model_fields}
    assert [name for name in SettingsBody.model_fields if f"| `{name}` |" not in CONFIGURATION] == []
    assert [code for code in PROBLEMS if f"`{code}`" not in API] == []


def test_every_route_is_documented_and_the_curl_lines_work(embedded_server):
    api = embedded_server.api().new_bandit()
    assert [path for path in api.call("GET", "/openapi.json")["paths"] if f"{path}`" not in API] == []
    lines = re.findall(r"^curl (.*)", API, re.MULTILINE)
    assert lines
    for words in map(shlex.split, lines):
        body = words[-1].encode() if "-d" in words else None
        method = words[1] if words[0] == "-X" else "POST" if body else "GET"
        api.call(method, next(word for word in words if "localhost" in word).removeprefix("localhost:8000"), body)

"""The client is a package by itself. `.ci/check_install.py` installs it."""

import ast
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
WHOLE, CLIENT = (tomllib.loads((ROOT / name / "pyproject.toml").read_text())["project"] for name in (".", "client"))


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_it_requires_all_that_it_imports_and_no_more():
    imported = {name.partition(".")[0] for file in (ROOT / "client").rglob("*.py") for name in imports_of(file)}
    outside = imported - {"h2n_client", "h2n_common"} - sys.stdlib_module_names
    assert outside == {re.match(r"\w+", each)[0] for each in CLIENT["dependencies"]}


def test_it_has_the_version_and_the_lower_bounds_that_the_whole_product_is_tested_on():
    assert set(CLIENT["dependencies"]) < set(WHOLE["dependencies"])
    assert (CLIENT["version"], CLIENT["requires-python"]) == (WHOLE["version"], WHOLE["requires-python"])

import re
from pathlib import Path

import pytest

import h2n.evaluation

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(("page", "printed"), [("simulate.md", "| h2n "), ("evaluate.md", "0.90 [")])
def test_the_python_examples_run(page, printed, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    exec(example, {})
    assert printed in capsys.readouterr().out


def test_every_public_name_exists_and_is_documented():
    pages = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("simulate.md", "evaluate.md"))
    for name in h2n.evaluation.__all__:
        assert f"`{getattr(h2n.evaluation, name).__name__}" in pages

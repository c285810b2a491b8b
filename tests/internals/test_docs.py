"""The docs keep up with the library's knobs."""

from dataclasses import fields
from pathlib import Path

from h2n.schema.tuning import Tuning

ROOT = Path(__file__).parents[2]


def test_every_advanced_setting_is_documented():
    page = (ROOT / "docs/algorithm.md").read_text().partition("## Advanced settings")[2]
    assert [knob.name for knob in fields(Tuning) if f"`{knob.name}`" not in page] == []

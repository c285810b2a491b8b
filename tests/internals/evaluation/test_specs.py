"""A policy's name and settings, as the command line gives them."""

from h2n.evaluation.specs import parse_policy


def test_settings_may_hold_lists_text_and_nested_keys():
    assert parse_policy("H2N:reward_range=[0,5], advanced.filter=never,advanced.exploit=false") == (
        "h2n",
        {"reward_range": [0, 5], "advanced": {"filter": "never", "exploit": False}},
    )

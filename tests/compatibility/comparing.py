"""A later release may add fields, and may round differently."""

import pytest


def without_new_fields(found, old):
    if isinstance(old, dict):
        return {key: without_new_fields(found[key], value) for key, value in old.items()}
    if isinstance(old, list):
        return [without_new_fields(*pair) for pair in zip(found, old, strict=True)]
    return found


def roughly(scores):
    return [pytest.approx(each, abs=1e-4) for each in scores]


def assert_kept(scores, expected, name):
    """A history of format 2 is read through other features, so its scores move. Its clear favourites must stay."""
    if "histories" not in expected["contents"]:
        assert scores == roughly(expected[name])
    for new, old in zip(scores, expected[name], strict=True):
        assert new.keys() == old.keys()
        best, second, *_ = sorted(old, key=old.get, reverse=True)
        assert old[best] < 2 * old[second] or max(new, key=new.get) == best, (old, new)

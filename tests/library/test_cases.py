"""The known problems of benchmarks/cases/learning.py, placement_cases.py and history_cases.py.

Each must hold on 9 seeds of 10. Ten seeds of them all take most of an hour. So a case that holds on its first few seeds
passes, and only one that misses there goes on to ten. H2N_TEST_SEEDS=10 takes every case to ten.
"""

import os
from functools import cache

import pytest

from benchmarks.cases import history, learning
from benchmarks.cases import placements as placement
from benchmarks.cases.learning import BARS, ClickOnlySite

RANGES = placement.RANGES | history.RANGES
CASES = [*BARS, *RANGES]
# About a second a seed.
SHORT = [
    learning.best_of_four_ids,
    learning.context_picks_the_item,
    learning.large_numbers_do_not_distract,
    placement.ignored_mail_fades,
    placement.each_placement_has_its_own_best,
]
# About a minute a seed.
LONG = [learning.small_click_rates_by_segment, learning.clicks_stop_and_return]
LONG += [history.news_beats_the_plain_lists, history.views_that_are_not_customers_change_little]
SLOTS_ARE_CONFUSED = "the model does not separate a slot's effect from the worth of the items that it puts there"
UNMET = {
    learning.best_items_change_on_a_click_only_site: "on some seeds the model never tries the new best item enough",
    placement.better_items_first_is_no_slot_effect: SLOTS_ARE_CONFUSED,
    placement.unequal_items_in_unequal_slots: SLOTS_ARE_CONFUSED,
}


@cache
def figures(case, seed):
    return case(seed)


def holds(case, seed):
    if case in BARS:
        return figures(case, seed) > BARS[case]
    return all(low <= figures(case, seed)[name] <= high for name, (low, high) in RANGES[case].items())


def of_case(case, *marks):
    """A case's tests share a worker, and so their runs."""
    return pytest.param(case, id=case.__name__, marks=[pytest.mark.xdist_group(case.__name__), *marks])


def expectation(case):
    # Not strict: which seeds miss depends on the processor's rounding.
    return [pytest.mark.xfail(reason=UNMET[case], raises=AssertionError, strict=False)] if case in UNMET else []


@pytest.mark.parametrize("case", SHORT, ids=lambda case: case.__name__)
def test_a_short_case_holds_on_the_first_seed(case):
    assert holds(case, 0), figures(case, 0)


@pytest.mark.slow
@pytest.mark.parametrize("case", [of_case(case, *expectation(case)) for case in CASES])
def test_a_case_holds_on_nine_seeds_of_ten(case):
    usual = 10 if case in SHORT or case in UNMET else 1 if case in LONG else 3
    enough, missed = int(os.environ.get("H2N_TEST_SEEDS", usual)), {}
    for seed in range(10):
        if not holds(case, seed):
            missed[seed] = figures(case, seed)
        assert len(missed) <= 1, missed
        if seed + 1 >= enough and not missed:
            break


@pytest.mark.slow
@pytest.mark.parametrize("case", [of_case(placement.better_items_first_is_no_slot_effect)])
def test_slots_get_only_part_of_the_blame_for_better_items_coming_first(case):
    # Seeds give 0.02 to 0.14. Taking the whole fall for the slots' effect would give 0.35.
    assert figures(case, 0)["error"] < 0.15


@pytest.mark.slow
def test_a_click_only_site_finds_its_best_items_again_after_a_gap_and_after_a_change():
    site = ClickOnlySite(seed=0)
    assert site.play(6000) > 0.7
    assert site.play(4000, tracked=0) < 0.5
    assert site.play(5000) > 0.7
    site.change_best()
    assert site.play(6000) > 0.5


@pytest.mark.slow
def test_a_crawler_that_makes_nine_requests_in_ten_does_not_hide_the_best_items():
    site = ClickOnlySite(seed=0)
    assert site.play(10_000) > 0.8
    assert site.play(20_000, tracked=0.1) > 0.8

"""The bonus for what has seldom been shown."""

import pytest

from h2n import Bandit, Item
from tests.internals.probes import catch_up
from tests.library.shops import scores


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_nine_times_the_showings_leave_a_third_of_the_bonus(preset, covariance):
    plain = {"covariance": covariance, "width": 16, "ridge": 1e-4, "count_bonus": 0, "half_life": None}
    bandit = Bandit(seed=0, preset=preset, epsilon=0, device="cpu", advanced=plain)
    bandit.upsert([Item("shown", features=[1.0, 0.0]), Item("never", features=[0.0, 1.0])])

    def bonuses_after(showings):
        for _ in range(showings):
            bandit.recommend([1.0, 1.0], only=["shown"])
        catch_up(bandit)
        return {item_id: bonus for item_id, (_, bonus) in scores(bandit, [1.0, 1.0]).items()}

    early, late = bonuses_after(20), bonuses_after(160)
    assert late["shown"] == pytest.approx(early["shown"] / 3, rel=0.1)
    assert late["never"] > 0.9 * early["never"]

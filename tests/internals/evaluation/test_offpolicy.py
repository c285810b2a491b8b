import pytest

from h2n import Item
from h2n.evaluation.offpolicy import LoggedRound, Slot, evaluate
from h2n.evaluation.targets import Rule
from h2n.schema.records import Request

ITEMS = [Item("a"), Item("b")]


def logged(number, label, **more):
    slot = Slot(ITEMS[number % 2], 0.5, label, more.pop("seen", True))
    return LoggedRound(Request(user_id=more.pop("user_id", None)), [slot], **{"eligible": 2, **more})


def warnings_of(log, popular=False):
    return " ".join(evaluate(log, Rule(ITEMS, popular=popular)).estimates.warnings)


def test_holdout_rounds_and_rounds_without_rewards_are_counted_out():
    log = [logged(0, 1, holdout=True), logged(1, None), *(logged(n, n % 2) for n in range(200))]
    found = evaluate(log, Rule(ITEMS, popular=False))
    assert (found.rounds, list(found.left_out.values()), found.estimates.ips.value) == (200, [1, 1], 0.5)


def test_click_only_feedback_draws_a_warning_and_unseen_slots_do_not():
    assert "If only successes are reported" in warnings_of([logged(n, 1 if n % 3 == 0 else None) for n in range(60)])
    assert not warnings_of([logged(n, n % 2) for n in range(200)] + [logged(0, None, seen=False)] * 400)


def test_a_catalogue_that_has_changed_draws_a_warning():
    assert "present catalogue" in warnings_of([logged(n, n % 2, eligible=9) for n in range(20)], popular=True)


def test_the_bestseller_list_never_peeks_at_later_rewards():
    found = evaluate([logged(n, n % 2) for n in range(40)], Rule(ITEMS, popular=True))
    assert found.estimates.ips.value == pytest.approx(0.5)


def test_rounds_of_one_user_do_not_count_as_independent():
    def width(user_of):
        log = [logged(n, n % 40 < 20, user_id=user_of(n)) for n in range(1000)]
        interval = evaluate(log, Rule(ITEMS, popular=False)).estimates.ips
        return interval.high - interval.low

    assert width(lambda n: f"u{n % 40}") > 4 * width(lambda n: None)

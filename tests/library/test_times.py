"""In rules a time compares as a time, however either side writes it."""

from datetime import UTC, date, datetime

import pytest

from h2n import Bandit, Item

DAY = 86_400
MAY_DAY = datetime(2031, 5, 1, tzinfo=UTC).timestamp()


def spellings(day):
    return [
        MAY_DAY + (day - 1) * DAY,
        int(MAY_DAY) + (day - 1) * DAY,
        f"2031-05-0{day}",
        f"2031-05-0{day}T00:00:00Z",
        f"2031-05-0{day}t00:00:00.000z",
        f"2031-05-0{day} 00:00",
        f"2031-05-0{day - 1}T19:00:00-05:00",
        date(2031, 5, day),
    ]


TEXTS = ["20310503", str(int(MAY_DAY) + 2 * DAY), "2031-05-99", "2031-05-03-red", "unknown"]
ITEMS = [
    *(Item(f"{day}:{n}", attributes={"at": at}) for day in (2, 3, 4) for n, at in enumerate(spellings(day))),
    *(Item(f"{day}:feature", features={"at": f"2031-05-0{day}"}) for day in (2, 3, 4)),
    *(Item(f"{day}:list", attributes={"at": [f"2031-05-0{day}"]}) for day in (2, 3, 4)),
    *(Item(f"text:{text}", attributes={"at": text}) for text in TEXTS),
]


def ids_of(*kinds):
    return {item.id for item in ITEMS if item.id.partition(":")[0] in map(str, kinds)}


@pytest.fixture(scope="module", params=["catalogue", "candidates"])
def ask(request):
    bandit, candidates = Bandit(seed=0, epsilon=0), ITEMS if request.param == "candidates" else None
    bandit.upsert([] if candidates else ITEMS)
    return lambda **rules: bandit.recommend(k=len(ITEMS), candidates=candidates, **rules).items


def found(ask, condition):
    return {choice.id for choice in ask(where={"at": condition})}


@pytest.mark.parametrize("bound", spellings(3), ids=str)
def test_every_operator_compares_times(ask, bound):
    expected = {"$lt": [2], "$lte": [2, 3], "$gt": [4], "$gte": [3, 4], "$eq": [3], "$ne": [2, 4, "text"]}
    for operator, kinds in expected.items():
        assert found(ask, {operator: bound}) == ids_of(*kinds), operator
    assert found(ask, bound) == found(ask, {"$in": [bound, *range(10)]}) == ids_of(3)
    assert found(ask, {"$nin": [bound, "2031-05-04"]}) == ids_of(2, "text")
    assert found(ask, [bound]) == {"3:list"}


@pytest.mark.parametrize("bound", ["2031-05-03", MAY_DAY + 2 * DAY])
def test_a_boost_compares_times(ask, bound):
    ranked = ask(boost=[{"where": {"at": bound}, "factor": 1000}])
    assert {choice.id for choice in ranked[: len(ids_of(3))]} == ids_of(3)


def test_a_cap_counts_a_time_once(ask):
    kinds = sorted(choice.id.partition(":")[0] for choice in ask(max_per={"at": 1}))
    assert kinds == ["2", "3", "4", *["text"] * len(TEXTS)]


@pytest.mark.parametrize("text", TEXTS)
def test_text_that_only_looks_like_a_time_or_a_number_stays_text(ask, text):
    assert found(ask, text) == {f"text:{text}"}
    assert found(ask, 20310503) == set()


def test_attributes_come_back_as_they_were_sent(ask):
    returned = {
        choice.id: choice.attributes["at"] for choice in ask(where={"at": "2031-05-03"}, return_attributes=["at"])
    }
    assert [returned[f"3:{n}"] for n in range(7)] == spellings(3)[:7]


def test_a_changed_time_is_followed_and_names_stay_text():
    bandit = Bandit(seed=0)
    bandit.upsert(Item(name, [name], attributes={"at": 0}) for name in ("2031-05-01", "2031-05-02-story"))

    def ids(where):
        return [choice.id for choice in bandit.recommend(k=2, where=where).items]

    assert ids({"at": MAY_DAY}) == []
    bandit.update_attributes({"2031-05-01": {"at": "2031-05-01"}})
    assert ids({"at": MAY_DAY}) == ids({"$id": "2031-05-01"}) == ids({"$category": "2031-05-01"}) == ["2031-05-01"]
    assert ids({"$id": {"$gt": "2031-05-02"}}) == ["2031-05-02-story"]

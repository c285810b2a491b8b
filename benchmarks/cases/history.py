"""Known problems of learning from a log in time.

    python -m benchmarks.cases.history [--seeds 10] [NAME ...]

Each case returns its figures by name, and each must lie in its range.
"""

from collections import Counter, deque
from statistics import fmean

import numpy as np

from benchmarks.cases.learning import start
from benchmarks.cases.placements import ids, main
from h2n import Item

HOUR, DAY, END = 3600, 86_400, 1_700_000_000


def event(user, item, time=None, kind="purchase"):
    return {"user_id": user, "item_id": item, "type": kind, "time": time}


def news_site(seed, rewards, days=5, readers=25):
    """40 articles a day, whose interest halves every 10 hours. A reader opens one to three, as they find them.

    On the last day, a stranger is given ten for every reader. Returns the clicks that each way of choosing earns.
    """
    bandit, random = start(seed, [])[0], np.random.default_rng(seed)
    published, appeal = np.sort(random.uniform(END - days * DAY, END, 40 * days)), random.lognormal(0, 1, 40 * days)
    count, lately, earned, waiting = 0, deque(), Counter(), []
    for number, now in enumerate(np.arange(published[10], END, HOUR / readers)):
        bandit.upsert(
            Item(n, attributes={"published_at": published.item(n)}) for n in range(count, published.searchsorted(now))
        )
        count = published.searchsorted(now)
        interest = appeal[:count] * 0.5 ** ((now - published[:count]) / (10 * HOUR))
        read = random.choice(count, random.integers(1, 4), replace=False, p=interest / interest.sum()).tolist()
        lately.extend((now, article) for article in read)
        while lately[0][0] < now - 6 * HOUR:
            lately.popleft()
        if now > END - DAY:
            chances, decision = 1 - np.exp(-interest / 10), bandit.recommend(k=10, time=now)
            most_read = [article for article, _ in Counter(article for _, article in lately).most_common(10)]
            for name, shown in (
                ("h2n", [*map(int, ids(decision))]),
                ("most read", most_read),
                ("newest", slice(-10, None)),
            ):
                earned[name] += chances[shown].sum()
            if rewards:
                bandit.learn(decision, rewards={each: random.random() < chances[int(each)] for each in ids(decision)})
        waiting += [event(f"reader {number}", article, now + step, "view") for step, article in enumerate(read)]
        # The first days come as one import.
        if now > END - DAY - HOUR:
            bandit.record(waiting)
            waiting = []
    return earned


def news_beats_the_plain_lists(seed):
    without, earned = (news_site(seed, rewards) for rewards in (False, True))
    return {
        "over most read": earned["h2n"] / earned["most read"],
        "over newest": earned["h2n"] / earned["newest"],
        "over no rewards": earned["h2n"] / earned["most read"] / (without["h2n"] / without["most read"]),
    }


def new_bestsellers_replace_the_old(seed):
    """Items 0 to 2 led until 300 days ago, and 60% of last month's buyers took 3 to 5. It reads the top three."""
    bandit, random = start(seed, map(str, range(100)), epsilon=0)
    log = []
    for user in range(2400):
        days = (
            random.uniform(0, 30)
            if user < 200
            else random.uniform(300, 600)
            if user < 2000
            else random.uniform(30, 300)
        )
        best = range(3, 6) if days < 30 else range(3) if days > 300 else ()
        taken = [*random.sample(range(6, 100), 2), *(item for item in best if random.random() < 0.6)]
        log += [event(user, item, END - days * DAY + random.random()) for item in taken]
    bandit.record(log)
    return {"new ones": len({"3", "4", "5"}.intersection(ids(bandit.recommend(k=3))))}


def items_without_events_go_by_their_tags(seed):
    """Users keep to one of ten tags and its brand. Of 50 items without events, the share of five that have theirs."""
    items = [
        Item(n, features={"tags": [f"tag {n % 10}", f"colour {n % 7}"], "brand": f"b{n % 10}"}) for n in range(250)
    ]
    bandit, random = start(seed, items, epsilon=0)
    bandit.record(
        event(user, item, END - random.uniform(0, 30 * DAY))
        for user in range(300)
        for item in random.sample(range(user % 10, 200, 10), 4)
    )

    def share(tag, **request):
        return fmean(int(each) % 10 == tag for each in ids(bandit.recommend(k=5, only=range(200, 250), **request)))

    return {
        "for a user": fmean(share(user % 10, user_id=user) for user in range(20)),
        "for a seed": fmean(share(item % 10, seed_items=[item]) for item in range(20)),
    }


def users_with_two_events_teach_their_pairs(seed):
    """Each takes an even item and then the next. How often a newcomer with the first is given the second."""
    figures = {}
    for name, gap in (("in time", 60), ("without times", None)):
        bandit, random = start(seed, map(str, range(60)), epsilon=0)
        firsts = [2 * random.randrange(30) for _ in range(600)]
        bandit.record(
            event(user, first + step, gap and END - (600 - user) * HOUR + step * gap)
            for user, first in enumerate(firsts)
            for step in range(2)
        )
        bandit.record(event(f"new {first}", first, gap and END) for first in range(0, 60, 2))
        given = (ids(bandit.recommend(user_id=f"new {first}", time=gap and END + gap)) for first in range(0, 60, 2))
        figures[name] = fmean(shown == [str(2 * n + 1)] for n, shown in enumerate(given))
    return figures


def views_that_are_not_customers_change_little(seed):
    """A shop with 3,000 buyers, in which items from 200 on never sell. How many of the home page's ten stay."""
    random, appeal = np.random.default_rng(seed), 1 / np.arange(2, 202)
    bought = [
        event(user, item, END - start + step * 60)
        for user, start in enumerate(random.uniform(HOUR, 90 * DAY, 3000))
        for step, item in enumerate(random.choice(200, 3, replace=False, p=appeal / appeal.sum()).tolist())
    ]
    crawls = [event(f"c{n}", n % 500, END - random.uniform(0, 2 * DAY), "view") for n in range(50_000)]
    pushes = [event(f"p{n}", item, END - random.uniform(0, HOUR), "view") for n in range(200) for item in (0, 499)]
    pages = []
    for extra in ([], crawls, pushes):
        bandit = start(seed, map(str, range(500)), epsilon=0)[0]
        bandit.record(bought + extra)
        pages.append({int(each) for each in ids(bandit.recommend(k=10, time=END))})
    return {
        "beside a crawler": len(pages[0] & pages[1]),
        "beside 200 accounts": len(pages[0] & pages[2]),
        "that never sell": sum(item >= 200 for page in pages for item in page),
    }


def a_fixed_list_does_not_take_over(seed):
    """A fifth of the visits are shown item 0, and all that is bought was shown. Item 0's share of the other visits.

    Users keep to one of ten aisles, and item 0 suits everyone a little.
    """
    bandit, random = start(seed, map(str, range(100)))
    bandit.record(
        event(user, item, END - random.uniform(DAY, 30 * DAY))
        for user in range(1000)
        for item in random.sample(range(user % 10, 100, 10), 3)
    )
    shown = []
    for visit in range(1500):
        user, now, is_fixed = random.randrange(1000), END + visit / 10, visit % 5 == 0
        decision = bandit.recommend(user_id=user, only=["0"] if is_fixed else None, time=now)
        item = int(decision.items[0].id)
        is_clicked = random.random() < (0.25 if item == 0 else 0.4 if item % 10 == user % 10 else 0.02)
        bandit.learn(decision, float(is_clicked))
        if is_clicked and random.random() < (0.6 if item == 0 else 0.1):
            bandit.record([event(user, item, now)])
        shown += [] if is_fixed else [item]
    return {"share": shown.count(0) / len(shown)}


RANGES = {
    a_fixed_list_does_not_take_over: {"share": (0, 0.25)},
    news_beats_the_plain_lists: {"over most read": (1, 9), "over newest": (1, 9), "over no rewards": (0.98, 9)},
    new_bestsellers_replace_the_old: {"new ones": (3, 3)},
    items_without_events_go_by_their_tags: {"for a user": (0.7, 1), "for a seed": (0.7, 1)},
    users_with_two_events_teach_their_pairs: {"in time": (0.9, 1), "without times": (0.9, 1)},
    views_that_are_not_customers_change_little: {
        "beside a crawler": (8, 10),
        "beside 200 accounts": (8, 10),
        "that never sell": (0, 0),
    },
}

if __name__ == "__main__":
    main(RANGES, __doc__)

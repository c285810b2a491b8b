"""A cached history that events were appended to must say what SQL would."""

from random import Random

import pytest

from h2n_service.storage.cache import CachedHistory, MemoryCache, RedisCache
from harness.shop import catalogue, event

RULES = [{"event": name} for name in ("any", "view", "purchase", "noted", "rewarded")]
RULES += [{"event": "any", "within_seconds": 1e6}, {"event": "view", "at_least": 2}]


def test_events_in_any_order_are_appended_and_give_the_answers_of_a_fresh_read(own_server):
    server, random = own_server(), Random(0)
    api = server.api().new_bandit(catalogue(12), epsilon=0, event_weights={"noted": 0}, event_rewards={"like": 1})

    def answers():
        asked = (api.recommend(user_id="ann", k=12, preview=True, exclude_history=rule) for rule in RULES)
        return [(each["history_items"], {item["id"] for item in each["items"]}) for each in asked]

    def misses():
        return server.metric("h2n_cache_lookups_total", kind="history", result="miss")

    api.recommend(user_id="ann", only=["3"])
    assert api.record([event("ann", 3, "like")])["credited"] == 1
    for turn in range(4):
        answers()
        before = misses()
        for kind in random.choices(["view", "purchase", "noted", "dislike"], k=3):
            api.record([event("ann", random.randrange(12), kind, time=random.choice([None, 1e9 + random.random()]))])
        appended = answers()
        assert misses() == before
        api.configure(history_days=700 + turn)  # which voids every copy
        assert (answers(), misses()) == (appended, before + 1)
    left_out = [set(map(str, range(12))) - items for _, items in appended]
    assert (left_out[0], left_out[4]) == ({entry["item_id"] for entry in api.history("ann")}, {"3"})


@pytest.mark.parametrize("kind", ["memory", pytest.param("redis", marks=pytest.mark.slow)])
def test_a_copy_is_extended_only_if_it_is_the_one_from_before_the_commit(kind, tmp_path, request):
    url = kind == "redis" and request.getfixturevalue("redis").url
    writer, other = (RedisCache(url) if url else MemoryCache(tmp_path) for _ in range(2))
    key, stamp = (2**40, "ann"), b"stamp"

    def load(cache, data):
        cache.get_histories({key: stamp}, b"lease")
        cache.put_histories([CachedHistory(key, stamp, data, 60)], b"lease")

    def held(cache):
        return cache.get_histories({key: stamp}, b"next").get(key)

    load(other, b"first")
    load(writer, b"first")
    head = writer.history_heads([key])[key]
    assert writer.extend_histories({key: (head, b" more")})
    assert (held(writer), held(other)) == (b"first more", b"first more" if url else None)
    other.drop_histories([key])
    load(writer, b"erased")
    assert writer.extend_histories({key: (head, b" late")})
    assert held(writer) is None
    for cache in (writer, other):
        cache.close()

import random
from statistics import fmean

from h2n_service.demo.shop import Shop


def test_a_seed_fixes_the_shop():
    assert Shop(seed=3).items() == Shop(seed=3).items()
    assert Shop(seed=3).items() != Shop(seed=4).items()


def test_knowing_the_shopper_beats_the_bestseller_which_beats_chance():
    shop, rng = Shop(), random.Random(0)
    visits = [shop.visit(rng) for _ in range(200)]
    at_random = fmean(map(shop.random_click_chance, visits))
    bestseller = max(fmean(shop.click_chance(visit, item) for visit in visits) for item in shop.products)
    best = fmean(map(shop.best_click_chance, visits))
    assert 0 < 1.5 * at_random < bestseller < best / 1.5

"""Public data sets import as they are downloaded."""

import os
from pathlib import Path

import pandas
import pytest

from h2n import Item
from h2n_service.client import Client
from harness import Server, run_h2n
from tests.files.reading import read_log

DATA = Path(os.environ.get("H2N_TEST_DATA", ""))
ANIMATED = ["4886", "6377", "4306"]  # Monsters, Inc.; Finding Nemo; Shrek
THEIR_NEIGHBOUR = "8961"  # The Incredibles
pytestmark = pytest.mark.skipif(not DATA.name, reason="H2N_TEST_DATA does not name a folder with the public data sets")


@pytest.fixture(scope="module")
def untrained_server(tmp_path_factory):
    """Its own and with no trainer, so that learning 100,000 rows slows no other test."""
    with Server(tmp_path_factory.mktemp("real-data"), trainer=False) as started:
        yield started


@pytest.fixture
def shop(bandits, untrained_server):
    return bandits(untrained_server.url)


def test_movielens_films_import_with_no_flags_and_its_ratings_as_a_log(shop):
    assert shop.h2n("import", "items", DATA / "movielens/movies.csv").status == 0
    films = {item.id: item for item in shop.client.items()}
    assert len(films) == 9742
    assert len({genre for film in films.values() for genre in film.categories}) == 19
    assert films["11"] == Item("11", ("Comedy", "Drama", "Romance"), {"title": "American President, The (1995)"}, True)

    result = shop.h2n("import", "log", DATA / "movielens/ratings.csv", "--reward-scale", "0,5")
    assert "Imported 100,836 rows" in result.text
    assert "not in the catalogue" not in result.text
    oldest = next(shop.client.log())
    assert (oldest.user_id, oldest.created_at, oldest.items[0].id, oldest.items[0].label) == (
        "429",
        828124615,
        "22",
        0.8,
    )


def test_groceries_import_with_their_three_levels(shop):
    assert "Imported 92,331 items" in shop.h2n("import", "items", DATA / "groceries/products.parquet").text
    assert shop.client.stats().items == 92331
    features = {"manufacturer_id": "2", "brand": "National", "package_size": "22 LB"}
    assert shop.client.item(25671) == Item("25671", ("GROCERY > FRZN ICE > ICE - CRUSHED/CUBED",), features, True)
    assert shop.client.item(26081).categories == ("MISCELLANEOUS",)


def test_the_open_bandit_log_is_read_with_its_clicks_and_propensities():
    result = read_log(DATA / "open-bandit/bts/men.csv", context=["user_feature_0"])
    assert (len(result.rows), sum(row["reward"] for row in result.rows), result.bad) == (10_000, 69, [])
    assert result.rows[0]["probability"] == 0.045525


def test_ratings_put_well_liked_films_that_suit_the_user_first_and_a_low_one_does_not_attract(tmp_path):
    ratings = pandas.read_csv(DATA / "movielens/ratings.csv", dtype={"movieId": str})
    films = ratings.groupby("movieId").rating.agg(["size", "mean"])
    with Server(tmp_path) as server, Client(server.url, timeout=60) as client:
        client.configure(epsilon=0, seed=0)
        run_h2n("import", "items", DATA / "movielens/movies.csv", url=server.url)
        for kind, rating in (("lover", 5), ("hater", 1)):
            client.fit({"user_id": kind, "item_id": film, "reward": rating / 5} for film in ANIMATED)
        ratings_file = DATA / "movielens/ratings.csv"
        result = run_h2n("import", "log", ratings_file, "--reward-scale", "0,5", "--wait", url=server.url)
        assert "Recommendations are ready" in result.stdout, result.stderr

        def top_ten(user):
            return client.recommend(user_id=user, k=10, exclude_history={"event": "any"}, preview=True).ids

        chosen = [film for user in range(1, 611, 6) for film in top_ten(user)]
        lover, hater = top_ten("lover"), top_ten("hater")
        for_families = sum(not {"Animation", "Children"}.isdisjoint(client.item(film).categories) for film in lover)
        haters_genres = {genre for film in hater for genre in client.item(film).categories}
    counts, means = films.reindex(chosen).fillna(0).to_numpy().T
    print(
        f"{len(set(chosen))} films, {(counts <= 1).mean():.1%} with at most one rating, mean rating {means.mean():.2f}"
    )
    assert (counts <= 1).mean() < 0.02
    assert means.mean() > ratings.rating.mean() + 0.2
    assert len(set(chosen)) > 100
    assert THEIR_NEIGHBOUR in lover[:3]
    assert for_families >= 4
    assert "Animation" not in haters_genres

import gzip
import json

import pytest

from h2n import InvalidInput, Item
from h2n.evaluation import Dataset, read_dataset


def write(path, records, encode=json.dumps):
    text = "".join(encode(record) + "\n" for record in records).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


def pairs(dataset):
    rows = zip(dataset.pair_users, dataset.pair_items, dataset.pair_rewards, strict=True)
    return {(dataset.user_ids[user], dataset.items[item].id): reward for user, item, reward in rows}


def described(dataset):
    return {item.id: (list(item.categories), item.features) for item in dataset.items}


def test_movielens_gives_genres_and_years(tmp_path):
    movies = 'movieId,title,genres\r\n1,"Heat, The (1995)",Action|Crime\r\n2,Untitled,(no genres listed)\r\n'
    (tmp_path / "movies.csv").write_text(movies)
    (tmp_path / "ratings.csv").write_text("userId,movieId,rating,timestamp\r\n1,1,4.0,9\r\n2,2,5.0,9\r\n")
    dataset = read_dataset(tmp_path)
    assert pairs(dataset) == {("1", "1"): 0.8, ("2", "2"): 1}
    assert described(dataset) == {
        "1": (["Action", "Crime"], {"genres": ["Action", "Crime"], "year": 1995}),
        "2": ([], {"genres": [], "year": None}),
    }


def test_yelp_keeps_restaurants_and_hides_their_stars(tmp_path):
    kinds = {"a": "Mexican, Restaurants, Vegan", "b": "Restaurants", "c": "Dentists", "d": None}
    write(
        tmp_path / "yelp_academic_dataset_business.json",
        [{"business_id": key, "city": "Reno", "stars": 4.5, "categories": listed} for key, listed in kinds.items()],
    )
    write(
        tmp_path / "yelp_academic_dataset_review.json",
        [
            {"review_id": "r", "user_id": user, "business_id": business, "stars": stars, "text": "Good.\nVery."}
            for user, business, stars in [("u", "a", 5.0), ("v", "b", 2.0), ("v", "c", 1.0)]
        ],
    )
    dataset = read_dataset(tmp_path)
    assert pairs(dataset) == {("u", "a"): 1, ("v", "b"): 0.4}
    assert described(dataset)["a"] == (["Mexican", "Vegan"], {"kinds": ["Mexican", "Vegan"], "city": "Reno"})


PATH = ["Toys & Games", "Puzzles", "Jigsaw Puzzles"]
EDITIONS = {
    2014: (".json.gz", repr, {"asin": "007", "categories": [PATH], "price": 1200.5, "brand": "Acme"}),
    2018: (".json", json.dumps, {"asin": "007", "category": PATH, "price": "$1,200.50", "brand": "Acme"}),
    2023: (".jsonl", json.dumps, {"parent_asin": "007", "categories": PATH, "price": 1200.5, "store": "Acme"}),
}


@pytest.mark.parametrize("edition", EDITIONS)
def test_every_edition_of_amazon_reads_alike(tmp_path, edition):
    suffix, encode, product = EDITIONS[edition]
    names = ("user_id", "parent_asin", "rating") if edition == 2023 else ("reviewerID", "asin", "overall")
    reviews = [{"asin": "variant", **dict(zip(names, row, strict=True))} for row in [("u", "007", 5), ("v", "B1", 3)]]
    write(tmp_path / f"meta_Toys{suffix}", [product], encode)
    write(tmp_path / f"Toys_5{suffix}", reviews)
    dataset = read_dataset(tmp_path)
    assert pairs(dataset) == {("u", "007"): 1, ("v", "B1"): 0.6}
    assert described(dataset)["007"] == (["Toys & Games > Puzzles"], {"brand": "Acme", "price": 1200.5})


@pytest.mark.parametrize(("line", "problem"), [("{oops", "not a JSON object"), ('{"asin": "a"}', "no reviewerID")])
def test_a_bad_review_is_reported_with_its_line(tmp_path, line, problem):
    write(tmp_path / "meta_Toys.json", [{"asin": "a"}])
    (tmp_path / "Toys.json").write_text('{"reviewerID": "u", "asin": "a", "overall": 5}\n' + line)
    with pytest.raises(InvalidInput, match=f"line 2.*{problem}"):
        read_dataset(tmp_path)


def test_an_unknown_folder_says_what_was_looked_for(tmp_path):
    with pytest.raises(InvalidInput, match=r"movies\.csv"):
        read_dataset(tmp_path)


def test_the_last_rating_counts_and_the_most_rated_items_stay():
    rows = [(1, "a", 1), (1, "a", 4), (2, "a", 2), (1, "b", 2), (2, "b", 1), (2, "rare", 4)]
    dataset = Dataset.from_rows(rows, [Item("a", ["x"], active=False)], max_items=2)
    assert pairs(dataset) == {("1", "a"): 1, ("2", "a"): 0.5, ("1", "b"): 0.5, ("2", "b"): 0.25}
    assert dataset.items[0].active is None


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "0 users"),
        ([(1, 1, "good")], "must be a number"),
        ([(1, 1, -1)], "0 or more"),
        ([(1, 1, float("nan"))], "0 or more"),
        (["ab"], r"\(user_id, item_id\)"),
    ],
)
def test_rows_that_cannot_be_simulated_are_refused(rows, message):
    with pytest.raises(InvalidInput, match=message):
        Dataset.from_rows(rows)

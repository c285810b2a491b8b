"""Writes the last week of a generated news site as articles.csv and views.csv.

Interest in an article halves every ten hours, and each reader leans to one section.
"""

import argparse
import csv
import time
from datetime import UTC, datetime
from pathlib import Path
from random import Random

HOUR = 3600
TOPICS = {
    "Politics": ["budget", "election", "housing bill"],
    "Sport": ["cup final", "marathon", "transfer window"],
    "Science": ["comet", "vaccine trial", "deep sea survey"],
    "Culture": ["film festival", "book prize", "opera season"],
}
ANGLES = ["What the {} means", "Inside the {}", "Five questions on the {}", "The {}, explained", "A day at the {}"]


def write(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def main(folder, articles=280, readers=2000, visits=8000):
    random, now = Random(0), time.time()
    published = [now - 168 * HOUR * (1 - number / articles) for number in range(articles)]
    sections = random.choices(list(TOPICS), k=articles)
    topics = [random.choice(TOPICS[section]) for section in sections]
    appeal = [random.lognormvariate(0, 0.8) for _ in range(articles)]
    views = []
    for moment in sorted(now - random.uniform(0.1, 160) * HOUR for _ in range(visits)):
        reader = random.randrange(readers)
        favourite = list(TOPICS)[reader % len(TOPICS)]
        weights = [
            own * 0.5 ** ((moment - at) / (10 * HOUR)) * (8 if section == favourite else 1) * (at < moment)
            for own, at, section in zip(appeal, published, sections, strict=True)
        ]
        for step in range(random.randint(1, 3)):
            (read,) = random.choices(range(articles), weights)
            views.append((stamp(moment + 90 * step), f"reader-{reader}", f"a{read}", "view"))
            weights = [
                0 if n == read else own * (5 if topics[n] == topics[read] else 1) for n, own in enumerate(weights)
            ]
    folder.mkdir(exist_ok=True)
    rows = [
        (f"a{n}", random.choice(ANGLES).format(topics[n]), sections[n], stamp(published[n])) for n in range(articles)
    ]
    write(folder / "articles.csv", ["id", "title", "category", "published_at"], rows)
    write(folder / "views.csv", ["time", "user_id", "article_id", "event"], views)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)

"""The benchmark's cache of runs."""

import pytest

from benchmarks.quality.own_log_runs import Lab
from tests.evaluation.test_own_log_command import FILMS, ITEMS, write


def test_the_benchmark_reads_movielens_and_runs_nothing_twice(tmp_path, monkeypatch):
    (folder := tmp_path / "movielens").mkdir()
    write(folder / "movies.csv", "movieId,title,genres", [(i.id, "A film", *i.categories) for i in ITEMS])
    write(folder / "ratings.csv", "userId,movieId,timestamp", FILMS)
    lab = Lab(tmp_path, tmp_path / "cache")
    first = lab.outcome("movielens", "ease", 0)
    assert lab.study("movielens").log.catalogue[0].features == {"title": "A film"}
    for method in ("play", "settings"):
        monkeypatch.setattr(f"h2n.evaluation.own_log.study.Study.{method}", pytest.fail)
    assert Lab(tmp_path, tmp_path / "cache").outcome("movielens", "ease", 0) == first

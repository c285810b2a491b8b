"""What the service's tests share."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from h2n_service.config import Config
from h2n_service.storage.database import Database, database_url
from harness import wait_for

ABC = ["a", "b", "c"]


def problem(response, status, code, field=None):
    """Checks that the response is that problem document, and returns its detail."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    document = response.json()
    assert (document["status"], document["code"]) == (status, code)
    assert document["title"]
    if field is not None:
        assert document["field"] == field, document
    return document["detail"]


def invalid(response, field):
    return problem(response, 422, "invalid_input", field)


def shown(answer):
    return [item["id"] for item in answer["items"]]


def column(round_, name):
    return {item["id"]: item[name] for item in round_["items"]}


def scores(api, **body):
    return column(api.recommend(preview=True, k=100, **body), "expected_reward")


def in_parallel(call, arguments, threads=8):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(call, arguments))


def play(api, rounds, pays, seed=0, **body):
    """Serves rounds whose item pays 1 with the chance `pays[id]`, and returns the mean reward."""
    chances = random.Random(seed)

    def one(chance):
        answer = api.recommend(**body)
        reward = int(chance < pays[shown(answer)[0]])
        assert api.feedback(answer["round_id"], reward) == "recorded"
        return reward

    return sum(in_parallel(one, [chances.random() for _ in range(rounds)])) / rounds


def prune_until(api, condition, what="pruning"):
    """For what expires in a moment."""
    wait_for(lambda: api.prune() or condition(), what, interval=0.1)


def database_of(process):
    """A context manager: direct access to a server's or a trainer's database."""
    config = Config(database_url=process.settings.get("database_url"), data_dir=process.settings["data_dir"])
    return closing(Database(database_url(config), config))


def sql(process, statement):
    def run(connection):
        result = connection.execute(statement)
        return result.all() if result.returns_rows else result.rowcount

    with database_of(process) as database:
        return database.write(run)

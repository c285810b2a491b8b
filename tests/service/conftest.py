import pytest


@pytest.fixture(scope="module", params=["embedded", "postgres"])
def stores(request):
    """The settings that give a module's own processes a database, on each back end."""
    if request.param == "embedded":
        return {}
    postgres, redis = request.getfixturevalue("postgres"), request.getfixturevalue("redis")
    return {"database_url": postgres.create_database(), "redis_url": redis.url}
